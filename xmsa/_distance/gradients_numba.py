"""The sums behind the gradient of city block distances."""

from typing import Any

import numpy as np

from .._arrays.indexing import spans
from .._runtime.jit import borrowing, frozen, kernel
from .._runtime.simd import aligned_zeros, lanes, load_strip, store, where_less
from .._runtime.threads import parallel_map

_ROWS = 64  # Their slopes for a panel stay in the cache while every variable passes.


@borrowing
def _add_signs(sums: Any, panel: Any, others: Any, slopes: Any, first: int, count: int) -> None:
    p, width = panel.shape
    for k in range(p):
        values, total = load_strip(panel, k * width), load_strip(sums, k * width)
        for i in range(count):
            other, slope = others[first + i, k], load_strip(slopes, i * width)
            total += where_less(other, values, slope, 0.0) - where_less(values, other, slope, 0.0)
        store(sums, k * width, total)


@kernel
def _sums(out: Any, x: Any, others: Any, slope: Any, start: int, stop: int, scratch: Any) -> None:
    sums, panel, slopes = scratch
    p, width = panel.shape
    for low in range(start, stop, width):
        taken = min(width, stop - low)
        sums[:] = 0
        for lane in range(taken):
            for k in range(p):
                panel[k, lane] = x[low + lane, k]
        for first in range(0, len(others), _ROWS):
            count = min(_ROWS, len(others) - first)
            for i in range(count):
                for lane in range(taken):
                    slopes[i, lane] = slope[first + i, low + lane]
            _add_signs(sums, panel, others, slopes, first, count)
        for lane in range(taken):
            for k in range(p):
                out[low + lane, k] = sums[k, lane]


def sign_sums(x: np.ndarray, others: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """For each row j of `x`, the sum over i of ``slope[i, j] * sign(x[j] - others[i])``."""
    out, width, (n, p) = np.empty(x.shape, x.dtype), lanes(x.dtype), x.shape
    arrays = frozen(x), frozen(others), np.lib.stride_tricks.as_strided(slope, writeable=False)

    def run(rows: slice) -> None:
        scratch = tuple(aligned_zeros((height, width), x.dtype) for height in (p, p, _ROWS))
        _sums(out, *arrays, rows.start, rows.stop, scratch)

    parallel_map(run, spans(n, width * max(1, 2**24 // (width * others.size))), x)
    return out
