"""Cross-validation of principal component regression, from one summary for each fold."""

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.autograd import detach
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import spans
from .._arrays.linalg import column_norms, matmul
from .._arrays.namespace import namespace, widen, widest_float
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._input.batches import Batch, reduce_batches
from .._input.frames import in_pieces
from .._options import require_count
from .._runtime import thresholds
from .._runtime.tiles import tile_items
from .design import Design
from .nested import components_of, nested_fits
from .solvers.reduction import design_of


def _fingerprints(block: Array) -> np.ndarray:
    """A number for each row. A matrix product would not round equal rows alike."""
    xp, (n, p) = namespace(block), block.shape
    factors = from_host(np.cos(np.arange(p)), block, widest_float(block))
    tiles = (widen(detach(block[rows, :])) for rows in spans(n, tile_items(block) // p))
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
    """The designs of rows dealt in turn to `count` folds, or to a fold each if that is None.

    Rows that share one of the `_distinct_numbers` are dealt together, and count as one in `n`.
    """

    count: int | None
    n: int
    designs: dict[int, Design]

    @classmethod
    def of(cls, batch: Batch, count: int | None) -> "Folds":
        xp, arrays = namespace(batch.x), batch.arrays
        if batch.weights is not None and not bool(xp.all(batch.weights > 0)):
            batch.require_finite()
            rows = xp.nonzero(batch.weights > 0)[0]
            arrays = {name: xp.take(values, rows, axis=0) for name, values in arrays.items()}
        distinct = _distinct_numbers(dataclasses.replace(batch, **arrays))
        n = arrays["x"].shape[0] if distinct is None else int(distinct.max()) + 1
        step = min(n, count or n)

        def design(first: int) -> Design:
            if distinct is None:
                part = {name: a[first::step, ...] for name, a in arrays.items()}
            else:
                rows = from_host(np.flatnonzero(distinct % step == first), batch.x)
                part = {name: xp.take(a, rows, axis=0) for name, a in arrays.items()}
            return design_of(dataclasses.replace(batch, **part))

        try:
            return cls(count, n, {first: design(first) for first in range(step)})
        except ValueError:  # The message counts the rows of a fold.
            batch.require_finite()
            raise

    def __add__(self, other: "Folds") -> "Folds":
        designs = dict(self.designs)
        for first, design in other.designs.items():
            key = self.n + first if self.count is None else (self.n + first) % self.count
            designs[key] = designs[key] + design if key in designs else design
        return Folds(self.count, self.n + other.n, designs)

    @property
    def parts(self) -> list[Design]:
        return [self.designs[key] for key in sorted(self.designs)]

    @property
    def can_validate(self) -> bool:
        """Whether 2 rows are left when any fold is held out."""
        return self.n - math.ceil(self.n / len(self.designs)) >= 2

    def merged(self) -> Design:
        return functools.reduce(operator.add, self.parts)


def deal(x: Any, y: Any, weights: Any, folds: Any) -> Folds:
    """The design of each fold, from one pass over the rows."""
    count = None if isinstance(folds, str) and folds == "loo" else require_count(folds, "folds", 2)
    rows = in_pieces(x, thresholds.MAPPED_BYTES // 8)
    return reduce_batches(rows, functools.partial(Folds.of, count=count), operator.add, y, weights, paired=True)


def _held_out_errors(held: Design, others: Design, standardize: bool, most: int) -> Array:
    """The squared errors on `held` of the fits to `others` with 0, ..., `most` components."""
    xp, p, others = namespace(held.x), held.outline.p, others.without_noise()
    gap = (others.outline._mean().gap_to(held.outline._mean()) * held.outline.total_weight**0.5)[None, :]
    x, y = xp.concat([held.x, gap[:, :p]]), xp.concat([held.y, gap[:, p:]])
    errors = [column_norms(y)[None, :] ** 2]
    if bool(xp.any(others.outline.norms[:p] > 0)):
        directions, effects, _ = nested_fits(others, components_of(others, standardize))
        scores = matmul(x, directions)
        each = (
            y[:, j : j + 1] - xp.cumulative_sum(scores * effects[:, j], axis=1) for j in range(y.shape[1])
        )
        errors.append(xp.stack([xp.sum(residuals * residuals, axis=0) for residuals in each], axis=1))
    table = xp.concat(errors) + held.rest**2
    return xp.take(table, from_host(np.minimum(np.arange(most + 1), table.shape[0] - 1), table), axis=0)


def press_of(folds: Sequence[Design], standardize: bool, most: int) -> Array:
    """The sum over the `folds` of their `_held_out_errors`. Halving shares the merges between them."""

    def errors(held: list[Design], others: list[Design]) -> Array:
        fitted = [functools.reduce(operator.add, others)] if others else []
        if len(held) == 1:
            return _held_out_errors(held[0], fitted[0], standardize, most)
        first, second = held[: len(held) // 2], held[len(held) // 2 :]
        return errors(first, fitted + second) + errors(second, fitted + first)

    return errors(list(folds), [])
