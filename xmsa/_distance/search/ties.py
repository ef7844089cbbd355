"""The tie rule's arithmetic.

Distances that are equal on paper differ in their last bits, and differently on each path. So they are
compared after rounding away those bits (16 of float64's 53), and the lowest index wins a tie.
"""

import math

import numpy as np

from ..._arrays.indexing import first_true, pick
from ..._arrays.namespace import namespace
from ..._arrays.types import Array

_GRID = 2.0**16


def tie_grid(like: Array) -> float:
    """How many neighbouring floats count as one value."""
    return 2.0**3 if like.dtype == namespace(like).float32 else _GRID


def rounded(d: Array) -> Array:
    """The distances `d` without their last bits (Veltkamp's splitting). Infinity stays."""
    xp, grid = namespace(d), tie_grid(d)
    largest = 1e300 if grid > 8 else 1e36
    scaled = xp.where(d < largest, d, largest) * (grid + 1)
    return (d - scaled) + scaled


def rounded_number(d: float) -> float:
    """`rounded`, for one float64. Numba compiles this too."""
    scaled = min(d, 1e300) * (_GRID + 1)
    return (d - scaled) + scaled


def first_least(row: np.ndarray) -> tuple[float, int, float]:
    """`first_minimum` of one float64 row on the host, as its rounded value, its column and its value."""
    least = row.item(row.argmin())
    key = rounded_number(least)
    edge = key + (key - math.nextafter(key, 0)) * (_GRID / 2)
    first = int((row <= max(edge, least)).argmax())
    return key, first, row.item(first)


def first_minimum(tile: Array) -> tuple[Array, Array]:
    """For each row, the first column that ties with the row's minimum, and its value."""
    xp, least = namespace(tile), namespace(tile).min(tile, axis=1)
    key = rounded(least)
    edge = key + (key - xp.nextafter(key, xp.zeros_like(key))) * (tie_grid(tile) / 2)
    tied = tile <= xp.where(edge > least, edge, least)[:, None]
    first = first_true(tied)
    return first, pick(tile, first)
