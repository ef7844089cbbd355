"""The least and greatest value of each column, as a summary that can be added."""

import dataclasses
import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._arrays.core import from_host, namespace
from .._arrays.floats import precision_of, quiet_overflow
from .._arrays.types import Array, ArrayT
from .._input.batches import Batch, addable, joint_dropped, reduce_batches
from .._input.frames import in_pieces
from .._input.missing import Missing
from .._input.types import Names
from .._results.base import Result
from .._results.summary import Summary, Table
from .floats import constant_columns, eps_of, indistinct
from .reductions import extremes


@dataclass(frozen=True, eq=False, repr=False)
class Extremes(Result[ArrayT]):
    """The `low` and `high` ends of the columns of `n` rows. ``a + b`` gives those of the rows of both.

    A column with no value has `low` above `high`. `dropped` is as for `Moments`.
    """

    n: int
    low: ArrayT
    high: ArrayT
    columns: Names | None
    dropped: ArrayT | None = None

    def _of_input(self, dropped: np.ndarray | None, length: int) -> Self:
        return self if dropped is None else dataclasses.replace(self, dropped=from_host(dropped, self.low))

    def _ranges(self) -> Array:
        """They are 0 where a column varies only by rounding."""
        xp = namespace(self.low)
        with quiet_overflow():
            return xp.where(indistinct(self.low, self.high, eps_of(self.low)), 0.0, self.high - self.low)

    @property
    def constant(self) -> Any:
        return constant_columns(self._ranges(), precision_of(self.low))

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Extremes):
            return NotImplemented
        xp = namespace(self.low)
        low, high = other.low, other.high
        if (order := addable(self.low, self.columns, low, other.columns)) is not None:
            low, high = (xp.take(end, from_host(order, end)) for end in (low, high))
        low, high = xp.minimum(self.low, low), xp.maximum(self.high, high)
        length = self.n + (0 if self.dropped is None else self.dropped.shape[0])
        dropped = joint_dropped(self.dropped, length, other.dropped)
        return type(self)(self.n + other.n, low, high, self.columns or other.columns, dropped)

    def summary(self) -> Summary:
        """The result as text, which a notebook shows as tables."""
        labels = self.columns or range(self.low.shape[0])
        table = Table("", {"Column": labels, "Least": self.low, "Greatest": self.high})
        return Summary(f"Extremes of {self.n} rows", [table])


def _measure(batch: Batch) -> Extremes:
    low, high = extremes(batch.x)
    batch.require_finite(namespace(low).concat([low, high]))
    return Extremes(batch.x.shape[0], low, high, batch.columns)


def present_extremes(batch: Batch) -> list[Array]:
    """The `extremes` of the values that are there, none of which may be infinite."""
    xp = namespace(batch.x)
    low, high = extremes(batch.x, gaps=True)
    if bool(xp.any((low == -xp.inf) | (high == xp.inf))):
        dataclasses.replace(batch, x=xp.where(xp.isnan(batch.x), 0.0, batch.x)).require_finite()
    return [low, high]


def _measure_present(batch: Batch) -> Extremes:
    low, high = present_extremes(batch)
    return Extremes(batch.x.shape[0], low, high, batch.columns)


def column_extremes(x: Any, *, missing: Missing = "raise") -> Extremes:
    """The `Extremes` of anything that `reduce_batches` can walk."""
    if isinstance(x, Extremes):
        return x
    return reduce_batches(
        in_pieces(x),
        _measure,
        operator.add,
        missing=missing,
        finds_gaps=True,
        of_gaps=_measure_present,
        record=Extremes._of_input,
    )
