"""What the drivers need from a source of distances between clusters."""

import math
from collections.abc import Callable
from typing import ClassVar

from ..._arrays.core import namespace
from ..._arrays.indexing import empty, positions, put, put_entries, spans
from ..._arrays.types import Array
from ..._distance.search.ties import first_minimum
from ..._distance.spaces import Space
from ..._runtime.ranks import split, write_rows
from ..._runtime.threads import joined_map
from ..lance_williams import divisor, shares
from ..plan import Plan, SourceName


class DistanceSource:
    """Clusters in numbered slots, in the order of their first rows. A merged cluster keeps the lower slot.

    Attributes
    ----------
    first_row : array of int
        The first row of the user's data in each slot's cluster.
    size : array of float
    live : array of int
        The slots, rising, of the clusters that may still merge. The driver keeps it up to date...
    gap : array of float
        ...and this lower bound on each slot's distance to its neighbour.
    """

    name: ClassVar[SourceName]
    #: The effort that rounds must repay, in pairs of points of a tile.
    measured = 0

    def __init__(self, space: Space, plan: Plan, first_row: Array, size: Array) -> None:
        self.space = space
        self.plan = plan
        self.rule = plan.rule
        self.few_clusters = plan.few_clusters  # Rounds hand over at so many.
        self.first_row = first_row
        self.size = size
        self.xp = namespace(size)
        self.live = positions(size.shape[0], size)
        self.gap = self.xp.zeros_like(size)

    def _measurer(self) -> Callable[[Array], Array]:
        """A function that gives `rows`, good until the next merge."""
        raise NotImplementedError

    def _merge(self, a: Array, b: Array, distance: Array, share_a: Array, share_b: Array) -> None:
        raise NotImplementedError

    def rows(self, slots: Array, step: int) -> Array:
        """The distances from `slots` to all live clusters, before Ward's division, `step` rows at a time."""
        out = empty((slots.shape[0], self.live.shape[0]), self.size)
        rows_of = self._measurer()

        def write(block: slice) -> None:
            out[block, :] = rows_of(slots[block])

        write_rows(write, spans(slots.shape[0], step), out)
        return out

    def matrix(self) -> Array:
        """The `rows` of all the live clusters."""
        return self.rows(self.live, self.plan.tile_size // self.live.shape[0])

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        """The nearest other cluster to each of `slots`, by the tie rule, and its distance."""
        return split(self._nearest_of_all, slots)

    def _nearest_of_all(self, slots: Array) -> tuple[Array, Array]:
        """`nearest`, by measuring every live cluster."""
        rows_of = self._measurer()
        own = self.xp.searchsorted(self.live, slots)

        def search(piece: slice) -> tuple[Array, Array]:
            tile = rows_of(slots[piece])
            if self.rule.ward:
                divisors = divisor(self.rule, self.size[self.live])
                tile /= divisors[own[piece]][:, None] + divisors
            put_entries(tile, positions(tile.shape[0], tile), own[piece], math.inf)
            return first_minimum(tile)

        pieces = spans(slots.shape[0], self.plan.tile_size // self.live.shape[0])
        column, distance = joined_map(search, pieces, self.size)
        return self.live[column], distance

    def first_rows(self, a: Array, b: Array) -> tuple[Array, Array]:
        """The lower and the higher first row of each pair of clusters, where `a` has the lower slots."""
        return self.first_row[a], self.first_row[b]

    def merge(self, a: Array, b: Array, distance: Array) -> None:
        """Merge each of `b` into the lower slot `a`, from which it is at `distance`."""
        size_a, size_b = self.size[a], self.size[b]
        self._merge(a, b, distance, *shares(self.rule, size_a, size_b))
        put(self.size, a, size_a + size_b)
