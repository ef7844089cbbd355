"""The precision of float arrays, the size of their values, and arithmetic that stays in range."""

import math
from typing import Any

import numpy as np

from .core import detach, float_dtype, namespace, tracks_gradient
from .types import Array


def precision_of(x: Array) -> str:
    """The name of the dtype of results computed from `x`."""
    return "float32" if float_dtype(x) == namespace(x).float32 else "float64"


def digits(like: Array) -> int:
    """The bits in the significand of a float array."""
    return 53 if like.dtype == namespace(like).float64 else 24


def item_size(x: Array) -> int:
    """The bytes in each item of a float array."""
    return int(namespace(x).finfo(x.dtype).bits) // 8


def quiet_overflow() -> np.errstate:
    """A context in which NumPy, like the other libraries, lets NaN and infinity arise without a warning."""
    return np.errstate(all="ignore")


def zero_as_one(divisor: Array) -> Any:
    """`divisor` with 1 in place of 0, for a safe division where the dividend is then 0 too."""
    return namespace(divisor).where(divisor == 0, 1.0, divisor)


def ratio(a: Array, b: Array) -> Any:
    """``a / b``, but 0 where `a` is 0."""
    return a / namespace(a).where(a == 0, 1.0, b)


def reciprocal(x: Array) -> Any:
    """``1 / x``, or 0 where `x` is 0."""
    return namespace(x).where(x == 0, 0.0, 1 / zero_as_one(x))


def bounded(x: Array, low: float, high: float) -> Any:
    """``clip``, which array-api-compat's version cannot do without waiting for the device."""
    xp = namespace(x)
    return xp.where(x < low, low, xp.where(x > high, high, x))


def largest_magnitude(x: Array) -> float:
    """The largest absolute value: NaN or infinity if `x` holds one."""
    xp, x = namespace(x), detach(x)
    return float(xp.maximum(xp.max(x), -xp.min(x)))


def largest_along(x: Array, axis: int) -> Any:
    """The largest magnitude in each column (0) or row (1), in a shape that broadcasts, without a gradient."""
    xp = namespace(x)
    return xp.max(xp.abs(detach(x)), axis=axis, keepdims=True)


def power_of_two(exponent: Array) -> Any:
    """2 to the power of whole numbers, exactly. CUDA's `pow` may miss by the last bit."""
    xp = namespace(exponent)
    return xp.exp2(exponent) if hasattr(xp, "exp2") else 2.0**exponent


def leading_power(size: Array, dtype: Any = None) -> Any:
    """A power of two near each `size`, with a finite inverse in `dtype`. Dividing by it is exact."""
    xp = namespace(size)
    smallest = float(xp.finfo(size.dtype if dtype is None else dtype).smallest_normal)
    return power_of_two(xp.floor(xp.log2(bounded(detach(size), smallest, 1 / smallest))))


def root(x: Array) -> Any:
    """The square root, which is 0 for what rounding has made negative, and has a zero gradient at zero."""
    xp = namespace(x)
    if not tracks_gradient(x):
        return xp.sqrt(xp.where(x > 0, x, 0.0))
    return xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, 1.0)), 0.0)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """``a + b`` rounded, and exactly what the rounding lost (Knuth)."""
    total = a + b
    a, b, rounded = detach(a), detach(b), detach(total)
    part = rounded - a
    return total, (a - (rounded - part)) + (b - part)


def largest(values: Array) -> float:
    """The maximum as a number, with NaN counted as infinity."""
    value = float(namespace(values).max(detach(values))) if 0 not in values.shape else 0.0
    return math.inf if math.isnan(value) else value


def quotient(a: Array, b: Array) -> Any:
    """``a / b``: infinite where only `b` is 0, NaN where both are, and with a finite gradient."""
    with quiet_overflow():
        return namespace(b).where(b == 0, detach(a) / detach(b), a / zero_as_one(b))
