"""Cross-validation of principal component regression, from one summary for each fold."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen, widest_float
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import take
from .._arrays.linalg import column_norms, matmul
from .._arrays.types import Array
from .._input.batches import Batch, reduce_batches
from .._input.frames import in_pieces
from .._options import require_count
from .._runtime import thresholds
from .._runtime.tiles import row_tiles
from .components import components_of, nested_fits
from .data import summarise_batch
from .solvers.qr import QRSummary, gap
from .solvers.qr_of_rows import positive_rows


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


@dataclass(frozen=True)
class Folds:
    """The summaries of rows dealt in turn to `count` folds, or to a fold each if that is None.

    Rows that share one of the `_distinct_numbers` are dealt together, and count as one in `n`.
    """

    count: int | None
    n: int
    summaries: dict[int, QRSummary]

    @classmethod
    def of(cls, batch: Batch, count: int | None) -> "Folds":
        rows = positive_rows(batch)
        distinct = _distinct_numbers(rows)
        n = rows.x.shape[0] if distinct is None else int(distinct.max()) + 1
        step = min(n, count or n)

        def summary(fold: int) -> QRSummary:
            index: Any = slice(fold, None, step)
            if distinct is not None:
                index = from_host(np.flatnonzero(distinct % step == fold), batch.x)
            return summarise_batch(replace(rows, **{name: take(a, index) for name, a in rows.arrays.items()}))

        try:
            return cls(count, n, {fold: summary(fold) for fold in range(step)})
        except ValueError:  # The message counts the rows of a fold.
            batch.require_finite()
            raise

    def __add__(self, other: "Folds") -> "Folds":
        summaries = dict(self.summaries)
        for first, summary in other.summaries.items():
            key = self.n + first if self.count is None else (self.n + first) % self.count
            summaries[key] = summaries[key] + summary if key in summaries else summary
        return Folds(self.count, self.n + other.n, summaries)

    @property
    def parts(self) -> list[QRSummary]:
        return [self.summaries[key] for key in sorted(self.summaries)]

    @property
    def can_validate(self) -> bool:
        """Whether 2 rows are left when any fold is held out."""
        return self.n - math.ceil(self.n / len(self.summaries)) >= 2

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


def deal(x: Any, y: Any, weights: Any, folds: Any) -> Folds:
    """The summary of each fold, from one pass over the rows."""
    count = None if isinstance(folds, str) and folds == "loo" else require_count(folds, "folds", 2)
    rows = in_pieces(x, thresholds.MAPPED_BYTES // 8)
    return reduce_batches(
        rows, functools.partial(Folds.of, count=count), operator.add, y, weights, paired=True
    )


def _held_out_errors(held: QRSummary, others: QRSummary, standardize: bool, most: int) -> Array:
    """The squared errors on `held` of the fits to `others` with 0, ..., `most` components."""
    xp, others = namespace(held.x), others.without_dead_columns()
    fitted, new = others.variables, held.variables
    x = xp.concat([held.x, gap(fitted.x, new.x) * new.total_weight**0.5])
    y = xp.concat([held.y, gap(fitted.y, new.y) * new.total_weight**0.5])
    errors = [column_norms(y)[None, :] ** 2]
    if bool(xp.any(fitted.used(True))):
        directions, effects, _ = nested_fits(others, components_of(others, standardize))
        scores = matmul(x, directions)
        each = (
            y[:, j : j + 1] - xp.cumulative_sum(scores * effects[:, j], axis=1) for j in range(y.shape[1])
        )
        errors.append(xp.stack([xp.sum(residuals * residuals, axis=0) for residuals in each], axis=1))
    table = xp.concat(errors) + held.residual_norms**2
    return xp.take(table, from_host(np.minimum(np.arange(most + 1), table.shape[0] - 1), table), axis=0)


def press_of(folds: Folds, total: Callable[[range], QRSummary], standardize: bool, most: int) -> Array:
    """The sum over the `folds` of their `_held_out_errors`, given their `totals`."""

    def errors(held: range, others: QRSummary | None) -> Array:
        if len(held) == 1 and others is not None:
            return _held_out_errors(total(held), others, standardize, most)
        first, second = held[: len(held) // 2], held[len(held) // 2 :]
        if others is None:
            return errors(first, total(second)) + errors(second, total(first))
        return errors(first, others + total(second)) + errors(second, others + total(first))

    return errors(range(len(folds.summaries)), None)
