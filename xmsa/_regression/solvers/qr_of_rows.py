"""From rows in memory to their QR summary, without the normal equations."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays.core import detach, from_host, namespace, tracks_gradient, widen
from ..._arrays.floats import bounded, precision_of, reciprocal, root, two_sum
from ..._arrays.indexing import empty, filled, spans, take
from ..._arrays.linalg import column_norms, hypot, identity, matmul, squared_norms
from ..._arrays.types import Array
from ..._errors import InputError
from ..._input.batches import Batch
from ..._moments.floats import EPS, ROUNDING, diagonal, eps_of, indistinct, lower_quantile, zeroed
from ..._moments.gram_roots import equilibrated_eigh
from ..._moments.reductions import extremes
from ..._runtime import thresholds
from ..._runtime.memory import require_memory
from ..._runtime.threads import interruptible, parallel_map, thread_count
from ..._runtime.tiles import row_tiles
from ..variables import Variables, moments_of_norms
from .qr import DOMINANT, QRSummary, householder
from .records import Gram


def positive_rows(batch: Batch) -> Batch:
    """`batch` without its rows of weight zero, whose values must be finite all the same."""
    xp = namespace(batch.x)
    if batch.weights is None or bool(xp.all(batch.weights > 0)):
        return batch
    batch.require_finite()
    rows = xp.nonzero(batch.weights > 0)[0]
    return replace(batch, **{name: xp.take(values, rows, axis=0) for name, values in batch.arrays.items()})


def _shifted(batch: Batch, rows: slice, shift: Array) -> Array:
    """The weighted `rows` of ``[1 | x | y]`` less `shift`."""
    xp, p = namespace(shift), batch.x.shape[1]
    x, y = batch.blocks
    tile = empty((rows.stop - rows.start, 1 + shift.shape[0]), shift)
    tile[:, 0] = 1.0
    tile[:, 1 : p + 1] = x[rows, :] if xp is np else widen(x[rows, :])
    tile[:, p + 1 :] = y[rows, :] if xp is np else widen(y[rows, :])
    tile -= xp.concat([xp.zeros_like(shift[:1]), shift])
    if batch.weights is not None:
        tile *= xp.sqrt(batch.weights[rows, None])
    return tile


def _in_runs(batch: Batch, reduce: Callable[[list[slice]], Any]) -> list[Any]:
    """`reduce` of a few runs of tiles, which together cover the rows."""
    p, m = (block.shape[1] for block in batch.blocks)
    least = max(min(thresholds.QR_TILE_ROWS_PER_COLUMN * p, thresholds.QR_TILE_ROWS), 2 * p)
    tiles = row_tiles(batch.x, 2 * (p + m), least=least)
    runs = [tiles[run] for run in spans(len(tiles), math.ceil(len(tiles) / (2 * thread_count())))]
    return parallel_map(reduce, runs, batch.x)


def _central_row(batch: Batch) -> Array:
    """A shift made of data values, which turns constant columns into exact zeros.

    It is the median of three rows, so that one huge row does not round the others, or a row that outweighs
    all the rest.
    """
    xp, n = namespace(batch.x), batch.x.shape[0]
    rows: Any = slice(None, None, max(1, (n - 1) // 2))
    if batch.weights is not None:
        cumulative = xp.cumulative_sum(detach(batch.weights))
        quartiles = cumulative[-1] * from_host([0.25, 0.5, 0.75], cumulative, cumulative.dtype)
        rows = xp.searchsorted(cumulative, quartiles)
    sample = xp.concat([widen(take(detach(block), rows)) for block in batch.blocks], axis=1)
    a, b, c = sample[0, :], sample[sample.shape[0] // 2, :], sample[-1, :]
    return xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))


def _summary(
    batch: Batch, shift: Array, offset: Array, x: Array, y: Array, residual_norms: Array
) -> QRSummary:
    """The summary of rows with the mean ``shift + offset`` and the root `x`, `y`."""
    xp, weights = namespace(x), batch.weights
    n, p = batch.x.shape
    norms = xp.concat([column_norms(x), hypot(column_norms(y), residual_norms)])
    if not bool(xp.all(xp.isfinite(norms + offset))):
        batch.require_finite()
        raise InputError("x", "x, y or weights are too large to be summed. Divide them by a common factor.")
    total: Any = float(n)
    if weights is not None:
        n = int(xp.count_nonzero(weights))
        total = xp.sum(weights) if tracks_gradient(weights) else float(xp.sum(weights))
    center, remainder = two_sum(shift, offset)

    # A column whose values differ only by rounding is constant.
    rounding = xp.abs(center) * (ROUNDING * max(map(eps_of, batch.blocks)) * total**0.5)
    if bool(xp.any((norms > 0) & (norms <= rounding))):
        keep = None if weights is None else weights > 0
        ends = ((extremes(detach(block), keep), eps_of(block)) for block in batch.blocks)
        flat = xp.concat([indistinct(low, high, eps) for (low, high), eps in ends])
        x, y = zeroed(x, flat[:p]), zeroed(y, flat[p:])
        norms, residual_norms = zeroed(norms, flat), zeroed(residual_norms, flat[p:])
    joint = moments_of_norms(n, total, center, remainder, norms, precision_of(batch.x))
    return QRSummary(Variables.of_batch(batch, joint), x, y, residual_norms)


def by_reflection(batch: Batch) -> QRSummary:
    """The summary that keeps all rows but one: a Householder reflection moves the mean into the first."""
    xp = namespace(batch.x)
    n, p = batch.x.shape
    require_memory(8.0 * n * p, batch.x, "A centred copy of x", "Use fewer rows or columns.")
    shift = _central_row(batch)
    rows = positive_rows(batch)
    weights = rows.weights
    shares = filled(n, 1 / n, shift) if weights is None else weights / xp.sum(weights)
    first = xp.sqrt(shares[0])

    def reflect(block: Array, origin: Array) -> tuple[Array, Array]:
        shifted = (block if xp is np else widen(block)) - origin
        offset = matmul(shares, shifted)
        pivot = (offset + first * shifted[0, :]) / (1 + first)
        if weights is not None:
            return offset, (shifted[1:, :] - pivot) * xp.sqrt(weights[1:, None])
        if tracks_gradient(pivot):
            return offset, shifted[1:, :] - pivot
        shifted -= pivot
        return offset, shifted[1:, :]

    x_offset, x = reflect(rows.blocks[0], shift[:p])
    y_offset, y = reflect(rows.blocks[1], shift[p:])
    return _summary(batch, shift, xp.concat([x_offset, y_offset]), x, y, xp.zeros_like(y_offset))


def by_tiles(batch: Batch) -> QRSummary:
    """The summary by Householder's QR of ``[1 | x | y]``, one tile of rows at a time. It has no gradient."""
    xp, p = namespace(batch.x), batch.x.shape[1]
    shift = _central_row(batch)

    def factor(parts: list[Array], residual_norms: Array) -> tuple[Array, Array]:
        stack = parts[0] if len(parts) == 1 else xp.concat(parts)
        r, effects, residual_norms = householder(stack[:, : p + 1], stack[:, p + 1 :], residual_norms)
        return xp.concat([r, effects], axis=1), residual_norms

    def reduce(tiles: list[slice]) -> tuple[Array, Array]:
        top, norms = factor([_shifted(batch, tiles[0], shift)], xp.zeros_like(shift[p:]))
        for rows in interruptible(tiles[1:]):
            top, norms = factor([top, _shifted(batch, rows, shift)], norms)
        return top, norms

    tops, norms = zip(*_in_runs(batch, reduce), strict=True)
    top, total = (tops[0], norms[0]) if len(tops) == 1 else factor(list(tops), column_norms(xp.stack(norms)))
    return _summary(batch, shift, top[0, 1:] / top[0, 0], top[1:, 1 : p + 1], top[1:, p + 1 :], total)


