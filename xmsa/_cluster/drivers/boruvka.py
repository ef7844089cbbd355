"""Single linkage: a minimum spanning tree, by Borůvka's rounds."""

import math
from typing import NamedTuple

from ..._arrays.indexing import filled, positions, put, reduce_into, where_true
from ..._arrays.namespace import namespace
from ..._arrays.types import Array
from ..._distance.search.neighbours import Neighbours
from ..._distance.search.ties import rounded
from ..._distance.spaces import Points, Space
from ..._runtime.progress import advance


class Edges(NamedTuple):
    """Edges from the points `i` to `j`, with their rounded lengths."""

    i: Array
    j: Array
    key: Array

    def where(self, mask: Array) -> "Edges":
        kept = where_true(mask)
        return Edges(*(part[kept] for part in self))

    def plus(self, other: "Edges") -> "Edges":
        return Edges(*(namespace(self.i).concat(parts) for parts in zip(self, other, strict=True)))


def _least(group: Array, values: Array, n: int) -> Array:
    least = filled(n, math.inf, values)
    reduce_into(least, group, values, "minimum")
    return least


def _first_edges(edges: Edges, component: Array) -> Edges:
    """The first edge out of each component: the shortest, then by lower end, then by higher end."""
    xp, n = namespace(component), component.shape[0]
    for step in range(3):
        values = edges.key if step == 0 else (xp.minimum, xp.maximum)[step - 1](edges.i, edges.j)
        values, group = xp.astype(values, edges.key.dtype, copy=False), component[edges.i]
        edges = edges.where(values == _least(group, values, n)[group])
    return edges


class _Forest:
    """Components, with the edges known to leave them. A point's other outward edges exceed its floor."""

    def __init__(self, space: Space, ceiling: float) -> None:
        self.space, self.ceiling, self.xp = space, ceiling, namespace(space.like)
        self.neighbours, self.component = Neighbours(space), positions(space.n, space.like)
        self.floor = filled(space.n, 0, space.like)
        self.edges = Edges(self.component[:0], self.component[:0], self.floor[:0])
        self.best = filled(space.n, ceiling, space.like)  # The shortest known edge of each component.
        # One more than a point of a grid has nearest neighbours, so that the list gets past the tie.
        self.listed = min(2 * space.x.shape[1] + 1, 8) if isinstance(space, Points) else 8

    def _add(self, i: Array, j: Array) -> None:
        new = Edges(i, j, rounded(self.space.paired(i, j)))
        reduce_into(self.best, self.component[i], new.key, "minimum")
        self.edges = self.edges.plus(new)

    def _search(self, rows: Array, count: int) -> None:
        if rows.shape[0]:
            # Looking a little farther than is needed now raises the floors for the next round.
            reach = 1.5 * self.best[self.component[rows]]
            found, floor = self.neighbours.shortlist(rows, count, self.component, reach)
            put(self.floor, rows, rounded(floor))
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
                put(self.floor, rows, rounded(distance))
            real = where_true(distance < math.inf)
            self._add(rows[real], found[real])

    def _break_ties(self, rows: Array) -> None:
        """Search `rows` exactly. One that can at best tie needs only the rows that would win that tie."""
        xp, n, group = self.xp, self.space.n, self.component[rows]
        number = xp.astype(rows, self.floor.dtype)
        lowest = number == _least(group, number, n)[group]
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
        if (blind := rows[where_true(self.best[component[rows]] == math.inf)]).shape[0]:
            floor, group = self.floor[blind], component[blind]
            self._search(blind[where_true(floor == _least(group, floor, n)[group])], self.listed)
        self._search(rows := self._unsure(rows), self.listed)
        # What is left has more ties or close calls than its list holds.
        self._search(rows := self._unsure(rows), 3 * self.listed)
        if (rows := self._unsure(rows)).shape[0]:
            self._break_ties(rows)
        edges = self._first_known()
        # Offering each edge to both of its ends rules out a cycle, even if rounding made searches disagree.
        return _first_edges(edges.plus(Edges(edges.j, edges.i, edges.key)), component)

    def join(self, first: Edges) -> tuple[Array, Array]:
        """Join the components along their `first` edges, and return the ends of those edges, each once."""
        xp, component, n = self.xp, self.component, self.space.n
        everything, edge = positions(n, component), filled(n, 0, component)
        put(edge, component[first.i], positions(first.i.shape[0], edge))
        parent = positions(n, component)
        put(parent, component[first.i], component[first.j])
        parent = xp.where((parent[parent] == everything) & (everything < parent), everything, parent)
        moved = where_true(parent != everything)
        while where_true((higher := parent[parent[moved]]) != parent[moved]).shape[0]:
            put(parent, moved, higher)
        self.component = component = parent[component]
        self.edges = self.edges.where(component[self.edges.i] != component[self.edges.j])
        self.best = filled(n, self.ceiling, self.best)
        reduce_into(self.best, component[self.edges.i], self.edges.key, "minimum")
        return first.i[edge[moved]], first.j[edge[moved]]


def spanning_edges(space: Space, ceiling: float) -> list[tuple[Array, Array, Array]]:
    """Round by round, the ends and lengths of the edges of the minimum spanning tree, up to `ceiling`."""
    forest, rounds, missing = _Forest(space, ceiling), [], space.n - 1
    while missing and (first := forest.first_edges()).i.shape[0]:
        i, j = forest.join(first)
        rounds.append((forest.xp.minimum(i, j), forest.xp.maximum(i, j), space.paired(i, j)))
        missing -= i.shape[0]
        advance(i.shape[0])
    return rounds
