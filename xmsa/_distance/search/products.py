"""The screen's search of NumPy rows by matrix products, which BLAS runs at the full speed of any CPU.

A product gives |a|² + |b|² - 2a·b less its greatest rounding error, and so a lower bound. Selecting from a
tile of those would cost more than computing it. So a sample first gives each row a limit that a few dozen
points are below, and a tile is only compared with the limits. If most rows search, a tile serves its columns
too. Points are sorted into balls round pivots, and balls beyond the limits are skipped. Where even
int16 tells neighbours apart, a kernel makes the tiles from that, twice as fast.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.indexing import spans
from ..._runtime import thresholds
from ..._runtime.kernels import load_numba
from ..._runtime.loading import cached_property
from ..._runtime.progress import advance
from ..._runtime.ranks import agreed, own_tasks, split
from ..._runtime.threads import joined_map, parallel_map
from ..groups import smallest
from .hits import Hits
from .precision import ErrorBound

# Products resolve a row if its 16th neighbour is farther than its first by this many rounding errors.
_NEIGHBOURS, _CLEARANCE, _FAR_ABOVE = 16, 2, 64
# The length and the largest entry of a point in int16. The product of two then fits in int32.
_WHOLE_NORM, _WHOLE_ENTRY = 45_000, 32_000
# int16 must resolve with this much to spare, since what it gains is soon lost to exact searches.
_WHOLE_MARGIN = 4
# A limit is this much above the distance that sets it, so that it gets past a tie.
_PAST_TIES = 1.01


class Findings(NamedTuple):
    resolved: bool  # Whether products tell nearly all nearest neighbours from those that a list leaves out.
    resolved_whole: bool  # Whether they do so in int16, too.
    clumped: bool  # Whether neighbours are so much nearer than other points that boxes rule out most.
    neighbourhood: float  # The median squared distance to the last neighbour of a list.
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


class FloatTargets:
    """The points in `slots`, laid out as the columns of tiles.

    The `traits` of all points are their terms (lowered squared norms plus spreads), divisors and groups.
    """

    def __init__(self, products: "Products", slots: np.ndarray, traits: tuple[Any, Any, Any]) -> None:
        self.products = products
        self.slots = slots
        self.term, self.divisor, self.group = traits
        self.points = products.extended(slots, self.term)
        self.divides = bool(np.any(self.divisor != 0.5))
        self.limit: Any = None

    def bounds(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        """Lower bounds of the distances, as in a `Query`, from the points `rows` to some `columns`."""
        tile = lower_bounds(self.products.extended(rows, self.term), self.points[columns])
        if self.divides:
            tile /= self.divisor[rows, None] + self.divisor[self.slots[columns]]
        return tile

    def set_limits(self, limit: np.ndarray) -> None:
        """Give each column a limit of its own."""
        self.limit = limit if np.any(limit > -np.inf) else None

    def below(self, rows: np.ndarray, limit: np.ndarray, columns: slice) -> tuple[Any, Any, Any]:
        """The places and values of the bounds between groups that are below their row's or column's limit."""
        tile = self.bounds(rows, columns)
        row_group, column_group = self.group[rows], self.group[self.slots[columns]]
        below = tile < limit[:, None]
        if self.limit is not None:
            below |= tile < self.limit[columns]
        if np.count_nonzero(below) > thresholds.CROWDED_TILE_SHARE * below.size:
            below &= row_group[:, None] != column_group
        i, j = np.divmod(np.flatnonzero(below), tile.shape[1])
        apart = np.flatnonzero(row_group[i] != column_group[j])
        i, j = i[apart], j[apart]
        return i, j + columns.start, tile[i, j]


class Products:
    """Searches the rounded `points`, once they have been sorted into balls."""

    def __init__(self, points: np.ndarray, error: ErrorBound, tile_size: int) -> None:
        self.points = points
        self.tile_size = tile_size
        self.underflow = error.absolute**2
        #: A product is off by at most this share of |a|² + |b|², of which a third is the norms' own error.
        self.rounding = 1.5 * error.relative
        self.squares = np.vecdot(points, points)
        self.kernels: Any = None
        self.grain = 0.0  # The farthest that rounding to int16 moves a point, once the kernels do so.

    @cached_property
    def unit(self) -> float:
        """The step of the points in int16."""
        largest = max(self.points.max(), -self.points.min())
        return max(math.sqrt(self.squares.max()) / _WHOLE_NORM, float(largest) / _WHOLE_ENTRY)

    def _whole_grain(self) -> float:
        return 0.51 * self.unit * math.sqrt(self.points.shape[1])

    def round_to_whole(self) -> None:
        """Make tiles from int16, if the kernels for that repay the wait. Comes before `sort_into_balls`."""
        n, p = self.points.shape
        kernels = load_numba(__name__, self.points, operations=thresholds.SAVED_PER_WHOLE_TERM * n * n * p)
        if kernels and kernels.BEATS_BLAS and n < thresholds.NUMBA_SCREEN_ROWS:
            self.kernels = kernels
            self.grain = self._whole_grain()
            self.whole = np.zeros((n, p + p % 2), np.int16)

    def extended(self, slots: np.ndarray, term: np.ndarray | None = None) -> np.ndarray:
        """The points in `slots`, each followed by its `term` (by default, its lowered squared norm) and 1."""
        p = self.points.shape[1]
        out = np.empty((len(slots), p + 2), self.points.dtype)

        def copy(piece: slice) -> None:
            out[piece, :p] = self.points.take(slots[piece], 0)

        parallel_map(copy, spans(len(slots), self.tile_size // 4 // p), out)
        out[:, p] = self.squares[slots] * (1 - self.rounding) if term is None else term[slots]
        out[:, p + 1] = 1
        return out

    def targets(self, slots: np.ndarray, spread: Any, divisor: np.ndarray, group: np.ndarray) -> Any:
        """`FloatTargets`, or the kernel's form of them."""
        # Moving a and b by a grain each moves 2a·b by at most 2 grain (|a| + |b| + grain).
        term = self.squares * (1 - self.rounding) - self.grain * (2 * np.sqrt(self.squares) + self.grain)
        traits = term + spread, divisor, group
        if self.kernels:
            return self.kernels.WholeTargets(self.whole, self.unit, slots, traits, self.tile_size)
        return FloatTargets(self, slots, traits)

    def error(self, squares: Any, grain: float | None = None) -> Any:
        """The most that a lower bound is too low, for two points whose `squares` add up to this."""
        grain = self.grain if grain is None else grain
        return 2 * self.rounding * squares + 4 * grain * (np.sqrt(2 * squares) + grain) + self.underflow

    def probe(self) -> Findings:
        """What the distances from a few points to all the others show."""
        n = len(self.points)
        if n <= _NEIGHBOURS:
            return Findings(resolved=True, resolved_whole=False, clumped=False, neighbourhood=0, hubs=False)
        probes = _scattered(n, thresholds.PRODUCT_PROBES)
        lowered = self.squares * (1 - self.rounding)

        def look(piece: slice) -> tuple[Any, ...]:
            rows = probes[piece]
            tile = -2 * self.points[rows] @ self.points.T + lowered + lowered[rows, None]
            others = np.maximum(tile[:, :: 1 + n // thresholds.LEAST_LIMIT_SAMPLE], np.finfo(tile.dtype).tiny)
            tile[np.arange(len(rows)), rows] = np.inf
            found, last = smallest(tile, _NEIGHBOURS)
            nearness = np.mean(np.minimum(others, np.abs(last[:, None])) / others, axis=1)
            return tile.min(axis=1), last, nearness, found

        pieces = spans(len(probes), self.tile_size // n)
        first, last, nearness, found = map(np.asarray, joined_map(look, pieces, self.points))

        def resolved(grain: float) -> bool:
            error = self.error(2 * self.squares[probes], grain)
            # Neighbours that tie at a distance far above the error would do so in any precision.
            blurred = last <= np.minimum(first + _CLEARANCE * error, _FAR_ABOVE * error)
            return bool(np.mean(blurred) <= thresholds.BLURRED_SHARE)

        return Findings(
            resolved=resolved(0.0),
            resolved_whole=resolved(_WHOLE_MARGIN * self._whole_grain()),
            clumped=bool(np.mean(nearness) < thresholds.CLUMPED_RATIO),
            neighbourhood=float(np.sort(last)[len(last) // 2]),
            hubs=bool(len(set(found.ravel().tolist())) < thresholds.HUB_SHARE * min(found.size, n)),
        )

    def sort_into_balls(self) -> np.ndarray:
        """Choose pivots, each the farthest from those before. Returns the points, ball by ball."""
        n = len(self.points)
        count = min(n // thresholds.PIVOT_POINTS + 1, thresholds.MOST_PIVOTS)
        sample = self.extended(
            _scattered(n, min(thresholds.PIVOT_CHOICES * count, math.isqrt(self.tile_size)))
        )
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
        if self.kernels:
            self.whole[slots, : points.shape[1]] = np.rint(points / self.unit)
        tile = lower_bounds(self.extended(slots), self.pivots)
        self.ball[slots] = ball = tile.argmin(axis=1)
        error = self.error(squares + self.pivots[ball, -2], grain=0)
        self.radius[slots] = np.sqrt(tile[np.arange(len(slots)), ball] + 2 * error)

    def listed(self, rows: Any, found: Any) -> np.ndarray:
        """Lower bounds of the squared distances from each of `rows` to the points in its row of `found`."""
        dots = np.empty(found.shape, self.points.dtype)
        for piece in spans(len(rows), self.tile_size // 4 // (found.shape[1] * self.points.shape[1])):
            np.vecdot(self.points.take(found[piece], 0), self.points[rows[piece], None], out=dots[piece])
        return (self.squares[rows, None] + self.squares[found]) * (1 - self.rounding) - 2 * dots

    def matrix(self) -> tuple[np.ndarray, float]:
        """Lower bounds of all the squared distances, rounded down to uint16 steps; and the step."""
        n = len(self.points)
        step = 4 * float(self.squares.max()) / (2**16 - 2)
        slots = np.arange(n)
        targets = self.targets(slots, 0, np.full(n, 0.5, self.points.dtype), slots)
        out = np.empty((n, n), np.uint16)
        side = min(math.isqrt(self.tile_size), thresholds.STORED_TILE_SIDE)

        def write(place: tuple[slice, slice]) -> None:
            rows, columns = place
            bounds = targets.bounds(slots[rows], columns)
            bounds *= 1 / step
            out[rows, columns] = tile = bounds.clip(0, 2**16 - 1, out=bounds).astype(np.uint16)
            if rows != columns:
                out[columns, rows] = tile.T
            advance()

        parallel_map(write, list(itertools.combinations_with_replacement(spans(n, side), 2)), out)
        return out, step

    def search(self, query: Any, cutoff: np.ndarray) -> tuple[Any, Any]:
        """The nearest points to each row of a `Query`, up to its `cutoff`, and a floor under the others."""
        # Ranks that share out the tiles must number the points alike.
        self.pivots, self.ball, self.radius = agreed((self.pivots, self.ball, self.radius))
        search = _Search(self, query)
        search.set_limits(cutoff)
        parallel_map(search.visit, own_tasks(search.tiles()), self.points)
        search.hits.pool()
        found = search.hits.lists().take(search.homes, 0)
        return np.append(search.slots, -1)[found], search.limit[search.homes]


class _Search:
    """One query. Its points are held ball by ball, and all that follows is by position in that order."""

    def __init__(self, products: Products, query: Any) -> None:
        self.products = products
        self.length = query.length
        self.tile_size = products.tile_size
        self.slots = slots = query.among[products.ball[query.among].argsort(stable=True)]
        position = np.empty(len(products.points), np.int64)
        position[slots] = np.arange(len(slots))
        self.homes = position[query.rows]
        self.mutual = query.mutual
        self.rows = np.arange(len(slots)) if self.mutual else np.sort(self.homes)
        self.traits = query.spread, query.divisor, query.group.astype(np.int32)
        self.spread, self.divisor, self.group = (trait[slots] for trait in self.traits)
        self.targets = products.targets(slots, *self.traits)
        self.limit = np.full(len(slots), -np.inf, products.points.dtype)
        self.hits = Hits(self.limit, query.length, self.tile_size + products.points.size // 8)

    def set_limits(self, cutoff: np.ndarray) -> None:
        """Each row's limit is its distance to one of the nearest few of a sample."""
        products, m = self.products, len(self.slots)
        sample = _scattered(m, max(thresholds.LEAST_LIMIT_SAMPLE, m // thresholds.LIMIT_SAMPLE_STRIDE))
        rank = 1 + math.ceil(2 * self.length * len(sample) / m)
        targets = products.targets(self.slots[sample], *self.traits)

        def sampled(rows: np.ndarray) -> tuple[np.ndarray]:
            tile = targets.bounds(self.slots[rows], slice(0, len(sample)))
            np.copyto(tile, np.inf, where=self.group[rows, None] == self.group[sample])
            tile.partition(rank - 1, axis=1)
            error = products.error(2 * products.squares[self.slots[rows]]) / self.divisor[rows]
            return (np.minimum(tile[:, rank - 1] * _PAST_TIES + error, self.limit[rows]),)

        def share(rows: np.ndarray) -> tuple[Any, ...]:
            step = self.tile_size // 4 // max(len(sample), products.points.shape[1])
            return joined_map(lambda piece: sampled(rows[piece]), spans(len(rows), step), rows)

        self.limit[self.homes] = np.where(cutoff < np.finfo(self.limit.dtype).max, cutoff, np.inf)
        if rank < len(sample):
            (self.limit[self.homes],) = split(share, self.homes)
        self.targets.set_limits(self.limit if self.mutual else np.full_like(self.limit, -np.inf))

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

        def balls_in_reach(number: int) -> np.ndarray:
            rows = self.rows[strips[number]]
            points = products.extended(self.slots[rows])
            gap = np.sqrt(np.maximum(lower_bounds(points, pivots), 0)) * (1 - products.rounding) - radius
            bound = np.maximum(gap, 0) ** 2 + self.spread[rows, None]
            return np.any(bound < self.limit[rows, None] * (self.divisor[rows, None] + divisor), axis=0)

        (wanted,) = split(
            lambda own: [np.array(parallel_map(balls_in_reach, own, own))], np.arange(len(strips))
        )
        if self.mutual:  # A strip must also meet the balls whose own rows may reach it.
            holds = np.array([(starts < strip.stop) & (edges[1:] > strip.start) for strip in strips])
            wanted |= holds @ (wanted.T @ holds)
        tiles = []
        for strip, balls in zip(strips, wanted, strict=True):
            rows = self.rows[strip]
            width = min(self.tile_size // len(rows), thresholds.PRODUCT_TILE_COLUMNS)
            runs = edges[np.flatnonzero(np.diff(balls, prepend=False, append=False))].reshape(-1, 2)
            for first, last in np.maximum(runs, strip.start if self.mutual else 0).tolist():
                cuts = [*range(first, last, width), last]
                tiles += [(rows, slice(*pair)) for pair in itertools.pairwise(cuts)]
        return tiles

    def visit(self, place: tuple[np.ndarray, slice]) -> None:
        """Offer the entries of a tile that are below their row's limit, or their column's."""
        rows, columns = place
        row, j, values = self.targets.below(self.slots[rows], self.limit[rows], columns)
        i = rows[row]
        kept = np.flatnonzero(values < self.limit[i])
        self.hits.offer(i[kept], j[kept], values[kept])
        if self.mutual:  # Within the strip, each pair comes up both ways round.
            kept = np.flatnonzero((values < self.limit[j]) & (j > rows[-1]))
            self.hits.offer(j[kept], i[kept], values[kept])
        advance()
