"""Choosing a dtype, a unit and a measure in which no distance overflows or vanishes on its way."""

import math
from dataclasses import replace
from typing import Any

from .._arrays.autograd import detach
from .._arrays.double_words import rounded_to
from .._arrays.namespace import namespace, widen, widest_float
from .._arrays.types import Array
from .blocks import map_rows
from .duplicates import tells_apart
from .extent import Extent, extent_of
from .measures import Measure, Summand
from .prepared import Observations, Prepared

#: Weights beyond this factor from 1 could take float32's sums out of range.
_MODERATE = 2.0**24
TOO_WIDE = (
    "x has huge values beside differences so small that no float can hold the squares of both. "
    "Drop the huge values, or use a metric and a method that square no distances."
)


def unit_below(largest: float, ceiling: float, info: Any) -> float:
    """The power of two that, as a divisor, brings `largest` just below `ceiling`."""
    exponent = math.frexp(largest)[1] - math.frexp(ceiling)[1] + 1
    return max(math.ldexp(1.0, exponent), float(info.smallest_normal))


def _plain_unit(largest: float, info: Any) -> float:
    """1, unless the squares of values up to `largest` could leave the range."""
    if largest == 0 or float(info.max) ** -0.1 < largest < float(info.max) ** 0.25:
        return 1.0
    return unit_below(largest, 2.0**20, info)


def unit_for_sums(largest: float, info: Any) -> float:
    """A unit that shrinks values no more than their sums need."""
    return max(min(_plain_unit(largest, info), 1.0), unit_below(largest, float(info.max) ** 0.9, info))


def unit_for_squares(largest: float, count: int, info: Any) -> float:
    """The smallest unit in which a sum of `count` squared differences stays finite."""
    return unit_below(largest, math.sqrt(float(info.max) / count) / 32, info)


def _keeps_squares(x: Array, smallest: float, unit: float, info: Any) -> bool:
    """Whether, in this `unit`, any two rows that differ do so by enough to be squared."""
    xp, x, least = namespace(x), detach(x), math.sqrt(float(info.smallest_normal))
    fine = least / float(info.eps)  # Above this, even neighbouring floats differ by `least`.
    if smallest / unit >= fine:
        return True

    def coarsen(rows: Array) -> tuple[Array]:
        rows = rows / unit
        return (xp.where(xp.abs(rows) < fine, rounded_to(rows, least, 0), rows),)

    return tells_apart(map_rows(coarsen, x)[0], x)


def in_unit(x: Array, measure: Measure, unit: float, dtype: Any) -> Prepared:
    """`x` over `unit`, with it and the weights in `dtype`. The rows are copied only if they must be."""
    xp = namespace(x)

    def convert(rows: Array) -> tuple[Array]:
        return (xp.astype(rows if unit == 1 else widen(rows) / unit, dtype, copy=False),)

    if measure.weights is not None:
        measure = measure.with_weights(xp.astype(measure.weights, dtype, copy=False))
    return Prepared(x if unit == 1 and x.dtype == dtype else map_rows(convert, x)[0], measure, unit)


def squares_at_limit(x: Array, measure: Measure, largest: float) -> Prepared:
    """The rows for a squared distance, where float64 cannot hold the squares of all their differences.

    Squares that would vanish in the user's own unit may be lost. Others may not.
    """
    dtype = widest_float(x)
    unit = unit_for_squares(largest, math.prod(x.shape), namespace(x).finfo(dtype))
    if unit > 1:
        raise ValueError(TOO_WIDE)
    return in_unit(x, measure, unit, dtype)


def working_dtype(data: Observations, weights: Array = None) -> Any:
    """That of the rows, unless precision or extreme weights ask for the widest."""
    xp, widest = namespace(data.x), widest_float(data.x)
    if data.precise or data.x.dtype == widest:
        return widest
    moderate = weights is None or bool(xp.all((weights > 1 / _MODERATE) & (weights < _MODERATE)))
    return data.x.dtype if moderate else widest


def in_range(x: Array, measure: Measure, extent: Extent, dtype: Any) -> Prepared:
    """`x` ready for `measure`, by the cheapest route that loses no distance. Squares need weights near 1."""
    xp, widest = namespace(x), widest_float(x)
    smallest, largest = extent
    squares = measure.summand == Summand.SQUARE
    for choice in dict.fromkeys([dtype, widest]):
        info = xp.finfo(choice)
        unit = _plain_unit(largest, info)
        if squares:
            fits = _keeps_squares(x, smallest, unit, info)
        else:
            fits = unit <= 1 or smallest / unit >= float(info.smallest_normal)
        if fits:
            return in_unit(x, measure, unit, choice)
    if squares:
        unit = unit_for_squares(largest, math.prod(x.shape), info)
        if _keeps_squares(x, smallest, unit, info):
            return in_unit(x, measure, unit, widest)
        if measure.squared:
            return squares_at_limit(x, measure, largest)
        # Minkowski's formula divides each pair's differences by their largest before it squares them.
        measure = replace(measure, summand=Summand.POWER, power=2.0, root=False)
    return in_unit(x, measure, unit_for_sums(largest, info), widest)


def in_column_units(x: Array, units: Array, measure: Measure, dtype: Any) -> Prepared:
    """`in_range` of the columns over their `units`: powers of two, so that every difference is kept."""
    (scaled,) = map_rows(lambda rows: (widen(rows) / units,), x)
    extent = extent_of(scaled)
    if extent.largest == math.inf:
        raise ValueError("x overflows once its columns are weighted. Divide x by a common factor.")
    return in_range(scaled, measure, extent, dtype)
