"""The min-plus product, a leaf primitive."""

from typing import Any

from .._arrays.core import namespace
from .._arrays.indexing import empty, spans
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.kernels import load_numba
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size


def min_plus(a: Array, b: Array) -> Any:
    """The matrix of the least ``a[i, k] + b[k, j]`` over k."""
    xp, (n, inner), m = namespace(a), a.shape, b.shape[1]
    if inner == 1:
        return a + b
    if m < n:  # Long rows are faster.
        return min_plus(b.T, a.T).T
    cpu = load_numba(__name__, a)
    out = empty((n, m), a)

    def fill(columns: slice) -> None:
        if cpu:
            out[:, columns] = cpu.min_plus(a, b[:, columns])
            return
        panel = xp.asarray(b[:, columns], copy=True)
        for rows in spans(n, tile_size(a) // (inner * panel.shape[1])):
            out[rows, columns] = xp.min(a[rows, :, None] + panel, axis=1)

    if n * inner * m < thresholds.THREADED_MIN_PLUS:
        fill(slice(0, m))
    else:
        parallel_map(fill, spans(m, thresholds.MIN_PLUS_COLUMNS), a)
    return out
