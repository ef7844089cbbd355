"""The regressions on the first 1, 2, ... principal components of a QR summary."""

from typing import Any

from .._arrays.core import detach, namespace, widen
from .._arrays.linalg import invert_upper, matmul, subset
from .._arrays.types import Array
from .._decomposition.components import PCA
from .._decomposition.pca import pca_of_root
from .._errors import InputError
from .._moments.floats import among_zeros, unit_for
from .._moments.products import long_product
from .._moments.results import ColumnMoments, Moments
from .._results.affine import affine
from .paths import NestedFits
from .solvers.qr import QRSummary, householder
from .solvers.rank import Dependence, column_noise, triangulate
from .variables import Variables


def require_centring(intercept: bool) -> None:
    if not intercept:
        raise InputError(
            "x",
            "Components centre the columns, so need an intercept. Remove - 1 or 0 + from the formula.",
        )


def require_rows(summary: QRSummary) -> None:
    if summary.variables.n == 1:
        raise InputError("x", "{argument} has 1 row, but components need at least 2. Add rows.")


def variance_total(variables: Variables) -> Any:
    """What the weights sum to in a variance: the number of rows, unless they count repeated ones."""
    is_count = variables.total_weight == variables.n or (
        variables.frequency_weights and (variables.count or 2) > 1
    )
    return variables.total_weight if is_count else float(variables.n or 2)


def root_and_noise(summary: QRSummary) -> tuple[Array, Array]:
    """The root of the predictors, and the norm of the rounding errors in each of its columns."""
    x, variables = summary.x, summary.variables
    if summary.balanced is None or variables.is_wide(True):
        return x, column_noise(summary, variables.x_norms())
    # Among dominant rows rounding has no one level, so the dependences are made exact instead.
    triangle = triangulate(summary)
    dropped, coef, *_ = Dependence.of(summary, triangle)
    errors = detach(subset(x, dropped, axis=1) - matmul(subset(x, triangle.kept, axis=1), coef))
    exact = x - among_zeros(errors.T, dropped, variables.p).T
    return exact, column_noise(summary, variables.x_norms(), stored=False)


def components_of(summary: QRSummary, standardize: bool) -> PCA:
    """All principal components of the predictors. Weights that are no frequencies get the mean 1."""
    xp, variables = namespace(summary.x), summary.variables
    require_rows(summary)
    n, total = variables.n, variance_total(variables)
    x, noise = root_and_noise(summary)
    if total is not variables.total_weight:
        factor = (total / variables.total_weight) ** 0.5
        x, noise = x * factor, noise * detach(factor)
    unit = unit_for(variables.x_norms(), x.dtype)
    x = x if unit is None else x / unit
    is_wide = x.shape[0] + 1 == n and x.shape[0] + 1 < variables.p
    kind, products = (ColumnMoments, xp.vecdot(x.T, x.T)) if is_wide else (Moments, matmul(x.T, x))
    given = variables.x
    arrays = given.center, given.remainder, products, unit
    moments = kind(n, total, *arrays, given.columns, variables.result_precision, has_mean=given.has_mean)
    return pca_of_root(moments, x, standardize, noise)


def nested_fits(summary: QRSummary, fit: PCA) -> NestedFits:
    """The regressions on the components of `fit`.

    The scores are orthogonal only as far as the eigenvectors are accurate, which QR makes up for.
    """
    axes = widen(fit.weights)
    r, effects, residual_norms = householder(long_product(summary.x, axes), summary.y, summary.residual_norms)
    return NestedFits.of(affine(axes, invert_upper(r)), effects, residual_norms, summary.variables)
