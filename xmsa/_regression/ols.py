"""Ordinary and weighted least squares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.core import detach, float_dtype, from_host, is_array, namespace, to_host
from .._arrays.linalg import matmul
from .._arrays.types import A, Array, ArrayT
from .._errors import InputError, MissingValueError, warn
from .._input.batches import Batch, no_values
from .._input.checks import as_array, as_like, as_predictors, require_finite
from .._input.frames import column_names
from .._input.missing import Listwise, with_gaps
from .._input.names import name_of, require_same_rows
from .._input.stacks import as_partners, is_stack, map_stacks
from .._input.types import Data, Names, Rows
from .._messages import Code, Message
from .._moments.results import Moments
from .._options import require_flag, require_option
from .._results.base import Result
from .._results.summary import Summary, Table
from .data import on_host, read_sample, spans_constant, warn_if_inaccurate
from .inference import Regression
from .solvers.choose import solve, with_gram
from .solvers.records import Method, Solution, Solver, Specification, TrainingData
from .solvers.stacks import solve_stack


@dataclass(frozen=True, eq=False, repr=False)
class LeastSquares(Result[ArrayT]):
    """The solution of ``a @ solution ≈ b``.

    For [stacks](conventions.md#stacks-of-matrices), `solution`, `rank` and `residuals` are arrays that start
    with their leading dimensions.

    Attributes
    ----------
    solution : array (p,) or (p, m)
        The shortest one, if there are many.
    rank : int
        The rank of `a`, which does not depend on the units of its columns, dead ones aside.
    residuals : array () or (m,)
        The sum of squared residuals for each column of `b`, whatever the shape and rank of `a`.
    columns : tuple or None
        The names of the columns of `a`, if it is a data frame.
    responses : tuple or None
        Those of `b`.
    solver : str or None
        The method that ran: see `ols`. None if the matrices of a stack needed different ones.
    dropped : integer array or None
        The positions of the incomplete rows that were left out. There are `n_dropped`. For a stack,
        each is a row of indices: those of the matrix, then that of the row.
    """

    solution: ArrayT
    rank: int | Any
    residuals: ArrayT
    columns: Names | None
    responses: Names | None
    solver: Method | None
    dropped: Array | None = None

    @property
    def n_dropped(self) -> int:
        """The number of incomplete rows that were left out."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    def summary(self) -> Summary:
        """The solution as text, which a notebook shows as tables."""
        stack = tuple(getattr(self.rank, "shape", ()))
        p, *sides = self.solution.shape[len(stack) :]
        names = [
            str(name) for name in self.responses or ([f"b{j}" for j in range(*sides)] if sides else ["b"])
        ]

        def by_side(values: Array) -> dict[str, Any]:
            return dict(zip(names, to_host(values).reshape(-1, len(names)).T, strict=True))

        terms: Any = self.columns or range(p)
        fits = Table("", {"Right-hand side": names, "Residual SS": to_host(self.residuals).reshape(-1)})
        subject = f"of rank {self.rank}"
        if stack:
            matrices = [str(list(index)) for index in np.ndindex(stack)]
            terms = [f"{matrix} {term}" for matrix in matrices for term in terms]
            ranks = to_host(self.rank).reshape(-1)
            fits = Table("Residual SS", {"Matrix": matrices, "Rank": ranks, **by_side(self.residuals)})
            subject = f"for {len(matrices)} matrices"
        tables = [Table("Solution", {"": terms, **by_side(self.solution)}), fits]
        gaps = f" ({self.n_dropped} incomplete row(s) dropped)" if self.n_dropped else ""
        return Summary(f"Least squares on {p} columns, {subject}{gaps}", tables)


@on_host
def _least_squares(
    data: TrainingData, solver: Solver, columns: Names | None, responses: Names | None
) -> LeastSquares:
    found = solve(data, Specification(intercept=False, solver=solver))
    variables = found.variables
    warn_if_inaccurate(found.error, data, variables.precision)
    rss = variables.rounded(found.residual_norms**2)
    rss = namespace(rss).reshape(rss, ()) if variables.vector else rss
    return LeastSquares(
        variables.per_response(found.slopes), found.rank, rss, columns, responses, found.method
    )


def _solve_rows(rows: Batch, solver: Solver, columns: Names | None, responses: Names | None) -> LeastSquares:
    try:
        return replace(_least_squares(TrainingData(rows), solver, columns, responses), dropped=rows.dropped)
    except ValueError:  # The message calls them x and y.
        for values, name, names in ((rows.x, "a", columns), (rows.y, "b", responses)):
            require_finite(with_gaps(as_array(values, name), rows.dropped, 0), name, columns=names)
        raise


def _complete(rows: Batch, columns: Names | None) -> Batch:
    if (kept := rows.complete()).x.shape[0]:
        return kept
    xp = namespace(rows.x)
    if (empty := to_host(xp.all(xp.isnan(rows.x), axis=0))).any():
        raise no_values("a", name_of(int(empty.argmax()), columns))
    raise InputError(
        "a", "Every row of {argument} has a missing value. Leave out the columns with the most gaps."
    )


def _as_stacks(a: Any, b: Any) -> tuple[Array, Array, bool]:
    """`a` and `b` as matrices or stacks, and whether the columns of that `b` stand for vectors."""
    if not is_stack(a) and as_array(a, "a", cast=False).ndim == 1:
        a = a[:, None] if is_array(a) else [[value] for value in a]
    given = b if is_array(b) else as_array(b, "b")
    are_vectors = given.ndim < 2 or tuple(given.shape) == tuple(np.shape(a)[:-1])
    a, b = as_partners(a=a, b=given[..., None] if are_vectors and given.ndim else given)
    if b.shape[-2] != a.shape[-2]:
        raise InputError(
            "b",
            f"b has shape {tuple(given.shape)}, but a has shape {tuple(a.shape)}. Give a vector for each "
            f"matrix, {tuple(a.shape[:-1])}, or one for all, or matrices of {a.shape[-2]} row(s).",
        )
    return a, b, are_vectors


def _of_stacks(a: Any, b: Any, solver: Solver, missing: Listwise) -> LeastSquares:
    names = column_names(a), column_names(b)
    a, b, are_vectors = _as_stacks(a, b)
    xp, (n, p), sides = namespace(a), a.shape[-2:], () if are_vectors else (b.shape[-1],)
    methods: set[Method | None] = set()

    def each(a: Array, b: Array) -> list[Array]:
        fit = lstsq(a, b[:, 0] if are_vectors else b, solver=solver, missing=missing)
        methods.add(fit.solver)
        return [fit.solution, fit.residuals, from_host(fit.rank, a)]

    def together(a: Array, b: Array) -> list[Array]:
        solution, residuals, certain = solve_stack(a, b)
        methods.update(["cholesky"] if xp.any(certain) else [])
        return [solution, residuals, from_host(np.full(a.shape[0], p), a), certain]

    route = together if n >= p and solver in ("auto", "normal") else None
    solution, residuals, rank = map_stacks(each, {"a": a, "b": b}, [(p, *sides), sides, ()], route)
    solution, residuals = (xp.astype(x, float_dtype(a), copy=False) for x in (solution, residuals))
    method = methods.pop() if len(methods) == 1 else None
    dropped = _incomplete(a, b) if missing == "drop" and 0 not in rank.shape else None
    return LeastSquares(solution, xp.astype(rank, xp.int64), residuals, *names, method, dropped)


def _incomplete(a: Array, b: Array) -> Array | None:
    """The indices of the rows of two stacks that have a NaN, if there are any."""
    xp = namespace(a)
    in_a, in_b = (xp.any(xp.isnan(xp.astype(x, float_dtype(x), copy=False)), axis=-1) for x in (a, b))
    indices = xp.stack(xp.nonzero(in_a | in_b), axis=1)
    return indices if indices.shape[0] else None


def lstsq(a: Data[A], b: Data[A], *, solver: Solver = "auto", missing: Listwise = "raise") -> LeastSquares[A]:
    r"""Minimise the length of ``a @ solution - b``, whatever the shape and rank of `a`.

    Parameters
    ----------
    a : array (..., n, p) or data frame
    b : array (..., n) or (..., n, m)
        Each matrix of a [stack](conventions.md#stacks-of-matrices) is solved by itself. As in PyTorch, `b`
        holds vectors if it is 1-D or its shape is ``a.shape[:-1]``, and otherwise matrices, which broadcast.
    solver : {"auto", "normal", "qr", "svd"}
        ``"auto"`` takes the normal equations when their condition allows, and an orthogonal factorisation
        otherwise. All solvers refine an ill-conditioned solution, and give the same rank.
    missing : {"raise", "drop"}
        ``"drop"`` leaves out the rows that have a NaN in `a` or `b`.

    Returns
    -------
    LeastSquares

    Notes
    -----
    The solution is $A^+ b$, where $A^+$ is the Moore-Penrose inverse: of all $x$ that minimise
    $\lVert A x - b \rVert_2$, the shortest.

    References
    ----------
    Björck, Å. (1996). *Numerical Methods for Least Squares Problems*. SIAM.

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.lstsq([[1, 1], [2, 2], [3, 3]], [2, 4, 6])
    >>> fit.rank, fit.solution.round(12).tolist()
    (1, [1.0, 1.0])
    """
    require_option(solver, "solver", Solver)
    require_option(missing, "missing", Listwise)
    if is_stack(a) or is_stack(b):
        return _of_stacks(a, b, solver, missing)
    columns, responses = column_names(a), column_names(b)
    require_same_rows(b, "b", a, "a")
    x = as_predictors(a, "a")
    y = as_like(b, "b", x, "a")
    if y.ndim not in (1, 2) or y.shape[0] != x.shape[0]:
        shapes = f"b has shape {tuple(y.shape)}, but a has {x.shape[0]} row(s)"
        raise InputError("b", f"{shapes}. Give one value, or one row of values, for each.")
    try:
        return _solve_rows(Batch(x, y), solver, columns, responses)
    except MissingValueError:
        if missing == "raise":
            raise
    return _solve_rows(_complete(Batch(x, y), columns), solver, columns, responses)


def _regression(found: Solution) -> Regression:
    rank = found.rank + found.has_intercept
    return Regression(*found[:6], rank, found.whitener, found.effects, found.aliased, found.null_space)


def _nearly_spans_constant(fit: Regression) -> bool:
    """Whether the columns of a fit without an intercept would explain nearly all of a column of ones."""
    effects = matmul(fit.variables.mean_row()[: fit.variables.p], fit.whitener)
    return float(detach(namespace(effects).vecdot(effects, effects))) > 0.999


@on_host
def fit_ols(data: TrainingData, spec: Specification) -> Regression:
    """`ols` without its warning about the rank."""
    data = data if spec.intercept else with_gram(data)
    found = solve(data, spec)
    warn_if_inaccurate(found.error, data, found.variables.precision)
    if data.rows is None and data.gram is not None and found.rss_error > 1e-3:
        warn_if_inaccurate(
            max(found.rss_error, 0.011), data, found.variables.precision, "the standard errors"
        )
    fit = _regression(found)
    if spec.intercept or not (_nearly_spans_constant(fit) and spans_constant(data, fit.variables)):
        return fit
    centred = _regression(solve(data, Specification(inference=True)))
    return replace(fit, variables=replace(fit.variables, spans_constant=True), centred=centred)


def _warn_of_rank(fit: Regression, min_norm: bool) -> None:
    values: dict[str, Any] = {"argument": "x", "rank": fit.rank, "size": fit.rank + fit._deficiency()}
    if fit.variables.is_wide(fit.has_intercept):
        template = (
            "{argument} has {n} row(s) for {size} parameters, so the design has only rank {rank}. "
            "The shortest coefficients were taken, and have no standard errors. Consider {ridge} or {pcr}."
        )
        warn(template, n=fit.n, ridge=Code("ridge()"), pcr=Code("pcr()"), **values)
        return
    template = (
        "The design has rank {rank}, not {size}: column(s) {columns} of {argument} are constant or {cause}. "
        "Drop redundant columns, or consider {ridge}."
    )
    cause = Message("a combination of earlier ones. They get the coefficient 0 and no standard error")
    if min_norm:
        cause = Message("collinear. The shortest coefficients were taken, which have no standard error")
    warn(template, columns=fit._aliased_names(), cause=cause, ridge=Code("ridge()"), **values)


def ols(
    x: Rows[A] | Moments[A] | str,
    y: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    weights: Any = None,
    solver: Solver = "auto",
    min_norm: bool = False,
    missing: Listwise = "raise",
) -> Regression[A]:
    r"""Regress `y` on the columns of `x` by least squares, with tests, intervals and diagnostics.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection, Moments or str
        Observations in rows, without a column of ones; a vector is a single predictor. Text and categorical
        columns get treatment coding. A string is a formula, such as ``"pay ~ grade * years"``. Batches are
        ``(x, y)`` pairs. Moments are those of the predictors and the responses together, and their weights
        count repeated rows. From a matrix without means, the intercept is NaN and no rows are predicted.
    y : array (n,) or (n, m), str or list of str
        Left out for pairs and formulas. A name picks a column of a data frame `x`. For Moments, the name or
        position of the response, or a list; by default the last.
    data : data frame, iterable of data frames or Dask data frame, optional
        The columns that a formula names.
    intercept : bool
        Without one, R² and F are about zero, unless the columns include ones or a full set of dummies.
    weights : array (n,) or str, optional
        Inverse error variances up to a common factor, as in R, or the name of their column. Rows of weight
        zero are ignored.
    solver : {"auto", "normal", "qr", "svd"}
        As for `lstsq`.
    min_norm : bool
        What to do with a column that is a combination of earlier ones. By default it gets the coefficient 0,
        as in R. If true, the shortest of all best-fitting `coef` is taken, as in scikit-learn, and as always
        with more columns than rows. The fitted values are the same, and a warning names the columns.
    missing : {"raise", "drop"}
        ``"drop"`` leaves out the rows with a gap in any column that the model uses, or in the weights. The
        result lists them in `dropped`, and predicts NaN for an incomplete row.

    Returns
    -------
    Regression

    Notes
    -----
    $$\hat\beta = \arg\min_\beta \sum_i w_i (y_i - x_i^\top \beta)^2 = (X^\top W X)^{-1} X^\top W y$$

    The result's `solver` says what ran: ``"cholesky"`` (the centred normal equations), ``"qr"``
    (Householder's), ``"svqb"`` (a second pass of matrix products), ``"eigh"`` (eigenvectors of a singular
    covariance matrix), ``"svd"``, or with more columns than rows ``"dual-cholesky"`` or ``"dual-qr"``.

    References
    ----------
    Seber, G. A. F. and Lee, A. J. (2003). *Linear Regression Analysis*, 2nd edition. Wiley.

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.ols([[1], [2], [3], [4], [5]], [2.2, 4.1, 6.3, 7.9, 10.0])
    >>> fit.params.round(3).tolist(), fit.stderr.round(3).tolist()
    ([0.28, 1.94], [0.153, 0.046])
    >>> fit.predict([[6]]).round(2).tolist()
    [11.92]
    """
    require_option(solver, "solver", Solver)
    min_norm = require_flag(min_norm, "min_norm")
    sample = read_sample(x, y, weights, data, missing, intercept)
    spec = Specification(sample.intercept, solver, min_norm, inference=True)
    if missing == "raise":
        fit = fit_ols(sample.training_data(solver), spec)
    else:
        fit = sample.fitted(lambda rows: fit_ols(rows.training_data(solver), spec))
    fit = sample.noted_in(fit)
    if fit.rank < fit.variables.p + fit.has_intercept:
        _warn_of_rank(fit, min_norm)
    return fit
