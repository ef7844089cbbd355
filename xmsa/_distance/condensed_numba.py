"""Rows of the square form of a condensed matrix."""

from typing import Any

import numpy as np

from .._runtime.jit import frozen, kernel

_GROUP = 64


@kernel
def _unfold(d: Any, rows: Any, out: Any) -> None:
    n = out.shape[1]
    for group in range(0, rows.size, _GROUP):
        end = min(group + _GROUP, rows.size)
        lowest = rows[group:end].min() // 8 * 8
        # Left of the diagonal a row is a column of `d`, so neighbouring rows share each cache line read.
        for block in range(0, lowest, 8):
            for r in range(group, end):
                for j in range(block, block + 8):
                    out[np.uint64(r), np.uint64(j)] = d[np.uint64((j * (2 * n - 3 - j) >> 1) + rows[r] - 1)]
        for r in range(group, end):
            i = rows[r]
            for j in range(lowest, i):
                out[r, j] = d[(j * (2 * n - 3 - j) >> 1) + i - 1]
            out[r, i] = 0
            source, target = d[(i * (2 * n - 1 - i) >> 1) :], out[r, i + 1 :]
            for j in range(target.size):
                target[j] = source[j]


def unfold(d: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    _unfold(frozen(d), frozen(rows), out)
