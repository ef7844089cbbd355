"""Rows of a matrix of distances on the host, for the drivers that merge one pair at a time."""

import math
from typing import Any

import numpy as np

from ..._distance.search.ties import first_least
from ..._runtime.kernels import load_numba
from ..lance_williams import Rule


class Rows:
    """The distances from the clusters in `slots` to all. The portable form of the compiled matrix layout."""

    def __init__(self, rows: np.ndarray, slots: np.ndarray, size: np.ndarray, rule: Rule) -> None:
        self.rows, self.slots, self.size, self.rule = rows, slots, size, rule
        self.row = dict(zip(slots.tolist(), rows, strict=True))
        self.gone, self.half = np.zeros_like(size), rule.half(size)
        self.born = np.zeros(len(size), np.int64)  # The merge that made each cluster, counted from 1.
        self.merges = 0
        rows[np.arange(len(slots)), slots] = math.inf

    def closest(self, i: int) -> tuple[float, int, float]:
        distances = self.row[i] + self.gone
        if self.rule.ward:
            distances /= self.half + self.half[i]
        if self.born[i] < self.merges and not self.rule.reducible:
            distances[self.born > self.born[i]] = math.inf
        return first_least(distances)

    def join(self, a: int, b: int, distance: float) -> None:
        rule, size = self.rule, self.size
        share_a, share_b = rule.shares(size[a], size[b])
        merged = rule.blend(self.row[a], self.row[b], share_a, share_b)
        if rule.shrinks:
            merged -= share_a * share_b * self.row[a][b]
        self.row[a][:] = merged
        self.rows[:, a] = merged[self.slots]
        self.gone[b] = math.inf
        size[a] += size[b]
        self.born[a] = self.merges = self.merges + 1
        if rule.ward:
            self.half[a] = rule.half(size[a])


def compiled_kernels(layout: str, work: float) -> Any:
    """The CPU kernels that merge one pair at a time in this `layout`, if the job repays loading them."""
    return load_numba(f"{__package__}.sequential", np.empty(0), layout, operations=work)
