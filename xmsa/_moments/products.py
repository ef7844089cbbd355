"""The leaf primitive under all linear methods: sums of products of shifted columns."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.columns import column_sums, deviations
from .._arrays.core import namespace, widest_float
from .._arrays.indexing import spans
from .._arrays.linalg import matmul
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.kernels import load_numba
from .._runtime.threads import interruptible, parallel_map, thread_count
from .._runtime.tiles import map_tiles, row_tiles, tile_items


def _left_to_blas(n: int, p: int) -> bool:
    """Whether to use BLAS's own threads."""
    return p > thresholds.THREADED_GRAM_COLUMNS or (
        p > thresholds.BLAS_GAINS and n < thresholds.SHORT_GRAM_RATIO * p
    )


def _total(parts: Iterable[Sequence[Array]]) -> Sequence[Array]:
    return functools.reduce(lambda first, second: list(map(operator.add, first, second)), parts)


def _inner(a: Array, b: Array, run: int) -> Array:
    """``a.T @ b`` in the widest float, from products over `run` rows at a time, whose sums stay accurate."""
    xp, n = namespace(a), a.shape[0]
    # In float64, the blocks that BLAS sums by itself are short enough, and faster.
    if n <= run or a.shape[1] > run or (xp is np and a.dtype == np.float64):
        return xp.astype(matmul(a.T, b), widest_float(a), copy=False)
    a, b = (xp.reshape(m, (n // run, run, m.shape[1])) for m in (a, b))
    return xp.sum(matmul(xp.matrix_transpose(a), b), axis=0, dtype=widest_float(a))


def _tile_sums(
    blocks: Sequence[Array], shift: Array, weights: Array | None, unit: Array | None, run: int
) -> Sequence[Array]:
    xp, p = namespace(shift), blocks[0].shape[1]
    groups = zip(blocks, (slice(p), slice(p, None)), strict=False)
    left = right = [deviations(block, shift[at], None if unit is None else unit[at]) for block, at in groups]
    if weights is not None:
        left = [d * xp.astype(weights, d.dtype, copy=False)[:, None] for d in right]
    sums = [column_sums(weighted) for weighted in left]
    if len(blocks) == 1:
        return sums[0], _inner(left[0], right[0], run)
    xx, xy, yy = (_inner(left[i], right[j], run) for i, j in ((0, 0), (0, 1), (1, 1)))
    return xp.concat(sums), xp.concat([xp.concat([xx, xy], axis=1), xp.concat([xy.T, yy], axis=1)])


def _in_shares(
    work: Callable[[Sequence[slice]], Sequence[Array]], tiles: list[slice], x: Array
) -> Sequence[Array]:
    """The total of `work` over the `tiles`, a fixed share of them at a time so that it is reproducible."""
    n, p = x.shape
    if not isinstance(x, np.ndarray) or _left_to_blas(n, p) or n * p < thresholds.THREADED_ENTRIES:
        return work(tiles)
    # Several shares for each thread even out their speeds, if their matrices are small beside the data.
    shares = thread_count() * max(1, min(8, n // (128 * p * thread_count())))
    return _total(map_tiles(work, [tiles[span] for span in spans(len(tiles), -(-len(tiles) // shares))], x))


def sum_over_tiles(tile: Callable[[slice], Sequence[Array]], tiles: list[slice], x: Array) -> Sequence[Array]:
    """The totals of the arrays that `tile` gives for each of the `tiles` of `x`."""
    return _in_shares(lambda share: _total(map(tile, interruptible(share))), tiles, x)


def shifted_products(
    blocks: Sequence[Array],
    shift: Array,
    weights: Array | None = None,
    unit: Array | None = None,
) -> Sequence[Array]:
    """The weighted sums of ``d`` and ``d d'`` over the rows ``d = row / unit - shift``, in the widest float.

    The rows run across one or two `blocks`, which stand side by side. They are multiplied in the dtype of
    `shift`. Weights or another library than NumPy may leave the products unsymmetric by their rounding.
    """
    x, p = blocks[0], shift.shape[0]
    n = x.shape[0]
    kernels = None
    if unit is None and p <= thresholds.GRAM_KERNEL_COLUMNS and not _left_to_blas(n, p):
        kernels = load_numba(__name__, shift, operations=n * p)
    if kernels is not None:
        tiles = kernels.row_tiles(blocks, shift)
        return _in_shares(lambda share: kernels.sum_products(blocks, shift, weights, share), tiles, x)

    run = next(rows for columns, rows in thresholds.GRAM_RUNS if p <= columns)
    tiles = row_tiles(x, p, multiple=run)
    if isinstance(x, np.ndarray) and _left_to_blas(n, p):  # Each tile costs passes over a p x p matrix.
        run = max(run, 4 * p)
        tiles = spans(n, run)
    elif n > run >= tile_items(x) // p:  # Few, costly tiles: an even number of equal ones suits the threads.
        tiles = spans(n, -(-n // (len(tiles) + len(tiles) % 2)))

    def tile(rows: slice) -> Sequence[Array]:
        share = None if weights is None else weights[rows]
        return _tile_sums([block[rows, :] for block in blocks], shift, share, unit, run)

    return sum_over_tiles(tile, tiles, x)


def long_product(a: Array, b: Array) -> Any:
    """``a @ b`` over a long inner axis. BLAS spreads a small result badly over its threads."""
    rows, inner = a.shape
    split = rows <= thresholds.LONG_PRODUCT_ROWS and rows * inner > thresholds.LONG_PRODUCT_ENTRIES
    parts = spans(inner, math.ceil(inner / (thread_count() if split and isinstance(a, np.ndarray) else 1)))
    return sum(parallel_map(lambda part: matmul(a[:, part], b[part, :]), parts, a))
