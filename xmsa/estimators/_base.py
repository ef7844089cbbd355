"""What the estimators share: scikit-learn's protocol, around a summary that can be added and solved."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._arrays.core import device, is_array, move, namespace
from .._errors import InputError
from .._input.batches import is_batched
from .._input.checks import as_matrix, require_no_gradient, require_unmasked
from .._input.frames import as_frame, pandas_index, row_index
from .._input.named import NamedArray
from .._input.rounding import unjudged
from .._input.types import Names
from .._results.base import Result


def _has_text(x: np.ndarray) -> bool:
    return x.dtype.kind in "OUST" and any(isinstance(value, str | bytes) for value in x.flat)


def as_table(x: Any) -> Any:
    """`x` as the functions take it, with a shape unless it comes in parts. No value of an array is read."""
    if isinstance(x, Result) or is_batched(x) or hasattr(as_frame(x), "columns"):
        return x
    try:
        matrix = as_matrix(x, "X", cast=False)
    except (TypeError, ValueError):
        if isinstance(x, np.ndarray) and not _has_text(x):
            check_array(x, ensure_all_finite=False)  # Code written for scikit-learn looks for its wording.
        raise
    return x if isinstance(x, np.memmap) else matrix


def beside(values: Any, x: Any) -> Any:
    """Targets or weights in the library and on the device of `x`, which they follow in scikit-learn."""
    if pandas_index(values) is not None:  # scikit-learn pairs rows by position, whatever their labels.
        index = row_index(x) if isinstance(x, NamedArray) else pandas_index(x)
        return values.set_axis(index) if index is not None and len(index) == len(values) else values
    if is_batched(x) or is_batched(values) or not is_array(values):
        return values
    require_unmasked(values, "y or sample_weight")
    xp, place = (namespace(x), device(x)) if is_array(x) else (np, "cpu")
    if namespace(values) is not xp:
        require_no_gradient(values, "y or sample_weight unless X is a tensor too")
    return values if namespace(values) is xp is np else move(values, xp, place)


def following(fit: Any, x: Any) -> Any:
    """A result or an array of the fit, beside the new rows `x`: the small one moves, never the rows."""
    if not is_array(x) or is_batched(x):
        return fit
    return fit.to(x) if isinstance(fit, Result) else move(fit, namespace(x), device(x))


def row_weights(sample_weight: Any, x: Any) -> Any:
    """`sample_weight`, which may be one number for all rows, as the functions take it."""
    if isinstance(sample_weight, Real) and not is_batched(x):
        sample_weight = np.full(x.shape[0], float(sample_weight))
    return beside(sample_weight, x)


class Estimator(BaseEstimator):
    """An estimator that checks its parameters and remembers its columns."""

    #: Parameters of scikit-learn's that work only at their defaults: for each, that value and a reason.
    _fixed: ClassVar[dict[str, tuple[Any, str]]] = {}

    def _check_params(self) -> None:
        self._validate_params()
        for name, (default, reason) in self._fixed.items():
            value = getattr(self, name)
            if value is not default and (default is None or value != default):
                raise InputError(
                    name,
                    f"{type(self).__name__} supports only {name}={default!r}: {reason}. "
                    "Leave it out, or use scikit-learn's estimator.",
                )

    def _note_columns(self, width: int, columns: Names | None) -> None:
        self.n_features_in_ = width
        self.__dict__.pop("feature_names_in_", None)
        if columns is not None and all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)


class SummaryEstimator(Estimator):
    """An estimator that solves a summary of its rows, to which more rows can be added.

    After `partial_fit`, the solving waits until its outcome is needed. So the first batches may have too
    few rows for a fit.
    """

    def _summarise(self, x: Any, *alongside: Any) -> Any:
        raise NotImplementedError

    def _solve(self, summary: Any) -> Any:
        raise NotImplementedError

    def _layout(self, summary: Any) -> tuple[int, Names | None]:
        """The number and the names of the columns behind a summary."""
        return summary.center.shape[0], summary.columns

    def _earlier(self) -> Any:
        """The summary of the rows so far."""
        if self._summary is None:
            raise ValueError(
                f"This {type(self).__name__} kept no summary to add rows to, since its fit had more columns "
                "than rows. Start from an unfitted one, and pass every batch to partial_fit."
            )
        return self._summary

    def _with_rows(self, x: Any, *alongside: Any) -> Any:
        """The summary of the rows so far and of those in `x`."""
        later = self._summarise(x, *alongside)
        return self._earlier() + later

    def _fit(self, x: Any, *alongside: Any) -> Self:
        self._check_params()
        summary = self._summarise(as_table(x), *alongside)
        return self._store(summary, self._solve(summary), *self._layout(summary))

    def _partial_fit(self, x: Any, *alongside: Any) -> Self:
        self._check_params()
        if self.__sklearn_is_fitted__():
            summary = self._with_rows(self._new_rows(x), *alongside)
        else:
            summary = self._summarise(as_table(x), *alongside)
        self._store(summary, None, *self._layout(summary))
        self._pending: Any = type(self)(**self.get_params(deep=False))  # Whatever is set later.
        return self

    def _store(self, summary: Any, solved: Any, width: int, columns: Names | None) -> Self:
        self._summary = summary
        self._solved = solved
        self._pending = None
        self._note_columns(width, columns)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_summary" in vars(self)

    @property
    def _rows_seen(self) -> Any:
        check_is_fitted(self)
        return self._summary

    @property
    def _model(self) -> Any:
        check_is_fitted(self)
        if self._solved is None:
            try:
                self._solved = self._pending._solve(self._summary)
            except ValueError as error:
                raise NotFittedError(f"The rows given to partial_fit allow no fit yet. {error}") from error
        return self._solved

    @property
    def result_(self) -> Any:
        """The result of the function behind this estimator."""
        return self._model

    def _apply(self, method: str, x: Any) -> Any:
        """That method of the result, on the checked rows `x`."""
        x = self._new_rows(x)
        result = getattr(following(self.result_, x), method)(x)
        return np.asarray(result) if isinstance(result, NamedArray) else result  # `set_output` gives names.

    def _new_rows(self, x: Any) -> Any:
        """`x`, of the fitted width unless its columns are going to be matched by name."""
        check_is_fitted(self)
        with unjudged():
            x = as_table(x)
        named = hasattr(self, "feature_names_in_") and hasattr(x, "columns")
        if is_array(x) or (not named and as_frame(x) is not None):
            self._require_width(x.shape[-1])
        return x

    def _require_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise InputError(
                "X",
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input.",
            )
