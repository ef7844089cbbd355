"""Numbers and names from pandas, Polars and Arrow tables, through Narwhals."""

import math
import sys
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from .._arrays.core import is_array
from .._arrays.indexing import spans
from .._errors import InputError, InputTypeError
from .._runtime import thresholds
from .._runtime.loading import load
from .._runtime.tiles import map_tiles
from .named import NamedArray, labels_of
from .rounding import has_huge_values, require_resolved, unjudged
from .types import Names

_NARWHALS = "narwhals.stable.v2"
_FLOATS = {"float64": np.float64, "double": np.float64, "float32": np.float32, "float": np.float32}


def as_frame(x: object) -> Any:
    """`x` as a Narwhals frame if it is an in-memory table or series, else None."""
    if x is None or isinstance(x, list | tuple | int | float | str) or is_array(x):
        return None
    nw = load(_NARWHALS)
    if (arrow := sys.modules.get("pyarrow")) is not None and isinstance(x, arrow.RecordBatch):
        x = arrow.Table.from_batches([x])
    try:
        wrapped = nw.from_native(x, eager_only=True, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(None, f"The table has repeated column names; rename them. {error}") from None
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _names(labels: Iterable[Any]) -> Names | None:
    names = tuple(
        label if type(label) in (str, int) else int(label) if isinstance(label, Integral) else str(label)
        for label in labels
    )
    # pandas numbers unnamed rows and columns from 0, which says no more than their positions.
    return None if names == tuple(range(len(names))) else names


def pandas_index(x: Any) -> Any:
    """The index of a pandas table or series in memory; None for anything else."""
    pandas = sys.modules.get("pandas")
    return x.index if pandas is not None and isinstance(x, pandas.DataFrame | pandas.Series) else None


def column_names(x: object) -> Names | None:
    """The column names of a table; None for anything else."""
    if isinstance(x, NamedArray):
        return labels_of(x).columns
    return _names(getattr(as_frame(x), "columns", ()))


def row_index(x: object) -> Any:
    """The index of a pandas table or a `NamedArray`; None for anything else, and for the default index."""
    index = labels_of(x).rows if isinstance(x, NamedArray) else pandas_index(x)
    return None if hasattr(index, "step") and (index.start, index.step) == (0, 1) else index


def row_names(x: object) -> Names | None:
    """The labels in the `row_index`."""
    return None if (index := row_index(x)) is None else _names(index.tolist())


def _shared_float(frame: Any) -> Any:
    """The float dtype that all columns have, or None. Narwhals' schema is too slow for wide tables."""
    table = frame.to_native()
    types = set(table.schema.types if frame.implementation.is_pyarrow() else table.dtypes)
    return _FLOATS.get(str(types.pop()).lower()) if len(types) == 1 else None


def frame_values(frame: Any, name: str) -> np.ndarray:
    """The numbers in a Narwhals frame or series. A missing cell becomes NaN, for `require_finite` to name."""
    nw = load(_NARWHALS)
    if isinstance(frame, nw.Series):
        return frame_values(frame.to_frame(), name)[:, 0]
    if (dtype := _shared_float(frame)) is None:
        schema = frame.schema
        for column, kind in schema.items():
            if not (kind.is_numeric() or kind == nw.Boolean):
                raise InputTypeError(
                    name,
                    "Column {column!r} of {argument} holds {kind} values, not numbers. "
                    "Drop it or convert it.",
                    column=column,
                    kind=kind,
                )
        dtype = np.float32 if all(kind == nw.Float32 for kind in schema.values()) else np.float64
    elif not frame.implementation.is_pyarrow():  # Arrow's own conversion transposes, slowly.
        values = frame.to_numpy()  # Often a view.
        if values.dtype.kind == "f":
            return values
    return _stacked(_columns(frame, name), np.empty(frame.shape, dtype, order="F"))


def _columns(frame: Any, name: str) -> list[np.ndarray]:
    """Each column as a vector of numbers, which is a view where the table allows it."""
    nw = load(_NARWHALS)
    if frame.implementation.is_pyarrow() and _shared_float(frame):
        return [column.to_numpy() for column in frame.to_native().columns]

    def vector(series: Any) -> np.ndarray:
        if frame.implementation.is_polars() and series.dtype in (nw.Int128, nw.UInt128):
            exact = np.array(series.to_list(), dtype=object)
        elif (exact := series.to_numpy()).dtype.kind in "biuf":
            if exact.dtype.kind in "iu" and len(exact) and has_huge_values(exact):
                require_resolved(exact, name, series.name)
            return exact
        if len(exact) and not series.null_count():
            require_resolved(exact, name, series.name)
        return series.cast(nw.Float64).to_numpy()

    return [vector(series) for series in frame.iter_columns()]


def _stacked(columns: list[np.ndarray], out: np.ndarray) -> np.ndarray:
    def fill(group: slice) -> None:
        np.stack(columns[group], out=out.T[group], casting="unsafe")

    map_tiles(fill, spans(len(columns), math.ceil(len(columns) / 4)), out)
    return out


class FramePieces:
    """A frame as matrices of consecutive rows, each of which overwrites the last, and its `columns`."""

    def __init__(self, frame: Any, dtype: Any) -> None:
        self.source = frame.to_native()
        self.columns = _names(frame.columns)
        self.vectors = _columns(frame, "x")
        self.dtype = dtype

    def __iter__(self) -> Iterator[np.ndarray]:
        n = len(self.vectors[0])
        buffer = np.empty((math.ceil(n / thresholds.FRAME_PIECES), len(self.vectors)), self.dtype, order="F")
        for rows in spans(n, len(buffer)):
            yield _stacked([vector[rows] for vector in self.vectors], buffer[: rows.stop - rows.start])


def in_pieces(x: Any, cells: int = 0) -> Any:
    """A large, tall frame of over `cells` whose matrix would be a copy, in pieces. Else `x` as it is."""
    frame: Any = as_frame(x) if hasattr(x, "shape") else None
    n, p = frame.shape if hasattr(frame, "columns") else (0, 0)
    if n * p <= max(cells, thresholds.LARGE_FRAME) or n < 2 * thresholds.FRAME_PIECES * p:
        return x
    with unjudged():
        head, again = frame_values(frame[:2], "x"), frame_values(frame[:2], "x")
    return x if np.may_share_memory(head, again) else FramePieces(frame, head.dtype)
