"""The components of partial least squares, from a QR summary."""

from typing import NamedTuple

import numpy as np

from .._arrays.autograd import with_gradient
from .._arrays.core import detach, namespace, to_host, tracks_gradient
from .._arrays.floats import leading_power, reciprocal, root, zero_as_one
from .._arrays.linalg import column_norms, hypot, matmul
from .._arrays.types import Array
from .._moments.floats import ROUNDING, eps_of
from .components import root_and_noise
from .paths import NestedFits
from .solvers.qr import QRSummary
from .variables import noise_shares


class Components(NamedTuple):
    """The fits with up to r components. `weights` and `loadings` (p, r) belong to the scaled columns."""

    fits: NestedFits
    weights: Array
    #: The products of the columns with the orthonormal scores.
    loadings: Array


def _leading_eigenvector(matrix: Array) -> Array:
    """That of a symmetric matrix, as a column, whose gradient is finite if later eigenvalues repeat."""
    values, vectors = namespace(matrix).linalg.eigh(detach(matrix))
    leading = vectors[:, -1:]
    if not tracks_gradient(matrix):
        return leading
    inverse_gaps, vector = reciprocal(values[-1] - values)[:, None], leading
    for _ in range(2):  # Each of Newton's steps leaves it as it is, and makes one more derivative right.
        image = matmul(matrix, vector)
        residual = image - vector * matmul(vector.T, image)
        vector = vector + matmul(vectors, matmul(vectors.T, residual) * inverse_gaps)
        vector = vector * matmul(vector.T, vector) ** -0.5
    return with_gradient(leading, vector)


def _leading_direction(covariances: Array) -> Array:
    """A multiple of the first left singular vector, whose largest product with a column is positive."""
    xp, (p, m) = namespace(covariances), covariances.shape
    if m == 1:
        return covariances
    if m <= p:
        direction = matmul(covariances, _leading_eigenvector(matmul(covariances.T, covariances)))
    else:
        direction = _leading_eigenvector(matmul(covariances, covariances.T))
    products = matmul(detach(direction).T, detach(covariances))
    direction = xp.where(xp.max(products) < -xp.min(products), -direction, direction)
    return xp.where(xp.any(products != 0), direction, 0.0)


def _orthogonalised(columns: Array, basis: Array) -> tuple[Array, Array]:
    """`columns` less their projections on the orthonormal rows of `basis`, and the coefficients of those."""
    first = matmul(basis, columns)
    columns = columns - matmul(basis.T, first)
    second = matmul(basis, columns)  # Once more, for what rounding has left.
    return columns - matmul(basis.T, second), first + second


def _lengths(columns: Array) -> Array:
    return root(namespace(columns).sum(columns * columns, axis=0))


def pls_components(summary: QRSummary, standardize: bool, most: int) -> Components:
    """Up to `most` components: fewer if least squares is reached, so that no covariance is left to explain.

    This is NIPALS on the root of the cross-products. Each score is orthogonalised against the earlier ones,
    in place of deflating x, and so is each weight, which exact arithmetic would make needless.
    """
    xp, variables = namespace(summary.x), summary.variables
    x, noise = root_and_noise(summary)
    norms = variables.x_norms()
    # Common factors change no component, and keep the products in range.
    scale = zero_as_one(norms) if standardize else xp.ones_like(norms) * zero_as_one(xp.max(norms))
    unit = leading_power(xp.max(variables.y_norms(), keepdims=True))
    x, noise = x / scale, noise / detach(scale)
    residuals = summary.y / unit
    omitted = (detach(summary.residual_norms) / unit) ** 2
    exact = ROUNDING * eps_of(x) * detach(variables.y_norms()) / unit

    # Each component adds a row to these. Once nothing is left, the rows are zero.
    weights = directions = x[:0, :]
    scores = x.T[:0, :]
    for _ in range(min(most, *x.shape)):
        covariances = _orthogonalised(matmul(x.T, residuals), weights)[0]
        left = xp.sqrt(xp.sum(detach(residuals) ** 2, axis=0) + omitted)
        is_clear = xp.any(xp.abs(covariances) > noise[:, None] * left, axis=0) & (left > exact)
        weight = _leading_direction(xp.where(is_clear, covariances, 0.0))
        weight = weight * reciprocal(_lengths(weight))
        score, earlier = _orthogonalised(matmul(x, weight), scores)
        shrink = reciprocal(_lengths(score))
        score = score * shrink
        residuals = residuals - score * matmul(score.T, residuals)
        directions = xp.concat([directions, (weight.T - matmul(earlier.T, directions)) * shrink])
        weights = xp.concat([weights, weight.T])
        scores = xp.concat([scores, score.T])

    shares = to_host(noise_shares(directions.T, noise))
    count = int(np.cumprod((shares > 0) & (shares < 1)).sum())
    scores = scores[:count, :]
    effects = matmul(scores, summary.y)
    last = hypot(summary.residual_norms, column_norms(summary.y - matmul(scores.T, effects)))
    fits = NestedFits.of((directions[:count, :] / scale).T, effects, last, variables)
    return Components(fits, weights[:count, :].T, matmul(scores, x).T)
