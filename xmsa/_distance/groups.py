"""Leaf primitives on tiles of distances whose rows and columns belong to groups."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._arrays.core import namespace
from .._arrays.indexing import Reduction, filled, pick, positions, reduce_into, smallest_indices, spans
from .._arrays.types import Array
from .._runtime.kernels import load_numba, load_triton

#: The group of each row (or column) of a tile, and its weight.
Grouping = tuple[Array, Array]


def reduce_groups(out: Array, tile: Array, rows: Grouping, columns: Grouping, reduction: Reduction) -> None:
    """Add each weighted entry of `tile` to ``out[row's group, column's group]``, or keep the maximum.

    `out` is C-ordered, and the rows of a group are adjacent.
    """
    if cpu := load_numba(__name__, tile, "reduce"):
        cpu.reduce_groups(out, tile, *rows, *columns, reduction == "maximum")
        return
    if gpu := load_triton(__name__, tile):
        gpu.reduce_groups(out, tile, rows, columns, reduction == "maximum")
        return
    xp, (row_group, row_weight), (column_group, column_weight) = namespace(tile), rows, columns
    index = xp.reshape((row_group * out.shape[1])[:, None] + column_group, (-1,))
    values = xp.reshape(tile * column_weight * row_weight[:, None], (-1,))
    reduce_into(xp.reshape(out, (-1,)), index, values, reduction)


class Members(NamedTuple):
    """Points listed cluster by cluster; each cluster's start and size in that list; each point's weight."""

    listed: Array
    start: Array
    sizes: Array
    weight: Array


def expand(counts: Array, ends: Array, piece: slice) -> tuple[Array, Array]:
    """A `piece` of the list that has ``counts[i]`` items for each i: their i, and their rank there."""
    item = positions(piece.stop - piece.start, counts) + piece.start
    group = namespace(ends).searchsorted(ends, item, side="right")
    return group, item - ends[group] + counts[group]


def linked(
    distance: Callable[[Array, Array], Array],
    members: Members,
    a: Array,
    b: Array,
    reduction: Reduction,
    step: int,
) -> Array:
    """The weighted sum, or the maximum, of `distance` over the members of clusters `a` and `b`."""
    listed, start, sizes, weight = members
    start_a, start_b = start[a], start[b]
    size_b = sizes[b]
    counts = sizes[a] * size_b
    out = filled(a.shape[0], 0, weight)
    if a.shape[0] == 0:
        return out
    ends = namespace(a).cumulative_sum(counts)
    for piece in spans(int(ends[-1]), step):
        pair, k = expand(counts, ends, piece)
        i, j = listed[start_a[pair] + k // size_b[pair]], listed[start_b[pair] + k % size_b[pair]]
        reduce_into(out, pair, distance(i, j) * weight[i] * weight[j], reduction)
    return out


def smallest(tile: Array, count: int, row_group: Array, column_group: Array) -> tuple[Array, Array]:
    """The columns of the `count` smallest entries of each row outside its own group, and the largest of them.

    Where there are too few, that is infinite and the spare columns are -1. Ties fall either way.
    """
    if cpu := load_numba(__name__, tile, "smallest"):
        return cpu.smallest(tile, count, row_group, column_group)
    xp = namespace(tile)
    tile = xp.where(row_group[:, None] == column_group, math.inf, tile)
    columns = smallest_indices(tile, min(count, tile.shape[1]))
    values = pick(tile, columns)
    columns = xp.where(values < math.inf, columns, -1)
    if (spare := count - tile.shape[1]) > 0:
        padding = filled((tile.shape[0], spare), -1, columns)
        return xp.concat([columns, padding], axis=1), filled(tile.shape[0], math.inf, tile)
    return columns, values[:, -1]
