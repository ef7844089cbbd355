"""What the drivers need from a source of distances between clusters."""

import math
from collections.abc import Callable

import numpy as np

from ..._arrays.indexing import positions, put, put_entries, spans
from ..._arrays.namespace import namespace
from ..._arrays.transfer import to_host
from ..._arrays.types import Array
from ..._distance.search.ties import first_minimum
from ..._runtime.threads import joined_map
from ..lance_williams import Rule


def host_floats(x: Array) -> np.ndarray:
    return to_host(x).astype(float, copy=False)


class Source:
    """Clusters in numbered slots, in the order of their first rows. A merged cluster keeps the lower slot.

    Attributes
    ----------
    first_row : array of int
        The first row of the user's data in each slot's cluster.
    size : array of float
    live : array of int
        The slots, rising, of the clusters that may still merge. The driver keeps it up to date.
    """

    def __init__(self, rule: Rule, first_row: Array, size: Array, work: float, tile_size: int) -> None:
        self.rule, self.first_row, self.size, self.work, self.tile_size = (
            rule,
            first_row,
            size,
            work,
            tile_size,
        )
        self.xp, self.live = namespace(size), positions(size.shape[0], size)

    def _rows(self) -> Callable[[Array], Array]:
        """A function from slots to their distances to all live clusters, good until the next merge."""
        raise NotImplementedError

    def _block_rows(self) -> int:
        return max(1, self.tile_size // self.live.shape[0])

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        """The nearest other cluster to each of `slots`, by the tie rule, and its distance."""
        rows_of, own = self._rows(), self.xp.searchsorted(self.live, slots)

        def search(piece: slice) -> tuple[Array, Array]:
            tile = rows_of(slots[piece])
            put_entries(tile, positions(tile.shape[0], tile), own[piece], math.inf)
            return first_minimum(tile)

        column, distance = joined_map(search, spans(slots.shape[0], self._block_rows()), self.size)
        return self.live[column], distance

    def merge(self, a: Array, b: Array, distance: Array) -> None:
        """Merge each of `b` into the lower slot `a`, from which it is at `distance`."""
        size_a, size_b = self.size[a], self.size[b]
        self._merge(a, b, distance, *self.rule.shares(size_a, size_b))
        put(self.size, a, size_a + size_b)

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        raise NotImplementedError

    def matrix(self) -> Array:
        """The distances between the live clusters, before Ward's weighing, as a new square matrix."""
        raise NotImplementedError
