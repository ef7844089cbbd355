"""Choosing a penalty or a number of components by an estimate of the prediction error."""

import math
from typing import Any

import numpy as np

from .._arrays.core import detach, namespace, to_host
from .._arrays.floats import quotient
from .._arrays.types import Array
from .._errors import InputError, warn
from .._messages import Code, Message
from .._moments.floats import EPS, eps_of
from .solvers.cholesky import TRUSTED
from .variables import Variables


def observations(variables: Variables, parameters: int, alternative: Code | None = None) -> float:
    """The number of observations, for errors or GCV. A sum of weights must exceed the `parameters`."""
    count = variables.count
    if count is not None and (count > parameters or count == variables.n):
        return count
    advice = "" if alternative is None else Message(" Or pass {alternative}.", alternative=alternative)
    if count is None:
        template = "This needs the number of observations. Pass it: {option}.{advice}"
        raise InputError("x", template, option=Code("Moments.from_matrix(m, n=...)"), advice=advice)
    template = (
        "The weights of Moments count repeated rows, and sum to {count:.6g}, but this needs more than "
        "{least}. Scale them to sum to the number of observations.{advice}"
    )
    raise InputError("weights", template, count=count, least=parameters, advice=advice)


def gcv(residual_norms: Array, parameters: Array, n: float) -> Any:
    """Generalised cross-validation: n RSS / (n - parameters)², or infinity for a fit that interpolates.

    As a fit nears interpolation, this tends to a ratio of two zeros, which is often its minimum by chance.
    The corrected score counts the error variance as one more parameter, and tends to infinity.
    """
    df = n - parameters
    return namespace(df).where(df <= 4 * eps_of(df) * n, math.inf, n * quotient(residual_norms, df) ** 2)


def distinct_count(
    variables: Variables, count: float, rank: int, residual_norms: Array, intercept: bool
) -> float:
    """The `count` of observations, or that of the distinct rows if least squares interpolates them.

    Repeats would otherwise pass for evidence that the fit, of this `rank`, has no error. A rank far below
    the number of rows is put down to the data themselves.
    """
    xp, distinct = namespace(residual_norms), rank + intercept
    if not (variables.n or 0) / 2 <= distinct < count or rank >= int(
        xp.count_nonzero(variables.used(intercept))
    ):
        return count
    exact = detach(residual_norms) <= EPS[variables.precision] ** 0.5 * detach(variables.y_norms())
    return distinct if bool(xp.all(exact)) else count


def _totals(errors: Array) -> np.ndarray:
    """The `errors` (candidates, m) summed over the responses, on the host."""
    return to_host(errors).astype(np.float64).sum(axis=1)


def best_penalty(alphas: Array, errors: Array) -> int:
    """The position of the least of the `errors`, with a warning if a better penalty may lie beyond it."""
    values, totals = to_host(alphas), _totals(errors)
    best = int(np.argmin(totals) if np.isfinite(totals).any() else np.argmax(values))
    alpha = values[best]
    if totals.min() < totals.max() and alpha == values.max():
        template = (
            "The best penalty, alpha={alpha:.4g}, is the largest of those tried. A larger one may be "
            "better, or {argument} may not predict {target} at all."
        )
        warn(template, argument="x", alpha=alpha, target=Code("y"))
    elif totals.min() < totals.max() and 0 < alpha == values.min():
        template = (
            "The best penalty, alpha={alpha:.4g}, is the smallest of those tried. A smaller one, or none, "
            "may be better."
        )
        warn(template, argument="alpha", alpha=alpha)
    return best


def least_count(errors: Array, precision: str) -> int:
    """The fewest components, but at least one, with the least of the `errors` of 0, 1, 2, ... of them."""
    totals = _totals(errors)
    if len(totals) == 1:
        raise InputError(
            "x", "Every column of {argument} is constant, so there is no component. Pass columns that vary."
        )
    return 1 + int(np.argmax(totals[1:] <= totals[1:].min() * (1 + TRUSTED[precision])))


def within_one_stderr(errors: Array, stderr: Array, best: int) -> int:
    """The fewest components whose error exceeds that of the `best` by no more than its standard error."""
    totals = _totals(errors)
    return 1 + int(np.argmax(totals[1:] <= totals[best] + to_host(stderr)[best]))


def best_count(errors: Array, precision: str) -> int:
    """`least_count`, with a warning if the best count may be out of reach.

    Beyond the counts that could be judged, the `errors` are infinite or repeat the last.
    """
    totals, count = _totals(errors), least_count(errors, precision)
    least, further = totals[count], totals[count + 1 :]
    if not 0 < least < math.inf:
        return count
    if totals[0] < least:
        template = (
            "The best fit, with {count} component(s), predicts worse than the mean of {target} does: "
            "{argument} may not predict {target} at all."
        )
        warn(template, argument="x", count=count, target=Code("y"))
    elif len(further) and np.all((further == least) | np.isinf(further)):
        template = (
            "The best number of components, {count}, is the largest that so few rows can test. "
            "More may be better: compare {other}."
        )
        warn(template, argument="n_components", count=count, other=Code("ridge()"))
    return count
