"""Floating-point care for moments: exact rescaling, and which columns and directions rounding hides."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import detach, device, from_host, namespace
from .._arrays.floats import leading_power, precision_of, quiet_overflow, two_sum
from .._arrays.linalg import upper_cholesky
from .._arrays.types import Array, Mask, Namespace
from .._runtime import thresholds
from .._runtime.threads import serial_blas

#: Values count as equal if they differ by at most this many machine epsilons of their magnitude.
ROUNDING = 4
EPS = {"float64": 2.0**-52, "float32": 2.0**-23}
#: Spreads within this factor of their median are taken to be in one unit.
_ALIKE = 100
#: A spread under this many epsilons of the median is dead.
_DEAD = 10
#: Fewer columns than this show no common unit, so none of them is dead.
COLUMNS_FOR_DEAD = 10
#: A spread of this many epsilons of the mean is clearly more than rounding.
_CLEAR = 100
#: Beside a larger median, a spread that only float32's rounding would hide may be in a unit of its own.
_MODERATE = 10.0


def eps_of(x: Array) -> float:
    return EPS[precision_of(x)]


def indistinct(a: Array, b: Array, eps: Array | float) -> Mask:
    """Whether `a` and `b` differ by no more than rounding at their own magnitude."""
    xp = namespace(a)
    return xp.abs(a - b) <= ROUNDING * eps * xp.maximum(xp.abs(a), xp.abs(b))


def safe_range(xp: Namespace, dtype: Any) -> tuple[float, float]:
    """Magnitudes whose rounding errors can still be squared, and whose squares summed, in `dtype`."""
    high = float(xp.finfo(dtype).max) ** 0.3
    return 1 / high, high


def unit_for(magnitude: Array, dtype: Any) -> Array | None:
    """A power of two near each `magnitude` outside the `safe_range`, else 1. None if all are inside."""
    xp, magnitude = namespace(magnitude), detach(magnitude)
    low, high = safe_range(xp, dtype)
    extreme = (magnitude > high) | ((magnitude < low) & (magnitude > 0))
    return xp.where(extreme, leading_power(magnitude, dtype), 1.0) if bool(xp.any(extreme)) else None


def diagonal(products: Array) -> Any:
    """The squares among `products`, which are a matrix or its diagonal."""
    return products if products.ndim == 1 else namespace(products).linalg.diagonal(products)


def outer(a: Array, b: Array, like: Array) -> Array:
    """The outer product, or only its diagonal if `like` is a diagonal."""
    return a * b if like.ndim == 1 else a[:, None] * b


def rescale(products: Array, factor: Array) -> Any:
    """`products` of columns that are each multiplied by their `factor`, whose square might overflow."""
    return (products * factor) * (factor if products.ndim == 1 else factor[:, None])


def zeroed(values: Array, mask: Array) -> Array:
    """`values` with exact zeros where `mask` holds. The gradient is left as it was."""
    return values - namespace(values).where(mask, detach(values), 0.0)


def zero_out(products: Array, constant: Any) -> Any:
    """`products` that are `zeroed` for the `constant` columns."""
    if not bool(namespace(products).any(constant)):
        return products
    return zeroed(products, constant if products.ndim == 1 else constant[:, None] | constant)


def among_zeros(a: Array, indices: np.ndarray, size: int) -> Array:
    """A matrix of `size` rows, with those of `a` at the rising `indices` and zeros elsewhere."""
    if len(indices) == size:
        return a
    xp, source = namespace(a), np.full(size, len(indices))
    source[indices] = np.arange(len(indices))
    padded = xp.concat([a, xp.zeros((1, a.shape[1]), dtype=a.dtype, device=device(a))])
    return xp.take(padded, from_host(source, a), axis=0)


def lower_quantile(values: Array, share: float) -> Array:
    """That of each column: one of its values, which is never interpolated."""
    return namespace(values).sort(values, axis=0)[int((values.shape[0] - 1) * share), ...]


class Mean(NamedTuple):
    """The means ``center + remainder`` of rows with this total `weight`."""

    weight: Any
    center: Any
    remainder: Any

    def joined(self, other: "Mean") -> tuple["Mean", Array, Any]:
        """The mean of the rows of both, the gap between the two, and its weight in their scatter."""
        # Stepping from the heavier side keeps the mean accurate however unequal the weights are.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        total = heavy.weight + light.weight
        gap = (light.center - heavy.center) + (light.remainder - heavy.remainder)
        share = light.weight / total
        return Mean(total, *two_sum(heavy.center, heavy.remainder + gap * share)), gap, heavy.weight * share


def constant_columns(spread: Array, precision: str) -> Any:
    """The mask of the columns that have no `spread`, or are dead, as some dimensions of embeddings are.

    `spread` holds the standard deviations or the ranges over the whole table, with 0 where a column varies
    only by rounding. A column is dead if nine-tenths of those that vary share a unit, and it is lost in
    their rounding. A summary must not store the verdict: a column that is dead so far may vary later.
    """
    xp, spread = namespace(spread), detach(spread)
    flat = spread == 0
    if spread.shape[0] < COLUMNS_FOR_DEAD or bool(xp.min(spread) > _DEAD * EPS["float32"] * xp.max(spread)):
        return flat
    varying = xp.count_nonzero(spread)
    rising = xp.sort(xp.where(flat, xp.inf, spread))
    median = xp.take(rising, xp.reshape(varying // 2, (1,)))
    with quiet_overflow():
        alike = xp.count_nonzero((spread >= median / _ALIKE) & (spread / _ALIKE <= median))
    moderate = xp.where(median < _MODERATE, median, _MODERATE)
    rounding = xp.maximum(EPS[precision] * moderate, EPS["float64"] * median)
    has_dead = (10 * alike >= 9 * varying) & (rising[:1] < _DEAD * rounding)
    # Once one column is dead, float32's epsilon serves for the rest, since embeddings are often widened.
    return flat | (has_dead & (spread < _DEAD * EPS["float32"] * median))


def may_have_dead(spreads: Array) -> Any:
    """For each row of `spreads`, whether `constant_columns` might find more than its zeros."""
    xp, spreads = namespace(spreads), detach(spreads)
    lost = spreads <= _DEAD * EPS["float32"] * xp.max(spreads, axis=-1, keepdims=True)
    return xp.any(lost & (spreads > 0), axis=-1) & (spreads.shape[-1] >= COLUMNS_FOR_DEAD)


def clearly_vary(center: Array, variances: Array) -> bool:
    """Whether no column is anywhere near constant, dead or out of range in the dtype of `variances`."""
    xp, eps = namespace(variances), eps_of(variances)
    least, most = safe_range(xp, variances.dtype)
    variances = detach(variances)
    largest = float(xp.max(variances))
    above_noise = float(xp.min(variances - (center * (_CLEAR * eps)) ** 2))
    return largest < most**2 and above_noise > max(least**2, (_DEAD * EPS["float32"]) ** 2 * largest)


def resolves(products: Array, level: float) -> bool:
    """Whether the correlations of the columns that vary have no eigenvalue under `level`."""
    xp, products = namespace(products), detach(products)
    squares, p = diagonal(products), products.shape[0]
    on_diagonal = xp.eye(p, dtype=xp.bool, device=device(products))
    # Cholesky's method is indifferent to the units, so the products serve as well as the correlations.
    shifted = xp.where(on_diagonal, xp.where(squares > 0, (1 - level) * squares, 1.0), products)
    if p < thresholds.BLAS_WAKES:
        return upper_cholesky(shifted.T) is not None
    with serial_blas(p, products):
        return upper_cholesky(shifted.T) is not None
