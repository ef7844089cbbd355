"""Residuals and their sums in double-double arithmetic."""

from typing import Any

import numpy as np

from ..._runtime.jit import frozen, inline, kernel
from ..._runtime.simd import REGISTER_BYTES, exact_fma, fma, full_register, load_register, store, total

LANES = REGISTER_BYTES // 8
ROWS = 32


@inline
def _two_sum(a: Any, b: Any) -> Any:
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@inline
def _add_product(high: Any, low: Any, a: Any, b: Any) -> Any:
    product = a * b
    high, lost = _two_sum(high, product)
    return high, low + (lost + exact_fma(a, b, 0.0 - product))


@inline
def _add_block(block: Any, vectors: Any, negated: Any, highs: Any, lows: Any, squares: Any) -> None:
    """Add the sums of one response. `block` holds x transposed; `vectors` holds y, weights and scratch."""
    for i in range(0, ROWS, LANES):
        high, low = load_register(vectors, i), full_register(vectors, 0.0)
        for j in range(len(negated)):
            high, low = _add_product(high, low, load_register(block, j * ROWS + i), negated[j])
        high, low = _two_sum(high, low)
        weight = load_register(vectors, ROWS + i)
        weighted = weight * high
        store(vectors, i, weighted)
        store(vectors, 2 * ROWS + i, fma(weight, low, exact_fma(weight, high, 0.0 - weighted)))
        squares[0] += total(weighted * high)
    for j in range(len(negated)):
        high, low = load_register(highs, j * LANES), load_register(lows, j * LANES)
        for i in range(0, ROWS, LANES):
            values = load_register(block, j * ROWS + i)
            low = fma(values, load_register(vectors, 2 * ROWS + i), low)
            high, low = _add_product(high, low, values, load_register(vectors, i))
        store(highs, j * LANES, high)
        store(lows, j * LANES, low)


@kernel
def _accumulate(
    x: Any, y: Any, weights: Any, shift: Any, negated: Any, block: Any, vectors: Any, sums: Any, squares: Any
) -> None:
    n, p = x.shape
    for start in range(0, n, ROWS):
        count = min(ROWS, n - start)
        if x.strides[0] < x.strides[1]:
            for j in range(p):
                for i in range(count):
                    block[j, i] = x[np.uint64(start + i), j] - shift[j]
        else:
            for i in range(count):
                row = x[start + i]
                for j in range(p):
                    block[j, i] = row[j] - shift[j]
        for k in range(y.shape[1]):
            for i in range(ROWS):
                vectors[0, i] = y[start + i, k] if i < count else 0.0
                vectors[1, i] = 0.0 if i >= count else weights[start + i] if len(weights) else 1.0
            _add_block(block, vectors, negated[k], sums[0, k], sums[1, k], squares[k:])
    for k in range(y.shape[1]):
        for j in range(p + 1):
            for lane in range(1, LANES):
                sums[0, k, j, 0], lost = _two_sum(sums[0, k, j, 0], sums[0, k, j, lane])
                sums[1, k, j, 0] += lost + sums[1, k, j, lane]


def residual_sums(
    x: np.ndarray, y: np.ndarray, weights: Any, shift: np.ndarray, intercepts: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sums of one tile, as a leading and a trailing part with the sum of r last, and the squares."""
    p, m = slopes.shape
    x = x.view() if x.dtype == np.float64 and x.flags.aligned else x.astype(np.float64)
    x.flags.writeable = False
    y, weights = frozen(y.astype(np.float64, copy=False)), frozen(np.empty(0) if weights is None else weights)
    negated = frozen(-np.vstack([slopes, intercepts]).T)
    sums, squares = np.zeros((2, m, p + 1, LANES)), np.zeros(m)
    block, vectors = np.ones((p + 1, ROWS)), np.empty((3, ROWS))
    _accumulate(x, y, weights, frozen(shift), negated, block, vectors, sums, squares)
    return sums[0, :, :, 0].T, sums[1, :, :, 0].T, squares
