"""Solving a `Design`: its rank, its aliased columns, and the solution of least norm."""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._arrays.autograd import detach, with_gradient
from ..._arrays.floats import ratio
from ..._arrays.indexing import inverse_permutation
from ..._arrays.linalg import column_norms, invert_upper, matmul, r_factor
from ..._arrays.namespace import device, namespace
from ..._arrays.transfer import from_host, to_host
from ..._arrays.types import Array
from ..._moments.floats import among_zeros, eps_of, zeroed
from ..arithmetic import diagonal_matrix, hypot, largest, squared_gain, subset
from ..design import Design
from ..outline import Outline
from .triangles import Triangle, by_householder


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Coefficients (p, m) and intercepts (m,), with what inference needs. Arrays are of the widest float.

    `rank` leaves out the intercept. ``whitener`` (p, rank) makes the centred columns orthonormal, and
    `effects` (rank, m) are the responses in that basis; a wide design of full rank has no use for a whitener,
    and gets one without columns. `rest` holds the lengths of the residuals, and `df` is the trace of the hat
    matrix. `aliased` (p + 1,) marks, intercept first, the parameters that the data do not determine. `error`
    estimates the relative error of the coefficients, and `rest_error` that of the squared residuals.
    `null` has the `Dependence.null_vectors` of a tall design, if inference needs them.
    """

    outline: Outline
    coef: Array
    intercept: Array
    rank: int
    whitener: Array
    effects: Array
    rest: Array
    df: Array
    aliased: Array
    error: float
    rest_error: float
    null: Array = None


def intercept_of(outline: Outline, coef: Array, intercept: bool) -> Array:
    p, center, remainder = outline.p, outline.center, outline.remainder
    if not intercept:
        return namespace(coef).zeros_like(center[p:])
    return (center[p:] - matmul(center[:p], coef)) + (remainder[p:] - matmul(remainder[:p], coef))


def from_triangle(triangle: Triangle, outline: Outline, intercept: bool, penalty: Array) -> Solution:
    """The solution with zeros for the columns that `triangle` leaves out."""
    xp, p, inverse = namespace(triangle.r), outline.p, triangle.inverse
    coef = matmul(inverse, triangle.effects)
    # This step leaves as small a residual as back-substitution would.
    coef = among_zeros(coef + matmul(inverse, triangle.effects - matmul(triangle.r, coef)), triangle.kept, p)
    whitener, rank = among_zeros(inverse, triangle.kept, p), len(triangle.kept)
    df = None if penalty is None else rank - xp.sum(penalty * xp.vecdot(whitener, whitener))
    aliased = np.ones(p + 1, dtype=bool)
    aliased[0] = aliased[1 + triangle.kept] = False
    return Solution(
        outline,
        coef,
        intercept_of(outline, coef, intercept),
        rank,
        whitener,
        triangle.effects,
        triangle.rest,
        df,
        from_host(aliased, coef),
        triangle.error,
        triangle.rest_error,
    )


def column_noise(design: Design, lengths: Array, stored: bool = True) -> Array:
    """The length of each column's rounding errors: from computing, and if `stored` also from storing it."""
    outline = design.outline
    rows = min(outline.n or 1, 2**18)
    # Errors mostly cancel, but in columns with few distinct values, such as dummies, they add up.
    computed = (2 * math.sqrt(rows + outline.p) + rows / 16 + 8) * eps_of(design.x)
    noise = computed * detach(lengths) + math.sqrt(design.blur) * detach(outline.norms[: outline.p])
    if not stored:
        return noise
    if design.balanced is not None:  # The errors of dominant rows only rotate the directions that those span.
        like = design.balanced.outline
        return noise + like.noise * math.sqrt(outline._typical_weight() / like._typical_weight())
    # A column that is not constant varies by more than its own rounding. Among Moments, one heavy weight
    # may also have inflated the estimate.
    share = 1e-2 if outline.repeated and outline.count != outline.n else 0.5
    return noise + namespace(noise).minimum(outline.noise, share * detach(lengths))


