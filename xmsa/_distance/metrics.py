"""Each metric as a preparation of the rows, followed by a `Measure`."""

import functools
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, TypedDict

from .._arrays.core import detach, namespace, widen, widest_float
from .._arrays.floats import (
    largest_magnitude,
    leading_power,
    quiet_overflow,
    zero_as_one,
)
from .._arrays.indexing import filled, pick, put, where_true
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.checks import require_finite
from .._input.missing import Missing, incomplete_rows, kept_rows, without_rows
from .._input.names import name_of
from .._input.types import Data, Names
from .._messages import Code
from .._moments.tables import column_moments
from .._options import require_option
from .angles import angular
from .blocks import map_rows
from .divergence import jensenshannon
from .duplicates import first_copies
from .gaps import require_some_values, with_column_means, with_states
from .gower import gower
from .mahalanobis import mahalanobis
from .measures import Measure, Summand
from .prepared import Observations, Prepared, in_column_units, in_range, in_unit
from .ranges import Extent, extent_of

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
    "dice",
    "rogerstanimoto",
    "russellrao",
    "sokalsneath",
    "yule",
    "jensenshannon",
    "gower",
    "l1",
    "l2",
    "manhattan",
]


class MetricParams(TypedDict, total=False):
    p: float
    w: Data[Any] | None
    V: Data[Any] | None
    VI: Data[Any] | None
    categorical: Collection[str | int] | None
    asymmetric: Collection[str | int] | None


def _summed(measure: Measure, data: Observations, *, w: Any = None) -> Prepared:
    """For a metric that is its `measure` of the rows as they are."""
    x, w = data.weighted(w, relative=measure.summand == Summand.BRAY_CURTIS)
    if w is None or measure.summand != Summand.SQUARE:
        return in_range(x, measure.with_weights(w), data.extent, data.working_dtype(w))
    units = leading_power(1 / namespace(w).sqrt(w))
    return in_column_units(x, units, measure.with_weights(w * units * units), data.working_dtype())


def _minkowski(data: Observations, *, p: float = 2, w: Any = None) -> Prepared:
    if isinstance(p, bool) or not isinstance(p, Real) or not float(p) > 0:
        raise InputError("p", f"p must be a positive number or infinity, not {p!r}.")
    if special := {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}.get(float(p)):
        return METRICS[special](data, w=w)
    return _summed(Measure(Summand.POWER, power=float(p)), data, w=w)


def _seuclidean(data: Observations, *, V: Any = None) -> Prepared:
    xp, sample = namespace(data.x), data.x[data.sample, :]
    if V is None and data.present is not None:
        present = data.present[data.sample, :]
        spread = column_moments(with_column_means(widen(sample), present)).spread()
        counts = xp.sum(xp.astype(present, spread.dtype), axis=0)
        spread = spread * xp.sqrt((sample.shape[0] - 1) / zero_as_one(counts - 1))
    elif V is None:
        spread = column_moments(sample).spread()
    else:
        V = data.per_column(V, "V")
        if bool(xp.any(V <= 0)):
            template = "{argument} must be positive, but is not for column {column!r}. Drop that column."
            raise InputError("V", template, column=name_of(int(xp.argmin(V)), data.columns))
        spread = xp.sqrt(V)
    units = leading_power(zero_as_one(spread))
    measure = Measure(Summand.SQUARE, (units / zero_as_one(spread)) ** 2, root=True)
    return in_column_units(data.x, xp.where(spread > 0, units, math.inf), measure, data.working_dtype())


def _refuse_opposite_rows(x: Array, data: Observations) -> None:
    xp, n = namespace(x), x.shape[0]

    def oriented(rows: Array) -> tuple[Array, Array]:
        """The rows with their first value that is not zero made positive, and which were negated."""
        negative = pick(rows, xp.argmax(xp.astype(rows != 0, xp.int8), axis=1)) < 0
        return xp.where(negative[:, None], -rows, rows), negative

    rows, negated = map_rows(oriented, x)
    if (first := first_copies(rows)) is None:
        return
    # Equal rows share a number from 1 up, and their negatives have its negative.
    number = xp.where(negated, -(first + 1), first + 1)
    start_of_y = data.split % n  # With no y, each row is on both sides.
    in_x = filled(2 * n + 1, 0, first)
    put(in_x, n + number[: data.split], 1)
    if (found := where_true(in_x[n - number[start_of_y:]] > 0)).shape[0]:
        j = start_of_y + int(found[-1])
        argument, row = data.locate(j)
        _, other = data.locate(int(where_true(number == -number[j])[0]))
        template = (
            "The Bray-Curtis distance is infinite: row {row} of {argument} is the negative of row {other}. "
            "It is meant for counts; choose another metric."
        )
        raise InputError(argument, template, row=row, other=other)


