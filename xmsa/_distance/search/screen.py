"""A fast search in low precision that shortlists neighbours, with a true bound on all that it leaves out."""

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._arrays.indexing import positions, put, spans, take, where_true
from ..._arrays.linalg import matmul, squared_norms
from ..._arrays.namespace import device, namespace
from ..._arrays.types import Array
from ..._runtime.kernels import load_numba, load_triton
from ..._runtime.threads import joined_map, parallel_map
from ..groups import smallest
from .framing import UNDERFLOW, frame_of, resolving_frame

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


class Screen:
    """Low-precision copies of the rows of ``x + offsets``, which `move` may replace by points among them."""

    def __init__(self, x: Array, work: float, tile_size: int, offsets: Array = None) -> None:
        n, p = x.shape
        self.work, self.tile_size = work, tile_size
        self.cpu = load_numba(__name__, x, operations=work) if n < 2**24 else None
        self.gpu: Any = load_triton(__name__, x) if n < 2**28 else None
        self.frame = (resolving_frame if self.cpu else frame_of)(x, offsets)
        if not (self.cpu or self.gpu) and p <= _FEW_COLUMNS:
            self.frame = self.frame._replace(dtype=x.dtype)
        self.points = namespace(x).empty((n, p), dtype=self.frame.dtype, device=device(x))

        def place(rows: slice) -> None:
            self.points[rows, :] = self.frame.place(x[rows, :], None if offsets is None else offsets[rows, :])

        parallel_map(place, spans(n, tile_size // 8 // p), x)
        self.order = self.cpu.spatial_order(self.points) if self.cpu else None

    def move(self, rows: Array, anchors: Array, offsets: Array) -> None:
        """Replace `rows` by ``anchors + offsets``."""
        put(self.points, rows, self.frame.place(anchors, offsets))

    def shortlist(self, query: Query) -> tuple[Array, Array]:
        """Each row's candidates (-1 for none), and a lower bound on its distance to all others."""
        xp, squared_scale, p = namespace(self.points), self.frame.scale**2, self.points.shape[1]
        precision = xp.finfo(self.frame.dtype)
        eps = float(precision.eps)
        # In float64, centring and adding an offset round as much as the final conversion does in float32.
        rounding = Rounding((p + 16) * eps, eps * precision.bits / 32, UNDERFLOW[precision.bits])
        spread = xp.astype(query.spread * squared_scale, self.frame.dtype)
        half = xp.astype(query.half, self.frame.dtype)
        points = take(self.points, query.rows)
        norms = xp.sqrt(xp.astype(squared_norms(points), query.half.dtype))
        if self.gpu:
            found, floor = self._fused(query, spread, half, norms, rounding)
            return found, floor * floor / squared_scale
        slack = rounding.slack(query, norms)
        if self.cpu:
            cutoff = ((xp.sqrt(query.reach) * self.frame.scale + slack) * (1 + 2 * rounding.relative)) ** 2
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
        if (some := where_true(doubtful & (floor <= xp.sqrt(query.reach) * self.frame.scale))).shape[0]:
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
