"""The checked correlation matrix that factor analysis and its tests of adequacy start from."""

import math
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

import numpy as np

from .._arrays.core import detach, namespace, to_host
from .._arrays.types import Array, ArrayT
from .._decomposition.collinearity import dependencies
from .._decomposition.spectrum import correlation_spectrum
from .._errors import InputError
from .._input.host import host_view
from .._input.missing import Missing
from .._input.names import names_where
from .._messages import Code, Message
from .._moments.results import Moments
from .._moments.tables import variable_moments
from .._runtime import thresholds
from .._runtime.memory import require_memory

#: The p x p matrices that an extraction holds at once.
_MATRICES = 14


def _where_solved(summary: Moments) -> Moments:
    """`summary` in float64 with no gradient, on the host unless it is wide enough to gain from its device."""
    center = detach(summary.center)
    wide = center.shape[0] > thresholds.HOST_FACTOR_COLUMNS
    if wide and center.dtype == namespace(center).float64 and host_view(center) is None:
        return summary._map_arrays(detach)
    return summary._map_arrays(lambda array: to_host(array).astype(np.float64, copy=False))


@dataclass(frozen=True, eq=False, repr=False)
class FromRows(Generic[ArrayT]):
    """The part of a result that tells which rows it leaves out."""

    dropped: ArrayT | None = field(default=None, repr=False, kw_only=True)

    @property
    def n_dropped(self) -> int:
        """The number of incomplete rows that were left out."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    def _gap_notes(self) -> list[str]:
        return [f"Incomplete rows dropped: {self.n_dropped}"] if self.n_dropped else []


class Correlations(NamedTuple):
    """A positive semi-definite `matrix` in float64 with no gradient, and its falling eigenpairs.

    They may be on the host. Results belong beside `summary`, which is where the data were.
    """

    summary: Moments
    matrix: Array
    values: Array
    vectors: Array
    rank: int
    #: How gaps were treated, here or by the `Moments` that were given.
    missing: Missing

    @classmethod
    def of(cls, x: Any, missing: Missing = "raise") -> "Correlations":
        summary = variable_moments(x, missing=missing)
        p = summary.center.shape[0]
        if p < 2:
            raise InputError("x", "{argument} has 1 column, but correlations need at least 2. Add columns.")
        if summary.n == 1:
            raise InputError("x", "{argument} has 1 row, but a correlation needs at least 2. Add rows.")
        local = _where_solved(summary)
        if constant := names_where(local.constant, local.columns):
            raise InputError(
                "x",
                "{argument} has constant column(s) {columns}, which vary by no more than rounding. "
                "Drop them.",
                columns=constant,
            )
        what = Message("Analysing the correlations of {p} columns", p=p)
        require_memory(
            8 * _MATRICES * p * p,
            local.center,
            what,
            Message("Use fewer columns, or {option}.", option=Code("pca()")),
        )
        if missing == "raise" and summary.n_dropped:
            missing = "drop"
        return cls(summary, local.wide_corr, *correlation_spectrum(local), missing)

    @classmethod
    def of_full_rank(
        cls, x: Any, purpose: str, alternative: str = "", missing: Missing = "raise"
    ) -> "Correlations":
        """`of`, but a singular matrix is refused, with the cause."""
        summary = variable_moments(x, missing=missing)
        n, p = summary.n, summary.center.shape[0]
        if n is not None and n <= p:
            cause = Message("there are only {n} rows for {p} columns. Add rows or drop columns", n=n, p=p)
        elif (correlations := cls.of(summary, missing)).rank < p:
            named = "; ".join(map(str, dependencies(summary, 0)[:3])) or Message("some columns are collinear")
            cause = Message("{dependencies}. Drop a redundant column", dependencies=named)
        else:
            return correlations
        raise InputError(
            "x",
            "{purpose} needs a correlation matrix of full rank, but {cause}{alternative}.",
            purpose=purpose,
            cause=cause,
            alternative=alternative,
        )

    def log_determinant(self) -> float:
        xp = namespace(self.values)
        return float(xp.sum(xp.log(self.values))) if self.rank == self.values.shape[0] else -math.inf
