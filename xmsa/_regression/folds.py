"""The folds of cross-validation, as one summary for each."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.core import detach, from_host, is_array, namespace, to_host, widen, widest_float
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import take
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.batches import Batch, is_batched
from .._input.dask import is_lazy, known_lengths
from .._messages import Code
from .._moments.results import Moments
from .._options import require_count
from .._runtime.tiles import row_tiles
from .data import Sample, summarise_batch
from .solvers.qr import QRSummary
from .solvers.qr_of_rows import positive_rows
from .solvers.records import TrainingData

#: What gives a fold's `QRSummary`, or another summary that has `variables` and merges.
Summarise = Callable[[Batch], Any]
#: With fewer rows in each fold, a column may be constant within them by chance.
_LEAST_PATTERN = 3


def _fingerprints(block: Array) -> np.ndarray:
    """A number for each row. A matrix product would not round equal rows alike."""
    xp = namespace(block)
    factors = from_host(np.cos(np.arange(block.shape[1])), block, widest_float(block))
    tiles = (widen(detach(block[rows, :])) for rows in row_tiles(block))
    with quiet_overflow():
        return to_host(xp.concat([xp.sum(tile * factors, axis=1) for tile in tiles]))


def _distinct_numbers(batch: Batch) -> np.ndarray | None:
    """For each row, its number among the distinct ones, if some repeat and a fit could interpolate them.

    A repeat in another fold would make interpolation look like a perfect prediction.
    """
    n, p = batch.x.shape
    if n > 4 * p:
        return None
    numbers: dict[tuple[float, ...], int] = {}
    keys = zip(*(_fingerprints(block).tolist() for block in batch.blocks), strict=True)
    distinct = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return distinct if 3 < len(numbers) <= min(n - 1, p + 1) else None


def _members(labels: np.ndarray, like: Array) -> dict[int, Any]:
    """The rows that have each label: a slice, which needs no copy, if they are evenly spaced."""
    order = np.argsort(labels, stable=True)
    keys, starts = np.unique(labels[order], return_index=True)
    members: dict[int, Any] = {}
    for key, rows in zip(keys.tolist(), np.split(order, starts[1:]), strict=True):
        steps = np.unique(np.diff(rows)).tolist() or [1]
        members[key] = (
            slice(int(rows[0]), int(rows[-1]) + 1, *steps) if len(steps) == 1 else from_host(rows, like)
        )
    return members


def _summaries(batch: Batch, rows: Batch, indices: dict[int, Any], summarise: Summarise) -> dict[int, Any]:
    """The summary of each fold of `rows`, which are those of `batch` that have a weight."""

    def summary(index: Any) -> Any:
        return summarise(replace(rows, **{name: take(a, index) for name, a in rows.arrays.items()}))

    try:
        return {fold: summary(index) for fold, index in indices.items()}
    except ValueError:  # The message counts the rows of a fold.
        batch.require_finite()
        raise


@dataclass(frozen=True)
class Folds:
    """The summaries of rows dealt in turn to `count` folds, or to a fold each if that is None.

    Rows that share one of the `_distinct_numbers` are dealt together, and count as one in `n`. If the
    folds are `labelled`, each row goes to that of its label instead, and all count.
    """

    count: int | None
    n: int
    summaries: dict[int, Any]
    labelled: bool = False

    @classmethod
    def of(cls, batch: Batch, count: int | None, summarise: Summarise) -> "Folds":
        rows = positive_rows(batch)
        distinct = _distinct_numbers(rows)
        n = rows.x.shape[0] if distinct is None else int(distinct.max()) + 1
        step = min(n, count or n)

        indices: dict[int, Any] = {fold: slice(fold, None, step) for fold in range(step)}
        if distinct is not None:
            indices = _members(distinct % step, batch.x)
        return cls(count, n, _summaries(batch, rows, indices, summarise))

    @classmethod
    def of_labels(cls, batch: Batch, labels: np.ndarray, summarise: Summarise) -> "Folds":
        """The folds of rows with these integer `labels`."""
        rows = positive_rows(batch)
        n = len(labels)
        if batch.weights is not None:
            labels = labels[to_host(batch.weights > 0)]
        return cls(None, n, _summaries(batch, rows, _members(labels, batch.x), summarise), labelled=True)

    def __add__(self, other: "Folds") -> "Folds":
        summaries = dict(self.summaries)
        for first, summary in other.summaries.items():
            key = first if self.labelled else self.n + first
            key = key if self.count is None else key % self.count
            summaries[key] = summaries[key] + summary if key in summaries else summary
        return replace(self, n=self.n + other.n, summaries=summaries)

    @property
    def parts(self) -> list[QRSummary]:
        return [self.summaries[key] for key in sorted(self.summaries)]

    @property
    def can_validate(self) -> bool:
        """Whether 2 rows are left when any fold is held out."""
        if self.labelled:
            sizes = [part.variables.n or 0 for part in self.parts]
            return sum(sizes) - max(sizes) >= 2
        return self.n - math.ceil(self.n / len(self.summaries)) >= 2

    @property
    def follows_a_column(self) -> bool:
        """Whether a column varies only between the folds, as the periods of a panel may."""
        parts = [part.variables.x for part in self.parts]
        if self.labelled or self.n < _LEAST_PATTERN * len(parts):
            return False
        xp = namespace(parts[0].center)
        is_flat = xp.all(xp.stack([part.products for part in parts]) == 0, axis=0)
        return bool(xp.any(is_flat & (functools.reduce(operator.add, parts).products > 0)))

    def totals(self) -> Callable[[range], QRSummary]:
        """A function that merges a range of the folds by halves, and remembers every half."""
        parts = self.parts

        @functools.cache
        def total(span: range) -> QRSummary:
            half = len(span) // 2
            return parts[span[0]] if half == 0 else total(span[:half]) + total(span[half:])

        return total

    def merged(self) -> QRSummary:
        return functools.reduce(operator.add, self.parts)


def is_labels(folds: object) -> bool:
    """Whether `folds` gives each row's fold, or names a column that does."""
    return folds != "loo" if isinstance(folds, str) else np.iterable(folds) or is_array(folds)


