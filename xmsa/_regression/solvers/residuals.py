"""Residuals of a linear model and their products with its columns, beyond the working precision."""

import math

import numpy as np

from ..._arrays.double_words import two_sum
from ..._arrays.indexing import spans
from ..._arrays.linalg import matmul
from ..._arrays.namespace import float_dtype, namespace, widen, widest_float
from ..._arrays.types import Array
from ..._runtime.kernels import load_numba
from ..._runtime.threads import parallel_map

#: Beyond this many responses, matrix products beat the kernel.
_FEW_RESPONSES = 4


def _split(a: Array, size: Array, spare_bits: int) -> tuple[Array, Array]:
    """`a` as a sum of two parts, the first on a grid `spare_bits` coarser than the last bit of `size`."""
    magic = size * 2.0**spare_bits
    high = (a + magic) - magic
    return high, a - high


def _sliced_sums(x: Array, y: Array, weights: Array, level: Array, coef: Array) -> tuple[Array, Array, Array]:
    """`residual_sums` of one tile, as a leading and a trailing part, by Ozaki's splitting.

    The leading parts of two factors have so few bits that their matrix product is exact in any order of
    summation. Only the products of the trailing parts are rounded, and they are over 100,000 times smaller.
    """
    xp = namespace(x)
    digits = 53 if x.dtype == xp.float64 else 24
    thin_spare = max(1, (digits - math.ceil(math.log2(max(x.shape)))) // 2) + 2
    size = xp.max(xp.abs(x), axis=0)
    x_high, x_low = _split(x, size, digits + 2 - thin_spare)
    reach = matmul(size[None, :], xp.abs(coef)) / xp.where(size == 0, 1.0, size)[:, None]
    coef_high, coef_low = _split(coef, reach, thin_spare)

    residual, lost = two_sum(y, -level)
    residual, also_lost = two_sum(residual, -matmul(x_high, coef_high))
    residual, low = two_sum(residual, (lost + also_lost) - (matmul(x_high, coef_low) + matmul(x_low, coef)))

    weighted = residual
    if weights is not None:
        w = weights[:, None]
        (w_high, w_low), (r_high, r_low) = (_split(a, xp.abs(a), digits // 2 + 2) for a in (w, residual))
        weighted = w * residual
        low = ((w_high * r_high - weighted) + w_high * r_low + w_low * residual) + w * low
    high, rest = _split(weighted, xp.sum(xp.abs(weighted), axis=0), thin_spare)
    rest = rest + low
    leading = xp.concat([matmul(x_high.T, high), xp.sum(high, axis=0, keepdims=True)])
    trailing = matmul(x_high.T, rest) + matmul(x_low.T, weighted)
    trailing = xp.concat([trailing, xp.sum(rest, axis=0, keepdims=True)])
    return leading, trailing, xp.sum(weighted * residual, axis=0)


def _plain_sums(
    x: Array, y: Array, weights: Array, shift: Array, level: Array, coef: Array
) -> tuple[Array, Array, Array]:
    """`_sliced_sums` for float32 data, to which float64 gives digits enough, even to shift afterwards."""
    xp, residual = namespace(x), y - (level - matmul(shift, coef)) - matmul(x, coef)
    weighted = residual if weights is None else weights[:, None] * residual
    total = xp.sum(weighted, axis=0, keepdims=True)
    sums = xp.concat([matmul(x.T, weighted) - shift[:, None] * total, total])
    return sums, xp.zeros_like(sums), xp.sum(weighted * residual, axis=0)


def residual_sums(
    x: Array, y: Array, weights: Array, shift: Array, level: Array, coef: Array
) -> tuple[Array, Array, Array]:
    """With ``r = y - level - (x - shift) @ coef``, the weighted sums of ``(x - shift) * r``, r and r².

    `y` is (n, m) and `coef` is (p, m); `weights` may be None. Residuals and sums have five or more digits
    beyond those of `x`, so they stay accurate when they cancel. Not differentiable.
    """
    (n, p), single = x.shape, float_dtype(x) != widest_float(x)
    kernels = None
    if y.shape[1] <= _FEW_RESPONSES:
        kernels = load_numba(
            __name__,
            x,
            isinstance(x, np.ndarray) and x.flags.c_contiguous,
            operations=(3 if single else 12) * n * p,
        )
    items = 2**24 if not isinstance(x, np.ndarray) else 2**19 if kernels else 2**17 if single else 2**15

    def tile(rows: slice) -> tuple[Array, Array, Array]:
        w = None if weights is None else weights[rows]
        if kernels:
            return kernels.residual_sums(x[rows], y[rows], w, shift, level, coef)
        if single:
            return _plain_sums(widen(x[rows, :]), widen(y[rows, :]), w, shift, level, coef)
        return _sliced_sums(widen(x[rows, :]) - shift, widen(y[rows, :]), w, level, coef)

    def add(parts: list[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
        high, low, squares = parts[0]
        for leading, trailing, more in parts[1:]:
            high, lost = two_sum(high, leading)
            low, squares = low + (lost + trailing), squares + more
        return high, low, squares

    tiles = spans(n, max(128, min(items // p, 2**19 if kernels else 2**16)))
    groups = [tiles[group] for group in spans(len(tiles), math.isqrt(len(tiles)))]
    high, low, squares = add(parallel_map(lambda group: add([tile(rows) for rows in group]), groups, x))
    sums = high + low
    return sums[:p, :], sums[p, :], squares
