"""The source for complete linkage of long rows, which measures every pair once, roughly."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._arrays.indexing import spans
from ..._distance.groups import Members, expand, linked, smallest
from ..._distance.search.screen import Screen
from ..._distance.spaces import Points
from ..._runtime import thresholds
from ..._runtime.ranks import of_each, split
from ..._runtime.threads import joined_map, parallel_map
from ..plan import Plan
from .shortlists import Shortlisted
from .streamed import Streamed


class Farthest(Streamed):
    """Row a of `stored` holds the screen's bounds from each point to its farthest member of cluster a.

    They are counted in steps. A merge is the maximum of two rows, which adds no rounding. Two clusters' rows
    also show which of their members may be farthest apart. Mostly that is one pair, measured exactly.
    """

    def __init__(self, points: Points, plan: Plan, first_row: Any, size: Any, screen: Any) -> None:
        super().__init__(points, plan, first_row, size)
        self.root = points.measure.root
        self.screen = screen
        self.stored, self.step = screen.products.matrix()
        self.squares = screen.products.squares.copy()  # The largest squared norm in each cluster.
        self.few_clusters = min(plan.few_clusters, thresholds.FEW_FARTHEST_CLUSTERS)

    def _sort_into_cells(self) -> None:
        """Stored rows leave nothing to prune."""

    def _unite(self, a: Any, b: Any, share_a: Any, share_b: Any) -> None:
        def unite(piece: slice) -> None:
            for i, j in zip(a[piece].tolist(), b[piece].tolist(), strict=True):
                np.maximum(self.stored[i], self.stored[j], out=self.stored[i])

        parallel_map(unite, spans(len(a), 4 * self.plan.tile_size // self.space.n), a)
        self.squares[a] = np.maximum(self.squares[a], self.squares[b])
        super()._unite(a, b, share_a, share_b)

    def _entries(self, a: Any, b: Any) -> Iterator[tuple[Any, Any, Any]]:
        """In pieces, for each member of each of `b`: the pair, the member, and its entry for `a`."""
        counts = self.members.sizes[b]
        ends = np.cumsum(counts)
        for piece in spans(counts.sum(), self.plan.tile_size // 8):
            pair, rank = expand(counts, ends, piece)
            member = self.members.listed[self.members.start[b[pair]] + rank]
            yield pair, member, self.stored.take(a[pair] * self.space.n + member)

    def _largest(self, a: Any, b: Any) -> np.ndarray:
        """The largest bound between the members of two clusters, read through the smaller one."""
        swap = self.members.sizes[a] < self.members.sizes[b]
        largest = np.zeros(len(a), self.stored.dtype)
        for pair, _, values in self._entries(np.where(swap, b, a), np.where(swap, a, b)):
            np.maximum.at(largest, pair, values)
        return largest

    def _true_floor(self, bounds: Any, slots: Any) -> Any:
        squares = self.screen.true_floor(bounds * self.step, self.squares[slots])
        return np.sqrt(squares) if self.root else squares

    def _lower_bounds(self, slots: Any, found: Any) -> Any:
        a = np.repeat(slots, found.shape[1])
        return self._true_floor(self._largest(a, found.ravel()), a).reshape(found.shape)

    def _least_rival(self, a: Any, b: Any) -> Any:
        """The least that the bound of the truly farthest pair of members can be."""
        screen, squares = self.screen, self.squares[a]
        scale = screen.quantizer.scale**2
        farthest = screen.true_floor(self._largest(a, b) * self.step, squares) * scale
        least = screen.true_floor(farthest, squares) * scale - screen.products.error(
            squares + self.squares[b]
        )
        return least / self.step - 1

    def between(self, a: Any, b: Any) -> Any:
        if not (self.merged and len(a)):
            return self.space.paired(a, b)
        least = np.tile(self._least_rival(a, b), 2)
        sides, members = [], []
        for side, member, values in self._entries(np.r_[a, b], np.r_[b, a]):
            rivals = np.flatnonzero(values >= least[side])
            sides.append(side[rivals])
            members.append(member[rivals])
        counts = np.bincount(np.concat(sides))
        listed = Members(np.concat(members), np.cumsum(counts) - counts, counts, self.members.weight)
        first, second = np.arange(2 * len(a)).reshape(2, -1)
        self.measured += self.pair_cost * int(counts[first] @ counts[second])
        return linked(self.space.paired, listed, first, second, "maximum", self.plan.tile_size // 8)

    def _search(self, slots: Any, known: Any) -> tuple[Any, Any]:
        return Shortlisted._search(self, slots, known)

    def _shortlist(self, slots: Any, known: Any) -> tuple[Any, ...]:
        return split(self._least_stored, slots)

    def _least_stored(self, slots: Any) -> tuple[Any, ...]:
        # With the clusters from large to small, and their members rank by rank, each step is a whole slice.
        among = self.live[np.argsort(-self.members.sizes[self.live], stable=True)]
        sizes, starts = self.members.sizes[among], self.members.start[among]
        large = np.count_nonzero(sizes > thresholds.RANKED_MEMBERS)
        counts = np.searchsorted(-sizes[large:], -np.arange(1, thresholds.RANKED_MEMBERS))
        counts = counts[counts > 0].tolist()
        ranks = [starts, *(starts[large : large + count] + rank for rank, count in enumerate(counts, 1))]
        runs = [np.arange(start, start + size) for start, size in zip(starts[:large], sizes, strict=False)]
        columns = self.members.listed[np.concat(ranks + runs)]
        run_starts = np.cumsum(sizes[:large]) - sizes[:large]
        place = np.empty(self.space.n, np.int64)
        place[among] = np.arange(len(among))

        def search(piece: slice) -> tuple[Any, Any]:
            own = slots[piece]
            rows = self.stored.take(own, 0)
            if self.merged or len(among) < self.space.n:
                rows = rows.take(columns, 1)
            tile, at = rows[:, : len(among)], len(among)
            for count in counts:
                part = tile[:, large : large + count]
                np.maximum(part, rows[:, at : at + count], out=part)
                at += count
            if large:
                tile[:, :large] = np.maximum.reduceat(rows[:, at:], run_starts, axis=1)
            tile = tile.astype(np.float32)
            tile[np.arange(len(own)), place[own]] = np.inf
            found, bound = smallest(tile, self.plan.list_length)
            return np.where(found < 0, -1, among[found]), self._true_floor(bound, own)

        return joined_map(search, spans(len(slots), 2 * self.plan.tile_size // self.space.n), slots)

    def matrix(self) -> Any:
        m = len(self.live)
        if m * thresholds.FARTHEST_MATRIX_POINTS > self.space.n:
            del self.stored  # Its memory is needed.
            return super().matrix()
        i, j = np.triu_indices(m, 1)
        out = np.zeros((m, m))

        def write(piece: slice) -> None:
            a, b = i[piece], j[piece]
            out[a, b] = out[b, a] = self.between(self.live[a], self.live[b])

        parallel_map(write, spans(len(i), self.plan.tile_size // 64), out)
        return out


def _repays_storing(screen: Screen, squared_ceiling: float) -> bool:
    """Not if 16 bits confuse neighbours, hubs will stall the rounds, or the first lists reach the ceiling."""
    if not (screen.products and (findings := screen.findings)):
        return False
    far = squared_ceiling > findings.neighbourhood / screen.quantizer.scale**2
    return findings.resolved_whole and not findings.hubs and far


def open_members(space: Any, plan: Plan, first_row: Any, size: Any) -> Streamed:
    """`Farthest` if the plan allows it and it pays, and otherwise `Streamed`."""
    if plan.stores_bounds:
        screen = Screen(space.x, plan.tile_size, space.remainder)
        squared_ceiling = plan.ceiling * plan.ceiling if space.measure.root else plan.ceiling
        if all(of_each(_repays_storing(screen, squared_ceiling))):
            return Farthest(space, plan, first_row, size, screen)
    return Streamed(space, plan, first_row, size)
