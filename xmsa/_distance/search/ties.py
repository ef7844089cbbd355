"""The tie rule.

Distances that are equal on paper differ in their last bits, and differently on each path. So they are
compared by a key that lacks those bits (16 of float64's 53), and the lowest index wins a tie.
"""

import math
from typing import Any

import numpy as np

from ..._arrays.core import namespace
from ..._arrays.indexing import first_true, pick
from ..._arrays.types import Array

# How many neighbouring floats share a key, and the largest distance that can be multiplied by as many.
_GRID, _LARGEST = 2.0**16, 1e300
_GRID_32, _LARGEST_32 = 2.0**3, 1e36
#: All float64 distances that tie with d are below d times this.
TIE_MARGIN = 1 + 2.0**-30


def leading_part(d: Any, capped: Any, grid: float) -> Any:
    """`d` without its last bits, by Veltkamp's splitting: for numbers or arrays, in Python or in Numba."""
    scaled = capped * (grid + 1)
    return (d - scaled) + scaled


def _last_tied(key: Any, float_below: Any, grid: float) -> Any:
    """The largest distance that has this `key`."""
    return key + (key - float_below) * (grid / 2)


def _grid(like: Array) -> tuple[float, float]:
    return (_GRID_32, _LARGEST_32) if like.dtype == namespace(like).float32 else (_GRID, _LARGEST)


def tie_keys(d: Array) -> Any:
    """The keys of the distances `d`. Infinity stays."""
    grid, largest = _grid(d)
    return leading_part(d, namespace(d).where(d < largest, d, largest), grid)


def tie_key(d: float) -> float:
    """`tie_keys` for one float64."""
    return leading_part(d, min(d, _LARGEST), _GRID)


def preferred(best: tuple[float, int, float], index: int, distance: float) -> tuple[float, int, float]:
    """`best` or a newcomer, whichever wins: its key, its index and its distance."""
    key = tie_key(distance)
    return (key, index, distance) if (key, index) < best[:2] else best


def first_minimum(tile: Array) -> tuple[Array, Array]:
    """For each row, the first column that ties with the row's minimum, and its value."""
    xp = namespace(tile)
    least = xp.min(tile, axis=1)
    key = tie_keys(least)
    edge = _last_tied(key, xp.nextafter(key, xp.zeros_like(key)), _grid(tile)[0])
    first = first_true(tile <= xp.where(edge > least, edge, least)[:, None])
    return first, pick(tile, first)


def first_minimum_of_row(row: np.ndarray) -> tuple[float, int, float]:
    """The key, column and value of `first_minimum` for one float64 row, in a tenth of the time."""
    least = row.item(row.argmin())
    key = tie_key(least)
    first = int((row <= max(_last_tied(key, math.nextafter(key, 0), _GRID), least)).argmax())
    return key, first, row.item(first)
