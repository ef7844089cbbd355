"""Fitting the common factor model R = L L' + Psi by Newton's method on the uniquenesses Psi.

For given uniquenesses the best loadings come from an eigendecomposition: of R - Psi for least squares, and
of Psi^-1/2 R Psi^-1/2 for maximum likelihood. The discrepancy is a function of the eigenvalues left over,
so its derivatives follow from the same decomposition (Jennrich and Robinson, 1969; Clarke, 1970).
"""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, device, from_host, namespace
from .correlations import Correlations
from .spectrum import eigh

#: The least uniqueness allowed, as in R's factanal.
FLOOR = 0.005
MOST_ITERATIONS = 200
_TOLERANCE = 1e-10
#: A model with a clear minimum reaches it within this many steps.
_BRISK = 9


class Extraction(NamedTuple):
    """Unrotated loadings. `heywood` marks the uniquenesses that are held at the `FLOOR`."""

    loadings: Array
    uniquenesses: Array
    heywood: Array
    discrepancy: float
    iterations: int
    converged: bool


class _Point:
    """The model at one `position`: the uniquenesses, or for maximum likelihood their logarithms."""

    def __init__(self, corr: Array, k: int, likelihood: bool, position: Array) -> None:
        xp = namespace(corr)
        self.position, self.likelihood = position, likelihood
        self.eye = xp.eye(corr.shape[0], dtype=corr.dtype, device=device(corr))
        self.uniquenesses = xp.exp(position) if likelihood else position
        root = xp.sqrt(self.uniquenesses) if likelihood else xp.ones_like(position)
        self.excess, self.vectors = eigh((corr - self.eye * self.uniquenesses) / root / root[:, None])
        common = xp.where(self.excess[:k] > 1e-12, self.excess[:k], 0.0)
        self.used = int(xp.count_nonzero(common))
        self.loadings = self.vectors[:, :k] * xp.sqrt(common) * root[:, None]
        self.gradient = (xp.sum(self.loadings**2, axis=1) + self.uniquenesses - 1) / root**2
        if likelihood:  # Up to a constant, and without the logarithms of small, blurred eigenvalues.
            self.value = float(xp.sum(1 / self.uniquenesses + position) - xp.sum(common - xp.log1p(common)))
        else:
            self.value = float(xp.sum(self.excess[self.used :] ** 2)) / 2
        self.rounding = 1e-14 * (1 + abs(self.value)) * (1 + float(xp.abs(self.excess[0])))

    def expected_hessian(self) -> Array:
        """What the Hessian would be if the model fitted exactly. It is cheap, and never indefinite."""
        kept = self.vectors[:, : self.used]
        return (self.eye - kept @ kept.T) ** 2

    def hessian(self) -> Array:
        xp, k = namespace(self.excess), self.used
        rate = self.excess + 1 if self.likelihood else xp.ones_like(self.excess)
        rest, left_over = self.vectors[:, k:], self.excess[k:]
        hessian = ((rest * rate[k:]) @ rest.T) * (rest @ rest.T)
        for j in range(k):
            weights = left_over * (rate[k:] + rate[j]) / (left_over - self.excess[j] - 1e-12)
            mixed = rest * self.vectors[:, j : j + 1]
            hessian += (mixed * weights) @ mixed.T
        return hessian


def _inverse_hessian(point: _Point, free: Array, exact: bool) -> Array:
    """It gives Newton's step in the `free` variables, and steepest descent in those at their bound."""
    xp = namespace(free)
    hessian = point.hessian() if exact else point.expected_hessian()
    hessian = xp.where(free & free[:, None], hessian, point.eye)
    if not exact:
        return xp.linalg.inv(hessian + 1e-8 * point.eye)
    # Negative curvature is mirrored, so that the step still leads downhill.
    curvature, axes = xp.linalg.eigh(hessian)
    return (axes / (xp.abs(curvature) + 1e-10)) @ axes.T


