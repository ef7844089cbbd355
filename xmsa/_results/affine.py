"""Maps of rows, a tile at a time. The commonest is affine: shifted rows times a matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays.columns import RUN, columnwise, deviations, is_row_major
from .._arrays.core import (
    detach,
    float_dtype,
    from_host,
    is_tensor,
    namespace,
    on_cpu,
    to_host,
    tracks_gradient,
)
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import empty, spans
from .._arrays.linalg import matmul
from .._arrays.types import Array
from .._input.host import through_numpy
from .._runtime import thresholds
from .._runtime.memory import new_result
from .._runtime.tiles import map_stretches, row_tiles, tile_items


def _total(x: Array) -> Any:
    return np.einsum(x, range(x.ndim), []) if isinstance(x, np.ndarray) else namespace(x).sum(detach(x))


def in_tiles(
    function: Callable[..., Array],
    x: Array,
    *operands: Any,
    width: int = 0,
    least: int = 1,
    summed: bool = True,
) -> tuple[Any, Any]:
    """``function(x, out, *operands)``, which treats each row by itself, and the result's sum if `summed`.

    It gets tiles of at `least` so many rows, so that its intermediate arrays, of up to `width` columns, stay
    in the cache. `out` is None, or the NumPy array where its result will go, in which it may work.
    CPU tensors reach it as NumPy views if it has `operands`, which must then be all its arrays.
    `columnwise` is known to be element-wise, so its tiles may also be cut across the rows.
    """
    width = max(width, x.shape[1])
    if x.shape[0] * width <= thresholds.UNTILED_ENTRIES:
        return _whole(function, x, operands, summed)
    by_tiles = through_numpy(_by_tiles) if operands and is_tensor(x) else _by_tiles
    return by_tiles(function, x, operands, width, least, summed)


def _whole(
    function: Callable[..., Array], x: Array, operands: Sequence[Any], summed: bool
) -> tuple[Any, Any]:
    result = function(x, None, *operands)
    return result, _total(result) if summed else None


def _by_tiles(
    function: Callable[..., Array], x: Array, operands: Sequence[Any], width: int, least: int, summed: bool
) -> tuple[Any, Any]:
    on_host = isinstance(x, np.ndarray)
    elementwise = on_host and function is columnwise
    if elementwise:
        result: Any = new_result(x.shape, np.dtype(float_dtype(x)), "C" if is_row_major(x) else "F")
    elif x.shape[0] * width <= tile_items(x) or tracks_gradient(
        sample := function(x[:1, :], None, *operands)
    ):
        return _whole(function, x, operands, summed)
    else:
        shape = (x.shape[0], *sample.shape[1:])
        result = from_host(new_result(shape, to_host(sample).dtype), x) if on_cpu(x) else empty(shape, sample)
    if elementwise and not is_row_major(x):  # It can follow the memory down the columns.
        height = min(x.shape[0], tile_items(x))
        groups = spans(width, tile_items(x) // height)
        tiles: list[Any] = [(rows, group) for group in groups for rows in spans(x.shape[0], height)]
    else:
        multiple = RUN if is_row_major(x) and width < 2 * RUN else 1
        tiles = [(rows, ...) for rows in row_tiles(x, width, least=least, multiple=multiple)]

    def fill(tile: tuple[slice, Any]) -> Any:
        own = [a[..., tile[1]] if tile[1] is not ... and isinstance(a, np.ndarray) else a for a in operands]
        part = function(x[tile], result[tile] if on_host else None, *own)
        result[tile] = part  # NumPy skips a copy onto itself.
        return _total(part) if summed else 0

    return result, sum(map_stretches(fill, tiles, x if x.shape[1] == width else result))


def _affine(x: Array, out: Any, weights: Any, subtract: Array | None, add: Array | None) -> Array:
    rows = namespace(x).astype(x, weights.dtype, copy=False) if subtract is None else deviations(x, subtract)
    product = matmul(rows, weights) if out is None else np.matmul(rows, weights, out=out)
    if add is not None:
        product += add
    return product


def affine_and_sum(x: Array, weights: Array, subtract: Array | None, add: Array | None) -> tuple[Any, Any]:
    """`affine`, and the sum of its entries as a checksum that `x` is finite."""
    xp, dtype = namespace(x), weights.dtype
    if subtract is not None and subtract.dtype != dtype:
        rounded = xp.astype(subtract, dtype)
        excess = matmul(detach(xp.astype(xp.astype(rounded, subtract.dtype) - subtract, dtype)), weights)
        subtract = rounded
        add = excess if add is None else add + excess
    add = None if add is None else xp.astype(add, dtype, copy=False)
    least = min(4 * min(weights.shape), thresholds.AFFINE_TILE_ROWS)
    return in_tiles(_affine, x, weights, subtract, add, width=weights.shape[1], least=least)


def affine(x: Array, weights: Array, *, subtract: Array | None = None, add: Array | None = None) -> Any:
    """``(x - subtract) @ weights + add`` in the dtype of `weights`, without a copy of `x`.

    `subtract` may be wider than that dtype, and then counts in full.
    """
    with quiet_overflow():
        return affine_and_sum(x, weights, subtract, add)[0]
