"""The screen's search: differences of rounded points, skipping boxes that are too far away to matter."""

from typing import Any

import numpy as np

from ..._arrays.indexing import inverse_permutation, spans
from ..._runtime import thresholds
from ..._runtime.jit import borrowing, frozen, kernel
from ..._runtime.simd import (
    aligned_zeros,
    fma,
    full_strip,
    lanes,
    lanes_of,
    least,
    less,
    load_strip,
    lowest_bit,
    maximum,
    store,
    where_less,
    without_lowest_bit,
)
from ..._runtime.threads import parallel_map
from ..groups_numba import insert
from ..pairwise_numba import four_squares
from .screen import Query

BRANCH = 32  # Panels in an outer box.
_MIXED = -1.0
_NO_CUTOFF = float(np.finfo(np.float32).max)
# What is known of each point, in the rows of a `traits` array.
GROUP, SPREAD, DIVISOR, LIMIT = range(4)


@borrowing
def _widest_variable(points: Any, order: Any, low: int, high: int, sums: Any) -> int:
    sums[:] = 0
    sample = range(low, high, 1 + (high - low) // 48)
    for i in sample:
        for k in range(points.shape[1]):
            gap = points[order[i], k] - points[order[low], k]
            sums[0, k] += gap
            sums[1, k] += gap * gap
    widest = 0
    for k in range(points.shape[1]):
        sums[1, k] -= sums[0, k] * sums[0, k] / len(sample)
        if sums[1, k] > sums[1, widest]:
            widest = k
    return widest


@borrowing
def _partition(keys: Any, order: Any, low: int, high: int, middle: int) -> None:
    """Hoare's selection: afterwards no key before `middle` exceeds one from `middle` on."""
    while low < high:
        pivot = keys[middle]
        i, j = low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high


@kernel
def _order(points: Any, order: Any, keys: Any, sums: Any, size: int) -> None:
    while size >= lanes_of(points):
        for low in range(0, order.size - size, 2 * size):
            high = min(low + 2 * size, order.size)
            k = _widest_variable(points, order, low, high, sums)
            for i in range(low, high):
                keys[i] = points[order[i], k]
            _partition(keys, order, low, high - 1, low + size)
        size //= 2


def spatial_order(points: np.ndarray) -> np.ndarray:
    """The rows in the order of the leaves of a k-d tree, each leaf a panel."""
    n, p = points.shape
    order = np.arange(n)
    _order(frozen(points), order, np.empty(n, points.dtype), np.empty((2, p)), 1 << n.bit_length())
    return order


@borrowing
def _enclose(boxes: Any, box: int, inner: Any, first: int, last: int) -> None:
    """A box is its lows, its highs, the one group of all its points (or none), and their largest divisor."""
    p = boxes.shape[1] // 2 - 1
    for k in range(2 * p + 2):
        boxes[box, k] = inner[first, k]
    for other in range(first + 1, last):
        for k in range(p):
            boxes[box, k] = min(boxes[box, k], inner[other, k])
            boxes[box, p + k] = max(boxes[box, p + k], inner[other, p + k])
        if inner[other, 2 * p] != boxes[box, 2 * p]:
            boxes[box, 2 * p] = _MIXED
        boxes[box, 2 * p + 1] = max(boxes[box, 2 * p + 1], inner[other, 2 * p + 1])


@kernel
def _pack(points: Any, slots: Any, packed: Any, first: int, last: int) -> None:
    panels, traits, boxes, outer = packed
    p = points.shape[1]
    size = traits.shape[1]
    width = lanes_of(points)
    for branch in range(first, last):
        end = min((branch + 1) * BRANCH, len(panels))
        for panel in range(branch * BRANCH, end):
            for lane in range(width):
                row = points[slots[panel * width + lane]]
                target = panels[panel]
                for k in range(p):
                    target[k, lane] = row[k]
            for k in range(p):
                values = load_strip(panels, (panel * p + k) * width)
                boxes[panel, k], boxes[panel, p + k] = least(values), -least(0.0 - values)
            groups = load_strip(traits, GROUP * size + panel * width)
            boxes[panel, 2 * p] = least(groups) if least(groups) == -least(0.0 - groups) else _MIXED
            boxes[panel, 2 * p + 1] = -least(0.0 - load_strip(traits, DIVISOR * size + panel * width))
        _enclose(outer, branch, boxes, branch * BRANCH, end)


@borrowing
def _in_reach(batch: Any, mine: Any, boxes: Any, box: int) -> Any:
    """A bit for each row of the batch whose list a point in the box might enter."""
    p, width = batch.shape[0], lanes_of(batch)
    bound = load_strip(mine, SPREAD * width)
    for k in range(p):
        values = load_strip(batch, k * width)
        gap = maximum(maximum(boxes[box, k] - values, values - boxes[box, p + k]), 0.0)
        bound = fma(gap, gap, bound)
    limit = load_strip(mine, LIMIT * width) * (load_strip(mine, DIVISOR * width) + boxes[box, 2 * p + 1])
    return less(bound, limit) & less(0.0, abs(load_strip(mine, GROUP * width) - boxes[box, 2 * p]))


@borrowing
def _offer(
    squares: Any, lane: int, at: int, traits: Any, mine: Any, found: Any, values: Any, spare: Any
) -> None:
    """Enter the points of a panel, `at` a position, in the list of one row of the batch."""
    size = traits.shape[1]
    last = values.shape[1] - 1
    squares += load_strip(traits, SPREAD * size + at) + mine[SPREAD, lane]
    divisors = load_strip(traits, DIVISOR * size + at) + mine[DIVISOR, lane]
    if less(squares, divisors * mine[LIMIT, lane]):
        apart = abs(load_strip(traits, GROUP * size + at) - mine[GROUP, lane])
        distances = where_less(0.0, apart, squares / divisors, np.inf)
        store(spare, 0, distances)
        hits = less(distances, values[lane, last])
        while hits:
            j = lowest_bit(hits)
            insert(found, values, lane, at + j, spare[j])
            hits = without_lowest_bit(hits) & less(distances, values[lane, last])
        mine[LIMIT, lane] = values[lane, last]


@borrowing
def _next_lane(wanted: Any, otherwise: int) -> tuple[int, Any]:
    """The lowest of the `wanted` bits if there is one, and the rest."""
    return lowest_bit(wanted) if wanted else otherwise, without_lowest_bit(wanted)


@kernel
def _search(points: Any, rows: Any, homes: Any, packed: Any, found: Any, values: Any, scratch: Any) -> None:
    """Searches for a batch of as many rows at a time as a panel has points."""
    panels, traits, boxes, outer = packed
    p = points.shape[1]
    branches = len(outer)
    width = lanes_of(points)
    batch, mine, spare, at_home = scratch
    for start in range(0, rows.size, width):
        count = min(width, rows.size - start)
        row, home = rows[start : start + count], homes[start : start + count]
        listed, best = found[start : start + count], values[start : start + count]
        store(mine, LIMIT * width, full_strip(mine, 0))
        reach = widest = 0.0
        for lane in range(count):
            for k in range(p):
                batch[k, lane] = points[row[lane], k]
            for trait in range(LIMIT):
                mine[trait, lane] = traits[trait, home[lane]]
            mine[LIMIT, lane] = best[lane, 0]
            reach = max(reach, best[lane, 0])
            widest = max(widest, mine[DIVISOR, lane])
            at_home[home[lane] // width] |= np.uint64(1) << np.uint64(lane)
        reach = reach if reach < _NO_CUTOFF else np.inf
        # Each row's own panel comes first, then the others outwards, so that the limits fall early.
        middle = home[count // 2] // (width * BRANCH)
        step = -count
        panel = end = 0
        while step < 2 * branches or panel < end:
            if step < 0:
                visited = home[step + count] // width
                step += 1
                if step < 0 and home[step + count] // width == visited:
                    continue
                wanted = at_home[visited] & _in_reach(batch, mine, boxes, visited)
            elif panel < end:
                visited = panel ^ (home[count // 2] // width % BRANCH)
                panel += 1
                if visited >= len(panels):
                    continue
                wanted = ~at_home[visited] & _in_reach(batch, mine, boxes, visited)
            else:
                branch = middle + (step // 2 if step % 2 == 0 else -(step + 1) // 2)
                step += 1
                if 0 <= branch < branches and _in_reach(batch, mine, outer, branch):
                    panel, end = branch * BRANCH, (branch + 1) * BRANCH
                continue
            enough = 1.001 * reach * (widest + boxes[visited, 2 * p + 1])
            while wanted:
                i, wanted = _next_lane(wanted, 0)
                j, wanted = _next_lane(wanted, i)
                k, wanted = _next_lane(wanted, j)
                m, wanted = _next_lane(wanted, k)
                at = visited * width
                four = row[i], row[j], row[k], row[m]
                a, b, c, d = four_squares(points, four, panels, at * p, width, enough)
                _offer(a, i, at, traits, mine, listed, best, spare)
                if j != i:
                    _offer(b, j, at, traits, mine, listed, best, spare)
                if k != j:
                    _offer(c, k, at, traits, mine, listed, best, spare)
                if m != k:
                    _offer(d, m, at, traits, mine, listed, best, spare)
        for lane in range(count):
            at_home[home[lane] // width] = 0


def search(points: Any, order: Any, query: Query, cutoff: Any) -> tuple[Any, Any]:
    """The nearest points to each row, up to its `cutoff`, and a floor under the others."""
    n, p = points.shape
    points = frozen(points)
    dtype, width = points.dtype, lanes(points.dtype)
    position: Any = np.full(n, -1)
    position[query.among] = 0
    slots = order[position[order] == 0]
    m = slots.size
    count = -(-m // width)
    position[slots] = np.arange(m)
    slots = np.concatenate([slots, np.full(count * width - m, slots[-1])])
    traits = aligned_zeros((3, slots.size), dtype)
    traits[:] = query.group[slots], query.spread[slots], query.divisor[slots]
    traits[SPREAD, m:] = np.inf
    panels = aligned_zeros((count, p, width), dtype)
    boxes, outer = (np.empty((size, 2 * p + 2), dtype) for size in (count, -(-count // BRANCH)))
    packed = panels, traits, boxes, outer
    branches = spans(len(outer), 1 + 64 // p)
    parallel_map(lambda part: _pack(points, slots, packed, part.start, part.stop), branches, points)

    homes = position[query.rows]
    by_home = homes.argsort()
    rows, homes = query.rows[by_home], homes[by_home]
    found = np.full((rows.size, query.length), -1)
    values = np.empty(found.shape, dtype)
    values[...] = np.minimum(cutoff[by_home], _NO_CUTOFF)[:, None]
    wanted = max(
        rows.size // (8 * width), thresholds.LEAST_SCREEN_TERMS // (m * p)
    )  # Several for each thread.
    batches = max(1, min(wanted, thresholds.MOST_SCREEN_TERMS // (m * p)))

    def search_part(part: slice) -> None:
        batch, mine, spare = (np.zeros(shape, dtype) for shape in ((p, width), (4, width), width))
        scratch = batch, mine, spare, np.zeros(count, np.uint64)
        _search(points, rows[part], homes[part], packed, found[part], values[part], scratch)

    parallel_map(search_part, spans(rows.size, batches * width), points)
    back = inverse_permutation(by_home)
    bound = values[back, -1]
    bound[bound == _NO_CUTOFF] = np.inf
    return np.append(slots, -1)[found.take(back, 0)], bound
