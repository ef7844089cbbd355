"""Fitting the common factor model by Newton's method on the uniquenesses, from as many starts as it needs."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._arrays.core import from_host, namespace, to_host
from .._arrays.floats import bounded
from .._arrays.types import Array
from .._decomposition.spectrum import signs
from .correlations import Correlations
from .discrepancy import Point

#: The least uniqueness allowed, as in R's factanal.
FLOOR = 0.005
MOST_ITERATIONS = 200
_TOLERANCE = 1e-10
#: A model with a clear minimum reaches it within this many steps.
_FEW_ITERATIONS = 9
#: Minima whose discrepancies differ by less are equally good.
_DISTINCT = 1e-8
#: A descent that comes within this share of a full step of a known minimum would end there.
_NEAR = 0.1
#: Starts that only check a clear minimum take up to so many of Fisher's cheap scoring steps, while the
#: gradient is above this size. Among many minima, those steps would save nothing.
_SCORING_STEPS = 8
_CLOSE = 0.01


class Extraction(NamedTuple):
    """Unrotated loadings. `discrepancy` is that of maximum likelihood, or None."""

    loadings: Array
    uniquenesses: Array
    discrepancy: float | None = None
    iterations: int = 0
    converged: bool = True


class _Minimum(NamedTuple):
    point: Point
    iterations: int
    converged: bool


def _is_clear(minima: Sequence[_Minimum]) -> bool:
    """Whether only one minimum has turned up, which was reached quickly and lies within the bounds."""
    if len(minima) != 1:
        return False
    point, iterations, converged = minima[0]
    inside = not bool(namespace(point.excess).any(at_floor(point.uniquenesses)))
    return converged and iterations <= _FEW_ITERATIONS and inside


def _inverse_hessian(point: Point, free: Array, exact: bool) -> Array:
    """It gives Newton's step in the `free` variables, and steepest descent in those at their bound."""
    xp = namespace(free)
    hessian = point.hessian() if exact else point.expected_hessian()
    hessian = xp.where(free & free[:, None], hessian, point.eye)
    if not exact:
        return xp.linalg.inv(hessian + 1e-8 * point.eye)
    # Negative curvature is mirrored, so that the step still leads downhill.
    curvature, axes = xp.linalg.eigh(hessian)
    return (axes / (xp.abs(curvature) + 1e-10)) @ axes.T


def _negative_curvature(point: Point, free: Array) -> Array | None:
    """A direction that leads down from a stationary `point`, or None if that is a minimum."""
    if point.is_surely_convex():
        return None
    xp = namespace(free)
    curvature, axes = xp.linalg.eigh(xp.where(free & free[:, None], point.hessian(), point.eye))
    if float(curvature[0]) > -1e-6:
        return None
    return -axes[:, 0] * signs(axes[:, :1], "float32")


def _minimise(
    corr: Array, k: int, likelihood: bool, start: Array, known: Sequence[_Minimum] = ()
) -> _Minimum:
    """Projected Newton steps (Bertsekas, 1982) from the uniquenesses `start`, or until a `known` minimum."""
    xp = namespace(corr)
    start = bounded(start, FLOOR, 1.0)
    low, high, stride = (math.log(FLOOR), 0.0, 1.0) if likelihood else (FLOOR, 1.0, 0.25)
    point = Point(corr, k, likelihood, xp.log(start) if likelihood else start)
    scoring_steps = _SCORING_STEPS if _is_clear(known) else 1
    previous = math.inf
    was_free = None
    for iteration in range(MOST_ITERATIONS):
        lower = [minimum for minimum in known if minimum.converged and minimum.point.value <= point.value]
        if lower:
            positions = xp.stack([minimum.point.position for minimum in lower])
            distances = to_host(xp.max(xp.abs(positions - point.position), axis=1))
            if distances.min() < _NEAR * stride:
                return lower[distances.argmin()]
        error = float(xp.max(xp.abs(bounded(point.position - point.gradient, low, high) - point.position)))
        free = (point.position > low + min(error, 1e-3)) | (point.gradient <= 0)
        stationary = error <= _TOLERANCE
        if stationary:
            step = _negative_curvature(point, free)
            if step is None:
                return _Minimum(point, iteration, True)
        else:
            # A Hessian serves for as long as each step gains a digit or more.
            if iteration == 0 or error > previous / 20 or bool(xp.any(free != was_free)):
                scoring = iteration == 0 or (iteration < scoring_steps and error > _CLOSE)
                inverse = _inverse_hessian(point, free, exact=not scoring)
            step = -(inverse @ point.gradient)
        previous, was_free = error, free
        step = step * min(1.0, stride / float(xp.max(xp.abs(xp.where(free, step, 0.0))) + 1e-300))
        slack = -point.rounding if stationary else point.rounding
        for _ in range(30):
            trial = Point(corr, k, likelihood, bounded(point.position + step, low, high))
            promised = float(xp.vecdot(point.gradient, trial.position - point.position))
            if trial.value <= point.value + 1e-4 * min(promised, 0.0) + slack:
                break
            step = step / 2
        else:
            return _Minimum(point, iteration, stationary)
        point = trial
    return _Minimum(point, MOST_ITERATIONS, False)


