"""A least-squares problem reduced to a triangle, by Cholesky's method or by Householder's."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.autograd import detach, root, tracks_gradient
from ..._arrays.floats import ratio
from ..._arrays.linalg import column_norms, invert_upper, matmul, r_factor, upper_cholesky
from ..._arrays.namespace import namespace
from ..._arrays.transfer import to_host
from ..._arrays.types import Array
from ..arithmetic import hypot, largest, squared_gain, subset

#: The relative error that the normal equations may leave in what cannot be refined, such as standard errors.
TRUSTED = {"float64": 5e-12, "float32": 5e-5}


@dataclass(frozen=True)
class Triangle:
    """The problem ``r @ coef = effects`` for the `kept` columns, and the norms `rest` of its residuals.

    `error` and `rest_error` estimate the relative errors of ``r.T @ r`` (in the direction where it is
    largest) and of the squares of `rest`.
    """

    kept: np.ndarray
    r: Array
    inverse: Array
    effects: Array
    rest: Array
    error: float
    rest_error: float


def by_cholesky(gram: Array, cross: Array, squares: Array, rounding: Array) -> Triangle | None:
    """The triangle of ``x.T @ x``, ``x.T @ y`` and the squares of y; None if it breaks down.

    The product of two columns of ``[x | y]`` is uncertain by the product of their `rounding`. Columns of
    zeros are left out. Scaling the others would change nothing but the last bits.
    """
    xp, p = namespace(gram), gram.shape[0]
    kept = np.flatnonzero(to_host(xp.linalg.diagonal(gram)))
    r = upper_cholesky(subset(subset(gram, kept), kept, axis=1))
    if r is None:
        return None
    inverse = invert_upper(r)
    effects = matmul(inverse.T, subset(cross, kept))
    rest = squares - xp.sum(effects * effects, axis=0)
    blurred = subset(rounding[:p], kept)[:, None] * detach(inverse)
    doubt = rounding[p:] ** 2 + xp.sum(matmul(blurred, detach(effects)) ** 2, axis=0)
    rest_error = largest(ratio(doubt, xp.abs(detach(rest))))
    return Triangle(kept, r, inverse, effects, root(rest), squared_gain(blurred), rest_error)


def by_householder(x: Array, y: Array, rest: Array) -> tuple[Array, Array, Array]:
    """R, ``Q.T @ y``, and `rest` increased by the part of `y` outside the span of Q, where ``x = Q @ R``."""
    xp, p = namespace(x), x.shape[1]
    if p == 0:
        return x[:0, :], y[:0, :], hypot(rest, column_norms(y))
    if y.shape[1] > 2 * p or tracks_gradient(x, y):
        q, r = xp.linalg.qr(x)
        effects = matmul(q.T, y)
        return r, effects, hypot(rest, column_norms(y - matmul(q, effects)))
    joint = r_factor(xp.concat([x, y], axis=1))
    if joint.shape[0] <= p:
        return joint[:, :p], joint[:, p:], rest
    return joint[:p, :p], joint[:p, p:], hypot(rest, column_norms(joint[p:, p:]))
