"""The rows of a table, listed cluster by cluster."""

import functools
from typing import Any

import numpy as np

from .._arrays.core import from_host, namespace, widen
from .._arrays.indexing import filled, positions, take
from .._arrays.types import Array
from .._distance.groups import reduce_groups
from .._distance.spaces import Points, Space
from .._errors import InputError
from .._input.host import through_numpy
from .._runtime.tiles import row_tiles
from .classifier import Classifier
from .lance_williams import Rule
from .medoids import first_least, mean_distances
from .tree import Tree
from .walks import depths
from .weights import rows_of


@through_numpy
def _means(x: Array, places: Array, owners: Array, shares: Array, medoids: Array) -> Array:
    """The weighted mean of the values in each cluster, summed as offsets from its medoid to keep digits."""
    xp, p = namespace(x), x.shape[1]
    origins = widen(take(x, medoids))
    origins = xp.where(xp.isnan(origins), 0.0, origins)
    sums, totals = xp.zeros_like(origins), xp.zeros_like(origins)
    columns = positions(p, x), filled(p, 1, origins)
    for rows in row_tiles(places, p):
        halves = widen(take(x, places[rows])) / 2 - take(origins, owners[rows]) / 2  # These cannot overflow.
        gaps = xp.isnan(halves)
        groups = owners[rows], shares[rows]
        reduce_groups(sums, xp.where(gaps, 0.0, halves), groups, columns, "add")
        reduce_groups(totals, xp.astype(~gaps, sums.dtype), groups, columns, "add")
    return origins + sums / totals + sums / totals


class Clustered:
    """The rows of `space` that are no noise, in the order of their `labels`. `table` is the whole input.

    Attributes
    ----------
    leaves, places : array of int
        The position of each member in the space, and in the table.
    owners, shares : array
        Its cluster, from 0, and its part of that cluster's weight.
    """

    def __init__(self, space: Space, table: Array, labels: np.ndarray, weights: np.ndarray | None) -> None:
        leaves = np.flatnonzero(labels != ("-1" if labels.dtype.kind == "U" else -1))
        if len(leaves) == 0:
            raise InputError("labels", "Every row has the label -1, so there is no cluster to describe.")
        clusters, owners = np.unique(labels[leaves], return_inverse=True)
        order = np.argsort(owners, stable=True)
        self.clusters = tuple(clusters.tolist())
        self.leaves, self.owners = leaves[order], owners[order]
        self.places = rows_of(space)[self.leaves]
        weights = None if weights is None else weights[self.places]
        self.sizes = np.bincount(self.owners, weights)
        self.shares = (1 if weights is None else weights) / self.sizes[self.owners]
        self.space = space.take(from_host(self.leaves, space.like))
        self.table = table
        self.n_given = space.n + (0 if space.dropped is None else len(space.dropped))

    def _placed(self, *arrays: np.ndarray) -> list[Array]:
        return [from_host(array, self.table) for array in arrays]

    def medoids(self) -> tuple[np.ndarray, np.ndarray]:
        """Which members are the medoids, and the mean distances from them."""
        distances = mean_distances(self.space, self.owners, self.shares)
        medoids = first_least(distances, self.owners)
        return medoids, functools.reduce(np.multiply, self.space.factors, distances[medoids])

    def means(self, shares: np.ndarray, medoids: np.ndarray) -> Array:
        return _means(self.table, *self._placed(self.places, self.owners, shares, self.places[medoids]))

    def halved_shares(self, tree: Tree) -> np.ndarray:
        """The shares of weighted and median linkage, which halve at each merge."""
        depth = depths(tree._whole()[0])[self.leaves]
        shares = 0.5 ** (depth - depth[first_least(depth.astype(float), self.owners)][self.owners])
        return shares / np.bincount(self.owners, shares)[self.owners]

    def _variances(self, shares: np.ndarray) -> np.ndarray:
        """Each cluster's mean squared distance from its centroid: half that between its members."""
        squares = self.space.squared()
        between = np.bincount(self.owners, shares * mean_distances(squares, self.owners, shares))
        return functools.reduce(np.multiply, 2 * squares.factors, between / 2)

    def classifier(
        self, rule: Rule | None, shares: np.ndarray, medoids: np.ndarray, metric_fields: dict[str, Any]
    ) -> Classifier:
        """What assigns new rows by the `rule`; if that is None, to the nearest medoid."""
        has_rows, k = isinstance(self.space, Points), len(self.clusters)
        factors = np.sqrt(2 / (1 + 1 / self.sizes)) if rule and rule.ward else np.ones(k)
        width = self.table.shape[1] if has_rows else self.n_given
        if rule and rule.geometric and has_rows:
            owners, weights, scales = self._placed(np.arange(k), np.ones(k), factors)
            return Classifier(self.means(shares, medoids), owners, weights, scales, width, **metric_fields)
        (variances,) = self._placed(self._variances(shares)) if rule and rule.geometric else (None,)
        kept = medoids if rule is None else slice(None)
        shares = np.ones_like(shares) if rule is None or rule.farthest else shares
        places, owners, weights, scales = self._placed(
            self.places[kept], self.owners[kept], shares[kept], factors
        )
        rows = take(self.table, places) if has_rows else places
        return Classifier(rows, owners, weights, scales, width, variances, **metric_fields)
