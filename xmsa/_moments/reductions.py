"""Leaf primitives that treat each column by itself: sums of squares, extremes, and arithmetic.

They work on tiles that stay in the cache. NumPy is slow along short rows, so a row-major tile is viewed as
fewer, longer rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.columns import RUN, _apply, _column_ends, column_sums, deviations, is_row_major
from .._arrays.indexing import filled, spans
from .._arrays.namespace import device, float_dtype, namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._input.host import host_view
from .._runtime.kernels import load_numba
from .._runtime.memory import new_result
from .._runtime.tiles import map_stretches, map_tiles, tile_items, whole_runs

Tile: TypeAlias = tuple[slice, slice]
#: The name of an operation ("add", "subtract", "multiply", "divide" or "flush"), and a vector or a number.
Step: TypeAlias = tuple[str, Any]

_TINY = 2**12


def _kernels(x: Array, dtype: Any) -> Any:
    """The tuned kernels, if they should work on `x` in `dtype`."""
    n, p = x.shape
    return (
        load_numba(__name__, np.empty(0, dtype), operations=n * p)
        if isinstance(x, np.ndarray) and n * p > _TINY
        else None
    )


def _grid(x: Array, kernels: Any) -> tuple[list[slice], list[slice]]:
    """The row spans and the column spans of the tiles of `x`, which are long where its memory is.

    A kernel has no intermediate arrays to keep in the cache, so its tiles are larger.
    """
    (n, p), items = x.shape, tile_items(x) * (4 if kernels else 1)
    if n * p <= _TINY:
        return [slice(0, n)], [slice(0, p)]
    if is_row_major(x) and kernels:
        return spans(n, max(RUN // 2, items // p)), [slice(0, p)]
    if is_row_major(x):
        return whole_runs(n, items // p, RUN), spans(p, items // min(n, RUN))
    if isinstance(x, np.ndarray):
        return spans(n, items), spans(p, items // min(n, items))
    height = min(n, max(RUN, items // p))
    return whole_runs(n, height, RUN), spans(p, items // height)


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


def shifted_squares(x: Array, shift: Array, weights: Array = None, unit: Array = None) -> list[Array]:
    """The weighted column sums of the `deviations` and of their squares, in the widest float."""
    xp, kernels = namespace(x), _kernels(x, shift.dtype) if weights is None and unit is None else None

    def sums(tile: Tile) -> Sequence[Array]:
        rows, group = tile
        if kernels:
            return kernels.shifted_squares(x[tile], shift[group], is_row_major(x))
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
            return kernels.extremes(x[tile], dtype, is_row_major(x))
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


def columnwise(x: Array, steps: Sequence[Step], *, checksum: bool = False) -> tuple[Array, Array]:
    """`x` after each of the `steps`, in its `float_dtype`; and, if asked, a checksum for `require_finite`.

    The vectors in the steps share one dtype, which the arithmetic uses.
    """
    xp = namespace(x)
    working = next(value.dtype for _, value in steps if not isinstance(value, float))
    view = host_view(x)
    hosted = [(name, value if isinstance(value, float) else host_view(value)) for name, value in steps]
    if view is not None and all(value is not None for _, value in hosted):
        result, total = _columnwise_on_host(view, hosted, checksum)
        return result if view is x else xp.asarray(result, device=device(x)), total
    values = xp.astype(x, working, copy=False)
    for name, value in steps:
        operand = filled((), value, values) if isinstance(value, float) else value
        values = (_flush if name == "flush" else getattr(xp, name))(values, operand)
    return xp.astype(values, float_dtype(x), copy=False), xp.sum(detach(values)) if checksum else None


def _columnwise_on_host(x: np.ndarray, steps: Sequence[Step], checksum: bool) -> tuple[Array, Array]:
    result = new_result(x.shape, np.dtype(float_dtype(x)), "C" if is_row_major(x) else "F")
    working = next(value.dtype for _, value in steps if not isinstance(value, float))
    kernels = _kernels(x, working) if working == result.dtype else None

    def fill(tile: Tile) -> float:
        own = [(name, value if isinstance(value, float) else value[tile[1]]) for name, value in steps]
        if kernels:
            return kernels.columnwise(x[tile], own, result[tile], is_row_major(x))
        values = x[tile].astype(working, copy=False)
        out = result[tile] if working == result.dtype else np.empty_like(values)
        for name, operand in own:
            values = _apply(_flush if name == "flush" else getattr(np, name), values, operand, out)
        if working != result.dtype:
            result[tile] = values
        return np.einsum("ij->", values) if checksum else 0.0

    rows, groups = _grid(x, kernels)
    tiles = [(span, group) for span in rows for group in groups]
    if not is_row_major(x):
        tiles.sort(key=lambda tile: tile[1].start)
    return result, np.sum(map_stretches(fill, tiles, x))
