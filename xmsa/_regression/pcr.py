"""Principal component regression."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen
from .._arrays.floats import quiet_overflow, quotient
from .._arrays.linalg import matmul, squared_spectral_norm
from .._arrays.types import A, Array, ArrayT
from .._decomposition.components import PCA
from .._decomposition.n_components import check_request, retain
from .._errors import InputError, InputTypeError
from .._input.types import Rows
from .._messages import Code
from .._moments.floats import resolves
from .._moments.results import Moments
from .._options import require_flag
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.memory import require_memory
from .components import components_of, nested_fits
from .data import on_host, read, warn_if_inaccurate
from .folds import Folds, deal, press_of
from .model import LinearModel
from .selection import best_count, distinct_count, gcv, observations
from .solvers.choose import qr_summary, with_gram
from .solvers.qr import GRAM_MARGIN, QRSummary
from .solvers.records import TrainingData
from .variables import Variables

#: Down to this eigenvalue of the correlations, the products give 4 digits in float32 and 10 in float64.
_LEAST_EIGENVALUE = {"float32": 3e-3, "float64": 1e-5}


@dataclass(frozen=True, eq=False, repr=False)
class PCRPath(Result[ArrayT]):
    """The fits with each of `n_components` 1, 2, ..., r: their `coef`, their `intercept`, and their errors.

    With m responses, all but `n_components` and `explained_ratio` get an axis of m.

    Attributes
    ----------
    explained_ratio : array (r,)
        The share of the variance of x that so many components hold.
    rss : array (r,)
    r2 : array (r,)
    press : array (r,) or None
        The cross-validated sum of squared errors.
    gcv : array (r,) or None
        The corrected score of generalised cross-validation, if that made the choice.
    """

    variables: Variables = field(repr=False)
    #: Columns that turn centred rows into orthonormal scores, and the responses' effects on those.
    directions: ArrayT = field(repr=False)
    effects: ArrayT = field(repr=False)
    explained_ratio: ArrayT
    rss: ArrayT
    r2: ArrayT
    press: ArrayT | None = None
    gcv: ArrayT | None = None

    @property
    def n_components(self) -> ArrayT:
        """The counts 1, 2, ..., r."""
        return from_host(np.arange(1, self.effects.shape[0] + 1), self.effects)

    def _running(self, directions: Array) -> Array:
        terms = directions.T[:, :, None] * self.effects[:, None, :]
        return namespace(terms).cumulative_sum(terms, axis=0)

    @property
    def coef(self) -> ArrayT:
        """The slopes in the original units, shape (r, p)."""
        return self.variables.per_response(self._running(self.directions))

    @property
    def intercept(self) -> ArrayT:
        """The intercepts, shape (r,); NaN if the means are unknown."""
        variables = self.variables
        at_center = self._running(matmul(variables.x.center[None, :], self.directions))[:, 0, :]
        return variables.per_response(variables.if_means_known(variables.y.center - at_center))

    def table(self) -> Table:
        """The path as a table, with its errors summed over the responses."""

        def over_responses(values: Array) -> np.ndarray:
            return to_host(values).reshape(values.shape[0], self.effects.shape[1]).sum(axis=1)

        mean_r2 = self.r2 / self.effects.shape[1]
        sums = {"Residual SS": self.rss, "R²": mean_r2, "PRESS": self.press, "Corrected GCV": self.gcv}
        totals = {key: over_responses(values) for key, values in sums.items() if values is not None}
        return Table("Path", {"Components": self.n_components, "Share of x": self.explained_ratio, **totals})

    def summary(self) -> Summary:
        """The path as text, which a notebook shows as a table."""
        return Summary(f"Regressions on up to {self.effects.shape[0]} components", [self.table()])


@dataclass(frozen=True, eq=False, repr=False)
class PCR(LinearModel[ArrayT]):
    """A regression on the principal components of p columns. With m responses, arrays get an axis of m.

    Like every linear model it has `coef`, `intercept`, `params`, `standardized_coef`, `constant`, `rss`, `r2`
    and `n`.

    Attributes
    ----------
    n_components : int
        How many components were used: never more than have any variance.
    pca : PCA
        All components of x. The first `n_components` were used.
    path : PCRPath
        The fits with every number of components.
    solver : str or None
        The method that factored the data, before the components were taken: see `ols`.
    """

    n_components: int
    pca: PCA[ArrayT]
    path: PCRPath[ArrayT]

    _shown: ClassVar[tuple[str, ...]] = ("n_components",)

    def _choice(self) -> str:
        if self.path.press is None and self.path.gcv is None:
            return ""
        rule = "corrected GCV" if self.path.press is None else "cross-validation"
        ends = {1: " (the fewest possible)", self.pca.rank: " (the most possible, which is least squares)"}
        return f", chosen by {rule}{ends.get(self.n_components, '')}"

    def summary(self) -> Summary:
        """The coefficients and the path, as text that a notebook shows as tables."""
        share = to_host(self.pca.explained_ratio)[: self.n_components].sum()
        line = (
            f"Used: {self.n_components} component(s){self._choice()}, with {share:.2%} of the variance of x."
        )
        parts = [line, *self._coefficient_tables(), self.path.table()]
        return Summary(f"Principal component regression on {self._size()}", parts)


def _gcv_scores(residual_norms: Array, variables: Variables) -> Array:
    """The corrected scores of 0, 1, ... components; infinite beyond the counts that ten folds could test."""
    rank = residual_norms.shape[0] - 1
    n = distinct_count(
        variables, observations(variables, 2, Code("n_components")), rank, residual_norms[-1, :], True
    )
    parameters = from_host(np.arange(1, rank + 2)[:, None], residual_norms, residual_norms.dtype)
    return namespace(parameters).where(parameters > 0.9 * n, math.inf, gcv(residual_norms, parameters + 1, n))


def _hides_a_direction(folds: Folds, press: Array) -> bool:
    """Whether no fold could test the last component, for all its rows, as when each holds one period."""
    rank = press.shape[0] - 1
    return 0 < rank < 0.4 * folds.n and bool(namespace(press).all(press[-1, :] == press[-2, :]))


def _fit(source: QRSummary | Folds, request: Any, standardize: bool) -> PCR:
    folds = None
    if isinstance(source, Folds):
        folds = source if source.can_validate else None
        total = source.totals()
        source = total(range(len(source.summaries)))
    summary = source.without_dead_columns()
    xp, variables = namespace(summary.x), summary.variables
    what = f"The coefficients of {variables.p} columns"
    require_memory(24 * variables.p * summary.y.shape[1], summary.x, what, "Use fewer responses.")
    fit = components_of(summary, standardize)
    directions, effects, norms = nested_fits(summary, fit)

    scores = {}
    errors: Any = None if folds is None else press_of(folds, total, standardize, fit.rank)
    if folds is not None and (request == "cv" or not _hides_a_direction(folds, errors)):
        k = best_count(errors, variables.precision)
        scores["press"] = variables.per_response(errors[1:, :])
    elif request == "auto":
        errors = _gcv_scores(norms, variables)
        k = best_count(errors, variables.precision)
        scores["gcv"] = variables.per_response(errors[1:, :])
    else:
        values, std = widen(detach(fit.eigenvalues))[: fit.rank], detach(fit._analysed_std())
        k = min(fit.rank, retain(request, values, std, fit.moments._map_arrays(detach), 0)[0])

    unexplained = xp.where(norms[0, :] == 0, np.nan, quotient(norms[1:, :], norms[:1, :]) ** 2)
    share = xp.cumulative_sum(fit.explained_ratio[: fit.rank])
    rss, r2 = map(variables.per_response, (norms[1:, :] ** 2, 1 - unexplained))
    path = PCRPath(variables, directions, effects, share, rss, r2, **scores)
    slopes = matmul(directions[:, :k], effects[:k, :])
    return PCR(
        variables, slopes, variables.intercepts(slopes), norms[k, :], True, summary.method, k, fit, path
    )


@on_host
def _fit_without_folds(data: TrainingData, request: Any, standardize: bool) -> PCR:
    source = data if data.rows is None or data.rows.has_gradient else with_gram(data)
    if source.rows is not None and (gram := source.gram) is not None:
        p = gram.variables.p
        if resolves(gram.matrix[:p, :p], _LEAST_EIGENVALUE[gram.variables.precision]):
            source = TrainingData(gram=gram)  # No second pass over the rows is needed.
    summary = qr_summary(source)
    fit = _fit(summary, request, standardize)
    if summary.gram_error:
        directions = fit.variables.x_norms()[:, None] * fit.path.directions[:, : fit.n_components]
        error = summary.gram_error / GRAM_MARGIN * squared_spectral_norm(directions)
        warn_if_inaccurate(error, data, fit.variables.precision)
    return fit


def pcr(
    x: Rows[A] | Moments[A],
    y: Any = None,
    n_components: float | Literal["auto", "cv", "kaiser", "parallel"] | None = "auto",
    *,
    standardize: bool = True,
    weights: Any = None,
    folds: int | Literal["loo"] = 10,
) -> PCR[A]:
    r"""Regress `y` on the leading principal components of `x`, and transform back.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        As for `ols`.
    y : array (n,) or (n, m)
        As for `ols`.
    n_components : "auto", "cv", int, float, "kaiser", "parallel" or None
        ``"cv"`` takes the count with the least cross-validated error. So does ``"auto"``, except from
        Moments, which have no rows to hold out: there it takes the least corrected GCV, as it does if every
        fold holds a whole dummy column. The rest are as for `pca`, and do not look at `y`.
    standardize : bool
        Take the components of the correlations, not of the covariances.
    weights : array (n,), optional
        As for `ols`. They also enter the components.
    folds : int or "loo"
        Row i goes to fold ``i % folds``, or to its own. Each fold is centred, scaled and decomposed afresh,
        from the summaries of the others, so the data are still read once. In a wide table, the repeats of a
        row go with it.

    Returns
    -------
    PCR

    Notes
    -----
    With the centred, scaled and weighted $Z = U D V^\top$, the slopes of $Z$ on $k$ components are

    $$b = \sum_{j \le k} v_j \, u_j^\top y / d_j$$

    References
    ----------
    Massy, W. F. (1965). Principal components regression in exploratory statistical research. *Journal of the
    American Statistical Association* 60, 234-256.

    Examples
    --------
    >>> import xmsa
    >>> x, y = [[1, 10], [2, 21], [3, 29], [4, 40], [5, 50]], [3, 5, 7, 9, 11]
    >>> fit = xmsa.pcr(x, y, 0.85)
    >>> fit.n_components, fit.coef.round(3).tolist()
    (1, [1.0, 0.101])
    """
    standardize = require_flag(standardize, "standardize")
    check_request(n_components, "auto", "cv")
    if n_components in ("auto", "cv") and not isinstance(x, Moments | QRSummary | TrainingData):
        dealt = x if isinstance(x, Folds) else deal(x, y, weights, folds)
        if n_components == "cv" and not dealt.can_validate:
            template = "{argument} has {n} row(s), too few to leave 2 in every fit. Add rows or folds."
            raise InputError("x", template, n=dealt.n)
        with quiet_overflow():
            return _fit(dealt, n_components, standardize)
    if n_components == "cv":
        template = "Cross-validation needs rows to hold out. Pass rows or batches, or {option}."
        raise InputTypeError("n_components", template, option=Code("n_components", "auto"))
    return _fit_without_folds(read(x, y, weights), n_components, standardize)
