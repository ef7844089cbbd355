"""The sign rule for components and factors."""

from .._arrays.namespace import namespace
from .._arrays.types import Array

#: Sums and entries below this share of a column's length count as zero. It is far above rounding, so that
#: the order of the rows and the back end do not matter.
_ZERO = {"float64": 1e-8, "float32": 1e-4}


def signs(columns: Array, precision: str) -> Array:
    """1 or -1 for each column, so that its sum is positive or, failing that, its first non-zero entry."""
    xp = namespace(columns)
    decider = xp.sum(columns, axis=0)
    zero = _ZERO[precision] * xp.sqrt(xp.vecdot(columns, columns, axis=-2))
    balanced = xp.abs(decider) <= zero
    if bool(xp.any(balanced)):
        first = xp.argmax(xp.astype(xp.abs(columns) > zero, xp.int8), axis=0, keepdims=True)
        decider = xp.where(balanced, xp.take_along_axis(columns, first, axis=0)[0, :], decider)
    return 1 - 2 * xp.astype(decider < 0, columns.dtype)
