"""Measuring again the pairs of a table that are so close that the rounding of their rows would show."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.indexing import positions, put, where_true
from .._arrays.namespace import namespace
from .._arrays.types import Array
from .._input.host import host_view
from .._runtime.kernels import job
from .._runtime.threads import parallel_map
from .prepared import Prepared, close_limit


class Places(NamedTuple):
    """Where each of `height` rows starts in a flattened table, and the row that it is first measured to."""

    height: int
    start: Callable[[Any], Any]
    partner: Callable[[Any], Any]


class ClosePairs:
    """`inspect` each block of rows of a table, best while it is in the cache; then `correct` the table."""

    def __init__(self, prepared: Prepared, places: Places) -> None:
        self.prepared, self.places = prepared.on_host(), places
        self.xp = namespace(self.prepared.rows)
        self.involved = self.xp.zeros_like(self.prepared.error, dtype=self.xp.bool)
        self.blocks: list[slice] = []
        self.counts: list[int] = []

    def _find(self, flat: Array, rows: slice) -> tuple[Array, Array, Array] | None:
        """The places in `flat` of a block's close pairs, and their two rows."""
        xp, (_, start, partner) = self.xp, self.places
        limit = close_limit(xp.max(self.prepared.error[rows]), self.prepared.measure, flat)
        first = start(rows.start)
        block = detach(flat)[first : start(rows.stop)]
        if block.shape[0] == 0 or bool(xp.min(block) > limit):
            return None
        at = first + where_true(block <= limit)
        starts = start(positions(rows.stop - rows.start, at) + rows.start)
        i = rows.start + xp.searchsorted(starts, at, side="right") - 1
        j = partner(i) + at - start(i)
        others = where_true(i != j)
        return (at[others], i[others], j[others]) if others.shape[0] else None

    def inspect(self, table: Array, rows: slice) -> None:
        if found := self._find(self.xp.reshape(table, (-1,)), rows):
            at, i, j = found
            put(self.involved, i, True)
            put(self.involved, j, True)
            self.blocks.append(rows)
            self.counts.append(at.shape[0])

    def correct(self, table: Array) -> Array:
        """`table` with its close pairs measured again: in place, unless it has a gradient."""
        if not self.blocks or self.prepared.precise is None:
            return table
        xp, view = self.xp, host_view(table)
        flat = xp.reshape(table if view is None else view, (-1,))
        chosen = where_true(self.involved)
        precise = self.prepared.precise(chosen).on_host()
        place = xp.cumulative_sum(xp.astype(self.involved, chosen.dtype)) - 1

        def find(rows: slice) -> Any:
            return self._find(flat, rows)

        def compute(at: Array, i: Array, j: Array) -> None:
            put(flat, at, xp.astype(precise.paired(place[i], place[j]), flat.dtype, copy=False))

        if tracks_gradient(table):  # Going backward, each write costs as much as the whole table.
            flat = flat * 1
            compute(*map(xp.concat, zip(*map(find, self.blocks), strict=True)))
        else:
            with job(4 * sum(self.counts) * precise.rows.shape[1]):
                parallel_map(lambda rows: compute(*find(rows)), self.blocks, flat)
        return xp.reshape(flat, table.shape) if view is None else table
