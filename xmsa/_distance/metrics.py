"""Each metric as a preparation of the rows, followed by a `Measure`."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

from .._arrays.autograd import detach
from .._arrays.floats import largest_magnitude, leading_power, quiet_overflow
from .._arrays.indexing import filled, pick, positions, reduce_into, where_true
from .._arrays.namespace import namespace, widest_float
from .._arrays.types import Array
from .._input.checks import require_finite
from .._input.names import name_of
from .._moments.tables import column_moments
from .._options import require_option
from .angles import angular
from .blocks import map_rows
from .duplicates import first_copies
from .extent import Extent, extent_of
from .measures import Measure, Summand
from .prepared import Observations, Prepared
from .ranges import in_column_units, in_range, in_unit, working_dtype
from .whitening import mahalanobis

Metric = Literal[
    "euclidean",
    "sqeuclidean",
    "seuclidean",
    "cityblock",
    "chebyshev",
    "minkowski",
    "mahalanobis",
    "cosine",
    "correlation",
    "canberra",
    "braycurtis",
    "hamming",
    "jaccard",
]


def _squares(*, root: bool) -> Callable[..., Prepared]:
    def prepare(data: Observations, *, w: Any = None) -> Prepared:
        x, w = data.weighted(w)
        if w is None:
            return in_range(x, Measure(Summand.SQUARE, root=root), data.extent, working_dtype(data))
        units = leading_power(1 / namespace(w).sqrt(w))
        return in_column_units(
            x, units, Measure(Summand.SQUARE, w * units * units, root=root), working_dtype(data)
        )

    return prepare


def _summed(data: Observations, w: Any, measure: Measure, *, relative: bool = False) -> Prepared:
    x, w = data.weighted(w, relative=relative)
    return in_range(x, measure.with_weights(w), data.extent, working_dtype(data, w))


def _cityblock(data: Observations, *, w: Any = None) -> Prepared:
    return _summed(data, w, Measure(Summand.ABSOLUTE))


def _chebyshev(data: Observations, *, w: Any = None) -> Prepared:
    return _summed(data, w, Measure(Summand.LARGEST))


def _minkowski(data: Observations, *, p: float = 2, w: Any = None) -> Prepared:
    if isinstance(p, bool) or not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a positive number or infinity, not {p!r}.")
    if special := {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}.get(float(p)):
        return METRICS[special](data, w=w)
    return _summed(data, w, Measure(Summand.POWER, power=float(p)))


def _seuclidean(data: Observations, *, V: Any = None) -> Prepared:
    xp = namespace(data.x)
    if V is None:
        spread = column_moments(data.x).spread()
    else:
        spread = data.per_column(V, "V")
        if bool(xp.any(spread <= 0)):
            column = name_of(int(xp.argmin(spread)), data.columns)
            raise ValueError(f"V must be positive, but is not for column {column}. Drop that column.")
        spread = xp.sqrt(spread)
    varies = spread > 0
    spread = xp.where(varies, spread, 1.0)
    units = leading_power(spread)
    measure = Measure(Summand.SQUARE, (units / spread) ** 2, root=True)
    return in_column_units(data.x, xp.where(varies, units, math.inf), measure, working_dtype(data))


def _cosine(data: Observations, *, w: Any = None) -> Prepared:
    return angular(data, w, "cosine")


def _correlation(data: Observations, *, w: Any = None) -> Prepared:
    return angular(data, w, "correlation")


def _canberra(data: Observations, *, w: Any = None) -> Prepared:
    return replace(_summed(data, w, Measure(Summand.CANBERRA)), unit=1.0)


def _refuse_opposite_rows(x: Array, data: Observations) -> None:
    xp, n = namespace(x), x.shape[0]

    def oriented(rows: Array) -> tuple[Array, Array]:
        """The rows with their first value that is not zero made positive, and those values."""
        leading = pick(rows, xp.argmax(xp.astype(rows != 0, xp.int8), axis=1))
        return xp.where(leading[:, None] < 0, -rows, rows), leading

    rows, leading = map_rows(oriented, x)
    if (first := first_copies(rows)) is None:
        return
    # Each row gets a number, which only its negative shares with the opposite sign.
    own = 2 * first + xp.astype(leading < 0, first.dtype)
    opposite = 2 * first + xp.astype(leading >= 0, first.dtype)
    in_x = filled(2 * n, 0, x)
    reduce_into(in_x, own[: data.split], filled(data.split, 1, x), "add")
    in_y = positions(n, x) >= data.split % n
    if (found := where_true((in_x[opposite] > 0) & in_y)).shape[0]:
        partner = where_true(own == opposite[found[0]])[0]
        raise ValueError(
            f"The Bray-Curtis distance is infinite: {data.row(partner)} is the negative of "
            f"{data.row(found[0])}. It is meant for counts; choose another metric."
        )


def _braycurtis(data: Observations, *, w: Any = None) -> Prepared:
    prepared = _summed(data, w, Measure(Summand.BRAY_CURTIS), relative=True)
    x = detach(prepared.rows)
    if float(namespace(x).min(x)) < 0:
        _refuse_opposite_rows(x, data)
    return replace(prepared, unit=1.0)


def _hamming(data: Observations, *, w: Any = None) -> Prepared:
    x, w = data.weighted(w, relative=True)
    if w is None:
        measure = Measure(Summand.UNEQUAL, divisor=x.shape[1])
    else:
        measure = Measure(Summand.UNEQUAL, w / namespace(w).sum(w))
    return in_unit(x, measure, 1.0, working_dtype(data, w))


def _jaccard(data: Observations, *, w: Any = None) -> Prepared:
    xp, (x, w) = namespace(data.x), data.weighted(w, relative=True)
    dtype = working_dtype(data, w)
    (present,) = map_rows(lambda rows: (xp.astype(xp.where(rows != 0, 1.0, xp.abs(rows)), dtype),), x)
    return in_unit(present, Measure(Summand.JACCARD, w), 1.0, dtype)


METRICS: dict[str, Callable[..., Prepared]] = {
    "euclidean": _squares(root=True),
    "sqeuclidean": _squares(root=False),
    "seuclidean": _seuclidean,
    "cityblock": _cityblock,
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "mahalanobis": mahalanobis,
    "cosine": _cosine,
    "correlation": _correlation,
    "canberra": _canberra,
    "braycurtis": _braycurtis,
    "hamming": _hamming,
    "jaccard": _jaccard,
}


def prepare(
    metric: str, params: dict[str, Any], x: Array, y: Array = None, columns: Any = None, precise: bool = False
) -> Prepared:
    """The rows of `x`, followed by those of `y`, checked and ready for `metric`."""
    require_option(metric, "metric", METRICS)
    if params:
        accepted = list(inspect.signature(METRICS[metric]).parameters)[1:]
        if unknown := [name for name in params if name not in accepted]:
            raise TypeError(f"The {metric} metric has no parameter {unknown[0]!r}. It takes {accepted}.")
    rows = x if y is None else namespace(x).concat([x, y])
    with quiet_overflow():
        if precise and rows.dtype != widest_float(rows):  # No float32 is too small for float64.
            extent = Extent(2.0**-149, largest_magnitude(rows))
        else:
            extent = extent_of(rows)
        if not math.isfinite(extent.largest):
            require_finite(x, "x", columns=columns)
            require_finite(y, "y", columns=columns)
        return METRICS[metric](Observations(rows, extent, x.shape[0], columns, precise), **params)
