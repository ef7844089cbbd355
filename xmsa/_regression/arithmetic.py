"""Small operations that stay defined at zero, and on problems with no columns left."""

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import column_norms, matmul
from .._arrays.namespace import device, namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array


def largest(values: Array) -> float:
    """The maximum as a number, with NaN counted as infinity."""
    value = float(namespace(values).max(detach(values))) if 0 not in values.shape else 0.0
    return value if value == value else float("inf")


def quotient(a: Array, b: Array) -> Array:
    """``a / b``: infinite where only `b` is 0, NaN where both are, and with a finite gradient."""
    xp = namespace(b)
    with quiet_overflow():
        return xp.where(b == 0, detach(a) / detach(b), a / xp.where(b == 0, 1.0, b))


def hypot(a: Array, b: Array) -> Array:
    """Like ``xp.hypot``, but with a zero gradient at zero."""
    xp = namespace(a)
    return column_norms(xp.stack([a, b])) if tracks_gradient(a, b) else xp.hypot(a, b)


def subset(a: Array, indices: np.ndarray, axis: int = 0) -> Array:
    """The entries of `a` at the rising `indices`, which are on the host."""
    return a if len(indices) == a.shape[axis] else namespace(a).take(a, from_host(indices, a), axis=axis)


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
