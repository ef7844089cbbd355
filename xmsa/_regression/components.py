"""The regressions on the first 1, 2, ... principal components of a QR summary."""

from .._arrays.core import detach, namespace, widen
from .._arrays.floats import root, zero_as_one
from .._arrays.linalg import invert_upper, matmul, subset
from .._arrays.types import Array
from .._decomposition.components import PCA
from .._decomposition.pca import pca_of_root
from .._errors import InputError
from .._moments.floats import among_zeros, unit_for
from .._moments.products import long_product
from .._moments.results import ColumnMoments, Moments
from .._results.affine import affine
from .solvers.qr import QRSummary, householder
from .solvers.rank import Dependence, column_noise, triangulate


def _root_and_noise(summary: QRSummary) -> tuple[Array, Array]:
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
    n, total = variables.n, variables.total_weight
    if n == 1:
        raise InputError("x", "{argument} has 1 row, but components need at least 2. Add rows.")
    x, noise = _root_and_noise(summary)
    if total != n and not (variables.frequency_weights and (variables.count or 2) > 1):
        total = float(n or 2)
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


def nested_fits(summary: QRSummary, fit: PCA) -> tuple[Array, Array, Array]:
    """Directions with orthonormal scores, their effects, and the residual norms after 0, 1, ... of them.

    The scores are orthogonal only as far as the eigenvectors are accurate, which QR makes up for.
    """
    xp, axes = namespace(summary.x), widen(fit.weights)
    r, effects, residual_norms = householder(long_product(summary.x, axes), summary.y, summary.residual_norms)
    unit = zero_as_one(detach(summary.variables.y_norms()))
    squares = (xp.concat([effects, residual_norms[None, :]]) / unit) ** 2
    left = root(xp.flip(xp.cumulative_sum(xp.flip(squares, axis=0), axis=0), axis=0)) * unit
    return affine(axes, invert_upper(r)), effects, left
