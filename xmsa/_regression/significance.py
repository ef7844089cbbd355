"""The F and t distributions, and Wald's statistic."""

import math
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, tracks_gradient
from .._arrays.floats import precision_of, quiet_overflow, root
from .._arrays.linalg import invert_upper, matmul, squared_spectral_norm, upper_cholesky
from .._arrays.types import Array
from .._errors import InputError
from .._moments.floats import eps_of
from .._runtime.loading import load


def f_tail(f: Array, df1: Any, df2: float) -> Array:
    """The upper tail of the F distribution, from SciPy on the host. `df1` may be a NumPy array."""
    special = load("scipy.special")
    values = to_host(f).astype(np.float64)
    tail = from_host(special.fdtrc(df1, df2, values), f, f.dtype)
    if not tracks_gradient(f):
        return tail
    a, b = df1 / 2, df2 / 2
    with quiet_overflow():
        share = a * values / (a * values + b)
        density = np.exp(a * np.log(share) + b * np.log1p(-share) - special.betaln(a, b)) / values
        derivatives = np.stack([density, density * (a - 1 - (a + b) * share) / values])
        derivatives[~np.isfinite(derivatives.astype(precision_of(f)))] = 0
    f = namespace(f).where(namespace(f).isfinite(f), f, 0.0)
    first, second = from_host(derivatives, f, f.dtype)
    step = f - detach(f)  # Zero, through which Taylor's series gives two derivatives.
    return tail - step * (first + step * second / 2)


def t_quantile(level: Any, df: float) -> float:
    """The half-width of the central interval of Student's t with the probability `level`."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError("level", f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return -float(load("scipy.special").stdtrit(df, (1 - float(level)) / 2))


def wald(effects: Array, covariance: Array, given: int = 0) -> Array:
    """Wald's statistic ``e' V⁻¹ e`` for one vector of `effects`, or NaN if their `covariance` is singular.

    That of the first few, which are `given`, is taken off.
    """
    xp, r = namespace(effects), upper_cholesky(covariance)
    if r is not None:
        inverse = invert_upper(r)
        condition = squared_spectral_norm(root(xp.linalg.diagonal(covariance))[:, None] * inverse)
        if 64 * effects.shape[0] * eps_of(effects) * condition < 1:
            return xp.sum(matmul(effects, inverse)[given:] ** 2)
    return xp.full_like(xp.sum(effects), math.nan)
