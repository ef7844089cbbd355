"""The statistics that say how well a factor model fits."""

import math

from .._arrays.core import namespace
from .._arrays.linalg import identity, invert_upper, upper_cholesky
from .._arrays.types import Array
from .._runtime.loading import load
from .correlations import Correlations

#: Beyond this, a chi-square statistic is normal to five digits, and SciPy's inversion is slow or fails.
_NEARLY_NORMAL = 1e6


def chi_square_tail(statistic: float, dof: int) -> float:
    return float(load("scipy.special").chdtrc(dof, statistic))


def noncentrality(statistic: float, dof: int, share: float) -> float:
    """The noncentrality at which this `share` of a chi-square distribution lies below `statistic`, or 0."""
    special = load("scipy.special")
    if special.chdtr(dof, statistic) <= share:
        return 0.0
    if statistic < _NEARLY_NORMAL:
        return float(special.chndtrinc(statistic, dof, share))
    # Solves statistic = mean + z sd, with the mean dof + λ and the variance 2 dof + 4 λ.
    z = float(special.ndtri(share))
    return max(0.0, statistic - dof + 2 * z**2 - z * math.sqrt(4 * statistic - 2 * dof + 4 * z**2))


def likelihood_discrepancy(correlations: Correlations, loadings: Array) -> float | None:
    """The objective of maximum likelihood at any `loadings`, or None if either matrix is singular."""
    xp = namespace(loadings)
    p = loadings.shape[0]
    if correlations.rank < p:
        return None
    root = upper_cholesky(xp.where(identity(p, loadings) == 1, 1.0, loadings @ loadings.T))
    if root is None:
        return None
    inverse = invert_upper(root)
    trace = float(xp.sum(inverse * (correlations.matrix @ inverse)))
    log_determinant = 2 * float(xp.sum(xp.log(xp.linalg.diagonal(root))))
    return max(0.0, log_determinant - correlations.log_determinant() + trace - p)
