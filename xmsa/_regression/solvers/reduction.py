"""From rows or Moments to a `Design`, by the cheapest route that is accurate."""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..._arrays.autograd import detach, root, tracks_gradient
from ..._arrays.double_words import two_sum
from ..._arrays.floats import bounded, quiet_overflow, reciprocal
from ..._arrays.indexing import spans
from ..._arrays.linalg import column_norms, matmul, squared_norms
from ..._arrays.namespace import device, namespace, widen
from ..._arrays.transfer import from_host, to_host
from ..._arrays.types import Array
from ..._input.batches import Batch
from ..._input.host import through_numpy
from ..._moments.floats import EPS, ROUNDING, diagonal, eps_of, indistinct, lower_quantile
from ..._moments.gram_roots import equilibrated_eigh
from ..._moments.measure import measure
from ..._moments.reductions import extremes
from ..._moments.results import Moments
from ..._results.base import Result
from ..._runtime.memory import require_memory
from ..._runtime.threads import interruptible, parallel_map, serial_blas, thread_count
from ..._runtime.tiles import tile_items
from ..arithmetic import hypot
from ..design import DOMINANT, Design, Scatter
from ..outline import Outline
from .triangles import TRUSTED, Triangle, by_cholesky, by_householder

R = TypeVar("R", bound=Result)
T = TypeVar("T")


def on_host(batch: Batch, compute: Callable[[Batch], R]) -> R:
    """`Batch.through_host`, for work that alternates between tiles of rows and small algebra."""

    def run(rows: Batch) -> R:
        with serial_blas(min(rows.x.shape) + rows.blocks[1].shape[1], rows.x), quiet_overflow():
            return compute(rows)

    return through_numpy(run)(batch)


@dataclasses.dataclass(frozen=True)
class Measured(Batch):
    """Rows that come with what `measured` gives for them."""

    first: Scatter | None = None


def measured(batch: Batch) -> Scatter | None:
    """The scatter of the rows; None if it is out of range or mostly about responses."""
    if isinstance(batch, Measured):
        return batch.first
    x, y = batch.blocks
    if y.shape[1] > 4 * x.shape[1] + 64 or (moments := measure(batch, Moments)).unit is not None:
        return None
    norms = root(namespace(x).linalg.diagonal(moments.products))
    return Scatter(moments.products, Outline.of_batch(batch, moments.center, moments.remainder, norms))


def with_scatter(batch: Batch) -> Measured:
    """The rows with their scatter, for work that may ask for it twice. A wide table has none."""
    if isinstance(batch, Measured):
        return batch
    n, p = batch.x.shape
    return Measured(**vars(batch), first=measured(batch) if n > p else None)


def normal_equations(
    scatter: Array, outline: Outline, intercept: bool = True, penalty: Array = None
) -> Triangle | None:
    """The triangle by Cholesky's method; None if that fails, or if rounding in x may hide a dependence."""
    xp, p = namespace(scatter), outline.p
    gram, rounding = scatter, math.sqrt(EPS[outline.precision]) * detach(outline.norms)
    if not intercept:
        mean = outline._mean_row()
        gram = gram + mean[:, None] * mean
        rounding = xp.hypot(rounding, math.sqrt(eps_of(gram)) * detach(mean))
    left = gram[:p, :p]
    if penalty is not None:
        left = left + xp.eye(p, dtype=left.dtype, device=device(left)) * penalty
    return by_cholesky(left, gram[:p, p:], xp.linalg.diagonal(gram)[p:], rounding)


def of_joint_root(outline: Outline, joint: Array, blur: float = 0.0) -> Design:
    xp, p = namespace(joint), outline.p
    joint = xp.where(outline.norms > 0, joint, 0.0)
    return Design(outline, joint[:, :p], joint[:, p:], xp.zeros_like(outline.norms[p:]), blur=blur)


def from_scatter(scatter: Array, outline: Outline) -> Design:
    """The design when only the scatter is known, however singular that is."""
    xp = namespace(scatter)
    blur = 32 * EPS[outline.precision] + 4 * scatter.shape[0] * eps_of(scatter)
    norms = root(diagonal(detach(scatter)))
    values, vectors = equilibrated_eigh(detach(scatter), norms)
    joint = root(values)[:, None] * vectors.T * norms
    if tracks_gradient(scatter):
        # The derivative of a root within its own span, which stays finite at repeated eigenvalues.
        inverse = vectors.T / xp.sqrt(xp.where(values > blur, values, math.inf))[:, None]
        inverse = inverse * reciprocal(norms)
        change = matmul(inverse, scatter - detach(scatter))
        joint = joint + change - matmul(matmul(change, inverse.T), joint) / 2
    return of_joint_root(outline, joint, blur)


