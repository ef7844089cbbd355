"""The source that stores the distances between its clusters."""

import math

from .._backend import Array, spans
from .._backend.indexing import put, put_entries, take
from .._backend.ties import first_minimum
from .._backend.tiling import joined_map
from .rules import Rule
from .source import Source


class Matrix(Source):
    """Patches its matrix in place, so that a round costs in proportion to its merges."""

    def __init__(
        self, d: Array, rule: Rule, first_row: Array, size: Array, work: float, tile_size: int
    ) -> None:
        super().__init__(rule, first_row, size, work, tile_size)
        self.d, self.gone = d, self.xp.zeros_like(size)
        self.step = max(1, tile_size // 4 // size.shape[0])
        put_entries(d, self.live, self.live, math.inf)

    @classmethod
    def of(cls, source: Source) -> "Matrix":
        """The live clusters of `source`, in new slots."""
        first_row, size = source.first_row[source.live], source.size[source.live]
        return cls(source.matrix(), source.rule, first_row, size, source.work, source.tile_size)

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        half = self.rule.half(self.size) if self.rule.ward else None

        def search(piece: slice) -> tuple[Array, Array]:
            tile = take(self.d, slots[piece])
            tile += self.gone
            if half is not None:
                tile /= half[slots[piece]][:, None] + half
            return first_minimum(tile)

        neighbour, distance = joined_map(search, spans(slots.shape[0], self.step), self.d)
        return neighbour, distance

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        for piece in spans(a.shape[0], self.step):
            self._patch(a[piece], b[piece], share_a[piece], share_b[piece])
        put(self.gone, b, math.inf)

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
        return take(take(self.d, self.live), self.live, axis=1)
