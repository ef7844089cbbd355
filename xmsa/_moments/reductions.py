"""Leaf primitives that reduce each column by itself, over tiles that stay in the cache."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays.columns import RUN, column_ends, column_sums, deviations, is_row_major
from .._arrays.core import float_dtype, namespace, tracks_gradient
from .._arrays.indexing import spans
from .._arrays.types import Array
from .._input.host import through_numpy
from .._runtime import thresholds
from .._runtime.kernels import load_numba
from .._runtime.tiles import map_tiles, row_tiles, tile_items, tile_size, whole_runs

Tile: TypeAlias = tuple[slice, slice]


def _grid(x: Array, kernels: Any) -> tuple[list[slice], list[slice]]:
    """The row spans and the column spans of the tiles of `x`, which are long where its memory is.

    A kernel has no intermediate arrays to keep in the cache, so its tiles are larger.
    """
    n, p = x.shape
    items = tile_size(x) if kernels else tile_items(x)
    if n * p <= thresholds.SMALL_TABLE:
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
    function: Callable[[Tile], Sequence[Array]],
    joins: Sequence[Callable[..., Array]],
    x: Array,
    kernels: Any = None,
) -> list[Array]:
    """The vectors that `function` gives for each tile, each reduced down the rows by one of the `joins`."""
    xp = namespace(x)
    rows, groups = _grid(x, kernels)
    parts = map_tiles(function, [(span, group) for group in groups for span in rows], x)
    if len(parts) == 1:
        return list(parts[0])
    stacks = [parts[span] for span in spans(len(parts), len(rows))]
    return [
        xp.concat([join(xp.stack([part[k] for part in stack]), axis=0) for stack in stacks])
        for k, join in enumerate(joins)
    ]


def shifted_squares(
    x: Array, shift: Array, weights: Array | None = None, unit: Array | None = None
) -> list[Array]:
    """The weighted column sums of the `deviations` and of their squares, in the widest float."""
    xp, plain = namespace(x), weights is None and unit is None
    kernels = load_numba(__name__, shift, operations=math.prod(x.shape)) if plain else None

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

    return _by_tiles(sums, (xp.sum, xp.sum), x, kernels)


@through_numpy
def extremes(x: Array, keep: Array | None = None, *, gaps: bool = False) -> list[Array]:
    """The least and greatest value of each column, as floats, among the rows in the mask `keep`.

    A NaN reaches both, unless it is passed over as one of the `gaps`.
    """
    xp = namespace(x)

    def ends(tile: Tile) -> Sequence[Array]:
        low = high = xp.astype(x[tile], float_dtype(x), copy=False)
        if gaps and xp is np:  # Several times faster than a mask.
            return np.fmin.reduce(low, axis=0, initial=np.inf), np.fmax.reduce(high, axis=0, initial=-np.inf)
        if gaps or keep is not None:
            kept = ~xp.isnan(low) if keep is None else keep[tile[0]][:, None]
            low, high = xp.where(kept, low, xp.inf), xp.where(kept, high, -xp.inf)
        return column_ends(low, "min"), column_ends(high, "max")

    return _by_tiles(ends, (xp.min, xp.max), x)


def all_zero(x: Array, columns: Array) -> bool:
    """Whether `x` has nothing but zeros in the columns of this mask."""
    xp, index = namespace(x), namespace(x).nonzero(columns)[0]
    if index.shape[0] == 0:
        return True

    def is_zero(rows: slice) -> bool:
        picked = x[rows, index] if isinstance(x, np.ndarray) else xp.take(x[rows, :], index, axis=1)
        return not bool(xp.any(picked != 0))

    return all(map_tiles(is_zero, row_tiles(x, max(index.shape[0], 8)), x))
