"""Linear algebra that the standard lacks: a graded SVD, safe eigenvector gradients, and affine maps."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array, detach, from_host, matmul, namespace, to_host, tracks_gradient
from .columns import RUN, deviations, tile_items, whole_runs
from .dispatch import host_view
from .tiling import parallel_map


def graded_svd(a: Array) -> tuple[Array, Array]:
    """The singular values and right singular vectors (as columns) of `a`, which is no taller than wide.

    Each value is accurate relative to its own size, however unequal the scales of the columns are. The usual
    algorithm errs by a multiple of the largest one, so beyond a moderate range Jacobi's takes over.
    """
    xp = namespace(a)
    sizes = xp.max(xp.abs(a), axis=0)
    largest = xp.max(sizes)
    if bool(xp.all((sizes == 0) | (sizes > largest * xp.finfo(a.dtype).eps ** 0.3))):
        vectors, values, _ = xp.linalg.svd(a.T, full_matrices=False)
        return values, vectors
    from scipy.linalg.lapack import dgejsv

    # Pivot rows and columns, and ask for both sets of vectors: alone, the left ones are less accurate.
    values, vectors, _, work, _, _ = dgejsv(to_host(a).T, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    return from_host(values * (work[0] / work[1]), a, a.dtype), from_host(vectors, a, a.dtype)


@functools.cache
def _eigenpairs_function() -> Any:
    torch = sys.modules["torch"]

    def forward(context: Any, source: Array, values: Array, vectors: Array, rows: bool, tie: float) -> Any:
        outputs = values.clone(), vectors.clone(), vectors * values.rsqrt()
        context.save_for_backward(source, *outputs[:2])
        context.rows, context.tie = rows, tie
        return outputs

    def backward(context: Any, d_values: Array, d_vectors: Array, d_whitening: Array) -> Any:
        source, values, vectors = context.saved_tensors
        inverse_root = values.rsqrt()
        gap = values - values[:, None]
        tied = gap.abs() <= context.tie * values
        pull = d_vectors + d_whitening * inverse_root
        along = matmul(vectors.T, pull)
        # Within a tie the vectors stand still, and the whitening follows the block's inverse square root.
        block = -0.5 * matmul(vectors.T, d_whitening) * inverse_root**3 + d_values.diag()
        d_product = matmul(vectors, torch.where(tied, block, along / torch.where(tied, 1.0, gap)))
        if vectors.shape[1] < vectors.shape[0]:  # The vectors can also turn into the null space.
            d_product = d_product + (pull - matmul(vectors, along)) / values
        if context.rows:
            d_source = matmul(matmul(source, d_product), vectors.T)
            d_source = d_source + matmul(matmul(source, vectors), d_product.T)
        else:
            d_source = matmul(d_product, vectors.T)
            d_source = (d_source + d_source.T) / 2
        return d_source, None, None, None, None

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Eigenpairs", (torch.autograd.Function,), methods)


def attach_eigenpairs(
    source: Array, values: Array, vectors: Array, *, rows: bool, tie: float
) -> tuple[Array, Array, Array]:
    """`values`, `vectors` and ``vectors / sqrt(values)``, as differentiable functions of the tensor `source`.

    They are all the non-zero eigenpairs of `source`, or with `rows` of ``source.T @ source``, which is never
    formed. Values within a relative `tie` count as equal. There, where plain ``eigh`` divides by zero, the
    gradient is finite, and exact for every function that does not depend on the choice of basis.
    """
    return _eigenpairs_function().apply(source, values, vectors, rows, tie)


def inverse_permutation(order: Array) -> Array:
    """The place of each index in `order`."""
    if not isinstance(order, np.ndarray):
        return namespace(order).argsort(order, stable=False)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def affine(
    x: Array, weights: Array, *, subtract: Array = None, add: Array = None, spread: Array = None
) -> Array:
    """``(x - subtract) @ weights + add`` in the dtype of `weights`, without a copy of `x` on the CPU.

    `subtract` may be wider than that dtype, and then counts in full. If it is small beside the `spread` of
    the columns, it is taken from the product instead, which saves a pass and costs at most two bits.
    """
    xp, dtype, (n, p) = namespace(x), weights.dtype, x.shape
    small = n * p <= 2**15
    if subtract is not None:
        skip = not small and spread is not None and bool(xp.all(xp.abs(subtract) <= 4 * spread))
        rounded = None if skip else xp.astype(subtract, dtype, copy=False)
        if rounded is not subtract:
            excess = -subtract if skip else detach(xp.astype(rounded, subtract.dtype) - subtract)
            excess = matmul(xp.astype(excess, dtype, copy=False), weights)
            subtract, add = rounded, excess if add is None else add + excess
    add = None if add is None else xp.astype(add, dtype, copy=False)

    if small or tracks_gradient(weights, subtract, add) or (data := host_view(x)) is None:
        x = xp.astype(x, dtype, copy=False)
        result = matmul(x if subtract is None else x - subtract, weights)
        return result if add is None else result + add

    matrix = np.ascontiguousarray(to_host(weights))
    k = matrix.shape[1]
    # BLAS has a faster path below a million products. Above it, it packs the weights anew for each tile.
    items = min(2**18, 10**6 // min(p, k)) if min(p, k) < 16 else 2**18
    height = min(n, max(items // max(p, k), min(4 * min(p, k), 1024), RUN))
    before = None if subtract is None else to_host(subtract)
    after = None if add is None else np.broadcast_to(to_host(add), (height, k))
    if after is not None and k < 64:
        after = after.copy()  # NumPy is slow to broadcast along short rows.
    out = np.empty((n, k), matrix.dtype)

    def tile(rows: slice) -> None:
        block = data[rows] if before is None else deviations(data[rows], before)
        np.matmul(block, matrix, out=out[rows], dtype=matrix.dtype)
        if after is not None:
            out[rows] += after[: len(block)]

    parallel_map(
        tile, whole_runs(n, height) if n > height else [slice(0, n)], data if n >= 2 * height else None
    )
    return from_host(out, x)


def by_rows(function: Callable[[Array], Array], x: Array) -> Array:
    """``function(x)`` for a `function` that treats each row by itself, with temporaries of a tile's size."""
    tiles = whole_runs(x.shape[0], tile_items(x) // x.shape[1])
    if len(tiles) <= 2 or tracks_gradient(x):
        return function(x)
    return namespace(x).concat(parallel_map(lambda rows: function(x[rows, :]), tiles, x))
