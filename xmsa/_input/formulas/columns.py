"""Single columns of a data frame: their gaps, their numbers and their levels."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._arrays.core import is_array, to_host
from ..._errors import InputError
from ..._messages import Listed
from ..._runtime.loading import load
from ..checks import as_array
from ..frames import as_frame, column_names, frame_values
from ..named import NamedArray

_NARWHALS = "narwhals.stable.v2"


def as_table(x: Any) -> Any:
    """`x` as a Narwhals frame if it is a table in memory, or a series of categories; else None."""
    frame = as_frame(x)
    if frame is None or hasattr(frame, "columns"):
        return frame
    return frame.alias(frame.name or "x0").to_frame() if is_categorical(frame) else None


def named_table(x: Any) -> Any:
    """`as_table`, which also takes an array that remembers the names of a table's columns."""
    if not isinstance(x, NamedArray) or (names := column_names(x)) is None:
        return as_table(x)
    library = next(name for name in ("pandas", "polars", "pyarrow") if name in sys.modules)
    return load(_NARWHALS).from_dict(dict(zip(names, np.asarray(x).T, strict=True)), backend=library)


def require_columns(frame: Any, wanted: Iterable[Any], name: str) -> None:
    present = set(frame.columns)
    if absent := [column for column in wanted if column not in present]:
        template = "{argument} has no column {column!r}. Its columns are {columns}."
        raise InputError(name, template, column=absent[0], columns=Listed(frame.columns))


def is_text(series: Any) -> bool:
    return series.dtype == load(_NARWHALS).String


def is_categorical(series: Any) -> bool:
    nw = load(_NARWHALS)
    return series.dtype in (nw.String, nw.Categorical, nw.Enum)


def has_categories(frame: Any) -> bool:
    """Whether a column holds text or categories. Narwhals' schema is too slow for wide tables."""
    table = frame.to_native()
    types = table.schema.types if frame.implementation.is_pyarrow() else list(table.dtypes)
    return any(
        not _is_number_type(kind) and is_categorical(frame.get_column(column))
        for column, kind in zip(frame.columns, types, strict=True)
    )


def _is_number_type(kind: Any) -> bool:
    """A quick test of a library's own dtype, which may miss some."""
    if isinstance(kind, np.dtype):
        return kind.kind in "biuf"
    return str(kind).lower().startswith(("float", "double", "int", "uint"))


def gaps(series: Any) -> np.ndarray:
    """The mask of the missing values: nulls and NaN."""
    if series.dtype.is_float() and (values := series.to_numpy()).dtype.kind == "f":
        return np.isnan(values)
    return series.is_null().to_numpy()


def values_of(series: Any, name: str) -> np.ndarray:
    """A column as floats, or as objects if it is categorical. No function can write to it."""
    if is_categorical(series):
        values = np.array(series.to_list(), object)
    elif series.dtype == load(_NARWHALS).Object:  # As pandas holds booleans that had gaps.
        values = as_array(np.array(series.to_list(), object), series.name)
    else:
        values = frame_values(series, name)[:]
    values.flags.writeable = False
    return values


def plain(level: Any) -> Any:
    """A level as a saved file can hold it."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if type(level) in (str, int, float, bool) else str(level)


def declared_levels(values: Any) -> list[Any] | None:
    """The levels that the type of a column lists, in their order."""
    if isinstance(values, np.ndarray) or not is_categorical(values) or is_text(values):
        return None
    if values.dtype == load(_NARWHALS).Enum:
        return list(map(plain, values.dtype.categories))
    if values.implementation.is_polars():  # Its categoricals share their levels with other columns.
        return None
    return list(map(plain, values.cat.get_categories().to_list()))


def distinct(values: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct values of a Narwhals series or NumPy vector without gaps, and each row's number."""
    if isinstance(values, np.ndarray):
        found, codes = np.unique(values, return_inverse=True)
        return found.tolist(), codes
    nw, native = load(_NARWHALS), values.to_native()
    if values.implementation.is_pandas_like():
        codes, found = native.factorize()
        return list(found), codes
    if values.implementation.is_pyarrow():
        decoded = native.cast(getattr(native.type, "value_type", native.type))
        values = nw.from_native(decoded, series_only=True)
    elif is_categorical(values):
        values = values.cast(nw.String)
    levels = values.unique().to_list()
    return levels, values.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int64).to_numpy()


def label_codes(labels: Any, name: str, n: int | None = None) -> np.ndarray:
    """The `labels` of `n` rows as numbers from 0, in the order of their first rows, and -1 for a gap."""
    values = as_frame(labels)
    if values is None:
        values = to_host(labels) if is_array(labels) else np.array(labels, object)
    if len(values.shape) != 1 or n not in (None, values.shape[0]):
        rows = "each row" if n is None else f"each of the {n} rows"
        raise InputError(name, f"{name} has shape {tuple(values.shape)}. Give one label for {rows}.")
    if not isinstance(values, np.ndarray):
        present = ~gaps(values)
        found = distinct(values if present.all() else values[np.flatnonzero(present)])[1]
    elif values.dtype == object:  # Such labels need not be sortable.
        absent = getattr(sys.modules.get("pandas"), "NA", None)
        present = np.array([v is not None and v is not absent and v == v for v in values], bool)
        numbers: dict[Any, int] = {}
        found = np.array([numbers.setdefault(label, len(numbers)) for label in values[present]], np.int64)
    else:
        present = values == values
        found = distinct(values[present])[1]
    first = np.full(found.max(initial=-1) + 1, len(found))
    np.minimum.at(first, found, np.arange(len(found)))
    codes = np.full(len(present), -1)
    codes[present] = np.argsort(np.argsort(first))[found]
    return codes
