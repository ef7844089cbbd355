"""The least and greatest value of each column, as a summary that can be added."""

import operator
from dataclasses import dataclass
from typing import Any, Self

from .._arrays.core import from_host, namespace
from .._arrays.floats import precision_of, quiet_overflow
from .._arrays.types import ArrayT
from .._input.batches import Batch, addable, reduce_batches
from .._input.frames import in_pieces
from .._input.types import Names
from .._results.base import Result
from .._results.summary import Summary, Table
from .floats import constant_columns, eps_of, indistinct
from .reductions import extremes


@dataclass(frozen=True, eq=False, repr=False)
class Extremes(Result[ArrayT]):
    """The `low` and `high` ends of the columns of `n` rows. ``a + b`` gives those of the rows of both."""

    n: int
    low: ArrayT
    high: ArrayT
    columns: Names | None

    @property
    def constant(self) -> Any:
        xp = namespace(self.low)
        with quiet_overflow():
            ranges = xp.where(indistinct(self.low, self.high, eps_of(self.low)), 0.0, self.high - self.low)
        return constant_columns(ranges, precision_of(self.low))

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Extremes):
            return NotImplemented
        xp = namespace(self.low)
        low, high = other.low, other.high
        if (order := addable(self.low, self.columns, low, other.columns)) is not None:
            low, high = (xp.take(end, from_host(order, end)) for end in (low, high))
        low, high = xp.minimum(self.low, low), xp.maximum(self.high, high)
        return type(self)(self.n + other.n, low, high, self.columns or other.columns)

    def summary(self) -> Summary:
        """The result as text, which a notebook shows as tables."""
        labels = self.columns or range(self.low.shape[0])
        table = Table("", {"Column": labels, "Least": self.low, "Greatest": self.high})
        return Summary(f"Extremes of {self.n} rows", [table])


def _measure(batch: Batch) -> Extremes:
    low, high = extremes(batch.x)
    batch.require_finite(namespace(low).concat([low, high]))
    return Extremes(batch.x.shape[0], low, high, batch.columns)


def column_extremes(x: Any) -> Extremes:
    """The `Extremes` of anything that `reduce_batches` can walk."""
    return x if isinstance(x, Extremes) else reduce_batches(in_pieces(x), _measure, operator.add)
