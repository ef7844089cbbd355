"""Linear algebra that the standard lacks: a graded SVD, safe eigenvector gradients, and affine maps."""

import functools
import sys
from typing import Any

import numpy as np

from .arrays import Array, detach, from_host, matmul, namespace, quiet_overflow, to_host, tracks_gradient
from .columns import RUN, deviations, map_stretches, new_result, tile_items, whole_runs
from .dispatch import host_view, tuned
from .indexing import empty
from .tiling import spans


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


def _affine_on_host(x: np.ndarray, weights: np.ndarray, before: Array, after: Array) -> tuple[Array, Array]:
    n, (p, k) = len(x), weights.shape
    floats = x.dtype in (np.float32, weights.dtype)
    kernels = tuned("affine", 2 * n * p, x, weights.dtype) if floats and k <= min(p, 32) else None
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

    tiles = whole_runs(n, height) if n >= 2 * height else [slice(0, n)]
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
    """`affine`, and the sum of its entries as a witness that `x` is finite."""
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
