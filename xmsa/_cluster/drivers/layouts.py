"""Clusters on the host, laid out for the drivers that merge one pair at a time.

A layout has two methods. ``closest(i)`` gives the tie key, the slot and the distance of the nearest cluster;
under a rule that is not reducible, it leaves out those younger than `i`. ``join(a, b)`` merges `b` into `a`.
"""

import math
from typing import Any, Literal

import numpy as np

from ..._arrays.linalg import squared_norms
from ..._distance.search.ties import first_minimum, first_minimum_of_row
from ..._runtime import thresholds
from ..._runtime.kernels import load_numba
from ..._runtime.threads import joined_map
from ..._runtime.tiles import row_tiles
from ..lance_williams import Rule, divisor, pooled_spread, shares, updated


def layout_kernels(layout: Literal["matrix", "centroids"], entries: float) -> Any:
    """The compiled layouts, if merging so many `entries` of a matrix in this one repays the wait for them."""
    return load_numba(__name__, np.empty(0), layout, operations=thresholds.SAVED_PER_LAYOUT_ENTRY * entries)


class _Layout:
    """`distances` and `unite` are left to each kind."""

    distances: Any
    unite: Any

    def __init__(self, rule: Rule, size: np.ndarray) -> None:
        self.rule = rule
        self.size = size
        self.divisor = divisor(rule, size)
        self.dead = np.zeros_like(size)  # Infinite for a cluster that has been merged away.
        self.born = np.zeros(len(size), np.int64)  # The merge that made each cluster, counted from 1.
        self.merges = 0

    def closest(self, i: int) -> tuple[float, int, float]:
        distances = self.distances(i) + self.dead
        if self.rule.ward:
            distances /= self.divisor + self.divisor[i]
        if not self.rule.reducible and self.born[i] < self.merges:
            distances[self.born > self.born[i]] = math.inf
        return first_minimum_of_row(distances)

    def join(self, a: int, b: int) -> None:
        self.unite(a, b, *shares(self.rule, self.size.item(a), self.size.item(b)))
        self.dead[b] = math.inf
        self.size[a] += self.size[b]
        self.divisor[a] = divisor(self.rule, self.size.item(a))
        self.born[a] = self.merges = self.merges + 1


class MatrixLayout(_Layout):
    """The `rows` of the matrix for the clusters in `slots`. Only those may search or merge."""

    def __init__(self, rule: Rule, size: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
        super().__init__(rule, size)
        self.rows = rows
        self.slots = slots
        self.distances = dict(zip(slots.tolist(), rows, strict=True)).get
        rows[np.arange(len(slots)), slots] = math.inf

    def unite(self, a: int, b: int, share_a: float, share_b: float) -> None:
        row = self.distances(a)
        row[:] = merged = updated(self.rule, row, self.distances(b), share_a, share_b, row.item(b))
        self.rows[:, a] = merged[self.slots]

    def survey(self) -> tuple[Any, ...]:
        """The nearest cluster to each, and its distance."""

        def search(part: slice) -> tuple[Any, Any]:
            tile = self.rows[part]
            return first_minimum(tile / (self.divisor[part, None] + self.divisor) if self.rule.ward else tile)

        return joined_map(search, row_tiles(self.rows), self.rows)


class CentroidLayout(_Layout):
    """The arrays of `Centroids`."""

    def __init__(self, rule: Rule, size: np.ndarray, anchors: Any, offsets: Any, spread: Any) -> None:
        super().__init__(rule, size)
        self.anchors = anchors
        self.offsets = offsets
        self.spread = spread

    def _gaps(self, i: int, others: Any) -> np.ndarray:
        return (self.anchors[others] - self.anchors[i]) + (self.offsets[others] - self.offsets[i])

    def distances(self, i: int) -> np.ndarray:
        squares = squared_norms(self._gaps(i, slice(None))) + (self.spread + self.spread[i])
        squares[i] = math.inf
        return squares

    def unite(self, a: int, b: int, share_a: float, share_b: float) -> None:
        gap = self._gaps(a, b)
        self.offsets[a] += share_b * gap
        if not self.rule.geometric:
            self.spread[a] = pooled_spread(self.spread[a], self.spread[b], share_a, share_b, gap @ gap)

    def survey(self) -> tuple[Any, ...]:
        """The nearest cluster to each, and its distance."""
        _, partner, gap = zip(*map(self.closest, range(len(self.size))), strict=True)
        return np.array(partner), np.array(gap)
