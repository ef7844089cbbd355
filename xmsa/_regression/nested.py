"""The regressions on the first 1, 2, ... principal components of a design."""

from .._arrays.autograd import detach, root
from .._arrays.linalg import invert_upper, matmul
from .._arrays.namespace import namespace, widen
from .._arrays.types import Array
from .._decomposition.components import PCA
from .._decomposition.pca import pca_of_root
from .._moments.floats import among_zeros, unit_for
from .._moments.products import long_product
from .._moments.results import Moments
from .._moments.variances import ColumnMoments
from .._results.affine import affine
from .arithmetic import subset
from .design import Design
from .solvers.solve import Dependence, column_noise, triangulate
from .solvers.triangles import by_householder


def _root_and_noise(design: Design) -> tuple[Array, Array]:
    """The root of the predictors, and the length of the rounding errors in each of its columns."""
    x, outline = design.x, design.outline
    if design.balanced is None or outline.is_wide(True):
        return x, column_noise(design, outline.norms[: outline.p])
    # Among dominant rows rounding has no one level, so the dependences are made exact instead.
    triangle = triangulate(design, "qr", False)
    dependence = Dependence.of(design, triangle)
    exact = matmul(subset(x, triangle.kept, axis=1), dependence.recipes)
    errors = among_zeros(
        detach(subset(x, dependence.dropped, axis=1) - exact).T, dependence.dropped, outline.p
    )
    return x - errors.T, column_noise(design, outline.norms[: outline.p], stored=False)


def components_of(design: Design, standardize: bool) -> PCA:
    """All principal components of the predictors, with precisions scaled to a mean of 1."""
    outline, xp, (rows, p) = design.outline, namespace(design.x), design.x.shape
    if outline.n == 1:
        raise ValueError("x has 1 row, but components need at least 2. Add rows.")
    (x, noise), total = _root_and_noise(design), outline.total_weight
    repeated = outline.repeated and (outline.count or 2) > 1
    if not repeated and total != outline.n:
        total = float(outline.n or 2)
        factor = (total / outline.total_weight) ** 0.5
        x, noise = x * factor, noise * detach(factor)
    unit = unit_for(outline.norms[:p], x.dtype)
    x = x if unit is None else x / unit
    wide = rows + 1 == outline.n and outline.n < p
    kind, products = (ColumnMoments, xp.vecdot(x.T, x.T)) if wide else (Moments, matmul(x.T, x))
    mean, layout = (outline.center[:p], outline.remainder[:p]), (outline.columns, outline.precision)
    summary = kind(outline.n, total, *mean, products, unit, *layout, has_mean=outline.has_mean)
    return pca_of_root(summary, x, standardize, noise)


def nested_fits(design: Design, fit: PCA) -> tuple[Array, Array, Array]:
    """Directions with orthonormal scores, their effects, and the residual lengths after 0, 1, ... of them.

    The scores are orthogonal only as far as the eigenvectors are accurate, which QR makes up for.
    """
    xp, axes = namespace(design.x), widen(fit.weights)
    r, effects, rest = by_householder(long_product(design.x, axes), design.y, design.rest)
    unit = xp.where((total := detach(design.outline.norms[design.outline.p :])) > 0, total, 1.0)
    squares = xp.concat([effects / unit, (rest / unit)[None, :]]) ** 2
    left = root(xp.flip(xp.cumulative_sum(xp.flip(squares, axis=0), axis=0), axis=0)) * unit
    return affine(axes, invert_upper(r)), effects, left
