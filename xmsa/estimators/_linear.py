"""The regressions as scikit-learn's regressors."""

import contextlib
import dataclasses
from numbers import Integral, Real
from typing import Any, ClassVar, Self, get_args

import numpy as np
from sklearn import linear_model
from sklearn.base import ClassNamePrefixFeaturesOutMixin, MultiOutputMixin, RegressorMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._arrays.core import from_host, is_array, namespace, to_host
from .._arrays.types import Array
from .._decomposition.n_components import RULES
from .._errors import InputError
from .._input.batches import is_batched
from .._input.checks import as_array, require_finite
from .._input.types import Names
from .._moments.floats import among_zeros
from .._moments.results import Moments
from .._regression.data import Sample, read, summarise, summary_of
from .._regression.folds import Folds, deal
from .._regression.model import LinearModel
from .._regression.ols import fit_ols
from .._regression.pcr import pcr
from .._regression.pls import pls
from .._regression.ridge import ridge
from .._regression.solvers.choose import with_gram
from .._regression.solvers.qr import QRSummary
from .._regression.solvers.records import Gram, Specification, TrainingData
from .._regression.stepwise import Criterion, stepwise
from .._regression.stepwise_search import Direction
from .._regression.validation import Rule
from ._base import SummaryEstimator, as_table, beside, following, row_weights

_NO_BOUNDS = (False, "the coefficients are not constrained")


def _as_qr(summary: Any) -> Any:
    return summary_of(TrainingData(gram=summary)) if isinstance(summary, Gram) else summary


def _counting_repeats(result: Any) -> Any:
    """A summary or a fit whose weights count repeated rows, as scikit-learn's do."""
    variables = dataclasses.replace(result.variables, frequency_weights=True, log_weight=0.0)
    return dataclasses.replace(result, variables=variables)


