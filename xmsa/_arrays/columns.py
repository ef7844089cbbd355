"""Sums, extremes and shifts of the columns of a tile."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .core import namespace, widest_float
from .types import Array

#: NumPy is slow along short rows, so this many rows of a row-major tile are viewed as one.
RUN = 64


def is_row_major(x: Array) -> bool:
    return isinstance(x, np.ndarray) and abs(x.strides[0]) > abs(x.strides[1])


def _has_runs(tile: Array) -> bool:
    return is_row_major(tile) and tile.shape[0] > RUN and tile.shape[0] % RUN == 0


def _shortened(tile: Any, reduction: np.ufunc) -> Array:
    """`tile` with fewer rows, which reduce to the same."""
    return reduction.reduce(tile.reshape(RUN, -1, tile.shape[1]), axis=0) if _has_runs(tile) else tile


def column_ends(tile: Array, end: str) -> Array:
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


def columnwise(tile: Any, out: Any, function: Callable[..., Any], *operands: Any) -> Any:
    """The element-wise ``function(tile, out, *operands)``, whose arrays end in the axis of the columns."""
    n, p = tile.shape
    if p >= 2 * RUN or not _has_runs(tile):
        return function(tile, out, *operands)
    runs = [a[..., None, :].repeat(RUN, axis=-2) if isinstance(a, np.ndarray) else a for a in operands]
    out = None if out is None else out.reshape(-1, RUN, p)
    return function(tile.reshape(-1, RUN, p), out, *runs).reshape(n, p)


def difference(a: Any, out: Any, b: Any) -> Any:
    """``a - b`` in the dtype of `b`: in the NumPy array `out` if it has that dtype, else a new array."""
    a = namespace(a).astype(a, b.dtype, copy=False)
    return a - b if out is None or out.dtype != b.dtype else np.subtract(a, b, out=out)


def deviations(tile: Array, shift: Array, unit: Array | None = None) -> Any:
    """``tile / unit - shift`` as a new array, in the dtype of `shift`, which `unit` has too."""
    if unit is None:
        return columnwise(tile, None, difference, shift)
    scaled = namespace(tile).astype(tile, shift.dtype, copy=False) / unit
    scaled -= shift
    return scaled


def column_medians(x: Array) -> Array:
    """The medians of a sample of rows: a centre that huge rows cannot drag away, and whole if `x` is."""
    sample = namespace(x).sort(x[:: 1 + x.shape[0] // 128, :], axis=0, stable=False)
    return sample[sample.shape[0] // 2, :]
