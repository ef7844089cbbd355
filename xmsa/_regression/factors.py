"""A least-squares problem reduced to a triangle, by Cholesky's method or by Householder's."""

from dataclasses import dataclass

import numpy as np

from .._backend import Array, detach, device, from_host, matmul, namespace, to_host, tracks_gradient
from .._backend.triangular import column_norms, invert_upper, r_factor, upper_cholesky
from .._moments.floats import root

EPS = {"float64": 2.0**-52, "float32": 2.0**-23}

#: The relative error that the normal equations may leave in what cannot be refined, such as standard errors.
TRUSTED = {"float64": 5e-12, "float32": 5e-5}


def eps_of(x: Array) -> float:
    return EPS["float64" if x.dtype == namespace(x).float64 else "float32"]


def largest(values: Array) -> float:
    """The maximum as a number, with NaN counted as infinity."""
    value = float(namespace(values).max(detach(values))) if 0 not in values.shape else 0.0
    return value if value == value else float("inf")


def ratio(a: Array, b: Array) -> Array:
    """``a / b``, but 0 where `a` is 0."""
    return a / namespace(a).where(a == 0, 1.0, b)


def hypot(a: Array, b: Array) -> Array:
    """Like ``xp.hypot``, but with a zero gradient at zero."""
    xp = namespace(a)
    return column_norms(xp.stack([a, b])) if tracks_gradient(a, b) else xp.hypot(a, b)


def pick(a: Array, indices: np.ndarray, axis: int = 0) -> Array:
    """The entries of `a` at the rising `indices`, which are on the host."""
    return a if len(indices) == a.shape[axis] else namespace(a).take(a, from_host(indices, a), axis=axis)


def spread(a: Array, indices: np.ndarray, size: int) -> Array:
    """A matrix of `size` rows, with those of `a` at the rising `indices` and zeros elsewhere."""
    if len(indices) == size:
        return a
    xp, source = namespace(a), np.full(size, len(indices))
    source[indices] = np.arange(len(indices))
    padded = xp.concat([a, xp.zeros((1, a.shape[1]), dtype=a.dtype, device=device(a))])
    return xp.take(padded, from_host(source, a), axis=0)


def diagonal_matrix(values: Array) -> Array:
    return namespace(values).eye(values.shape[0], dtype=values.dtype, device=device(values)) * values


def squared_gain(a: Array) -> float:
    """An estimate of the largest squared singular value, by power iteration from the longest row."""
    if 0 in a.shape:
        return 0.0
    xp, a = namespace(a), detach(a)
    squares = xp.vecdot(a, a)
    longest = int(xp.argmax(squares))
    image = matmul(a, a[longest, :]) / squares[longest]
    back = matmul(image, a)
    return largest(xp.vecdot(back, back) / xp.vecdot(image, image))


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
    r = upper_cholesky(pick(pick(gram, kept), kept, axis=1))
    if r is None:
        return None
    inverse = invert_upper(r)
    effects = matmul(inverse.T, pick(cross, kept))
    rest = squares - xp.sum(effects * effects, axis=0)
    blurred = pick(rounding[:p], kept)[:, None] * detach(inverse)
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