def noise_shares(inverse: Array, noise: Array) -> Array:
    """For each column, the noise in its residual on the columns before it, over that residual (squared)."""
    scaled = noise[:, None] * detach(inverse)
    return namespace(noise).sum(scaled * scaled, axis=0)


def _independent(r: Array, noise: Array) -> np.ndarray:
    """The columns of `r` that stand clear of the `noise` in those before them.

    Each column gets its noise in a dimension of its own. A dependent column then takes nothing away from the
    later ones, so one factorisation finds them all, and its share of noise is near 1.
    """
    xp = namespace(r)
    ones = xp.ones_like(noise)
    inverse = invert_upper(r_factor(xp.concat([detach(r) / noise, diagonal_matrix(ones)])))
    return np.flatnonzero(to_host(noise_shares(inverse, ones) < 0.5))


def _invert_by_svd(r: Array) -> Array:
    xp, lengths = namespace(r), column_norms(detach(r))
    u, values, vt = xp.linalg.svd(detach(r) / lengths, full_matrices=False)
    inverse = matmul(vt.T / values, u.T) / lengths[:, None]
    # An SVD has no finite gradient at repeated singular values, but the triangle's inverse has.
    return with_gradient(inverse, invert_upper(r))


def triangulate(design: Design, solver: str, penalised: bool) -> Triangle:
    """The triangle of the columns that are not combinations of earlier ones, as R's ``lm`` chooses them."""
    xp = namespace(design.x)
    lengths = column_norms(detach(design.x))
    noise = column_noise(design, lengths, stored=not penalised and design.balanced is None)
    kept = np.flatnonzero(to_host(lengths > noise))
    if design.balanced is not None and not penalised:
        kept = np.intersect1d(kept, triangulate(design.balanced, "qr", False).kept)
    while True:
        r, effects, rest = by_householder(subset(design.x, kept, axis=1), design.y, design.rest)
        kept_noise = subset(noise, kept)
        if r.shape[0] == len(kept) and bool(xp.all(xp.abs(xp.linalg.diagonal(r)) > kept_noise)):
            inverse = invert_upper(r)
            if largest(noise_shares(inverse, kept_noise)) < 1:
                break
        clear = _independent(r, kept_noise)
        if len(clear) == len(kept):  # A column on the very threshold.
            clear = np.delete(clear, int(xp.argmin(xp.abs(xp.linalg.diagonal(r)) / kept_noise[: r.shape[0]])))
        kept = kept[clear]
    if solver == "svd" and len(kept):
        inverse = _invert_by_svd(r)

    scaled, eps = subset(lengths, kept)[:, None] * detach(inverse), eps_of(r)
    gain = squared_gain(scaled)
    error = design.error + design.blur / 32 * gain + eps * math.sqrt(gain)
    size = hypot(column_norms(matmul(scaled, detach(effects))), column_norms(detach(effects)))
    cancellation = largest(ratio(size, detach(rest)))
    rest_error = design.error + eps * cancellation
    if design.blur:
        rest_error += design.blur / 32 * cancellation * cancellation
    return Triangle(kept, r, inverse, effects, rest, error, rest_error)


def shortest(a: Array, b: Array, alpha: Array = None) -> tuple[Array, Array, Array]:
    """The shortest solution of ``a @ coef = b`` for `a` of full row rank, or its ridge solution.

    Also returns Q and the inverse of R, where ``a.T = Q @ R``.
    """
    xp, (rows, p) = namespace(a), a.shape
    tall = a.T
    if alpha is not None:
        tall = xp.concat([tall, alpha**0.5 * xp.eye(rows, dtype=a.dtype, device=device(a))])
    # Householder's QR is accurate in every row, whatever its unit, if the long rows come first.
    order = xp.argsort(-column_norms(detach(tall).T), stable=True)
    q, r = xp.linalg.qr(xp.take(tall, order, axis=0))
    q, inverse = xp.take(q, inverse_permutation(order)[:p], axis=0), invert_upper(r)
    return matmul(q, matmul(inverse.T, b)), q, inverse