def _braycurtis(data: Observations, *, w: Any = None) -> Prepared:
    prepared = _summed(Measure(Summand.BRAY_CURTIS), data, w=w)
    x = detach(prepared.rows)
    if float(namespace(x).min(x)) < 0:
        if data.present is not None:
            template = (
                "The Bray-Curtis distance may be infinite where {argument} has gaps and negative values. "
                "It is meant for counts; choose another metric."
            )
            raise InputError("x", template)
        _refuse_opposite_rows(x, data)
    return prepared


def _hamming(data: Observations, *, w: Any = None) -> Prepared:
    x, w = data.weighted(w, relative=True)
    if w is None:
        measure = Measure(Summand.UNEQUAL, divisor=x.shape[1])
    else:
        measure = Measure(Summand.UNEQUAL, w / namespace(w).sum(w))
    return in_unit(x, measure, 1.0, data.working_dtype(w))


def _boolean(summand: Summand, data: Observations, *, w: Any = None) -> Prepared:
    xp, (x, w) = namespace(data.x), data.weighted(w, relative=True)
    dtype = data.working_dtype(w)
    (present,) = map_rows(lambda rows: (xp.astype(xp.where(rows != 0, 1.0, xp.abs(rows)), dtype),), x)
    return in_unit(present, Measure(summand, w), 1.0, dtype)


#: Each takes the observations, and the metric's parameters by keyword.
METRICS: dict[str, Callable[..., Prepared]] = {
    "euclidean": functools.partial(_summed, Measure(Summand.SQUARE, root=True)),
    "sqeuclidean": functools.partial(_summed, Measure(Summand.SQUARE)),
    "seuclidean": _seuclidean,
    "cityblock": functools.partial(_summed, Measure(Summand.ABSOLUTE)),
    "chebyshev": functools.partial(_summed, Measure(Summand.LARGEST)),
    "minkowski": _minkowski,
    "mahalanobis": mahalanobis,
    "cosine": functools.partial(angular, "cosine"),
    "correlation": functools.partial(angular, "correlation"),
    "canberra": functools.partial(_summed, Measure(Summand.CANBERRA)),
    "braycurtis": _braycurtis,
    "hamming": _hamming,
    "jaccard": functools.partial(_boolean, Summand.JACCARD),
    "dice": functools.partial(_boolean, Summand.DICE),
    "rogerstanimoto": functools.partial(_boolean, Summand.ROGERS_TANIMOTO),
    "russellrao": functools.partial(_boolean, Summand.RUSSELL_RAO),
    "sokalsneath": functools.partial(_boolean, Summand.SOKAL_SNEATH),
    "yule": functools.partial(_boolean, Summand.YULE),
    "jensenshannon": jensenshannon,
    "gower": gower,
}
#: scikit-learn's other names.
ALIASES = {"l1": "cityblock", "l2": "euclidean", "manhattan": "cityblock"}
METRIC_NAMES = *METRICS, *ALIASES
#: The parameters of all the metrics, which results keep under these names.
PARAMETERS = "w", "p", "V", "VI", "categorical", "asymmetric"
#: These transform a row as a whole, so no column can be left out for one pair.
_NEED_WHOLE_ROWS = "mahalanobis", "cosine", "correlation", "jensenshannon", "precomputed", "inner_product"


def own_name(metric: Any) -> Any:
    """The name that `METRICS` has for an alias; anything else as it is."""
    return ALIASES.get(metric, metric) if isinstance(metric, str) else metric


