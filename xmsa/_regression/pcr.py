"""Principal component regression."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import squared_spectral_norm
from .._arrays.types import A, Array, ArrayT
from .._decomposition.components import PCA
from .._decomposition.n_components import check_request, retain
from .._input.missing import Listwise
from .._input.types import Data, Rows
from .._messages import Code
from .._moments.floats import resolves
from .._moments.results import Moments
from .._options import require_flag, require_option
from .._results.base import Result
from .._results.summary import Summary
from .._runtime.memory import require_memory
from .components import components_of, nested_fits, require_centring
from .data import Sample, fit_sample, on_host, warn_if_inaccurate
from .folds import Folds, deal, folds_to_validate, has_rows, is_labels
from .model import LinearModel
from .paths import ComponentPath
from .selection import best_count, distinct_count, gcv, observations
from .solvers.choose import qr_summary, with_gram
from .solvers.qr import GRAM_MARGIN, QRSummary
from .solvers.records import TrainingData
from .validation import RULE_NAMES, Rule, validate
from .variables import Variables

#: Down to this eigenvalue of the correlations, the products give 4 digits in float32 and 10 in float64.
_LEAST_EIGENVALUE = {"float32": 3e-3, "float64": 1e-5}


@dataclass(frozen=True, eq=False, repr=False)
class PCRPath(ComponentPath[ArrayT], Result[ArrayT]):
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
    press_stderr : array (r,) or None
        Its standard error, from the spread between the folds.
    gcv : array (r,) or None
        The corrected score of generalised cross-validation, if that made the choice.
    """

    gcv: ArrayT | None = None

    _errors: ClassVar[dict[str, str]] = {"Corrected GCV": "gcv", "PRESS": "press"}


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
    rule : {"min", "one-se"}
        How cross-validation chose, if it did.
    solver : str or None
        The method that factored the data, before the components were taken: see `ols`.
    """

    n_components: int
    pca: PCA[ArrayT]
    path: PCRPath[ArrayT]
    rule: Rule = "min"

    _shown: ClassVar[tuple[str, ...]] = ("n_components",)

    def _choice(self) -> str:
        if self.path.press is None and self.path.gcv is None:
            return ""
        rule = "corrected GCV" if self.path.press is None else RULE_NAMES[self.rule]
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


def _fit(source: QRSummary | Folds, request: Any, standardize: bool, rule: Rule = "min") -> PCR:
    folds = None
    if isinstance(source, Folds):
        folds = source if source.can_validate else None
        total = source.totals()
        source = total(range(len(source.summaries)))
    summary = source.without_dead_columns()
    variables = summary.variables
    what = f"The coefficients of {variables.p} columns"
    require_memory(24 * variables.p * summary.y.shape[1], summary.x, what, "Use fewer responses.")
    fit = components_of(summary, standardize)
    fits = nested_fits(summary, fit)

    validation = None
    if folds is not None:
        validation = validate(
            folds, total, lambda part: nested_fits(part, components_of(part, standardize)), fit.rank
        )
        if request == "auto" and _hides_a_direction(folds, validation.press):
            validation = None
    errors = {}
    if validation is not None:
        errors = validation.errors
        k = validation.choose(rule, variables.precision)
    elif request == "auto":
        errors = {"gcv": _gcv_scores(fits.residual_norms, variables)}
        k = best_count(errors["gcv"], variables.precision)
    else:
        values, std = widen(detach(fit.eigenvalues))[: fit.rank], detach(fit._analysed_std())
        k = min(fit.rank, retain(request, values, std, fit.moments._map_arrays(detach), 0)[0])

    path = PCRPath._of(variables, fits, fit.explained_ratio[: fit.rank], **errors)
    return PCR(*fits.model(k, variables), summary.method, k, fit, path, rule)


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
    x: Rows[A] | Moments[A] | str,
    y: Any = None,
    n_components: float | Literal["auto", "cv", "kaiser", "parallel"] | None = "auto",
    *,
    standardize: bool = True,
    weights: Any = None,
    folds: int | str | Data[Any] = 10,
    rule: Rule = "min",
    data: Any = None,
    missing: Listwise = "raise",
) -> PCR[A]:
    r"""Regress `y` on the leading principal components of `x`, and transform back.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection, Moments or formula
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
    folds : int, "loo", labels (n,) or column name
        Row i goes to fold ``i % folds``, or to its own. Each fold is centred, scaled and decomposed afresh,
        from the summaries of the others, so the data are still read once. In a wide table, the repeats of a
        row go with it. With labels, the rows that share one are held out together.
    rule : {"min", "one-se"}
        Take the count with the least cross-validated error, or the smallest within one standard error of
        that. With ``"one-se"`` or with labels, ``"auto"`` means ``"cv"``.
    data : data frame, optional
        As for `ols`.
    missing : {"raise", "drop"}
        As for `ols`.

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
    require_option(rule, "rule", Rule)
    request = "cv" if n_components == "auto" and (rule != "min" or is_labels(folds)) else n_components

    def fit(sample: Sample) -> PCR:
        require_centring(sample.intercept)
        if request == "cv":
            dealt = folds_to_validate(
                sample, folds, Code("n_components", "auto" if request == n_components else 2)
            )
        elif request == "auto" and has_rows(sample):
            dealt = deal(sample, folds)
        else:
            return _fit_without_folds(sample.training_data(), request, standardize)
        with quiet_overflow():
            return _fit(dealt, request, standardize, rule)

    return fit_sample(fit, x, y, weights, data=data, missing=missing, folds=folds)