class Dependence(NamedTuple):
    """How the `dropped` columns are made of the `kept` ones: ``x[:, dropped] = x[:, kept] @ recipes``.

    `traces` marks the entries of `recipes` that rounding could explain, and `uncertain` bounds the errors of
    the others. `slack` is the length of the errors that rounding leaves in each of these equations.
    """

    kept: np.ndarray
    dropped: np.ndarray
    recipes: Array
    traces: Array
    uncertain: Array
    slack: Array

    @classmethod
    def of(cls, design: Design, triangle: Triangle) -> "Dependence":
        xp, kept, inverse = namespace(design.x), triangle.kept, triangle.inverse
        dropped = np.setdiff1d(np.arange(design.outline.p), kept)
        left, right = subset(design.x, kept, axis=1), subset(design.x, dropped, axis=1)
        basis = matmul(left, inverse)
        recipes: Array = 0.0
        residuals = right
        for _ in range(3):  # The later steps correct the rounding errors of `basis`.
            recipes = recipes + matmul(inverse, matmul(basis.T, residuals))
            residuals = right - matmul(left, recipes)
        noise = column_noise(design, column_norms(detach(design.x)))
        slack = subset(noise, dropped) + matmul(subset(noise, kept), xp.abs(detach(recipes)))
        slack = xp.maximum(slack, column_norms(detach(residuals)))
        uncertain = column_norms(detach(inverse).T)[:, None] * slack
        traces = xp.abs(recipes) <= uncertain
        return cls(kept, dropped, recipes, traces, xp.where(traces, 0.0, uncertain), slack)

    def null_vectors(self, used: Array) -> Array:
        """A column v with ``x @ v = 0`` for each `used` column that was dropped, in units of its `slack`."""
        xp, p = namespace(self.slack), len(self.kept) + len(self.dropped)
        vectors = among_zeros(diagonal_matrix(xp.ones_like(self.slack)), self.dropped, p)
        vectors = vectors - among_zeros(detach(self.recipes), self.kept, p)
        collinear = np.flatnonzero(to_host(used)[self.dropped])
        return subset(vectors, collinear, axis=1) / subset(self.slack, collinear)


def least_norm(solution: Solution, dependence: Dependence | None, intercept: bool) -> Solution:
    """Of all solutions with the fitted values of `solution`, the one with the shortest coefficients.

    Without a `dependence`, the columns that were left out are zero once centred.
    """
    outline, xp, p = solution.outline, namespace(solution.coef), solution.outline.p
    mask = to_host(solution.aliased)[1:]
    kept, dropped = np.flatnonzero(~mask), np.flatnonzero(mask)
    coef, aliased, center = solution.coef, solution.aliased[1:], outline.center[:p]
    gap = subset(zeroed(center, outline._mean_row()[:p] == 0), dropped)
    doubt = 1e3 * eps_of(center) * xp.abs(gap)
    if dependence is not None and len(kept):
        # A trace of a column that is there only by rounding would be worth a lot, if its unit were small.
        recipes = zeroed(dependence.recipes, dependence.traces)
        identity = xp.eye(len(kept), dtype=coef.dtype, device=device(coef))
        relation = among_zeros(identity, kept, p) + among_zeros(recipes.T, dropped, p)
        coef = shortest(relation.T, subset(coef, kept))[0]
        involved = xp.astype(~xp.all(dependence.traces, axis=1, keepdims=True), coef.dtype)
        aliased = aliased | (among_zeros(involved, kept, p)[:, 0] > 0)
        gap = gap - matmul(subset(center, kept), recipes)
        doubt = doubt + matmul(xp.abs(subset(center, kept)), dependence.uncertain)
    level = solution.intercept
    if intercept:
        level = level - matmul(gap, subset(coef, dropped))
    level_aliased = xp.reshape(xp.any(xp.abs(gap) > doubt), (1,)) & intercept
    return dataclasses.replace(
        solution, coef=coef, intercept=level, aliased=xp.concat([level_aliased, aliased])
    )
