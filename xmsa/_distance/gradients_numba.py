"""The sums behind the gradient of city block distances."""

from typing import Any

import numpy as np

from .._arrays.indexing import spans
from .._runtime import thresholds
from .._runtime.jit import frozen, kernel
from .._runtime.simd import accumulate, full_strip, lanes, lanes_of, load_strip, total, where_less
from .._runtime.threads import parallel_map


@kernel
def _sums(to_x: Any, to_y: Any, x: Any, y: Any, slope: Any) -> None:
    """`y` and `to_y` are transposed. Their rows, and those of `slope`, are padded to whole strips."""
    (n, p), m = x.shape, y.shape[1]
    for i in range(n):
        for k in range(p):
            a, sums = x[i, k], full_strip(x, 0)
            for j in range(0, m, lanes_of(x)):
                b, slopes = load_strip(y, k * m + j), load_strip(slope, i * m + j)
                signed = where_less(b, a, slopes, 0.0) - where_less(a, b, slopes, 0.0)
                sums += signed
                accumulate(to_y, k * m + j, signed)
            to_x[i, k] = total(sums)


def _padded(a: np.ndarray) -> np.ndarray:
    out = np.zeros((len(a), a.shape[1] + -a.shape[1] % lanes(a.dtype)), a.dtype)
    out[:, : a.shape[1]] = a
    return out


def sign_sums(x: np.ndarray, y: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of ``slope[i, j] * sign(x[i] - y[j])`` over j, and those of its negative over i."""
    x, to_y = frozen(x), np.empty(y.shape, y.dtype)

    def part(rows: slice) -> np.ndarray:
        variables = _padded(y[rows].T)
        to_x, sums = np.empty_like(x), np.zeros_like(variables)
        _sums(to_x, sums, x, variables, _padded(slope[:, rows]))
        np.negative(sums.T[: rows.stop - rows.start], out=to_y[rows])
        return to_x

    # Each part makes an array like `x`, so it must have enough rows to pay for that.
    height = max(
        8 * thresholds.LEAST_BLOCK_ROWS, thresholds.CACHED_TARGET_BYTES // (sum(x.shape) * x.itemsize)
    )
    return np.sum(parallel_map(part, spans(len(y), height), x), axis=0), to_y
