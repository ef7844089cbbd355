"""Rows stored as panels, ``[panel, variable, lane]``, so that one strip holds a variable of many rows."""

from typing import Any

import numpy as np

from .._runtime.jit import borrowing
from .._runtime.simd import aligned_zeros, fma, full_strip, lanes, less, load_item, load_strip, minimum


def pack(y: np.ndarray) -> np.ndarray:
    """`y` as panels. The last is padded with zeros."""
    (n, p), width = y.shape, lanes(y.dtype)
    panels, whole = aligned_zeros((-(-n // width), p, width), y.dtype), n // width
    panels[:whole] = y[: whole * width].reshape(whole, width, p).transpose(0, 2, 1)
    if whole < len(panels):
        panels[whole, :, : n % width] = y[whole * width :].T
    return panels


@borrowing
def four_squares(x: Any, rows: Any, panels: Any, at: int, width: int, enough: float) -> Any:
    """The squared distances from four `rows` of `x` to the panel that starts `at` an offset.

    Four rows share each load, which keeps the arithmetic units busy. The sums may be left unfinished once
    none is below `enough`.
    """
    (i, j, k, m), p = rows, x.shape[1]
    a = b = c = d = full_strip(panels, 0)
    first, step = 0, 48 if enough < np.inf else p
    while first < p and (first == 0 or less(minimum(minimum(a, b), minimum(c, d)), enough)):
        for variable in range(first, min(first + step, p)):
            target = load_strip(panels, at + variable * width)
            gap = target - load_item(x, i * p + variable)
            a = fma(gap, gap, a)
            gap = target - load_item(x, j * p + variable)
            b = fma(gap, gap, b)
            gap = target - load_item(x, k * p + variable)
            c = fma(gap, gap, c)
            gap = target - load_item(x, m * p + variable)
            d = fma(gap, gap, d)
        first += step
    return a, b, c, d
