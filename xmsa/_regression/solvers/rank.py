"""The rank of a QR summary, its aliased columns, and the solution of least norm."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.autograd import with_gradient
from ..._arrays.core import detach, namespace, to_host
from ..._arrays.floats import largest, ratio
from ..._arrays.indexing import inverse_permutation
from ..._arrays.linalg import (
    column_norms,
    hypot,
    identity,
    invert_upper,
    matmul,
    r_factor,
    squared_spectral_norm,
    subset,
)
from ..._arrays.types import Array
from ..._moments.floats import among_zeros, eps_of, zeroed
from ..variables import noise_shares
from .qr import GRAM_MARGIN, QRSummary, householder
from .records import Solution, Specification, Triangle


def column_noise(summary: QRSummary, norms: Array, stored: bool = True) -> Array:
    """The norm of each column's rounding errors: from computing, and if `stored` also from storing it."""
    variables = summary.variables
    rows = min(variables.n or 1, 2**18)
    # Errors mostly cancel, but in columns with few distinct values, such as dummies, they add up.
    noise = (2 * math.sqrt(rows + variables.p) + rows / 16 + 8) * eps_of(summary.x) * detach(norms)
    if summary.gram_error:
        noise = noise + math.sqrt(summary.gram_error) * detach(variables.x_norms())
    if not stored:
        return noise
    if summary.balanced is not None:  # The errors of dominant rows only rotate the directions that they span.
        balanced = summary.balanced.variables
        return noise + balanced.noise() * math.sqrt(variables.typical_weight / balanced.typical_weight)
    # A column that is not constant varies by more than its own rounding. Among Moments, one heavy weight
    # may also have inflated the estimate.
    share = 0.5 if variables.count == variables.n else 1e-2
    return noise + namespace(noise).minimum(variables.noise(), share * detach(norms))


def _independent(r: Array, noise: Array) -> np.ndarray:
    """The columns of `r` that stand clear of the `noise` in those before them.

    Each column gets its noise in a dimension of its own. A dependent column then takes nothing away from the
    later ones, so one factorisation finds them all, and its share of noise is near 1.
    """
    xp = namespace(r)
    inverse = invert_upper(r_factor(xp.concat([detach(r) / noise, identity(r.shape[1], r)])))
    clear = np.flatnonzero(to_host(noise_shares(inverse, xp.ones_like(noise)) < 0.5))
    if len(clear) < r.shape[1]:
        return clear
    # One is on the very threshold.
    return np.delete(clear, int(xp.argmin(xp.abs(xp.linalg.diagonal(r)) / noise[: r.shape[0]])))


def _invert_by_svd(r: Array) -> Array:
    norms = column_norms(detach(r))
    u, values, vt = namespace(r).linalg.svd(detach(r) / norms, full_matrices=False)
    # An SVD has no finite gradient at repeated singular values, but the triangle's inverse has.
    return with_gradient(matmul(vt.T / values, u.T) / norms[:, None], invert_upper(r))


def triangulate(summary: QRSummary, spec: Specification | None = None) -> Triangle:
    """The triangle of the columns that are not combinations of earlier ones, as R's ``lm`` chooses them."""
    xp, penalised = namespace(summary.x), spec is not None and spec.alpha is not None
    norms = column_norms(detach(summary.x))
    noise = column_noise(summary, norms, stored=not penalised and summary.balanced is None)
    kept = np.flatnonzero(to_host(norms > noise))
    if summary.balanced is not None and not penalised:
        kept = np.intersect1d(kept, triangulate(summary.balanced).kept)
    while True:
        r, effects, residual_norms = householder(
            subset(summary.x, kept, 1), summary.y, summary.residual_norms
        )
        kept_noise = subset(noise, kept)
        if r.shape[0] == len(kept) and bool(xp.all(xp.abs(xp.linalg.diagonal(r)) > kept_noise)):
            inverse = invert_upper(r)
            if largest(noise_shares(inverse, kept_noise)) < 1:
                break
        kept = kept[_independent(r, kept_noise)]
    method = summary.method
    if spec is not None and spec.solver == "svd" and len(kept):
        inverse, method = _invert_by_svd(r), "svd"

    scaled = subset(norms, kept)[:, None] * detach(inverse)
    squared_condition = squared_spectral_norm(scaled)
    gram_error = summary.gram_error / GRAM_MARGIN
    error = summary.error + gram_error * squared_condition + eps_of(r) * math.sqrt(squared_condition)
    terms = hypot(column_norms(matmul(scaled, detach(effects))), column_norms(detach(effects)))
    cancellation = largest(ratio(terms, detach(residual_norms)))
    rss_error = summary.error + eps_of(r) * cancellation
    if gram_error:
        rss_error += gram_error * cancellation * cancellation
    return Triangle(kept, r, inverse, effects, residual_norms, error, rss_error, summary.variables, method)


