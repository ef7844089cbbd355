"""The three scalings as transformers. As in scikit-learn, a NaN is passed over in a fit, and passed on."""

import dataclasses
from typing import Any, ClassVar, Self

from sklearn import preprocessing
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._arrays.core import detach, namespace
from .._arrays.floats import bounded
from .._input.types import Names
from .._moments.extremes import Extremes, column_extremes
from .._moments.results import ColumnMoments
from .._moments.tables import column_moments
from .._scaling.fitted import Scaler
from .._scaling.methods import scaler
from ._base import SummaryEstimator, row_weights


class _Scaler(OneToOneFeatureMixin, TransformerMixin, SummaryEstimator):
    def transform(self, X: Any) -> Any:
        """The rows of `X` on the fitted scale. Named columns are matched by name."""
        return self._apply("transform", X)

    def inverse_transform(self, X: Any) -> Any:
        """The scaled rows `X` in their original units."""
        return self._apply("inverse_transform", X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class StandardScaler(_Scaler):
    """Centre each column and divide it by its standard deviation, whose divisor is n.

    Parameters
    ----------
    copy : bool
        False permits overwriting the input, which is never needed.
    with_mean : bool
        Whether to centre.
    with_std : bool
        Whether to divide.

    Examples
    --------
    >>> from xmsa.estimators import StandardScaler
    >>> StandardScaler().partial_fit([[1, 7]]).partial_fit([[5, 7]]).transform([[7, 7]]).tolist()
    [[2.0, 0.0]]
    """

    _parameter_constraints: ClassVar = preprocessing.StandardScaler._parameter_constraints

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`, which may also be an iterable of batches or a Dask collection."""
        return self._fit(X, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add the rows of `X` to those seen so far."""
        return self._partial_fit(X, sample_weight)

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """The z-scores of the rows of `X`. Named columns are matched by name."""
        return self._apply("transform", X)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """The z-scores `X` in their original units."""
        return super().inverse_transform(X)

    def _summarise(self, x: Any, *alongside: Any) -> ColumnMoments:
        found = column_moments(x, weights=row_weights(alongside[0], x), missing="pairwise")
        return found._without_cross_products()  # `x` may be Moments.

    def _solve(self, summary: ColumnMoments) -> Scaler:
        xp = namespace(summary.center)
        fit = scaler(summary, correction=0, missing="pairwise")
        if not self.with_mean:
            fit = dataclasses.replace(fit, center=xp.zeros_like(fit.center), remainder=None, noise=None)
        if not self.with_std:
            fit = dataclasses.replace(fit, spread=xp.ones_like(fit.spread), unit=None)
        return fit

    @property
    def mean_(self) -> Any:
        """The means, or None if neither `with_mean` nor `with_std`."""
        center = self._rows_seen.center
        return center if self.with_mean or self.with_std else None

    @property
    def var_(self) -> Any:
        """The variances, with the divisor n, or None without `with_std`."""
        spread = self._rows_seen.spread(0)
        return spread * spread if self.with_std else None

    @property
    def scale_(self) -> Any:
        """The standard deviations, with 1 for a constant column, or None without `with_std`."""
        seen = self._rows_seen
        return namespace(seen.center).where(seen.constant, 1.0, seen.spread(0)) if self.with_std else None

    @property
    def n_samples_seen_(self) -> Any:
        """The number of rows, or their total weight: for each column, if there were missing values."""
        if (pairs := self._rows_seen.pairs) is not None:
            return pairs.weights if self._rows_seen.weighted else pairs.counts
        total = float(detach(self._rows_seen.total_weight))
        return self._rows_seen.n if total == self._rows_seen.n else total


class _RangeScaler(_Scaler):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to `X`, which may also be an iterable of batches or a Dask collection."""
        return self._fit(X)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of `X` to those seen so far."""
        return self._partial_fit(X)

    def _summarise(self, x: Any, *alongside: Any) -> Extremes:
        return column_extremes(x, missing="pairwise")

    def _layout(self, summary: Extremes) -> tuple[int, Names | None]:
        return summary.low.shape[0], summary.columns

    @property
    def data_min_(self) -> Any:
        """The least value of each column."""
        return self._rows_seen.low

    @property
    def data_max_(self) -> Any:
        """The greatest value of each column."""
        return self._rows_seen.high

    @property
    def data_range_(self) -> Any:
        """``data_max_ - data_min_``."""
        return self.data_max_ - self.data_min_

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows."""
        return self._rows_seen.n


class MinMaxScaler(_RangeScaler):
    """Map each column's range onto `feature_range`.

    Parameters
    ----------
    feature_range : (float, float)
        Where the least and the greatest value go.
    copy : bool
        False permits overwriting the input, which is never needed.
    clip : bool
        Keep new rows inside `feature_range`.

    Examples
    --------
    >>> from xmsa.estimators import MinMaxScaler
    >>> MinMaxScaler(clip=True).fit([[0], [10]]).transform([[5], [20]]).tolist()
    [[0.5], [1.0]]
    """

    _parameter_constraints: ClassVar = preprocessing.MinMaxScaler._parameter_constraints

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def _solve(self, summary: Any) -> Scaler:
        return scaler(summary, "minmax", missing="pairwise", feature_range=self.feature_range)

    def transform(self, X: Any) -> Any:
        """The rows of `X` on the fitted scale. Named columns are matched by name."""
        scaled = self._apply("transform", X)
        return bounded(scaled, *map(float, self.feature_range)) if self.clip else scaled

    @property
    def scale_(self) -> Any:
        """The factor in ``X * scale_ + min_``."""
        return self.result_.span / self.result_.scale

    @property
    def min_(self) -> Any:
        """The shift in ``X * scale_ + min_``."""
        return self.result_.low - self.data_min_ * self.scale_


class EfficacyScaler(_RangeScaler):
    """Score each column from 60 at its unacceptable value to 100 at its satisfactory one.

    Parameters
    ----------
    kinds : sequence or mapping, optional
        What is best in each column, as for `xmsa.efficacy`.
    satisfactory : float, sequence or mapping, optional
        The values that score 100.
    unacceptable : float, sequence or mapping, optional
        Those that score 60.

    Examples
    --------
    >>> from xmsa.estimators import EfficacyScaler
    >>> EfficacyScaler(["max", "min"]).fit_transform([[1, 1], [2, 2], [5, 5]]).tolist()
    [[60.0, 100.0], [70.0, 90.0], [100.0, 60.0]]
    """

    _parameter_constraints: ClassVar = dict.fromkeys(
        ("kinds", "satisfactory", "unacceptable"), "no_validation"
    )

    def __init__(self, kinds: Any = None, *, satisfactory: Any = None, unacceptable: Any = None) -> None:
        self.kinds = kinds
        self.satisfactory = satisfactory
        self.unacceptable = unacceptable

    def _solve(self, summary: Any) -> Scaler:
        return scaler(summary, "efficacy", missing="pairwise", **self.get_params(deep=False))
