"""Finding nearest neighbours without searching again after every merge.

Each cluster keeps a few candidates, and a floor under its distance to all others. Under a reducible rule no
merge of those others can break the floor. So while some candidate lies below it, the best one is the nearest
neighbour for certain. That holds too if the list came from a rough search, as long as the floor is a true one.
"""

import math

from .._backend import Array, spans
from .._backend.indexing import filled, pick, positions, put, take, where_true
from .._backend.ties import first_minimum, rounded
from .._backend.tiling import joined_map
from .rules import Rule
from .source import Source


class Shortlisted(Source):
    """A source that computes distances on demand. No merge is wanted above the `ceiling`."""

    listed = 8
    #: A number for each slot that is similar for clusters nearby. Working in its order suits the caches.
    place: Array = None

    def __init__(
        self, rule: Rule, first_row: Array, size: Array, work: float, tile_size: int, ceiling: float
    ) -> None:
        super().__init__(rule, first_row, size, work, tile_size)
        n = size.shape[0]
        self.ceiling, self.owner = ceiling, positions(n, size)
        self.floor = self.xp.zeros_like(size)
        # A spare place holds the cluster itself. `donor` is the cluster just merged in, whose list counts too.
        self.candidates = self.owner[:, None] + filled((1, self.listed), 0, self.owner)
        self.donor = positions(n, size)

    def between(self, a: Array, b: Array) -> Array:
        """The exact distances between pairs of clusters."""
        raise NotImplementedError

    def _shortlist(self, slots: Array, known: Array) -> tuple[Array, Array]:
        """Fresh candidates (-1 for none) and floors, for clusters that have a neighbour `known` to be so near."""
        raise NotImplementedError

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        if not self.rule.reducible:
            return super().nearest(slots)
        xp = self.xp
        neighbour, distance = slots + 0, filled(slots.shape[0], math.inf, self.size)
        open_ = positions(slots.shape[0], slots) if self.place is None else xp.argsort(self.place[slots])

        def settle(some: Array, candidates: Array) -> None:
            if some.shape[0]:
                best, least = self._best(slots[some], candidates)
                put(neighbour, some, best)
                put(distance, some, least)

        def unsettled(some: Array) -> Array:
            least, floor = distance[some], self.floor[slots[some]]
            return some[where_true((rounded(least) >= rounded(floor)) & (floor <= self.ceiling))]

        listed, donor = self.floor[slots] > 0, self.donor[slots]
        some = open_[where_true((listed & (donor == slots))[open_])]
        settle(some, take(self.candidates, slots[some]))
        some = open_[where_true((listed & (donor != slots))[open_])]
        settle(some, xp.concat([take(self.candidates, own[some]) for own in (slots, donor)], axis=1))
        put(self.donor, slots, slots)
        if (open_ := unsettled(open_)).shape[0]:
            found, floor = self._shortlist(slots[open_], distance[open_])
            put(self.floor, slots[open_], floor)
            settle(open_, xp.where(found < 0, slots[open_][:, None], found))
            if (open_ := unsettled(open_)).shape[0]:  # Too many ties or close calls for a list to hold.
                best, least = super().nearest(slots[open_])
                put(neighbour, open_, best)
                put(distance, open_, least)
        return neighbour, distance

    def _best(self, slots: Array, candidates: Array) -> tuple[Array, Array]:
        """The best of each cluster's `candidates`, and its distance. The better ones become its list."""
        xp, width = self.xp, candidates.shape[1]

        def judge(piece: slice) -> tuple[Array, ...]:
            own = slots[piece][:, None]
            found = xp.sort(take(self.owner, candidates[piece, :]), axis=1, stable=False)
            found[:, 1:] = xp.where(found[:, 1:] == found[:, :-1], own, found[:, 1:])
            others = where_true(xp.reshape(found != own, (-1,)))
            values = filled(found.shape[0] * width, math.inf, self.size)
            put(values, others, self.between(slots[piece][others // width], xp.reshape(found, (-1,))[others]))
            values = xp.reshape(values, found.shape)
            column, least = first_minimum(values)
            floor = self.floor[slots[piece]]
            if width > self.listed:
                order = xp.argsort(values, axis=1, stable=False)
                floor = xp.minimum(floor, pick(values, order[:, self.listed]))
                return pick(found, column), least, pick(found, order[:, : self.listed]), floor
            return pick(found, column), least, found, floor

        pieces = spans(slots.shape[0], self.tile_size // 16 // width)
        best, least, kept, floor = joined_map(judge, pieces, self.size)
        put(self.candidates, slots, kept)
        put(self.floor, slots, floor)
        return best, least

    def merge(self, a: Array, b: Array, distance: Array) -> None:
        floor_a, floor_b = self.floor[a], self.floor[b]
        floor = self.rule.blend(floor_a, floor_b, *self.rule.shares(self.size[a], self.size[b]))
        if (
            self.rule.ward
        ):  # The update runs between these two as the other cluster grows from none to endless.
            floor = self.xp.minimum(floor, floor_a + floor_b - distance)
        super().merge(a, b, distance)
        put(self.floor, a, self.xp.where((floor_a > 0) & (floor_b > 0), floor, 0.0))
        put(self.donor, a, b)

    def _adopt(self, a: Array, b: Array) -> None:
        put(self.owner, b, a)
        self.owner = self.owner[self.owner]
