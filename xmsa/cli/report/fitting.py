"""A regression fitted to the table, and its error on rows that it has not seen."""

import dataclasses
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

import xmsa

from ..._arrays.core import from_host, to_host
from ..._input.batches import Batch
from ..._input.formulas.columns import as_table
from ..._messages import say
from .. import settings
from ..dataset import Dataset
from ..messages import DataError
from ..restating import analysing

FOLDS = 10
# With fewer rows a fold says nothing. With more, a sample of them gives the error well enough.
_LEAST_ROWS, _MOST_ROWS = 8, 20_000


@dataclass(frozen=True)
class Accuracy:
    """`r2` compares the errors with the spread of these `n` rows, and is NaN if they have none."""

    n: int
    rmse: float
    r2: float

    @classmethod
    def of(cls, actual: np.ndarray, predicted: np.ndarray) -> "Accuracy":
        mean_square = float(np.mean((actual - predicted) ** 2))
        r2 = 1 - mean_square / float(actual.var()) if np.ptp(actual) else math.nan
        return cls(len(actual), math.sqrt(mean_square), r2)


@dataclass(frozen=True)
class Fitted:
    """`actual`, `predicted` and the masks go by the rows of `data`. `model` is on the host."""

    asked: settings.Regression
    data: Dataset
    model: Any
    actual: np.ndarray
    predicted: np.ndarray
    is_training: np.ndarray
    is_test: np.ndarray
    validated: Accuracy | None

    @property
    def method(self) -> str:
        return self.asked.method or "ols"

    @property
    def training(self) -> Dataset:
        return self.data.take(np.flatnonzero(self.is_training))

    @property
    def tested(self) -> Accuracy | None:
        if not self.is_test.any():
            return None
        return Accuracy.of(self.actual[self.is_test], self.predicted[self.is_test])


def is_coded(data: Dataset, asked: settings.Regression) -> bool:
    """Whether the predictors are built from a frame, on the host."""
    return bool(asked.formula or data.categories)


def frame_of(data: Dataset) -> pl.DataFrame:
    """With the categories declared as such, since some are numbers."""
    declared = (column.cast(pl.Enum(column.cast(pl.String).unique().sort())) for column in data.categories)
    return data.frame.with_columns(declared)


def _options(asked: settings.Regression) -> dict[str, Any]:
    match asked.method:
        case "ridge":
            return {"alpha": asked.alpha, "standardize": asked.standardize}
        case "pcr" | "pls":
            return {"n_components": asked.components, "standardize": asked.standardize}
        case "stepwise":
            return {"criterion": asked.criterion}
    return {}


def _fit(data: Dataset, asked: settings.Regression, weights: np.ndarray | None = None) -> Any:
    function = getattr(xmsa, asked.method or "ols")
    if asked.formula:
        return function(asked.formula, data=frame_of(data), weights=weights, **_options(asked))
    if data.categories:
        return function(frame_of(data), data.target, weights=weights, **_options(asked))
    x = data.x if weights is None else from_host(data.values[weights > 0], data.like)
    # A batch carries the names, which no array of a back end can.
    rows = Batch(x[:, :-1], x[:, -1], columns=data.columns[:-1], responses=data.columns[-1:])
    return function(rows, rows.y, **_options(asked))


def _predict(model: Any, data: Dataset, asked: settings.Regression) -> np.ndarray:
    return to_host(model.predict(frame_of(data) if is_coded(data, asked) else data.x[:, :-1]))


def fold_groups(data: Dataset) -> pl.Series | None:
    """Rows that are not independent, and so are held out together."""
    return data.entities if data.error_groups is None else data.error_groups


def _cross_validate(data: Dataset, asked: settings.Regression, actual: np.ndarray) -> Accuracy | None:
    """Each fold's fit makes all its choices afresh. Every method gets the same folds."""
    random = np.random.default_rng(0)
    if len(actual) < _LEAST_ROWS:
        return None
    if len(actual) > _MOST_ROWS:
        sample = np.sort(random.choice(len(actual), _MOST_ROWS, replace=False))
        data = data.take(sample)
        actual = actual[sample]
    groups = fold_groups(data)
    units = np.arange(len(actual)) if groups is None else groups.rank("dense").to_numpy() - 1
    if not units.any():  # One group leaves no rows to fit to.
        return None
    folds = random.permutation(int(units.max()) + 1)[units] % FOLDS
    predicted = np.empty(len(actual))
    for fold in np.unique(folds):
        held_out = folds == fold
        # A weight of 0 keeps a row's levels known, even if no other row has them.
        try:
            with warnings.catch_warnings(action="ignore"):
                model = _fit(data, asked, np.where(held_out, 0.0, 1.0))
                predicted[held_out] = _predict(model, data.take(np.flatnonzero(held_out)), asked)
        except xmsa.InputError:  # The other rows are too few for this method.
            return None
    return Accuracy.of(actual, predicted)


def fitted(data: Dataset, asked: settings.Regression) -> Fitted:
    """The target is the last column of `data`. Rows without it are only predicted."""
    data.require_rows(say("Regression"))
    data = data.complete().varying()
    known = ~np.isnan(data.values[:, -1])
    if asked.train is not None and asked.train >= known.sum():
        template = "--train is {train}, which leaves none of the {n} rows to test on. Lower it."
        raise DataError(template, train=asked.train, n=known.sum())
    is_training = known & (known.cumsum() <= (asked.train or len(known)))
    training = data if is_training.all() else data.take(np.flatnonzero(is_training))
    with analysing(training):
        model = _fit(training, asked)
    if len(model.responses or ()) > 1:
        raise DataError("The formula has several responses. Give one.")
    with analysing(data):
        predicted = _predict(model, data, asked)
        actual = data.values[:, -1]
        if asked.formula:
            actual = model.coding.response(as_table(frame_of(data)), known)[:, 0]
    validated = _cross_validate(training, asked, actual[is_training])
    is_test = known & ~is_training
    return Fitted(asked, data, model.to("numpy"), actual, predicted, is_training, is_test, validated)


def refitted(data: Dataset, asked: settings.Regression, method: Any) -> Fitted | None:
    """The fit by another `method`, without its notes. None if the data do not allow it."""
    quiet = dataclasses.replace(data, notes=type(data.notes)())
    try:
        return fitted(quiet, dataclasses.replace(asked, method=method, errors="classical"))
    except xmsa.InputError:
        return None
