"""The source that measures clusters through their members, under any metric."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from ..._arrays.core import on_cpu, to_host
from ..._arrays.indexing import (
    Reduction,
    empty,
    filled,
    positions,
    put,
    put_entries,
    reduce_into,
    spans,
    take,
    where_true,
)
from ..._arrays.types import Array, Mask
from ..._distance.condensed import mirror
from ..._distance.groups import Grouping, Members, expand, reduce_groups, smallest
from ..._distance.search.neighbours import Neighbours
from ..._distance.search.ties import first_minimum
from ..._distance.spaces import Points, Space
from ..._runtime import thresholds
from ..._runtime.progress import advance
from ..._runtime.ranks import write_rows
from ..._runtime.threads import joined_map
from ..lance_williams import combined
from ..plan import Plan
from .cells import Cells
from .shortlists import Shortlisted


class Streamed(Shortlisted):
    """Complete, average and weighted linkage, as the largest or a weighted mean of the members' distances."""

    name = "members"

    def __init__(self, space: Space, plan: Plan, first_row: Array, size: Array) -> None:
        super().__init__(space, plan, first_row, size)
        self.cells = self._sort_into_cells()
        self.reduction: Reduction = "maximum" if plan.rule.farthest else "add"
        points = positions(space.n, size)
        self.members = Members(points, points, self.xp.ones_like(points), self.xp.ones_like(size))
        euclidean = isinstance(space, Points) and space.measure.plain
        self.pair_cost = thresholds.EUCLIDEAN_PAIR_COST if euclidean else thresholds.OTHER_PAIR_COST
        self.remembered: dict[int, tuple[Array, Array]] = {}

    def _sort_into_cells(self) -> Cells | None:
        space = self.space
        if isinstance(space, Points) and space.measure.obeys_triangle_inequality:
            return Cells(space, self.plan.cell_size)
        return None

    def _locality(self) -> Array | None:
        return self.cells.cell * self.space.n + positions(self.space.n, self.live) if self.cells else None

    def _unite(self, a: Array, b: Array, share_a: Array, share_b: Array) -> None:
        self.regroup(self.xp.concat([a, b]), self.xp.concat([a, a]), self.xp.concat([share_a, share_b]))

    def regroup(self, slots: Array, owners: Array, shares: Array) -> None:
        """Make each cluster in `slots` a part of its owner, with its share of that cluster's weight."""
        xp = self.xp
        listed, _, _, weight = self.members
        if not self.rule.farthest:
            share = xp.ones_like(weight)
            put(share, slots, shares)
            weight = weight * share[self.owner]
        self._adopt(owners, slots)
        listed = listed[xp.argsort(self.owner[listed], stable=True)]
        start = xp.searchsorted(self.owner[listed], positions(self.space.n + 1, listed))
        self.members = Members(listed, start[:-1], start[1:] - start[:-1], weight)

    def _nearest(self, slots: Array) -> tuple[Array, Array]:
        if on_cpu(slots):  # There a list of large clusters costs more to measure again than a search does.
            listed = take(self.owner, take(self.candidates, slots))
            cost = self.pair_cost * self.xp.sum(take(self.members.sizes, listed), axis=1)
            put(self.floor, slots[where_true(cost >= thresholds.LIST_SEARCHES * self.space.n)], 0.0)
        return super()._nearest(slots)

    def between(self, a: Array, b: Array) -> Array:
        if not self.merged:
            return self.space.paired(a, b)
        self.measured += self.pair_cost * int(self.xp.sum(self.members.sizes[a] * self.members.sizes[b]))
        return self.space.linked(self.members, a, b, self.reduction)

    def _members_of(self, slots: Array) -> tuple[Array, Grouping]:
        """The members of the clusters in `slots`, cluster by cluster, grouped by their place in `slots`."""
        counts = self.members.sizes[slots]
        ends = self.xp.cumulative_sum(counts)
        group, k = expand(counts, ends, slice(0, int(ends[-1])))
        points = self.members.listed[self.members.start[slots][group] + k]
        return points, (group, self.members.weight[points])

    def _blocks(self, slots: Array) -> list[slice]:
        """Runs of `slots` that have about equally many members."""
        ends = self.xp.cumulative_sum(self.members.sizes[slots])
        width = max(self.live.shape[0], thresholds.MOST_CELLS)
        if on_cpu(slots):
            step = max(
                2 * self.space.block_rows(),
                min(thresholds.CELL_SEARCH_POINTS, 2 * self.space.block_size // width),
            )
        else:  # Each block costs a GPU some waiting, so it is as tall as its distances to clusters allow.
            step = max(1, self.plan.tile_size // width)
        step = min(step, self.plan.block_points)
        cuts = self.xp.searchsorted(ends, step * positions(-(-int(ends[-1]) // step), ends), side="right")
        edges = sorted({*to_host(cuts).tolist(), slots.shape[0]})
        return [slice(*pair) for pair in itertools.pairwise(edges)]

    def _reduce(
        self, out: Array, space: Space, rows: Array, groups: Grouping, by: Grouping, columns: slice
    ) -> Array:
        """Fold the distances from `rows` to `columns` into `out`, by their groups."""
        for piece in spans(rows.shape[0], 3 * self.space.block_rows()):
            for part, tile in space.tiles(rows[piece], columns):
                by_row, by_column = (groups[0][piece], groups[1][piece]), (by[0][part], by[1][part])
                reduce_groups(out, tile, by_row, by_column, self.reduction)
        return out

    def _remembered_row(self, slot: int) -> Array:
        """The distances from a large cluster to every point, measuring only the members that it has gained.

        A cluster that swallows the others one by one would otherwise make the whole run cubic.
        """
        xp, n, weight = self.xp, self.space.n, self.members.weight
        fresh = self.owner == slot
        members = where_true(fresh)
        row = filled((1, n), 0, weight)
        for part, earlier in [self.remembered.pop(k) for k in list(self.remembered) if fresh[k]]:
            row = combined(self.rule, row, earlier, 1.0, xp.sum(weight[part]))
            put(fresh, part, False)
        rows = where_true(fresh)
        each = positions(n, row), xp.ones_like(weight)
        self._reduce(row, self.space, rows, (0 * rows, weight[rows]), each, slice(0, n))
        self.remembered[slot] = members, row
        return row

    def _large(self, slots: Array) -> Mask:
        return self.members.sizes[slots] > max(
            thresholds.LARGE_CLUSTER_POINTS, int(thresholds.LARGE_CLUSTER_SHARE * self.space.n)
        )

    def _measurer(self) -> Callable[[Array], Array]:
        xp, weight = self.xp, self.members.weight
        m = self.live.shape[0]
        column = filled(self.space.n, -1, self.live)
        put(column, self.live, positions(m, column))
        column = column[self.owner]
        by = xp.where(column < 0, 0, column), xp.where(column < 0, 0.0, weight)

        def rows_of(slots: Array) -> Array:
            out = filled((slots.shape[0], m), 0, weight)
            large = self._large(slots)
            if (small := where_true(~large)).shape[0]:
                rows, (group, weights) = self._members_of(slots[small])
                self._reduce(out, self.space, rows, (small[group], weights), by, slice(0, self.space.n))
                self.measured += rows.shape[0] * self.space.n
            for k in to_host(where_true(large)).tolist():
                whole = filled(1, k, slots), filled(1, 1, weight)
                reduce_groups(out, self._remembered_row(int(slots[k])), whole, by, self.reduction)
            return out

        return rows_of

    def _nearby(self, slots: Array, reach: Array) -> tuple[Array, Array, Array] | None:
        """The clusters that may be within `reach`, their distances, and a floor under the others, if few."""
        if self.cells is None or where_true(self._large(slots)).shape[0]:
            return None
        xp = self.xp
        rows, (group, weight) = self._members_of(slots)
        bounds = self.cells.bounds(rows)
        near = xp.any(bounds <= reach[group][:, None], axis=0)
        points = where_true(near[self.cells.cell])
        if 2 * points.shape[0] > self.space.n:
            return None
        wanted = xp.zeros_like(self.owner, dtype=xp.bool)
        put(wanted, self.owner[points], True)
        floor = filled(slots.shape[0], math.inf, reach)
        reduce_into(floor, group, xp.min(xp.where(near, math.inf, bounds), axis=1), "minimum")
        among = where_true(wanted)
        points, by = self._members_of(among)
        if (
            points.shape[0] * self.cells.points.x.shape[1] > self.space.block_size
        ):  # Each thread makes its own copy.
            return None
        space = self.space.take(xp.concat([points, rows]))
        count = points.shape[0]
        tile = filled((slots.shape[0], among.shape[0]), 0, reach)
        self._reduce(
            tile, space, positions(rows.shape[0], rows) + count, (group, weight), by, slice(0, count)
        )
        self.measured += 2 * rows.shape[0] * count
        return among, tile, floor

    def _reach(self, known: Array) -> Array:
        return thresholds.LIST_REACH * self.xp.where(known < self.plan.ceiling, known, self.plan.ceiling)

    def _shortlist(self, slots: Array, known: Array) -> tuple[Array, ...]:
        return Neighbours(self.space).shortlist(slots, self.plan.list_length, self.owner, self._reach(known))

    def _search(self, slots: Array, known: Array) -> tuple[Array, Array]:
        """Once there are clusters of several points, searches are exact."""
        if not self.merged:
            return super()._search(slots, known)
        xp = self.xp
        reach = self._reach(known)
        rows_of = self._measurer()

        def search(block: slice) -> tuple[Array, ...]:
            own = slots[block]
            if (nearby := self._nearby(own, reach[block])) is None:
                nearby = self.live, rows_of(own), filled(own.shape[0], math.inf, reach)
            among, tile, beyond = nearby
            put_entries(tile, positions(own.shape[0], own), xp.searchsorted(among, own), math.inf)
            columns, floor = smallest(tile, self.plan.list_length)
            found = xp.where(columns < 0, own[:, None], take(among, columns % among.shape[0]))
            column, distance = first_minimum(tile)
            return found, xp.minimum(floor, beyond), among[column], distance

        found, floor, neighbour, distance = joined_map(search, self._blocks(slots), self.size)
        put(self.candidates, slots, found)
        put(self.floor, slots, floor)
        return neighbour, distance

    def matrix(self) -> Array:
        """Only the upper triangle is measured."""
        m = self.live.shape[0]
        points, (group, weight) = self._members_of(self.live)
        space = self.space.take(points)
        everything = positions(space.n, points)
        out = empty((m, m), weight)
        starts = np.r_[0, np.cumsum(to_host(self.members.sizes[self.live]))].tolist()

        def write(block: slice) -> None:
            rows = slice(starts[block.start], starts[block.stop])
            shifted = group - block.start
            upper = filled((block.stop - block.start, m - block.start), 0, out)
            later = slice(rows.start, space.n)
            self._reduce(
                upper, space, everything[rows], (shifted[rows], weight[rows]), (shifted, weight), later
            )
            out[block, block.start :] = upper
            advance()

        write_rows(write, self._blocks(self.live), out)
        mirror(out)
        return out
