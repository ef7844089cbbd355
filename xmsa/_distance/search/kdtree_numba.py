"""Building, refitting and searching a `KDTree`. A line holds one trait of the eight children of a node."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from ..._arrays.indexing import spans
from ..._runtime import thresholds
from ..._runtime.jit import borrowing, frozen, kernel
from ..._runtime.simd import (
    aligned_zeros,
    full_line,
    least,
    less,
    load_item,
    load_line,
    lowest_bit,
    maximum,
    minimum,
    store,
    store_item,
    where_less,
    without_lowest_bit,
)
from ..._runtime.threads import parallel_map
from .farthest_numba import farthest
from .kdtree import COORDINATES, DIVISOR, GROUP, RANK, SPREAD, WIDTH
from .ties import TIE_MARGIN, leading_part, tie_key

_ULP = 2.0**-52
_TINY = 2.0**-1022
_ROUNDING = 1 - 64 * _ULP  # A box's distance times this is below those of its points, however they round.
_SAMPLE = 16  # Points whose range chooses the variable to split.

for _shared in (leading_part, tie_key):
    register_jitable(forceinline=True, error_model="numpy", _nrt=False)(_shared)


@kernel
def _split(x: Any, order: Any, keys: Any, start: int, stop: int, size: int, last_size: int) -> None:
    """Halve runs of twice `size` points along their widest variable, then the halves, down to `last_size`."""
    p = x.shape[1]
    draw = 123456789
    while size >= last_size:
        middle = start + size
        while middle < stop:
            low = middle - size
            high = min(middle + size, stop)
            variable = 0
            widest = 0.0
            for k in range(p):
                lowest = highest = load_item(x, load_item(order, low) * p + k)
                for i in range(low, high, 1 + (high - low) // _SAMPLE):
                    value = load_item(x, load_item(order, i) * p + k)
                    lowest = min(lowest, value)
                    highest = max(highest, value)
                if highest - lowest > widest:
                    variable = k
                    widest = highest - lowest
            for i in range(low, high):
                store_item(keys, i, load_item(x, load_item(order, i) * p + variable))

            # Quickselect, by Lomuto's partition: it needs no branch that depends on the data.
            with_equals = False
            pivot = 0.0
            while low < middle < high:
                if not with_equals:
                    # The median of three keys. Two are random, or points along a curve would take n² steps.
                    draw = (draw * 48271) & 0x7FFFFFFF
                    a = load_item(keys, low + ((draw * (high - low)) >> 31))
                    draw = (draw * 48271) & 0x7FFFFFFF
                    b = load_item(keys, low + ((draw * (high - low)) >> 31))
                    c = load_item(keys, middle)
                    pivot = max(min(a, b), min(max(a, b), c))
                cut = low
                for line in range(low, high, WIDTH):
                    # Comparing a line at once spares each swap the wait for the last one's comparison.
                    values = load_line(keys, line)
                    below = ~less(pivot, values) if with_equals else less(values, pivot)
                    for i in range(line, min(line + WIDTH, high)):
                        key, row = load_item(keys, i), load_item(order, i)
                        store_item(keys, i, load_item(keys, cut))
                        store_item(order, i, load_item(order, cut))
                        store_item(keys, cut, key)
                        store_item(order, cut, row)
                        cut += int(np.int64(below) >> (i - line)) & 1
                if with_equals or cut <= middle:
                    with_equals = cut == low  # The pivot is the least, so its copies go next.
                    low = cut
                else:
                    high = cut
            middle += 2 * size
        size //= 2


def spatial_order(x: np.ndarray) -> np.ndarray:
    """The rows in the order of the leaves of a k-d tree."""
    x, n = frozen(x), len(x)
    order, keys = np.arange(n), np.empty(n + WIDTH)
    size = 1 << n.bit_length()
    while size >= WIDTH:
        last = size if size >= thresholds.TREE_BLOCK_POINTS else WIDTH
        runs = [(run.start, run.stop, size, last) for run in spans(n, 2 * size)]
        parallel_map(lambda run: _split(x, order, keys, *run), runs, x)
        size = last // 2
    return order


def blank_nodes(traits: int, lines: int) -> np.ndarray:
    """Room for so many lines. An odd number keeps a node's traits from contending for one set of a cache."""
    return aligned_zeros((traits, WIDTH * (lines | 1)), np.float64)


