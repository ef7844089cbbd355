"""Factor scores: the weights that give them from z-scores, and the scores of rows with gaps."""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import float_dtype, from_host, namespace, to_host, widest_float
from .._arrays.indexing import take
from .._arrays.linalg import identity, matmul
from .._arrays.types import Array
from .._input.missing import incomplete_rows, kept_rows, with_gaps
from .._results.affine import affine_and_sum, in_tiles
from .correlations import Correlations

#: A regression score cannot vary more than its factor does, which is 1. The rest is room for slight misfit.
_MOST_VARIANCE = 1.1
#: The variance below which a direction would only amplify the errors of each method's loadings.
_NEGLIGIBLE = {"minres": 1e-6, "pa": 1e-6, "ml": 1e-12}
#: Principal components can leave a variable no variance of its own, which would give it all the weight.
_LEAST_UNIQUENESS = 1e-6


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


class GapModel(NamedTuple):
    """The factor model on its canonical axes, which predicts a row's missing values from its others.

    Divided by `noise`, the unique standard deviations, centred rows are ``basis @ c`` plus white noise.
    `basis` is orthonormal. `prior` holds the precisions of c: next to none for `unbiased` scores.
    """

    basis: Array
    prior: Array
    noise: Array
    unbiased: bool

    @classmethod
    def of(cls, loadings: Array, phi: Array, uniquenesses: Array, scale: Array, unbiased: bool) -> "GapModel":
        dtype = widest_float(scale)
        noise = np.sqrt(np.maximum(to_host(uniquenesses), _LEAST_UNIQUENESS, dtype=np.float64))
        uncorrelated = to_host(loadings) @ np.linalg.cholesky(to_host(phi).astype(np.float64))
        basis, strengths, _ = np.linalg.svd(uncorrelated / noise[:, None], full_matrices=False)
        used = strengths > 1e-7 * strengths[0]  # A surplus factor has no loadings.
        prior = 16 * float(namespace(scale).finfo(dtype).eps) * np.ones(np.count_nonzero(used))
        if not unbiased:
            prior = strengths[used] ** -2
        parts = basis[:, used], prior, noise * to_host(scale)
        return cls._make([*(from_host(part, scale, dtype) for part in parts), unbiased])

    def filled(self, centred: Array) -> Array:
        """The `centred` rows with predictions in their gaps, or NaN where too little is there."""
        xp = namespace(centred)
        gaps = xp.isnan(centred)
        present = xp.astype(~gaps, self.basis.dtype)
        eye = identity(self.prior.shape[0], self.prior)
        information = matmul(self.basis.T * present[:, None, :], self.basis)
        covariance = xp.linalg.inv(information + eye * self.prior)
        observed = matmul(xp.where(gaps, 0.0, centred) / self.noise, self.basis)
        coordinates = xp.sum(covariance * observed[:, None, :], axis=2)
        predicted = matmul(coordinates, self.basis.T) * self.noise
        unknown = xp.all(gaps, axis=1)
        if (
            self.unbiased
        ):  # The share that the prior has in the answer is 1 along an axis with no information.
            unknown |= xp.sum(xp.abs(xp.linalg.diagonal(covariance)) * self.prior, axis=1) > 0.01
        return xp.where(gaps, xp.where(unknown[:, None], math.nan, predicted), centred)


def scores_despite_gaps(weights: Array, center: Array, model: GapModel, rows: Array) -> tuple[Any, Any]:
    """``(rows - center) @ weights`` with the `model`'s predictions in the gaps, and a checksum for infinity.

    Scores are linear, so these are the expected scores given the values that are there.
    """
    xp = namespace(rows)
    scores, checksum = affine_and_sum(rows, xp.astype(weights, float_dtype(rows)), center, None)
    if bool(xp.isfinite(checksum)) or bool(xp.any(xp.isinf(rows))):
        return scores, checksum
    incomplete = incomplete_rows(rows)
    if not len(incomplete):
        return scores, checksum

    def score(tile: Array, out: Any) -> Array:
        centred = model.filled(xp.astype(tile, center.dtype) - center)
        return xp.astype(matmul(centred, xp.astype(weights, center.dtype)), scores.dtype)

    partial = take(rows, from_host(incomplete, rows))
    found, _ = in_tiles(score, partial, width=math.prod(weights.shape), summed=False)
    in_place = with_gaps(found, kept_rows(rows.shape[0], incomplete))
    return xp.where(xp.isnan(scores), in_place, scores), xp.zeros_like(checksum)
