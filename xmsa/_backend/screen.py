"""A fast search in low precision that shortlists neighbours, with a true bound on all that it leaves out."""

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .arrays import Array, matmul, namespace, squared_norms
from .dispatch import fused, tuned
from .groups import smallest
from .indexing import positions, put, take, where_true
from .tiling import joined_map, spans

# Rows are scaled to about this size, which leaves float32 room both above and below.
_SIZE = 2.0**30
UNDERFLOW = 1e-18
# A product cancels far more than a difference does, and in few columns neighbours are very close.
_FEW_COLUMNS = 8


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


class Rounding(NamedTuple):
    """How far a search may be off: by a share of the distance, a share of a point's norm, and a constant."""

    relative: float
    point: float
    absolute: float

    def slack(self, query: Query, norms: Array) -> Array:
        """Both points move, and a neighbour's norm is at most the row's own plus the distance."""
        return (2 * self.point * norms + self.absolute) / namespace(norms).sqrt(query.half[query.rows])

    def floor(self, bound: Array, slack: Array) -> Array:
        """A floor under the square roots of the true distances, where the search found none below `bound`."""
        xp = namespace(bound)
        root = xp.sqrt(xp.astype(xp.where(bound > 0, bound, 0.0), slack.dtype)) * (1 - self.relative) - slack
        return xp.where(root > 0, root, 0.0)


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
        self.gpu: Any = fused("screen", x) if n < 2**28 else None
        self.centre, self.scale = framing(x)
        self.dtype = xp.float32 if self.cpu or self.gpu or p > _FEW_COLUMNS else x.dtype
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
        xp, squared_scale, p = namespace(self.points), self.scale**2, self.points.shape[1]
        eps = float(xp.finfo(self.dtype).eps)
        rounding = Rounding((p + 16) * eps, eps, UNDERFLOW)
        spread = xp.astype(query.spread * squared_scale, self.dtype)
        half = xp.astype(query.half, self.dtype)
        points = take(self.points, query.rows)
        norms = xp.sqrt(xp.astype(squared_norms(points), query.half.dtype))
        if self.gpu:
            found, floor = self._fused(query, spread, half, norms, rounding)
            return found, floor * floor / squared_scale
        slack = rounding.slack(query, norms)
        if self.cpu:
            cutoff = ((xp.sqrt(query.reach) * self.scale + slack) * (1 + 2 * rounding.relative)) ** 2
            found, bound = self.cpu.search(self.points, self.order, query, spread, half, cutoff)
        else:
            found, bound = self._by_products(query, points, spread, half, rounding.relative)
        floor = rounding.floor(bound, slack)
        return found, floor * floor / squared_scale

    def _fused(
        self, query: Query, spread: Array, half: Array, norms: Array, rounding: Rounding
    ) -> tuple[Array, Array]:
        """Tensor cores in float16 first, then float32 differences for the rows that need them."""
        xp, p = namespace(norms), self.points.shape[1]
        search = functools.partial(
            self.gpu.search, self.points, spread=spread, half=half, tile_size=self.tile_size
        )
        if p <= _FEW_COLUMNS:
            found, _, bound = search(query, in_half=False)
            return found, rounding.floor(bound, rounding.slack(query, norms))
        found, least, bound = search(query, in_half=True)
        coarse = Rounding(*map(operator.add, rounding, self.gpu.half_rounding(p)))
        slack = coarse.slack(query, norms)
        floor, nearest = coarse.floor(bound, slack), coarse.floor(least, slack)
        doubtful = (floor <= (nearest + 2 * slack) * (1 + 4 * coarse.relative)) & (floor < math.inf)
        if (some := where_true(doubtful & (floor <= xp.sqrt(query.reach) * self.scale))).shape[0]:
            query = replace(query, rows=query.rows[some], reach=query.reach[some])
            better, _, bound = search(query, in_half=False)
            put(found, some, better)
            put(floor, some, rounding.floor(bound, rounding.slack(query, norms[some])))
        return found, floor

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