def shortest(a: Array, b: Array, alpha: Any = None) -> tuple[Array, Array, Array]:
    """The shortest solution of ``a @ coef = b`` for `a` of full row rank, or its ridge solution.

    Also returns Q and the inverse of R, where ``a.T = Q @ R``.
    """
    xp = namespace(a)
    rows, p = a.shape
    tall = a.T if alpha is None else xp.concat([a.T, alpha**0.5 * identity(rows, a)])
    # Householder's QR is accurate in every row, whatever its unit, if the long rows come first.
    order = xp.argsort(-column_norms(detach(tall).T), stable=True)
    q, r = xp.linalg.qr(xp.take(tall, order, axis=0))
    q = xp.take(q, inverse_permutation(order)[:p], axis=0)
    inverse = invert_upper(r)
    return matmul(q, matmul(inverse.T, b)), q, inverse


class Dependence(NamedTuple):
    """How the `dropped` columns are made of the kept ones: ``x[:, dropped] = x[:, kept] @ coef``."""

    dropped: np.ndarray
    coef: Array
    #: The errors that rounding may have left in `coef`.
    errors: Array
    #: The norm of the errors that rounding leaves in each of these equations.
    noise: Array

    @classmethod
    def of(cls, summary: QRSummary, triangle: Triangle) -> "Dependence":
        xp, kept, inverse = namespace(summary.x), triangle.kept, triangle.inverse
        dropped = np.setdiff1d(np.arange(summary.variables.p), kept)
        left, right = subset(summary.x, kept, axis=1), subset(summary.x, dropped, axis=1)
        basis = matmul(left, inverse)
        coef: Any = 0.0
        residuals = right
        for _ in range(3):  # The later steps correct the rounding errors of `basis`.
            coef = coef + matmul(inverse, matmul(basis.T, residuals))
            residuals = right - matmul(left, coef)
        noise = column_noise(summary, column_norms(detach(summary.x)))
        noise = subset(noise, dropped) + matmul(subset(noise, kept), xp.abs(detach(coef)))
        noise = xp.maximum(noise, column_norms(detach(residuals)))
        return cls(dropped, coef, column_norms(detach(inverse).T)[:, None] * noise, noise)

    def null_space(self, kept: np.ndarray, used: Array) -> Array:
        """A column v with ``x @ v = 0`` for each `used` column that was dropped, in units of its `noise`."""
        p = used.shape[0]
        vectors = among_zeros(identity(len(self.dropped), self.noise), self.dropped, p)
        vectors = vectors - among_zeros(detach(self.coef), kept, p)
        collinear = np.flatnonzero(to_host(used)[self.dropped])
        return subset(vectors, collinear, axis=1) / subset(self.noise, collinear)


def _least_norm(solution: Solution, kept: np.ndarray, dependence: Dependence | None) -> Solution:
    """Of all solutions with the fitted values of `solution`, the one with the shortest slopes."""
    variables, slopes, aliased = solution.variables, solution.slopes, solution.aliased[1:]
    xp, p, center = namespace(slopes), variables.p, variables.x.center
    dropped = np.flatnonzero(to_host(aliased))
    # The constant term of each dependence. Unless it is zero, the intercept is aliased too.
    constant = subset(zeroed(center, variables.mean_row()[:p] == 0), dropped)
    tolerance = 1e3 * eps_of(center) * xp.abs(constant)
    if dependence is not None and len(kept):
        # A trace of a column that is there only by rounding would be worth a lot, if its unit were small.
        spurious = xp.abs(dependence.coef) <= dependence.errors
        coef = zeroed(dependence.coef, spurious)
        relation = among_zeros(identity(len(kept), slopes), kept, p) + among_zeros(coef.T, dropped, p)
        slopes = shortest(relation.T, subset(slopes, kept))[0]
        involved = xp.astype(~xp.all(spurious, axis=1, keepdims=True), slopes.dtype)
        aliased = aliased | (among_zeros(involved, kept, p)[:, 0] > 0)
        constant = constant - matmul(subset(center, kept), coef)
        tolerance = tolerance + matmul(xp.abs(subset(center, kept)), zeroed(dependence.errors, spurious))
    intercepts = solution.intercepts
    if solution.has_intercept:
        intercepts = intercepts - matmul(constant, subset(slopes, dropped))
    intercept_aliased = xp.any(xp.abs(constant) > tolerance, keepdims=True) & solution.has_intercept
    return solution._replace(
        slopes=slopes, intercepts=intercepts, aliased=xp.concat([intercept_aliased, aliased])
    )


def with_dependence(
    solution: Solution, summary: QRSummary | None, triangle: Triangle, spec: Specification
) -> Solution:
    """A `solution` of deficient rank, with its null space and its least norm if `spec` asks for them.

    Without a `summary`, the columns that `triangle` leaves out are zero once centred.
    """
    dependence = None if summary is None else Dependence.of(summary, triangle)
    if spec.inference and dependence is not None:
        used = solution.variables.used(spec.intercept)
        solution = solution._replace(null_space=dependence.null_space(triangle.kept, used))
    return _least_norm(solution, triangle.kept, dependence) if spec.min_norm else solution
