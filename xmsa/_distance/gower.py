"""Gower's distance, and the numbers that stand for a data frame of mixed types."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.core import detach, from_host, is_array, namespace, to_host, widen
from .._arrays.floats import leading_power, zero_as_one
from .._arrays.indexing import filled, where_true
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.frames import as_frame, column_names, frame_values
from .._input.names import column_order, column_positions, name_of
from .._input.types import Names
from .._messages import Code
from .._results.new_rows import fitted_columns
from .._runtime.loading import load
from .gaps import with_states
from .measures import Measure, Summand
from .prepared import Observations, Prepared, in_unit

_NARWHALS = "narwhals.stable.v2"
_BINARY = {0: 0.0, 1: 1.0, "0": 0.0, "1": 1.0}


def picked_columns(keys: Any) -> list[Any]:
    """What a user passes to pick columns, as a list of names and positions."""
    if keys is None:
        return []
    if is_array(keys):
        return to_host(keys).reshape(-1).tolist()
    return list(keys) if isinstance(keys, Collection) and not isinstance(keys, str) else [keys]


def _cells(series: Any) -> list[Any]:
    return [None if gap else cell for cell, gap in zip(series.to_list(), series.is_null(), strict=True)]


def _kind(series: Any, name: str) -> str | None:
    """How a column is compared. None if it has no values to tell by."""
    nw, dtype = load(_NARWHALS), series.dtype
    if series.null_count() == len(series):
        return None
    if dtype.is_numeric():
        return "numbers"
    if dtype == nw.Boolean:
        return "booleans"
    # Polars calls every Categorical ordered in some versions, though only an Enum has a stated order.
    if dtype == nw.Enum or (not series.implementation.is_polars() and nw.is_ordered_categorical(series)):
        return "ordered categories"
    if dtype in (nw.String, nw.Categorical):
        return "categories"
    if dtype == nw.Object:
        types = set(map(type, _cells(series))) - {type(None)}
        for kind, bases in {"booleans": bool | np.bool_, "numbers": Real, "categories": Real | str}.items():
            if all(issubclass(found, bases) for found in types):
                return kind
    template = "Column {column!r} of {argument} holds {kind} values, not numbers. Drop it or convert it."
    raise InputTypeError(name, template, column=series.name, kind=dtype)


def _numbers(series: Any, name: str) -> np.ndarray:
    if series.dtype.is_numeric():
        return frame_values(series, name)
    return np.array(_cells(series), float)


def _coded(parts: Mapping[str, Any], asymmetric: bool) -> tuple[str | None, list[np.ndarray]]:
    """The kind of a column, and its numbers in each table, which share one code for each category."""
    kinds = {name: _kind(series, name) for name, series in parts.items()}
    column = next(iter(parts.values())).name
    found = set(filter(None, kinds.values()))
    if len(found) > 1 and found != {"categories", "ordered categories"}:
        problem = f"Column {column!r} holds {kinds['x']} in x, but {kinds['y']} in y."
        raise InputTypeError("y", f"{problem} Convert one of them.")
    kind = max(found, default=None)
    if kind in (None, "numbers", "booleans"):
        return kind, [_numbers(series, name) for name, series in parts.items()]
    cells = [_cells(series) for series in parts.values()]
    levels = [level for level in dict.fromkeys(cell for part in cells for cell in part) if level is not None]
    if asymmetric:  # Any other level gets a code that `gower` refuses.
        codes = {level: _BINARY.get(level, -1.0) for level in levels}
    elif kind == "categories":
        codes = {level: float(code) for code, level in enumerate(levels)}
    else:
        first, *others = (_order(parts[name]) for name in parts if kinds[name] == kind)
        codes = {level: float(code) for code, level in enumerate(first)}
        if any(order != first for order in others) or not codes.keys() >= set(levels):
            template = "Column {column!r} has other ordered categories in y than in x. Give both one dtype."
            raise InputError("y", template, column=column)
    return kind, [np.array([codes.get(cell, math.nan) for cell in part]) for part in cells]


def _order(series: Any) -> list[Any]:
    return list(getattr(series.dtype, "categories", None) or series.cat.get_categories().to_list())


def encode(params: Mapping[str, Any], **tables: Any) -> tuple[Sequence[Any], dict[str, Any]]:
    """Data frames as matrices with the columns of `x`, and `params` with what their dtypes say."""
    frames = {name: as_frame(table) for name, table in tables.items()}
    framed = [hasattr(frame, "columns") for frame in frames.values()]
    if not all(framed):
        for name, frame in frames.items():
            if hasattr(frame, "columns") and not all(kind.is_numeric() for kind in frame.schema.values()):
                raise InputTypeError(name, f"{name} has columns of mixed types. Pass both as data frames.")
        return list(tables.values()), dict(params)
    first, *others = frames
    x, columns = frames[first], column_names(tables[first])
    if others and (order := column_order(column_names(tables["y"]), columns, "The tables")):
        frames["y"] = frames["y"][:, order]
    p = x.shape[1]
    if any(0 in frame.shape or frame.shape[1] != p for frame in frames.values()):
        shapes = " and ".join(f"{name} has shape {frame.shape}" for name, frame in frames.items())
        raise InputError(first, f"{shapes}. Pass at least one row, and the same columns.")
    marked = {
        name: column_positions(picked_columns(params.get(name)), columns, p, name)
        for name in ("categorical", "asymmetric")
    }
    coded = []
    for j, parts in enumerate(zip(*(frame.iter_columns() for frame in frames.values()), strict=True)):
        given = j in marked["categorical"] + marked["asymmetric"]
        kind, numbers = _coded(dict(zip(frames, parts, strict=True)), j in marked["asymmetric"])
        coded.append(numbers)
        if not given and kind in ("categories", "booleans"):
            marked["categorical" if kind == "categories" else "asymmetric"].append(j)
    named = {name: [name_of(j, columns) for j in places] for name, places in marked.items()}
    return [np.stack(vectors, axis=1) for vectors in zip(*coded, strict=True)], {**params, **named}


def _label(level: Any) -> Any:
    """A category as a saved file can hold it."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if level is None or type(level) in (str, int, float, bool) else str(level)


