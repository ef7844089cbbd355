"""The tuned form of `affine.affine` for a few outputs, which reads each row once and copies nothing."""

from typing import Any

import numpy as np

from .._runtime.jit import frozen, kernel
from .._runtime.simd import (
    REGISTER_BYTES,
    fma,
    full_register,
    item_bytes,
    load_item,
    load_register,
    prefetch,
    store,
)


@kernel
def _affine(x: Any, before: Any, weights: Any, after: Any, scratch: Any, out: Any) -> None:
    n, p = x.shape
    k, width, lanes = out.shape[1], weights.shape[1], REGISTER_BYTES // item_bytes(weights)
    for first in range(0, n, 8):
        # Past the end, the last row stands in.
        at, last = first * p, (n - 1) * p
        r1, r2, r3, r4 = (
            min(at + p, last),
            min(at + 2 * p, last),
            min(at + 3 * p, last),
            min(at + 4 * p, last),
        )
        r5, r6, r7 = min(at + 5 * p, last), min(at + 6 * p, last), min(at + 7 * p, last)
        for block in range(0, k, lanes):
            c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = full_register(weights, 0)
            for j in range(p):
                prefetch(x, at + 8 * (p + j) + 512)
                w, origin = (
                    load_register(weights, j * width + block),
                    full_register(weights, load_item(before, j)),
                )
                c0 = fma(load_item(x, at + j) - origin, w, c0)
                c1 = fma(load_item(x, r1 + j) - origin, w, c1)
                c2 = fma(load_item(x, r2 + j) - origin, w, c2)
                c3 = fma(load_item(x, r3 + j) - origin, w, c3)
                c4 = fma(load_item(x, r4 + j) - origin, w, c4)
                c5 = fma(load_item(x, r5 + j) - origin, w, c5)
                c6 = fma(load_item(x, r6 + j) - origin, w, c6)
                c7 = fma(load_item(x, r7 + j) - origin, w, c7)
            level = load_register(after, block)
            for i, total in enumerate((c0, c1, c2, c3, c4, c5, c6, c7)):
                store(scratch, i * width + block, total + level)
        for i in range(min(8, n - first)):
            for j in range(k):
                out[np.uint64(first + i), np.uint64(j)] = load_item(scratch, i * width + j)


def suits(x: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the kernel beats BLAS, which it does while memory sets the pace."""
    p, k = weights.shape
    return x.flags.c_contiguous and k <= p <= 4096 and k * weights.itemsize <= 2 * REGISTER_BYTES


def mapper(weights: np.ndarray, before: np.ndarray | None, after: np.ndarray | None) -> Any:
    """A function ``(x, out)`` that writes ``(x - before) @ weights + after``."""
    (p, k), dtype = weights.shape, weights.dtype
    width = k + -k % (REGISTER_BYTES // weights.itemsize)
    padded, origin, level = np.zeros((p, width), dtype), np.zeros(p, dtype), np.zeros(width, dtype)
    padded[:, :k] = weights
    origin[:] = 0 if before is None else before
    level[:k] = 0 if after is None else after
    return lambda x, out: _affine(frozen(x), origin, padded, level, np.empty(8 * width, dtype), out)
