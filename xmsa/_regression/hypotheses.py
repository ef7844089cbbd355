"""Tests of linear hypotheses and of terms, and the collinearity of terms.

The parameters are the whitener times the effects, so a hypothesis is a subspace of the effects.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.core import from_host, namespace, to_host, widen
from .._arrays.floats import quotient, zero_as_one
from .._arrays.linalg import column_norms, invert_upper, matmul, subset
from .._arrays.types import Array
from .._errors import InputError
from .._input.checks import as_like, require_finite
from .._input.frames import column_names
from .._input.names import column_positions, names_where
from .._moments.floats import EPS, eps_of
from .estimability import RowSpace
from .significance import wald
from .tables import named_columns

if TYPE_CHECKING:
    from .inference import Regression


def require_testable(fit: "Regression") -> None:
    if fit.df_resid <= 0 or fit.variables.is_wide(fit.has_intercept):
        raise InputError(
            "x", "The fit has no residual degrees of freedom, so nothing can be tested. Add rows."
        )


def f_statistic(fit: "Regression", axes: Array, coordinates: Array, given: int = 0) -> Array:
    """F for `coordinates` (k, m) of the effects on orthonormal `axes` (rank, k), beyond the first `given`."""
    xp, df = namespace(axes), axes.shape[1] - given
    classical = quotient(column_norms(coordinates[given:, :]), fit._sigma()) ** 2 / df
    if fit.effect_cov is None:
        return classical
    cov = matmul(axes.T, matmul(fit.effect_cov[:, -axes.shape[0] :, -axes.shape[0] :], axes))
    walds = xp.stack([wald(coordinates[:, j], cov[j, ...], given) for j in range(cov.shape[0])])
    if fit.n_clusters is not None and axes.shape[1] >= fit.n_clusters:  # Only rounding could hide this.
        walds = xp.full_like(walds, math.nan)
    return xp.where(fit.residual_norms == 0, classical, walds / df)


def _restrictions(fit: "Regression", r: Any) -> Array:
    """`r` as a matrix with a column for each parameter."""
    names = tuple(fit._terms())
    if chosen := named_columns(r):
        rows = np.equal.outer(column_positions(chosen, names, len(names), "r"), np.arange(len(names)))
        return from_host(rows, fit.slopes, fit.slopes.dtype)
    matrix = widen(as_like(r, "r", fit.slopes, "the fit"))
    matrix = matrix[None, :] if matrix.ndim == 1 else matrix
    if (given := column_names(r)) is not None:
        places = np.equal.outer(column_positions(list(given), names, len(names), "r"), np.arange(len(names)))
        matrix = matmul(matrix, from_host(places, matrix, matrix.dtype))
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise InputError(
            "r",
            f"r has shape {tuple(matrix.shape)}, but the fit has {len(names)} params"
            f"{', intercept first' if fit.has_intercept else ''}. Give one column for each, or their names.",
        )
    require_finite(matrix, "r")
    return matrix


def _targets(fit: "Regression", q: Any, count: int) -> Array:
    values = widen(as_like(q, "q", fit.slopes, "the fit"))
    if tuple(values.shape) not in ((), (count,), (count, fit.slopes.shape[1])):
        raise InputError(
            "q",
            f"q has shape {tuple(values.shape)}, but r has {count} row(s). Give a value for each, or one.",
        )
    require_finite(values, "q")
    return values[:, None] if values.ndim == 1 else values


def linear_hypothesis(fit: "Regression", r: Any, q: Any) -> tuple[Array, int]:
    """F for ``r @ params = q``, and the number of restrictions."""
    xp, matrix = namespace(fit.slopes), _restrictions(fit, r)
    count, unknown = matrix.shape[0], fit._unknown()
    if named := names_where(unknown & xp.any(matrix != 0, axis=0), tuple(fit._terms())):
        raise InputError("r", "r involves {columns}, which the data do not determine.", columns=named)
    misses = matmul(matrix, xp.where(unknown[:, None], 0.0, fit._params())) - _targets(fit, q, count)
    directions = matmul(matrix, fit._whitener_about(fit.variables.x.center)).T
    if count <= fit.rank:
        axes, triangle = xp.linalg.qr(directions)
        if bool(
            xp.all(
                xp.abs(xp.linalg.diagonal(triangle)) > 64 * count * eps_of(axes) * column_norms(directions)
            )
        ):
            return f_statistic(fit, axes, matmul(invert_upper(triangle).T, misses)), count
    raise InputError("r", "A row of r is zero, or a combination of the others. Leave it out.")


def _null_space(a: np.ndarray, tolerance: float) -> np.ndarray:
    """Orthonormal columns that are orthogonal to those of `a`, whose scale is 1."""
    left, values, _ = np.linalg.svd(a)
    return left[:, np.count_nonzero(values > tolerance) :]


class _Estimable:
    """The combinations of slopes that the data determine: those orthogonal to the dependences."""

    def __init__(self, fit: "Regression") -> None:
        self.whitener = fit.whitener
        self.used = to_host(fit.variables.used(fit.has_intercept))
        self.dependences = None
        if fit._deficiency() and not RowSpace(fit).is_known:
            raise InputError("x", "The fit has no record of how its columns are collinear. Fit it again.")
        if fit.null_space is not None and fit.null_space.shape[1]:
            self.norms = to_host(zero_as_one(fit.variables.x_norms(centred=fit.has_intercept)))[:, None]
            self.dependences = np.linalg.qr(to_host(fit.null_space) * self.norms)[0]
            self.tolerance = math.sqrt(EPS[fit.variables.precision])

    def nested(self, inner: list[int], others: list[int]) -> tuple[Array, int]:
        """Directions in the effects for the `inner` columns, then for the `others`; and where they part."""
        inner, others = ([j for j in columns if self.used[j]] for columns in (inner, others))
        both = np.array(inner + others, dtype=np.int64)
        rows = namespace(self.whitener).take(self.whitener, from_host(both, self.whitener), axis=0)
        if self.dependences is None or not len(both):
            return rows.T, len(inner)
        first = np.pad(_null_space(self.dependences[inner], self.tolerance), ((0, len(others)), (0, 0)))
        second = _null_space(np.c_[self.dependences[both], first], self.tolerance)
        return matmul(rows.T, from_host(np.c_[first, second] * self.norms[both], rows)), first.shape[1]


def type_two(fit: "Regression") -> tuple[list[int], Array, Array]:
    """For each term, its degrees of freedom, sums of squares and F, after all that do not contain it."""
    xp, estimable, columns = namespace(fit.slopes), _Estimable(fit), fit._term_columns()
    if not columns:
        return [], fit.effects, fit.effects
    df, squares, fvalues = [], [], []
    for term, own in enumerate(columns):
        containing = [span for i, span in enumerate(columns) if fit.coding and fit.coding.contains(i, term)]
        directions, given = estimable.nested([j for span in containing for j in span], list(own))
        df.append(directions.shape[1] - given)
        if df[-1] == 0:
            squares.append(xp.zeros_like(fit.residual_norms))
            fvalues.append(xp.full_like(fit.residual_norms, math.nan))
            continue
        axes = xp.linalg.qr(directions)[0]
        coordinates = matmul(axes.T, fit.effects)
        squares.append(column_norms(coordinates[given:, :]) ** 2)
        fvalues.append(f_statistic(fit, axes, coordinates, given))
    return df, xp.stack(squares), xp.stack(fvalues)


def type_one(fit: "Regression") -> tuple[list[Any], list[int], Array, Array]:
    """The terms that add to those before them, with their degrees of freedom, sums of squares and F."""
    xp = namespace(fit.slopes)
    kept = to_host(xp.any(fit.whitener != 0, axis=1))
    counts = [int(kept[span.start : span.stop].sum()) for span in fit._term_columns()]
    names = [name for name, count in zip(fit.terms, counts, strict=True) if count]
    df = [count for count in counts if count]
    squares, variances = fit.effects**2, fit._sigma()[None, :] ** 2
    if max(df, default=1) == 1:
        if fit.effect_cov is not None:
            robust = xp.linalg.diagonal(fit.effect_cov).T[int(fit.has_intercept) :, :]
            variances = xp.where(fit.residual_norms == 0, variances, robust)
        return names, df, squares, quotient(squares, variances)
    axes = from_host(np.eye(sum(df)), squares, squares.dtype)
    groups = [slice(end - count, end) for count, end in zip(df, np.cumsum(df).tolist(), strict=True)]
    fvalues = [f_statistic(fit, axes[:, group], fit.effects[group, :]) for group in groups]
    return names, df, xp.stack([xp.sum(squares[group, :], axis=0) for group in groups]), xp.stack(fvalues)


def generalised_vif(fit: "Regression") -> Any:
    """For each term, the determinant of its block of the correlations times that of their inverse's block."""
    xp, spans = namespace(fit.slopes), fit._term_columns()
    if all(len(span) == 1 for span in spans):
        return fit.vif
    undetermined = to_host(fit.undetermined[1:])
    scaled = fit.variables.x_norms(centred=fit.has_intercept)[:, None] * fit.whitener
    columns = xp.linalg.pinv(scaled, rtol=0.0) if not undetermined.all() else scaled.T

    def log_volume(matrix: Array, span: range) -> Array:
        triangle = xp.linalg.qr(subset(matrix, np.array(span), axis=1))[1]
        return xp.sum(xp.log(xp.abs(xp.linalg.diagonal(triangle))))

    def of_term(span: range) -> Array:
        if undetermined[span].any():
            return xp.full_like(fit.residual_norms[0], math.inf)
        return xp.exp(2 * (log_volume(scaled.T, span) + log_volume(columns, span)))

    return fit.variables.rounded(xp.stack([of_term(span) for span in spans]))
