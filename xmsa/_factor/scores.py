"""The weights that turn z-scores into factor scores."""

import bisect

import numpy as np

from .._arrays.core import to_host
from .._arrays.types import Array
from .correlations import Correlations

#: A regression score cannot vary more than its factor does, which is 1. The rest is room for slight misfit.
_MOST_VARIANCE = 1.1
#: The variance below which a direction would only amplify the errors of each method's loadings.
_NEGLIGIBLE = {"minres": 1e-6, "pa": 1e-6, "ml": 1e-12}


def _usable_directions(values: np.ndarray, along: np.ndarray, method: str) -> int:
    """How many eigenvectors to regress on, given the positive `values` and the loadings `along` each."""
    k = along.shape[1]
    if method == "principal":
        return k
    standardised = along / np.sqrt(values)[:, None]

    def variance(count: int) -> float:
        return float(np.linalg.norm(standardised[:count], 2) ** 2)

    most = int(np.count_nonzero(values > _NEGLIGIBLE[method]))
    if variance(most) <= _MOST_VARIANCE:
        return most
    return k + bisect.bisect(range(k + 1, most), _MOST_VARIANCE, key=variance)


def regression_weights(correlations: Correlations, loadings: Array, method: str) -> np.ndarray:
    """Thurstone's weights R⁻¹L, for `loadings` L on uncorrelated factors.

    A near dependency, such as a rounded total, would blow up any misfit of L. It is left out, as an exact
    one is by the pseudo-inverse.
    """
    values, vectors = correlations.values[: correlations.rank], correlations.vectors[:, : correlations.rank]
    along = vectors.T @ loadings
    count = min(correlations.rank, _usable_directions(to_host(values), to_host(along), method))
    return to_host(vectors[:, :count] @ (along[:count, :] / values[:count, None]))


def bartlett_weights(loadings: np.ndarray, uniquenesses: np.ndarray) -> np.ndarray:
    """Weighted least squares of the variables on the loadings."""
    inverse_root = 1 / np.sqrt(np.maximum(uniquenesses, 1e-12))[:, None]
    return np.linalg.pinv(loadings * inverse_root).T * inverse_root