@kernel
def fit_box(nodes: Any, box: int, first: int, moved: bool) -> None:
    """Fit a `box` to its children: only their group, unless they have `moved`."""
    size = nodes.shape[1]
    p = (nodes.shape[0] - COORDINATES) // 2
    at = WIDTH * (box + 1)
    spread = load_line(nodes, SPREAD * size + at)
    absent = where_less(spread, np.inf, 0.0, np.inf)
    group = load_line(nodes, GROUP * size + at)
    lowest = least(group + absent)
    store_item(nodes, GROUP * size + box, lowest if lowest == -least(absent - group) else -1.0)
    if not moved:
        return
    store_item(nodes, SPREAD * size + box, least(spread))
    store_item(nodes, RANK * size + box, least(load_line(nodes, RANK * size + at) + absent))
    store_item(nodes, DIVISOR * size + box, max(0.0, -least(absent - load_line(nodes, DIVISOR * size + at))))
    for k in range(COORDINATES, COORDINATES + p):
        low = load_line(nodes, k * size + at)
        high = load_line(nodes, (k + p) * size + at)
        if at >= first:  # An anchor and an offset, whose sum is rounded.
            point = low + high
            error = where_less(0.0, abs(high), abs(point) * _ULP, 0.0)
            low = point - error
            high = point + error
        store_item(nodes, k * size + box, least(low + absent))
        store_item(nodes, (k + p) * size + box, -least(absent - high))


