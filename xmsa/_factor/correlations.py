"""The checked correlation matrix that factor analysis and its tests of adequacy start from."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

import numpy as np

from .._arrays.core import detach, namespace, to_host
from .._arrays.floats import largest_magnitude
from .._arrays.types import Array, ArrayT
from .._decomposition.collinearity import dependencies
from .._decomposition.spectrum import correlation_spectrum
from .._errors import InputError
from .._input.host import host_view
from .._input.missing import Missing
from .._input.names import names_where
from .._messages import Code, Message
from .._moments.results import Moments
from .._moments.smoothing import smoothed
from .._moments.tables import variable_moments
from .._runtime import thresholds
from .._runtime.memory import require_memory

#: The p x p matrices that an extraction holds at once.
_MATRICES = 14
#: A correlation that changes by no more was only rounded anew.
_ROUNDING = 1e-14
#: Smoothing leaves the eigenvalues that were negative below this, at a size that means nothing.
_SMOOTHED_ZERO = 1e-8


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
    #: Whether negative eigenvalues were raised to zero. They are then not in the `rank`.
    is_smoothed: bool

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
        given = local.wide_corr
        definite = smoothed(local)
        matrix = given if definite is local else definite.wide_corr
        values, vectors, rank = correlation_spectrum(definite)
        if is_smoothed := matrix is not given and largest_magnitude(matrix - given) > _ROUNDING:
            rank = min(rank, int(namespace(values).count_nonzero(values > _SMOOTHED_ZERO)))
        return cls(summary, matrix, values, vectors, rank, summary._missing_in_fit(missing), is_smoothed)

    @classmethod
    def of_full_rank(
        cls, x: Any, purpose: str, missing: Missing, alternative: str = "", *, may_smooth: bool = False
    ) -> "Correlations":
        """`of`, but a singular matrix is refused with the cause. With `may_smooth`, a smoothed one passes."""
        summary = variable_moments(x, missing=missing)
        n, p = summary.effective_n, summary.center.shape[0]
        if n is not None and n <= p:
            cause = Message("there are only {n} rows for {p} columns. Add rows or drop columns", n=n, p=p)
        elif (correlations := cls.of(summary, missing)).rank == p or (
            may_smooth and correlations.is_smoothed
        ):
            return correlations
        elif correlations.is_smoothed:
            cause = Message(
                "a smoothed one is singular. Drop the columns that are nearly redundant or have the most gaps"
            )
        else:
            found = dependencies(smoothed(summary), 0)[:3]
            named = "; ".join(map(str, found)) or Message("some columns are collinear")
            cause = Message("{dependencies}. Drop a redundant column", dependencies=named)
        raise InputError(
            "x",
            "{purpose} needs a correlation matrix of full rank, but {cause}{alternative}.",
            purpose=purpose,
            cause=cause,
            alternative=alternative,
        )

    def counted(self) -> Moments:
        """`summary`, to be read only for its size: with gaps, the harmonic mean over the pairs."""
        summary = self.summary
        if summary.pairs is None:
            return summary
        n = summary.effective_n
        return dataclasses.replace(
            summary, n=n, total_weight=summary.total_weight * n / summary.n, pairs=None
        )

    def log_determinant(self) -> float:
        xp = namespace(self.values)
        return float(xp.sum(xp.log(self.values))) if self.rank == self.values.shape[0] else -math.inf