def treats_pairs_alone(metric: str, params: Mapping[str, Any]) -> bool:
    """Whether a distance depends on its two rows only, and on no variance or range of the others."""
    if metric in ("seuclidean", "mahalanobis"):
        return params.get("V" if metric == "seuclidean" else "VI") is not None
    return metric != "gower"


def missing_rule(missing: Missing | None, metric: str) -> Missing:
    """The checked option, where None stands for the metric's default."""
    if missing is None:
        return "pairwise" if metric == "gower" else "raise"
    require_option(missing, "missing", Missing)
    if missing == "pairwise" and metric in _NEED_WHOLE_ROWS:
        template = "{option} has no meaning for {metric}, which needs whole rows. Pass {remedy}."
        options = {"option": Code("missing", missing), "remedy": Code("missing", "drop")}
        raise InputError("missing", template, metric=Code("metric", metric), **options)
    return missing


@functools.cache
def _parameters(metric: str) -> list[str]:
    return list(inspect.signature(METRICS[metric]).parameters)[1:]


def _without_gaps(data: Observations, missing: Missing) -> tuple[Observations, Any]:
    """`data` with its incomplete rows dropped, and which those were; or with 0 in its gaps, and None."""
    xp, rows = namespace(data.x), data.x
    present = ~xp.isnan(rows)
    require_some_values(present[data.sample, :], data.columns, "y" if data.indexed else "x")
    if missing == "pairwise":
        rows = xp.where(present, rows, 0.0)
        return replace(data, x=rows, extent=extent_of(rows), present=present), None
    dropped = incomplete_rows(rows)
    kept = kept_rows(rows.shape[0], dropped)
    split = int(kept.searchsorted(data.split))
    none_in_x = split == 0 < data.split and not data.indexed
    if none_in_x or (split == len(kept) and data.split < rows.shape[0]):
        template = (
            "Every row of {argument} has a missing value. Drop the columns with most, or pass {option}."
        )
        raise InputError("x" if none_in_x else "y", template, option=Code("missing", "pairwise"))
    rows = without_rows(rows, dropped)
    places: dict[str, Any] = {"split": split, "origin": kept, "dropped_from_x": data.split - split}
    return replace(data, x=rows, extent=extent_of(rows), **places), dropped


def observed(
    x: Array, y: Array | None, columns: Names | None, precise: bool, missing: Missing, indexed: bool
) -> tuple[Observations, Any]:
    """The checked rows of `x` and `y`, and which were dropped, or None."""
    xp = namespace(x)
    rows = x if y is None else xp.concat([x, y])
    if precise and rows.dtype != widest_float(rows):  # No float32 is too small for float64.
        extent = Extent(2.0**-149, largest_magnitude(rows))
    else:
        extent = extent_of(rows)
    data = Observations(rows, extent, x.shape[0], columns, precise, indexed=indexed)
    if math.isfinite(extent.largest):
        return data, None
    checked = rows if missing == "raise" else xp.where(xp.isnan(rows), 0.0, rows)
    require_finite(checked[: data.split, :], "x", columns=columns)
    require_finite(checked[data.split :, :], "y", columns=columns)
    return _without_gaps(data, missing)


def prepare(
    metric: str,
    params: Mapping[str, Any],
    x: Array,
    y: Array | None = None,
    columns: Names | None = None,
    precise: bool = False,
    missing: Missing | None = None,
    indexed: bool = False,
) -> Prepared:
    """The rows of `x`, followed by those of `y`, checked and ready for `metric`.

    If `y` is `indexed`, it alone gives the default variances and ranges, and `x` may have no rows.
    """
    require_option(metric, "metric", METRIC_NAMES)
    metric = own_name(metric)
    missing = missing_rule(missing, metric)
    for name in params:
        if name not in _parameters(metric):
            raise InputTypeError(
                name, f"The {metric} metric has no parameter {name!r}. It takes {_parameters(metric)}."
            )
    with quiet_overflow():
        data, dropped = observed(x, y, columns, precise, missing, indexed)
        prepared = METRICS[metric](data, **params)
        if data.present is not None and prepared.measure.shares is None:
            return with_states(prepared, data, params.get("w"))
        return prepared if dropped is None else replace(prepared, dropped=dropped)
