"""The leaf primitive under every transform and prediction: shifted rows times a matrix."""

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.columns import RUN, deviations
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import empty, spans
from .._arrays.linalg import matmul
from .._arrays.namespace import namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._input.host import host_view
from .._runtime.kernels import load_numba
from .._runtime.memory import new_result
from .._runtime.tiles import map_stretches, tile_items, whole_runs


def _affine_on_host(x: np.ndarray, weights: np.ndarray, before: Array, after: Array) -> tuple[Array, Array]:
    n, (p, k) = len(x), weights.shape
    floats = x.dtype in (np.float32, weights.dtype)
    kernels = (
        load_numba(__name__, x, weights.dtype, operations=2 * n * p) if floats and k <= min(p, 32) else None
    )
    if kernels is not None and kernels.suits(x, weights):
        write, height = kernels.mapper(weights, before, after), 4 * tile_items(x) // p
    else:

        def write(block: np.ndarray, out: np.ndarray) -> None:
            np.matmul(
                block if before is None else deviations(block, before), weights, out=out, dtype=out.dtype
            )
            if after is not None:
                out += after

        # BLAS packs the weights anew for each tile, so many weights call for tall tiles.
        height = max(tile_items(x) // max(p, k), min(4 * min(p, k), 1024), RUN)
    result = new_result((n, k), weights.dtype)

    def fill(rows: slice) -> Array:
        write(x[rows], result[rows])
        return np.einsum("ij->", result[rows])

    tiles = whole_runs(n, height, RUN) if n >= 2 * height else [slice(0, n)]
    return result, np.sum(map_stretches(fill, tiles, x if p >= k else result))


def _affine_on_device(x: Array, weights: Array, before: Array, after: Array) -> Array:
    xp, n = namespace(x), x.shape[0]

    def mapped(block: Array) -> Array:
        block = xp.astype(block, weights.dtype, copy=False)
        product = matmul(block if before is None else block - before, weights)
        return product if after is None else product + after

    height = tile_items(x) // max(1, *weights.shape)
    if n <= height or tracks_gradient(x, weights, before, after):
        return mapped(x)
    result = empty((n, weights.shape[1]), weights)
    for rows in spans(n, height):
        result[rows, :] = mapped(x[rows, :])
    return result


def affine_and_sum(x: Array, weights: Array, subtract: Array, add: Array) -> tuple[Array, Array]:
    """`affine`, and the sum of its entries as a checksum that `x` is finite."""
    xp, dtype = namespace(x), weights.dtype
    if subtract is not None and subtract.dtype != dtype:
        rounded = xp.astype(subtract, dtype)
        excess = matmul(detach(xp.astype(xp.astype(rounded, subtract.dtype) - subtract, dtype)), weights)
        subtract, add = rounded, excess if add is None else add + excess
    add = None if add is None else xp.astype(add, dtype, copy=False)

    small = x.shape[0] * max(weights.shape) <= 2**15
    if small or tracks_gradient(weights, subtract, add) or (view := host_view(x)) is None:
        result = _affine_on_device(x, weights, subtract, add)
        return result, xp.sum(detach(result))
    before, after = (None if vector is None else to_host(vector) for vector in (subtract, add))
    result, total = _affine_on_host(view, np.ascontiguousarray(to_host(weights)), before, after)
    return from_host(result, x), total


def affine(x: Array, weights: Array, *, subtract: Array = None, add: Array = None) -> Array:
    """``(x - subtract) @ weights + add`` in the dtype of `weights`, without a copy of `x`.

    `subtract` may be wider than that dtype, and then counts in full.
    """
    with quiet_overflow():
        return affine_and_sum(x, weights, subtract, add)[0]
