"""Numbers and their names, ready for analysis."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass
from typing import Any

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
    """Observations in rows or, if `is_matrix`, correlations or covariances.

    `labels` are the rows' names or numbers, under their heading. `like` is any array of the back end.
    `in_file` names all columns of the file. `notes` say what was skipped or assumed, and `left_out` names the
    columns that `without` took away. The `required` columns were asked for by name.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    labels: pl.Series
    in_file: list[str]
    n: int | None
    like: Array
    notes: Notes
    target: str | None
    is_matrix: bool = False
    left_out: tuple[str, ...] = ()
    required: frozenset[str] = frozenset()

    @functools.cached_property
    def x(self) -> Any:
        """`values` on the back end."""
        return from_host(self.values, self.like)

    @functools.cached_property
    def moments(self) -> Moments:
        if self.is_matrix:
            named = pl.DataFrame(self.values, schema=self.columns, orient="row")
            return Moments.from_matrix(named, n=self.n).to(self.like)
        return dataclasses.replace(moments(self.x), columns=self.columns)

    @functools.cached_property
    def column_moments(self) -> ColumnMoments:
        return column_moments(self.values)

    @property
    def variables(self) -> pl.Series:
        return pl.Series(say("Variable"), self.columns)

    def constant(self) -> list[str]:
        flags = np.diagonal(self.values) == 0 if self.is_matrix else self.column_moments.constant
        return list(itertools.compress(self.columns, flags))

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        labels = self.labels[rows]
        return dataclasses.replace(self, values=self.values[rows], labels=labels, n=len(labels))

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
        if set(self.columns) <= {*constant, self.target}:
            raise DataError("Every column is constant, so there is nothing to analyse. Check --columns.")
        if asked := names(name for name in constant if name in self.required):
            template = "Column {names} is constant, so it cannot be used. Leave it out of --columns."
            raise DataError(template, names=asked)
        self.notes.about("Left out, as constant: {names}.", constant)
        return self.without(constant)

    def require_rows(self, purpose: str) -> None:
        if self.is_matrix:
            raise DataError(
                "{purpose} needs the rows of the data, but this is a matrix of correlations or covariances. "
                "Pass the table.",
                purpose=purpose,
            )
