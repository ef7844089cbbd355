"""Floating-point care: exact sums, exact rescaling, and what is lost in rounding."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays.autograd import detach
from .._arrays.double_words import two_sum
from .._arrays.floats import bounded, power_of_two, precision_of
from .._arrays.namespace import device, namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array, Namespace

#: Values count as equal if they differ by at most this many machine epsilons of their magnitude.
ROUNDING = 4
EPS = {"float64": 2.0**-52, "float32": 2.0**-23}


def eps_of(x: Array) -> float:
    return EPS[precision_of(x)]


def indistinct(a: Array, b: Array, eps: Array) -> Array:
    """Whether `a` and `b` differ by no more than rounding at their own magnitude."""
    xp = namespace(a)
    return xp.abs(a - b) <= ROUNDING * eps * xp.maximum(xp.abs(a), xp.abs(b))


def safe_range(xp: Namespace, dtype: Any) -> tuple[float, float]:
    """Magnitudes whose rounding errors can still be squared, and whose squares summed, in `dtype`."""
    high = float(xp.finfo(dtype).max) ** 0.3
    return 1 / high, high


def unit_for(magnitude: Array, dtype: Any) -> Array:
    """A power of two near each `magnitude` outside the `safe_range`, else 1. None if all are inside."""
    xp, magnitude = namespace(magnitude), detach(magnitude)
    low, high = safe_range(xp, dtype)
    extreme = (magnitude > high) | ((magnitude < low) & (magnitude > 0))
    if not bool(xp.any(extreme)):
        return None
    smallest = float(xp.finfo(dtype).smallest_normal)
    exponent = xp.floor(xp.log2(bounded(magnitude, smallest, 1 / smallest)))
    return xp.where(extreme, power_of_two(exponent), 1.0)


def diagonal(products: Array) -> Array:
    """The squares among `products`, which are a matrix or its diagonal."""
    return products if products.ndim == 1 else namespace(products).linalg.diagonal(products)


def outer(a: Array, b: Array, like: Array) -> Array:
    """The outer product, or only its diagonal if `like` is a diagonal."""
    return a * b if like.ndim == 1 else a[:, None] * b


def rescale(products: Array, factor: Array) -> Array:
    """`products` of columns that are each multiplied by their `factor`, whose square might overflow."""
    return (products * factor) * (factor if products.ndim == 1 else factor[:, None])


def zeroed(values: Array, mask: Array) -> Array:
    """`values` with exact zeros where `mask` holds. The gradient is left as it was."""
    return values - namespace(values).where(mask, detach(values), 0.0)


def zero_out(products: Array, constant: Array) -> Array:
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
    center: Array
    remainder: Array

    def gap_to(self, other: "Mean") -> Array:
        return (other.center - self.center) + (other.remainder - self.remainder)

    def joined(self, other: "Mean") -> tuple["Mean", Array, Any]:
        """The mean of the rows of both, the gap between the two, and its weight in their scatter."""
        # Stepping from the heavier side keeps the mean accurate however unequal the weights are.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        total, gap = heavy.weight + light.weight, heavy.gap_to(light)
        share = light.weight / total
        return Mean(total, *two_sum(heavy.center, heavy.remainder + gap * share)), gap, heavy.weight * share
