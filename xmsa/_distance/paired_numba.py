"""Squared distances between listed pairs of rows."""

from typing import Any

import numpy as np

from .._arrays.indexing import spans
from .._runtime.jit import borrowing, frozen, kernel
from .._runtime.simd import (
    REGISTER_BYTES,
    STRIP_BYTES,
    fma,
    full_register,
    full_strip,
    item_bytes,
    load_item,
    load_register,
    load_strip,
    total,
)
from .._runtime.threads import parallel_map
from . import thresholds as tuning
from .groups import expand


@borrowing
def squared_gap(x: Any, offsets: Any, i: int, j: int) -> Any:
    """The squared distance between two rows of ``x + offsets``, where `offsets` may have no rows."""
    p, width, wide = x.shape[1], REGISTER_BYTES // item_bytes(x), STRIP_BYTES // item_bytes(x)
    strips, whole, value = p // wide * wide, p // width * width, 0.0
    if strips:
        sums = full_strip(x, 0)
        for k in range(0, strips, wide):
            many = load_strip(x, i * p + k) - load_strip(x, j * p + k)
            if offsets.shape[0]:
                many += load_strip(offsets, i * p + k) - load_strip(offsets, j * p + k)
            sums = fma(many, many, sums)
        value += total(sums)
    squares = full_register(x, 0)
    for k in range(strips, whole, width):
        gaps = load_register(x, i * p + k) - load_register(x, j * p + k)
        if offsets.shape[0]:
            gaps += load_register(offsets, i * p + k) - load_register(offsets, j * p + k)
        squares = fma(gaps, gaps, squares)
    if strips < whole:
        value += total(squares)
    for k in range(whole, p):
        gap = load_item(x, i * p + k) - load_item(x, j * p + k)
        if offsets.shape[0]:
            gap += load_item(offsets, i * p + k) - load_item(offsets, j * p + k)
        value += gap * gap
    return value


@kernel
def _paired(out: Any, x: Any, offsets: Any, i: Any, j: Any) -> None:
    for k in range(out.size):
        out[k] = 0.0 if i[k] == j[k] else squared_gap(x, offsets, i[k], j[k])


def paired_squares(x: np.ndarray, offsets: Any, i: np.ndarray, j: np.ndarray) -> Any:
    out = np.empty(i.size, x.dtype)
    x, offsets, i, j = map(frozen, (x, x[:0] if offsets is None else offsets, i, j))
    pieces = spans(i.size, tuning.LONGEST_PAIRED // (x.shape[1] + 16))
    parallel_map(lambda piece: _paired(out[piece], x, offsets, i[piece], j[piece]), pieces, x)
    return out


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
    most_pairs = max(1, tuning.LONGEST_LINKED // (x.shape[1] + 16))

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
