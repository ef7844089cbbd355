"""The source for rules under which a centroid and a spread say all about a cluster."""

from collections.abc import Callable

from ..._arrays.columns import column_medians
from ..._arrays.indexing import filled, inverse_permutation, put, put_entries, spans, take, where_true
from ..._arrays.linalg import squared_norms
from ..._arrays.types import Array
from ..._distance.pairwise import Targets, paired
from ..._distance.search.screen import Query, Screen
from ..._distance.spaces import Points
from ..._runtime.loading import cached_property
from ..._runtime.threads import parallel_map
from ..lance_williams import divisor, pooled_spread
from ..plan import Plan
from .shortlists import Shortlisted

# Adding up a centroid rounds it, which matters only for squared distances below this share of its own square.
_CLOSE = 2.0**-16


class Centroids(Shortlisted):
    """Ward, centroid and median linkage, and average or weighted linkage of squared distances.

    A centroid is held as an offset from its cluster's first row, so that it is as accurate as the cluster is
    small, however far from the origin it lies. The spread is the mean squared distance of the cluster's rows
    from it: the mean squared distance between two clusters is that of their centroids plus both spreads.
    The points' remainders are the first offsets, and are overwritten.
    """

    name = "centroids"

    def __init__(self, points: Points, plan: Plan, first_row: Array, size: Array) -> None:
        super().__init__(points, plan, first_row, size)
        self.measure = points.measure
        self.anchors = points.x
        self.offsets = self.xp.zeros_like(points.x) if points.remainder is None else points.remainder
        self.spread = self.xp.zeros_like(size)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.anchors, self.plan.tile_size, self.offsets)

    def _locality(self) -> Array | None:
        return None if self.screen.order is None else inverse_permutation(self.screen.order)

    def _shares_tiles(self) -> bool:
        return self.screen.shares_tiles()

    def _squares(self, a: Array, b: Array) -> Array:
        return paired(self.measure, self.anchors, a, b, offsets=self.offsets)

    def between(self, a: Array, b: Array) -> Array:
        if self.rule.ward:
            return self._squares(a, b) / (divisor(self.rule, self.size[a]) + divisor(self.rule, self.size[b]))
        return self._squares(a, b) + (self.spread[a] + self.spread[b])

    def _lower_bounds(self, slots: Array, found: Array) -> Array | None:
        return self.screen.lower_bounds(slots, found, self.spread, divisor(self.rule, self.size))

    def _shortlist(self, slots: Array, known: Array) -> tuple[Array, ...]:
        reach = filled(slots.shape[0], self.plan.ceiling, self.size)
        divisors = divisor(self.rule, self.size)
        query = Query(slots, self.live, self.plan.list_length, self.owner, self.spread, divisors, reach)
        return self.screen.shortlist(query)

    def _unite(self, a: Array, b: Array, share_a: Array, share_b: Array) -> None:
        self._adopt(a, b)
        screen = self.screen  # Built before the threads move its points.
        if not self.rule.geometric:
            spread = pooled_spread(self.spread[a], self.spread[b], share_a, share_b, self._squares(a, b))
            put(self.spread, a, spread)

        def move(piece: slice) -> None:
            i, j = a[piece], b[piece]
            anchors, offsets = take(self.anchors, i), take(self.offsets, i)
            a_to_b = (take(self.anchors, j) - anchors) + (take(self.offsets, j) - offsets)
            offsets += share_b[piece][:, None] * a_to_b
            put(self.offsets, i, offsets)
            screen.move(i, anchors, offsets)

        parallel_map(move, spans(a.shape[0], self.plan.tile_size // 16 // self.anchors.shape[1]), self.size)

    def _measurer(self) -> Callable[[Array], Array]:
        live = self.live
        anchors = take(self.anchors, live)
        centroids = (anchors - column_medians(anchors)) + take(self.offsets, live)
        targets = Targets(self.measure, centroids)
        spread = self.spread[live]
        limit = squared_norms(centroids) * _CLOSE

        def rows_of(slots: Array) -> Array:
            own = self.xp.searchsorted(live, slots)
            tile = targets.tile(take(centroids, own))
            close = where_true(self.xp.reshape(tile <= limit[own][:, None], (-1,)))
            i, j = close // live.shape[0], close % live.shape[0]
            put_entries(tile, i, j, self._squares(slots[i], live[j]))
            if not self.rule.geometric:
                tile += spread[own][:, None] + spread
            return tile

        return rows_of
