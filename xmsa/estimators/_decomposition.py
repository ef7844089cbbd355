"""Principal components and factor analysis as transformers, each with its Gaussian model."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from sklearn import decomposition
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._arrays.core import detach, device, from_host, namespace, to_host, widen
from .._arrays.floats import zero_as_one
from .._arrays.linalg import matmul, squared_norms
from .._arrays.types import Array
from .._decomposition import components
from .._decomposition.pca import is_wide, pca, wants_few
from .._errors import InputError
from .._factor.correlations import Correlations
from .._factor.factor import fit_factors
from .._factor.factors import Factors
from .._factor.rotation import rotate
from .._moments.results import ColumnMoments, Moments
from .._moments.tables import add_rows, moments
from .._results.affine import affine
from .._results.new_rows import map_affine, map_rows
from .._runtime.memory import require_memory
from ._base import SummaryEstimator, as_table, following

#: The noise variance that scikit-learn gives a constant column.
_NO_NOISE = 1e-12


def _require_two(count: int | None, what: str) -> None:
    if count is not None and count < 2:
        raise InputError("X", f"X has {count} {what}, but at least 2 are needed. Add some.")


def _row_count(summary: ColumnMoments) -> int:
    """The number of rows, with repeats. If it is unknown, that of the columns, which limits nothing."""
    if summary.n is None:
        return summary.center.shape[0]
    return max(summary.n, round(float(detach(summary.total_weight))))


class _Latent(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SummaryEstimator):
    """A model of the rows as normal, with the covariances ``common.T @ common + diag(noise_variance_)``."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to `X`, which may also be an iterable of batches or a Dask collection."""
        return self._fit(X)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of `X` to those seen so far."""
        return self._partial_fit(X)

    def _summarise(self, x: Any, *alongside: Any) -> Moments:
        return moments(x)

    def _with_rows(self, x: Any, *alongside: Any) -> Moments:
        return add_rows(self._earlier(), x)

    def _common(self) -> Array:
        return self.components_

    def _covariance(self) -> Array:
        common = widen(self._common())
        xp = namespace(common)
        p = common.shape[1]
        require_memory(32 * p * p, common, f"The covariance matrix of {p} columns", "Use fewer columns.")
        noise = xp.eye(p, dtype=common.dtype, device=device(common)) * widen(self.noise_variance_)
        return matmul(common.T, common) + noise

    def get_covariance(self) -> Array:
        """The covariance matrix of the model, shape (p, p)."""
        return namespace(self.components_).astype(self._covariance(), self.components_.dtype)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        xp = namespace(self.components_)
        return xp.astype(xp.linalg.inv(self._covariance()), self.components_.dtype)

    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row of `X`: minus infinity if the model's covariances are singular."""
        x = self._new_rows(X)
        summary = self._model.moments
        summary._require_mean()
        center, covariance = following(summary.center, x), following(self._covariance(), x)
        xp = namespace(covariance)
        p = covariance.shape[0]
        std = xp.sqrt(zero_as_one(xp.linalg.diagonal(covariance)))
        corr = covariance / std / std[:, None]
        if float(xp.linalg.eigvalsh(detach(corr))[0]) > 4 * p * xp.finfo(corr.dtype).eps:
            root = xp.linalg.cholesky(corr)
            whitener = xp.linalg.inv(root).T / std[:, None]
            peak = -xp.sum(xp.log(xp.linalg.diagonal(root) * std)) - p / 2 * math.log(2 * math.pi)
        else:
            whitener = xp.ones_like(corr[:, :1])
            peak = xp.full_like(std[0], -math.inf)

        def lengths(rows: Array) -> Array:
            return squared_norms(affine(rows, xp.astype(whitener, rows.dtype), subtract=center))

        squares = map_rows(lengths, x, "x", like=std, width=p, columns=summary.columns)
        return -squares / 2 + xp.astype(peak, squares.dtype)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows of `X`."""
        scores = detach(self.score_samples(X))
        return float(namespace(scores).mean(scores))

    @property
    def noise_variance_(self) -> Array:
        """The variance of each column that is its own, shape (p,): at least 0.005 of the whole."""
        return self._model.noise

    @property
    def components_(self) -> Array:
        """The components or factors as rows, shape (k, p)."""
        return self._model.components

    @property
    def mean_(self) -> Array:
        """The means of the columns, shape (p,)."""
        return self._model.moments.mean

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass(eq=False, repr=False)
class PCA(_Latent):
    """Exact principal components of the covariances.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        A count, the share of the variance to reach, Minka's choice, or ``min(n, p)``.
    whiten : bool
        Give the scores unit variance.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state : any
        They say how to approach the components. These are found exactly, so every setting is met.

    Attributes
    ----------
    components_ : array (k, p)
        Each has a positive sum. One without any variance is a row of zeros.
    explained_variance_, explained_variance_ratio_, singular_values_ : array (k,)
    mean_ : array (p,)
    noise_variance_ : 0-d array
        The mean variance of the components that are left out.
    n_components_, n_samples_ : int
    result_ : xmsa.PCA

    Examples
    --------
    >>> from xmsa.estimators import PCA
    >>> PCA(1).fit([[1, 2], [2, 1], [3, 5], [5, 4], [6, 9]]).explained_variance_ratio_.round(3).tolist()
    [0.931]
    """

    _parameter_constraints: ClassVar = decomposition.PCA._parameter_constraints

    n_components: float | Literal["mle"] | None = None
    _: KW_ONLY
    copy: bool = True
    whiten: bool = False
    svd_solver: str = "auto"
    tol: float = 0.0
    iterated_power: int | str = "auto"
    n_oversamples: int = 10
    power_iteration_normalizer: str = "auto"
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to `X`, which may also be an iterable of batches or a Dask collection."""
        x = as_table(X)
        if not (is_wide(x) or wants_few(x, self.n_components)):
            return self._fit(x)
        self._check_params()
        fit = self._components(x, *x.shape)
        return self._store(None if is_wide(x) else fit.moments, fit, x.shape[1], fit.columns)

    def _solve(self, summary: Moments) -> components.PCA:
        return self._components(summary, _row_count(summary), summary.center.shape[0])

    def _components(self, source: Any, n: int, p: int) -> components.PCA:
        _require_two(n, "sample")
        most = min(n, p)
        k = most if self.n_components is None else self.n_components
        if k == "mle":
            if n < p:
                raise InputError(
                    "X", "n_components='mle' needs at least as many rows as columns. Give a count."
                )
            eigenvalues = to_host(pca(source, 1).eigenvalues)
            k = max(1, int(decomposition._pca._infer_dimension(eigenvalues, n)))
        if isinstance(k, Integral) and not 1 <= int(k) <= most:
            text = f"n_components={k} must be between 1 and min(n_samples, n_features)={most}."
            raise InputError("n_components", text)
        return pca(source, k, whiten=bool(self.whiten))

    def transform(self, X: Any) -> Array:
        """The scores of the rows of `X`. Named columns are matched by name."""
        return self._apply("transform", X)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that the scores `X` stand for, in the original units."""
        return following(self.result_, X).inverse_transform(X)

    def _common(self) -> Array:
        xp = namespace(self.components_)
        excess = xp.maximum(self.explained_variance_, self.noise_variance_) - self.noise_variance_
        return self.components_ * xp.sqrt(excess)[:, None]

    @property
    def n_components_(self) -> int:
        """The number of kept components."""
        return self.result_.n_components

    @property
    def n_samples_(self) -> int:
        """The number of fitted rows."""
        return self.result_.n

    @property
    def explained_variance_(self) -> Array:
        """The variances of the kept components, shape (k,)."""
        return self.result_.deviations**2

    @property
    def explained_variance_ratio_(self) -> Array:
        """Their shares of the total variance, shape (k,)."""
        return self.result_.shares

    @property
    def singular_values_(self) -> Array:
        """The lengths of the columns of scores before any whitening, shape (k,)."""
        return self.result_.deviations * self.result_.moments.divisor() ** 0.5

    @property
    def noise_variance_(self) -> Array:
        """The mean variance of the components that are left out."""
        values = self.result_.eigenvalues
        left_out = values[self.n_components_ : min(_row_count(self.result_.moments), values.shape[0])]
        return namespace(values).sum(left_out) / max(1, left_out.shape[0])


class _FactorModel(NamedTuple):
    """`factors` of the columns that vary, and from them the model of all columns in their own units."""

    factors: Factors
    moments: Moments
    components: Array
    noise: Array
    #: They turn centred rows into the expected factors.
    weights: Array


@dataclass(eq=False, repr=False)
class FactorAnalysis(_Latent):
    """Maximum likelihood factors, in the units of the columns. No gradient flows from the fit to `X`.

    Parameters
    ----------
    n_components : int or None
        None means as many as there are columns. So many are not identified: the fit is one of many that
        are equally likely.
    rotation : {None, "varimax", "quartimax"}
        Applied to `components_`, without Kaiser's normalisation.
    tol, copy, max_iter, svd_method, iterated_power, random_state : any
        They say how to approach the maximum. Newton's method reaches it, so every setting is met.
    noise_variance_init : None
        Starting values are not supported.

    Attributes
    ----------
    components_ : array (k, p)
    noise_variance_ : array (p,)
        At least 0.005 of each column's variance.
    mean_ : array (p,)
    loglike_ : list
        The log-likelihood at the last iteration only.
    n_iter_ : int
    result_ : Factors
        The unrotated fit to the correlations of the columns that vary, with its tests.

    Examples
    --------
    >>> import numpy as np
    >>> from xmsa.estimators import FactorAnalysis
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(10_000, 1)) * [1, 2, 3] + rng.normal(size=(10_000, 3))
    >>> FactorAnalysis(1).fit(x).components_.round(1).tolist()
    [[1.0, 2.0, 3.0]]
    """

    _parameter_constraints: ClassVar = decomposition.FactorAnalysis._parameter_constraints
    _fixed: ClassVar = {"noise_variance_init": (None, "the fit tries starting values of its own")}

    n_components: int | None = None
    _: KW_ONLY
    tol: float = 1e-2
    copy: bool = True
    max_iter: int = 1000
    noise_variance_init: None = None
    svd_method: str = "randomized"
    iterated_power: int = 3
    rotation: Literal["varimax", "quartimax"] | None = None
    random_state: Any = 0

    def _solve(self, summary: Moments) -> _FactorModel:
        summary = summary._map_arrays(detach)
        p = summary.center.shape[0]
        varying = np.flatnonzero(~to_host(summary.constant))
        _require_two(summary.n, "sample")
        _require_two(len(varying), "feature(s) with any variance")
        if self.n_components == 0:
            raise InputError("n_components", "n_components=0 leaves no factor to fit. Ask for at least 1.")
        k = min(p, self.n_components or p)
        fit = fit_factors(Correlations.of(summary._at(varying)), min(k, len(varying)), "ml", "none")

        loadings, uniquenesses = (to_host(a).astype(np.float64) for a in (fit.loadings, fit.uniquenesses))
        order = np.argsort(-np.sum(loadings**2 / uniquenesses[:, None], axis=0), stable=True)
        std = to_host(summary.spread(0))[varying]
        common = np.zeros((p, k))
        common[varying, : len(order)] = loadings[:, order] * std[:, None]
        noise = np.full(p, _NO_NOISE)
        noise[varying] = uniquenesses * std**2
        if self.rotation is not None:
            common = rotate(common, self.rotation, normalize=False).loadings
        weighted = common / noise[:, None]
        weights = np.linalg.solve(np.eye(k) + common.T @ weighted, weighted.T).T
        placed = (from_host(a, summary.center, summary.dtype) for a in (common.T, noise, weights))
        return _FactorModel(fit, summary, *placed)

    def transform(self, X: Any) -> Array:
        """The expected factors of the rows of `X`. Named columns are matched by name."""
        x = self._new_rows(X)
        model = self._model
        model.moments._require_mean()
        weights, center = following(model.weights, x), following(model.moments.center, x)
        return map_affine(weights, x, "x", subtract=center, columns=model.moments.columns)

    @property
    def result_(self) -> Factors:
        """The unrotated fit to the correlations of the columns that vary."""
        return self._model.factors

    @property
    def n_iter_(self) -> int:
        """The Newton steps taken, or 1 if none was needed."""
        return max(1, self.result_.iterations)

    @property
    def loglike_(self) -> list[float]:
        """The log-likelihood at the last iteration, as a list of one."""
        summary = self._model.moments
        covariance = to_host(self._covariance())
        misfit = np.trace(np.linalg.solve(covariance, to_host(summary.scatter)))
        return [float(-(summary.total_weight * np.linalg.slogdet(2 * np.pi * covariance)[1] + misfit) / 2)]
