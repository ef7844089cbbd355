"""Factor scores: the weights that give them from z-scores, and the scores of rows with gaps."""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import float_dtype, from_host, namespace, to_host, widest_float
from .._arrays.floats import reciprocal
from .._arrays.indexing import take, where_true
from .._arrays.linalg import matmul
from .._arrays.types import Array
from .._input.missing import with_gaps
from .._messages import Code, Message
from .._results.affine import affine_and_sum, in_tiles
from .._runtime.memory import require_memory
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


def _solve_each(system: Array) -> tuple[Array, Array]:
    """The solutions (k, n) and least pivots of n positive definite systems, given augmented as (k, k + 1, n).

    Gaussian elimination on all at once is several times as fast as a call to LAPACK for each.
    """
    xp = namespace(system)
    least = system[0, 0, :]
    rows = []
    for _ in range(system.shape[0]):
        least = xp.minimum(least, system[0, 0, :])
        rows.append(system[0, 1:, :] / system[0, 0, :])
        if system.shape[0] > 1:
            system = system[1:, 1:, :] - system[1:, :1, :] * rows[-1]
    solution = rows.pop()
    for row in reversed(rows):
        solution = xp.concat([row[-1:, :] - xp.sum(row[:-1, :] * solution, axis=0), solution])
    return solution, least


class GapModel(NamedTuple):
    """The factor model on its canonical axes, which predicts a row's missing values from its others.

    Divided by `noise`, the unique standard deviations, centred rows are ``basis @ c`` plus white noise.
    `basis` is orthonormal, and `information` (k², p) holds the outer product of each of its rows.
    `prior` has the precisions of c on its diagonal: next to none for `unbiased` scores.
    """

    basis: Array
    information: Array
    prior: Array
    noise: Array
    unbiased: bool

    @classmethod
    def of(cls, loadings: Array, phi: Array, uniquenesses: Array, scale: Array, unbiased: bool) -> "GapModel":
        p, k = loadings.shape
        what = Message("Scoring rows with gaps on {k} factors", k=k)
        require_memory(16 * p * k * k, scale, what, Message("Lower {option}.", option=Code("n_factors")))
        dtype = widest_float(scale)
        noise = np.sqrt(np.maximum(to_host(uniquenesses), _LEAST_UNIQUENESS, dtype=np.float64))
        uncorrelated = to_host(loadings) @ np.linalg.cholesky(to_host(phi).astype(np.float64))
        basis, strengths, _ = np.linalg.svd(uncorrelated / noise[:, None], full_matrices=False)
        used = strengths > 1e-7 * strengths[0]  # A surplus factor has no loadings.
        used[0] = True
        axes = basis.T[used]
        information = (axes[:, None, :] * axes).reshape(-1, p)
        prior = np.full(len(axes), 16 * float(namespace(scale).finfo(dtype).eps))
        if not unbiased:
            prior += reciprocal(strengths[used] ** 2)
        parts = axes.T, information, np.diag(prior)[:, :, None], noise * to_host(scale)
        return cls._make([*(from_host(part, scale, dtype) for part in parts), unbiased])

    def filled(self, centred: Array) -> Array:
        """The `centred` rows with predictions in their gaps, or NaN where too little is there."""
        xp = namespace(centred)
        k = self.basis.shape[1]
        gaps = xp.isnan(centred)
        present = xp.astype(~gaps, self.basis.dtype)
        precision = xp.reshape(matmul(self.information, present.T), (k, k, -1)) + self.prior
        observed = matmul(self.basis.T / self.noise, xp.where(gaps, 0.0, centred).T)
        coordinates, pivots = _solve_each(xp.concat([precision, observed[:, None, :]], axis=1))
        unknown = xp.all(gaps, axis=1)
        if self.unbiased:
            unknown |= pivots < float(xp.finfo(pivots.dtype).eps) ** (1 / 3)
        predicted = matmul(xp.where(unknown, math.nan, coordinates).T, self.basis.T * self.noise)
        return xp.where(gaps, predicted, centred)


def scores_despite_gaps(weights: Array, center: Array, model: GapModel, rows: Array) -> tuple[Any, Any]:
    """``(rows - center) @ weights`` with the `model`'s predictions in the gaps, and a checksum for infinity.

    Scores are linear, so these are the expected scores given the values that are there.
    """
    xp = namespace(rows)
    scores, checksum = affine_and_sum(rows, xp.astype(weights, float_dtype(rows)), center, None)
    incomplete = xp.isnan(scores[:, 0])
    if not bool(xp.any(incomplete)) or bool(xp.any(xp.isinf(rows))):
        return scores, checksum

    def score(tile: Array, out: Any) -> Array:
        centred = model.filled(xp.astype(tile, center.dtype, copy=False) - center)
        return xp.astype(matmul(centred, xp.astype(weights, center.dtype)), scores.dtype)

    width = 4 * max(model.information.shape)
    found, _ = in_tiles(score, take(rows, where_true(incomplete)), width=width, summed=False)
    in_place = with_gaps(found, where_true(~incomplete))
    return xp.where(incomplete[:, None], in_place, scores), xp.zeros_like(checksum)
