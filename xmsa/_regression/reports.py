"""The tables that a regression gives besides its coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays.core import to_host
from .._arrays.types import Array, ArrayT
from .._input.types import Names
from .._results.base import Result
from .._results.summary import Summary, Table

#: A summary shows this many responses in full.
MOST_RESPONSES = 6


def cells(values: Any) -> list[float | None]:
    """Numbers for a table, with blanks for NaN."""
    return [None if value != value else value for value in np.asarray(values, dtype=float).tolist()]


def _by_response(arrays: Mapping[str, Array], responses: Names) -> list[tuple[Any, dict[str, np.ndarray]]]:
    """Each response's name and its part of `arrays`, which have an axis for the responses unless shared."""
    host = {name: to_host(values) for name, values in arrays.items()}
    return [
        (response, {name: a if a.ndim == 1 else a[:, j] for name, a in host.items()})
        for j, response in enumerate(responses[:MOST_RESPONSES])
    ]


def long_table(heading: str, labels: Sequence[Any], arrays: Mapping[str, Array], responses: Names) -> Table:
    """The `arrays` with a row for each label; with several responses, for each response in turn."""
    columns: dict[str, Any] = {heading: list(labels) * len(responses)}
    if len(responses) > 1:
        columns["Response"] = [response for response in responses for _ in labels]
    for name, values in arrays.items():
        host = to_host(values)
        columns[name] = np.tile(host, len(responses)) if host.ndim == 1 else host.T.ravel()
    return Table("", columns)


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest(Result[ArrayT]):
    """An F test of a linear hypothesis. With m responses, there is one for each.

    Attributes
    ----------
    fvalue : array () or (m,)
        Wald's statistic over `df`. NaN if a robust covariance has too low a rank to test so much.
    pvalue : array () or (m,)
    df : int
        The number of restrictions.
    df_resid : float
        The degrees of freedom of the denominator: the fit's `df_inference`.
    responses : tuple
        The names of the responses.
    """

    fvalue: ArrayT
    pvalue: ArrayT
    df: int
    df_resid: float
    responses: Names = field(repr=False)

    def summary(self) -> Summary:
        """The test as text, which a notebook shows as a table."""
        m = len(self.responses)
        fvalues, pvalues = (to_host(values).reshape(m) for values in (self.fvalue, self.pvalue))
        columns = {"Response": self.responses, "F": fvalues, "df": [self.df] * m}
        table = Table("", columns | {"Denominator df": [self.df_resid] * m, "p": pvalues})
        return Summary(f"Wald test of {self.df} restriction(s)", [table])


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Result[ArrayT]):
    """An analysis of variance, with one row for each source. Cells that have no meaning are NaN.

    Attributes
    ----------
    sources : tuple
        ``"Regression"``, or each term in turn; then ``"Residual"`` and ``"Total"``. From `term_tests`, the
        terms alone.
    df : tuple
        Their degrees of freedom.
    sum_squares : array (sources,) or (sources, m)
    mean_squares : array
        The sums of squares over their degrees of freedom.
    fvalues : array
        Each mean square over that of the residuals; after `robust`, Wald's F.
    pvalues : array
        The upper tails of the F distribution.
    responses : tuple
        The names of the responses.
    """

    sources: Names
    df: tuple[float, ...]
    sum_squares: ArrayT
    mean_squares: ArrayT
    fvalues: ArrayT
    pvalues: ArrayT
    responses: Names = field(repr=False)

    def _arrays(self) -> dict[str, Any]:
        arrays = {"Sum of squares": self.sum_squares, "Mean square": self.mean_squares}
        return arrays | {"F": self.fvalues, "p": self.pvalues}

    def _main_table(self) -> Table:
        return long_table("Source", self.sources, {"df": np.array(self.df)} | self._arrays(), self.responses)

    def tables(self) -> list[Table]:
        """A table for each of the first few responses."""
        sources = {"Source": self.sources, "df": self.df}
        return [
            Table(f"Analysis of variance of {response}", sources | {k: cells(a) for k, a in columns.items()})
            for response, columns in _by_response(self._arrays(), self.responses)
        ]

    def summary(self) -> Summary:
        """The table as text, which a notebook shows as HTML."""
        return Summary("ANOVA", self.tables())


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Result[ArrayT]):
    r"""How each row fits, and how much it moves the fit. Shapes are (n,), or (n, m) for several responses.

    The rows are those of the input. One that the fit dropped has NaN throughout.

    Attributes
    ----------
    fitted : array
        The predictions.
    residuals : array
        $e_i = y_i - \hat y_i$, without weights.
    leverage : array (n,)
        The diagonal $h_i$ of the hat matrix.
    standardized_residuals : array
        $t_i = e_i \sqrt{w_i} / (s \sqrt{1 - h_i})$, as R's ``rstandard``. NaN where the leverage is 1.
    studentized_residuals : array
        The same, with the error variance estimated from the other rows (R's ``rstudent``).
    cooks_distance : array
        $t_i^2 h_i / (r (1 - h_i))$ for a fit of rank $r$.
    rows : tuple or None
        The index of a pandas frame.
    responses : tuple
        The names of the responses.

    References
    ----------
    Cook, R. D. and Weisberg, S. (1982). *Residuals and Influence in Regression*. Chapman and Hall.
    """

    fitted: ArrayT
    residuals: ArrayT
    leverage: ArrayT
    standardized_residuals: ArrayT
    studentized_residuals: ArrayT
    cooks_distance: ArrayT
    rows: Names | None = field(repr=False)
    responses: Names = field(repr=False)

    def _arrays(self) -> dict[str, Any]:
        return {
            "Fitted": self.fitted,
            "Residual": self.residuals,
            "Studentized": self.studentized_residuals,
            "Leverage": self.leverage,
            "Cook's distance": self.cooks_distance,
        }

    def _main_table(self) -> Table:
        arrays = self._arrays() | {"Standardized": self.standardized_residuals}
        return long_table("Row", self.rows or range(self.leverage.shape[0]), arrays, self.responses)

    def summary(self) -> Summary:
        """The ten most influential rows, as text that a notebook shows as tables."""
        tables = []
        for response, columns in _by_response(self._arrays(), self.responses):
            influence = np.where(columns["Leverage"] == 1, np.inf, columns["Cook's distance"])
            worst = np.argsort(-influence, stable=True)[:10].tolist()
            labels = worst if self.rows is None else [self.rows[i] for i in worst]
            shown = {name: cells(values[worst]) for name, values in columns.items()}
            tables.append(Table(f"The rows with most influence on {response}", {"Row": labels, **shown}))
        return Summary(f"Regression diagnostics of {self.leverage.shape[0]} rows", tables)
