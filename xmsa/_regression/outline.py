"""The counts, means and lengths of a regression's columns."""

import math
from dataclasses import dataclass
from typing import Any

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.floats import precision_of
from .._arrays.namespace import namespace
from .._arrays.types import Array
from .._input.batches import Batch
from .._input.types import Names
from .._moments.constants import constant_columns
from .._moments.floats import EPS, ROUNDING, Mean, eps_of, zeroed
from .._moments.variances import require_mean
from .._results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Outline(Result):
    """What a regression knows about its columns ``[x | y]`` one by one. Arrays are of the widest float.

    `n` counts the rows of positive weight, and `log_weight` sums the logarithms of those weights. The means
    are ``center + remainder``, and `norms` are the lengths of the centred, weighted columns. The first `p`
    columns are predictors; `vector` says that y was given as a vector.

    The weights are precisions unless `repeated`, when they count repeated rows as in `Moments`. Without
    `has_mean` the means are unknown, and stored as zeros. `spans_constant` marks a fit without an intercept
    in which a combination of the columns acts as one. `rounding` is the `storage_noise` that Moments
    took from their rows, which bounds `noise`.
    """

    n: int | None
    total_weight: Any
    log_weight: Any
    center: Array
    remainder: Array
    norms: Array
    p: int
    vector: bool
    columns: Names | None
    responses: Names | None
    precision: str
    repeated: bool = False
    has_mean: bool = True
    spans_constant: bool = False
    rounding: Array = None

    @classmethod
    def of_batch(cls, batch: Batch, center: Array, remainder: Array, norms: Array) -> "Outline":
        xp, n, w = namespace(batch.x), batch.x.shape[0], batch.weights
        total, logs = float(n), 0.0
        if w is not None:
            n, total, logs = int(xp.count_nonzero(w)), xp.sum(w), xp.sum(xp.log(xp.where(w > 0, w, 1.0)))
            if not tracks_gradient(w):
                total, logs = float(total), float(logs)
        layout = batch.x.shape[1], batch.y.ndim == 1, batch.columns, batch.responses, precision_of(batch.x)
        return cls(n, total, logs, center, remainder, norms, *layout)

    @property
    def count(self) -> float | None:
        """The number of observations: `n`, or the sum of weights that count repeated rows."""
        if self.n is None or not self.repeated:
            return self.n
        total = float(detach(self.total_weight))
        return round(total) if math.isclose(total, round(total)) else total

    @property
    def constant(self) -> Array:
        """The columns of x that are constant or dead."""
        return self._negligible(self.norms[: self.p])

    def _negligible(self, lengths: Array) -> Array:
        """Which of these `lengths` of the columns of x are zero, or lost in the rounding of the others."""
        weight = min(float(detach(self.total_weight)), self.n or 2)  # One heavy row must not shrink them.
        return constant_columns(lengths / math.sqrt(weight), self.precision)

    def _mean_row(self) -> Array:
        """The row whose products turn centred ones into uncentred ones. It is 0 in a dead column."""
        xp, p = namespace(self.center), self.p
        row = self.center * self.total_weight**0.5
        dead = (self.norms[:p] == 0) & self._negligible(self._uncentred_norms())
        return xp.concat([zeroed(row[:p], dead), row[p:]])

    def _used(self, intercept: bool) -> Array:
        """The columns of x that are not all zero in the problem, once constant ones have been cleared."""
        varying = self.norms[: self.p] > 0
        return varying if intercept else varying | (self._mean_row()[: self.p] != 0)

    def _dead(self) -> Array:
        """The dead columns of ``[x | y]`` that have not been cleared yet, or None if there are none."""
        xp, p = namespace(self.norms), self.p
        dead = self.constant & (self.norms[:p] > 0)
        return xp.concat([dead, xp.zeros_like(self.norms[p:], dtype=xp.bool)]) if bool(xp.any(dead)) else None

    def _uncentred_norms(self) -> Array:
        """The lengths of the weighted columns of x, with no gradient."""
        norms, center = detach(self.norms[: self.p]), detach(self.center[: self.p])
        return namespace(norms).hypot(norms, center * math.sqrt(float(detach(self.total_weight))))

    def _row_size(self) -> float:
        """About how large the largest value in a weighted row of x is."""
        return float(namespace(self.norms).max(self._uncentred_norms())) / math.sqrt(self.n or 2)

    def _typical_weight(self) -> float:
        """The geometric mean of the precisions, or 1 if the weights count repeated rows."""
        return 1.0 if self.repeated else math.exp(float(detach(self.log_weight)) / (self.n or 2))

    def _require_mean(self) -> None:
        require_mean(self.has_mean)

    @property
    def noise(self) -> Array:
        """For each column of x, the length of the errors that storing its values may have made."""
        noise = ROUNDING / 2 * EPS[self.precision] * self._uncentred_norms()
        return noise if self.rounding is None else namespace(noise).minimum(noise, self.rounding)

    def _epsilons(self, precision: str) -> Array:
        """For each column of ``[x | y]``, the epsilon of its values. Responses may be wider than x."""
        xp, ones = namespace(self.center), namespace(self.center).ones_like(self.center)
        return xp.concat([EPS[precision] * ones[: self.p], eps_of(ones) * ones[self.p :]])

    def _mean(self) -> Mean:
        return Mean(self.total_weight, self.center, self.remainder)

    def is_wide(self, intercept: bool) -> bool:
        return self.n is not None and max(self.n, self.count or 0) - intercept < self.p
