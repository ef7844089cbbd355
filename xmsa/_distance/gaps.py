"""Rows with missing values: leaving them out, or comparing them on the columns that both have."""

import math
from dataclasses import replace

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host
from .._arrays.indexing import filled, positions, spans, take, where_true
from .._arrays.linalg import matmul
from .._arrays.types import Array, Mask
from .._errors import InputError
from .._input.names import name_of
from .._input.types import Names
from .._runtime.tiles import tile_size
from .condensed import Layout, listed_pairs
from .duplicates import first_copies
from .measures import ABSENT, PRESENT
from .prepared import Observations, Prepared, in_unit


def require_some_values(present: Mask, columns: Names | None, name: str) -> None:
    xp = namespace(present)
    if (blank := where_true(~xp.any(present, axis=0))).shape[0]:
        template = "Column {column!r} of {argument} has only missing values. Drop it."
        raise InputError(name, template, column=name_of(int(blank[0]), columns))


def _require_overlap(present: Array, data: Observations) -> None:
    """Refuse a pair of rows with no column in common. `present` is 1 for a value and 0 for a gap."""
    xp, (n, p) = namespace(present), present.shape
    counts = xp.sum(present, axis=1)
    if (fewest := float(xp.min(counts))) == 0:
        argument, row = data.locate(int(xp.argmin(counts)))
        template = "Row {row} of {argument} has only missing values in the columns that count. Drop it."
        raise InputError(argument, template, row=row)
    if data.split == 0 or 2 * fewest > p or bool(xp.any(xp.min(present, axis=0) == 1)):
        return

    def suspects(side: slice) -> Array:
        """One row for each pattern of gaps that leaves room for another row's values."""
        rows = positions(n, present)[side]
        first = first_copies(present[side, :])
        room = counts[side] + fewest <= p
        return rows[where_true(room if first is None else room & (first + side.start == rows))]

    in_x, in_y = suspects(slice(0, data.split)), suspects(slice(data.split % n, n))
    others = take(present, in_y).T
    for piece in spans(in_x.shape[0], tile_size(present) // in_y.shape[0]) if in_y.shape[0] else ():
        shared = xp.reshape(matmul(take(present, in_x[piece]), others), (-1,))
        if float(xp.min(shared)) == 0:
            i, j = divmod(int(xp.argmin(shared)), in_y.shape[0])
            table, other = data.locate(int(in_y[j]))
            template = (
                "Row {row} of {argument} and row {other} of {table} have no column in common, so their "
                "distance is undefined. Drop one of them, or fill in a value."
            )
            raise InputError("x", template, row=int(in_x[piece][i]), other=other, table=table)


def with_states(prepared: Prepared, data: Observations, w: object, absent: Mask | None = None) -> Prepared:
    """The `prepared` rows, followed by the state of each of their values, for a `Measure` with `shares`."""
    xp = namespace(data.x)
    states = filled(tuple(data.x.shape), PRESENT, data.x)
    if absent is not None:
        states = xp.where(absent, ABSENT, states)
    if data.present is not None:
        states = xp.where(data.present, states, 0.0)
    states, w = replace(data, x=states).weighted(w, relative=True)
    _require_overlap(xp.astype(states > 0, states.dtype), data)
    dtype = xp.result_type(prepared.rows.dtype, data.working_dtype(w))
    values = in_unit(prepared.rows, prepared.measure, 1.0, dtype)
    shares = filled(states.shape[1], 1, values.rows) if w is None else xp.astype(w, dtype)
    rows = xp.concat([values.rows, xp.astype(states, dtype)], axis=1)
    return Prepared(rows, replace(values.measure, shares=shares), prepared.unit)


def with_column_means(x: Array, present: Mask) -> Array:
    """`x`, whose gaps are 0, with the mean of each column's values in them."""
    xp = namespace(x)
    counts = xp.sum(xp.astype(present, x.dtype), axis=0)
    rough = detach(xp.sum(x / counts, axis=0))
    return xp.where(present, x, rough + xp.sum(xp.where(present, x - rough, 0.0) / counts, axis=0))


def kept_mask(n: int, dropped: Array, like: Array) -> Mask:
    """Which of `n` rows are not `dropped`, on the device of `like`."""
    return from_host(np.isin(np.arange(n), to_host(dropped), invert=True), like)


def with_blank_rows(table: Array, layout: Layout, kept: Mask) -> Array:
    """The flat `table` of the `kept` rows in the `layout` of all rows: NaN for those that were dropped."""
    out = filled(layout.size, math.nan, table)
    out[listed_pairs(layout, kept)] = table
    return out
