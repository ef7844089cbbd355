"""Choosing a penalty or a number of components by an estimate of the prediction error."""

import dataclasses
import math

import numpy as np

from .._arrays.autograd import detach
from .._arrays.namespace import namespace
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._errors import warn
from .._moments.floats import EPS, eps_of
from .arithmetic import quotient
from .outline import Outline
from .solvers.triangles import TRUSTED


def gcv(rest: Array, parameters: Array, outline: Outline) -> Array:
    """Generalised cross-validation: n RSS / (n - parameters)², or infinity for a fit that interpolates."""
    xp, n = namespace(rest), outline.count or math.nan
    room = n - parameters
    return xp.where(room <= 4 * eps_of(rest) * n, math.inf, n * quotient(rest, room) ** 2)


def corrected_gcv(rest: Array, parameters: Array, outline: Outline) -> Array:
    """`gcv` with the error variance counted as a parameter.

    As a fit nears interpolation, plain GCV tends to a ratio of two zeros, which is often its minimum by
    chance. This tends to infinity.
    """
    return gcv(rest, parameters + 1, outline)


def without_repeats(outline: Outline, rank: int, rest: Array, intercept: bool) -> Outline:
    """`outline` with the distinct rows as its count, if least squares interpolates them.

    Repeats would otherwise pass for evidence that the fit, of this `rank` and residual norm, has no error.
    A rank far below the number of rows is put down to the data themselves.
    """
    xp, p, distinct = namespace(rest), outline.p, rank + intercept
    if outline.n is None or not outline.n / 2 <= distinct < (outline.count or 0):
        return outline
    exact = detach(rest) <= EPS[outline.precision] ** 0.5 * detach(outline.norms[p:])
    if rank >= int(xp.count_nonzero(outline._used(intercept))) or not bool(xp.all(exact)):
        return outline
    return dataclasses.replace(outline, n=distinct, repeated=False)


def require_observations(outline: Outline, alternative: str) -> float:
    """The number of observations, which GCV needs."""
    if (count := outline.count) is None:
        raise ValueError(
            "GCV needs the number of observations. Pass it: Moments.from_matrix(m, n=...). "
            f"Or pass {alternative}."
        )
    if count <= 2 and count != outline.n:
        raise ValueError(
            f"The weights of Moments count repeated rows, and sum to {count:.6g}, which is too few for GCV. "
            f"Scale them to sum to the number of observations, or pass {alternative}."
        )
    return count


def _totals(errors: Array) -> np.ndarray:
    """The `errors` (candidates, m) summed over the responses, on the host."""
    return to_host(errors).astype(np.float64).sum(axis=1)


def best_penalty(alphas: Array, errors: Array) -> int:
    """The position of the least of the `errors`, with a warning if a better penalty may lie beyond it."""
    values, totals = to_host(alphas), _totals(errors)
    best = int(np.argmin(totals) if np.isfinite(totals).any() else np.argmax(values))
    alpha = values[best]
    if totals.min() < totals.max() and alpha == values.max():
        warn(
            f"The best penalty, alpha={alpha:.4g}, is the largest of those tried. A larger one may be "
            "better, or x may not predict y at all."
        )
    elif totals.min() < totals.max() and 0 < alpha == values.min():
        warn(
            f"The best penalty, alpha={alpha:.4g}, is the smallest of those tried. A smaller one, or none, "
            "may be better."
        )
    return best


def best_count(errors: Array, precision: str) -> int:
    """The fewest components with the least error, with a warning if the best count may be out of reach.

    `errors` are for 0, 1, 2, ... components. Beyond the counts that could be judged they are infinite, or
    repeat the last.
    """
    totals = _totals(errors)
    if len(totals) == 1:
        raise ValueError("Every column of x is constant, so there is no component. Pass columns that vary.")
    count = 1 + int(np.argmax(totals[1:] <= totals[1:].min() * (1 + TRUSTED[precision])))
    least, further = totals[count], totals[count + 1 :]
    if not 0 < least < math.inf:
        return count
    if totals[0] < least:
        warn(
            f"The best fit, with {count} component(s), predicts worse than the mean of y does: "
            "x may not predict y at all."
        )
    elif len(further) and np.all((further == least) | np.isinf(further)):
        warn(
            f"The best number of components, {count}, is the largest that so few rows can test. "
            "More may be better: compare ridge()."
        )
    return count
