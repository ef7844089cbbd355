"""What a search keeps of each row's distances: the `Nearest` few, or all `Within` a radius.

Both order them by the tie rule. Each takes distances that, times each of some `factors`, are the user's.
A rank need only settle its own `rows`: the `result` has those of all ranks.
"""

import math
import threading
from typing import Any

from ..._arrays.core import namespace
from ..._arrays.floats import item_size, quiet_overflow
from ..._arrays.indexing import empty, filled, pick, positions, put, smallest_indices, take, where_true
from ..._arrays.types import Array, Mask
from ..._runtime import memory, thresholds
from ..._runtime.memory import require_memory
from ..._runtime.ranks import has_company, joined, of_each, own_share
from .queries import Shortlist
from .ties import tie_keys

Factors = tuple[float, ...]
#: All that ties with a distance, in any precision, is within this share of it.
_PAST_TIES = 2.0**-16


def scaled_by(d: Any, factors: Factors) -> Any:
    with quiet_overflow():
        for factor in factors:
            d = d * factor
    return d


def owners(offsets: Array) -> Any:
    """For each entry of lists that start at these `offsets`, the number of its list."""
    xp = namespace(offsets)
    return xp.searchsorted(offsets, positions(int(offsets[-1]), offsets), side="right") - 1


def _farthest(like: Array) -> float:
    """A huge distance that still has a key of the tie rule, as its negative does."""
    return float(namespace(like).finfo(like.dtype).max) ** 0.95


def _keyable(floor: Array) -> Any:
    """A floor of inner products is minus infinity where nothing is known, and that has no key."""
    lowest = -_farthest(floor)
    return namespace(floor).where(floor > lowest, floor, lowest)


def _ranked(found: Array, d: Array) -> tuple[Array, Array]:
    """The lists in the order of the tie rule."""
    xp = namespace(d)
    order = xp.argsort(found, axis=1, stable=False)
    order = pick(order, xp.argsort(tie_keys(pick(d, order)), axis=1, stable=True))
    return pick(found, order), pick(d, order)


class Nearest:
    """The `k` nearest to each of `n` rows, with distances `like` the given array."""

    def __init__(self, n: int, k: int, like: Array) -> None:
        what = f"A table of {n:,} x {k:,} neighbours"
        require_memory(n * k * (16 + item_size(like)), like, what, "Lower k, or pass a part of x at a time.")
        self.k = k
        self.rows = own_share(n, like)
        self.indices = empty((n, k), self.rows)
        self.distances = empty((n, k), like)

    def first_length(self, *, screened: bool) -> int:
        """A screen needs spare candidates, so that its floor clears the last neighbour."""
        return self.k + self.k // 4 + 4 if screened else self.k

    def reach(self, factors: Factors) -> float:
        return math.inf

    def accept(self, rows: Array, shortlist: Shortlist, factors: Factors) -> Array:
        """Keep the lists of those `rows` that they settle, and return the others."""
        found, d, floor = shortlist
        if floor is None:
            self._keep(rows, found, d, factors)
            return rows[:0]
        found, d = _ranked(found, d)
        self._keep(rows, found, d, factors)
        return rows[where_true(~(tie_keys(_keyable(floor)) > tie_keys(d[:, self.k - 1])))]

    def scan(self, rows: Array, tile: Array, factors: Factors) -> None:
        """Keep what is wanted of all the distances from `rows`."""
        xp, k, m = namespace(tile), self.k, tile.shape[1]
        found = smallest_indices(tile, min(k + 1, m))
        found, d = _ranked(found, pick(tile, found))
        self._keep(rows, found, d, factors)
        if k == m or not (tied := where_true(tie_keys(d[:, k]) == tie_keys(d[:, k - 1]))).shape[0]:
            return
        tile, last = take(tile, tied), tie_keys(take(d, tied)[:, k - 1 : k])
        keys = tie_keys(tile)
        priority = xp.where(keys < last, -1, xp.where(keys == last, positions(m, tile), m))
        found = smallest_indices(priority, k)
        self._keep(rows[tied], *_ranked(found, pick(tile, found)), factors)

    def _keep(self, rows: Array, found: Array, d: Array, factors: Factors) -> None:
        put(self.indices, rows, found[:, : self.k])
        put(self.distances, rows, scaled_by(d[:, : self.k], factors))

    def result(self) -> tuple[Array, Array, None]:
        """The indices and the distances."""
        if has_company():
            rows, found, d = joined(self.rows, take(self.indices, self.rows), take(self.distances, self.rows))
            self._keep(rows, found, d, factors=())
        return self.indices, self.distances, None


