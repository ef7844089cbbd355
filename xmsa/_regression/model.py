"""What all fitted linear models share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._arrays.autograd import detach
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import column_norms, matmul
from .._arrays.namespace import float_dtype, namespace
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._input.names import names_where
from .._input.types import Names
from .._results.affine import affine_and_sum
from .._results.base import Result
from .._results.new_rows import apply_to_rows
from .._results.summary import Summary, Table
from .arithmetic import hypot, quotient
from .outline import Outline

#: Predictions are made from centred rows if their terms would cancel by more than this factor.
_CANCELLING = 16


def rounded(values: Array, outline: Outline) -> Array:
    """A fresh array in the dtype of results."""
    xp = namespace(outline.center)
    with quiet_overflow():
        return xp.astype(values, xp.float32 if outline.precision == "float32" else outline.center.dtype)


def per_response(values: Array, outline: Outline) -> Array:
    """`values`, whose last axis runs over the responses, as users get them: without it if y was a vector."""
    values = rounded(values, outline)
    if not outline.vector:
        return values
    return values[0] if values.ndim == 1 else values[..., 0]


def if_known(levels: Array, outline: Outline) -> Array:
    """The intercepts `levels`, or NaN if the means are unknown."""
    return levels if outline.has_mean else namespace(levels).full_like(levels, np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Result):
    """Slopes (p, m), intercepts (m,) and the lengths of the residuals (m,), in the widest float."""

    outline: Outline
    slopes: Array
    levels: Array
    rest: Array
    has_intercept: bool

    _shown: ClassVar[tuple[str, ...]] = ()

    @property
    def n(self) -> int | None:
        return self.outline.n

    @property
    def columns(self) -> Names | None:
        return self.outline.columns

    @property
    def responses(self) -> Names | None:
        return self.outline.responses

    @property
    def constant(self) -> Array:
        return self.outline.constant

    @property
    def coef(self) -> Array:
        return per_response(self.slopes, self.outline)

    @property
    def intercept(self) -> Array:
        return per_response(if_known(self.levels, self.outline), self.outline)

    @property
    def params(self) -> Array:
        return per_response(self._params(), self.outline)

    @property
    def rss(self) -> Array:
        return per_response(self.rest * self.rest, self.outline)

    @property
    def r2(self) -> Array:
        return per_response(1 - self._unexplained(), self.outline)

    @property
    def standardized_coef(self) -> Array:
        p, norms = self.outline.p, self.outline.norms
        return per_response(quotient(self.slopes * norms[:p, None], norms[p:]), self.outline)

    def _params(self) -> Array:
        if not self.has_intercept:
            return self.slopes
        return namespace(self.slopes).concat([if_known(self.levels, self.outline)[None, :], self.slopes])

    def _lengths(self, centred: bool) -> Array:
        """The lengths of the columns of ``[x | y]``."""
        return self.outline.norms if centred else hypot(self.outline.norms, self.outline._mean_row())

    def _unexplained(self) -> Array:
        total = self._lengths(self.has_intercept or self.outline.spans_constant)[self.outline.p :]
        return namespace(total).where(total == 0, np.nan, quotient(self.rest, total) ** 2)

    def _cancels(self) -> bool:
        """Whether the terms of a prediction are so much larger than it that the rows must be centred."""
        xp, outline, p = namespace(self.slopes), self.outline, self.outline.p
        size = detach(xp.abs(outline.center) + outline.norms / outline.total_weight**0.5)
        return not bool(xp.all(column_norms(size[:p, None] * detach(self.slopes)) <= _CANCELLING * size[p:]))

    def _predict(self, rows: Array) -> tuple[Array, Array]:
        """The predictions as a matrix, in the float dtype of `rows`, and their sum."""
        xp, outline, p, dtype = namespace(rows), self.outline, self.outline.p, float_dtype(rows)
        if not self._cancels():
            return affine_and_sum(rows, xp.astype(self.slopes, dtype), None, self.levels)
        center, level = None, None
        if self.has_intercept:
            center = outline.center[:p]
            level = outline.center[p:] + (outline.remainder[p:] - matmul(outline.remainder[:p], self.slopes))
        predictions, total = affine_and_sum(rows, self.slopes, center, level)
        return xp.astype(predictions, dtype, copy=False), total

    def _apply(self, compute: Callable[[Array], tuple[Array, Array]], x: Any) -> Array:
        self.outline._require_mean()
        return apply_to_rows(compute, x, "x", like=self.slopes, width=self.outline.p, columns=self.columns)

    def _predictions(self, rows: Array) -> tuple[Array, Array]:
        matrix, total = self._predict(rows)
        return matrix[:, 0] if self.outline.vector else matrix, total

    def predict(self, x: Any) -> Array:
        """The predictions for the rows of `x`, shape (n,) or (n, m). Columns are matched by name."""
        return self._apply(self._predictions, x)

    def _terms(self) -> list[Any]:
        names = self.columns or [f"x{j}" for j in range(self.outline.p)]
        return ["Intercept"] * self.has_intercept + list(names)

    def _response_names(self) -> list[Any]:
        count = self.slopes.shape[1]
        return list(self.responses or (["y"] if count == 1 else [f"y{j}" for j in range(count)]))

    def _size(self) -> str:
        count = self.outline.count
        repeats = "" if count == self.n else f", which count as {count:.12g},"
        rows = "" if self.n is None else f"{self.n} rows{repeats} and "
        return f"{rows}{self.outline.p} columns"

    def _shown_terms(self) -> slice:
        """The `params` that a summary lists: all but an unknown intercept."""
        return slice(int(self.has_intercept and not self.outline.has_mean), None)

    def _coefficient_tables(self) -> list[str | Table]:
        names, shown = self._response_names(), self._shown_terms()
        params = to_host(self._params())[shown]
        headings = ["Coefficient"] if len(names) == 1 else [f"{name} " for name in names]
        fit = {"Response": names, "R²": 1 - self._unexplained(), "Residual SS": self.rest * self.rest}
        parts: list[str | Table] = [
            Table("", {"Term": self._terms()[shown], **dict(zip(headings, params.T, strict=True))}),
            Table("", fit),
        ]
        if constant := names_where(self.constant, self.columns):
            parts.append(f"Constant: {constant}")
        return parts

    def summary(self) -> Summary:
        """The coefficients and the fit, as text that a notebook shows as tables."""
        return Summary(f"Linear model on {self._size()}", self._coefficient_tables())

    def _shown_names(self) -> list[str]:
        return ["coef", "intercept", "r2", *self._shown]
