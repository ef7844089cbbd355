"""Iterative refinement, with residuals of the original rows in extended precision."""

import math
from typing import Any

from ..._arrays.autograd import with_gradient
from ..._arrays.core import detach, namespace
from ..._arrays.floats import largest, ratio
from ..._arrays.linalg import column_norms, matmul
from ..._input.batches import Batch
from ..._moments.floats import EPS, eps_of, unit_for
from .records import Solution, Specification
from .residuals import residual_sums

_MOST_STEPS = 8


def refined(solution: Solution, rows: Batch, spec: Specification) -> Solution:
    """`solution` corrected by Newton's steps (Björck's corrected seminormal equations).

    The steps need only a rough triangle: the accuracy comes from the gradient, which is nearly exact. If they
    make the fit worse, they are discarded, and their size becomes the estimate of the error.
    """
    xp, variables = namespace(solution.slopes), solution.variables
    eps, total = EPS[variables.precision], float(detach(variables.total_weight))
    center, remainder, norms = map(detach, (variables.x.center, variables.x.remainder, variables.x_norms()))
    x_size = xp.abs(center) + norms / math.sqrt(total)
    y_size = detach(xp.abs(variables.y.center) + variables.y_norms() / math.sqrt(total))
    if unit_for(xp.concat([x_size, y_size]), center.dtype) is not None:
        return solution
    x, y = map(detach, rows.blocks)
    slopes, intercepts = detach(solution.slopes), detach(solution.intercepts)
    penalty = None if spec.alpha is None else detach(spec.penalty(variables))[:, None]

    shift = mean = xp.zeros_like(center)
    varies: Any = 1.0
    if spec.intercept:
        # Subtracting a mean is exact only where all values are within a factor of two of it.
        shift = xp.where(xp.abs(center) > 4 * norms * math.sqrt(x.shape[0] / total), center, 0.0)
        mean = (center - shift) + remainder
        intercepts = detach(variables.y.center + (variables.y.remainder - matmul(mean, slopes)))
        varies = xp.astype(variables.y.products > 0, slopes.dtype)
    # The rows still vary a little in a column that counts as constant, but the triangle knows nothing of it.
    used = variables.used(spec.intercept)[:, None]
    whitener = xp.where(used, detach(solution.whitener), 0.0)
    lengths = (norms if spec.intercept else x_size)[:, None]
    centring_error = largest(ratio(xp.where(used, xp.abs(remainder[:, None]), 0.0), lengths))
    # Rounding the coefficients may lengthen the residuals by this much.
    slack = 8 * eps_of(slopes) * math.sqrt(total) * (y_size + matmul(x_size, xp.abs(slopes)))

    last_change = math.inf
    for count in range(1, _MOST_STEPS + 1):
        gradient, sums, squares = residual_sums(x, y, detach(rows.weights), shift, intercepts, slopes)
        mean_residual = sums / total if spec.intercept else xp.zeros_like(sums)
        gradient = gradient - mean[:, None] * sums
        if penalty is not None:
            gradient = gradient - penalty * slopes
            squares = squares + xp.sum(penalty * slopes * slopes, axis=0)
        if count == 1:
            allowed = (1 + eps) * xp.sqrt(squares) + slack
        elif not bool(xp.all(xp.sqrt(squares) <= allowed)):
            return solution._replace(error=max(solution.error, last_change))
        effects = matmul(whitener.T, gradient) * varies
        step = matmul(whitener, effects)
        intercept_step = mean_residual - matmul(mean, step)
        change = largest(ratio(column_norms(lengths * step), column_norms(lengths * (slopes + step))))
        converged = change * (solution.error + centring_error) <= 1e-3 * eps
        if converged or change > last_change / 2 or count == _MOST_STEPS:
            break
        slopes, intercepts = slopes + step, intercepts + intercept_step
        last_change = change

    if bool(xp.any(shift != 0)):  # The intercept at the origin is the residual of one row at the shift.
        zeros = xp.zeros_like(shift), xp.zeros_like(intercepts)
        intercepts = residual_sums(shift[None, :], intercepts[None, :], None, *zeros, slopes)[1]
    removed = xp.sum(effects * effects, axis=0) + mean_residual * sums
    squares = (squares - removed) * varies
    exact = squares <= min(4 * solution.error + 1e-6, 0.5) * removed
    return solution._replace(
        slopes=with_gradient(slopes + step, solution.slopes),
        intercepts=with_gradient(intercepts + (intercept_step - matmul(shift, step)), solution.intercepts),
        residual_norms=with_gradient(xp.sqrt(xp.where(exact, 0.0, squares)), solution.residual_norms),
        error=change * (min(solution.error, 1.0) if converged else 1.0),
        rss_error=0.0,
    )
