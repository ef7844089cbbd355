"""The regressions on the first 1, 2, ... principal components of a design."""

import dataclasses

from .._backend import (
    Array,
    detach,
    matmul,
    namespace,
    widen,
)
from .._backend.affine import affine
from .._backend.gradients import root
from .._backend.products import long_product
from .._backend.triangular import invert_upper
from .._decomposition import PCA, pca
from .._moments import Moments
from .._moments.floats import unit_for
from .design import Design
from .model import rounded
from .triangles import by_householder


def components_of(design: Design, standardize: bool) -> PCA:
    """All principal components of the predictors, with the weights scaled to a mean of 1."""
    outline, xp, (rows, p) = design.outline, namespace(design.x), design.x.shape
    n, center, remainder = outline.n, outline.center[:p], outline.remainder[:p]
    if n == 1:
        raise ValueError("x has 1 row, but components need at least 2. Add rows.")
    count = float(n or 2)
    x = design.x if outline.total_weight == count else design.x * (count / outline.total_weight) ** 0.5
    if rows + 1 == n and n < p:
        # Undoing the reflection that removed the mean gives a table with these moments.
        total = xp.sum(x, axis=0) / count**0.5
        table = xp.concat([(center - total)[None, :], x + (center - total / (1 + count**0.5))])
        fit = pca(xp.astype(table, rounded(center, outline).dtype, copy=False), standardize=standardize)
        return dataclasses.replace(fit, moments=dataclasses.replace(fit.moments, columns=outline.columns))
    unit = unit_for(outline.norms[:p], x.dtype)
    x = x if unit is None else x / unit
    moments = Moments(n, count, center, remainder, matmul(x.T, x), unit, outline.columns, outline.precision)
    return pca(moments, standardize=standardize)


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
