"""Leaving out the rows that have missing values, and lining results up with the input again."""

import math
from typing import Any, Literal

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import filled, take, where_true
from .._arrays.types import Array

Missing = Literal["raise", "drop", "pairwise"]
#: For methods that need whole rows.
Listwise = Literal["raise", "drop"]


def incomplete_rows(*tables: Array | None) -> np.ndarray:
    """The rising positions of the rows that have a NaN in any of these vectors and matrices, on the host."""
    found = [np.empty(0, np.int64)]
    for table in tables:
        if table is None or not (xp := namespace(table)).isdtype(table.dtype, "real floating"):
            continue
        matrix = xp.reshape(detach(table), (table.shape[0], -1))
        with quiet_overflow():
            suspects = where_true(xp.isnan(xp.sum(matrix, axis=1)))  # Opposite infinities give NaN too.
        gaps = xp.any(xp.isnan(take(matrix, suspects)), axis=1)
        found.append(to_host(suspects[gaps]))
    return np.flatnonzero(np.bincount(np.concat(found)))


def kept_rows(n: int, dropped: Any) -> np.ndarray:
    """The positions among `n` rows that are not `dropped`."""
    return np.delete(np.arange(n), to_host(dropped))


def without_rows(x: Array, dropped: np.ndarray) -> Any:
    """`x` without the `dropped` rows; not copied if there are none."""
    return take(x, from_host(kept_rows(x.shape[0], dropped), x)) if len(dropped) else x


def with_gaps(values: Array, dropped: Any, fill: float = math.nan) -> Any:
    """`values` of the rows that were kept, with `fill` in the places of the `dropped` ones, if any."""
    if dropped is None or dropped.shape[0] == 0:
        return values
    count = values.shape[0]
    source = np.full(count + dropped.shape[0], count)
    source[kept_rows(len(source), dropped)] = np.arange(count)
    padded = namespace(values).concat([values, filled((1, *values.shape[1:]), fill, values)])
    return take(padded, from_host(source, values))
