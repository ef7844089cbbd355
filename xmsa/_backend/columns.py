"""Leaf primitives that treat each column by itself: sums of squares, extremes, and arithmetic.

They work on tiles that stay in the cache. NumPy is slow along short rows, so a row-major tile is viewed as
fewer, longer rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .arrays import (
    Array,
    detach,
    device,
    float_dtype,
    from_host,
    namespace,
    on_cpu,
    tracks_gradient,
    widest_float,
)
from .budget import tile_size
from .dispatch import host_view, tuned
from .indexing import filled
from .memory import require_memory
from .tiling import interruptible, parallel_map, spans

Tile: TypeAlias = tuple[slice, slice]
#: The name of an operation ("add", "subtract", "multiply", "divide" or "flush"), and a vector or a number.
Step: TypeAlias = tuple[str, Any]

#: This many rows are viewed as one.
RUN = 64
#: Items in a tile. Fewer than `SERIAL` in all are not worth waking a thread for.
CPU_TILE, SERIAL = 2**17, 2**19
_TINY = 2**12


def tile_items(x: Array) -> int:
    """How many items of `x` to work on at a time."""
    if tracks_gradient(x):  # Going backward, each slice would cost as much as the whole.
        return math.prod(x.shape)
    if isinstance(x, np.ndarray):
        return CPU_TILE
    return 8 * CPU_TILE if on_cpu(x) or math.prod(x.shape) <= 8 * CPU_TILE else tile_size(x) // 4


def whole_runs(n: int, step: int, run: int = RUN) -> list[slice]:
    """Slices of about `step` rows, each a multiple of `run` but for a last one of less than `run`."""
    whole = n - n % run
    return spans(whole, max(1, step // run) * run) + ([slice(whole, n)] if whole < n else [])


def map_tiles(function: Callable[[Any], Any], tiles: Sequence[Any], x: Array) -> list[Any]:
    """`parallel_map`, if `x` is large enough to gain from it."""
    return parallel_map(function, tiles, x if x.shape[0] * x.shape[1] >= SERIAL else None)


def map_stretches(function: Callable[[Any], Any], tiles: Sequence[Any], x: Array) -> list[Any]:
    """`map_tiles` for filling a new array: neighbouring tiles share a thread, as they share a fresh page."""
    stretches = [tiles[span] for span in spans(len(tiles), min(16, -(-len(tiles) // 8)))]
    parts = map_tiles(lambda stretch: list(map(function, interruptible(stretch))), stretches, x)
    return [result for part in parts for result in part]


def _row_major(x: Array) -> bool:
    return isinstance(x, np.ndarray) and abs(x.strides[0]) > abs(x.strides[1])


def _kernels(x: Array, dtype: Any) -> Any:
    """The tuned kernels, if they should work on `x` in `dtype`."""
    n, p = x.shape
    return (
        tuned("columns", n * p, np.empty(0, dtype)) if isinstance(x, np.ndarray) and n * p > _TINY else None
    )


def _grid(x: Array, kernels: Any) -> tuple[list[slice], list[slice]]:
    """The row spans and the column spans of the tiles of `x`, which are long where its memory is.

    A kernel has no intermediate arrays to keep in the cache, so its tiles are larger.
    """
    (n, p), items = x.shape, tile_items(x) * (4 if kernels else 1)
    if n * p <= _TINY:
        return [slice(0, n)], [slice(0, p)]
    if _row_major(x) and kernels:
        return spans(n, max(RUN // 2, items // p)), [slice(0, p)]
    if _row_major(x):
        return whole_runs(n, items // p), spans(p, items // min(n, RUN))
    if isinstance(x, np.ndarray):
        return spans(n, items), spans(p, items // min(n, items))
    height = min(n, max(RUN, items // p))
    return whole_runs(n, height), spans(p, items // height)


def _by_tiles(
    function: Callable[[Tile], Sequence[Array]], joins: Sequence[str], x: Array, kernels: Any
) -> list[Array]:
    """The vectors that `function` gives for each tile, joined down the rows by the named reductions."""
    xp, (rows, groups) = namespace(x), _grid(x, kernels)
    parts = map_tiles(function, [(span, group) for group in groups for span in rows], x)
    if len(parts) == 1:
        return list(parts[0])
    stacks = [parts[span] for span in spans(len(parts), len(rows))]
    return [
        xp.concat([getattr(xp, join)(xp.stack([part[k] for part in stack]), axis=0) for stack in stacks])
        for k, join in enumerate(joins)
    ]


def _has_runs(tile: Array) -> bool:
    return _row_major(tile) and tile.shape[0] > RUN and tile.shape[0] % RUN == 0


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


def shifted_squares(x: Array, shift: Array, weights: Array = None, unit: Array = None) -> list[Array]:
    """The weighted column sums of the `deviations` and of their squares, in the widest float."""
    xp, kernels = namespace(x), _kernels(x, shift.dtype) if weights is None and unit is None else None

    def sums(tile: Tile) -> Sequence[Array]:
        rows, group = tile
        if kernels:
            return kernels.shifted_squares(x[tile], shift[group], _row_major(x))
        d = deviations(x[rows, group], shift[group], None if unit is None else unit[group])
        weighted = d if weights is None else d * xp.astype(weights[rows], d.dtype, copy=False)[:, None]
        first = column_sums(weighted)
        if tracks_gradient(weighted):
            return first, column_sums(weighted * d)
        weighted *= d
        return first, column_sums(weighted)

    return _by_tiles(sums, ("sum", "sum"), x, kernels)


def extremes(x: Array, keep: Array = None) -> list[Array]:
    """The least and greatest value of each column, as floats, among the rows in the mask `keep`.

    A NaN reaches both.
    """
    if not isinstance(x, np.ndarray) and keep is None and (view := host_view(x)) is not None:
        return [from_host(end, x) for end in extremes(view)]
    xp, dtype = namespace(x), float_dtype(x)
    kernels = _kernels(x, dtype) if keep is None else None

    def ends(tile: Tile) -> Sequence[Array]:
        if kernels:
            return kernels.extremes(x[tile], dtype, _row_major(x))
        low = high = xp.astype(x[tile], dtype, copy=False)
        if keep is not None:
            kept = keep[tile[0]][:, None]
            low, high = xp.where(kept, low, xp.inf), xp.where(kept, high, -xp.inf)
        return _column_ends(low, "min"), _column_ends(high, "max")

    return _by_tiles(ends, ("min", "max"), x, kernels)


def all_zero(x: Array, columns: Array) -> bool:
    """Whether `x` has nothing but zeros in the columns of this mask."""
    xp, index = namespace(x), namespace(x).nonzero(columns)[0]
    if index.shape[0] == 0:
        return True

    def blank(rows: slice) -> bool:
        picked = x[rows, index] if isinstance(x, np.ndarray) else xp.take(x[rows, :], index, axis=1)
        return not bool(xp.any(picked != 0))

    return all(map_tiles(blank, spans(x.shape[0], tile_items(x) // max(index.shape[0], 8)), x))


def _flush(x: Array, tolerance: Array, out: Array = None) -> Array:
    """`x` with zero for what is smaller than `tolerance`."""
    xp = namespace(x)
    flushed = xp.where(xp.abs(x) < tolerance, 0.0, x)
    if out is not None:
        out[...] = flushed
    return flushed


def columnwise(x: Array, steps: Sequence[Step], *, witness: bool = False) -> tuple[Array, Array]:
    """`x` after each of the `steps`, in its `float_dtype`; and, if asked, a witness for `require_finite`.

    The vectors in the steps share one dtype, which the arithmetic uses.
    """
    xp = namespace(x)
    working = next(value.dtype for _, value in steps if not isinstance(value, float))
    view = host_view(x)
    hosted = [(name, value if isinstance(value, float) else host_view(value)) for name, value in steps]
    if view is not None and all(value is not None for _, value in hosted):
        result, total = _columnwise_on_host(view, hosted, witness)
        return result if view is x else xp.asarray(result, device=device(x)), total
    values = xp.astype(x, working, copy=False)
    for name, value in steps:
        operand = filled((), value, values) if isinstance(value, float) else value
        values = (_flush if name == "flush" else getattr(xp, name))(values, operand)
    return xp.astype(values, float_dtype(x), copy=False), xp.sum(detach(values)) if witness else None


def new_result(shape: tuple[int, ...], dtype: np.dtype, order: Any = "C") -> np.ndarray:
    """An array to fill, if it fits: the input may be a memory map that is larger than memory."""
    require_memory(math.prod(shape) * dtype.itemsize, np.empty(0), "The result", "Pass fewer rows at a time.")
    return np.empty(shape, dtype, order)


def _columnwise_on_host(x: np.ndarray, steps: Sequence[Step], witness: bool) -> tuple[Array, Array]:
    result = new_result(x.shape, np.dtype(float_dtype(x)), "C" if _row_major(x) else "F")
    working = next(value.dtype for _, value in steps if not isinstance(value, float))
    kernels = _kernels(x, working) if working == result.dtype else None

    def fill(tile: Tile) -> float:
        own = [(name, value if isinstance(value, float) else value[tile[1]]) for name, value in steps]
        if kernels:
            return kernels.columnwise(x[tile], own, result[tile], _row_major(x))
        values = x[tile].astype(working, copy=False)
        out = result[tile] if working == result.dtype else np.empty_like(values)
        for name, operand in own:
            values = _apply(_flush if name == "flush" else getattr(np, name), values, operand, out)
        if working != result.dtype:
            result[tile] = values
        return np.einsum("ij->", values) if witness else 0.0

    rows, groups = _grid(x, kernels)
    tiles = [(span, group) for span in rows for group in groups]
    if not _row_major(x):
        tiles.sort(key=lambda tile: tile[1].start)
    return result, np.sum(map_stretches(fill, tiles, x))
