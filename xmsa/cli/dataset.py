"""Numbers and their names, ready for analysis."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from .. import Moments, moments
from .._arrays.core import from_host
from .._arrays.types import Array
from .._messages import say
from .._moments.results import ColumnMoments
from .._moments.tables import column_moments
from .messages import DataError, Notes, names, quoted


@dataclass(frozen=True)
class Dataset:
    """Observations in rows or, if `is_matrix`, correlations or covariances."""

    #: The `target`, if there is one, is the last column, and is NaN in the rows to be predicted.
    values: np.ndarray
    columns: tuple[str, ...]
    #: The one way to name rows: their labels, or their numbers in the table as it was read.
    labels: pl.Series
    #: The names of all columns of the file.
    in_file: list[str]
    n: int | None
    #: Any array of the back end.
    like: Array
    notes: Notes
    target: str | None
    is_matrix: bool = False
    #: The columns that `without` took away.
    left_out: tuple[str, ...] = ()
    #: The columns that were asked for by name.
    required: frozenset[str] = frozenset()
    #: For the library's argument. Only with "pairwise" do columns other than the target have gaps.
    missing: Literal["raise", "pairwise"] = "raise"
    #: The labels of the rows that were left out for their gaps.
    dropped: tuple[str | int, ...] = ()
    #: Columns of text with few levels, for regressions and Gower's distance. A gap is null.
    categories: tuple[pl.Series, ...] = ()
    #: The columns of --group, --by and --cluster-by, as text with no gaps.
    group: pl.Series | None = None
    by: pl.Series | None = None
    error_groups: pl.Series | None = None
    #: In a panel, what each row is about: its label without the period.
    entities: pl.Series | None = None
    #: What stands above the table: its title, a line with the unit of all of it, and each column's unit.
    title: str | None = None
    unit_line: str | None = None
    units: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def x(self) -> Any:
        """`values` on the back end."""
        return from_host(self.values, self.like)

    @functools.cached_property
    def moments(self) -> Moments:
        if self.is_matrix:
            named = pl.DataFrame(self.values, schema=self.columns, orient="row")
            return Moments.from_matrix(named, n=self.n).to(self.like)
        found = moments(self.x, missing=self.missing if self.target is None else "pairwise")
        return dataclasses.replace(found, columns=self.columns)

    @functools.cached_property
    def column_moments(self) -> ColumnMoments:
        """Of the values that each column has."""
        return column_moments(self.values, missing="pairwise")

    @property
    def frame(self) -> pl.DataFrame:
        """The numbers and the categories, in the order of the file. Gaps are null."""
        numbers = pl.DataFrame(self.values, schema=self.columns, orient="row").fill_nan(None)
        # As levels, years then read 2020 and not 2020.0.
        is_whole = ((self.values == self.values.round()) & (np.abs(self.values) < 2**31)).all(axis=0)
        numbers = numbers.with_columns(pl.nth(np.flatnonzero(is_whole).tolist()).cast(pl.Int64))
        frame = numbers.hstack(list(self.categories))
        return frame[:, sorted(frame.columns, key=self.in_file.index)]

    @property
    def variables(self) -> pl.Series:
        return pl.Series(say("Variable"), self.columns)

    def constant(self) -> list[str]:
        flags = np.diagonal(self.values) == 0 if self.is_matrix else self.column_moments.constant
        return list(itertools.compress(self.columns, flags))

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        """The rows at these positions."""
        keys = {name: getattr(self, name) for name in ("labels", "group", "by", "error_groups", "entities")}
        taken: dict[str, Any] = {name: None if key is None else key[rows] for name, key in keys.items()}
        values = self.values[rows]
        categories = tuple(column[rows] for column in self.categories)
        return dataclasses.replace(self, values=values, n=len(values), categories=categories, **taken)

    def complete(self) -> "Dataset":
        """Without the rows that have a gap in a category, or in a column other than the target."""
        incomplete = np.isnan(self.values[:, [name != self.target for name in self.columns]]).any(axis=1)
        for column in self.categories:
            incomplete |= column.is_null().to_numpy()
        dropped = (*self.dropped, *self.labels.filter(incomplete))
        kept = self.take(np.flatnonzero(~incomplete)) if incomplete.any() else self
        return dataclasses.replace(kept, missing="raise", dropped=dropped)

    def periods(self) -> Iterator[tuple[str, "Dataset"]]:
        """Each value of `by`, in order, with its rows, which go by their `entities`."""
        if self.by is None:
            return
        periods = self.by.unique(maintain_order=True)
        if not (numbers := periods.str.extract(r"^(\d+)\D*$").cast(pl.Float64)).has_nulls():
            periods = periods[numbers.arg_sort()]
        for period in periods:
            part = self.take((self.by == period).arg_true().to_numpy())
            labels = part.labels if part.entities is None else part.entities
            yield period, dataclasses.replace(part, labels=labels, by=None)

    def without(self, unwanted: list[str]) -> "Dataset":
        if not unwanted:
            return self
        kept = ~np.isin(self.columns, unwanted)
        values = self.values[np.ix_(kept, kept)] if self.is_matrix else self.values[:, kept]
        columns = tuple(itertools.compress(self.columns, kept))
        return dataclasses.replace(self, values=values, columns=columns, left_out=(*self.left_out, *unwanted))

    def varying(self) -> "Dataset":
        """Without the constant columns, which have no correlations and no z-scores."""
        constant = self.constant()
        if self.target in constant:
            template = "The target {name} is constant. Choose a column that varies."
            raise DataError(template, name=quoted(self.target))
        if set(self.columns) <= {*constant, self.target} and not (self.target and self.categories):
            raise DataError("Every column is constant, so there is nothing to analyse. Check --columns.")
        if asked := names(name for name in constant if name in self.required):
            template = "Column {names} is constant, so it cannot be used. Leave it out of --columns."
            raise DataError(template, names=asked)
        self.notes.about("Left out, as constant: {names}.", constant, client=True)
        return self.without(constant)

    def require_rows(self, purpose: str) -> None:
        if self.is_matrix:
            raise DataError(
                "{purpose} needs the rows of the data, but this is a matrix of correlations or covariances. "
                "Pass the table.",
                purpose=purpose,
            )
