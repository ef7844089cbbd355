"""Iterative refinement, with residuals of the original rows in extended precision."""

import dataclasses
import math

from ..._arrays.autograd import detach, with_gradient
from ..._arrays.floats import ratio
from ..._arrays.linalg import column_norms, matmul
from ..._arrays.namespace import namespace
from ..._arrays.types import Array
from ..._input.batches import Batch
from ..._moments.floats import EPS, eps_of, safe_range
from ..arithmetic import largest
from .residuals import residual_sums
from .solve import Solution
from .triangles import TRUSTED

#: The estimated relative error above which another pass over the rows is worth its time.
_TOLERATED = {"float64": 2e-13, "float32": 1e-5}
_MOST_STEPS = 8


def _is_accurate(solution: Solution, intercept: bool, tolerated: float) -> bool:
    outline, p, error = solution.outline, solution.outline.p, solution.error
    if max(error, solution.rest_error) > tolerated:
        return False
    if intercept:
        # The intercept is a difference, which magnifies the errors of the slopes if the means are large.
        xp, total = namespace(solution.coef), float(detach(outline.total_weight))
        reach = matmul(detach(outline.center[:p]), detach(solution.whitener))
        reach = xp.sqrt(xp.vecdot(reach, reach)) * detach(outline.norms[p:])
        error *= largest(ratio(reach, xp.abs(solution.intercept) + solution.rest / math.sqrt(total)))
    return error <= tolerated


def refined(solution: Solution, batch: Batch, intercept: bool, penalty: Array) -> Solution:
    """`solution` corrected by Newton's steps, unless it is accurate already (Björck's seminormal equations).

    The steps need only a rough triangle: the accuracy comes from the gradient, which is nearly exact. If they
    make the fit worse, they are discarded, and their size becomes the estimate of the error.
    """
    tolerated = _TOLERATED if penalty is None else TRUSTED  # A penalty moves the answer far more than that.
    if _is_accurate(solution, intercept, tolerated[solution.outline.precision]):
        return solution
    xp, outline, p = namespace(solution.coef), solution.outline, solution.outline.p
    center, remainder, norms = map(detach, (outline.center, outline.remainder, outline.norms))
    total = float(detach(outline.total_weight))
    size, (low, high) = xp.abs(center) + norms / math.sqrt(total), safe_range(xp, center.dtype)
    if bool(xp.any((size > high) | ((size < low) & (size > 0)))):
        return solution
    (x, y), weights = map(detach, batch.blocks), detach(batch.weights)
    coef, whitener, level = map(detach, (solution.coef, solution.whitener, solution.intercept))

    shift = mean = xp.zeros_like(center[:p])
    moving = 1.0
    if intercept:
        # Subtracting a mean is exact only where all values are within a factor of two of it.
        far = xp.abs(center[:p]) > 4 * norms[:p] * math.sqrt(x.shape[0] / total)
        shift = xp.where(far, center[:p], 0.0)
        mean = (center[:p] - shift) + remainder[:p]
        level = center[p:] + (remainder[p:] - matmul(mean, coef))
        moving = xp.astype(norms[p:] > 0, coef.dtype)
    # The rows still vary a little in a column that counts as constant, but the triangle knows nothing of it.
    used = outline._used(intercept)[:, None]
    whitener = xp.where(used, whitener, 0.0)
    lengths, last = (norms[:p] if intercept else size[:p])[:, None], math.inf
    offcentre = largest(ratio(xp.where(used, xp.abs(remainder[:p, None]), 0.0), lengths))
    # Rounding the coefficients may lengthen the residuals by this much.
    slack = 8 * eps_of(coef) * math.sqrt(total) * (size[p:] + matmul(size[:p], xp.abs(coef)))
    for count in range(1, _MOST_STEPS + 1):
        gradient, sums, squares = residual_sums(x, y, weights, shift, level, coef)
        drift = sums / total if intercept else xp.zeros_like(sums)
        gradient = gradient - mean[:, None] * sums
        if penalty is not None:
            pull = detach(penalty)[:, None] * coef
            gradient, squares = gradient - pull, squares + xp.sum(pull * coef, axis=0)
        if count == 1:
            allowed = (1 + EPS[outline.precision]) * xp.sqrt(squares) + slack
        elif not bool(xp.all(xp.sqrt(squares) <= allowed)):
            return dataclasses.replace(solution, error=max(solution.error, last))
        effects = matmul(whitener.T, gradient) * moving
        step = matmul(whitener, effects)
        level_step = drift - matmul(mean, step)
        change = largest(ratio(column_norms(lengths * step), column_norms(lengths * (coef + step))))
        converged = change * (solution.error + offcentre) <= 1e-3 * EPS[outline.precision]
        if converged or change > last / 2 or count == _MOST_STEPS:
            break
        coef, level, last = coef + step, level + level_step, change

    if bool(xp.any(shift != 0)):
        zeros = xp.zeros_like(level)
        level = residual_sums(shift[None, :], level[None, :], None, xp.zeros_like(shift), zeros, coef)[1]
    removed = xp.sum(effects * effects, axis=0) + drift * sums
    squares = (squares - removed) * moving
    exact = squares <= min(4 * solution.error + 1e-6, 0.5) * removed
    return dataclasses.replace(
        solution,
        coef=with_gradient(coef + step, solution.coef),
        intercept=with_gradient(level + (level_step - matmul(shift, step)), solution.intercept),
        rest=with_gradient(xp.sqrt(xp.where(exact, 0.0, squares)), solution.rest),
        error=change * (min(solution.error, 1.0) if converged else 1.0),
        rest_error=0.0,
    )
