"""Ordinary and weighted least squares."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from .._arrays.autograd import detach
from .._arrays.linalg import matmul
from .._arrays.namespace import namespace
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._errors import warn
from .._input.batches import Batch
from .._input.checks import as_array, as_like, as_predictors, require_finite
from .._input.frames import column_names
from .._input.names import require_same_rows
from .._input.types import Names
from .._options import require_flag, require_option
from .._results.base import Result
from .._results.summary import Summary, Table
from .fitting import SOLVERS, Problem, Source, for_origin, read, solve, spans_constant, with_source
from .inference import Regression
from .model import per_response, rounded
from .solvers.solve import Solution


@dataclass(frozen=True, eq=False, repr=False)
class LeastSquares(Result):
    """The solution of ``a @ solution ≈ b``.

    Attributes
    ----------
    solution : array (p,) or (p, m)
        The shortest one, if there are many.
    rank : int
        The rank of `a`, which does not depend on the units of its columns, dead ones aside.
    residuals : array () or (m,)
        The sum of squared residuals for each column of `b`, whatever the shape and rank of `a`.
    columns, responses : tuple or None
        The names of the columns of `a` and `b`, if they are data frames.
    """

    solution: Array
    rank: int
    residuals: Array
    columns: Names | None
    responses: Names | None

    def summary(self) -> Summary:
        """The solution as text, which a notebook shows as tables."""
        p = self.solution.shape[0]
        solutions, residuals = to_host(self.solution).reshape(p, -1).T, to_host(self.residuals).reshape(-1)
        names = [f"b{j}" for j in range(len(residuals))] if self.solution.ndim == 2 else ["b"]
        names = [str(name) for name in self.responses or names]
        tables = [
            Table("Solution", {"": self.columns or range(p), **dict(zip(names, solutions, strict=True))}),
            Table("", {"Right-hand side": names, "Residual SS": residuals}),
        ]
        return Summary(f"Least squares on {p} columns, of rank {self.rank}", tables)


def lstsq(a: Any, b: Any, *, solver: str = "auto") -> LeastSquares:
    """Minimise the length of ``a @ solution - b``, whatever the shape and rank of `a`.

    Parameters
    ----------
    a : array or data frame (n, p)
    b : array (n,) or (n, m)
    solver : {"auto", "normal", "qr", "svd"}
        ``"auto"`` takes the normal equations when their condition allows, and an orthogonal factorisation
        otherwise. All solvers refine an ill-conditioned solution, and give the same rank.

    Returns
    -------
    LeastSquares

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.lstsq([[1, 1], [2, 2], [3, 3]], [2, 4, 6])
    >>> fit.rank, fit.solution.round(12).tolist()
    (1, [1.0, 1.0])
    """
    require_option(solver, "solver", SOLVERS)
    columns, responses = column_names(a), column_names(b)
    require_same_rows(b, "b", a, "a")
    a = as_predictors(a, "a")
    b = as_like(b, "b", a, "a")
    if b.ndim not in (1, 2) or b.shape[0] != a.shape[0]:
        raise ValueError(
            f"b has shape {tuple(b.shape)}, but a has {a.shape[0]} row(s). "
            "Give one value, or one row of values, for each."
        )

    def compute(rows: Batch) -> LeastSquares:
        found = solve(rows, Problem(intercept=False, solver=solver))
        residuals = rounded(found.rest * found.rest, found.outline)
        residuals = namespace(residuals).reshape(residuals, b.shape[1:])
        return LeastSquares(
            per_response(found.coef, found.outline), found.rank, residuals, columns, responses
        )

    try:
        return with_source(Batch(a, b), compute)
    except ValueError:  # The message calls them x and y.
        require_finite(as_array(a, "a"), "a", columns=columns)
        require_finite(b, "b", columns=responses)
        raise


def _regression(found: Solution, intercept: bool) -> Regression:
    model = found.outline, found.coef, found.intercept, found.rest, intercept
    rank = found.rank + intercept
    return Regression(*model, rank, found.whitener, found.effects, found.aliased, null=found.null)


def _nearly_spans_constant(fit: Regression) -> bool:
    """Whether the columns of a fit without an intercept would explain nearly all of a column of ones."""
    effects = matmul(fit.outline._mean_row()[: fit.outline.p], fit.whitener)
    return float(detach(namespace(effects).vecdot(effects, effects))) > 0.999


def fit_ols(source: Source, problem: Problem) -> Regression:
    """`ols` without its warning about the rank."""

    def compute(source: Source) -> Regression:
        if problem.intercept:
            return _regression(solve(source, problem), True)
        source = for_origin(source)
        fit = _regression(solve(source, problem), False)
        if not (_nearly_spans_constant(fit) and spans_constant(source, fit.outline)):
            return fit
        centred = _regression(solve(source, Problem(intercept=True, inference=True)), True)
        outline = dataclasses.replace(fit.outline, spans_constant=True)
        return dataclasses.replace(fit, outline=outline, centred=centred)

    return with_source(source, compute)


def ols(
    x: Any,
    y: Any = None,
    *,
    intercept: bool = True,
    weights: Any = None,
    solver: str = "auto",
    min_norm: bool = False,
) -> Regression:
    """Regress `y` on the columns of `x` by least squares, with tests, intervals and diagnostics.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows, without a column of ones; a vector is a single predictor. Batches are
        ``(x, y)`` pairs. Moments are those of the predictors and the responses together, and their weights
        count repeated rows. From a matrix without means, the intercept is NaN and no rows are predicted.
    y : array (n,) or (n, m)
        Left out for pairs. For Moments, the name or position of the response, or a list; by default the last.
    intercept : bool
        Without one, R² and F are about zero, unless the columns include ones or a full set of dummies.
    weights : array (n,), optional
        Inverse error variances up to a common factor, as in R. Rows of weight zero are ignored.
    solver : {"auto", "normal", "qr", "svd"}
        As for `lstsq`.
    min_norm : bool
        What to do with a column that is a combination of earlier ones. By default it gets the coefficient 0,
        as in R. If true, the shortest of all best-fitting `coef` is taken, as in scikit-learn, and as always
        with more columns than rows. The fitted values are the same, and a warning names the columns.

    Returns
    -------
    Regression

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.ols([[1], [2], [3], [4], [5]], [2.2, 4.1, 6.3, 7.9, 10.0])
    >>> fit.params.round(3).tolist(), fit.stderr.round(3).tolist()
    ([0.28, 1.94], [0.153, 0.046])
    >>> fit.predict([[6]]).round(2).tolist()
    [11.92]
    """
    intercept, min_norm = require_flag(intercept, "intercept"), require_flag(min_norm, "min_norm")
    fit = fit_ols(read(x, y, weights, solver), Problem(intercept, solver, min_norm, inference=True))
    p = fit.outline.p
    if fit.outline.is_wide(intercept):
        warn(
            f"x has {fit.n} row(s) for {p + intercept} parameters, so the design has only rank {fit.rank}. "
            "The shortest coefficients were taken, and have no standard errors. Consider ridge() or pcr()."
        )
    elif fit.rank < p + intercept:
        cause, effect = "a combination of earlier ones", "They get the coefficient 0 and"
        if min_norm:
            cause, effect = "collinear", "The shortest coefficients were taken, which have"
        warn(
            f"The design has rank {fit.rank}, not {p + intercept}: column(s) {fit._aliased_names()} of x are "
            f"constant or {cause}. {effect} no standard error. "
            "Drop redundant columns, or consider ridge()."
        )
    return fit
