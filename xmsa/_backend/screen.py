"""A fast search in low precision that shortlists neighbours, with a true bound on all that it leaves out."""

import math
from dataclasses import dataclass

from .arrays import Array, matmul, namespace, squared_norms
from .dispatch import tuned
from .groups import smallest
from .indexing import positions, put, take
from .tiling import joined_map, spans

# Rows are scaled to about this size, which leaves float32 room both above and below.
_SIZE = 2.0**30
UNDERFLOW = 1e-18


@dataclass(frozen=True, eq=False)
class Query:
    """A search for the `count` nearest of `among` to each of `rows`, outside the row's own group.

    `rows` are some of `among`. The distance is ``(|a - b|² + spread[a] + spread[b]) / (half[a] + half[b])``.
    What is farther than a row's `reach` may be left out.
    """

    rows: Array
    among: Array
    count: int
    group: Array
    spread: Array
    half: Array
    reach: Array


def framing(x: Array, offsets: Array = None) -> tuple[Array, float]:
    """A centre for the rows of ``x + offsets``, and a power of two that then suits them to float32."""
    xp = namespace(x)
    extent = float(xp.max(x)) - float(xp.min(x)) + (0 if offsets is None else float(xp.max(xp.abs(offsets))))
    exponent = max(math.frexp(extent)[1], -400 if xp.finfo(x.dtype).bits == 64 else -30)
    return xp.mean(x[:: 1 + x.shape[0] // 4096, :], axis=0), _SIZE / 2.0**exponent


class Screen:
    """Low-precision copies of the rows of `x`, which `move` may replace by points among them."""

    def __init__(self, x: Array, work: float, tile_size: int) -> None:
        xp, (n, p) = namespace(x), x.shape
        self.work, self.tile_size = work, tile_size
        self.cpu = tuned("screen", work, x) if n < 2**24 else None
        self.centre, self.scale = framing(x)
        # A product cancels far more than a difference does, and in few columns neighbours are very close.
        self.dtype = xp.float32 if self.cpu or p > 8 else x.dtype
        pieces = spans(n, tile_size // 8 // p)
        (self.points,) = joined_map(lambda rows: (self._coarse(x[rows, :]),), pieces, x)
        self.order = self.cpu.spatial_order(self.points) if self.cpu else None

    def _coarse(self, x: Array) -> Array:
        return namespace(x).astype((x - self.centre) * self.scale, self.dtype)

    def move(self, rows: Array, anchors: Array, offsets: Array) -> None:
        """Replace `rows` by ``anchors + offsets``."""
        moved = ((anchors - self.centre) + offsets) * self.scale
        put(self.points, rows, namespace(moved).astype(moved, self.dtype))

    def shortlist(self, query: Query) -> tuple[Array, Array]:
        """Each row's candidates (-1 for none), and a lower bound on its distance to all others."""
        xp, squared_scale = namespace(self.points), self.scale**2
        eps, p = float(xp.finfo(self.dtype).eps), self.points.shape[1]
        relative = (p + 16) * eps
        spread = xp.astype(query.spread * squared_scale, self.dtype)
        half = xp.astype(query.half, self.dtype)
        # Rounding moves a point by eps of its norm, and a neighbour's norm is the point's plus the distance.
        points = take(self.points, query.rows)
        norms = xp.sqrt(xp.astype(squared_norms(points), query.half.dtype))
        slack = (2 * eps * norms + UNDERFLOW) / xp.sqrt(query.half[query.rows])
        if self.cpu:
            cutoff = ((xp.sqrt(query.reach) * self.scale + slack) * (1 + 2 * relative)) ** 2
            found, bound = self.cpu.search(self.points, self.order, query, spread, half, cutoff)
        else:
            found, bound = self._by_products(query, points, spread, half, relative)
        bound = xp.sqrt(xp.astype(xp.where(bound > 0, bound, 0.0), slack.dtype)) * (1 - relative) - slack
        return found, xp.where(bound > 0, bound * bound, 0.0) / squared_scale

    def _by_products(
        self, query: Query, points: Array, spread: Array, half: Array, relative: float
    ) -> tuple[Array, Array]:
        """Rank by |a|² + |b|² - 2a·b less its greatest rounding error, which makes it a lower bound."""
        xp, among, rows = namespace(points), query.among, query.rows
        targets, group, target_half = take(self.points, among), query.group[among], half[among]
        target_norms = squared_norms(targets) * (1 - relative) + spread[among]
        norms = squared_norms(points) * (1 - relative) + spread[rows]
        spare = among.shape[0]
        lookup = xp.concat([among, positions(1, among) - 1])

        def search(piece: slice) -> tuple[Array, Array]:
            tile = matmul(-2 * points[piece, :], targets.T)
            tile += target_norms
            tile += norms[piece][:, None]
            tile /= half[rows[piece]][:, None] + target_half
            columns, bound = smallest(tile, query.count, query.group[rows[piece]], group, 0)
            return take(lookup, xp.where(columns < 0, spare, columns)), bound

        found, bound = joined_map(search, spans(rows.shape[0], self.tile_size // spare), points)
        return found, bound
