"""The source that stores the distances between its clusters."""

import math

import numpy as np

from ..._arrays.core import from_host, to_host
from ..._arrays.indexing import empty, filled, put, put_entries, spans, take
from ..._arrays.types import Array
from ..._distance.search.ties import first_minimum
from ..._distance.spaces import Space
from ..._runtime.threads import joined_map
from ..lance_williams import divisor, updated
from ..plan import Plan
from .base import DistanceSource


class Matrix(DistanceSource):
    """Patches its matrix `d` in place, so that a round costs in proportion to its merges.

    Only the matrix is on the device. The slots are on the host, where a round's many small steps cost less
    than launching them would.
    """

    name = "matrix"

    def __init__(
        self, space: Space, plan: Plan, first_row: Array, size: Array, d: Array | None = None
    ) -> None:
        super().__init__(space, plan, to_host(first_row), to_host(size))
        self.d = space.matrix() if d is None else d
        self.dead = filled(size.shape[0], 0, self.d)  # Infinite for a cluster that has been merged away.
        self.step = plan.tile_size // 4 // size.shape[0]
        diagonal = from_host(self.live, self.d)
        put_entries(self.d, diagonal, diagonal, math.inf)

    @classmethod
    def of(cls, source: DistanceSource) -> "Matrix":
        """The live clusters of `source`, in new slots."""
        live = source.live
        return cls(source.space, source.plan, source.first_row[live], source.size[live], source.matrix())

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        rows = from_host(slots, self.d)
        divisors = from_host(divisor(self.rule, self.size), self.d) if self.rule.ward else None

        def search(piece: slice) -> tuple[Array, Array]:
            tile = take(self.d, rows[piece])
            tile += self.dead
            if divisors is not None:
                tile /= divisors[rows[piece]][:, None] + divisors
            return first_minimum(tile)

        neighbour, distance = joined_map(search, spans(slots.shape[0], self.step), self.d)
        return to_host(neighbour), to_host(distance)

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        pairs = from_host(np.array([a, b]), self.d)
        shares = from_host(np.array([share_a, share_b]), self.d)
        for piece in spans(a.shape[0], self.step):
            self._patch(pairs[0, piece], pairs[1, piece], shares[0, piece], shares[1, piece])
        put(self.dead, pairs[1, :], math.inf)

    def _patch(self, a: Array, b: Array, share_a: Array, share_b: Array) -> None:
        rule, d = self.rule, self.d
        a_to_b = d[a, b] if rule.geometric else share_a  # No other rule reads it.
        rows = updated(rule, take(d, a), take(d, b), share_a[:, None], share_b[:, None], a_to_b[:, None])
        if a.shape[0] > 1:  # Between two new clusters, both ends change.
            corner = updated(rule, take(rows, a, axis=1), take(rows, b, axis=1), share_a, share_b, a_to_b)
            put(rows, a, corner, axis=1)
        put(d, a, rows)
        put(d, a, rows.T, axis=1)

    def matrix(self) -> Array:
        live = from_host(self.live, self.d)
        out = empty((live.shape[0], live.shape[0]), self.d)
        for piece in spans(live.shape[0], self.step):
            out[piece, :] = take(take(self.d, live[piece]), live, axis=1)
        return out
