"""The checked correlation matrix that factor analysis and its tests of adequacy start from."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays.autograd import detach
from .._arrays.linalg import matmul
from .._arrays.namespace import namespace
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._decomposition.collinearity import dependencies
from .._decomposition.spectrum import correlation_spectrum
from .._input.host import host_view
from .._input.names import names_where
from .._moments.results import Moments
from .._moments.tables import variable_moments
from .._runtime.memory import require_memory

#: Up to this many variables, the host solves a p x p problem sooner than a GPU's launches and waits allow.
HOST_WIDTH = 256
#: The p x p matrices that an extraction holds at once.
_MATRICES = 14


def _where_solved(summary: Moments) -> Moments:
    """`summary` in float64 with no gradient, on the host unless it is wide enough to gain from its device."""
    center = detach(summary.center)
    if (
        center.shape[0] > HOST_WIDTH
        and center.dtype == namespace(center).float64
        and host_view(center) is None
    ):
        return summary._map_arrays(detach)
    return summary._map_arrays(lambda array: to_host(array).astype(np.float64, copy=False))


def _singular(purpose: str, cause: str, alternative: str) -> ValueError:
    return ValueError(f"{purpose} needs a correlation matrix of full rank, but {cause}{alternative}.")


class Correlations(NamedTuple):
    """A positive semi-definite `matrix` in float64 with no gradient, and its falling eigenpairs.

    They may be on the host. Results belong beside `summary`, which is where the data were.
    """

    summary: Moments
    matrix: Array
    values: Array
    vectors: Array
    rank: int

    @classmethod
    def of(cls, x: Any) -> "Correlations":
        summary = variable_moments(x)
        p = summary.center.shape[0]
        if p < 2:
            raise ValueError("x has 1 column, but correlations need at least 2. Add columns.")
        if summary.n == 1:
            raise ValueError("x has 1 row, but a correlation needs at least 2. Add rows.")
        local = _where_solved(summary)
        if constant := names_where(local.constant, local.columns):
            raise ValueError(
                f"x has constant column(s) {constant}, which vary by no more than rounding. Drop them."
            )
        what = f"Analysing the correlations of {p} columns"
        require_memory(8 * _MATRICES * p * p, local.center, what, "Use fewer columns, or pca().")
        return cls(summary, local.wide_corr, *correlation_spectrum(local))

    @classmethod
    def of_full_rank(cls, x: Any, purpose: str, alternative: str = "") -> "Correlations":
        """`of`, but a singular matrix is refused, with the cause."""
        summary = variable_moments(x)
        n, p = summary.n, summary.center.shape[0]
        if n is not None and n <= p:
            cause = f"there are only {n} rows for {p} columns. Add rows or drop columns"
            raise _singular(purpose, cause, alternative)
        correlations = cls.of(summary)
        if correlations.rank < p:
            named = "; ".join(map(str, dependencies(summary, 0)[:3])) or "some columns are collinear"
            raise _singular(purpose, f"{named}. Drop a redundant column", alternative)
        return correlations

    def inverse(self) -> Array:
        """The inverse, or the pseudo-inverse if the matrix is singular."""
        vectors = self.vectors[:, : self.rank]
        return matmul(vectors / self.values[: self.rank], vectors.T)

    def log_determinant(self) -> float:
        xp = namespace(self.values)
        return float(xp.sum(xp.log(self.values))) if self.rank == self.values.shape[0] else -math.inf
