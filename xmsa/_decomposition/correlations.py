"""The checked correlation matrix that factor analysis and its tests of adequacy start from."""

import math
from typing import Any, NamedTuple

from .._backend import (
    Array,
    detach,
    host_view,
    matmul,
    names_where,
    namespace,
    to_host,
)
from .._moments import Moments, variable_moments
from .collinearity import dependencies
from .spectrum import eigh, null_level, require_semidefinite


class Correlations(NamedTuple):
    """A positive semi-definite `matrix` in float64 with no gradient, and its falling eigenpairs."""

    summary: Moments
    matrix: Array
    values: Array
    vectors: Array
    rank: int

    @classmethod
    def of(cls, x: Any) -> "Correlations":
        summary = variable_moments(x)
        xp, matrix = namespace(summary.center), detach(summary.wide_corr)
        if matrix.shape[0] < 2:
            raise ValueError("x has 1 column, but correlations need at least 2. Add columns.")
        if constant := names_where(summary.constant, summary.columns):
            raise ValueError(f"x has constant column(s) {constant}, which have no correlations. Drop them.")
        if matrix.dtype != xp.float64 or host_view(matrix) is not None:
            matrix = to_host(matrix).astype("float64", copy=False)
        values, vectors = eigh(matrix)
        level = null_level(values, summary.precision)
        require_semidefinite(float(values[-1]), level)
        return cls(summary, matrix, values, vectors, int(namespace(values).count_nonzero(values > level)))

    def require_full_rank(self, purpose: str, alternative: str = "") -> None:
        """Refuse a singular matrix, naming the cause."""
        n, p = self.summary.n, self.matrix.shape[0]
        if self.rank == p:
            return
        if n is not None and n <= p:
            cause = f"there are only {n} rows for {p} columns. Add rows or drop columns"
        else:
            named = "; ".join(map(str, dependencies(self.summary, 0)[:3]))
            cause = f"{named or 'some columns are collinear'}. Drop a redundant column"
        raise ValueError(f"{purpose} needs a correlation matrix of full rank, but {cause}{alternative}.")

    def inverse(self) -> Array:
        """The inverse, or the pseudo-inverse if the matrix is singular."""
        vectors = self.vectors[:, : self.rank]
        return matmul(vectors / self.values[: self.rank], vectors.T)

    def log_determinant(self) -> float:
        xp = namespace(self.values)
        return float(xp.sum(xp.log(self.values))) if self.rank == self.values.shape[0] else -math.inf
