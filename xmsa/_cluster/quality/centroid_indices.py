"""Calinski and Harabasz's index, and Davies and Bouldin's, which compare Euclidean centroids."""

import math
from dataclasses import replace

import numpy as np

from ..._arrays.core import from_host, namespace
from ..._arrays.floats import two_sum
from ..._arrays.indexing import positions, put_entries, spans, take
from ..._arrays.linalg import squared_norms
from ..._arrays.types import Array
from ..._distance.blocks import map_rows
from ..._distance.measures import Summand
from ..._distance.metrics import prepare
from ..._distance.spaces import Points
from ..._runtime.threads import joined_map
from .partition import Partition


def _euclidean_points(points: Points) -> Points:
    """The Euclidean space of the metric; if it has none, that of the rows, with the same weights."""
    measure = points.measure
    if measure.summand == Summand.SQUARE:
        return points.with_measure(replace(measure, root=True))
    if points.euclidean:
        return points
    if (w := measure.weights) is not None:
        powers = {Summand.ABSOLUTE: 1.0, Summand.LARGEST: math.inf, Summand.POWER: measure.power}
        w = (w / namespace(w).max(w)) ** (2 / powers.get(measure.summand, 2.0))
    prepared = prepare("euclidean", {"w": w}, points.x, precise=True)
    return points.with_measure(prepared.measure, prepared.rows)


class NestedCentroids:
    """The centroids of nested cuts, each as an offset from a member: so tight clusters keep their digits."""

    def __init__(self, points: Points, finest: np.ndarray, weights: np.ndarray | None) -> None:
        self.points = points = _euclidean_points(points)
        like = points.like
        self.fine = Partition(finest, like, weights)
        self.leaders = np.unique(finest, return_index=True)[1]
        self.blocks = spans(points.n, points.tile_size // 8 // points.x.shape[1])
        rows, leaders = positions(points.n, like), from_host(self.leaders[finest], like)
        (self.gaps,) = map_rows(lambda _, i, j: (self._differences(i, j),), points.x, rows, leaders)
        self.totals = self.fine.sums(self.gaps.T).T

    def _differences(self, i: Array, j: Array) -> Array:
        x, remainder = self.points.x, self.points.remainder
        gaps = take(x, i) - take(x, j)
        return gaps if remainder is None else gaps + (take(remainder, i) - take(remainder, j))

    def _distances(self, anchors: Array, offsets: Array) -> Array:
        """The distances between the rows `anchors`, each moved by its offset."""
        members = self.points.take(anchors)
        offsets = offsets if members.remainder is None else offsets + members.remainder
        x, remainder = two_sum(members.x, offsets)
        return replace(members, x=x, remainder=remainder).matrix()

    def _lengths(self, centres: Array) -> Array:
        """Each row's distance from a centre, given for each finest cluster as an offset from its leader."""
        xp = namespace(centres)
        measure = self.points.measure

        def lengths(rows: slice) -> tuple[Array]:
            gaps = self.gaps[rows, :]
            own = take(centres, self.fine.labels[rows])
            return (xp.sqrt(squared_norms(gaps - own)) if measure.plain else measure(gaps.T, own.T),)

        return joined_map(lengths, self.blocks, centres)[0]

    def indices(self, labels: np.ndarray) -> tuple[float, float]:
        """Calinski and Harabasz's index of a cut, and Davies and Bouldin's."""
        like, n = self.points.like, namespace(self.totals).sum(self.fine.sizes)
        xp = namespace(like)
        coarse = Partition(labels[self.leaders], like)
        k = coarse.k
        size = coarse.sums(self.fine.sizes[None, :])[0, :]
        anchors = from_host(np.unique(labels, return_index=True)[1], like)
        shifts = self._differences(from_host(self.leaders, like), anchors[coarse.labels])
        offsets = (coarse.sums((self.totals + shifts * self.fine.sizes[:, None]).T) / size).T
        lengths = self._lengths(take(offsets, coarse.labels) - shifts)
        apart = self._distances(anchors, offsets)

        unit = xp.maximum(xp.max(apart), xp.max(lengths))  # In it, no square overflows.
        between = xp.sum(size[:, None] * size * (apart / unit) ** 2) / (2 * n)
        within = xp.sum(self.fine.weights * (lengths / unit) ** 2)
        radius = coarse.sums(self.fine.sums(lengths[None, :]))[0, :] / size
        overlap = (radius[:, None] + radius) / apart
        put_entries(overlap, positions(k, like), positions(k, like), 0.0)
        worst = xp.max(xp.where(xp.isnan(overlap), 0.0, overlap), axis=1)
        return float(between * (n - k) / (within * (k - 1))), float(xp.mean(worst))
