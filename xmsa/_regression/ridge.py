"""Ridge regression, its path, and generalised cross-validation."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, tracks_gradient, widen
from .._arrays.floats import largest, quiet_overflow
from .._arrays.linalg import column_norms, invert_upper, matmul, subset
from .._arrays.types import A, Array, ArrayT
from .._decomposition.eigenpairs import graded_svd
from .._errors import InputError
from .._input.checks import as_array, require_same_place
from .._input.missing import Listwise
from .._input.types import Rows
from .._messages import Code
from .._moments.floats import among_zeros, eps_of
from .._moments.products import long_product
from .._moments.results import Moments
from .._options import require_flag
from .._results.base import Result
from .._results.summary import Summary, Table, format_value
from .._runtime.memory import require_memory
from .data import Sample, fit_sample, on_host, spans_constant, warn_if_inaccurate
from .model import LinearModel
from .selection import best_penalty, distinct_count, gcv, observations
from .solvers.choose import qr_summary, solve, with_gram
from .solvers.direct import direct_ridge
from .solvers.qr import QRSummary, householder
from .solvers.rank import column_noise
from .solvers.records import Solution, Specification, TrainingData

#: The number of penalties that ``"gcv"`` tries.
_GRID = 100
#: With more than this many columns for each row, GCV needs its correction.
_CROWDED = 2 / 3


@dataclass(frozen=True, eq=False, repr=False)
class RidgePath(Result[ArrayT]):
    """Ridge fits for a sequence of penalties. With m responses, all but `alphas` and `df` get an axis of m.

    Attributes
    ----------
    alphas : array (a,)
        The penalties.
    df : array (a,)
        The effective number of slopes at each.
    coef : array (a, p)
    intercept : array (a,)
    rss : array (a,)
    gcv : array (a,)
    corrected_gcv : array (a,) or None
        What made the choice in place of `gcv`, if there are more than two columns for every three rows.
    """

    alphas: ArrayT
    coef: ArrayT
    intercept: ArrayT
    df: ArrayT
    rss: ArrayT
    gcv: ArrayT
    corrected_gcv: ArrayT | None = None

    def table(self) -> Table:
        """The path as a table, with its errors summed over the responses."""
        sums = {"Residual SS": self.rss, "GCV": self.gcv, "Corrected GCV": self.corrected_gcv}
        totals = {k: to_host(a).reshape(a.shape[0], -1).sum(axis=1) for k, a in sums.items() if a is not None}
        return Table("Path", {"Alpha": self.alphas, "df": self.df, **totals})

    def summary(self) -> Summary:
        """The path as text, which a notebook shows as a table."""
        return Summary(f"Ridge path of {self.alphas.shape[0]} penalties", [self.table()])


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(LinearModel[ArrayT]):
    """A ridge fit of p columns. With m responses, arrays other than `df` get one more axis of length m.

    Like every linear model it has `coef`, `intercept`, `params`, `standardized_coef`, `constant`, `rss`, `r2`
    and `n`. Its own are `df` and `gcv`, and these:

    Attributes
    ----------
    alpha : float
        The penalty that was given, or that was chosen.
    path : RidgePath or None
        All candidates, if there were several.
    solver : str or None
        The method that ran: see `ols`.
    """

    alpha: float
    #: `df` in the widest float, shape (1,).
    trace: ArrayT
    path: RidgePath[ArrayT] | None

    _shown: ClassVar[tuple[str, ...]] = ("alpha",)

    @property
    def df(self) -> ArrayT:
        """The effective number of slopes: the trace of the hat matrix, without the intercept."""
        return self.variables.rounded(self.trace)[0]

    @property
    def gcv(self) -> ArrayT:
        r"""The score $n \mathrm{RSS} / (n - k)^2$, where $k$ is `df`, plus one for an intercept."""
        parameters = self.trace + int(self.has_intercept)
        return self.variables.per_response(
            gcv(self.residual_norms, parameters, self.variables.count or math.nan)
        )

    def _choice(self) -> str:
        if self.path is None:
            return ""
        alphas = to_host(self.path.alphas)
        rule = "GCV" if self.path.corrected_gcv is None else "corrected GCV"
        ends = {alphas.min(): " (the smallest tried)", alphas.max(): " (the largest tried)"}
        return f", the best of {len(alphas)} by {rule}{ends.get(alphas.dtype.type(self.alpha), '')}"

    def summary(self) -> Summary:
        """The coefficients and the fit, as text that a notebook shows as tables."""
        df = format_value(float(detach(self.df)))
        line = f"Alpha: {self.alpha:.6g}{self._choice()}. Effective slopes: {df}."
        return Summary(f"Ridge regression on {self._size()}", [line, *self._coefficient_tables()])


def _trace(solution: Solution) -> Array:
    return namespace(solution.slopes).ones_like(solution.intercepts[:1]) * solution.df


def _at(spec: Specification, alpha: Any) -> Specification:
    """`spec` with the penalty `alpha`, where 0 means least squares."""
    return replace(spec, alpha=alpha if tracks_gradient(alpha) or alpha > 0 else None)


class _SVD(NamedTuple):
    """A thin SVD: `effects` is y in the left vectors, and `expand` multiplies by the right ones."""

    values: Array
    effects: Array
    residual_norms: Array
    expand: Callable[[Array], Array]


def _thin_svd(x: Array, y: Array, residual_norms: Array, noise: Array) -> _SVD:
    """The SVD of `x`, without the directions that are only `noise`."""
    xp = namespace(x)
    rows, p = x.shape
    if rows > p:
        return _thin_svd(*householder(x, y, residual_norms), noise)
    if rows == 0:
        return _SVD(column_norms(x.T), y, residual_norms, functools.partial(matmul, x.T))
    gram = long_product(x, x.T)
    if 1e-100 < largest(gram) < 1e100:
        squares, left = xp.linalg.eigh(gram)
        floor = largest(noise) * (1 + math.sqrt(p / rows))
        if float(squares[0]) > max(eps_of(x) ** 0.25 * float(squares[-1]), floor * floor):
            values = xp.sqrt(squares)
            return _SVD(
                values, matmul(left.T, y), residual_norms, lambda z: matmul(matmul(left / values, z).T, x).T
            )
    values, right = graded_svd(x)
    right = subset(right, np.flatnonzero(to_host(values > column_norms(noise[:, None] * right))), axis=1)
    # Householder clears the short columns of what rounding has left in them of the long ones.
    r, effects, residual_norms = householder(matmul(x, right), y, residual_norms)
    values = xp.linalg.diagonal(r)
    right = matmul(right, invert_upper(r) * values)
    effects = xp.where(values[:, None] < 0, -effects, effects)
    return _SVD(xp.abs(values), effects, residual_norms, functools.partial(matmul, right))


def _grid(values: Array) -> np.ndarray:
    """Penalties from one that changes next to nothing to one that leaves next to nothing."""
    if values.shape[0] == 0:
        return np.ones(1)
    logs = 2 * np.log10(to_host(values).astype(np.float64))
    return np.logspace(max(logs.min() - 6, -300), min(logs.max() + 3, 300), _GRID)


def _path(summary: QRSummary, spec: Specification, alphas: Array | None) -> tuple[RidgePath, Any]:
    """The path from one SVD, over `alphas` or a grid, and the penalty on it with the least GCV."""
    variables, p = summary.variables, summary.variables.p
    n = observations(variables, 2, Code("one alpha"))
    plain = (summary if spec.intercept else summary.uncentred())._map_arrays(detach)
    xp, x, norms = namespace(plain.x), plain.x, column_norms(plain.x)
    noise = column_noise(plain, norms, stored=alphas is None or float(xp.min(detach(alphas))) == 0)
    if (scale := spec.scale(plain.variables)) is not None:
        x, noise = x / scale, noise / scale
    used = np.flatnonzero(to_host(norms))
    svd = _thin_svd(subset(x, used, 1), plain.y, plain.residual_norms, subset(noise, used))
    alphas = from_host(_grid(svd.values), x, x.dtype) if alphas is None else alphas
    count = alphas.shape[0]
    rank, m = svd.effects.shape
    require_memory(24 * count * p * m, x, f"A path of {count} penalties", "Pass fewer.")

    if tracks_gradient(summary.x, summary.y, alphas):  # An SVD has no finite gradient at repeated values.
        fits = [solve(TrainingData(qr=summary), _at(spec, alphas[i])) for i in range(count)]
        slopes = xp.stack([fit.slopes for fit in fits])
        residual_norms = xp.stack([fit.residual_norms for fit in fits])
        df = xp.concat([_trace(fit) for fit in fits])
    else:
        values = svd.values[:, None]
        gains = 1 / (values + alphas / values)
        shrunk = gains[:, :, None] * svd.effects[:, None, :]
        slopes = among_zeros(svd.expand(xp.reshape(shrunk, (rank, count * m))), used, p)
        slopes = xp.permute_dims(xp.reshape(slopes, (p, count, m)), (1, 0, 2))
        slopes = slopes if scale is None else slopes / scale[:, None]
        unfitted = column_norms(xp.reshape(shrunk * (alphas / values)[:, :, None], (rank, count * m)))
        residual_norms = xp.hypot(svd.residual_norms, xp.reshape(unfitted, (count, m)))
        df = xp.sum(gains * values, axis=0)

    parameters = df[:, None] + int(spec.intercept)
    scores = [gcv(residual_norms, parameters, n)]
    distinct = distinct_count(variables, n, rank, svd.residual_norms, spec.intercept)
    if p > _CROWDED * distinct:
        scores.append(gcv(residual_norms, parameters + 1, distinct))
    intercepts = variables.if_means_known(variables.intercepts(slopes, spec.intercept))
    coef, intercepts, *errors = map(variables.per_response, (slopes, intercepts, residual_norms**2, *scores))
    path = RidgePath(variables.rounded(alphas), coef, intercepts, variables.rounded(df), *errors)
    return path, alphas[best_penalty(alphas, scores[-1])]


def _checked_alpha(alpha: Any) -> Any:
    """A float or a list of floats, or a tensor if they carry a gradient; None for ``"gcv"``."""
    if isinstance(alpha, str) and alpha == "gcv":
        return None
    if type(alpha) in (int, float) and 0 <= alpha <= sys.float_info.max:
        return float(alpha)
    if not (alpha is None or isinstance(alpha, str | bool)):
        alphas = widen(as_array(alpha, "alpha"))
        values = to_host(alphas)
        if values.ndim <= 1 and np.all((values >= 0) & np.isfinite(values)):
            return alphas if tracks_gradient(alphas) else values.tolist()
    template = (
        "{argument} must be a number of zero or more, a sequence of such numbers, or 'gcv', not {given}."
    )
    raise InputError("alpha", template, given=f"{alpha!r:.60}")


@on_host
def _fit_with_care(data: TrainingData, spec: Specification, alpha: Any) -> Ridge:
    data = data if spec.intercept else with_gram(data)
    path = None
    if alpha is None or isinstance(alpha, list) or getattr(alpha, "ndim", 0) == 1:
        summary = qr_summary(data).without_dead_columns()
        alphas = from_host(alpha, summary.x, summary.x.dtype) if isinstance(alpha, list) else alpha
        path, alpha = _path(summary, spec, alphas)
        data = data._replace(qr=summary)
    found = solve(data, _at(spec, alpha))
    warn_if_inaccurate(found.error, data, found.variables.precision)
    if not spec.intercept and spans_constant(data, found.variables):
        found = found._replace(variables=replace(found.variables, spans_constant=True))
    return Ridge(*found[:6], float(detach(alpha)), _trace(found), path)


def _fit(data: TrainingData, spec: Specification, alpha: Any) -> Ridge:
    is_single = isinstance(alpha, float) or getattr(alpha, "ndim", 1) == 0
    if is_single and data.rows is not None and data.gram is None:
        with quiet_overflow():
            found = direct_ridge(data.rows, replace(spec, alpha=alpha))
        if found is not None:
            return Ridge(*found[:4], True, "cholesky", float(detach(alpha)), found[4], None)
    return _fit_with_care(data, spec, alpha)


def ridge(
    x: Rows[A] | Moments[A] | str,
    y: Any = None,
    alpha: float | Sequence[float] | Array | Literal["gcv"] = 1.0,
    *,
    intercept: bool = True,
    weights: Any = None,
    standardize: bool = False,
    data: Any = None,
    missing: Listwise = "raise",
) -> Ridge[A]:
    r"""Least squares with a penalty on the squared coefficients, as scikit-learn's Ridge has it.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection, Moments or formula
        As for `ols`.
    y : array (n,) or (n, m)
        As for `ols`.
    alpha : float, sequence of float or "gcv"
        The penalty. Of several, the best by generalised cross-validation is taken, and `path` has them all,
        from one decomposition. ``"gcv"`` tries 100 that span the squared singular values of `x`. With more
        than two columns for every three rows, the score is corrected so as not to favour interpolation. A
        warning says if the best is the largest tried, or the smallest and not 0.
    intercept : bool
        It is not penalised.
    weights : array (n,), optional
        As for `ols`.
    standardize : bool
        Penalise the coefficients of columns scaled to unit variance. The divisor is n, so that `alpha` is
        the ``lambda`` of R's ``MASS::lm.ridge``. `coef` is still in the original units.
    data : data frame, optional
        As for `ols`.
    missing : {"raise", "drop"}
        As for `ols`.

    Returns
    -------
    Ridge

    Notes
    -----
    $$\min_{b_0, b} \sum_i w_i (y_i - b_0 - x_i^\top b)^2 + \alpha \lVert b \rVert^2$$

    With the centred, weighted $X = U D V^\top$, the slopes are $V (D^2 + \alpha I)^{-1} D U^\top y$, and
    their effective number is $\sum_j d_j^2 / (d_j^2 + \alpha)$.

    References
    ----------
    Golub, G. H., Heath, M. and Wahba, G. (1979). Generalized cross-validation as a method for choosing a good
    ridge parameter. *Technometrics* 21, 215-223.

    Examples
    --------
    >>> import xmsa
    >>> x, y = [[1, 1], [2, 2], [3, 3], [4, 4]], [2, 4, 7, 8]
    >>> xmsa.ridge(x, y, 0.5).coef.round(4).tolist()
    [1.0, 1.0]
    >>> xmsa.ridge(x, y, [0.01, 0.1, 1, 10]).alpha
    0.1
    """
    checked = _checked_alpha(alpha)
    standardize = require_flag(standardize, "standardize")

    def fit(sample: Sample) -> Ridge:
        found = sample.training_data()
        if tracks_gradient(checked):
            given: Any = found.rows or found.qr or found.gram
            require_same_place(checked, "alpha", given.x if found.gram is None else found.gram.matrix, "x")
        return _fit(found, Specification(sample.intercept, standardize=standardize), checked)

    return fit_sample(fit, x, y, weights, data=data, missing=missing, intercept=intercept)