@kernel
def refit(nodes: Any, changed: Any, first: int, moved: bool) -> None:
    """Fit the box over each `changed` line, which changes the box's own line in turn."""
    for line in range(changed.size - 1, 0, -1):
        if changed[line]:
            changed[line] = False
            changed[(line - 1) // WIDTH] = True
            fit_box(nodes, line - 1, first, moved)


#: `farthest` on its own, to go on with a pair that was too much for one `search`.
resume = kernel(farthest.py_func)


@borrowing
def _line_distances(nodes: Any, sources: Any, own: int, at: int, first: int, divided: bool) -> Any:
    """From the point `own` to the line of points `at` a node, or lower bounds for a line of boxes."""
    size, stride = nodes.shape[1], sources.shape[1]
    p = (nodes.shape[0] - COORDINATES) // 2
    apart = abs(load_line(nodes, GROUP * size + at) - load_item(sources, GROUP * stride + own))
    spreads = load_line(nodes, SPREAD * size + at) + load_item(sources, SPREAD * stride + own)
    squares = where_less(0.0, apart, spreads, np.inf)
    for k in range(COORDINATES, COORDINATES + p):
        anchor, offset = load_item(sources, k * stride + own), load_item(sources, (k + p) * stride + own)
        low, high = load_line(nodes, k * size + at), load_line(nodes, (k + p) * size + at)
        if at >= first:
            gap = (low - anchor) + (high - offset)
        else:
            gap = maximum(maximum((low - anchor) - offset, offset - (high - anchor)), 0.0)
        squares = squares + gap * gap
    if divided:
        return squares / (load_line(nodes, DIVISOR * size + at) + load_item(sources, DIVISOR * stride + own))
    return squares


@kernel
def search(
    points: Any,
    nodes: Any,
    first: int,
    sources: Any,
    guests: bool,
    found: Any,
    distance: Any,
    reach: Any,
    hierarchy: Any,
    root: bool,
    divided: bool,
    terms: int,
    work: Any,
    stack: Any,
    pairs: Any,
    bounds: Any,
    settled: Any,
) -> tuple[int, int, int, float]:
    """Search from each point's own line upwards, and down into the boxes in reach, the nearest first.

    Returns the number of `points` done, once about so many `terms` are spent. If the next needs its distance
    to another point `settled`, also that point (or else -1), and where `farthest` has stopped.
    """
    size, length = nodes.shape[1], found.shape[1]
    keys = stack.size  # Places in `work`.
    ranks = keys + length
    line = ranks + length
    spent = 0
    for done in range(points.size):
        if spent > terms:
            return done, -1, 0, 0.0
        point = load_item(points, done)
        own = point if guests else first + point
        row = point * length
        group = point if guests else int(load_item(nodes, GROUP * size + own))
        limit = load_item(reach, group) * TIE_MARGIN
        if load_item(distance, row) > limit:
            continue
        limit = (limit * limit if root else limit) + _TINY  # What is not below it cannot even tie.
        tied = np.inf  # What is below this cannot tie with the last of a full list.
        passed = full_line(nodes, np.inf)
        listed = height = 0
        at = top = 0 if guests else own - own % WIDTH
        wanted = np.uint64(2**WIDTH - 1)
        while at >= 0:
            spent += WIDTH
            values = _line_distances(nodes, sources, own, at, first, divided)
            passed = minimum(passed, where_less(values, limit, np.inf, values))
            if hierarchy is None and at >= first and length == 1:
                limit = min(limit, least(values) * TIE_MARGIN**2 + _TINY)
            hits = less(values, limit) & wanted
            store(work, line, values)
            bottom = height
            while hits:
                lane = lowest_bit(hits)
                hits = without_lowest_bit(hits)
                value = load_item(work, line + lane)
                i = height
                while i > bottom and load_item(work, i - 1) < value:
                    store_item(work, i, load_item(work, i - 1))
                    store_item(stack, i, load_item(stack, i - 1))
                    i -= 1
                store_item(work, i, value)
                store_item(stack, i, at + lane)
                height += 1

            at = -1
            wanted = np.uint64(2**WIDTH - 1)
            while height and at < 0:
                height -= 1
                node, value = load_item(stack, height), load_item(work, height)
                if value >= limit:
                    continue
                rank = load_item(nodes, RANK * size + node)
                if value >= tied and rank > load_item(work, ranks + length - 1):
                    bound = (np.sqrt(value) if root else value) * _ROUNDING
                    if tie_key(bound) >= load_item(work, keys + length - 1):
                        continue
                if node < first:
                    at = WIDTH * (node + 1)
                    continue
                other = node - first
                if hierarchy is not None:
                    value = -1.0
                    for i in range(settled.shape[0] if done == 0 else 0):
                        value = settled[i, 1] if settled[i, 0] == other else value
                    if value < 0:
                        store_item(pairs, 0, load_item(hierarchy.node, point))
                        store_item(pairs, 1, load_item(hierarchy.node, other))
                        store_item(bounds, 0, np.inf)
                        left, value, unspent = farthest(
                            hierarchy, pairs, bounds, np.int64(1), 0.0, limit, terms
                        )
                        if left:
                            return done, other, left, value
                        spent += terms - unspent
                    if value >= limit:
                        passed = minimum(passed, value)
                        continue
                square = value
                value = np.sqrt(value) if root else value
                key = tie_key(value)
                i = listed
                while i > 0:
                    before = load_item(work, keys + i - 1)
                    if before < key or (before == key and load_item(work, ranks + i - 1) < rank):
                        break
                    if i < length:
                        store_item(work, keys + i, before)
                        store_item(work, ranks + i, load_item(work, ranks + i - 1))
                        store_item(found, row + i, load_item(found, row + i - 1))
                        store_item(distance, row + i, load_item(distance, row + i - 1))
                    i -= 1
                if i < length:
                    store_item(work, keys + i, key)
                    store_item(work, ranks + i, rank)
                    store_item(found, row + i, other)
                    store_item(distance, row + i, value)
                    listed = min(listed + 1, length)
                if listed == length and i < length:
                    if i < length - 1:
                        last = load_item(distance, row + length - 1)
                        square = last * last if root else last
                    limit = square * TIE_MARGIN + _TINY
                    tied = square * (1 / TIE_MARGIN)
            if at < 0 and top:
                parent = top // WIDTH - 1
                at = top = parent - parent % WIDTH
                wanted ^= np.uint64(1 << (parent - top))

        if listed < length:
            floor = least(passed) * _ROUNDING
            for i in range(row + listed, row + length):
                store_item(found, i, point)
                store_item(distance, i, np.sqrt(floor) if root else floor)
        elif load_item(distance, row + length - 1) < load_item(reach, group):
            # Another thread may overwrite this, but only with a reach that is large enough too.
            store_item(reach, group, load_item(distance, row + length - 1))
    return points.size, -1, 0, 0.0
