"""The source for rules under which a centroid and a spread say all about a cluster."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._arrays.columns import column_medians
from ..._arrays.indexing import empty, filled, inverse_permutation, put, put_entries, spans, take, where_true
from ..._arrays.linalg import squared_norms
from ..._arrays.transfer import to_host
from ..._arrays.types import Array
from ..._distance.paired import paired
from ..._distance.pairwise import Targets
from ..._distance.search.screen import Query, Screen
from ..._distance.spaces import Points
from ..._runtime import tiles as budget
from ..._runtime.loading import cached_property
from ..._runtime.threads import parallel_map
from ..lance_williams import Rule
from .base import host_floats
from .shortlists import Shortlisted


class Centroids(Shortlisted):
    """Ward, centroid and median linkage, and average or weighted linkage of squared distances.

    A centroid is held as an offset from its cluster's first row, so that it is as accurate as the cluster is
    small, however far from the origin it lies. The spread is the mean squared distance of the cluster's rows
    from it: the mean squared distance between two clusters is that of their centroids plus both spreads.
    The points' remainders are the first offsets, and are overwritten.
    """

    def __init__(self, points: Points, rule: Rule, first_row: Array, size: Array, ceiling: float) -> None:
        super().__init__(rule, first_row, size, points.work, points.tile_size, ceiling)
        self.points, self.formula, self.anchors = points, points.formula, points.x
        self.offsets = self.xp.zeros_like(points.x) if points.remainder is None else points.remainder
        self.spread = self.xp.zeros_like(size)

    def on_host(self) -> "Centroids":
        """The live clusters, in new slots."""
        live = self.live
        if isinstance(live, np.ndarray) and live.shape == self.size.shape:
            return self
        vars(self).pop("screen", None)  # Its memory is needed for the copies.
        x, offsets, spread, size = (
            host_floats(take(part, live)) for part in (self.anchors, self.offsets, self.spread, self.size)
        )
        tile_size = min(self.tile_size, budget.tile_size(x))
        points = replace(self.points, n=len(x), like=size, x=x, remainder=offsets, tile_size=tile_size)
        moved = Centroids(points, self.rule, to_host(self.first_row[live]), size, self.ceiling)
        moved.spread = spread
        return moved

    @cached_property
    def screen(self) -> Screen:
        screen = Screen(self.anchors, self.work, self.tile_size, self.offsets)
        self.place = None if screen.order is None else inverse_permutation(screen.order)
        return screen

    def _squares(self, a: Array, b: Array) -> Array:
        return paired(self.formula, self.anchors, a, b, self.work, self.offsets)

    def between(self, a: Array, b: Array) -> Array:
        if self.rule.ward:
            return self._squares(a, b) / (self.rule.half(self.size[a]) + self.rule.half(self.size[b]))
        return self._squares(a, b) + (self.spread[a] + self.spread[b])

    def _shortlist(self, slots: Array, known: Array) -> tuple[Array, Array]:
        reach, half = filled(slots.shape[0], self.ceiling, self.size), self.rule.half(self.size)
        return self.screen.shortlist(
            Query(slots, self.live, self.listed, self.owner, self.spread, half, reach)
        )

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        self._adopt(a, b)
        screen = self.screen if self.rule.reducible else None  # Built before the threads move its points.
        if not self.rule.shrinks:
            within = self.rule.blend(self.spread[a], self.spread[b], share_a, share_b)
            put(self.spread, a, within + share_a * share_b * self._squares(a, b))

        def move(piece: slice) -> None:
            i, j = a[piece], b[piece]
            anchors, offsets = take(self.anchors, i), take(self.offsets, i)
            a_to_b = (take(self.anchors, j) - anchors) + (take(self.offsets, j) - offsets)
            offsets += share_b[piece][:, None] * a_to_b
            put(self.offsets, i, offsets)
            if screen:
                screen.move(i, anchors, offsets)

        parallel_map(move, spans(a.shape[0], self.tile_size // 16 // self.anchors.shape[1]), self.size)

    def _unweighed_rows(self) -> Callable[[Array], Array]:
        xp, live = self.xp, self.live
        anchors = take(self.anchors, live)
        centroids = (anchors - column_medians(anchors)) + take(self.offsets, live)
        targets, spread = Targets(self.formula, centroids, self.work), self.spread[live]
        # Adding up a centroid rounds it, which matters only for distances far below its norm.
        doubtful = squared_norms(centroids) * 2.0**-16

        def rows_of(slots: Array) -> Array:
            own = xp.searchsorted(live, slots)
            tile = targets.tile(take(centroids, own))
            close = where_true(xp.reshape(tile <= doubtful[own][:, None], (-1,)))
            i, j = close // live.shape[0], close % live.shape[0]
            put_entries(tile, i, j, self._squares(slots[i], live[j]))
            if not self.rule.shrinks:
                tile += spread[own][:, None] + spread
            return tile

        return rows_of

    def _rows(self) -> Callable[[Array], Array]:
        rows_of, half = self._unweighed_rows(), self.rule.half(self.size)
        if not self.rule.ward:
            return rows_of
        return lambda slots: rows_of(slots) / (half[slots][:, None] + half[self.live])

    def matrix(self) -> Array:
        m, rows_of = self.live.shape[0], self._unweighed_rows()
        out = empty((m, m), self.size)

        def write(piece: slice) -> None:
            out[piece, :] = rows_of(self.live[piece])

        parallel_map(write, spans(m, self._block_rows()), out)
        return out
