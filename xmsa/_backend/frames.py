"""Numbers and names from pandas, Polars and Arrow tables, through Narwhals."""

import sys
from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from .arrays import is_array
from .tiling import spans

Names: TypeAlias = tuple[str | int, ...]

#: A frame with more cells than this is not converted all at once, if its reader can take it in pieces.
LARGE_FRAME = 2**23


def name_of(position: int, names: Names | None) -> str:
    """How a message refers to a row or column: by its quoted name, else by its position from 0."""
    return str(position) if names is None else repr(names[position])


def as_frame(x: object) -> Any:
    """`x` as a Narwhals frame if it is an in-memory table or series, else None."""
    if x is None or isinstance(x, list | tuple | int | float | str) or is_array(x):
        return None
    import narwhals.stable.v2 as nw

    if (arrow := sys.modules.get("pyarrow")) is not None and isinstance(x, arrow.RecordBatch):
        x = arrow.Table.from_batches([x])
    try:
        wrapped = nw.from_native(x, eager_only=True, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"The table has repeated column names; rename them. {error}") from None
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _names(labels: Iterable[Any]) -> Names | None:
    names = tuple(int(label) if isinstance(label, Integral) else str(label) for label in labels)
    # pandas numbers unnamed rows and columns from 0, which says no more than their positions.
    return None if names == tuple(range(len(names))) else names


def column_names(x: object) -> Names | None:
    """The column names of a table; None for anything else."""
    return _names(getattr(as_frame(x), "columns", ()))


def row_names(x: object) -> Names | None:
    """The index of a pandas table; None for anything else, and for the default index."""
    if (frame := as_frame(x)) is None:
        return None
    import narwhals.stable.v2 as nw

    index = nw.maybe_get_index(frame)
    return None if index is None else _names(index.tolist())


def frame_values(frame: Any, name: str) -> np.ndarray:
    """The numbers in a Narwhals frame or series. A missing cell becomes NaN, for `require_finite` to name."""
    import narwhals.stable.v2 as nw

    if isinstance(frame, nw.Series):
        return frame_values(frame.to_frame(), name)[:, 0]
    schema = frame.schema
    for column, dtype in schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise TypeError(
                f"Column {column!r} of {name} holds {dtype} values, not numbers. Drop it or convert it."
            )
    single = all(dtype == nw.Float32 for dtype in schema.values())
    uniform = schema and (single or all(dtype == nw.Float64 for dtype in schema.values()))
    if uniform and not frame.implementation.is_pyarrow():  # Arrow's own conversion transposes, slowly.
        values = frame.to_numpy()  # Often a view.
        if values.dtype.kind == "f":
            return values
    values = np.empty(frame.shape, dtype=np.float32 if single else np.float64, order="F")
    for j, series in enumerate(frame.iter_columns()):
        values[:, j] = series.cast(nw.Float64).to_numpy()
    return values


def in_pieces(x: Any) -> Any:
    """A large frame whose numbers would be a copy, as a list of shorter frames. Anything else as it is."""
    if (frame := as_frame(x)) is None or len(shape := frame.shape) != 2 or shape[0] * shape[1] <= LARGE_FRAME:
        return x
    head = frame[:2]
    if shape[0] < 32 * shape[1] or np.may_share_memory(frame_values(head, "x"), frame_values(head, "x")):
        return x
    return [frame[rows].to_native() for rows in spans(shape[0], -(-shape[0] // 24))]
