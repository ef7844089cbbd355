"""Kernels on tiles of distances whose rows and columns belong to groups."""

from typing import Any

import numpy as np

from .._runtime import thresholds
from .._runtime.jit import borrowing, frozen, kernel
from .._runtime.threads import parallel_map
from .groups import expand
from .pairwise_numba import squared_gap


@kernel
def _reduce(out: Any, folded: Any, maximum: bool, tile: Any, groupings: Any) -> None:
    row_group, row_weight, column_group, column_weight = groupings
    rows, columns = tile.shape
    for i in range(rows):
        row, weight = tile[i], row_weight[i]
        if maximum:
            for j in range(columns):
                folded[j] = max(folded[j], weight * row[j])
        else:
            for j in range(columns):
                folded[j] += weight * row[j]
        if i + 1 == rows or row_group[i + 1] != row_group[i]:
            target = out[row_group[i]]
            for j in range(columns):
                group, value = np.uint64(column_group[j]), column_weight[j] * folded[j]
                target[group] = max(target[group], value) if maximum else target[group] + value
                folded[j] = 0


def reduce_groups(out: np.ndarray, tile: np.ndarray, rows: Any, columns: Any, maximum: bool) -> None:
    folded = np.zeros(tile.shape[1], tile.dtype)
    _reduce(out, folded, maximum, frozen(tile), tuple(map(frozen, (*rows, *columns))))


@borrowing
def insert(columns: Any, values: Any, row: int, column: int, value: float) -> None:
    """Put a value into a sorted row, whose largest drops out."""
    k = values.shape[1] - 1
    while k > 0 and values[row, k - 1] > value:
        values[row, k], columns[row, k] = values[row, k - 1], columns[row, k - 1]
        k -= 1
    values[row, k], columns[row, k] = value, column


@kernel
def _linked(
    out: Any, x: Any, offsets: Any, groups: Any, first: Any, last: Any, b: Any, root: bool, farthest: bool
) -> None:
    members, start, count, weight = groups
    for k in range(out.size):
        value = 0.0
        for u in range(first[k], last[k]):
            for v in range(start[b[k]], start[b[k]] + count[b[k]]):
                i, j = members[u], members[v]
                d = squared_gap(x, offsets, i, j)
                d = np.sqrt(d) if root else d
                value = max(value, d) if farthest else value + weight[i] * weight[j] * d
        out[k] = value


def linked_squares(
    x: np.ndarray, offsets: Any, groups: Any, a: np.ndarray, b: np.ndarray, root: bool, farthest: bool
) -> Any:
    """`linked` for a plain measure. Long jobs are cut, between pairs of clusters and within them."""
    x, offsets, *groups = map(frozen, (x, x[:0] if offsets is None else offsets, *groups))
    start, count = groups[1][a], groups[2]
    most_pairs = max(1, thresholds.LONGEST_LINKED // (x.shape[1] + 16))

    def compute(first: np.ndarray, last: np.ndarray, others: np.ndarray) -> np.ndarray:
        out = np.empty(first.size, x.dtype)
        _linked(out, x, offsets, tuple(groups), *map(frozen, (first, last, others)), root, farthest)
        return out

    pairs = count[a] * count[b]
    if pairs.sum() <= most_pairs:
        return compute(start, start + count[a], b)
    parts = np.minimum(pairs // most_pairs + 1, count[a])
    ends = np.cumsum(parts)
    pair, k = map(np.asarray, expand(parts, ends, slice(0, ends[-1])))
    first, last = (start[pair] + count[a][pair] * edge // parts[pair] for edge in (k, k + 1))
    others = b[pair]
    call = np.cumsum((last - first) * count[others]) // most_pairs
    calls = np.split(np.arange(pair.size), np.flatnonzero(np.diff(call)) + 1)
    values = np.concat(parallel_map(lambda some: compute(first[some], last[some], others[some]), calls, x))
    return (np.maximum if farthest else np.add).reduceat(values, ends - parts)