def by_svqb(batch: Batch, gram: Gram) -> QRSummary:
    """The summary from a second pass, over rows that their `gram` matrix makes nearly orthogonal.

    Their products are then well conditioned, so the root is as accurate as Householder's, for the price of
    matrix products alone (Stathopoulos and Wu's SVQB, done twice).
    """
    matrix, variables = gram
    xp, width = namespace(matrix), matrix.shape[0]
    center = xp.concat([variables.x.center, variables.y.center])
    norms = root(diagonal(matrix))
    values, vectors = equilibrated_eigh(matrix, norms)
    lengths = xp.sqrt(bounded(values, 4 * width * EPS[variables.precision], math.inf))
    whitener = identity(width + 1, matrix)
    whitener[1:, 1:] = vectors / lengths * reciprocal(norms)[:, None]

    def products(tiles: list[slice]) -> Any:
        white = (matmul(_shifted(batch, rows, center), whitener) for rows in interruptible(tiles))
        return sum(matmul(tile.T, tile) for tile in white)

    sums: Any = sum(_in_runs(batch, products))
    offset = sums[0, 1:] / sums[0, 0]
    second, axes = xp.linalg.eigh(sums[1:, 1:] - sums[1:, :1] * offset)
    restore = lengths[:, None] * vectors.T * norms
    joint = moments_of_norms(
        variables.n, variables.total_weight, center, matmul(offset, restore), norms, variables.precision
    )
    return QRSummary.of_root(
        Variables.of_batch(batch, joint), matmul(root(second)[:, None] * axes.T, restore), "svqb"
    )


def balanced_rows(batch: Batch, summary: QRSummary) -> Batch | None:
    """The rows with weights that give them like sizes, or None if none dominates their `summary`."""
    xp, x, weights = namespace(batch.x), detach(batch.x), detach(batch.weights)
    limit = DOMINANT[summary.variables.precision]
    if summary.method != "cholesky":
        sizes = xp.sqrt(xp.concat([squared_norms(widen(x[rows, :])) for rows in row_tiles(x)]))
    elif weights is not None:  # A huge row would have made Cholesky's method fail, but a heavy one need not.
        sizes = xp.ones_like(weights)
    else:
        return None
    weighted = sizes if weights is None else sizes * xp.sqrt(weights)
    counted = weighted > 0
    largest = xp.max(weighted)
    if not limit < float(largest / xp.min(xp.where(counted, weighted, math.inf))) < math.inf:
        return None
    typical = lower_quantile(sizes[counted], 0.5)
    if weights is None and float(largest / typical) < limit:  # Small rows hide nothing.
        return None
    shares = (typical / xp.maximum(sizes, typical)) ** 2
    return replace(
        batch,
        x=x,
        y=detach(batch.y),
        weights=shares if weights is None else xp.where(weights > 0, shares, 0.0),
    )
