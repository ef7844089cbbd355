"""Applying a fitted result to new rows."""

from collections.abc import Callable
from typing import Any

from ._backend import (
    Array,
    Names,
    as_matrix,
    column_names,
    from_host,
    is_array,
    namespace,
    quiet_overflow,
    require_finite,
    require_same_place,
)
from ._backend.frames import as_frame


def new_rows(x: Any, name: str, *, like: Array, width: int, columns: Names | None) -> Array:
    """`x` as a matrix with the `width` columns of the fit, matched by name if both have names.

    `like` is any array of the fit: lists and tables are placed beside it.
    """
    given = column_names(x)
    if columns is not None and given is not None and given != columns:
        present = set(given)
        if missing := [column for column in columns if column not in present]:
            raise ValueError(f"{name} lacks the fitted column(s) {missing}. Add or rename them.")
        position = {column: j for j, column in enumerate(given)}
        matrix = as_matrix(as_frame(x)[:, [position[column] for column in columns]], name)
    else:
        matrix = as_matrix(x, name)
    if matrix.shape[1] != width:
        raise ValueError(f"{name} has {matrix.shape[1]} column(s), but the fit needs {width}. Pass those.")
    if not is_array(x):
        return from_host(matrix, like)
    require_same_place(matrix, name, like, f"the fit (which fit.to({name}) would move)")
    return matrix


def map_rows(
    function: Callable[[Array], Array], x: Any, name: str, *, like: Array, width: int, columns: Names | None
) -> Array:
    """The body of every ``transform`` and ``predict``: `function` of the checked `new_rows`.

    `function` treats each row by itself, and lets a NaN or infinity reach its output.
    """
    matrix = new_rows(x, name, like=like, width=width, columns=columns)
    with quiet_overflow():
        result = function(matrix)
        witness = namespace(result).sum(result)
    require_finite(matrix, name, witness=witness, columns=columns or column_names(x))
    return result
