"""Double-word arithmetic: a number as a rounded part and a remainder, which give twice the digits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .core import namespace
from .floats import digits, largest_along, leading_power, two_sum
from .linalg import matmul
from .types import Array


class DoubleWord(NamedTuple):
    """The sum ``high + low``, which is never rounded."""

    high: Array
    low: Any = 0.0


def rounded_to(x: Array, unit: Array | float, bits: int) -> Any:
    """`x` rounded to `bits` binary places of `unit`, which is a power of two."""
    return namespace(x).round(x / unit * 2.0**bits) * 2.0**-bits * unit


def _halves(a: Array) -> tuple[Array, Array]:
    """`a` as a sum of two parts with half its digits each (Veltkamp)."""
    scaled = a * (2.0 ** ((digits(a) + 1) // 2) + 1)
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Array, b: Array) -> DoubleWord:
    """``a * b`` rounded, and exactly what the rounding lost (Dekker)."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return DoubleWord(
        product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    )


def subtract(a: DoubleWord, b: DoubleWord) -> DoubleWord:
    high, lost = two_sum(a.high, -b.high)
    return DoubleWord(*two_sum(high, lost + (a.low - b.low)))


def multiply(a: DoubleWord, factor: Array) -> DoubleWord:
    high, lost = two_product(a.high, factor)
    return DoubleWord(high, lost + a.low * factor)


def divide(a: DoubleWord, divisor: Array) -> DoubleWord:
    quotient = a.high / divisor
    product, lost = two_product(quotient, divisor)
    return DoubleWord(quotient, ((a.high - product) - lost + a.low) / divisor)


def multiplier(b: Array) -> Callable[[DoubleWord], DoubleWord]:
    """The function ``a @ b``, by Ozaki's splitting into slices so short that their products are exact."""
    bits = (digits(b) - math.ceil(math.log2(b.shape[0]))) // 2 - 1

    def slices(x: Array, axis: int) -> tuple[Array, Array, Array]:
        unit = leading_power(largest_along(x, axis))
        first = rounded_to(x, unit, bits)
        second = rounded_to(x - first, unit, 2 * bits)
        return first, second, (x - first) - second

    b1, b2, b3 = slices(b, 0)
    b23 = b - b1

    def product(a: DoubleWord) -> DoubleWord:
        a1, a2, a3 = slices(a.high, 1)
        # The second and third products lie on one grid, so their sum is exact too.
        high, lost = two_sum(matmul(a1, b1), matmul(a1, b2) + matmul(a2, b1))
        rest = matmul(a1, b3) + matmul(a2, b23) + matmul(a3 + a.low, b)
        return DoubleWord(*two_sum(high, lost + rest))

    return product
