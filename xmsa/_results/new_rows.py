"""Applying a fitted result to new rows."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._arrays.core import float_dtype, from_host, is_array, namespace, tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import filled
from .._arrays.types import Array
from .._errors import InputError, InputTypeError, MissingValueError
from .._input.checks import as_array, as_matrix, require_finite, require_same_place
from .._input.dask import is_lazy, map_blocks, sample_row
from .._input.frames import as_frame, column_names, pandas_index, row_index, row_names
from .._input.missing import Missing
from .._input.named import Labels, NamedArray, with_labels
from .._input.names import column_order
from .._input.rounding import unjudged
from .._input.stacks import is_stack, map_stacked_rows
from .._input.types import Names
from .._messages import Listed
from .._options import require_option
from .._runtime import thresholds
from .affine import affine_and_sum, in_tiles

Compute = Callable[[Array], tuple[Array, Array]]


def _is_row(x: Any, width: int, columns: Names | None) -> bool:
    """Whether `x` is a pandas series across the columns. For a fit of one column, it may run down that."""
    if pandas_index(x) is None or x.ndim != 1:
        return False
    return width > 1 or (columns is not None and isinstance(columns[0], str) and columns[0] in x.index)


def _fitted_order(given: Names | None, count: int, name: str, columns: Names | None) -> list[int] | None:
    """Where the `columns` of the fit are among `count` with the `given` names; None to go by position."""
    if given == columns:
        return None
    if columns is None:
        return column_order(given, None, f"{name} and the fitted data")
    position = {column: j for j, column in enumerate(given or range(count))}
    if len(position) < count:
        raise InputError(name, f"{name} has repeated labels. Pass one row, with a value for each column.")
    if not (missing := [column for column in columns if column not in position]):
        return [position[column] for column in columns]
    if given is None:
        return None
    raise InputError(
        name,
        "{argument} lacks the fitted column(s) [{columns}]. Add or rename them.",
        columns=Listed(missing),
    )


def fitted_columns(x: Any, name: str, width: int, columns: Names | None) -> Any:
    """The `columns` of the fit out of a table or a row with names; anything else as it is."""
    if isinstance(x, NamedArray):  # As an array, it may always be matched by position.
        given = column_names(x)
        by_name = given and columns and given != columns and set(columns) <= set(given)
        return x[:, _fitted_order(given, x.shape[1], name, columns)] if by_name else x
    if _is_row(x, width, columns):
        order = columns and _fitted_order(row_names(x), len(x), name, columns)
        row = x.iloc[order] if order else x
        return row.to_numpy()[None, :]
    frame = as_frame(x)
    if not hasattr(frame, "columns"):
        return x
    order = _fitted_order(column_names(frame), frame.shape[1], name, columns)
    return x if order is None else frame[:, order]


def new_rows(x: Any, name: str, *, like: Array, width: int, columns: Names | None) -> Array:
    """`x` as a matrix with the `width` columns of the fit, matched by name if both have names.

    A vector is one row, unless the fit has one column. `like` is any array of the fit: lists and tables are
    placed beside it. The dtype is left alone.
    """
    with unjudged():
        table = as_array(fitted_columns(x, name, width, columns), name, cast=False)
        if table.ndim == 1:
            table = table[:, None] if width == 1 else table[None, :]
        matrix = as_matrix(table, name, cast=not is_array(x))
    if matrix.shape[1] != width:
        raise InputError(
            name, f"{name} has {matrix.shape[1]} column(s), but the fit needs {width}. Pass those."
        )
    if not is_array(x):
        return from_host(matrix, like)
    require_same_place(matrix, name, like, f"the fit (which fit.to({name}) would move)")
    return matrix


def _blanked(result: Array, rows: Array) -> Any:
    xp = namespace(result)
    return xp.where(xp.reshape(rows, (-1,) + (1,) * (result.ndim - 1)), math.nan, result)


def _despite_gaps(
    compute: Compute, matrix: Array, result: Array, missing: Missing, fill: Array | None
) -> Array:
    """The `result` of `compute` on a `matrix` that has NaN, none of which may reach the gradients."""
    xp, gaps = namespace(matrix), namespace(matrix).isnan(matrix)
    if missing == "drop":  # Rows keep their places, which warnings and row-wise arguments go by.
        if tracks_gradient(result):
            result = compute(xp.where(gaps, 0.0, matrix))[0]
        return _blanked(result, xp.any(gaps, axis=1))
    if fill is None:
        return xp.where(gaps, math.nan, compute(xp.where(gaps, 0.0, matrix))[0])
    floats = xp.astype(matrix, float_dtype(matrix), copy=False)
    result = compute(xp.where(gaps, xp.astype(fill, floats.dtype), floats))[0]
    return _blanked(result, xp.all(gaps, axis=1))


def apply_to_rows(
    compute: Compute,
    x: Any,
    name: str,
    *,
    like: Array,
    width: int,
    columns: Names | None,
    missing: Missing = "raise",
    fill: Array | None = None,
    keeps_columns: bool = False,
) -> Any:
    """The result of `compute` on the checked `new_rows`; for a Dask collection, lazily on each block.

    `compute` also returns a checksum for `require_finite`. With ``missing="drop"``, an incomplete row gives
    NaN. With ``"pairwise"``, a gap takes its column's value in `fill`, and only a row with no value gives
    NaN; without `fill`, `compute` must be element-wise, and the gaps stay.

    `x` may be a stack. A matrix of results carries the row names of a table, and its column names if it
    `keeps_columns`.
    """
    if missing != "raise":
        require_option(missing, "missing", Missing)

    def apply(first_row: int, rows: Any) -> Array:
        matrix = new_rows(rows, name, like=like, width=width, columns=columns)
        with quiet_overflow():
            result, checksum = compute(matrix)
        place: dict[str, Any] = {"columns": columns or column_names(rows), "first_row": first_row}
        try:
            require_finite(matrix, name, checksum=checksum, **place)
        except MissingValueError:
            if missing == "raise":
                raise
        else:
            return result
        xp = namespace(matrix)
        require_finite(xp.where(xp.isnan(matrix), 0.0, matrix), name, **place)
        with quiet_overflow():
            return _despite_gaps(compute, matrix, result, missing, fill)

    if isinstance(x, Iterator):
        raise InputTypeError(
            name, f"{name} is an iterator, but one table is needed. Pass its batches one at a time."
        )
    if is_stack(x):
        return map_stacked_rows(functools.partial(apply, 0), x, name)
    if not is_lazy(x):
        if len(getattr(x, "shape", ())) != 2 or type(x) is np.ndarray:
            return apply(0, x)
        given = column_names(x) if keeps_columns else None
        return with_labels(apply(0, x), Labels(row_index(x), given and (columns or given)))
    sample = new_rows(sample_row(x), name, like=like, width=width, columns=columns)
    return map_blocks(apply, x, name, like=apply(0, namespace(sample).zeros_like(sample)))


def map_rows(
    function: Callable[[Array], Array],
    x: Any,
    name: str,
    *,
    like: Array,
    width: int,
    columns: Names | None,
    missing: Missing = "raise",
    fill: Array | None = None,
) -> Any:
    """The body of every ``transform`` and ``predict``: `function` of the checked `new_rows`.

    `function` treats each row by itself, and lets a NaN or infinity reach its output. It may be called
    on parts of `x`, from several threads.
    """

    def on_floats(rows: Array, out: Any) -> Array:
        return function(namespace(rows).astype(rows, float_dtype(rows), copy=False))

    compute = functools.partial(in_tiles, on_floats, least=thresholds.AFFINE_TILE_ROWS // 2)
    return apply_to_rows(
        compute, x, name, like=like, width=width, columns=columns, missing=missing, fill=fill
    )


def map_affine(
    weights: Array,
    x: Any,
    name: str,
    *,
    subtract: Array | None = None,
    add: Array | None = None,
    columns: Names | None,
    missing: Missing = "raise",
) -> Any:
    """`map_rows` for ``(x - subtract) @ weights + add``. ``"pairwise"`` fills a gap from `subtract`."""

    def compute(rows: Array) -> tuple[Array, Array]:
        cast = namespace(rows).astype(weights, float_dtype(rows), copy=False)
        return affine_and_sum(rows, cast, subtract, add)

    fill = filled(weights.shape[0], 0, weights) if subtract is None else subtract
    return apply_to_rows(
        compute, x, name, like=weights, width=weights.shape[0], columns=columns, missing=missing, fill=fill
    )
