"""What all fitted linear models share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from .._arrays.core import detach, float_dtype, from_host, is_array, namespace, to_host
from .._arrays.floats import quotient
from .._arrays.linalg import column_norms, matmul
from .._arrays.types import Array, ArrayT
from .._input.dask import is_lazy
from .._input.frames import row_index
from .._input.missing import Listwise
from .._input.named import Labels, with_labels
from .._input.names import names_where
from .._input.stacks import is_stack, map_stacked_rows
from .._input.types import Data, Lazy, Names
from .._results.affine import affine_and_sum
from .._results.base import Result
from .._results.new_rows import apply_to_rows
from .._results.summary import Summary, Table
from .._runtime.loading import cached_property
from .coding import Coding
from .solvers.records import Method
from .variables import Variables

#: Predictions are made from centred rows if their terms would cancel by more than this factor.
_CANCELLING = 16


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Result[ArrayT]):
    """A linear fit of p columns. With m responses, its arrays get one more axis of length m."""

    variables: Variables
    #: Of shape (p, m), (m,) and (m,), in the widest float.
    slopes: ArrayT
    intercepts: ArrayT
    residual_norms: ArrayT
    has_intercept: bool
    #: The method that ran; None in a file from before it was recorded.
    solver: Method | None
    #: How a data frame becomes the columns, if there was a formula or a category.
    coding: Coding | None = field(default=None, kw_only=True)
    missing: Listwise = field(default="raise", kw_only=True)
    #: The positions in the input of the incomplete rows that were left out, if there were any.
    dropped: Array | None = field(default=None, kw_only=True)

    _shown: ClassVar[tuple[str, ...]] = ()

    @property
    def n(self) -> int | None:
        """The number of rows with a positive weight; None if it was not given with a matrix."""
        return self.variables.n

    @property
    def n_dropped(self) -> int:
        """The number of incomplete rows that were left out. `dropped` has their positions."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    @property
    def columns(self) -> Names | None:
        """The names of the predictors, if they came in a data frame. A category has one for each contrast."""
        return self.variables.x.columns

    @property
    def terms(self) -> Names:
        """The names of the terms. Without a formula, each column of `x` is one."""
        return (
            tuple(self._terms()[int(self.has_intercept) :]) if self.coding is None else self.coding.term_names
        )

    def _term_columns(self) -> list[range]:
        if self.coding is None:
            return [range(j, j + 1) for j in range(self.variables.p)]
        return self.coding.term_columns

    @property
    def responses(self) -> Names | None:
        """The names of the responses, if they came in a data frame."""
        return self.variables.y.columns

    @property
    def constant(self) -> ArrayT:
        """The mask of the constant and dead columns, shape (p,)."""
        return self.variables.negligible(self.variables.x_norms())

    @property
    def coef(self) -> ArrayT:
        """The slopes in the original units, shape (p,)."""
        return self.variables.per_response(self.slopes)

    @property
    def intercept(self) -> ArrayT:
        """The intercept: 0 for a fit without one, and NaN if the means are unknown."""
        return self.variables.per_response(self.variables.if_means_known(self.intercepts))

    @property
    def params(self) -> ArrayT:
        """The intercept, if there is one, and then the slopes."""
        return self.variables.per_response(self._params())

    @property
    def rss(self) -> ArrayT:
        r"""The residual sum of squares, $\sum_i w_i (y_i - \hat y_i)^2$."""
        return self.variables.per_response(self.residual_norms**2)

    @property
    def r2(self) -> ArrayT:
        r"""$R^2 = 1 - \mathrm{RSS} / \mathrm{TSS}$, or NaN for a constant response.

        TSS is about the mean if there is an intercept or the columns span a constant, and otherwise about 0.
        """
        return self.variables.per_response(1 - self._unexplained())

    @property
    def standardized_coef(self) -> ArrayT:
        """The slopes for z-scored columns and responses, $b_j s_j / s_y$, shape (p,)."""
        variables = self.variables
        return variables.per_response(
            quotient(self.slopes * variables.x_norms()[:, None], variables.y_norms())
        )

    def _params(self) -> Array:
        if not self.has_intercept:
            return self.slopes
        return namespace(self.slopes).concat(
            [self.variables.if_means_known(self.intercepts)[None, :], self.slopes]
        )

    def _unexplained(self) -> Array:
        total = self.variables.y_norms(centred=self.has_intercept or self.variables.spans_constant)
        return namespace(total).where(total == 0, math.nan, quotient(self.residual_norms, total) ** 2)

    @cached_property
    def _cancels(self) -> bool:
        """Whether the terms of a prediction are so much larger than it that the rows must be centred."""
        terms = column_norms(detach(self.variables.x.magnitude()[:, None] * self.slopes))
        return not bool(namespace(terms).all(terms <= _CANCELLING * self.variables.y.magnitude()))

    def _predict(self, rows: Array) -> tuple[Array, Array]:
        """The predictions as a matrix, in the float dtype of `rows`, and their sum."""
        xp, x, y = namespace(rows), self.variables.x, self.variables.y
        if not self._cancels:
            return affine_and_sum(rows, xp.astype(self.slopes, float_dtype(rows)), None, self.intercepts)
        center = at_center = None
        if self.has_intercept:
            center, at_center = x.center, y.center + (y.remainder - matmul(x.remainder, self.slopes))
        predictions, total = affine_and_sum(rows, self.slopes, center, at_center)
        return xp.astype(predictions, float_dtype(rows), copy=False), total

    def _own_columns(self, x: Any) -> Any:
        """The part of a table that the fit uses."""
        return x

    def _design(self, x: Any, dropped: Any = None) -> Any:
        """`x` with the fit's columns. A table with none would count as empty, so it gets one of zeros."""
        own = self._own_columns(x)
        design = own if self.coding is None else self.coding.new_rows(own, self.missing, dropped)
        if is_lazy(design):
            return design
        if self.variables.p == 0:
            zeros = np.zeros((np.shape(design)[0], 1))
            return from_host(zeros, self.slopes, float_dtype(x) if is_array(x) else None)
        return own if design is own else from_host(design, self.slopes)

    def _apply(self, compute: Callable[[Array], tuple[Array, Array]], x: Any) -> Any:
        if is_stack(x):
            return map_stacked_rows(lambda rows: self._apply(compute, rows), x, "x")
        self.variables.x._require_mean()
        p = self.variables.p
        layout: dict[str, Any] = {"like": self.slopes, "width": p or 1, "columns": self.columns or None}
        on_rows = compute if p else lambda rows: compute(rows[:, :0])
        design = self._design(x)
        result = apply_to_rows(on_rows, design, "x", missing=self.missing, **layout)
        if design is x or len(getattr(x, "shape", ())) != 2:
            return result
        return with_labels(result, Labels(row_index(x)))

    def _predictions(self, rows: Array) -> tuple[Array, Array]:
        matrix, total = self._predict(rows)
        return matrix[:, 0] if self.variables.vector else matrix, total

    def predict(self, x: Data[ArrayT] | Lazy) -> ArrayT:
        """The predictions for the rows of `x`, shape (n,) or (n, m). Columns are matched by name.

        A [stack](conventions.md#stacks-of-matrices) keeps its leading dimensions.
        """
        return self._apply(self._predictions, x)

    def _terms(self) -> list[Any]:
        names = list(self.columns or [f"x{j}" for j in range(self.variables.p)])
        return ["Intercept", *names] if self.has_intercept else names

    def _response_names(self) -> list[Any]:
        count = self.slopes.shape[1]
        return list(self.responses or (["y"] if count == 1 else [f"y{j}" for j in range(count)]))

    def _size(self) -> str:
        count = self.variables.count
        repeats = "" if count == self.n else f", which count as {count:.12g},"
        rows = "" if self.n is None else f"{self.n} rows{repeats} and "
        gaps = f" ({self.n_dropped} incomplete row(s) dropped)" if self.n_dropped else ""
        return f"{rows}{self.variables.p} columns{gaps}"

    def _shown_terms(self) -> slice:
        """The `params` that a summary lists: all but an unknown intercept."""
        return slice(1 if self.has_intercept and not self.variables.x.has_mean else 0, None)

    def _coefficient_tables(self) -> list[str | Table]:
        names, shown = self._response_names(), self._shown_terms()
        params = to_host(self._params())[shown]
        headings = ["Coefficient"] if len(names) == 1 else [f"{name} " for name in names]
        parts: list[str | Table] = [
            Table("", {"Term": self._terms()[shown], **dict(zip(headings, params.T, strict=True))}),
            Table(
                "", {"Response": names, "R²": 1 - self._unexplained(), "Residual SS": self.residual_norms**2}
            ),
        ]
        if constant := names_where(self.constant, self.columns):
            parts.append(f"Constant: {constant}")
        return parts

    def _main_table(self) -> Table:
        names, shown = self._response_names(), self._shown_terms()
        params = to_host(self.variables.rounded(self._params()))[shown]
        headings = (
            ["Coefficient"] if len(names) == 1 else ["Term " if name == "Term" else name for name in names]
        )
        return Table(
            "Coefficients", {"Term": self._terms()[shown], **dict(zip(headings, params.T, strict=True))}
        )

    def summary(self) -> Summary:
        """The coefficients and the fit, as text that a notebook shows as tables."""
        return Summary(f"Linear model on {self._size()}", self._coefficient_tables())

    def _shown_names(self) -> list[str]:
        return ["coef", "intercept", "r2", *self._shown]
