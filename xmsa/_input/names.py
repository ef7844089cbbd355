"""Lining up two tables by their names, so that labelled data is never paired wrongly in silence."""

from numbers import Integral
from typing import Any

import numpy as np

from .._arrays.core import to_host
from .._arrays.types import Array
from .._errors import InputError, warn
from .._messages import Listed
from .frames import column_names, pandas_index, row_index
from .named import NamedArray
from .types import Names


def column_order(given: Names | None, wanted: Names | None, what: str) -> list[int] | None:
    """Where each `wanted` column is among the `given` ones; None if they are to be matched by position."""
    if given is None or wanted is None:
        # The side without names may be an array, or a frame whose columns are numbered in order.
        if (names := given or wanted) and set(names) == set(range(len(names))):
            raise InputError(
                "x",
                f"{what} cannot be matched: only some have numbered columns out of order. "
                "Sort the columns to match them by number, or pass arrays to match them by position.",
            )
        return None
    if given == wanted:
        return None
    position = {column: j for j, column in enumerate(given)}
    if position.keys() != set(wanted):
        odd = sorted(position.keys() ^ set(wanted), key=str)
        raise InputError(
            "x", f"{what} do not have the same columns: only some have {odd}. Select the same ones."
        )
    return [position[column] for column in wanted]


def order_beside(table: Any, other: Any) -> list[int] | None:
    """The `column_order` of a `table` beside an `other`. An array with other names goes by position."""
    given, wanted = column_names(table), column_names(other)
    if any(isinstance(a, NamedArray) for a in (table, other)) and set(given or ()) != set(wanted or ()):
        return None
    return column_order(given, wanted, "The tables")


def column_positions(keys: list[Any], columns: Names | None, width: int, name: str) -> list[int]:
    """Where the columns that a user picks are. A number is a position, unless numbers name the columns."""
    places: dict[Any, int] = {label: j for j, label in enumerate(columns or ())}
    if not any(isinstance(label, Integral) for label in places):
        places |= {j: j for j in range(width)}
    places = {j - width: j for j in range(width)} | places
    for key in keys:
        if isinstance(key, bool) or not isinstance(key, str | Integral) or key not in places:
            choices = f"positions from 0 to {width - 1}" if columns is None else f"{list(columns)!r:.200}"
            raise InputError(name, f"{name} names the unknown column {key!r}. Choose among {choices}.")
    return [places[key] for key in keys]


def require_same_rows(values: Any, name: str, x: Any, x_name: str = "x") -> None:
    """Refuse two pandas objects whose rows have the same labels in different orders.

    Either may be right: pairing by label if one was sorted, by position if one lost its index. An array
    always goes by position, so the labels that it remembers give only a warning.
    """
    if values is None:
        return
    ours, theirs = (row_index(a) if isinstance(a, NamedArray) else pandas_index(a) for a in (values, x))
    if ours is None or theirs is None or len(ours) != len(theirs) or ours.nlevels != theirs.nlevels:
        return
    if ours.equals(theirs) or not (ours.isin(theirs).all() and theirs.isin(ours).all()):
        return
    if not isinstance(values, NamedArray) and not isinstance(x, NamedArray):
        raise InputError(
            name,
            f"{name} has the same row labels as {x_name}, but in another order. Pass "
            f"{name}.loc[{x_name}.index] to pair the rows by label, or {name}.to_numpy() by position.",
        )
    template = (
        "{argument} has the same row labels as {other}, but in another order. The rows were paired by "
        "position: sort them alike to pair them by label."
    )
    warn(template, argument=name, other=x_name)


def name_of(position: int, names: Names | None) -> str | int:
    """How a message refers to a row or column: by its name, else by its position from 0."""
    return int(position) if names is None else names[position]


def names_where(mask: Array, names: Names | None) -> Listed:
    """The rows or columns at which `mask` holds, for a message."""
    return Listed(name_of(j, names) for j in np.flatnonzero(to_host(mask)).tolist())