def _by_labels(sample: Sample, labels: np.ndarray, summarise: Summarise) -> Folds:
    if is_lazy(sample.x) and known_lengths(sample.x) is None:
        raise InputError(
            "folds",
            "Labels need to know where each block of x starts. Pass a Dask array with known chunks, as from "
            "to_dask_array(lengths=True), or a number of folds.",
        )
    mismatch = f"folds has {len(labels)} label(s), but x has {{}} rows. Give one for each row."

    def of_batch(batch: Batch) -> Folds:
        if batch.positions[-1] >= len(labels):
            raise InputError("folds", mismatch.format("more"))
        own = labels[batch.positions]
        if own.min() < 0:
            row = int(batch.positions[own.argmin()])
            raise InputError(
                "folds", "folds has no label in row {row}. Give that row one, or drop it.", row=row
            )
        return Folds.of_labels(batch, own, summarise)

    dealt = sample.reduce(of_batch, operator.add)
    dropped = sample.x.dropped if isinstance(sample.x, Batch) else sample.dropped
    rows = dealt.n + (0 if dropped is None else dropped.shape[0])
    all_are_counted = sample.weights is None or not is_batched(sample.x)  # A batch of no weight is skipped.
    if all_are_counted and rows != len(labels):
        raise InputError("folds", mismatch.format(rows))
    return dealt


def deal(sample: Sample, folds: Any, summarise: Summarise = summarise_batch) -> Folds:
    """The summary of each fold, from one pass over the rows."""
    if isinstance(sample.x, Folds):
        return sample.x
    if not is_labels(folds):
        count = None if isinstance(folds, str) else require_count(folds, "folds", 2)
        return sample.reduce(functools.partial(Folds.of, count=count, summarise=summarise), operator.add)
    return _by_labels(sample, sample.column(folds, "folds"), summarise)


def has_rows(sample: Sample) -> bool:
    return not isinstance(sample.x, Moments | QRSummary | TrainingData)


def folds_to_validate(
    sample: Sample, folds: Any, alternative: Code, summarise: Summarise = summarise_batch
) -> Folds:
    """`deal`, for a caller that cannot do without cross-validation unless it is passed the `alternative`."""
    if not has_rows(sample):
        template = "Cross-validation needs rows to hold out. Pass rows or batches, or {option}."
        raise InputTypeError("n_components", template, option=alternative)
    dealt = deal(sample, folds, summarise)
    if dealt.labelled and len(dealt.summaries) == 1:
        raise InputError("folds", "folds gives every row the same label. Give at least two.")
    if not dealt.can_validate:
        template = "{argument} has {n} row(s), too few to leave 2 in every fit. Add rows or folds."
        raise InputError("x", template, n=dealt.n)
    return dealt
