"""Cross-validation of the fits with 0, 1, 2, ... components, from the summaries of the folds."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from .._arrays.core import detach, from_host, namespace
from .._arrays.linalg import column_norms, matmul
from .._arrays.types import Array
from .folds import Folds
from .paths import NestedFits
from .selection import best_count, within_one_stderr
from .solvers.qr import QRSummary, gap

Rule = Literal["min", "one-se"]
#: How a summary names them.
RULE_NAMES = {"min": "cross-validation", "one-se": "cross-validation and the one-standard-error rule"}


class Validation(NamedTuple):
    """The sums of squared errors on the held-out rows for each count from 0, and their standard errors."""

    #: Both of shape (counts, m).
    press: Array
    press_stderr: Array
    #: (counts,): that of the sum over the responses.
    total_stderr: Array

    @property
    def errors(self) -> dict[str, Array]:
        """What a path keeps."""
        return {"press": self.press, "press_stderr": self.press_stderr}

    def choose(self, rule: Rule, precision: str) -> int:
        """The number of components that `rule` chooses."""
        best = best_count(self.press, precision)
        return best if rule == "min" else within_one_stderr(self.press, self.total_stderr, best)


def _splits(
    total: Callable[[range], QRSummary], held: range, others: QRSummary | None = None
) -> Iterator[tuple[QRSummary, QRSummary]]:
    """Each of the `held` folds with the sum of all the others. Halving lets the folds share their merges."""
    if len(held) == 1 and others is not None:
        yield total(held), others
        return
    first, second = held[: len(held) // 2], held[len(held) // 2 :]
    for half, rest in ((first, second), (second, first)):
        yield from _splits(total, half, total(rest) if others is None else others + total(rest))


def _held_out_errors(
    held: QRSummary, others: QRSummary, fit: Callable[[QRSummary], NestedFits], most: int
) -> Array:
    """The squared errors on `held` of the fits to `others` with 0, ..., `most` components."""
    xp, others = namespace(held.x), others.without_dead_columns()
    fitted, new = others.variables, held.variables
    x = xp.concat([held.x, gap(fitted.x, new.x) * new.total_weight**0.5])
    y = xp.concat([held.y, gap(fitted.y, new.y) * new.total_weight**0.5])
    errors = [column_norms(y)[None, :] ** 2]
    if bool(xp.any(fitted.used(True))):
        directions, effects, _ = fit(others)
        scores = matmul(x, directions)
        each = (
            y[:, j : j + 1] - xp.cumulative_sum(scores * effects[:, j], axis=1) for j in range(y.shape[1])
        )
        errors.append(xp.stack([xp.sum(residuals * residuals, axis=0) for residuals in each], axis=1))
    table = xp.concat(errors) + held.residual_norms**2
    return xp.take(table, from_host(np.minimum(np.arange(most + 1), table.shape[0] - 1), table), axis=0)


def _stderr(errors: Array, shares: Array) -> Array:
    """That of the sum of the `errors` (folds, ...), where the folds hold these `shares` of the weight."""
    xp, count = namespace(errors), errors.shape[0]
    flat = xp.reshape(errors, (count, -1))
    deviations = (flat - shares[:, None] * xp.sum(flat, axis=0)) / xp.sqrt(shares[:, None] * (count - 1))
    return xp.reshape(column_norms(deviations), errors.shape[1:])


def validate(
    folds: Folds, total: Callable[[range], QRSummary], fit: Callable[[QRSummary], NestedFits], most: int
) -> Validation:
    """The errors of up to `most` components on each of the `folds`, given their `totals`."""
    splits = _splits(total, range(len(folds.summaries)))
    each = [_held_out_errors(held.factored(), others.factored(), fit, most) for held, others in splits]
    xp = namespace(each[0])
    errors = xp.stack(each)
    weights = np.array([float(detach(part.variables.total_weight)) for part in folds.parts])
    shares = from_host(weights / weights.sum(), errors, errors.dtype)
    return Validation(
        xp.sum(errors, axis=0), _stderr(errors, shares), _stderr(xp.sum(errors, axis=2), shares)
    )
