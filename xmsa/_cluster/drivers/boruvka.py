"""Single linkage: a minimum spanning tree, by Borůvka's rounds."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.core import namespace
from ..._arrays.indexing import filled, positions, put, reduce_into, where_true
from ..._arrays.types import Array
from ..._distance.search.kdtree import KDTree, pieces
from ..._distance.search.neighbours import Neighbours
from ..._distance.search.ties import TIE_MARGIN, tie_keys
from ..._distance.spaces import Space
from ..._runtime import thresholds
from ..._runtime.progress import advance
from ..._runtime.ranks import has_company, joined, split, write_rows
from ..._runtime.threads import joined_map, parallel_map
from ..plan import Plan


class Edges(NamedTuple):
    """Edges from the points `i` to `j`, with the tie keys of their lengths."""

    i: Array
    j: Array
    key: Array

    def where(self, mask: Array) -> "Edges":
        kept = where_true(mask)
        return Edges(*(part[kept] for part in self))

    def plus(self, other: "Edges") -> "Edges":
        return Edges(*(namespace(self.i).concat(parts) for parts in zip(self, other, strict=True)))


def _is_least(values: Array, group: Array, n: int) -> Any:
    """Where each value is the least of its group, of which there are up to `n`."""
    least = filled(n, math.inf, values)
    reduce_into(least, group, values, "minimum")
    return values == least[group]


def _first_edges(edges: Edges, component: Array, row: Array | None = None) -> Edges:
    """The first edge out of each component: the shortest, then by lower end, then by higher end.

    Points that have been renumbered are compared by their `row`.
    """
    xp = namespace(component)
    for end in (None, xp.minimum, xp.maximum):
        ends = (edges.i, edges.j) if row is None else (row[edges.i], row[edges.j])
        values = edges.key if end is None else xp.astype(end(*ends), edges.key.dtype)
        edges = edges.where(_is_least(values, component[edges.i], component.shape[0]))
    return edges


def _roots(start: Array, end: Array, count: int) -> tuple[Any, Any]:
    """The root of each of `count` components, once each `start` is hung on its `end`, and the edges used.

    An edge may be listed twice. Where two components have chosen the same one, the lower becomes the root.
    """
    everything = positions(count, start)
    edge = filled(count, 0, start)
    put(edge, start, positions(start.shape[0], start))
    parent = positions(count, start)
    put(parent, start, end)
    hung = (parent[parent] != everything) | (parent < everything)
    moved = where_true(hung)
    used, higher = edge[moved], parent[moved]
    parent = everything
    put(parent, moved, higher)
    while (rising := where_true((highest := parent[higher]) != higher)).shape[0]:
        moved, higher = moved[rising], highest[rising]
        put(parent, moved, higher)
    return parent, used


class _Forest:
    """Components, with the edges known to leave them. A point's other outward edges exceed its floor."""

    def __init__(self, space: Space, plan: Plan) -> None:
        self.space = space
        self.plan = plan
        self.xp = namespace(space.like)
        self.neighbours = Neighbours(space)
        self.component = positions(space.n, space.like)
        self.floor = filled(space.n, 0, space.like)
        self.edges = Edges(self.component[:0], self.component[:0], self.floor[:0])
        self.best = filled(space.n, plan.ceiling, space.like)  # The shortest known edge of each component.

    def _keys(self, i: Array, j: Array) -> tuple[Array]:
        return (tie_keys(self.space.paired(i, j)),)

    def _add(self, i: Array, j: Array) -> None:
        new = Edges(i, j, *split(self._keys, i, j))
        reduce_into(self.best, self.component[i], new.key, "minimum")
        self.edges = self.edges.plus(new)

    def _search(self, rows: Array, count: int) -> None:
        if rows.shape[0]:
            reach = thresholds.EDGE_REACH * self.best[self.component[rows]]
            found, floor = self.neighbours.shortlist(rows, count, self.component, reach)
            put(self.floor, rows, tie_keys(floor))
            found = self.xp.reshape(found, (-1,))
            real = where_true(found >= 0)
            self._add(rows[real // count], found[real])

    def _unsure(self, rows: Array) -> Array:
        """Those of `rows` that might have a better edge than their component's best."""
        if not rows.shape[0]:
            return rows
        floor = self.floor[rows]
        return rows[where_true((floor <= self.best[self.component[rows]]) & (floor < math.inf))]

    def _first_known(self) -> Edges:
        shortest = self.edges.where(self.edges.key == self.best[self.component[self.edges.i]])
        return _first_edges(shortest, self.component)

    def _search_exactly(self, rows: Array, columns: int) -> None:
        """Add the first edge from each of `rows` to the first so many `columns`."""
        if rows.shape[0]:
            found, distance = self.neighbours.nearest(rows, self.component, columns)
            if columns == self.space.n:
                put(self.floor, rows, tie_keys(distance))
            real = where_true(distance < math.inf)
            self._add(rows[real], found[real])

    def _break_ties(self, rows: Array) -> None:
        """Search `rows` exactly. One that can at best tie needs only the rows that would win that tie."""
        xp, n = self.xp, self.space.n
        group = self.component[rows]
        lowest = _is_least(xp.astype(rows, self.floor.dtype), group, n)
        self._search_exactly(rows[where_true(lowest)], n)
        first = self._first_known()
        lower_end = filled(n, n - 1, rows)
        put(lower_end, self.component[first.i], xp.minimum(first.i, first.j))
        limited = (self.floor[rows] >= self.best[group]) & (rows > lower_end[group])
        self._search_exactly(rows[where_true(~(limited | lowest))], n)
        if (rows := self._unsure(rows[where_true(limited & ~lowest)])).shape[0]:
            self._search_exactly(rows, int(xp.max(lower_end[self.component[rows]])) + 1)

    def first_edges(self) -> Edges:
        component, n = self.component, self.space.n
        # A component with no edge sends out its likeliest points first: their finds limit the others' search.
        rows = self._unsure(positions(n, component))
        if (edgeless := rows[where_true(self.best[component[rows]] == math.inf)]).shape[0]:
            self._search(
                edgeless[where_true(_is_least(self.floor[edgeless], component[edgeless], n))],
                self.plan.list_length,
            )
        self._search(rows := self._unsure(rows), self.plan.list_length)
        # What is left has more ties or close calls than its list holds.
        self._search(rows := self._unsure(rows), 3 * self.plan.list_length)
        if (rows := self._unsure(rows)).shape[0]:
            self._break_ties(rows)
        edges = self._first_known()
        # Offering each edge to both of its ends rules out a cycle, even if rounding made searches disagree.
        return _first_edges(edges.plus(Edges(edges.j, edges.i, edges.key)), component)

    def join(self, first: Edges) -> tuple[Array, Array, Array]:
        """Join the components along their `first` edges. Returns the ends and lengths of those, each once."""
        xp, n = self.xp, self.space.n
        root, used = _roots(self.component[first.i], self.component[first.j], n)
        self.component = component = root[self.component]
        self.edges = self.edges.where(component[self.edges.i] != component[self.edges.j])
        self.best = filled(n, self.plan.ceiling, self.best)
        reduce_into(self.best, component[self.edges.i], self.edges.key, "minimum")
        i, j = first.i[used], first.j[used]
        return xp.minimum(i, j), xp.maximum(i, j), self.space.paired(i, j)


class _IndexedForest:
    """Components of the points of a k-d tree, numbered without gaps.

    Each point has its nearest neighbour outside, or else one inside and a floor under those outside.
    """

    def __init__(self, points: Any, plan: Plan) -> None:
        self.ceiling = plan.ceiling
        self.tree = KDTree(points.x, points.remainder, root=points.measure.root)
        self.tree.refit()
        self.count = points.n
        self.pieces = pieces(points.n)
        self.component: Any = np.arange(points.n)
        self.neighbour = np.arange(points.n)
        self.distance: Any = np.zeros(points.n)

    def first_edges(self) -> Edges:
        """The edges have their lengths, or the tie keys of those."""
        component, neighbour, distance = self.component, self.neighbour, self.distance
        # Threads may overwrite each other's entries, so each is only known to be no shorter than the best.
        best = np.full(self.count, self.ceiling)

        def search(piece: slice) -> None:
            outward = component.take(neighbour[piece]) != component[piece]
            known = piece.start + where_true(outward)
            reduce_into(best, component[known], distance[known], "minimum")
            self.tree.search(piece.start + where_true(~outward), neighbour[:, None], distance[:, None], best)

        def shortest(piece: slice) -> tuple[Array, ...]:
            i = piece.start + where_true(distance[piece] <= best.take(component[piece]) * TIE_MARGIN)
            i = i[component[i] != component[neighbour[i]]]
            return i, neighbour[i], distance[i]

        write_rows(search, self.pieces, neighbour, distance)
        if has_company():
            best = joined(best[None, :])[0].min(axis=0)
        edges = Edges(*joined_map(shortest, self.pieces, best))
        group = component[edges.i]
        if (counts := np.bincount(group)).max(initial=0) <= 1:
            return edges
        tied = counts[group] > 1
        i, j, length = edges.where(tied)
        return edges.where(~tied).plus(
            _first_edges(Edges(i, j, tie_keys(length)), component, self.tree.order)
        )

    def join(self, first: Edges) -> tuple[Array, Array, Array]:
        component, order = self.component, self.tree.order
        root, used = _roots(component[first.i], component[first.j], self.count)
        roots = where_true(root == np.arange(self.count))
        number = np.empty_like(root)
        number[roots] = np.arange(len(roots))
        number = number[root]
        self.count = len(roots)

        def renumber(piece: slice) -> None:
            self.tree.group[piece] = component[piece] = number.take(component[piece])

        def ends(piece: slice) -> tuple[Array, ...]:
            start = first.i[used[piece]]
            i, j = order[start], order[self.neighbour[start]]
            return np.minimum(i, j), np.maximum(i, j), self.distance[start]

        parallel_map(renumber, self.pieces, root)
        self.tree.refit(moved=False)
        lower, higher, length = joined_map(ends, pieces(len(used)), root)
        return lower, higher, length


def spanning_edges(space: Space, plan: Plan) -> Iterator[tuple[Array, Array, Array]]:
    """Round by round, the ends and lengths of the edges of the minimum spanning tree, up to the ceiling."""
    forest = _IndexedForest(space, plan) if plan.source == "k-d tree" else _Forest(space, plan)
    missing = space.n - 1
    while missing and (first := forest.first_edges()).i.shape[0]:
        i, j, length = forest.join(first)
        missing -= i.shape[0]
        advance(i.shape[0])
        yield i, j, length
