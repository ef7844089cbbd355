"""The tables of distances of many small matrices at once."""

from typing import Any

from .._arrays.core import contiguous, detach, namespace, widen
from .._arrays.indexing import spans, take, where_true
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.kernels import job
from .._runtime.tiles import tile_size
from .blocks import map_pieces
from .condensed import StackLayout, above_diagonal
from .measures import Measure
from .pairwise import Targets, centred_rows, from_products, host_kernels


def _by_products(measure: Measure, x: Array, y: Array) -> Array:
    centre = namespace(y).mean(widen(detach(y)), axis=1, keepdims=True)
    a, b = centred_rows(measure, x, centre), centred_rows(measure, y, centre)
    return from_products(measure, x, y, a, b, max(1, thresholds.CPU_TILE // x.shape[2]))


def _by_differences(measure: Measure, x: Array, y: Array) -> Array:
    if x.shape[0] == 1:  # It may be too large for one step.
        return Targets(measure, y[0, ...], rows=x.shape[1]).tile(x[0, ...])[None, ...]
    a, b = (contiguous(namespace(x).permute_dims(rows, (2, 0, 1))) for rows in (x, y))
    return measure(a[..., None], b[:, :, None, :])


def measured_stack(measure: Measure, rows: Array, layout: StackLayout) -> Any:
    """The flat table of each matrix among the first `rows` against its partner among the last."""
    xp, p, (each, count), (x, y) = namespace(rows), rows.shape[1], layout, layout.matrices(rows)
    with job(layout.size * max(p, measure.kernel_saving(p)) / 2):
        if kernels := host_kernels(measure, rows):
            return kernels.stacked_tables(measure, x, y, each)

    pairs = each.height * each.width
    if measure.sums_squares and p > thresholds.PRODUCT_COLUMNS:
        way, entries = _by_products, 4 * max(pairs, (each.height + each.width) * p)
    else:
        way, entries = _by_differences, 8 * pairs * p

    def tables(piece: slice) -> Array:
        found = way(measure, x[piece, ...], y[piece, ...])
        if each.condensed:
            listed = where_true(xp.reshape(above_diagonal(found[0, ...]), (-1,)))
            found = take(xp.reshape(found, (-1, pairs)), listed, axis=1)
        return xp.reshape(found, (-1,))

    return map_pieces(tables, spans(count, tile_size(rows) // entries), rows, measure.weights)
