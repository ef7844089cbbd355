"""The screen's search of NumPy rows by matrix products, which BLAS runs at the full speed of any CPU.

A product gives |a|² + |b|² - 2a·b less its greatest rounding error, and so a lower bound. Selecting from a
tile of those would cost more than computing it. So a sample first gives each row a limit that a few dozen
points are below, and a tile is only compared with the limits. If most rows search, a tile serves its columns
too. Points are sorted into balls round pivots, and balls beyond the limits are skipped.
"""

import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._arrays.indexing import spans
from ..._runtime.progress import advance
from ..._runtime.threads import joined_map, parallel_map
from ..groups import smallest
from . import thresholds as tuning
from .hits import Hits
from .precision import ErrorBound

if TYPE_CHECKING:
    from .screen import Query

# Products resolve a row if its 16th neighbour is farther than its first by this many rounding errors.
_NEIGHBOURS, _CLEARANCE, _FAR_ABOVE = 16, 2, 64
# A limit is this much above the distance that sets it, so that it gets past a tie.
_PAST_TIES = 1.01


class Findings(NamedTuple):
    resolved: bool  # Whether products tell nearly all nearest neighbours from those that a list leaves out.
    clumped: bool  # Whether neighbours are so much nearer than other points that boxes rule out most.
    hubs: bool  # Whether a few points are the neighbours of all.


def tour(d: np.ndarray) -> np.ndarray:
    """A path through all the pivots that always goes on to the nearest, so that neighbours stay together."""
    path = [0]
    visited = np.zeros(len(d))
    for _ in range(len(d) - 1):
        visited[path[-1]] = math.inf
        path.append(int(np.argmin(d[path[-1]] + visited)))
    return np.array(path)


def _scattered(n: int, count: int) -> np.ndarray:
    """Up to `count` of ``range(n)``, spread evenly but with no period, by steps of the golden ratio."""
    if count >= n:
        return np.arange(n)
    return np.flatnonzero(np.bincount((np.arange(count) * 0.6180339887498949 % 1 * n).astype(int)))


