"""The gradient of a table of Euclidean or city block distances, from its formula instead of a record.

The table itself can then come from the fastest path, and nothing but it and the rows is remembered.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from .._arrays.autograd import has_memory
from .._arrays.core import namespace, on_cpu, tracks_gradient, widen, widest_float
from .._arrays.indexing import filled, spans
from .._arrays.linalg import matmul, squared_norms
from .._input.host import through_numpy
from .._runtime import thresholds
from .._runtime.kernels import job, load_numba
from .._runtime.tiles import tile_size
from .condensed import Layout, StackLayout, above_diagonal
from .measures import Measure, Summand

#: Only torch comes here, and it may not be installed.
Tensor: TypeAlias = Any


def _of_squares(measure: Measure, x: Tensor, y: Tensor, d: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
    """Sums of ``share * (a - b)`` as matrix products, but from differences wherever those would cancel.

    The arguments are matrices, or equally long stacks of them.
    """
    xp, centre, (n, m), p = namespace(x), y.mean(-2, keepdim=True), d.shape[-2:], x.shape[-1]
    a, b = x - centre, y - centre
    norms = squared_norms(a if measure.weights is None else a * xp.sqrt(measure.weights))
    limit = measure.finish(norms * (2.0**-8 if x.dtype == xp.float32 else 2.0**-20))
    i = j = d.new_empty(0, dtype=xp.int64)
    # Most tables have no close pair, which a CPU sees far faster than it lists them. A GPU would wait twice.
    if not (on_cpu(d) and d.min().item() > float(xp.max(limit))):
        i, j = xp.nonzero((d <= xp.astype(limit, d.dtype)[..., None]).reshape(-1, m))
    if 64 * len(i) > d.numel() and x.dtype != widest_float(x):
        to_x, to_y = _of_squares(measure, widen(x), widen(y), d, widen(slope))
        return to_x.to(x.dtype), to_y.to(x.dtype)
    share = slope / d if measure.root else 2 * slope
    if len(i):
        share = share.contiguous()
        share.view(-1, m)[i, j] = 0
    to_x = share.sum(-1)[..., None] * a - matmul(share, b)
    to_y = share.sum(-2)[..., None] * b - matmul(share.mT, a)
    for piece in spans(len(i), tile_size(x) // p):
        pairs = rows, columns = i[piece], j[piece]
        partners, apart = rows // n * m + columns, d.reshape(-1, m)[pairs]
        length = xp.where(apart > 0, apart, math.inf)[:, None] if measure.root else 0.5
        gaps = x.reshape(-1, p)[rows] - y.reshape(-1, p)[partners]
        pull = gaps / length * slope.reshape(-1, m)[pairs][:, None]
        to_x.view(-1, p).index_add_(0, rows, pull)
        to_y.view(-1, p).index_add_(0, partners, pull, alpha=-1)
    return to_x, to_y


@through_numpy
def _of_absolutes_by_kernel(x: Tensor, y: Tensor, slope: Tensor) -> tuple[Tensor, Tensor] | None:
    return (cpu := load_numba(__name__, x)) and cpu.sign_sums(x, y, slope)


def _of_absolutes(x: Tensor, y: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
    """Sums of ``slope * sign(a - b)``."""
    if sums := _of_absolutes_by_kernel(x, y, slope):
        return sums
    to_x, to_y = x.new_zeros(x.shape), y.new_zeros(y.shape)
    pairs = tile_size(x) // x.shape[1]
    for columns in spans(len(y), pairs):
        for rows in spans(len(x), pairs // len(y)):
            pull = (x[rows, None] - y[columns]).sign_().mul_(slope[rows, columns, None])
            to_x[rows] += pull.sum(1)
            to_y[columns] -= pull.sum(0)
    return to_x, to_y


def _tile(table: Tensor, rows: slice, layout: Layout, blank: float) -> Tensor:
    """Some `rows` of a flat table. If it is condensed, what it does not list is `blank`."""
    entries = table[layout.span(rows)]
    if not layout.condensed:
        return entries.reshape(-1, layout.width)
    tile: Tensor = filled((rows.stop - rows.start, layout.width - rows.start), blank, table)
    return tile.masked_scatter_(above_diagonal(tile), entries)


def _add_table(
    total: Tensor, measure: Measure, rows: Tensor, layout: Layout, table: Tensor, slope: Tensor
) -> None:
    n, p = rows.shape
    squares = measure.summand == Summand.SQUARE
    step = max(16, tile_size(rows) * (1 if squares else 4) // layout.width)
    if on_cpu(rows):
        step = min(step, thresholds.LONGEST_GRADIENT // (layout.width * p))
    for own in spans(layout.height, step):
        slopes = _tile(slope, own, layout, 0)
        others = slice(n - slopes.shape[1], n)
        if squares:
            parts = _of_squares(measure, rows[own], rows[others], _tile(table, own, layout, math.inf), slopes)
        else:
            parts = _of_absolutes(rows[own], rows[others], slopes)
        total[own] += parts[0]
        total[others] += parts[1]


def _tiles(table: Tensor, piece: slice, layout: StackLayout, blank: float) -> Tensor:
    """`_tile` for a `piece` of a stack of tables, each of them whole."""
    each, entries = layout.each, table.reshape(layout.tables, -1)[piece]
    if not each.condensed:
        return entries.reshape(-1, each.height, each.width)
    tiles: Tensor = filled((len(entries), each.height, each.width), blank, table)
    return tiles.masked_scatter_(above_diagonal(tiles[0]), entries)


def _add_stack(
    total: Tensor, measure: Measure, rows: Tensor, layout: StackLayout, table: Tensor, slope: Tensor
) -> None:
    (x, y), (to_x, to_y) = layout.matrices(rows), layout.matrices(total)
    for piece in spans(layout.tables, tile_size(rows) // (layout.each.height * layout.width)):
        slopes = _tiles(slope, piece, layout, 0)
        if measure.summand == Summand.SQUARE:
            parts = _of_squares(measure, x[piece], y[piece], _tiles(table, piece, layout, math.inf), slopes)
        else:
            parts = tuple(
                map(namespace(x).stack, zip(*map(_of_absolutes, x[piece], y[piece], slopes), strict=True))
            )
        to_x[piece] += parts[0]
        to_y[piece] += parts[1]


def _pull_back(
    measure: Measure, rows: Tensor, layout: Layout | StackLayout, table: Tensor, slope: Tensor
) -> Tensor:
    """The gradient for `rows`, given the `slope` of the loss in each entry of their `table`."""
    total = rows.new_zeros(rows.shape)
    if isinstance(layout, StackLayout):
        _add_stack(total, measure, rows, layout, table, slope)
    else:
        _add_table(total, measure, rows, layout, table, slope)
    if measure.weights is not None:
        total *= measure.weights
    return total if measure.divisor == 1 else total / measure.divisor


@functools.cache
def _table_function() -> Any:
    torch = sys.modules["torch"]

    def forward(context: Any, rows: Tensor, measure: Measure, layout: Layout, table: Callable) -> Tensor:
        out = table(measure, rows.detach(), layout)
        context.arguments = measure, layout, table
        context.save_for_backward(rows)
        context.kept = [(out.detach(), out._version)]  # Not saved, so that the caller may still write to it.
        return out

    def backward(context: Any, slope: Tensor) -> Any:
        (rows,), (measure, layout, table) = context.saved_tensors, context.arguments
        again = torch.is_grad_enabled()
        if again or not has_memory(slope):
            with torch.enable_grad():  # A second derivative, or a batch of gradients, needs the record.
                (gradient,) = torch.autograd.grad(
                    table(measure, rows, layout), rows, slope, create_graph=again
                )
            return gradient, None, None, None
        out, version = context.kept.pop() if context.kept else (None, None)
        if out is None or out._version != version:
            out = table(measure, rows.detach(), layout)
        with job(4 * layout.size * rows.shape[1]):
            return _pull_back(measure, rows, layout, out, slope), None, None, None

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Distances", (torch.autograd.Function,), methods)


def has_pullback(measure: Measure, rows: Tensor, layout: Layout | StackLayout) -> bool:
    """Whether the table is large, and needs only a backward gradient that `with_pullback` can give."""
    if not (tracks_gradient(rows) and rows.requires_grad) or tracks_gradient(measure.weights):
        return False
    torch = sys.modules["torch"]
    backward_only = torch.autograd.forward_ad.unpack_dual(rows).tangent is None
    # The formula for absolute differences takes the tables of a stack one at a time.
    step = layout.each if isinstance(layout, StackLayout) and measure.summand != Summand.SQUARE else layout
    large = step.size * rows.shape[1] > thresholds.RECORDED_TERMS
    has_formula = measure.summand in (Summand.SQUARE, Summand.ABSOLUTE) and measure.shares is None
    return backward_only and large and has_formula


def with_pullback(measure: Measure, rows: Tensor, layout: Layout | StackLayout, table: Callable) -> Tensor:
    """``table(measure, rows, layout)``: the flat table of the first rows against the last."""
    return _table_function().apply(rows, measure, layout, table)
