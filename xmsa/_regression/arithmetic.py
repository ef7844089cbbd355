"""Small operations that stay defined at zero, and on problems with no columns left."""

import math
from typing import Any

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.floats import quiet_overflow, zero_as_one
from .._arrays.linalg import column_norms, matmul
from .._arrays.namespace import device, namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array


def largest(values: Array) -> float:
    """The maximum as a number, with NaN counted as infinity."""
    value = float(namespace(values).max(detach(values))) if 0 not in values.shape else 0.0
    return math.inf if math.isnan(value) else value


def quotient(a: Array, b: Array) -> Any:
    """``a / b``: infinite where only `b` is 0, NaN where both are, and with a finite gradient."""
    with quiet_overflow():
        return namespace(b).where(b == 0, detach(a) / detach(b), a / zero_as_one(b))


def hypot(a: Array, b: Array) -> Any:
    """Like ``xp.hypot``, but with a zero gradient at zero."""
    xp = namespace(a)
    return column_norms(xp.stack([a, b])) if tracks_gradient(a, b) else xp.hypot(a, b)


def subset(a: Array, indices: np.ndarray, axis: int = 0) -> Any:
    """The entries of `a` at the rising `indices`, which are on the host."""
    return a if len(indices) == a.shape[axis] else namespace(a).take(a, from_host(indices, a), axis=axis)


def identity(size: int, like: Array) -> Any:
    return namespace(like).eye(size, dtype=like.dtype, device=device(like))


def squared_spectral_norm(a: Array) -> float:
    """An estimate of the largest squared singular value, by power iteration from the longest row."""
    if 0 in a.shape:
        return 0.0
    xp, a = namespace(a), detach(a)
    squares = xp.vecdot(a, a)
    longest = int(xp.argmax(squares))
    image = matmul(a, a[longest, :]) / squares[longest]
    back = matmul(image, a)
    return largest(xp.vecdot(back, back) / xp.vecdot(image, image))


def noise_shares(inverse: Array, noise: Array) -> Any:
    """For each column, the `noise` in its residual on the columns before it, over that residual (squared)."""
    scaled = noise[:, None] * detach(inverse)
    return namespace(noise).sum(scaled * scaled, axis=0)
