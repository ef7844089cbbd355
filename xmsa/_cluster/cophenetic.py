"""The heights at which leaves meet."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.core import from_host, namespace, to_host
from .._arrays.indexing import inverse_permutation, spans, take
from .._arrays.types import Array
from .._distance.condensed import condensed_index
from .._distance.spaces import Space
from .._runtime import thresholds
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size
from .walks import left_edges, totals


class Cophenetic:
    """A merge stands between neighbours in the dendrogram. Two leaves meet at the latest between them."""

    def __init__(self, merges: np.ndarray, heights: np.ndarray, sizes: np.ndarray) -> None:
        self.n = len(merges) + 1
        self.heights = heights
        edges = left_edges(merges, sizes)
        self.place = edges[: self.n]
        self.order = inverse_permutation(self.place)
        self.between = np.empty(self.n - 1, np.int64)
        self.between[edges[merges[:, 1]] - 1] = np.arange(self.n - 1)
        self.merges = merges

    def _around(self, block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The merges that join a block of places; each place's nearest in it, and the merge up to that."""
        first, last = block.start, block.stop - 1
        steps = np.triu(np.broadcast_to(np.r_[0, self.between[first:last]], (last - first + 1,) * 2), 1)
        inner = np.maximum.accumulate(steps, axis=1)
        before = np.maximum.accumulate(self.between[:first][::-1])[::-1]
        outer = np.r_[before, np.zeros(len(inner), np.int64), np.maximum.accumulate(self.between[last:])]
        return inner + inner.T, np.clip(np.arange(self.n), first, last) - first, outer

    def condensed(self) -> np.ndarray:
        n = self.n
        out = np.empty(n * (n - 1) // 2, self.heights.dtype)

        def write(block: slice) -> None:
            inner, nearest, outer = self._around(block)
            nearest, outer = nearest[self.place], outer[self.place]
            for row, i in zip(inner, self.order[block].tolist(), strict=True):
                merge = np.maximum(row.take(nearest[i + 1 :], mode="clip"), outer[i + 1 :])
                start = condensed_index(n, i, i + 1)
                self.heights.take(merge, out=out[start : start + len(merge)], mode="clip")

        parallel_map(write, spans(n, thresholds.COPHENETIC_ROWS), out)
        return out

    def from_place(self, place: int) -> np.ndarray:
        """The height at which the leaf at a `place` meets that at each place."""
        before = np.maximum.accumulate(self.between[:place][::-1])[::-1]
        return np.concat(
            [self.heights[before], [0], self.heights[np.maximum.accumulate(self.between[place:])]]
        )

    def correlation(self, space: Space, weights: np.ndarray | None) -> float:
        """The correlation of the heights with the distances in `space`; NaN if either is constant."""
        like, n = space.like, self.n
        xp = namespace(like)
        mass, copies = np.ones(n), 0.0  # The pairs within repeated rows are at 0 in both.
        if weights is not None:
            mass = weights / weights.max()
            copies = float(mass @ (np.maximum(weights - 1, 0) / weights.max())) / 2
        pairs = np.prod(totals(self.merges, mass)[self.merges], axis=1)
        count = float(pairs.sum()) + copies
        space = space.take(from_host(self.order, like))
        if not np.any(self.heights) or (np.ptp(self.heights) == 0 and not copies):
            return math.nan
        heights = self.heights.astype(np.float64) / self.heights.max()
        mean = float(pairs @ heights) / count
        heights -= mean
        mass = from_host(mass[self.order], like, like.dtype)
        placed = from_host(heights, like, like.dtype)
        places = from_host(np.arange(n), like)
        scale = 1 / (space.diameter() or 1.0)  # It keeps the squares of the distances in range.
        shift = float(xp.mean(space.tile(places[:1], slice(1, n)) * scale))

        def sums(block: slice) -> Array:
            later = slice(block.start, n)
            inner, nearest, outer = self._around(block)
            inner, nearest, outer = (from_host(part, like) for part in (inner, nearest[later], outer[later]))
            meet = take(placed, xp.maximum(take(inner, nearest, axis=1), outer))
            size = block.stop - block.start
            d = space.tile(places[block], later) * scale
            d -= shift
            d[:, :size] = xp.triu(d[:, :size], k=1)
            weighted = d if weights is None else d * mass[later] * mass[block][:, None]
            d, weighted, meet = (xp.reshape(part, (-1,)) for part in (d, weighted, meet))
            return xp.stack([xp.sum(weighted), xp.vecdot(weighted, d), xp.vecdot(weighted, meet)])

        blocks = spans(n, min(space.block_rows(), thresholds.MOST_COPHENETIC_ROWS))
        parts = xp.stack(parallel_map(sums, blocks, like))
        of_copies = copies * np.array([-shift, shift * shift, shift * mean])
        total, squares, products = (to_host(xp.sum(parts, axis=0)) + of_copies).tolist()
        spread = (squares - total * total / count) * float(pairs @ heights**2 + copies * mean**2)
        return max(-1.0, min(1.0, products / math.sqrt(spread))) if spread > 0 else math.nan


@dataclass(frozen=True, eq=False)
class TreeDistances(Space):
    """The cophenetic distances between the leaves at some `places` of a tree, on the host."""

    tree: Cophenetic
    places: np.ndarray

    @classmethod
    def of(cls, tree: Cophenetic) -> "TreeDistances":
        like = np.zeros(1)
        return cls(tree.n, like, 0.0, tile_size(like), (), tree, tree.place)

    def tile(self, rows: Any, columns: slice) -> Array:
        return np.array(
            [self.tree.from_place(place)[self.places[columns]] for place in self.places[rows]], float
        )

    def take(self, index: Any) -> "TreeDistances":
        return replace(self, n=index.shape[0], places=self.places[index])
