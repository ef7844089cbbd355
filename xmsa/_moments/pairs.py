"""The moments of each pair of columns over the rows that have both, and how they merge."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.core import detach, device, namespace, to_host
from .._arrays.floats import two_sum, zero_as_one
from .._arrays.types import Array, ArrayT
from .._errors import InputError
from .._input.batches import no_values
from .._input.names import name_of
from .._input.types import Names
from .._results.base import Result
from .._results.summary import Summary
from .floats import Mean, diagonal, indistinct, rescale, zeroed


def mirrored(values: Array) -> Array:
    """`values` for the other column of each pair."""
    return values if values.ndim == 1 else values.T


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(Result[ArrayT]):
    """Matrices whose entry (i, j) describes column j in the rows that also have column i, or their diagonals.

    The columns are divided by the `unit` of the moments that hold them. With no rows, all entries are 0.
    """

    counts: Array
    weights: Array
    center: Array
    remainder: Array
    squares: Array
    products: Array

    @classmethod
    def _of_complete(cls, n: int, mean: Mean, products: Array) -> "Pairs":
        xp, zeros = namespace(products), namespace(products).zeros_like(products)
        counts = xp.full(products.shape, n, dtype=xp.int64, device=device(products))
        vectors = (mean.weight, mean.center, mean.remainder, diagonal(products))
        weights, center, remainder, squares = (zeros + vector for vector in vectors)
        return cls(counts, weights, center, remainder, squares, products)

    def _scaled(self, factor: Any) -> "Pairs":
        """Those of the columns multiplied by their `factor`."""
        return dataclasses.replace(
            self,
            center=self.center * factor,
            remainder=self.remainder * factor,
            squares=self.squares * factor * factor,
            products=rescale(self.products, factor),
        )

    def _without_spread(self, flat: Array) -> "Pairs":
        """The same with exact zeros where a column is `flat`: a mask of columns, or of entries."""
        flat = namespace(flat).broadcast_to(flat, self.squares.shape)
        products = zeroed(self.products, flat | mirrored(flat))
        return dataclasses.replace(self, squares=zeroed(self.squares, flat), products=products)

    def _joined(self, other: "Pairs", eps: float) -> "Pairs":
        """Chan, Golub and LeVeque's update for each pair, of values that were rounded to `eps`."""
        xp, weights = namespace(self.center), self.weights + other.weights
        ours, theirs = self.weights / zero_as_one(weights), other.weights / zero_as_one(weights)
        shared = (self.counts > 0) & (other.counts > 0)
        gap = xp.where(shared, (other.center - self.center) + (other.remainder - self.remainder), 0.0)
        # Stepping from the heavier side keeps the mean accurate however unequal the weights are.
        heavier = self.weights >= other.weights
        step = xp.where(heavier, self.remainder + gap * theirs, other.remainder - gap * ours)
        center, remainder = two_sum(xp.where(heavier, self.center, other.center), step)
        weight = self.weights * theirs
        squares = self.squares + other.squares + gap * gap * weight
        products = self.products + other.products + gap * mirrored(gap) * weight
        total: Pairs = Pairs(self.counts + other.counts, weights, center, remainder, squares, products)
        flat = (self.squares == 0) & (other.squares == 0)
        return total._without_spread(flat & indistinct(self.center, other.center, eps))

    def _inflation(self, total: Any) -> Array:
        """What takes each pair's products to the size that they would have in rows of this `total` weight."""
        xp, enough = namespace(self.weights), self.weights > 1
        return xp.where(enough, (total - 1) / xp.where(enough, self.weights - 1, 1.0), 1.0)

    def _correlations(self) -> Array:
        """Each pair's products over its own norms, or 0 where a column does not vary in its rows."""
        xp = namespace(self.squares)
        norms = xp.sqrt(xp.where(self.squares > 0, self.squares, 1.0))
        return self.products / (norms * norms.T)

    def harmonic_count(self) -> int:
        counts = to_host(self.counts)
        shared = counts if counts.size == len(counts) else counts[np.triu_indices(len(counts), 1)]
        return math.floor(len(shared) / np.sum(1 / shared) + 1e-6)

    def _require_rows(self, correction: float, columns: Names | None) -> None:
        """Name a column, or else a pair, whose weight does not exceed `correction`."""
        counts, weights = to_host(self.counts), to_host(detach(self.weights))
        scarce: Any = weights <= correction * (1 + 1e-6)
        if not scarce.any():
            return
        if (alone := diagonal(scarce)).any():
            j = int(np.argmin(np.where(alone, diagonal(counts), np.inf)))
            if diagonal(counts)[j] == 0:
                raise no_values("x", name_of(j, columns))
            raise InputError(
                "x",
                "Column {column!r} of {argument} has {count:.6g} value(s), but a variance needs more than "
                "{correction:g}. Leave that column out.",
                column=name_of(j, columns),
                count=float(diagonal(weights)[j]),
                correction=correction,
            )
        i, j = divmod(int(np.argmin(weights)), len(weights))
        raise InputError(
            "x",
            "Columns {column!r} and {other!r} of {argument} have {count:.6g} row(s) in common, but a "
            "covariance needs more than 1. Leave one of them out.",
            column=name_of(i, columns),
            other=name_of(j, columns),
            count=float(weights[i, j]),
        )

    def summary(self) -> Summary:
        """The result as text."""
        counts = to_host(self.counts)
        return Summary(f"Pairwise: each estimate rests on {counts.min()} to {counts.max()} rows")
