"""The min-plus product, compiled."""

from typing import Any

import numpy as np

from .._runtime.jit import frozen, inline, kernel


@inline
def _less(a: float, b: float) -> float:
    return a if a < b else b  # Unlike `min`, this becomes one vector instruction.


@kernel
def _product(out: Any, a: Any, b: Any) -> None:
    """Two rows by four terms at a time. At the ends, the last is taken again, which changes no minimum."""
    n, inner = a.shape
    for k0 in range(0, inner, 4):
        k1, k2, k3 = min(k0 + 1, inner - 1), min(k0 + 2, inner - 1), min(k0 + 3, inner - 1)
        b0, b1, b2, b3 = b[k0], b[k1], b[k2], b[k3]
        for i in range(0, n, 2):
            upper, lower, h = out[i], out[i + 1], min(i + 1, n - 1)
            u0, u1, u2, u3 = a[i, k0], a[i, k1], a[i, k2], a[i, k3]
            v0, v1, v2, v3 = a[h, k0], a[h, k1], a[h, k2], a[h, k3]
            for j in range(b.shape[1]):
                c0, c1, c2, c3 = b0[j], b1[j], b2[j], b3[j]
                upper[j] = _less(upper[j], _less(_less(u0 + c0, u1 + c1), _less(u2 + c2, u3 + c3)))
                lower[j] = _less(lower[j], _less(_less(v0 + c0, v1 + c1), _less(v2 + c2, v3 + c3)))


def min_plus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.full((len(a) + 1, b.shape[1]), np.inf, a.dtype)
    b = frozen(b)
    for start in range(0, len(a), 64):  # These rows of the result stay in the cache.
        _product(out[start : start + 65], frozen(a[start : start + 64]), b)
    return out[:-1]
