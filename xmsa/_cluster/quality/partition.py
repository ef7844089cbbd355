"""Sums by cluster."""

import numpy as np

from ..._arrays.core import from_host, namespace
from ..._arrays.indexing import filled, positions
from ..._arrays.linalg import matmul
from ..._arrays.types import Array
from ..._distance.groups import reduce_groups
from ..._runtime import thresholds


class Partition:
    """Labels from 0 to ``k - 1``, for summing the columns of tiles by cluster, with any `weights`."""

    def __init__(self, labels: np.ndarray, like: Array, weights: np.ndarray | None = None) -> None:
        self.k = int(labels.max()) + 1
        self.labels = from_host(labels, like)
        self.weights = (
            filled(len(labels), 1, like) if weights is None else from_host(weights, like, like.dtype)
        )
        self.sizes = from_host(np.bincount(labels, weights), like, like.dtype)
        self.indicators = None
        if self.k <= thresholds.INDICATOR_CLUSTERS:
            members = self.labels[:, None] == positions(self.k, like)
            self.indicators = namespace(like).where(members, self.weights[:, None], 0.0)

    def add(self, out: Array, tile: Array, columns: slice) -> None:
        if self.indicators is not None:
            out += matmul(tile, self.indicators[columns, :])
        else:
            rows = positions(tile.shape[0], tile), filled(tile.shape[0], 1, tile)
            reduce_groups(out, tile, rows, (self.labels[columns], self.weights[columns]), "add")

    def sums(self, tile: Array) -> Array:
        out = filled((tile.shape[0], self.k), 0, tile)
        self.add(out, tile, slice(0, tile.shape[1]))
        return out
