"""Floating-point care: exact sums, exact rescaling, and what counts as constant."""

from typing import Any

from .._backend import Array, Namespace, detach, namespace, power_of_two

#: Values count as equal if they differ by at most this many machine epsilons of their magnitude.
ROUNDING = 4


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
    exponent = xp.floor(xp.log2(xp.clip(magnitude, smallest, 1 / smallest)))
    return xp.where(extreme, power_of_two(exponent), 1.0)


def root(x: Array) -> Array:
    """The square root, with a zero gradient at zero."""
    xp = namespace(x)
    return xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, 1.0)), 0.0)


def diagonal(products: Array) -> Array:
    """The squares among `products`, which are a matrix or its diagonal."""
    return products if products.ndim == 1 else namespace(products).linalg.diagonal(products)


def outer(a: Array, b: Array, like: Array) -> Array:
    """The outer product, or only its diagonal if `like` is a diagonal."""
    return a * b if like.ndim == 1 else a[:, None] * b


def rescale(products: Array, factor: Array) -> Array:
    """`products` of columns that are each multiplied by their `factor`, whose square might overflow."""
    return (products * factor) * (factor if products.ndim == 1 else factor[:, None])


def zero_out(products: Array, constant: Array) -> Array:
    """`products` with exact zeros for the `constant` columns. The gradient is left as it was."""
    involved = constant if products.ndim == 1 else constant[:, None] | constant
    return products - namespace(products).where(involved, detach(products), 0.0)