def at_floor(uniquenesses: Array) -> Array:
    """The mask of the Heywood cases."""
    return uniquenesses < FLOOR * (1 + 1e-6)


def _other_starts(corr: Array, point: Point, unexplained: Array, seed: int) -> Iterator[Array]:
    """Endless starts that may lead to other minima than `point`.

    Most replace its weakest factor: by an eigenvector that was left over, or by one ill-fitted variable.
    The others are random shares of the variances that the other variables leave `unexplained`.
    """
    xp = namespace(corr)
    p = corr.shape[0]
    generator = np.random.default_rng(seed)
    released = point.uniquenesses + point.loadings[:, int(xp.argmin(point.gains()))] ** 2
    residuals = corr - point.loadings @ point.loadings.T - point.eye * point.uniquenesses
    if point.likelihood:
        residuals = residuals / xp.sqrt(point.uniquenesses * point.uniquenesses[:, None])
    worst_first = np.argsort(-to_host(xp.sum(residuals**2, axis=0)).round(9), stable=True).tolist()
    for i in itertools.count():
        if i < min(2, p - point.used):
            squares = point.vectors[:, point.used + i] ** 2
            yield released * (1 - 0.7 * squares / xp.max(squares))
        if i < p:
            yield xp.where(point.eye[worst_first[i], :] == 1, 0.02, released)
        yield unexplained * from_host(generator.uniform(0.02, 1, p) ** (1 + i % 2), corr)


def _starts_needed(best: _Minimum, known: Sequence[_Minimum]) -> int:
    """How many more starts must fail to beat the `best` of the `known` minima."""
    point = best.point
    xp = namespace(point.excess)
    if best.converged and point.fits_exactly():
        return 0
    # The more minima have turned up, the more are still hidden.
    needed = min(12 * len(known), 60)
    if _is_clear(known):
        # Another minimum would need a further factor that gains nearly as much as the weakest of these.
        weakest, further = float(xp.min(point.gains())), point.next_gain()
        needed = 0 if further < 0.3 * weakest else 2 if further < 0.7 * weakest else 6
    return min(needed, max(2, 1500 // point.excess.shape[0]))  # A start costs O(p³).


def _lowest_minimum(correlations: Correlations, k: int, likelihood: bool) -> _Minimum:
    """An iterated local search: each better minimum suggests the next starts."""
    corr = correlations.matrix
    unexplained = _unexplained(correlations)
    best = _minimise(corr, k, likelihood, unexplained * (1 - 0.5 * k / corr.shape[0]))
    known = [best]
    failures = 0
    starts = _other_starts(corr, best.point, unexplained, 0)
    while failures < _starts_needed(best, known):
        other = _minimise(corr, k, likelihood, next(starts), known)
        if all(abs(other.point.value - minimum.point.value) > _DISTINCT for minimum in known):
            known.append(other)
        margin = _DISTINCT if other.converged and not best.converged else -_DISTINCT
        if other.point.value < best.point.value + margin:
            best = other
            failures = 0
            starts = _other_starts(corr, best.point, unexplained, len(known))
        else:
            failures += 1
    return best


def _unexplained(correlations: Correlations) -> Array:
    """One less the squared multiple correlation of each variable with the others."""
    return 1 / (correlations.vectors**2 @ (1 / bounded(correlations.values, 1e-12, math.inf)))


def reduced_eigenvalues(correlations: Correlations) -> Array:
    """Those of the correlations with the communalities of one least squares factor on the diagonal."""
    return _minimise(correlations.matrix, 1, False, _unexplained(correlations)).point.excess


def common_factors(correlations: Correlations, k: int, likelihood: bool) -> Extraction:
    """The `k` factors of maximum likelihood, or of least squared residuals off the diagonal."""
    xp = namespace(correlations.matrix)
    point, iterations, converged = _lowest_minimum(correlations, k, likelihood)
    # A surplus factor of an exact fit holds only what the iteration left over.
    loadings = xp.where(xp.sum(point.loadings**2, axis=0) > 100 * _TOLERANCE, point.loadings, 0.0)
    if likelihood:
        discrepancy = max(0.0, point.value - correlations.log_determinant() - loadings.shape[0])
        return Extraction(loadings, point.uniquenesses, discrepancy, iterations, converged)
    # At the bound, least squares would still give a variable more common variance than it has.
    communalities = bounded(xp.sum(loadings**2, axis=1), 1 - FLOOR, math.inf)
    loadings = loadings * xp.sqrt((1 - FLOOR) / communalities)[:, None]
    return Extraction(loadings, point.uniquenesses, None, iterations, converged)


def principal_factors(correlations: Correlations, k: int) -> Extraction:
    """The first `k` principal components as factors."""
    xp = namespace(correlations.matrix)
    loadings = correlations.vectors[:, :k] * xp.sqrt(correlations.values[:k])
    return Extraction(loadings, bounded(1 - xp.sum(loadings**2, axis=1), 0.0, 1.0))
