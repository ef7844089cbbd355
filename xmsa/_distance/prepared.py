"""The rows that a metric is given, and the dtype, unit and measure in which it compares them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.core import namespace, widen, widest_float
from .._arrays.indexing import take, where_true
from .._arrays.types import Array, Mask
from .._errors import InputError
from .._input.checks import as_like, require_finite
from .._input.types import Names
from .blocks import map_rows
from .measures import Measure, Summand
from .ranges import Extent, extent_of, keeps_squares, plain_unit, too_wide, unit_for_squares, unit_for_sums

#: Weights beyond this factor from 1 could take float32's sums out of range.
_MODERATE = 2.0**24


@dataclass(frozen=True, eq=False)
class Observations:
    """All the rows to be compared. Those from `split` on are the rows of y."""

    x: Array
    extent: Extent
    split: int
    columns: Names | None
    #: Whether the prepared rows must be in the widest float, and give every distance without a correction.
    precise: bool
    #: Where `x` has values. Its gaps hold 0. None if it has no gaps.
    present: Mask | None = None
    #: The row of the input that each row was, if some were dropped. `split` counts those that are left.
    origin: np.ndarray | None = None
    #: How many rows of x were dropped.
    dropped_from_x: int = 0
    #: Whether variances and ranges come from the rows of y alone.
    indexed: bool = False

    @property
    def sample(self) -> slice:
        """The rows from which variances and ranges are estimated."""
        return slice(self.split if self.indexed else 0, self.x.shape[0])

    def locate(self, i: int) -> tuple[str, int]:
        """The argument that row `i` came from, and its position there."""
        row = i if self.origin is None else int(self.origin[i])
        return ("x", row) if i < self.split else ("y", row - self.split - self.dropped_from_x)

    def per_column(self, values: Any, name: str) -> Array:
        values, p = as_like(values, name, self.x), self.x.shape[1]
        if (shape := tuple(values.shape)) != (p,):
            raise InputError(name, f"{name} must hold one value for each of {p} columns, not {shape}.")
        require_finite(values, name)
        return widen(values)

    def weighted(self, w: Any, *, relative: bool = False) -> tuple[Array, Array | None]:
        """The columns that have a positive weight, and those weights; if `relative`, over the largest."""
        if w is None:
            return self.x, None
        xp, w = namespace(self.x), self.per_column(w, "w")
        kept = where_true(w > 0)
        if bool(xp.any(w < 0)) or kept.shape[0] == 0:
            raise InputError("w", "w must have no negative weight and at least one positive weight.")
        w = w / xp.max(w) if relative else w
        return (self.x, w) if kept.shape[0] == w.shape[0] else (take(self.x, kept, axis=1), w[kept])

    def working_dtype(self, weights: Array | None = None) -> Any:
        """That of the rows, unless precision or extreme weights ask for the widest."""
        xp, widest = namespace(self.x), widest_float(self.x)
        if self.precise or self.x.dtype == widest:
            return widest
        moderate = weights is None or bool(xp.all((weights > 1 / _MODERATE) & (weights < _MODERATE)))
        return self.x.dtype if moderate else widest


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows whose distances under `measure`, times each of `factors`, are those of the metric.

    Transforming a row rounds it, which spoils its distances to rows very near. So transformed rows come with
    their `remainder`, or else with their rounding `error` and a `precise` form for close pairs.

    Attributes
    ----------
    remainder : array like `rows`, or None
        What rounding took from the rows; None, or zero, where no row is near enough for that to show.
    error : array (n,) or None
        The most that rounding may have moved an unsquared distance from each row to one near it.
    precise : callable or None
        From the numbers of some rows, those rows in a form that keeps all their distances.
    dropped : NumPy array of int, or None
        The rows of the input that were left out for their missing values.
    """

    rows: Array
    measure: Measure
    unit: float = 1.0
    remainder: Array | None = None
    error: Array | None = None
    precise: Callable[[Array], "Prepared"] | None = None
    dropped: np.ndarray | None = None

    @property
    def factors(self) -> tuple[float, ...]:
        """They are kept apart because the square of the unit could overflow."""
        return () if self.unit == 1 else (self.unit,) * self.measure.degree

    def take(self, index: Array) -> "Prepared":
        remainder = None if self.remainder is None else take(self.remainder, index)
        return Prepared(take(self.rows, index), self.measure, self.unit, remainder)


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
        raise too_wide()
    return in_unit(x, measure, unit, dtype)


def in_range(x: Array, measure: Measure, extent: Extent, dtype: Any) -> Prepared:
    """`x` ready for `measure`, by the cheapest route that loses no distance. Squares need weights near 1."""
    xp, widest = namespace(x), widest_float(x)
    smallest, largest = extent
    squares = measure.summand == Summand.SQUARE
    for choice in dict.fromkeys([dtype, widest]):
        info = xp.finfo(choice)
        unit = plain_unit(largest, info)
        if squares:
            fits = keeps_squares(x, smallest, unit, info)
        else:
            fits = unit <= 1 or smallest / unit >= float(info.smallest_normal)
        if fits:
            return in_unit(x, measure, unit, choice)
    if squares:
        unit = unit_for_squares(largest, math.prod(x.shape), info)
        if keeps_squares(x, smallest, unit, info):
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
        raise InputError("x", "x overflows once its columns are weighted. Divide x by a common factor.")
    return in_range(scaled, measure, extent, dtype)