def _shifted(batch: Batch, rows: slice, shift: Array) -> Array:
    """The weighted `rows` of ``[1 | x | y]`` less `shift`."""
    xp, (x, y), p = namespace(batch.x), batch.blocks, batch.x.shape[1]
    tile = xp.empty((rows.stop - rows.start, 1 + shift.shape[0]), dtype=shift.dtype, device=device(x))
    tile[:, 0] = 1.0
    tile[:, 1 : p + 1] = x[rows, :] if xp is np else widen(x[rows, :])
    tile[:, p + 1 :] = y[rows, :] if xp is np else widen(y[rows, :])
    tile -= xp.concat([xp.zeros_like(shift[:1]), shift])
    if batch.weights is not None:
        tile *= xp.sqrt(batch.weights[rows, None])
    return tile


def _in_runs(batch: Batch, reduce: Callable[[list[slice]], T]) -> list[T]:
    """`reduce` of a few runs of tiles, which together cover the rows."""
    n, width = batch.x.shape[0], sum(block.shape[1] for block in batch.blocks)
    items = 2**16 if isinstance(batch.x, np.ndarray) else 2**24
    tiles = spans(n, max(items // width, min(8 * batch.x.shape[1], 4096), 2 * batch.x.shape[1]))
    runs = [tiles[run] for run in spans(len(tiles), -(-len(tiles) // (2 * thread_count())))]
    return parallel_map(reduce, runs, batch.x)


def _whitened(batch: Batch, scatter: Array, outline: Outline) -> Design:
    """The design from a second pass, over rows that the first pass's `scatter` makes nearly orthogonal.

    Their products are then well conditioned, so the root is as accurate as Householder's, for the price of
    matrix products alone (Stathopoulos and Wu's SVQB, done twice).
    """
    xp, width = namespace(scatter), scatter.shape[0]
    norms = root(diagonal(scatter))
    values, vectors = equilibrated_eigh(scatter, norms)
    lengths = xp.sqrt(bounded(values, 4 * width * EPS[outline.precision], math.inf))
    whitener = xp.eye(width + 1, dtype=scatter.dtype, device=device(scatter))
    whitener[1:, 1:] = vectors / lengths * reciprocal(norms)[:, None]

    def products(tiles: list[slice]) -> Array:
        white = (matmul(_shifted(batch, rows, outline.center), whitener) for rows in interruptible(tiles))
        return sum(matmul(tile.T, tile) for tile in white)

    sums: Array = sum(_in_runs(batch, products))
    offset = sums[0, 1:] / sums[0, 0]
    second, axes = xp.linalg.eigh(sums[1:, 1:] - sums[1:, :1] * offset)
    restore = lengths[:, None] * vectors.T * norms
    remainder = matmul(offset, restore)
    outline = dataclasses.replace(outline, remainder=remainder)
    return of_joint_root(outline, matmul(root(second)[:, None] * axes.T, restore))


def _central_row(batch: Batch) -> Array:
    """A shift made of data values, which turns constant columns into exact zeros.

    It is the median of three rows, so that one huge row does not round the others, or a row that outweighs
    all the rest.
    """
    xp, n, weights = namespace(batch.x), batch.x.shape[0], detach(batch.weights)
    rows = [0, n // 2, n - 1]
    if weights is not None:
        # The rows at the quartiles of the cumulative weight.
        cumulative = xp.cumulative_sum(weights)
        quartiles = cumulative[-1] * from_host([0.25, 0.5, 0.75], weights, weights.dtype)
        rows = to_host(xp.searchsorted(cumulative, quartiles)).tolist()
    blocks = [detach(block) for block in batch.blocks]
    a, b, c = (xp.concat([widen(block[row, :]) for block in blocks]) for row in rows)
    return xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))


def _flat(batch: Batch, outline: Outline) -> Array:
    """The columns of ``[x | y]`` whose values differ, but only by rounding; None if there can be none."""
    xp, norms = namespace(batch.x), detach(outline.norms)
    eps = max(map(eps_of, batch.blocks))
    rounding = xp.abs(outline.center) * (ROUNDING * eps * outline.total_weight**0.5)
    if not bool(xp.any((norms > 0) & (norms <= rounding))):
        return None
    keep = None if batch.weights is None else batch.weights > 0
    ends = ((extremes(detach(block), keep), eps_of(block)) for block in batch.blocks)
    return xp.concat([indistinct(low, high, eps) for (low, high), eps in ends])


def _assembled(batch: Batch, shift: Array, offset: Array, x: Array, y: Array, rest: Array) -> Design:
    xp = namespace(x)
    norms = xp.concat([column_norms(x), hypot(column_norms(y), rest)])
    if not bool(xp.all(xp.isfinite(norms + offset))):
        batch.require_finite()
        raise ValueError("x, y or weights are too large to be summed. Divide them by a common factor.")
    design = Design(Outline.of_batch(batch, *two_sum(shift, offset), norms), x, y, rest)
    flat = _flat(batch, design.outline)
    return design if flat is None else design._cleared(flat)


def by_reflection(batch: Batch) -> Design:
    """The design that keeps all rows but one: a Householder reflection moves the mean into the first."""
    xp, p = namespace(batch.x), batch.x.shape[1]
    size = 8.0 * batch.x.shape[0] * p
    require_memory(size, batch.x, "A centred copy of x", "Use fewer rows or columns.")
    shift, blocks, weights = _central_row(batch), batch.blocks, batch.weights
    if weights is None:
        weights = xp.ones(batch.x.shape[0], dtype=shift.dtype, device=device(shift))
    elif float(xp.min(detach(weights))) == 0:
        batch.require_finite()
        rows = xp.nonzero(weights > 0)[0]
        blocks, weights = [xp.take(block, rows, axis=0) for block in blocks], xp.take(weights, rows)
    shares = weights / xp.sum(weights)
    first = xp.sqrt(shares[0])

    def reflect(block: Array, origin: Array) -> tuple[Array, Array]:
        shifted = (block if xp is np else widen(block)) - origin
        offset = matmul(shares, shifted)
        pivot = (offset + first * shifted[0, :]) / (1 + first)
        if batch.has_gradient or batch.weights is not None:
            return offset, (shifted[1:, :] - pivot) * xp.sqrt(weights[1:, None])
        shifted -= pivot
        return offset, shifted[1:, :]

    (x_offset, x), (y_offset, y) = reflect(blocks[0], shift[:p]), reflect(blocks[1], shift[p:])
    return _assembled(batch, shift, xp.concat([x_offset, y_offset]), x, y, xp.zeros_like(y_offset))


def by_blocked_qr(batch: Batch) -> Design:
    """The design by Householder's QR, one tile of rows at a time."""
    xp, p = namespace(batch.x), batch.x.shape[1]
    if batch.has_gradient or batch.x.shape[0] <= 2 * p:
        return by_reflection(batch)
    shift = _central_row(batch)
    no_rest = xp.zeros_like(shift[p:])

    def reduce(tiles: list[slice]) -> tuple[Array, Array]:
        top, rest = None, no_rest
        for rows in interruptible(tiles):
            tile = _shifted(batch, rows, shift)
            tile = tile if top is None else xp.concat([top, tile])
            r, effects, rest = by_householder(tile[:, : p + 1], tile[:, p + 1 :], rest)
            top = xp.concat([r, effects], axis=1)
        return top, rest

    tops, rests = zip(*_in_runs(batch, reduce), strict=True)
    top, rest = xp.concat(tops), column_norms(xp.stack(rests))
    if len(tops) > 1:
        r, effects, rest = by_householder(top[:, : p + 1], top[:, p + 1 :], rest)
        top = xp.concat([r, effects], axis=1)
    return _assembled(batch, shift, top[0, 1:] / top[0, 0], top[1:, 1 : p + 1], top[1:, p + 1 :], rest)


def by_second_pass(batch: Batch, first: Scatter | None) -> Design:
    """An accurate design of rows whose `measured` scatter would not do."""
    n, p = batch.x.shape
    large = n > 8 * p and n * p > 2**17
    if first is None or not large or batch.has_gradient or eps_of(first.matrix) > EPS["float64"]:
        return by_blocked_qr(batch)
    return _whitened(batch, *first)


def trusted_design(scatter: Array, outline: Outline) -> Design | None:
    """The design by Cholesky's method, if that is accurate enough."""
    found = normal_equations(scatter, outline)
    if found is None or (error := max(found.error, found.rest_error)) > TRUSTED[outline.precision]:
        return None
    return Design.of_triangle(outline, found, error)


def _unbalanced_design(batch: Batch, solver: str) -> Design:
    if batch.x.shape[0] <= max(batch.x.shape[1], 64):
        return by_reflection(batch)
    if solver in ("qr", "svd"):
        return by_blocked_qr(batch)
    first = measured(batch)
    return (first and trusted_design(*first)) or by_second_pass(batch, first)


def _row_norms(x: Array) -> Array:
    xp = namespace(x)
    tiles = spans(x.shape[0], tile_items(x) // x.shape[1])
    return xp.sqrt(xp.concat([squared_norms(widen(x[rows, :])) for rows in tiles]))


def with_balanced(design: Design, batch: Batch) -> Design:
    """The `design` of `batch`, with its `balanced` form if some rows dominate it."""
    xp, weights, limit = namespace(batch.x), detach(batch.weights), DOMINANT[design.outline.precision]
    # Only Cholesky's method leaves an error, and a huge row would have made it fail.
    if design.error and weights is None:
        return design
    sizes = xp.ones_like(weights) if design.error else _row_norms(detach(batch.x))
    weighted = sizes if weights is None else sizes * xp.sqrt(weights)
    counted, largest = weighted > 0, xp.max(weighted)
    if not limit < float(largest / xp.min(xp.where(counted, weighted, math.inf))) < math.inf:
        return design
    typical = lower_quantile(sizes[counted], 0.5)
    if weights is None and float(largest / typical) < limit:  # Small rows hide nothing.
        return design
    shares = (typical / xp.maximum(sizes, typical)) ** 2
    shares = shares if weights is None else xp.where(weights > 0, shares, 0.0)
    rows = Batch(detach(batch.x), detach(batch.y), shares, batch.columns, batch.responses)
    return dataclasses.replace(design, balanced=_unbalanced_design(rows, "auto"))


def design_of(batch: Batch, solver: str = "auto") -> Design:
    """The mergeable summary of one batch."""
    return on_host(batch, lambda rows: with_balanced(_unbalanced_design(rows, solver), rows))
