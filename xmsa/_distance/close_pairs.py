"""The care for pairs of rows so close that rounding the rows would spoil their distance.

Some metrics transform the rows first, which rounds them. A table is measured from the rounded rows, and its
`ClosePairs` are then measured again. A space has no table to look in: it finds the `crowded_rows` beforehand,
keeps their remainders, and has `correct_tile` use them.
"""

import math
from collections.abc import Callable

import numpy as np

from .._arrays.core import detach, from_host, namespace, tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import positions, put, put_entries, spans, take, where_true
from .._arrays.linalg import matmul, squared_norms
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.kernels import job
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_items, tile_size
from .condensed import Layout, StackLayout
from .measures import Measure, Summand
from .pairwise import Targets, paired
from .prepared import Prepared

#: A grid has this many axes, and its cells are this many times as wide as the radius of the search.
_AXES, _CELL = 8, 32


def rounding_error(x: Array) -> Array:
    """The most that rounding the rows of `x` moves the Euclidean distance from each to one near it."""
    xp = namespace(x)
    info = xp.finfo(x.dtype)
    underflow = x.shape[1] * float(info.smallest_normal)
    with quiet_overflow():
        return xp.sqrt(squared_norms(detach(x)) + underflow) * float(info.eps)


def _close_limit(error: Array, measure: Measure, like: Array) -> Array:
    """The distances up to which a rounding `error` would show in an array `like` the given one."""
    xp = namespace(error)
    reach = error * (2.0**16 if like.dtype == xp.float32 else 2.0**42)
    return xp.astype(reach * reach / measure.divisor if measure.squared else reach, like.dtype, copy=False)


def correct_tile(tile: Array, error: Array, measure: Measure, exact: Callable[[Array, Array], Array]) -> None:
    """Put ``exact(rows, columns)`` in `tile` wherever the rounding `error` of its rows would show."""
    close = tile <= _close_limit(error, measure, tile)[:, None]
    at = where_true(namespace(tile).reshape(close, (-1,)))
    i, j = at // tile.shape[1], at % tile.shape[1]
    put_entries(tile, i, j, exact(i, j))


class ClosePairs:
    """`inspect` each block of rows of a flat table, best while it is in the cache; then `correct` the table.

    The table is of the first prepared rows against the last.
    """

    def __init__(self, prepared: Prepared, error: Array, layout: Layout | StackLayout) -> None:
        self.prepared, self.error, self.layout = prepared, error, layout
        self.blocks: list[slice] = []
        self.counts: list[int] = []
        self.involved = namespace(error).zeros_like(error, dtype=namespace(error).bool)

    def _find(self, table: Array, rows: slice) -> tuple[Array, ...]:
        """The places in `table` of a block's close pairs, and their two rows; nothing if it has none."""
        xp, layout, span = namespace(table), self.layout, self.layout.span(rows)
        limit = _close_limit(xp.max(self.error[rows]), self.prepared.measure, table)
        block = detach(table)[span]
        if block.shape[0] == 0 or bool(xp.min(block) > limit):
            return ()
        at = span.start + where_true(block <= limit)
        starts = layout.start(positions(rows.stop - rows.start, at) + rows.start)
        i = rows.start + xp.searchsorted(starts, at, side="right") - 1
        j = layout.partner(i, at, self.error.shape[0])
        others = where_true(i != j)
        return (at[others], i[others], j[others]) if others.shape[0] else ()

    def inspect(self, table: Array, rows: slice) -> None:
        if found := self._find(table, rows):
            at, i, j = found
            put(self.involved, i, True)
            put(self.involved, j, True)
            self.blocks.append(rows)
            self.counts.append(at.shape[0])

    def inspect_all(self, table: Array) -> None:
        for rows in spans(self.layout.height, tile_size(table) // self.layout.width):
            self.inspect(table, rows)

    def correct(self, table: Array) -> Array:
        """`table` with its close pairs measured again: in place, unless it has a gradient."""
        if not self.blocks or self.prepared.precise is None:
            return table
        xp, chosen = namespace(table), where_true(self.involved)
        precise = self.prepared.precise(chosen)
        place = xp.cumulative_sum(xp.astype(self.involved, chosen.dtype)) - 1

        def measure_again(at: Array, i: Array, j: Array) -> None:
            exact = paired(precise.measure, precise.rows, place[i], place[j], offsets=precise.remainder)
            put(table, at, xp.astype(exact, table.dtype, copy=False))

        if tracks_gradient(table):  # Going backward, each write costs as much as the whole table.
            table = table * 1
            found = [self._find(table, rows) for rows in self.blocks]
            measure_again(*map(xp.concat, zip(*found, strict=True)))
        else:
            with job(4 * sum(self.counts) * precise.rows.shape[1]):
                parallel_map(lambda rows: measure_again(*self._find(table, rows)), self.blocks, table)
        return table


def _may_have_neighbour(x: Array, rows: Array, radius: float, rng: "np.random.Generator") -> Array:
    """A mask of the `rows` of `x` that share a cell of a random grid, or lie near a cell's wall.

    Projection lengthens no distance, so two rows within `radius` of each other are both among these.
    """
    xp, axes = namespace(x), rng.normal(size=(_AXES, x.shape[1]))
    axes = from_host(axes / np.linalg.norm(axes, axis=1, keepdims=True), x, x.dtype)
    offsets = from_host(rng.random((_AXES, 1)), x, x.dtype)
    multipliers = from_host(rng.integers(2**40, size=(_AXES, 1)), x)

    def locate(piece: slice) -> tuple[Array, Array]:
        block = take(x, piece if rows.shape[0] == x.shape[0] else rows[piece])
        place = matmul(axes, block.T) / (_CELL * radius) + offsets
        cell = xp.round(place)
        near_wall = xp.max(xp.abs(place - cell), axis=0) >= 0.5 - 1 / _CELL
        return xp.sum(xp.astype(cell, xp.int64) * multipliers, axis=0), near_wall

    pieces = spans(rows.shape[0], tile_items(x) // max(x.shape[1], 8 * _AXES))
    hashes, suspect = map(xp.concat, zip(*parallel_map(locate, pieces, x), strict=True))
    order = xp.argsort(hashes, stable=False)
    hashes = hashes[order]
    shared = where_true(hashes[1:] == hashes[:-1])
    put(suspect, order[xp.concat([shared, shared + 1])], True)
    return suspect


def crowded_rows(x: Array, error: float, first: Array | None) -> Array:
    """The rows of `x` whose distance to some other an `error` would spoil, and perhaps a few more.

    The other rows' distances keep twelve digits in float64. Rows with the same `first` copy count as one.
    """
    xp, rows = namespace(x), positions(x.shape[0], x)
    radius = error * (2.0**16 if x.dtype == xp.float32 else 2.0**40)
    if not radius < float(xp.finfo(x.dtype).max) ** 0.25:  # Squares could overflow.
        return rows
    if first is not None:
        rows = where_true(first == rows)
    rng = np.random.default_rng(0)
    before = math.inf
    while thresholds.GRID_ROWS < rows.shape[0] < 0.9 * before:
        before = rows.shape[0]
        rows = rows[where_true(_may_have_neighbour(x, rows, radius, rng))]
    if 0 < rows.shape[0] <= thresholds.GRID_ROWS:
        few = take(x, rows)
        squares = Targets(Measure(Summand.SQUARE), few).tile(few)
        rows = rows[where_true(xp.count_nonzero(squares <= radius**2, axis=1) > 1)]
    if first is None:
        return rows
    crowded = xp.zeros_like(first, dtype=xp.bool)
    put(crowded, rows, True)
    return where_true(crowded[first])
