"""Numbers and their names, ready for analysis."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._messages import say
from .._moments.results import Moments
from .._moments.tables import column_moments, moments
from .messages import names, quoted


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
    like: Array
    in_file: list[str]
    notes: list[str]
    target: str | None = None
    n: int | None = None
    is_matrix: bool = False
    left_out: tuple[str, ...] = ()
    required: frozenset[str] = frozenset()

    @functools.cached_property
    def x(self) -> Array:
        return from_host(self.values, self.like)

    @functools.cached_property
    def moments(self) -> Moments:
        if self.is_matrix:
            named = pl.DataFrame(self.values, schema=self.columns, orient="row")
            return Moments.from_matrix(named, n=self.n).to(self.like)
        return dataclasses.replace(moments(self.x), columns=self.columns)

    def constant(self) -> list[str]:
        flags = np.diagonal(self.values) == 0 if self.is_matrix else column_moments(self.values).constant
        return [name for name, flag in zip(self.columns, flags, strict=True) if flag]

    def without(self, unwanted: list[str]) -> "Dataset":
        if not unwanted:
            return self
        kept = ~np.isin(self.columns, unwanted)
        values = self.values[np.ix_(kept, kept)] if self.is_matrix else self.values[:, kept]
        columns = tuple(name for name, keep in zip(self.columns, kept, strict=True) if keep)
        return dataclasses.replace(self, values=values, columns=columns, left_out=(*self.left_out, *unwanted))

    def varying(self) -> "Dataset":
        """Without the constant columns, which have no correlations and no z-scores."""
        constant = self.constant()
        if self.target in constant:
            raise ValueError(f"The target {quoted(self.target)} is constant. Choose a column that varies.")
        if len(constant) == len(self.columns) - (self.target is not None):
            raise ValueError("Every column is constant, so there is nothing to analyse. Check --columns.")
        if asked := [name for name in constant if name in self.required]:
            raise ValueError(
                f"Column {names(asked)} is constant, so it cannot be used. Leave it out of --columns."
            )
        if constant:
            self.notes.append(say("Left out, as constant: {names}.", names=names(constant)))
        return self.without(constant)

    def require_rows(self, purpose: str) -> None:
        if self.is_matrix:
            raise ValueError(
                f"{purpose} needs the rows of the data, but this is a matrix of correlations or "
                "covariances. Pass the table."
            )
