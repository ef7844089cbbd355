"""Residuals of a linear model and their products with its columns, beyond the working precision."""

import math
from typing import TypeAlias

import numpy as np

from ..._arrays.core import float_dtype, namespace, widen, widest_float
from ..._arrays.double_words import DoubleWord, multiply
from ..._arrays.floats import digits, two_sum, zero_as_one
from ..._arrays.indexing import spans
from ..._arrays.linalg import matmul
from ..._arrays.types import Array
from ..._runtime import thresholds
from ..._runtime.kernels import load_numba
from ..._runtime.threads import parallel_map
from ..._runtime.tiles import tile_size

Sums: TypeAlias = tuple[Array, Array, Array]

#: In a longer tile, Ozaki's splitting would leave too few spare bits.
_MOST_SPLIT_ROWS = 2**16


def _split(a: Array, size: Array, spare_bits: int) -> tuple[Array, Array]:
    """`a` as a sum of two parts, the first on a grid `spare_bits` coarser than the last bit of `size`."""
    offset = size * 2.0**spare_bits
    high = (a + offset) - offset
    return high, a - high


def split_sums(x: Array, y: Array, weights: Array | None, intercepts: Array, slopes: Array) -> Sums:
    """`residual_sums` of one tile or a stack of them, as a leading and a trailing part, by Ozaki's splitting.

    The leading parts of two factors have so few bits that their matrix product is exact in any order of
    summation. Only the products of the trailing parts are rounded, and they are over 100,000 times smaller.
    """
    xp = namespace(x)
    spare_bits = max(1, (digits(x) - math.ceil(math.log2(max(x.shape[-2:])))) // 2) + 2
    size = xp.max(xp.abs(x), axis=-2, keepdims=True)
    x_high, x_low = _split(x, size, digits(x) + 2 - spare_bits)
    slope_size = matmul(size, xp.abs(slopes)) / zero_as_one(size).mT
    slopes_high, slopes_low = _split(slopes, slope_size, spare_bits)

    residual, lost = two_sum(y, -intercepts)
    residual, also_lost = two_sum(residual, -matmul(x_high, slopes_high))
    residual, low = two_sum(
        residual, (lost + also_lost) - (matmul(x_high, slopes_low) + matmul(x_low, slopes))
    )

    weighted, low = (
        (residual, low) if weights is None else multiply(DoubleWord(residual, low), weights[:, None])
    )
    high, middle = _split(weighted, xp.sum(xp.abs(weighted), axis=-2, keepdims=True), spare_bits)
    low = middle + low
    x_high, x_low = x_high.mT, x_low.mT
    leading = matmul(x_high, high), xp.sum(high, axis=-2, keepdims=True)
    trailing = matmul(x_high, low) + matmul(x_low, weighted), xp.sum(low, axis=-2, keepdims=True)
    return xp.concat(leading, axis=-2), xp.concat(trailing, axis=-2), xp.sum(weighted * residual, axis=-2)


def _plain_sums(
    x: Array, y: Array, weights: Array | None, shift: Array, intercepts: Array, slopes: Array
) -> Sums:
    """`split_sums` for float32 data, to which float64 gives digits enough, even to shift afterwards."""
    xp = namespace(x)
    residual = y - (intercepts - matmul(shift, slopes)) - matmul(x, slopes)
    weighted = residual if weights is None else weights[:, None] * residual
    total = xp.sum(weighted, axis=0, keepdims=True)
    sums = xp.concat([matmul(x.T, weighted) - shift[:, None] * total, total])
    return sums, xp.zeros_like(sums), xp.sum(weighted * residual, axis=0)


def _added(parts: list[Sums]) -> Sums:
    high, low, squares = parts[0]
    for leading, trailing, more in parts[1:]:
        high, lost = two_sum(high, leading)
        low = low + (lost + trailing)
        squares = squares + more
    return high, low, squares


def residual_sums(
    x: Array, y: Array, weights: Array | None, shift: Array, intercepts: Array, slopes: Array
) -> Sums:
    """With ``r = y - intercepts - (x - shift) @ slopes``, the weighted sums of ``(x - shift) * r``, r and r².

    `y` is (n, m) and `slopes` is (p, m). Residuals and sums have five or more digits beyond those of `x`, so
    they stay accurate when they cancel. Not differentiable.
    """
    n, p = x.shape
    is_single = float_dtype(x) != widest_float(x)
    kernels = None
    if isinstance(x, np.ndarray) and not is_single and y.shape[1] <= thresholds.RESIDUAL_KERNEL_RESPONSES:
        kernels = load_numba(__name__, x, x.flags.c_contiguous, operations=12 * n * p)

    def tile(rows: slice) -> Sums:
        w = None if weights is None else weights[rows]
        if kernels:
            return kernels.residual_sums(x[rows], y[rows], w, shift, intercepts, slopes)
        if is_single:
            return _plain_sums(widen(x[rows, :]), widen(y[rows, :]), w, shift, intercepts, slopes)
        return split_sums(widen(x[rows, :]) - shift, widen(y[rows, :]), w, intercepts, slopes)

    height = (
        tile_size(x) // p if kernels else min(tile_size(x, 4 if is_single else 16) // p, _MOST_SPLIT_ROWS)
    )
    tiles = spans(n, max(thresholds.RESIDUAL_TILE_ROWS, height))
    groups = [tiles[group] for group in spans(len(tiles), math.isqrt(len(tiles)))]
    high, low, squares = _added(parallel_map(lambda group: _added(list(map(tile, group))), groups, x))
    sums = high + low
    return sums[:p, :], sums[p, :], squares
