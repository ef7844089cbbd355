"""The tuned form of `reductions.shifted_squares`, for one tile.

A tile is seen as lines of contiguous memory along which the shifts repeat with a short period: one line for a
row-major tile, and one for each column otherwise. One loop, as long as the period, then serves both.
"""

from typing import Any

import numpy as np

from .._runtime.jit import frozen, kernel


@kernel
def _sum_squares(lines: Any, shift: Any, sums: Any, squares: Any) -> None:
    period = shift.shape[1]
    for k in range(lines.shape[0]):
        for start in range(0, lines.shape[1], period):
            values = lines[k, start : start + period]
            for j in range(values.size):
                d = np.float64(values[j]) - np.float64(shift[k, j])
                sums[k, j] += d
                squares[k, j] += d * d


def shifted_squares(tile: np.ndarray, shift: np.ndarray, row_major: bool) -> np.ndarray:
    n, p = tile.shape
    tile = tile.astype(shift.dtype, copy=False)
    if row_major:
        lines, shifts = tile.reshape(1, -1), np.tile(shift, (1, min(n, -(-256 // p))))
    else:
        lines, shifts = tile.T, shift[:, None].repeat(min(n, 32 if n < 1024 else 256), axis=1)
    totals = np.zeros((2, *shifts.shape))
    _sum_squares(frozen(lines), shifts, *totals)
    return totals.reshape(2, -1, p).sum(axis=1) if row_major else totals.sum(axis=2)