def lower_bounds(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of the squared distances between two sets of `Products.extended` points."""
    factors = -2 * rows
    factors[:, -2] = 1
    factors[:, -1] = rows[:, -2]
    return factors @ targets.T


class Products:
    """Searches the rounded `points`, once they have been sorted into balls."""

    def __init__(self, points: np.ndarray, error: ErrorBound, tile_size: int) -> None:
        self.points = points
        self.tile_size = tile_size
        self.underflow = error.absolute**2
        #: A product is off by at most this share of |a|² + |b|², of which a third is the norms' own error.
        self.rounding = 1.5 * error.relative
        self.squares = np.vecdot(points, points)

    def extended(self, slots: np.ndarray, spread: np.ndarray | None = None) -> np.ndarray:
        """The points in `slots`, each followed by its lowered squared norm plus its `spread`, and by 1."""
        p = self.points.shape[1]
        out = np.empty((len(slots), p + 2), self.points.dtype)

        def copy(piece: slice) -> None:
            out[piece, :p] = self.points.take(slots[piece], 0)

        parallel_map(copy, spans(len(slots), self.tile_size // 4 // p), out)
        out[:, p] = self.squares[slots] * (1 - self.rounding) + (0 if spread is None else spread[slots])
        out[:, p + 1] = 1
        return out

    def error(self, squares: Any) -> Any:
        """The most that a lower bound is too low, for two points whose `squares` add up to this."""
        return 2 * self.rounding * squares + self.underflow

    def probe(self) -> Findings:
        """What the distances from a few points to all the others show."""
        n = len(self.points)
        if n <= _NEIGHBOURS:
            return Findings(resolved=True, clumped=False, hubs=False)
        probes = _scattered(n, tuning.PRODUCT_PROBES)
        lowered = self.squares * (1 - self.rounding)

        def look(piece: slice) -> tuple[Any, ...]:
            rows = probes[piece]
            tile = -2 * self.points[rows] @ self.points.T + lowered + lowered[rows, None]
            others = np.maximum(tile[:, :: 1 + n // tuning.LEAST_LIMIT_SAMPLE], np.finfo(tile.dtype).tiny)
            tile[np.arange(len(rows)), rows] = np.inf
            found, last = smallest(tile, _NEIGHBOURS)
            error = self.error(2 * self.squares[rows])
            # Neighbours that tie at a distance far above the error would do so in any precision.
            blurred = last <= np.minimum(tile.min(axis=1) + _CLEARANCE * error, _FAR_ABOVE * error)
            return blurred, np.mean(np.minimum(others, np.abs(last[:, None])) / others, axis=1), found

        blurred, nearness, found = joined_map(look, spans(len(probes), self.tile_size // n), self.points)
        return Findings(
            resolved=bool(np.mean(blurred) <= tuning.BLURRED_SHARE),
            clumped=bool(np.mean(nearness) < tuning.CLUMPED_RATIO),
            hubs=bool(len(set(found.ravel().tolist())) < tuning.HUB_SHARE * min(found.size, n)),
        )

    def sort_into_balls(self) -> np.ndarray:
        """Choose pivots, each the farthest from those before. Returns the points, ball by ball."""
        n = len(self.points)
        count = min(n // tuning.PIVOT_POINTS + 1, tuning.MOST_PIVOTS)
        sample = self.extended(_scattered(n, min(tuning.PIVOT_CHOICES * count, math.isqrt(self.tile_size))))
        d = lower_bounds(sample, sample)
        chosen, nearest = [0], d[0]
        for _ in range(min(count, len(d)) - 1):
            chosen.append(int(nearest.argmax()))
            nearest = np.minimum(nearest, d[chosen[-1]])
        self.pivots = sample[chosen][tour(d[np.ix_(chosen, chosen)])]
        self.ball = np.empty(n, np.int16)
        self.radius = np.empty_like(self.squares)  # That each point needs of its ball.
        pieces = spans(n, self.tile_size // 2 // max(count, self.points.shape[1]))
        parallel_map(lambda piece: self.place(np.arange(piece.start, piece.stop)), pieces, self.points)
        return self.ball.argsort(stable=True)

    def place(self, slots: np.ndarray) -> None:
        """Take note of the points in `slots`, which may have moved."""
        points = self.points.take(slots, 0)
        self.squares[slots] = squares = np.vecdot(points, points)
        tile = lower_bounds(self.extended(slots), self.pivots)
        self.ball[slots] = ball = tile.argmin(axis=1)
        error = self.error(squares + self.pivots[ball, -2])
        self.radius[slots] = np.sqrt(tile[np.arange(len(slots)), ball] + 2 * error)

    def listed(self, rows: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Lower bounds of the squared distances from each of `rows` to the points in its row of `found`."""
        dots = np.empty(found.shape, self.points.dtype)
        for piece in spans(len(rows), self.tile_size // 4 // (found.shape[1] * self.points.shape[1])):
            np.vecdot(self.points.take(found[piece], 0), self.points[rows[piece], None], out=dots[piece])
        return (self.squares[rows, None] + self.squares[found]) * (1 - self.rounding) - 2 * dots

    def matrix(self) -> np.ndarray:
        """Lower bounds of all the squared distances."""
        n = len(self.points)
        points = self.extended(np.arange(n))
        out = np.empty((n, n), points.dtype)
        side = min(math.isqrt(self.tile_size), tuning.STORED_TILE_SIDE)

        def write(place: tuple[slice, slice]) -> None:
            rows, columns = place
            out[rows, columns] = tile = lower_bounds(points[rows], points[columns])
            if rows != columns:
                out[columns, rows] = tile.T
            advance()

        parallel_map(write, list(itertools.combinations_with_replacement(spans(n, side), 2)), out)
        return out

    def search(self, query: "Query", cutoff: np.ndarray) -> tuple[Any, Any]:
        """The nearest points to each row, up to its `cutoff`, and a floor under the others."""
        search = _Search(self, query)
        search.set_limits(cutoff)
        parallel_map(search.visit, search.tiles(), self.points)
        found = search.hits.lists().take(search.homes, 0)
        return np.append(search.slots, -1)[found], search.limit[search.homes]


class _Search:
    """One query. Its points are held ball by ball, and all that follows is by position in that order."""

    def __init__(self, products: Products, query: "Query") -> None:
        self.products = products
        self.length = query.length
        self.tile_size = products.tile_size
        self.slots = slots = query.among[products.ball[query.among].argsort(stable=True)]
        position = np.empty(len(products.points), np.int64)
        position[slots] = np.arange(len(slots))
        self.homes = position[query.rows]
        self.mutual = 2 * len(self.homes) > len(slots)
        self.rows = np.arange(len(slots)) if self.mutual else np.sort(self.homes)
        self.targets = products.extended(slots, query.spread)
        self.spread = query.spread[slots]
        self.group = query.group[slots].astype(np.int32)
        self.divisor = query.divisor[slots]
        self.divides = bool(np.any(self.divisor != 0.5))
        self.limit = np.full(len(slots), -np.inf, self.targets.dtype)
        self.hits = Hits(self.limit, query.length, self.tile_size + self.targets.size // 8)

    def _divided(self, tile: np.ndarray, rows: Any, columns: Any) -> np.ndarray:
        if self.divides:
            tile /= self.divisor[rows, None] + self.divisor[columns]
        return tile

    def set_limits(self, cutoff: np.ndarray) -> None:
        """Each row's limit is its distance to one of the nearest few of a sample."""
        m = len(self.slots)
        sample = _scattered(m, max(tuning.LEAST_LIMIT_SAMPLE, m // tuning.LIMIT_SAMPLE_STRIDE))
        rank = 1 + math.ceil(2 * self.length * len(sample) / m)
        targets = self.targets[sample]

        def set_some(piece: slice) -> None:
            rows = self.homes[piece]
            tile = self._divided(lower_bounds(self.targets.take(rows, 0), targets), rows, sample)
            np.copyto(tile, np.inf, where=self.group[rows, None] == self.group[sample])
            if rank < len(sample):
                tile.partition(rank - 1, axis=1)
                error = self.products.error(2 * self.targets[rows, -2]) / self.divisor[rows]
                self.limit[rows] = np.minimum(tile[:, rank - 1] * _PAST_TIES + error, cutoff[piece])
            else:
                self.limit[rows] = cutoff[piece]

        cutoff = np.where(cutoff < np.finfo(targets.dtype).max, cutoff, np.inf)
        step = self.tile_size // 2 // max(targets.shape)
        parallel_map(set_some, spans(len(self.homes), step), targets)

    def tiles(self) -> list[tuple[np.ndarray, slice]]:
        """The rows and columns of all tiles that may hold a distance below a limit."""
        products = self.products
        ball = products.ball[self.slots]
        starts = np.flatnonzero(np.diff(ball, prepend=-1))
        edges = np.append(starts, len(ball))
        pivots = products.pivots[ball[starts]]
        radius = np.maximum.reduceat(products.radius[self.slots], starts)
        divisor = np.maximum.reduceat(self.divisor, starts)
        strips = spans(len(self.rows), math.isqrt(self.tile_size // 2))

        def balls_in_reach(strip: slice) -> np.ndarray:
            rows = self.rows[strip]
            points = products.extended(self.slots[rows])
            gap = np.sqrt(np.maximum(lower_bounds(points, pivots), 0)) * (1 - products.rounding) - radius
            bound = np.maximum(gap, 0) ** 2 + self.spread[rows, None]
            return np.any(bound < self.limit[rows, None] * (self.divisor[rows, None] + divisor), axis=0)

        wanted = np.array(parallel_map(balls_in_reach, strips, pivots))
        if self.mutual:  # A strip must also meet the balls whose own rows may reach it.
            holds = np.array([(starts < strip.stop) & (edges[1:] > strip.start) for strip in strips])
            wanted |= holds @ (wanted.T @ holds)
        tiles = []
        for strip, balls in zip(strips, wanted, strict=True):
            rows = self.rows[strip]
            width = min(self.tile_size // len(rows), tuning.PRODUCT_TILE_COLUMNS)
            runs = edges[np.flatnonzero(np.diff(balls, prepend=False, append=False))].reshape(-1, 2)
            for first, last in np.maximum(runs, strip.start if self.mutual else 0).tolist():
                cuts = [*range(first, last, width), last]
                tiles += [(rows, slice(*pair)) for pair in itertools.pairwise(cuts)]
        return tiles

    def visit(self, place: tuple[np.ndarray, slice]) -> None:
        """Offer the entries of a tile that are below their row's limit, or their column's."""
        rows, columns = place
        tile = self._divided(lower_bounds(self.targets.take(rows, 0), self.targets[columns]), rows, columns)
        below = tile < self.limit[rows, None]
        if self.mutual:
            below |= tile < self.limit[columns]
        if np.count_nonzero(below) > tuning.CROWDED_TILE_SHARE * below.size:
            below &= self.group[rows, None] != self.group[columns]
        at = np.flatnonzero(below)
        values = tile.take(at)
        row = at // tile.shape[1]
        i, j = rows[row], at - row * tile.shape[1] + columns.start
        apart = self.group[i] != self.group[j]
        kept = np.flatnonzero(apart & (values < self.limit[i]))
        self.hits.offer(i[kept], j[kept], values[kept])
        if self.mutual:  # Within the strip, each pair comes up both ways round.
            kept = np.flatnonzero(apart & (values < self.limit[j]) & (j > rows[-1]))
            self.hits.offer(j[kept], i[kept], values[kept])
        advance()