def _minimise(corr: Array, k: int, likelihood: bool, start: Array) -> tuple[_Point, int, bool]:
    """Projected Newton steps (Bertsekas, 1982) from the uniquenesses `start`."""
    xp, start = namespace(corr), namespace(corr).clip(start, FLOOR, 1.0)
    low, high, stride = (math.log(FLOOR), 0.0, 1.0) if likelihood else (FLOOR, 1.0, 0.25)
    point = _Point(corr, k, likelihood, xp.log(start) if likelihood else start)
    previous, was_free = math.inf, None
    for iteration in range(MOST_ITERATIONS):
        error = float(xp.max(xp.abs(xp.clip(point.position - point.gradient, low, high) - point.position)))
        if error <= _TOLERANCE:
            return point, iteration, True
        free = (point.position > low + min(error, 1e-3)) | (point.gradient <= 0)
        # A Hessian serves for as long as each step gains a digit or more.
        if iteration == 0 or error > previous / 20 or bool(xp.any(free != was_free)):
            inverse = _inverse_hessian(point, free, exact=iteration > 0)
        previous, was_free = error, free
        step = -(inverse @ point.gradient)
        step = step * min(1.0, stride / float(xp.max(xp.abs(xp.where(free, step, 0.0))) + 1e-300))
        for _ in range(30):
            trial = _Point(corr, k, likelihood, xp.clip(point.position + step, low, high))
            promised = float(xp.vecdot(point.gradient, trial.position - point.position))
            if trial.value <= point.value + 1e-4 * min(promised, 0.0) + point.rounding:
                break
            step = step / 2
        else:
            return point, iteration, False
        point = trial
    return point, MOST_ITERATIONS, False


def common_factors(correlations: Correlations, k: int, likelihood: bool) -> Extraction:
    """The `k` factors of maximum likelihood, or of least squared residuals off the diagonal."""
    corr, values, vectors = correlations.matrix, correlations.values, correlations.vectors
    xp, p = namespace(corr), corr.shape[0]
    unexplained = 1 / (vectors**2 @ (1 / xp.clip(values, 1e-12, None)))  # One less each squared multiple R.
    by_components = 1 - vectors[:, :k] ** 2 @ values[:k]
    point, iterations, converged = _minimise(corr, k, likelihood, unexplained * (1 - 0.5 * k / p))
    if not converged or iterations > _BRISK or bool(xp.any(point.uniquenesses < FLOOR * (1 + 1e-6))):
        # A model that is hard to fit, or runs into the bound, tends to have several minima.
        shrunk = np.random.default_rng(0).uniform(0.02, 1, (4 if p <= 50 else 0, p))
        scattered = [unexplained * from_host(factors, corr) for factors in shrunk]
        for start in (by_components, xp.full_like(values, 0.5), *scattered):
            other = _minimise(corr, k, likelihood, start)
            if other[2] and other[0].value < point.value + (-1e-8 if converged else 1e-8):
                point, iterations, converged = other

    heywood = point.uniquenesses < FLOOR * (1 + 1e-6)
    uniquenesses, discrepancy = point.uniquenesses, point.value
    # A surplus factor of an exact fit holds only what the iteration left over.
    loadings = xp.where(xp.sum(point.loadings**2, axis=0) > 100 * _TOLERANCE, point.loadings, 0.0)
    if likelihood:
        discrepancy = max(0.0, discrepancy - correlations.log_determinant() - p)
    else:
        # At the bound, least squares would still give a variable more common variance than it has.
        communalities = xp.clip(xp.sum(loadings**2, axis=1), 1 - FLOOR, None)
        loadings = loadings * xp.sqrt((1 - FLOOR) / communalities)[:, None]
    return Extraction(loadings, uniquenesses, heywood, discrepancy, iterations, converged)


def principal_factors(correlations: Correlations, k: int) -> Extraction:
    """The first `k` principal components as factors."""
    xp = namespace(correlations.matrix)
    loadings = correlations.vectors[:, :k] * xp.sqrt(correlations.values[:k])
    uniquenesses = xp.clip(1 - xp.sum(loadings**2, axis=1), 0.0, None)
    return Extraction(loadings, uniquenesses, uniquenesses < 0, math.nan, 0, True)
