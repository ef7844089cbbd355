"""The source that stores the distances between its clusters."""

import math

import numpy as np

from ..._arrays.indexing import empty, filled, put, put_entries, spans, take
from ..._arrays.namespace import on_cpu
from ..._arrays.transfer import from_host, to_host
from ..._arrays.types import Array
from ..._distance.search.ties import first_minimum
from ..._runtime import tiles as budget
from ..._runtime.threads import joined_map
from ..lance_williams import Rule
from .base import Source, host_floats

_WORK_PER_ENTRY = 10  # Element-wise operations, in all the rounds of a matrix on the host.


class Matrix(Source):
    """Patches its matrix in place, so that a round costs in proportion to its merges.

    Only the matrix is on the device. The slots are on the host, where a round's many small steps cost less
    than launching them would.
    """

    def __init__(
        self, d: Array, rule: Rule, first_row: Array, size: Array, work: float, tile_size: int
    ) -> None:
        super().__init__(rule, to_host(first_row), to_host(size), work, tile_size)
        self.d, self.gone = d, filled(size.shape[0], 0, d)
        self.step = max(1, tile_size // 4 // size.shape[0])
        diagonal = from_host(self.live, d)
        put_entries(d, diagonal, diagonal, math.inf)

    @classmethod
    def of(cls, source: Source) -> "Matrix":
        """The live clusters of `source`, in new slots."""
        first_row, size = source.first_row[source.live], source.size[source.live]
        return cls(source.matrix(), source.rule, first_row, size, source.work, source.tile_size)

    def on_host(self) -> "Matrix":
        """The live clusters, in new slots."""
        live, m = self.live, self.live.shape[0]
        d = host_floats(self.d if m == self.d.shape[0] else self.matrix())
        work = self.work if on_cpu(self.d) else _WORK_PER_ENTRY * m * m
        size, tile_size = host_floats(self.size[live]), min(self.tile_size, budget.tile_size(d))
        return Matrix(d, self.rule, self.first_row[live], size, work, tile_size)

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        rows = from_host(slots, self.d)
        half = from_host(self.rule.half(self.size), self.d) if self.rule.ward else None

        def search(piece: slice) -> tuple[Array, Array]:
            tile = take(self.d, rows[piece])
            tile += self.gone
            if half is not None:
                tile /= half[rows[piece]][:, None] + half
            return first_minimum(tile)

        neighbour, distance = joined_map(search, spans(slots.shape[0], self.step), self.d)
        return to_host(neighbour), to_host(distance)

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        pairs, shares = from_host(np.stack([a, b]), self.d), from_host(np.stack([share_a, share_b]), self.d)
        for piece in spans(a.shape[0], self.step):
            self._patch(pairs[0, piece], pairs[1, piece], shares[0, piece], shares[1, piece])
        put(self.gone, pairs[1, :], math.inf)

    def _patch(self, a: Array, b: Array, share_a: Array, share_b: Array) -> None:
        rule, d = self.rule, self.d
        rows = rule.blend(take(d, a), take(d, b), share_a[:, None], share_b[:, None])
        if rule.shrinks:
            shrink = share_a * share_b * d[a, b]
            rows -= shrink[:, None]
        if a.shape[0] > 1:  # Between two new clusters, both ends change.
            corner = rule.blend(take(rows, a, axis=1), take(rows, b, axis=1), share_a, share_b)
            put(rows, a, corner - shrink if rule.shrinks else corner, axis=1)
        put(d, a, rows)
        put(d, a, rows.T, axis=1)

    def matrix(self) -> Array:
        live, m = from_host(self.live, self.d), self.live.shape[0]
        out = empty((m, m), self.d)
        for piece in spans(m, self.step):
            out[piece, :] = take(take(self.d, live[piece]), live, axis=1)
        return out
