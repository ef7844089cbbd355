"""What a regression knows of its predictors and responses, column by column."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from .._arrays.core import detach, namespace, tracks_gradient
from .._arrays.floats import precision_of
from .._arrays.linalg import hypot, matmul
from .._arrays.types import Array
from .._input.batches import Batch
from .._input.types import Names
from .._moments.floats import EPS, ROUNDING, constant_columns, diagonal, unit_for, zeroed
from .._moments.results import ColumnMoments
from .._results.base import Result


def moments_of_norms(
    n: int | None,
    total_weight: Any,
    center: Array,
    remainder: Array,
    norms: Array,
    precision: str,
    has_mean: bool = True,
) -> ColumnMoments:
    """The moments of columns that have these `norms` once centred and weighted."""
    xp = namespace(norms)
    unit = unit_for(xp.where(norms > 0, norms, xp.abs(center)), norms.dtype)
    scaled = norms if unit is None else norms / unit
    return ColumnMoments(
        n, total_weight, center, remainder, scaled * scaled, unit, None, precision, has_mean=has_mean
    )


def split_moments(
    joint: ColumnMoments, p: int, columns: Names | None, responses: Names | None
) -> tuple[ColumnMoments, ColumnMoments]:
    """The moments of the first `p` columns, and those of the others, which count as of the widest float."""
    squares = namespace(joint.center).astype(diagonal(joint.products), joint.center.dtype, copy=True)

    def part(span: slice, names: Names | None, precision: str) -> ColumnMoments:
        unit = None if joint.unit is None else joint.unit[span]
        arrays = joint.center[span], joint.remainder[span], squares[span], unit
        return ColumnMoments(joint.n, joint.total_weight, *arrays, names, precision, has_mean=joint.has_mean)

    return part(slice(p), columns, joint.precision), part(slice(p, None), responses, precision_of(squares))


@dataclass(frozen=True, eq=False, repr=False)
class Variables(Result):
    """The column moments of the predictors `x` and of the responses `y`. ``a + b`` merges them."""

    #: Its precision is the coarsest in which any rows came, and sets the tolerances.
    x: ColumnMoments
    y: ColumnMoments
    #: Whether y was given as a vector.
    vector: bool
    #: The finest precision in which any rows came.
    result_precision: str
    #: The sum of the logarithms of the positive weights.
    log_weight: Any = 0.0
    #: Whether the weights count repeated rows, as in `Moments`. Otherwise they are inverse variances.
    frequency_weights: bool = False
    #: The bound on `noise` that `Moments` took from their rows.
    storage_noise: Array | None = None
    #: For a fit without an intercept, whether a combination of the columns acts as one.
    spans_constant: bool = False

    @classmethod
    def of_batch(cls, batch: Batch, joint: ColumnMoments) -> "Variables":
        """The variables of rows whose columns ``[x | y]`` have the moments `joint`."""
        xp, weights = namespace(batch.x), batch.weights
        log_weight: Any = 0.0
        if weights is not None:
            log_weight = xp.sum(xp.log(xp.where(weights > 0, weights, 1.0)))
            log_weight = log_weight if tracks_gradient(weights) else float(log_weight)
        x, y = split_moments(joint, batch.x.shape[1], batch.columns, batch.responses)
        return cls(x, y, batch.y is not None and batch.y.ndim == 1, joint.precision, log_weight)

    def __add__(self, other: "Variables") -> "Variables":
        """The variables of the rows of both."""
        first, second = self.x, other.x
        if first.precision != second.precision:
            first, second = (dataclasses.replace(x, precision="float32") for x in (first, second))
        finest = max(self.result_precision, other.result_precision)
        frequencies = self.frequency_weights or other.frequency_weights
        return Variables(
            first + second,
            self.y + other.y,
            self.vector,
            finest,
            self.log_weight + other.log_weight,
            frequencies,
        )

    @property
    def n(self) -> int | None:
        """The number of rows with a positive weight, if it is known."""
        return self.x.n

    @property
    def p(self) -> int:
        """The number of predictors."""
        return self.x.center.shape[0]

    @property
    def total_weight(self) -> Any:
        """The sum of the weights: a float, or a 0-d array if it carries a gradient."""
        return self.x.total_weight

    @property
    def precision(self) -> str:
        """The precision whose rounding errors the predictors carry."""
        return self.x.precision

    @property
    def count(self) -> float | None:
        """The number of observations: `n`, or the sum of frequency weights."""
        if self.n is None or not self.frequency_weights:
            return self.n
        total = float(detach(self.total_weight))
        return round(total) if math.isclose(total, round(total)) else total

    @property
    def typical_weight(self) -> float:
        """The geometric mean of the weights, or 1 for frequency weights."""
        return 1.0 if self.frequency_weights else math.exp(float(detach(self.log_weight)) / (self.n or 2))

    def is_wide(self, intercept: bool) -> bool:
        """Whether there are more parameters than observations."""
        return self.n is not None and max(self.n, self.count or 0) - intercept < self.p

    def x_norms(self, centred: bool = True) -> Any:
        """The norms of the weighted predictors."""
        return self.x._norms() if centred else hypot(self.x._norms(), self.mean_row()[: self.p])

    def y_norms(self, centred: bool = True) -> Any:
        """The norms of the weighted responses."""
        return self.y._norms() if centred else hypot(self.y._norms(), self.mean_row()[self.p :])

    def stored_norms(self) -> Any:
        """The norms of the weighted predictors as they were stored, dead ones too, without a gradient."""
        x = self.x
        center = x.center if x.unit is None else x.center / x.unit
        norms = detach(x.products + center * center * x.total_weight) ** 0.5
        return norms if x.unit is None else norms * x.unit

    def noise(self) -> Any:
        """For each predictor, the norm of the errors that storing its values may have made."""
        noise = ROUNDING / 2 * EPS[self.precision] * self.stored_norms()
        return noise if self.storage_noise is None else namespace(noise).minimum(noise, self.storage_noise)

    def negligible(self, norms: Array) -> Any:
        """Which of these `norms` of the predictors are zero, or lost in the rounding of the others."""
        weight = min(float(detach(self.total_weight)), self.n or 2)  # One heavy row must not shrink them.
        return constant_columns(norms / math.sqrt(weight), self.precision)

    def mean_row(self) -> Any:
        """The row ``[x | y]`` whose products turn centred ones into uncentred ones; 0 in a dead column."""
        dead = (self.x.products == 0) & self.negligible(self.stored_norms())
        return namespace(dead).concat([zeroed(self.x.center, dead), self.y.center]) * self.total_weight**0.5

    def used(self, intercept: bool) -> Any:
        """The predictors that are not all zero in the problem, once dead ones have been cleared."""
        varying = self.x.products > 0
        return varying if intercept else varying | (self.mean_row()[: self.p] != 0)

    def dead(self) -> Any:
        """The mask of the dead predictors that have not been cleared yet, or None if there are none."""
        dead = self.negligible(self.x_norms()) & (self.x.products > 0)
        return dead if bool(namespace(dead).any(dead)) else None

    def cleared(self, dead: Array) -> "Variables":
        """The same, with no variance in the `dead` predictors."""
        return dataclasses.replace(
            self, x=dataclasses.replace(self.x, products=zeroed(self.x.products, dead))
        )

    def intercepts(self, coef: Array, intercept: bool = True) -> Any:
        """The intercepts that go with the slopes `coef`, of shape (..., p, m); zeros for a fit without."""
        x, y = self.x, self.y
        values = (y.center - matmul(x.center, coef)) + (y.remainder - matmul(x.remainder, coef))
        return values if intercept else namespace(values).zeros_like(values)

    def rounded(self, values: Array) -> Any:
        """A fresh array in the dtype of results."""
        return (self.x if self.result_precision == "float32" else self.y)._rounded(values)

    def per_response(self, values: Array) -> Any:
        """`values` as users get them: `rounded`, and without their last axis if y was a vector."""
        values = self.rounded(values)
        if not self.vector:
            return values
        return values[0] if values.ndim == 1 else values[..., 0]

    def if_means_known(self, intercepts: Array) -> Any:
        """The `intercepts`, or NaN if the means are unknown."""
        return intercepts if self.x.has_mean else namespace(intercepts).full_like(intercepts, math.nan)


def noise_shares(inverse: Array, noise: Array) -> Any:
    """For each column, the `noise` in its residual on the columns before it, over that residual (squared)."""
    scaled = noise[:, None] * detach(inverse)
    return namespace(noise).sum(scaled * scaled, axis=0)
