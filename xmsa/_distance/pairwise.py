"""The leaves of all distances: between all pairs of two sets of rows, and between listed pairs."""

from typing import Any, TypeAlias

import numpy as np

from .._arrays.columns import column_medians
from .._arrays.core import detach, namespace, on_cpu, widen
from .._arrays.indexing import empty, positions, put_entries, spans, take, where_true
from .._arrays.linalg import matmul, squared_norms
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.kernels import load_numba, load_triton
from .._runtime.tiles import tile_size
from .blocks import map_pieces
from .condensed import Layout, above_diagonal
from .measures import Measure, Summand

#: Below this share of |a|², the sum |a|² + |b|² - 2a·b has lost too many digits to cancellation...
_CANCELLED = 2.0**-6
#: ...or below this share, if the rows are float32 and the sum is float64.
_CANCELLED_IF_WIDENED = 2.0**-24

#: Rows less a centre, weighted and in the widest float, and their squared norms.
Centred: TypeAlias = tuple[Array, Array]


class Targets:
    """The rows `y`, laid out for measuring other rows against them.

    That is done by a kernel; else by matrix products, for counts and many long squares; else by broadcast
    differences. About so many `rows` will be measured: by default, as many as `y` has.
    """

    def __init__(self, measure: Measure, y: Array, *, rows: int | None = None) -> None:
        self.measure, self.y = measure, y
        self.count, p = y.shape
        self.kernels = _kernels(measure, y)
        squares = measure.sums_squares and measure.transform is None
        terms = (rows or self.count) * self.count * p
        self.by_products = squares and p > thresholds.PRODUCT_COLUMNS and terms > thresholds.PRODUCT_TERMS
        self.by_counts = measure.counts and measure.shares is None
        # Fixed now: a backward pass must cut a tile as the forward pass did, whatever is free by then.
        self.pairs_at_once = max(1, tile_size(y, arrays=8) // p)
        if self.kernels:
            self.panels = self.kernels.Panels(measure, y)
        elif self.by_products:
            self.centre = widen(column_medians(detach(y)))
            self.centred, self.norms = centred_rows(measure, y, self.centre)
        elif self.by_counts:
            self.totals = namespace(y).sum(y, axis=1)
        else:
            self.variables = np.ascontiguousarray(y.T) if isinstance(y, np.ndarray) else y.T

    def height(self, tile_size: int) -> int:
        """How many rows to write at a time."""
        rows = tile_size // self.count
        if not self.kernels:
            return rows
        if on_cpu(self.y):  # Long rows make much work of a small table, which the threads must share.
            rows = min(rows, 32 * tile_size // (self.count * self.y.shape[1]))
        return max(rows, thresholds.LEAST_BLOCK_ROWS) // 4 * 4  # A kernel takes four rows at a time.

    def tile(self, x: Array, columns: slice | None = None) -> Array:
        """The distances from each row of `x` to the targets in `columns`, as a new array."""
        columns = columns or slice(0, self.count)
        (n, p), width = x.shape, columns.stop - columns.start
        if self.kernels:
            out = empty((n, width), x)
            self.panels.fill(out, positions(n, x) * width - columns.start, x, columns)
            return out
        if self.by_products:
            pieces = spans(n, thresholds.LONGEST_PRODUCT // (width * p) if on_cpu(x) else n)
            return map_pieces(lambda rows: self._from_products(x[rows, :], columns), pieces, x)
        if self.by_counts:
            pieces = spans(n, max(self.pairs_at_once * p // width, thresholds.LEAST_BLOCK_ROWS))
            return map_pieces(lambda rows: self._from_counts(x[rows, :], columns), pieces, x)
        pieces = spans(n, self.pairs_at_once // width)
        return map_pieces(lambda rows: self._from_differences(x[rows, :], columns), pieces, x, self.y)

    def entries(self, x: Array, rows: slice, layout: Layout) -> Array:
        """The distances from some `rows` of `x` to the targets, as `layout` lists them."""
        tile = self.tile(x[rows, :], layout.columns(rows))
        return tile[above_diagonal(tile)] if layout.condensed else namespace(x).reshape(tile, (-1,))

    def write(self, out: Array, x: Array, rows: slice, layout: Layout) -> None:
        """Put those `entries` in their place in the flat table `out`."""
        if self.kernels and out.dtype == x.dtype:
            offsets = layout.offset(positions(rows.stop - rows.start, x) + rows.start)
            columns = slice(rows.start + 1 if layout.condensed else 0, self.count)
            self.panels.fill(out, offsets, x[rows, :], columns, slope=int(layout.condensed))
        else:
            out[layout.span(rows)] = namespace(x).astype(self.entries(x, rows, layout), out.dtype, copy=False)

    def _from_differences(self, x: Array, columns: slice) -> Array:
        a, b = x.T[:, :, None], self.variables[:, None, columns]
        parts = [self.measure(a, b[..., piece]) for piece in spans(b.shape[2], self.pairs_at_once)]
        return parts[0] if len(parts) == 1 else namespace(x).concat(parts, axis=1)

    def _from_counts(self, x: Array, columns: slice) -> Array:
        y, w = self.y[columns, :].T, self.measure.weights
        if w is not None:  # Differences of the margins would lose a light column.
            sides = x * w, (1 - x) * w
            return self.measure.from_counts(*(matmul(a, b) for b in (y, 1 - y) for a in sides))
        both, totals = matmul(x, y), namespace(x).sum(x, axis=1, keepdims=True)
        second = self.totals[columns] - both
        return self.measure.from_counts(both, totals - both, second, (x.shape[1] - totals) - second)

    def _from_products(self, x: Array, columns: slice) -> Array:
        own, targets = (
            centred_rows(self.measure, x, self.centre),
            (self.centred[columns, :], self.norms[columns]),
        )
        return from_products(self.measure, x, self.y[columns, :], own, targets, self.pairs_at_once)


def centred_rows(measure: Measure, x: Array, centre: Array) -> Centred:
    centred = widen(x) - centre
    if measure.weights is not None:
        centred = centred * namespace(x).sqrt(widen(measure.weights))
    return centred, squared_norms(centred)


def from_products(measure: Measure, x: Array, y: Array, a: Centred, b: Centred, pairs_at_once: int) -> Array:
    """Squares as |a|² + |b|² - 2a·b in the widest float, but from differences wherever that cancels.

    `a` and `b` are the `centred_rows` of `x` and `y`, which are matrices or equally long stacks of them.
    """
    xp, (centred, norms), n, m = namespace(x), a, x.shape[-2], y.shape[-2]
    squares = matmul(-2 * centred, b[0].mT)
    squares += norms[..., None]
    squares += b[1][..., None, :]
    # Cancellation needs |b| close to |a|, so the norm of `a` alone tells where it can happen.
    share = _CANCELLED if centred.dtype == x.dtype else _CANCELLED_IF_WIDENED
    close = where_true(xp.reshape(squares <= share * norms[..., None], (-1,)))
    squares = xp.astype(squares, x.dtype, copy=False)
    if close.shape[0]:
        i, j = close // m, close % m
        table, partners = squares, j
        if x.ndim > 2:
            x, y, table = (xp.reshape(stack, (-1, stack.shape[-1])) for stack in (x, y, squares))
            partners = i // n * m + j
        square = Measure(Summand.SQUARE, measure.weights)
        pieces = spans(close.shape[0], pairs_at_once)
        exact = map_pieces(lambda some: square(take(x, i[some]).T, take(y, partners[some]).T), pieces, table)
        put_entries(table, i, j, exact)
        squares = table if table is squares else xp.reshape(table, squares.shape)
    return measure.finish(squares)


def host_kernels(measure: Measure, y: Array) -> Any:
    return load_numba(__name__, y, measure.plain if measure.shares is None else "gaps")


def _kernels(measure: Measure, y: Array) -> Any:
    if measure.transform is not None:
        return None
    gpu = load_triton(__name__, y, measure.weights)
    return gpu if gpu and gpu.suits(measure, y) else host_kernels(measure, y)


def paired(measure: Measure, x: Array, i: Array, j: Array, offsets: Array | None = None) -> Array:
    """The distances between rows `i` and `j` of ``x + offsets``, a sum that is never rounded."""
    if measure.plain and (kernels := load_numba(__name__, x, "paired") or load_triton(__name__, x)):
        return measure.finish(kernels.paired_squares(x, offsets, i, j))

    def distances(piece: slice) -> Array:
        a, b = take(x, i[piece]), take(x, j[piece])
        if offsets is not None:
            a, b = a - b, take(offsets, j[piece]) - take(offsets, i[piece])
        return measure(a.T, b.T)

    return map_pieces(distances, spans(i.shape[0], tile_size(x, arrays=8) // x.shape[1]) or [slice(0, 0)], x)