def categories_of(table: Any, params: Mapping[str, Any]) -> tuple[Any, ...] | None:
    """For each column that `encode` has coded, its categories in the order of their codes; else None."""
    if not hasattr(frame := as_frame(table), "columns"):
        return None
    binary = column_positions(params["asymmetric"], column_names(table), frame.shape[1], "asymmetric")

    def levels(j: int, series: Any) -> tuple[Any, ...] | None:
        kind = _kind(series, "y")
        if j in binary or kind not in ("categories", "ordered categories"):
            return None
        found = dict.fromkeys(_cells(series)) if kind == "categories" else _order(series)
        return tuple(_label(level) for level in found if level is not None)

    found = tuple(levels(j, series) for j, series in enumerate(frame.iter_columns()))
    return found if any(found) else None


def encode_like(x: Any, p: int, columns: Names | None, categories: Any, params: Mapping[str, Any]) -> Any:
    """The new rows `x` as numbers, given the `p` `columns`, `categories_of` and `params` of a table."""
    x = fitted_columns(x, "x", p, columns)
    if not hasattr(frame := as_frame(x), "columns"):
        if categories:
            raise InputTypeError("x", "The fitted rows have mixed types. Pass x as a data frame too.")
        return x
    if frame.shape[1] != p:
        raise InputError("x", f"x has {frame.shape[1]} column(s), but the fit needs {p}. Pass those.")
    nominal, binary = (
        column_positions(picked_columns(params.get(name)), columns, p, name)
        for name in ("categorical", "asymmetric")
    )

    def numbers(j: int, series: Any) -> np.ndarray:
        kind, (values,) = _coded({"x": series}, j in binary)
        levels = categories and categories[j]
        if kind is None or j in binary:
            return values
        if bool(levels) != kind.endswith("categories"):
            problem = f"Column {series.name!r} holds {kind} in x, but not in the fitted rows."
            raise InputTypeError("x", f"{problem} Convert one of them.")
        if not levels:
            return values
        codes = {None: math.nan} | {level: float(code) for code, level in enumerate(levels)}
        values = np.array([codes.get(_label(cell), -1.0) for cell in _cells(series)])
        if j not in nominal and np.any(values < 0):
            level = _cells(series)[int(np.argmax(values < 0))]
            problem = (
                f"Column {series.name!r} of x has the level {level!r}, which is not in the fitted order."
            )
            raise InputError("x", f"{problem} Give both the same ordered categories.")
        return values

    return np.stack([numbers(j, series) for j, series in enumerate(frame.iter_columns())], axis=1)


def _ranks(column: Array) -> Array:
    """Whole numbers that are equal where the values are."""
    xp, column = namespace(column), detach(column) + 0.0  # A copy, which is contiguous.
    return xp.astype(xp.searchsorted(xp.sort(column, stable=False), column), column.dtype)


def gower(data: Observations, *, w: Any = None, categorical: Any = None, asymmetric: Any = None) -> Prepared:
    """Numbers are scaled to differ by less than 1, and categories coded to differ by 1 or more."""
    xp, x, p = namespace(data.x), widen(data.x), data.x.shape[1]
    nominal = column_positions(picked_columns(categorical), data.columns, p, "categorical")
    binary = column_positions(picked_columns(asymmetric), data.columns, p, "asymmetric")
    is_nominal = from_host([j in nominal and j not in binary for j in range(p)], x)
    absent = None
    if binary:
        is_binary = from_host([j in binary for j in range(p)], x)
        if (odd := where_true(is_binary & xp.any((x != 0) & (x != 1), axis=0))).shape[0]:
            template = "Column {column!r} is in {option}, so it must hold booleans, or 0 and 1. Convert it."
            column = name_of(int(odd[0]), data.columns)
            raise InputError("asymmetric", template, column=column, option=Code("asymmetric"))
        absent = is_binary & (x == 0)

    def half_range(rows: slice) -> Array:
        def end(gap: float) -> Array:
            return x[rows, :] if data.present is None else xp.where(data.present[rows, :], x[rows, :], gap)

        return xp.max(end(-math.inf), axis=0) / 2 - xp.min(end(math.inf), axis=0) / 2

    whole = half_range(slice(None))
    unit = leading_power(zero_as_one(whole))  # Dividing by it keeps every difference.
    scaled = x / unit / 16  # Below 1 in range, also where the unit is at its largest.
    if nominal:
        codes = xp.stack([_ranks(x[:, j]) if j in nominal else x[:, j] for j in range(p)], axis=1)
        scaled = xp.where(is_nominal, codes, scaled)
    sampled = half_range(data.sample) if data.indexed else whole
    stretch = xp.where(is_nominal, 1.0, xp.where(sampled > 0, unit / zero_as_one(sampled) * 8, 0.0))

    rows, relative = replace(data, x=scaled).weighted(w, relative=True)
    stretch = replace(data, x=stretch[None, :]).weighted(w)[0][0, :]
    shares = filled(rows.shape[1], 1, rows) if relative is None else relative
    measure = Measure(Summand.CAPPED, stretch * shares / xp.sum(shares))
    prepared = in_unit(rows, measure, 1.0, data.working_dtype(relative))
    return prepared if absent is None and data.present is None else with_states(prepared, data, w, absent)
