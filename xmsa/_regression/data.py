"""From what a user passes to the `TrainingData` of a fit, and what is said of its accuracy."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from .._arrays.core import detach, from_host, is_array, namespace, to_host, tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import upper_cholesky
from .._decomposition.spectrum import eigh, null_level, require_semidefinite
from .._errors import InputError, InputTypeError, warn
from .._input.batches import Batch, is_batched, reduce_batches
from .._input.formulas.columns import label_codes
from .._input.frames import in_pieces
from .._input.host import through_numpy
from .._input.missing import Listwise
from .._input.names import column_positions, require_same_rows
from .._input.types import Names
from .._messages import Code, Message
from .._moments.results import Moments
from .._options import require_flag, require_option
from .._results.base import Result
from .._runtime import thresholds
from .._runtime.threads import serial_blas
from .coding import Coding
from .model import LinearModel
from .solvers.cholesky import SOLVABLE, normal_equations, without_dead_columns
from .solvers.choose import qr_summary
from .solvers.qr import QRSummary
from .solvers.rank import triangulate
from .solvers.records import Gram, Solver, Specification, TrainingData
from .tables import picked, read_tables
from .variables import Variables, split_moments

P = ParamSpec("P")
R = TypeVar("R")
M = TypeVar("M", bound=LinearModel)


def on_host(fit: Callable[Concatenate[TrainingData, P], R]) -> Callable[Concatenate[TrainingData, P], R]:
    """`fit` without overflow warnings, and on NumPy's views and threads if its rows are CPU tensors."""

    def with_serial_blas(width: int, data: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with serial_blas(width, data.rows.x):
            return fit(data, *args, **kwargs)

    def call(data: TrainingData, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with quiet_overflow():
            if data.rows is not None:
                x, y = data.rows.blocks
                width = min(x.shape) + y.shape[1]
                if not isinstance(x, np.ndarray) or width >= thresholds.BLAS_WAKES:
                    return through_numpy(with_serial_blas)(width, data, *args, **kwargs)
            return fit(data, *args, **kwargs)

    return call


summary_of = on_host(qr_summary)


def summarise_batch(batch: Batch, solver: Solver = "auto") -> QRSummary:
    return summary_of(TrainingData(batch), solver)


def summarise(x: Any, y: Any = None, weights: Any = None, solver: Solver = "auto") -> QRSummary:
    """The mergeable summary of rows or batches. `ols`, `ridge` and `pcr` take it in place of `x`."""
    return reduce_batches(
        x, functools.partial(summarise_batch, solver=solver), operator.add, y, weights, paired=True
    )


def _of_moments(moments: Moments, y: Any) -> TrainingData:
    """The data whose responses are the columns `y` of `moments`: names or positions; the last if None."""
    if moments.pairs is not None:
        template = (
            "Pairwise Moments have no one set of rows, so they cannot be regressed. Take them with {option}."
        )
        raise InputError("x", template, option=Code("missing", "drop"))
    width = moments.center.shape[0]
    vector = not isinstance(y, list | tuple)
    keys = [-1 if y is None else y] if vector else list(y)
    if not keys or not all(isinstance(key, str | int | np.integer) for key in keys):
        raise InputTypeError(
            "y",
            "With Moments, y picks the responses among their columns. Give a name, a position or a list of "
            "them, or leave y out for the last column.",
        )
    chosen = column_positions(keys, moments.columns, width, "y")
    if not (others := [j for j in range(width) if j not in chosen]):
        raise InputError(
            "x", "The Moments have no column left as a predictor. Take the moments of x and y together."
        )
    moments, p = moments._at(others + chosen), len(others)
    names = moments.columns
    parts = split_moments(moments, p, names and names[:p], names and names[p:])
    noise = None if moments.noise is None else moments.noise[:p]
    variables = Variables(*parts, vector, moments.precision, frequency_weights=True, storage_noise=noise)
    if moments.corr_root is not None and not tracks_gradient(moments.products):
        return TrainingData(qr=QRSummary.of_root(variables, moments.corr_root * moments._norms(), "qr"))
    if moments.n != 1 and upper_cholesky(detach(moments.scatter)) is None:
        values = eigh(detach(moments.wide_corr))[0]
        require_semidefinite(float(values[-1]), null_level(values, moments.precision))
    return TrainingData(gram=Gram(moments.scatter, variables))


def _is_streamed(x: Any) -> bool:
    return is_batched(x) or (isinstance(x, np.memmap) and x.nbytes > thresholds.MAPPED_BYTES)


@dataclass
class Sample:
    """The data of a fit, with formulas and categories as numbers. Reading it notes the `dropped` rows.

    `x` is a summary, or what `reduce_batches` takes. `frame` is the whole data frame, if there is one.
    """

    x: Any
    y: Any
    weights: Any
    intercept: bool = True
    coding: Coding | None = None
    responses: Names | None = None
    frame: Any = None
    missing: Listwise = "raise"
    dropped: np.ndarray | None = None

    def __post_init__(self) -> None:
        # One pass allows no refinement, so only what is too large to copy or to read twice goes in batches.
        self.x = self.x if is_array(self.x) else in_pieces(self.x, thresholds.MAPPED_BYTES // 8)

    @property
    def is_intercept_only(self) -> bool:
        """Whether the formula has no terms. `x` is then a column of zeros."""
        return self.coding is not None and not self.coding.terms

    def _named(self, summarise: Callable[[Batch], R], batch: Batch) -> R:
        columns = batch.columns if self.coding is None else self.coding.columns or None
        return summarise(replace(batch, columns=columns, responses=self.responses or batch.responses))

    def _record(self, total: R, dropped: np.ndarray | None, length: int) -> R:
        self.dropped = dropped
        return total

    def reduce(
        self, summarise: Callable[[Batch], R], combine: Callable[[R, R], R], finds_gaps: bool = False
    ) -> R:
        """`reduce_batches` over the rows that count."""
        if self.coding is not None or self.responses is not None:
            summarise = functools.partial(self._named, summarise)
        if isinstance(self.x, Batch):
            return summarise(self.x)
        options: dict[str, Any] = {"missing": self.missing, "finds_gaps": finds_gaps, "record": self._record}
        return reduce_batches(self.x, summarise, combine, self.y, self.weights, paired=True, **options)

    def training_data(self, solver: Solver = "auto") -> TrainingData:
        """Rows in memory as they are, and everything else as its summary."""
        x = self.x
        if isinstance(x, Moments | QRSummary) and self.weights is not None:
            raise InputTypeError(
                "weights", "weights cannot be applied to Moments. Pass them to moments() with the rows."
            )
        if isinstance(x, TrainingData):
            return x
        if isinstance(x, QRSummary):
            return TrainingData(qr=x)
        if isinstance(x, Moments):
            return _of_moments(x, self.y)
        if _is_streamed(x) or self.is_intercept_only:
            of_batch = functools.partial(summarise_batch, solver=solver)
            summary = self.reduce(of_batch, operator.add, finds_gaps=True)
            no_columns = np.empty(0, np.int64)
            return TrainingData(qr=summary.of_columns(no_columns) if self.is_intercept_only else summary)
        return self.reduce(TrainingData, operator.add)

    def fitted(self, fit: Callable[["Sample"], M]) -> M:
        """`fit` of the sample. Rows in memory are searched for gaps only if it meets one."""
        if self.missing == "raise" or isinstance(self.x, Result | TrainingData) or _is_streamed(self.x):
            return fit(self)
        return self.reduce(lambda rows: fit(replace(self, x=rows)), operator.add, finds_gaps=True)

    def noted_in(self, model: M) -> M:
        """A `model` of this sample, with its coding and its dropped rows."""
        dropped = self.x.dropped if isinstance(self.x, Moments) else self.dropped
        if dropped is not None:
            model = replace(model, missing="drop", dropped=from_host(to_host(dropped), model.slopes))
        elif self.missing == "drop":
            model = replace(model, missing="drop")
        return model if self.coding is None or model.coding else replace(model, coding=self.coding)

    def column(self, labels: Any, name: str) -> np.ndarray:
        """The `label_codes` of all rows of the input. `labels` may name a column."""
        if self.frame is not None:
            require_same_rows(labels, name, self.frame.to_native())
        return label_codes(picked(self.frame, labels, name) if isinstance(labels, str) else labels, name)


def read(x: Any, y: Any, weights: Any, solver: Solver = "auto") -> TrainingData:
    """The `Sample.training_data` of numbers."""
    return Sample(x, y, weights).training_data(solver)


def read_sample(
    x: Any, y: Any, weights: Any, data: Any, missing: Listwise, intercept: bool, folds: Any = None
) -> Sample:
    require_option(missing, "missing", Listwise)
    intercept = require_flag(intercept, "intercept")
    are_numbers = is_array(x) and is_array(y) and not isinstance(weights, str)
    if data is None and (are_numbers or isinstance(x, Moments)):
        return Sample(x, y, weights, intercept, missing=missing)
    column = folds if isinstance(folds, str) and folds != "loo" else None
    return Sample(*read_tables(x, y, weights, data, intercept, missing, column), missing=missing)


def fit_sample(
    fit: Callable[[Sample], M],
    x: Any,
    y: Any,
    weights: Any,
    *,
    data: Any = None,
    missing: Listwise = "raise",
    intercept: bool = True,
    folds: Any = None,
) -> M:
    """The reading step of the regressions that shrink or select, round their `fit`."""
    sample = read_sample(x, y, weights, data, missing, intercept, folds)
    if sample.is_intercept_only:
        raise InputError("x", f"The formula {x!r} has no predictors. Add one, or use ols().")
    return sample.noted_in(sample.fitted(fit))


def spans_constant(data: TrainingData, variables: Variables) -> bool:
    """Whether a column of ones, or a full set of dummies, gives a fit without an intercept one after all."""
    if bool(namespace(variables.x.center).any(variables.used(False) & ~variables.used(True))):
        return True
    if variables.is_wide(True):  # Any such table spans every vector.
        return False
    if data.gram is not None:
        triangle = normal_equations(without_dead_columns(data.gram), Specification())
        if triangle is not None and triangle.error < SOLVABLE:  # The centred columns are independent.
            return False
    summary = qr_summary(data).without_dead_columns()
    return len(triangulate(summary).kept) < len(triangulate(summary.uncentred()).kept)


def warn_if_inaccurate(
    error: float, data: TrainingData, precision: str, what: str = "the coefficients"
) -> None:
    """Say so if the relative `error` is large, with a better way to pass the data if there is one."""
    if data.rows is not None:
        limit, remedy = 1e-5, "Drop nearly collinear columns."
    elif data.gram is not None:
        limit, remedy = (
            1e-8,
            "Moments square the condition of the problem: pass the rows, in memory or as batches.",
        )
    else:
        limit, remedy = (
            1e-5,
            "One pass allows no refinement: pass the rows in memory, or drop collinear columns.",
        )
    if error > (1e-2 if precision == "float32" else limit):
        digits = max(0, int(-math.log10(min(error, 1.0))))
        template = (
            "The problem is so ill-conditioned that {what} may have only {digits} correct digits. {remedy}"
        )
        warn(template, argument="x", what=Message(what), digits=digits, remedy=Message(remedy))
