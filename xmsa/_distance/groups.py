"""Leaf primitives on tiles of distances whose rows and columns belong to groups."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import namespace
from .._arrays.indexing import Reduction, filled, pick, positions, reduce_into, smallest_indices, spans
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.kernels import load_numba, load_triton

#: The group of each row (or column) of a tile, and its weight.
Grouping = tuple[Array, Array]


def reduce_groups(out: Array, tile: Array, rows: Grouping, columns: Grouping, reduction: Reduction) -> None:
    """Add each weighted entry of `tile` to ``out[row's group, column's group]``, or keep the maximum.

    `out` is C-ordered, and the rows of a group are adjacent.
    """
    if cpu := load_numba(__name__, tile, "reduce"):
        cpu.reduce_groups(out, tile, rows, columns, reduction == "maximum")
        return
    if gpu := load_triton(__name__, tile):
        gpu.reduce_groups(out, tile, rows, columns, reduction == "maximum")
        return
    xp = namespace(tile)
    row_group, row_weight = rows
    column_group, column_weight = columns
    if isinstance(tile, np.ndarray) and tile.shape[1] >= thresholds.FOLDED_ROW_ENTRIES:
        # Scattering is slow, so the rows of each group are first folded into one.
        edges = np.flatnonzero(np.diff(np.asarray(row_group), prepend=-1, append=-1)).tolist()
        for run in itertools.starmap(slice, itertools.pairwise(edges)):
            if reduction == "add":
                folded = np.dot(row_weight[run], tile[run])
            else:
                folded = (tile[run] * row_weight[run, None]).max(axis=0)
            folded *= column_weight
            reduce_into(out[row_group[run.start]], column_group, folded, reduction)
        return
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
    if isinstance(counts, np.ndarray):
        first, last = np.searchsorted(np.asarray(ends), [piece.start, piece.stop - 1], side="right")
        within = np.diff(np.minimum(ends[first : last + 1], piece.stop), prepend=piece.start)
        group = np.arange(first, last + 1).repeat(within)
    else:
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


def _smallest_columns(tile: Any, count: int) -> Array:
    """`smallest_indices`. NumPy selects slowly, so the tile is first folded by element-wise minima."""
    n, m = tile.shape
    folds = math.isqrt(m // (2 * count))
    if not isinstance(tile, np.ndarray) or folds < 3:
        return smallest_indices(tile, count)
    width = m // folds
    best = smallest_indices(tile[:, : folds * width].reshape(n, folds, width).min(axis=1), count)
    columns = (best[:, None, :] + width * np.arange(folds)[:, None]).reshape(n, -1)
    columns = np.concat([columns, np.arange(folds * width, m)[None].repeat(n, 0)], axis=1)
    return pick(columns, smallest_indices(pick(tile, columns), count))


def smallest(tile: Array, count: int, groups: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
    """The columns of the `count` smallest entries of each row, and the largest of them.

    Given the `groups` of the rows and of the columns, entries within one are left out, and overwritten. Where
    there are too few, the largest is infinite and the spare columns are -1. Ties fall either way.
    """
    xp = namespace(tile)
    if groups is not None:
        together = groups[0][:, None] == groups[1]
        if isinstance(tile, np.ndarray):
            np.copyto(tile, math.inf, where=together)
        else:
            tile = xp.where(together, math.inf, tile)
    columns = _smallest_columns(tile, min(count, tile.shape[1]))
    values = pick(tile, columns)
    columns = xp.where(values < math.inf, columns, -1)
    if (spare := count - tile.shape[1]) > 0:
        padding = filled((tile.shape[0], spare), -1, columns)
        return xp.concat([columns, padding], axis=1), filled(tile.shape[0], math.inf, tile)
    return columns, values[:, -1]
