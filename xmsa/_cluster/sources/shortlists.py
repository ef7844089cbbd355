"""Finding nearest neighbours without searching again after every merge.

Each cluster keeps a few candidates, and a floor under its distance to all others. Under a reducible rule no
merge of those others can break the floor. So while some candidate lies below it, the best one is the nearest
neighbour for certain. That holds too if the list came from a rough search, as long as its floor is true.
"""

import math

import numpy as np

from ..._arrays.indexing import (
    filled,
    inverse_permutation,
    pick,
    positions,
    put,
    put_entries,
    spans,
    take,
    where_true,
)
from ..._arrays.types import Array
from ..._distance.search.ties import TIE_MARGIN, first_minimum, tie_keys
from ..._distance.spaces import Points, Space
from ..._runtime.loading import cached_property
from ..._runtime.ranks import agreed, has_company, joined, own_share, split
from ..._runtime.threads import joined_map
from ..lance_williams import combined
from ..plan import Plan
from .base import DistanceSource


def _fill(arrays: tuple[Array, Array], index: Array, values: tuple[Array, Array]) -> None:
    for array, part in zip(arrays, values, strict=True):
        put(array, index, part)


class Shortlisted(DistanceSource):
    """A source that computes distances on demand, under a reducible rule."""

    merged = False  # Whether any clusters have.

    def __init__(self, space: Space, plan: Plan, first_row: Array, size: Array) -> None:
        super().__init__(space, plan, first_row, size)
        self.owner = positions(space.n, size)  # The slot of the cluster that each point is in.
        self.floor = self.xp.zeros_like(size)
        # A spare place holds the cluster itself.
        self.candidates = self.owner[:, None] + filled((1, plan.list_length), 0, self.owner)
        # Long rows make much work of a few lists, which the threads must share.
        columns = space.x.shape[1] if isinstance(space, Points) and isinstance(size, np.ndarray) else 0
        self.list_entries = plan.tile_size // max(16, min(columns // 6, 64))
        self.absorbed = positions(space.n, size)  # The cluster just merged in, whose list counts too.

    def _locality(self) -> Array | None:
        raise NotImplementedError

    @cached_property
    def locality(self) -> Array | None:
        """A number for each slot that is similar for clusters nearby. Working in its order suits the caches.

        No two are equal, or ranks might sort them differently.
        """
        return agreed(self._locality())

    def _unite(self, a: Array, b: Array, share_a: Array, share_b: Array) -> None:
        raise NotImplementedError

    def between(self, a: Array, b: Array) -> Array:
        """The exact distances between pairs of clusters."""
        raise NotImplementedError

    def _shortlist(self, slots: Array, known: Array) -> tuple[Array, ...]:
        """Fresh candidates (-1 for none) and floors, for clusters with a neighbour `known` to be so near."""
        raise NotImplementedError

    def _unsettled(self, slots: Array, distance: Array) -> Array:
        """Where a cluster that is not listed might be nearer, or tied."""
        floor = self.floor[slots]
        return where_true((tie_keys(distance) >= tie_keys(floor)) & (floor <= self.plan.ceiling))

    def _search(self, slots: Array, known: Array) -> tuple[Array, Array]:
        """`nearest`, with new lists."""
        found, floor = self._shortlist(slots, known)
        put(self.floor, slots, floor)
        neighbour, distance = self._best(slots, self.xp.where(found < 0, slots[:, None], found))
        if (some := self._unsettled(slots, distance)).shape[0]:  # More ties or close calls than a list holds.
            _fill((neighbour, distance), some, super().nearest(slots[some]))
        return neighbour, distance

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        count = slots.shape[0]
        order = positions(count, slots) if self.locality is None else self.xp.argsort(self.locality[slots])
        in_shares = has_company() and (self.merged or not self._shares_tiles())
        neighbour, distance = (self._in_shares if in_shares else self._in_pieces)(slots[order])
        back = inverse_permutation(order)
        return neighbour[back], distance[back]

    def _shares_tiles(self) -> bool:
        """Whether ranks may save half of the first search, if they make it together and split each step."""
        return True

    def _in_shares(self, slots: Array) -> tuple[Array, ...]:
        """Each rank searches for its share of `slots` by itself, and then tells the others."""
        own = slots[own_share(slots.shape[0], slots)]
        old_floor, grown = self.floor[own], self.absorbed[own] != own
        neighbour, distance = split(self._in_pieces, slots)
        # An old list still holds on the other ranks, unless its cluster or its floor has changed.
        own = own[where_true(grown | (self.floor[own] != old_floor))]
        renewed, candidates, floor = joined(own, take(self.candidates, own), self.floor[own])
        put(self.candidates, renewed, candidates)
        put(self.floor, renewed, floor)
        put(self.absorbed, renewed, renewed)
        return neighbour, distance

    def _in_pieces(self, slots: Array) -> tuple[Array, ...]:
        # Lists take much memory on the way, but each search starts by laying out all the clusters.
        pieces = spans(slots.shape[0], max(self.size.shape[0] // 8 + 1, self.plan.tile_size // 4))
        found = [self._nearest(slots[piece]) for piece in pieces]
        return tuple(map(self.xp.concat, zip(*found, strict=True)))

    def _nearest(self, slots: Array) -> tuple[Array, Array]:
        xp = self.xp
        found = xp.asarray(slots, copy=True), filled(slots.shape[0], math.inf, self.size)
        listed = self.floor[slots] > 0
        absorbed = self.absorbed[slots]
        for owners, chosen in (([slots], absorbed == slots), ([slots, absorbed], absorbed != slots)):
            if (some := where_true(listed & chosen)).shape[0]:
                candidates = xp.concat([take(self.candidates, owner[some]) for owner in owners], axis=1)
                _fill(found, some, self._best(slots[some], candidates))
        put(self.absorbed, slots, slots)
        if (some := self._unsettled(slots, found[1])).shape[0]:
            _fill(found, some, self._search(slots[some], found[1][some]))
        return found

    def _lower_bounds(self, slots: Array, found: Array) -> Array | None:
        """Of the distances from each of `slots` to its `found`, if they cost far less than those do."""
        return None

    def _measure_list(self, slots: Array, found: Array) -> Array:
        """The distances from each of `slots` to its `found`, or lower bounds for those that cannot win."""
        xp = self.xp
        wanted = found != slots[:, None]
        if (bounds := self._lower_bounds(slots, found)) is None:
            values = filled(found.shape, math.inf, self.size)
        else:
            values = xp.where(wanted, bounds, math.inf)
            rows = where_true(xp.any(wanted, axis=1))
            likeliest = xp.argmin(values, axis=1)[rows]
            put_entries(values, rows, likeliest, self.between(slots[rows], found[rows, likeliest]))
            put_entries(wanted, rows, likeliest, False)
            limit = filled(slots.shape[0], 0, values)
            put(limit, rows, values[rows, likeliest] * TIE_MARGIN)
            wanted &= values <= limit[:, None]
        at = where_true(xp.reshape(wanted, (-1,)))
        values = xp.reshape(values, (-1,))
        put(values, at, self.between(slots[at // found.shape[1]], xp.reshape(found, (-1,))[at]))
        return xp.reshape(values, found.shape)

    def _best(self, slots: Array, candidates: Array) -> tuple[Array, Array]:
        """The best of each cluster's `candidates`, and its distance. The better ones become its list."""
        best, least, kept, floor = split(self._judge, slots, candidates)
        put(self.candidates, slots, kept)
        put(self.floor, slots, floor)
        return best, least

    def _judge(self, slots: Array, candidates: Array) -> tuple[Array, ...]:
        """`_best`, followed by the new lists and their floors."""
        xp, length = self.xp, self.plan.list_length
        width = candidates.shape[1]

        def judge(piece: slice) -> tuple[Array, ...]:
            own = slots[piece][:, None]
            found = xp.sort(take(self.owner, candidates[piece, :]), axis=1, stable=False)
            found[:, 1:] = xp.where(found[:, 1:] == found[:, :-1], own, found[:, 1:])
            values = self._measure_list(slots[piece], found)
            column, least = first_minimum(values)
            best = pick(found, column)
            floor = self.floor[slots[piece]]
            if width > length:
                order = xp.argsort(values, axis=1, stable=False)
                floor = xp.minimum(floor, pick(values, order[:, length]))
                found = pick(found, order[:, :length])
            return best, least, found, floor

        return joined_map(judge, spans(slots.shape[0], self.list_entries // width), self.size)

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        floor_a, floor_b = self.floor[a], self.floor[b]
        floor = combined(self.rule, floor_a, floor_b, share_a, share_b)
        if self.rule.ward:
            # Ward's update runs from that mean to this value, as the other cluster grows without end.
            # So the floor holds even if a and b are not each other's nearest.
            floor = self.xp.minimum(floor, floor_a + floor_b - distance)
        put(self.floor, a, self.xp.where((floor_a > 0) & (floor_b > 0), floor, 0.0))
        put(self.absorbed, a, b)
        self._unite(a, b, share_a, share_b)

    def _adopt(self, a: Array, b: Array) -> None:
        put(self.owner, b, a)
        self.owner = self.owner[self.owner]
        self.merged = True