class _Regressor(MultiOutputMixin, RegressorMixin, SummaryEstimator):
    def _alongside(self, x: Any, y: Any, sample_weight: Any) -> tuple[Any, Any]:
        if y is None and not (is_batched(x) or isinstance(x, Moments)):
            raise InputError("y", f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return beside(y, x), row_weights(sample_weight, x)

    def _summarise(self, x: Any, *alongside: Any) -> QRSummary:
        return summarise(x, *self._alongside(x, *alongside))

    def _layout(self, summary: Any) -> tuple[int, Names | None]:
        return summary.variables.p, summary.variables.x.columns

    def _earlier(self) -> QRSummary:
        return _as_qr(super()._earlier())

    def __getstate__(self) -> dict[str, Any]:
        """A summary holds its latest small batches nearly as they came. A pickle must not."""
        state = dict(super().__getstate__())
        if (
            isinstance(summary := state.get("_summary"), QRSummary)
            and summary.x.shape[0] > summary.variables.p
        ):
            state["_summary"] = summary.compressed()
        return state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`, which may also be a Dask collection, or an iterable of batches or ``(X, y)`` pairs."""
        self._check_params()
        x = as_table(X)
        data = with_gram(read(x, *self._alongside(x, y, sample_weight)))
        fit = self._solve(data)
        summary: Any = data.gram
        # With no more rows than columns, a summary would amount to the rows themselves.
        if summary is None and (fit.n if data.rows is None else data.rows.x.shape[0]) > fit.variables.p:
            summary = summary_of(data).compressed()
        return self._store(summary, fit, *self._layout(fit))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add the rows of `X` and `y` to those seen so far."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """The predictions for the rows of `X`. Named columns are matched by name."""
        x = self._new_rows(X)
        # The shortest coefficients are this estimator's definition, so no row is warned of.
        return LinearModel.predict(following(self.result_, x), x)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions for `X`."""
        parts = (y, self.predict(X), sample_weight)
        y, predictions, weights = (to_host(a) if is_array(a) and not is_batched(a) else a for a in parts)
        return r2_score(y, predictions, sample_weight=weights)

    @property
    def coef_(self) -> Array:
        """The slopes, shape (p,) or (m, p)."""
        coef = self.result_.coef
        return coef if coef.ndim == 1 else coef.T

    @property
    def intercept_(self) -> Any:
        """The intercept of each target, or 0.0 for a fit without one."""
        return self.result_.intercept if self.result_.has_intercept else 0.0


class LinearRegression(_Regressor):
    """Least squares. Of many solutions the shortest is taken, and the rank does not depend on units.

    Parameters
    ----------
    fit_intercept : bool
    copy_X, n_jobs
        They permit overwriting the input and using more processes, neither of which is needed.
    tol, positive
        Only the defaults are supported.

    Attributes
    ----------
    coef_ : array (p,) or (m, p)
    intercept_ : 0-d array or array (m,)
    rank_ : int
        The rank of `X`, once centred if there is an intercept.
    singular_ : array (p,)
        Its singular values. Absent after a `fit` to more columns than rows.
    result_ : Regression
        With standard errors, tests and diagnostics.

    Examples
    --------
    >>> from xmsa.estimators import LinearRegression
    >>> model = LinearRegression().fit([[1], [2], [3], [4], [5]], [2.2, 4.1, 6.3, 7.9, 10.0])
    >>> model.coef_.round(3).tolist(), model.result_.stderr.round(3).tolist()
    ([1.94], [0.153, 0.046])
    """

    _parameter_constraints: ClassVar = linear_model.LinearRegression._parameter_constraints
    _fixed: ClassVar = {"tol": (1e-6, "the rank is judged from rounding alone"), "positive": _NO_BOUNDS}

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _solve(self, summary: Any) -> LinearModel:
        return fit_ols(read(summary, None, None), Specification(bool(self.fit_intercept), inference=True))

    @property
    def rank_(self) -> int:
        """The rank of `X`, once centred if there is an intercept."""
        return self.result_.rank - self.result_.has_intercept

    @property
    def singular_(self) -> Array:
        """The singular values that go with `rank_`. Absent after a `fit` to more columns than rows."""
        fit, xp = self.result_, namespace(self.result_.slopes)
        if fit.whitener.shape[1] == fit.variables.p:
            return fit.variables.rounded(xp.flip(1 / xp.linalg.svdvals(fit.whitener)))
        if self._summary is None:
            raise AttributeError("singular_ is not computed by a fit to more columns than rows.")
        summary = _as_qr(self._summary).without_dead_columns()
        values = np.zeros(min(fit.variables.p, fit.n))
        rows = to_host((summary if fit.has_intercept else summary.uncentred()).x)
        values[: self.rank_] = np.linalg.svdvals(rows)[: self.rank_]
        return fit.variables.rounded(from_host(values, fit.slopes))


class Ridge(_Regressor):
    """Minimise the squared residuals plus `alpha` times the squared coefficients.

    Parameters
    ----------
    alpha : float or array (m,)
        One penalty, or one for each target.
    fit_intercept : bool
    copy_X, max_iter, tol, solver, random_state
        They say how to approach the minimum. It is found directly, so every setting is met.
    positive : False
        Constraints are not supported.

    Attributes
    ----------
    coef_ : array (p,) or (m, p)
    intercept_ : 0-d array or array (m,)
    n_iter_ : 1
    solver_ : "direct"
    result_ : xmsa.Ridge
        With a penalty for each target, it has only the coefficients, the fit and `predict`.

    Examples
    --------
    >>> from xmsa.estimators import Ridge
    >>> Ridge(0.5).fit([[1, 1], [2, 2], [3, 3], [4, 4]], [2, 4, 7, 8]).coef_.round(4).tolist()
    [1.0, 1.0]
    """

    _parameter_constraints: ClassVar = linear_model.Ridge._parameter_constraints | {
        "alpha": [*linear_model.Ridge._parameter_constraints["alpha"], "array-like"]
    }
    _fixed: ClassVar = {"positive": _NO_BOUNDS}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _solve(self, summary: Any) -> LinearModel:
        alphas = list(self.alpha) if np.ndim(self.alpha) else [self.alpha]
        fits = [ridge(summary, None, alpha, intercept=self.fit_intercept) for alpha in alphas]
        if len(fits) == 1:
            return fits[0]
        if not fits or len(fits) != fits[0].intercepts.shape[0]:
            raise InputError("alpha", f"alpha has {len(fits)} penalties. Give one, or one for each target.")
        xp = namespace(fits[0].slopes)
        slopes, intercepts, norms = (
            xp.stack([getattr(fit, name)[..., j] for j, fit in enumerate(fits)], axis=-1)
            for name in ("slopes", "intercepts", "residual_norms")
        )
        return LinearModel(
            fits[0].variables, slopes, intercepts, norms, fits[0].has_intercept, fits[0].solver
        )

    def predict(self, X: Any) -> Array:
        """The predictions for the rows of `X`: a vector for a single target, as in scikit-learn's ridge."""
        predictions = super().predict(X)
        return predictions[:, 0] if predictions.shape[1:] == (1,) else predictions

    @property
    def coef_(self) -> Array:
        """The slopes, shape (p,) for a single target, else (m, p)."""
        coef = super().coef_
        return coef[0, :] if coef.shape[:-1] == (1,) else coef

    @property
    def n_iter_(self) -> int:
        """Always 1, since the minimum is found directly."""
        check_is_fitted(self)
        return 1

    @property
    def solver_(self) -> str:
        """Always ``"direct"``. The `solver` of `result_` names the factorisation."""
        check_is_fitted(self)
        return "direct"


class _ComponentRegressor(_Regressor):
    """A regression on as many components as the summaries of the folds choose, or as were asked for."""

    n_components: Any
    folds: int | str

    def _keeps_folds(self) -> bool:
        return self.n_components == "auto"

    def _summarise(self, x: Any, *alongside: Any) -> Any:
        """The summary of each fold, unless the rows so far were kept as one."""
        earlier = getattr(self, "_summary", None)
        if not self._keeps_folds() or isinstance(earlier, QRSummary | Gram):
            return super()._summarise(x, *alongside)
        return deal(Sample(x, *self._alongside(x, *alongside)), self.folds)

    def _earlier(self) -> Any:
        summary = super()._earlier()
        return summary.merged() if isinstance(summary, Folds) and not self._keeps_folds() else summary

    def _layout(self, summary: Any) -> tuple[int, Names | None]:
        return super()._layout(summary.parts[0] if isinstance(summary, Folds) else summary)

    def __getstate__(self) -> dict[str, Any]:
        """A small fold would reveal its rows, so a pickle gets such folds merged, and the fit to them."""
        if not isinstance(folds := vars(self).get("_summary"), Folds):
            return super().__getstate__()
        if folds.n // len(folds.summaries) > self.n_features_in_ + 1:
            summaries = {fold: summary.compressed() for fold, summary in folds.summaries.items()}
            return super().__getstate__() | {"_summary": dataclasses.replace(folds, summaries=summaries)}
        with contextlib.suppress(NotFittedError):
            self._solved = self._model
        return super().__getstate__() | {"_summary": folds.merged().compressed()}

    def _holds_no_rows_out(self) -> bool:
        return not (isinstance(self.n_components, str) and self.n_components == "cv")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`, which may also be a Dask collection, or an iterable of batches or ``(X, y)`` pairs."""
        x = as_table(X)
        if not (is_batched(x) or isinstance(x, Moments)) and x.shape[0] == 1:
            raise InputError("X", "X has 1 sample, but components need at least 2. Add rows.")
        self._check_params()
        if self.n_components not in ("auto", "cv") or isinstance(x, Moments):
            return super().fit(x, y, sample_weight)
        return self._cross_validate(x, *self._alongside(x, y, sample_weight))

    def _cross_validate(self, x: Any, y: Any, weights: Any) -> Self:
        folds = deal(Sample(x, y, weights), self.folds)
        p, columns = self._layout(folds)
        kept = folds if self._keeps_folds() and folds.n > p else None
        return self._store(kept, self._solve(folds), p, columns)

    @available_if(_holds_no_rows_out)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add the rows of `X` and `y` to those seen so far."""
        return self._partial_fit(X, y, sample_weight)

    @property
    def n_components_(self) -> int:
        """The number of components that were used."""
        return self.result_.n_components


class PCR(_ComponentRegressor):
    """Regress on the leading principal components, with coefficients in the original units.

    Parameters
    ----------
    n_components, standardize, folds, rule
        As for `xmsa.pcr`. There is no `partial_fit` with ``"cv"``, which needs rows to hold out.
        ``"auto"`` cross-validates there too, from a summary of each fold.

    Attributes
    ----------
    coef_ : array (p,) or (m, p)
    intercept_ : 0-d array or array (m,)
    n_components_ : int
    result_ : xmsa.PCR

    Examples
    --------
    >>> from xmsa.estimators import PCR
    >>> model = PCR(1).fit([[1, 10], [2, 21], [3, 29], [4, 40], [5, 50]], [3, 5, 7, 9, 11])
    >>> model.n_components_, model.coef_.round(3).tolist()
    (1, [1.0, 0.101])
    """

    _parameter_constraints: ClassVar = {
        "n_components": [Real, StrOptions({"auto", "cv", *RULES}), None],
        "standardize": ["boolean"],
        "folds": [Integral, StrOptions({"loo"})],
        "rule": [StrOptions({"min", "one-se"})],
    }

    def __init__(
        self,
        n_components: float | str | None = "auto",
        *,
        standardize: bool = True,
        folds: int | str = 10,
        rule: Rule = "min",
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.folds = folds
        self.rule = rule

    def _solve(self, summary: Any) -> LinearModel:
        request: Any = self.n_components
        return pcr(summary, None, request, standardize=self.standardize, rule=self.rule)


class PLS(TransformerMixin, ClassNamePrefixFeaturesOutMixin, _ComponentRegressor):
    """Partial least squares, with coefficients in the original units. `transform` gives the scores.

    Parameters
    ----------
    n_components, standardize, folds, rule, max_components
        As for `xmsa.pls`. There is no `partial_fit` with ``"cv"``, which needs rows to hold out.

    Attributes
    ----------
    coef_ : array (p,) or (m, p)
    intercept_ : 0-d array or array (m,)
    n_components_ : int
    x_weights_, x_loadings_ : array (p, k)
    vip_ : array (p,)
    result_ : xmsa.PLS

    Examples
    --------
    >>> from xmsa.estimators import PLS
    >>> model = PLS(1).fit([[1, 10], [2, 21], [3, 29], [4, 40], [5, 50]], [3, 5, 7, 9, 11])
    >>> model.n_components_, model.coef_.round(3).tolist()
    (1, [1.0, 0.101])
    """

    _parameter_constraints: ClassVar = PCR._parameter_constraints | {
        "n_components": [Integral, StrOptions({"cv"}), None],
        "max_components": [Integral, None],
    }

    def __init__(
        self,
        n_components: int | str | None = "cv",
        *,
        standardize: bool = True,
        folds: int | str = 10,
        rule: Rule = "min",
        max_components: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.folds = folds
        self.rule = rule
        self.max_components = max_components

    def _solve(self, summary: Any) -> LinearModel:
        return _counting_repeats(pls(summary, **self.get_params()))

    def _cross_validate(self, x: Any, y: Any, weights: Any) -> Self:
        fit = _counting_repeats(pls(x, y, weights=weights, **self.get_params()))
        return self._store(None, fit, *self._layout(fit))

    def transform(self, X: Any) -> Array:
        """The scores of the rows of `X`."""
        return self._apply("transform", X)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def x_weights_(self) -> Array:
        """The orthonormal weights, shape (p, k)."""
        return self.result_.x_weights

    @property
    def x_loadings_(self) -> Array:
        """The slopes of the scaled columns on the scores, shape (p, k)."""
        return self.result_.x_loadings

    @property
    def vip_(self) -> Array:
        """The variable importance in projection, shape (p,)."""
        return self.result_.vip


class StepwiseRegression(_Regressor):
    """Least squares on the columns that stepwise selection chooses, for one target.

    Parameters
    ----------
    criterion, direction
        As for `xmsa.stepwise`. Sample weights count repeated rows.
    fit_intercept : bool

    Attributes
    ----------
    coef_ : array (p,)
        0 for the columns that were not chosen.
    intercept_ : 0-d array
    support_ : array (p,)
        The mask of the chosen columns.
    result_ : xmsa.Stepwise

    Examples
    --------
    >>> from xmsa.estimators import StepwiseRegression
    >>> x, y = [[1, 1], [2, 0], [3, 0], [4, 0], [5, 1]], [2.1, 4.1, 6.3, 7.9, 10.1]
    >>> StepwiseRegression().fit(x, y).coef_.round(2).tolist()
    [1.98, 0.0]
    """

    _parameter_constraints: ClassVar = {
        "criterion": [StrOptions(set(get_args(Criterion)))],
        "direction": [StrOptions(set(get_args(Direction)))],
        "fit_intercept": ["boolean"],
    }

    def __init__(
        self, criterion: Criterion = "aic", direction: Direction = "both", *, fit_intercept: bool = True
    ) -> None:
        self.criterion = criterion
        self.direction = direction
        self.fit_intercept = fit_intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _solve(self, summary: Any) -> LinearModel:
        repeated = _counting_repeats(summary)
        return stepwise(repeated, None, self.criterion, self.direction, intercept=self.fit_intercept)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`, which may also be a Dask collection, or an iterable of batches or ``(X, y)`` pairs."""
        self._check_params()
        x = as_table(X)
        y = column_or_1d(y, warn=True) if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
        summary = summary_of(read(x, *self._alongside(x, y, sample_weight))).compressed()
        if summary.variables.n == 1:
            raise InputError("X", "X has 1 sample, but a selection needs more than it has columns. Add rows.")
        return self._store(summary, self._solve(summary), *self._layout(summary))

    def predict(self, X: Any) -> Array:
        """The predictions for the rows of `X`. As in scikit-learn, all of an array must be finite."""
        x = self._new_rows(X)
        if is_array(x) and not is_batched(x):
            require_finite(as_array(x, "X"), "X")
        return super().predict(x)

    @property
    def support_(self) -> np.ndarray:
        """The mask of the chosen columns."""
        return np.isin(np.arange(self.result_.n_candidates), self.result_.selected)

    @property
    def coef_(self) -> Array:
        """The slopes, with 0 for the columns that were not chosen."""
        fit = self.result_
        slopes = among_zeros(fit.slopes, np.array(fit.selected, np.int64), fit.n_candidates)
        return fit.variables.rounded(slopes[:, 0])