class Within:
    """All that is no farther than `radius` from each of `n` rows, or ties with it."""

    def __init__(self, n: int, radius: float, like: Array) -> None:
        self.radius = radius
        self.like = like
        self.rows = own_share(n, like)
        self.counts = filled(n, 0, self.rows)
        self.parts: list[tuple[Array, Array, Array, Array]] = []  # Rows, their edges, indices, distances.
        self.total = 0
        self.lock = threading.Lock()

    def first_length(self, *, screened: bool) -> int:
        return thresholds.FIRST_LIST

    def _radius(self, factors: Factors) -> float:
        radius = scaled_by(self.radius, tuple(1 / factor for factor in factors))
        most = _farthest(self.like)
        return max(-most, min(radius, most))

    def reach(self, factors: Factors) -> float:
        """Nothing beyond this is wanted."""
        radius = self._radius(factors)
        return radius + abs(radius) * _PAST_TIES

    def _is_within(self, d: Array, factors: Factors) -> Mask:
        return tie_keys(d) <= tie_keys(filled(1, self._radius(factors), d))

    def _bytes(self, pairs: float) -> float:
        """What so many more pairs need. The result is a copy of them, and of those that are held."""
        return (2 * pairs + self.total) * (8 + item_size(self.like))

    def has_room(self, pairs: int) -> bool:
        return (size := self._bytes(pairs)) <= thresholds.ALWAYS_FITS or size <= memory.free_memory(self.like)

    def require_room(self, pairs: float) -> None:
        """Refuse so many more `pairs`, unless they fit."""
        what = f"Listing about {round(self.total + pairs):,} pairs within radius={self.radius:g}"
        remedy = "Lower the radius, ask for the k nearest, or pass a part of x at a time."
        require_memory(self._bytes(pairs), self.like, what, remedy)

    def accept(self, rows: Array, shortlist: Shortlist, factors: Factors) -> Array:
        """Keep the lists of those `rows` that they settle, and return the others."""
        found, d, floor = shortlist
        if floor is None:
            floor = d[:, -1]
        else:
            found, d = _ranked(found, d)
        unsettled = self._is_within(_keyable(floor), factors)
        i, j = namespace(d).nonzero(self._is_within(d, factors) & ~unsettled[:, None])
        self._keep(rows, i, found[i, j], d[i, j], factors)
        return rows[where_true(unsettled)]

    def scan(self, rows: Array, tile: Array, factors: Factors) -> None:
        """Keep what is wanted of all the distances from `rows`."""
        xp, m = namespace(tile), tile.shape[1]
        tile = xp.reshape(tile, (-1,))
        at = where_true(tile <= self.reach(factors))
        at = at[where_true(self._is_within(tile[at], factors))]
        at = at[xp.argsort(tie_keys(tile[at]), stable=True)]
        at = at[xp.argsort(at // m, stable=True)]
        self._keep(rows, at // m, at % m, tile[at], factors)

    def _keep(self, rows: Array, i: Array, found: Array, d: Array, factors: Factors) -> None:
        """The pairs belong to ``rows[i]``, where `i` rises."""
        edges = namespace(i).searchsorted(i, positions(rows.shape[0] + 1, i))
        put(self.counts, rows, edges[1:] - edges[:-1])
        with self.lock:
            self.parts.append((rows, edges, found, scaled_by(d, factors)))
            self.total += i.shape[0]
            self.require_room(0)

    def result(self) -> tuple[Array, Array, Array]:
        """The indices and the distances, row after row, and where each row starts."""
        if has_company():
            self._pool()
        return self._in_row_order()

    def _pool(self) -> None:
        """Hold the pairs of all ranks, as one part."""
        self.require_room(sum(of_each(self.total)) - self.total)
        found, d = joined(*self._in_row_order()[:2])
        rows, counts = joined(self.rows, self.counts[self.rows])
        put(self.counts, rows, counts)
        self.parts = [(rows, namespace(rows).cumulative_sum(counts, include_initial=True), found, d)]
        self.total = found.shape[0]

    def _in_row_order(self) -> tuple[Array, Array, Array]:
        xp = namespace(self.like)
        offsets = xp.cumulative_sum(self.counts, include_initial=True)
        indices, distances = empty((self.total,), offsets), empty((self.total,), self.like)
        while self.parts:
            rows, edges, found, d = self.parts.pop()
            places = positions(found.shape[0], rows) + (offsets[rows] - edges[:-1])[owners(edges)]
            put(indices, places, found)
            put(distances, places, d)
        return indices, distances, offsets


Selection = Nearest | Within
