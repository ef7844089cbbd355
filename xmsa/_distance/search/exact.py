"""Exact neighbours: shortlists settle most rows, longer ones most of the rest, and all distances the last."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.core import namespace
from ..._arrays.floats import quiet_overflow
from ..._arrays.indexing import filled, positions, put_entries, spans, take
from ..._arrays.linalg import matmul
from ..._arrays.types import Array
from ..._runtime import thresholds
from ..._runtime.progress import advance
from ..._runtime.ranks import alone, has_company
from ..._runtime.threads import joined_map, parallel_map
from ..._runtime.tiles import tile_size
from ..blocks import map_pieces
from ..spaces import Points, Space
from .kdtree import pieces, suits_tree
from .neighbours import Neighbours
from .queries import QueryScreen, QueryTree, Shortlist
from .selection import Factors, Selection, Within


@dataclass(frozen=True, eq=False)
class InnerProducts(Space):
    """The negated inner products of the rows of `x`, which take the place of distances."""

    x: Array

    def tile(self, rows: Array, columns: slice) -> Array:
        return matmul(-take(self.x, rows), self.x[columns, :].T)

    def paired(self, i: Array, j: Array) -> Array:
        def products(piece: slice) -> Array:
            return -namespace(self.x).sum(take(self.x, i[piece]) * take(self.x, j[piece]), axis=1)

        pairs = spans(i.shape[0], self.tile_size // 8 // self.x.shape[1]) or [slice(0, 0)]
        return map_pieces(products, pairs, self.x)


def in_rounds(settle: Callable[[Array, int], Array], rows: Array, length: int, longest: int) -> Array:
    """``settle(rows, length)`` with ever longer lists for the rows that it returns. Returns the last ones."""
    while rows.shape[0] and length <= longest:
        rows = settle(rows, length)
        length *= thresholds.LIST_GROWTH
    return rows


def by_tree(
    tree: QueryTree, x: Array, offsets: Any, wanted: Selection, factors: Factors, *, own: bool = False
) -> Array:
    """Search for the rows of ``x + offsets``, which may be the tree's `own`. Returns those left unsettled."""
    reach = wanted.reach(factors)

    def settle(rows: Array, length: int) -> Array:
        def search(piece: slice) -> tuple[Array]:
            some = rows[piece]
            points = take(x, some), None if offsets is None else take(offsets, some)
            shortlist = tree.shortlist(*points, length, reach, some if own else None)
            return (wanted.accept(some, shortlist, factors),)

        step = min(pieces(rows.shape[0])[0].stop, tile_size(x, arrays=4) // length)
        return joined_map(search, spans(rows.shape[0], step), x)[0]

    m = len(tree.order(None))
    longest = min(m // thresholds.ROWS_PER_CANDIDATE, thresholds.TREE_LIST_FACTOR * math.isqrt(m))
    order = tree.order(None if own else x)
    if wanted.rows.shape[0] < len(order):
        order = order[np.isin(order, wanted.rows)]
    return in_rounds(settle, order, wanted.first_length(screened=False), longest)


def by_screen(
    shortlist: Callable[[Array, int], Shortlist], rows: Array, m: int, wanted: Selection, factors: Factors
) -> Array:
    """Search among `m` rows with ``shortlist(rows, length)``. Returns the `rows` left unsettled."""
    first = wanted.first_length(screened=True)
    budget = max(rows.shape[0] * first, tile_size(rows))  # All at once, if they are to share their products.

    def settle(rows: Array, length: int) -> Array:
        batches = [rows[batch] for batch in spans(rows.shape[0], budget // length)]
        return namespace(rows).concat([accept(some, shortlist(some, length)) for some in batches])

    def accept(rows: Array, lists: Any) -> Array:
        def some(piece: slice) -> tuple[Array]:
            part = Shortlist(*(array[piece, ...] for array in lists))
            return (wanted.accept(rows[piece], part, factors),)

        return joined_map(
            some, spans(rows.shape[0], tile_size(rows, arrays=8) // lists.found.shape[1]), rows
        )[0]

    longest = min(m // thresholds.ROWS_PER_CANDIDATE, max(first, thresholds.LONGEST_SCREENED_LIST))
    return in_rounds(settle, rows, first, longest)


def measured(space: Space, rows: Array, found: Array, start: int) -> Array:
    """The distances from `rows` to those `found`, counted from `start`. Infinite for -1 and for itself."""
    xp = namespace(found)
    i = xp.broadcast_to(rows[:, None], found.shape)
    absent = (found < 0) | (found + start == i)
    d = space.paired(xp.reshape(i, (-1,)), xp.reshape(xp.where(absent, i, found + start), (-1,)))
    return xp.where(absent, math.inf, xp.reshape(d, found.shape))


def _tile(space: Space, rows: Array, start: int) -> Array:
    tile = space.tile(rows, slice(start, space.n))
    if start == 0:
        put_entries(tile, positions(rows.shape[0], rows), rows, math.inf)
    return tile


def _blocks(space: Space, count: int, start: int) -> list[slice]:
    return spans(count, replace(space, n=space.n - start).block_rows())


def by_tiles(space: Space, rows: Array, start: int, wanted: Selection) -> None:
    """Measure `rows` against all from `start` on, but for themselves."""

    def scan(piece: slice) -> None:
        wanted.scan(rows[piece], _tile(space, rows[piece], start), space.factors)
        advance()

    parallel_map(scan, _blocks(space, rows.shape[0], start), rows)


def require_room(space: Space, rows: Array, start: int, wanted: Within) -> None:
    """Count the pairs of a sample of the `rows`, so that too many are refused before the work is done."""
    xp, n = namespace(rows), rows.shape[0]
    sample, reach = rows[:: 1 + n // thresholds.COUNTED_ROWS], wanted.reach(space.factors)

    def count(piece: slice) -> int:
        return int(xp.count_nonzero(_tile(space, sample[piece], start) <= reach))

    found = sum(parallel_map(count, _blocks(space, sample.shape[0], start), rows))
    wanted.require_room(found * n / sample.shape[0])


def _without_weights(space: Points) -> Points:
    if space.measure.weights is None:
        return space
    return space.squared().with_measure(space.measure.with_weights(None))


def _among_themselves(space: Points, wanted: Selection) -> Callable[[Array, int], Shortlist]:
    """What `by_screen` needs, to find the neighbours of rows among the others."""
    neighbours, rows = Neighbours(space), positions(space.n, space.x)

    def candidates(some: Array, length: int) -> tuple[Array, ...]:
        reach = filled(some.shape[0], wanted.reach(space.factors), space.like)
        with quiet_overflow():
            return neighbours.shortlist(some, length, rows, reach)

    # Ranks make the first lists together, so that each pair is still measured once.
    first = wanted.first_length(screened=True)
    ready = {first: candidates(rows, first)} if has_company() else {}

    def shortlist(some: Array, length: int) -> Shortlist:
        lists = ready.pop(length, None)
        found, floor = (take(part, some) for part in lists) if lists else candidates(some, length)
        return Shortlist(found, measured(space, some, found, 0), floor)

    return shortlist


def _by_shortlists(space: Points | InnerProducts, start: int, wanted: Selection) -> Array:
    """Returns the rows that are left unsettled."""
    xp, n, m = namespace(space.x), start or space.n, space.n - start
    factors = space.factors
    remainder = space.remainder if isinstance(space, Points) else None
    root = isinstance(space, Points) and space.measure.root

    def points(which: Any) -> tuple[Array, Any]:
        return take(space.x, which), None if remainder is None else take(remainder, which)

    y, offsets = points(slice(start, space.n))
    if suits_tree(space, thresholds.TREE_COLUMNS) and n > thresholds.TREE_QUERIES:
        tree = QueryTree(y, offsets, root=root)
        return by_tree(tree, *points(slice(0, n)), wanted, factors, own=start == 0)

    short = wanted.first_length(screened=True) <= thresholds.LONGEST_SCREENED_LIST
    if start == 0 and short and isinstance(space, Points):
        shortlist = _among_themselves(space, wanted)
    else:
        screen = QueryScreen(y, space.tile_size, offsets, inner=isinstance(space, InnerProducts))

        def shortlist(some: Array, length: int) -> Shortlist:
            found, floor = screen.shortlist(*points(some), length)
            return Shortlist(found, measured(space, some, found, start), xp.sqrt(floor) if root else floor)

    with alone():
        return by_screen(shortlist, wanted.rows, m, wanted, factors)


def search(space: Space, start: int, wanted: Selection) -> None:
    """Find for the rows before `start` their neighbours among the rest; if it is 0, among each other."""
    n, m = start or space.n, space.n - start
    rows = wanted.rows
    if isinstance(wanted, Within) and not wanted.has_room(n * m):
        require_room(space, positions(n, rows), start, wanted)
    if isinstance(space, Points | InnerProducts) and n * m * space.x.shape[1] > thresholds.UNSCREENED_TERMS:
        if isinstance(space, InnerProducts):
            rows = _by_shortlists(space, start, wanted)
        elif space.measure.sums_squares and space.measure.transform is None:
            rows = _by_shortlists(_without_weights(space), start, wanted)
    by_tiles(space, rows, start, wanted)
