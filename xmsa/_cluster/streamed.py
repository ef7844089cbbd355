"""The source that measures clusters through their members, under any metric."""

import itertools
import threading
from collections.abc import Callable

import numpy as np

from .._backend import Array, parallel_map, spans, to_host
from .._backend.groups import Grouping, Members, expand, reduce_groups
from .._backend.indexing import Reduction, empty, filled, positions, put, where_true
from .._distance.spaces import Space
from .neighbours import Neighbours
from .rules import Rule
from .shortlists import Shortlisted

#: At most this many clusters are large enough to have their distances to all rows remembered.
REMEMBERED = 32


class Streamed(Shortlisted):
    """Complete, average and weighted linkage, as the largest or a weighted mean of the members' distances."""

    listed = 16

    def __init__(self, space: Space, rule: Rule, first_row: Array, size: Array, ceiling: float) -> None:
        super().__init__(rule, first_row, size, space.work, space.tile_size, ceiling)
        self.space = space
        self.reduction: Reduction = "maximum" if rule.farthest else "add"
        self.weight = self.xp.ones_like(size)  # Of each member, in its cluster.
        self.count = self.xp.ones_like(self.owner)  # The members of each cluster; `size` counts copies too.
        self.members = self.start = positions(space.n, size)  # Members by cluster; where each cluster starts.
        self.remembered: dict[int, tuple[Array, Array]] = {}
        self.merged, self.lock = False, threading.Lock()

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        if not self.rule.farthest:
            share = self.xp.ones_like(self.weight)
            put(share, a, share_a)
            put(share, b, share_b)
            self.weight = self.weight * share[self.owner]
        put(self.count, a, self.count[a] + self.count[b])
        put(self.count, b, 0)

    def merge(self, a: Array, b: Array, distance: Array) -> None:
        super().merge(a, b, distance)
        self.members = self.members[self.xp.argsort(self.owner[self.members], stable=True)]
        self.start, self.merged = self.xp.cumulative_sum(self.count) - self.count, True

    def between(self, a: Array, b: Array) -> Array:
        if not self.merged:
            return self.space.paired(a, b)
        return self.space.linked(
            Members(self.members, self.start, self.count, self.weight), a, b, self.reduction
        )

    def _shortlist(self, slots: Array) -> tuple[Array, Array]:
        if self.merged:
            return super()._shortlist(slots)
        reach = filled(slots.shape[0], self.ceiling, self.size)
        return Neighbours(self.space).shortlist(slots, self.listed, self.owner, reach)

    def _members_of(self, slots: Array) -> tuple[Array, Array]:
        """The members of the clusters in `slots`, cluster by cluster, and their cluster's place in `slots`."""
        counts = self.count[slots]
        ends = self.xp.cumulative_sum(counts)
        group, k = expand(counts, ends, slice(0, int(ends[-1])))
        return self.members[self.start[slots][group] + k], group

    def _reduce(
        self, out: Array, space: Space, rows: Array, by_row: Grouping, by_column: Grouping, first: int = 0
    ) -> None:
        """Fold the distances from `rows` to the points from `first` on into `out`."""
        for piece in spans(rows.shape[0], 2 * space.block_rows()):
            groups = by_row[0][piece], by_row[1][piece]
            for part, tile in space.tiles(rows[piece], slice(first, space.n)):
                columns = by_column[0][part], by_column[1][part]
                reduce_groups(out, tile, groups, columns, self.reduction, self.work)

    def _remembered_row(self, slot: int) -> Array:
        """The distances from a large cluster to every point, measuring only the members that it has gained.

        A cluster that swallows the others one by one would otherwise make the whole run cubic.
        """
        xp, n = self.xp, self.space.n
        fresh, row = self.owner == slot, filled((1, n), 0, self.size)
        members = where_true(fresh)
        for part, earlier in [self.remembered.pop(k) for k in list(self.remembered) if fresh[k]]:
            row = self.rule.blend(row, earlier, 1.0, xp.sum(self.weight[part]))
            put(fresh, part, False)
        rows, everything = where_true(fresh), (positions(n, row), xp.ones_like(self.weight))
        self._reduce(row, self.space, rows, (xp.zeros_like(rows), self.weight[rows]), everything)
        self.remembered[slot] = members, row
        return row

    def _rows(self) -> Callable[[Array], Array]:
        xp, m = self.xp, self.live.shape[0]
        column = filled(self.space.n, -1, self.live)
        put(column, self.live, positions(m, column))
        column = column[self.owner]
        by_column = xp.where(column < 0, 0, column), xp.where(column < 0, 0.0, self.weight)
        large = self.count > max(16, self.space.n // REMEMBERED)
        any_large = bool(xp.any(large))

        def rows_of(slots: Array) -> Array:
            out, small = filled((slots.shape[0], m), 0, self.size), where_true(~large[slots])
            if small.shape[0]:
                rows, group = self._members_of(slots[small])
                self._reduce(out, self.space, rows, (small[group], self.weight[rows]), by_column)
            for k in to_host(where_true(large[slots])).tolist() if any_large else ():
                with self.lock:
                    row = self._remembered_row(int(slots[k]))
                whole = filled(1, k, slots), filled(1, 1, row)
                reduce_groups(out, row, whole, by_column, self.reduction, self.work)
            return out

        return rows_of

    def matrix(self) -> Array:
        """Built from the upper triangle, in blocks of clusters that have about equally many members."""
        m, (rows, group) = self.live.shape[0], self._members_of(self.live)
        space, weight, everything = self.space.take(rows), self.weight[rows], positions(rows.shape[0], rows)
        starts = np.searchsorted(to_host(group), np.arange(m + 1))
        edges = np.unique(np.searchsorted(starts, [*range(0, space.n, 2 * space.block_rows()), space.n]))
        out = empty((m, m), self.size)

        def write(block: slice) -> None:
            points = slice(int(starts[block.start]), int(starts[block.stop]))
            by_row = group[points] - block.start, weight[points]
            upper = filled((block.stop - block.start, m - block.start), 0, out)
            self._reduce(
                upper, space, everything[points], by_row, (group - block.start, weight), points.start
            )
            out[block, block.start :] = upper
            out[block.start :, block] = upper.T

        parallel_map(write, [slice(*pair) for pair in itertools.pairwise(edges.tolist())], out)
        return out
