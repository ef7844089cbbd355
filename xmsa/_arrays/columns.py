"""Sums, extremes and shifts of the columns of a tile."""

from typing import Any

import numpy as np

from .namespace import namespace, widest_float
from .types import Array

#: This many rows are viewed as one.
RUN = 64


def is_row_major(x: Array) -> bool:
    return isinstance(x, np.ndarray) and abs(x.strides[0]) > abs(x.strides[1])


def _has_runs(tile: Array) -> bool:
    return is_row_major(tile) and tile.shape[0] > RUN and tile.shape[0] % RUN == 0


def _shortened(tile: Array, reduction: np.ufunc) -> Array:
    """`tile` with fewer rows, which reduce to the same."""
    return reduction.reduce(tile.reshape(RUN, -1, tile.shape[1]), axis=0) if _has_runs(tile) else tile


def _column_ends(tile: Array, end: str) -> Array:
    """The "min" or "max" of each column. CuPy would give each long column to a single block of threads."""
    xp, (n, p) = namespace(tile), tile.shape
    if xp is np:
        tile = _shortened(tile, getattr(np, f"{end}imum"))
    elif n > RUN and n % RUN == 0:
        tile = getattr(xp, end)(xp.reshape(tile, (n // RUN, RUN, p)), axis=1)
    return getattr(xp, end)(tile, axis=0)


def column_sums(tile: Array) -> Array:
    """The sums of the columns of a tile, in the widest float."""
    xp, (n, p), dtype = namespace(tile), tile.shape, widest_float(tile)
    if xp is not np and p == 1:  # CuPy would compile a kernel for the sum along an axis.
        return xp.reshape(xp.sum(xp.astype(tile, dtype, copy=False)), (1,))
    if xp is not np and n > RUN and n % RUN == 0:  # The standard does not promise pairwise sums.
        tile = xp.sum(xp.reshape(tile, (n // RUN, RUN, p)), axis=1)
    return xp.sum(_shortened(tile, np.add), axis=0, dtype=dtype)


def _apply(operation: Any, tile: np.ndarray, operand: Any, out: np.ndarray) -> np.ndarray:
    """``operation(tile, operand, out=out)`` for a vector with one entry for each column, or a number."""
    p = tile.shape[1]
    if np.ndim(operand) and p < 128 and _has_runs(tile):
        shape = (-1, RUN, p)
        operation(tile.reshape(shape), operand[None, :].repeat(RUN, axis=0), out=out.reshape(shape))
    else:
        operation(tile, operand, out=out)
    return out


def deviations(tile: Array, shift: Array, unit: Array = None) -> Array:
    """``tile / unit - shift`` as a new array, in the dtype of `shift`."""
    tile = namespace(tile).astype(tile, shift.dtype, copy=False)
    tile = tile if unit is None else tile / unit
    return _apply(np.subtract, tile, shift, np.empty_like(tile)) if _has_runs(tile) else tile - shift


def column_medians(x: Array) -> Array:
    """The medians of a sample of rows: a centre that huge rows cannot drag away, and whole if `x` is."""
    sample = namespace(x).sort(x[:: 1 + x.shape[0] // 128, :], axis=0, stable=False)
    return sample[sample.shape[0] // 2, :]
