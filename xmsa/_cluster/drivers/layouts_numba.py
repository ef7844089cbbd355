"""The layouts, compiled.

Clusters keep their slots, but the live ones are held in the first positions: when one goes, the last takes
its place.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable

from ..._arrays.indexing import spans
from ..._distance.pairwise_numba import pack, squared_gap
from ..._distance.search.precision import ErrorBound, resolving_quantizer, slack, widened
from ..._distance.search.ties import TIE_MARGIN, leading_part, preferred, tie_key
from ..._runtime.jit import borrowing, frozen, kernel
from ..._runtime.simd import (
    aligned_zeros,
    fma,
    full_strip,
    lanes,
    lanes_of,
    least,
    less,
    load_item,
    load_strip,
    lowest_bit,
    minimum,
    prefetch,
    store,
    where_less,
    without_lowest_bit,
)
from ..._runtime.threads import parallel_map
from ..lance_williams import Rule, combined, divisor, larger, pooled_spread, shares, updated

WIDTH = lanes(np.float64)
_INLINED = {"forceinline": True, "error_model": "numpy", "_nrt": False}
_PREFETCHED_MERGES = 64  # A longer replay jumps about enough to repay reading the row in order first.
_PACKED_VALUES = 2**13

overload(larger, jit_options=_INLINED, strict=False)(lambda a, b: lambda a, b: max(a, b))
_LANCE_WILLIAMS = shares, divisor, combined, updated, pooled_spread
for _shared in (*_LANCE_WILLIAMS, leading_part, tie_key, preferred, slack, widened):
    register_jitable(**_INLINED)(_shared)


class ActiveSet(NamedTuple):
    rule: Rule
    live: Any  # The number of live clusters, in an array of one.
    slot: Any  # By position.
    position: Any  # By slot.
    size: Any  # By slot.
    divisor: Any  # By position.
    age: Any  # By position: how many clusters were live when each was made.


class CentroidLayout(NamedTuple):
    active: ActiveSet
    anchors: Any  # These three are by slot.
    offsets: Any
    spread: Any
    panels: Any  # The centroids in low precision, less `centre` and times `scale`, by position.
    traits: Any  # Spreads (infinite past the live ones) and divisors, likewise.
    centre: Any
    scale: float
    error: ErrorBound
    buffer: Any  # For one search: its distances, and then its own centroid.


class MatrixLayout(NamedTuple):
    """Writing a column would miss the cache in every row. So a row replays the merges when next needed."""

    active: ActiveSet
    rows: Any  # Columns by position.
    row_of: Any  # By slot.
    current: Any  # How many merges each row has seen.
    moves: Any  # The two positions of each merge.
    terms: Any  # Its two shares, and the distance between them.


@borrowing
def _retire(active: ActiveSet, a: int, b: int) -> None:
    """Count `b` to `a`, and give its position to the last cluster."""
    active.size[a] += active.size[b]
    active.divisor[active.position[a]] = divisor(active.rule, active.size[a])
    last = active.live[0] = active.live[0] - 1
    if not active.rule.reducible:
        active.age[active.position[a]] = last
    vacant = active.position[b]
    active.slot[vacant] = active.slot[last]
    active.divisor[vacant] = active.divisor[last]
    active.age[vacant] = active.age[last]
    active.position[active.slot[last]] = vacant


def _closest_centroid(layout: CentroidLayout, i: int) -> Any:
    """Screens in low precision. All that come close are measured again, from their anchors and offsets."""
    active, anchors, offsets, spread, panels, traits, _, _, error, buffer = layout
    p, width = panels.shape[1], lanes_of(panels)
    home = active.position[i]
    own_spread, own_divisor = traits[0, home], traits[1, home]
    end = (active.live[0] + width - 1) // width * width
    squared_norm = 0.0
    for k in range(p):
        buffer[end + k] = panels[home // width, k, home % width]
        squared_norm += buffer[end + k] ** 2
    lowest = full_strip(buffer, np.inf)
    for at in range(0, end, width):
        values = load_strip(traits, at) + own_spread
        for k in range(p):
            gap = load_strip(panels, at * p + k * width) - load_item(buffer, end + k)
            values = fma(gap, gap, values)
        if active.rule.ward:
            values /= load_strip(traits, traits.shape[1] + at) + own_divisor
        values = where_less(load_strip(active.age, at), active.age[home], np.inf, values)
        store(buffer, at, values)
        if at <= home < at + width:
            buffer[home] = np.inf
            values = load_strip(buffer, at)
        lowest = minimum(lowest, values)
    margin = slack(error, np.sqrt(squared_norm), own_divisor)
    true_least = widened(error, np.sqrt(least(lowest)), margin)
    limit = widened(error, true_least * TIE_MARGIN, margin) ** 2
    best = (np.inf, i, np.inf)
    for at in range(0, end, width):
        hits = less(load_strip(buffer, at), limit)
        while hits:
            position = at + lowest_bit(hits)
            hits = without_lowest_bit(hits)
            j = active.slot[position]
            distance = squared_gap(anchors, offsets, i, j) + (spread[i] + spread[j])
            best = preferred(best, j, distance / (active.divisor[home] + active.divisor[position]))
    return best


def _join_centroids(layout: CentroidLayout, a: int, b: int) -> None:
    active, anchors, offsets, spread, panels, traits, centre, scale, _, _ = layout
    share_a, share_b = shares(active.rule, active.size[a], active.size[b])
    home, vacant = active.position[a], active.position[b]
    last = active.live[0] - 1
    if not active.rule.geometric:
        spread[a] = pooled_spread(spread[a], spread[b], share_a, share_b, squared_gap(anchors, offsets, a, b))
    width = lanes_of(panels)
    for k in range(anchors.shape[1]):
        offsets[a, k] += share_b * ((anchors[b, k] - anchors[a, k]) + (offsets[b, k] - offsets[a, k]))
        panels[home // width, k, home % width] = ((anchors[a, k] - centre[k]) + offsets[a, k]) * scale
        panels[vacant // width, k, vacant % width] = panels[last // width, k, last % width]
    traits[0, home] = spread[a] * scale**2
    traits[0, vacant] = traits[0, last]
    traits[0, last] = np.inf
    _retire(active, a, b)
    traits[1, home], traits[1, vacant] = active.divisor[home], active.divisor[vacant]


@borrowing
def _replay(layout: MatrixLayout, i: int) -> None:
    """Bring the row of `i` up to date."""
    active, rows, row_of, current, moves, terms = layout
    row = rows[row_of[i]]
    merges = row.size - active.live[0]
    if merges - current[i] > _PREFETCHED_MERGES:
        for j in range(0, row.size - current[i], 8):
            prefetch(row, j)
    for t in range(current[i], merges):
        step = np.uint64(t)  # An unsigned index needs no test for a negative one.
        a, b = moves[step, 0], moves[step, 1]
        row[a] = updated(active.rule, row[a], row[b], terms[step, 0], terms[step, 1], terms[step, 2])
        row[b] = row[np.uint64(row.size - 1 - t)]
    current[i] = merges


def _closest_in_matrix(layout: MatrixLayout, i: int) -> Any:
    _replay(layout, i)
    row = layout.rows[layout.row_of[i]]
    rule, live, slot, position, _, divisors, age = layout.active
    own_divisor, own_age = divisors[position[i]], age[position[i]]
    whole = live[0] - live[0] % WIDTH
    row[position[i]] = np.inf
    lowest = full_strip(row, np.inf)
    for at in range(0, whole, WIDTH):
        values = where_less(load_strip(age, at), own_age, np.inf, load_strip(row, at))
        lowest = minimum(lowest, values / (load_strip(divisors, at) + own_divisor) if rule.ward else values)
    limit = least(lowest) * TIE_MARGIN + 1e-300
    best = (np.inf, i, np.inf)
    for j in range(whole, live[0]):
        if row[j] < limit * (divisors[j] + own_divisor) and age[j] >= own_age:
            best = preferred(best, slot[j], row[j] / (divisors[j] + own_divisor))
    for at in range(0, whole, WIDTH):
        hits = less(load_strip(row, at), (load_strip(divisors, at) + own_divisor) * limit)
        while hits:
            j = at + lowest_bit(hits)
            hits = without_lowest_bit(hits)
            if age[j] >= own_age:
                best = preferred(best, slot[j], row[j] / (divisors[j] + own_divisor))
    return best


def _join_rows(layout: MatrixLayout, a: int, b: int) -> None:
    _replay(layout, a)
    _replay(layout, b)
    active, rows, row_of, _, moves, terms = layout
    first, second = rows[row_of[a]], rows[row_of[b]]
    share_a, share_b = shares(active.rule, active.size[a], active.size[b])
    a_to_b = first[active.position[b]]
    for j in range(active.live[0]):
        first[j] = updated(active.rule, first[j], second[j], share_a, share_b, a_to_b)
    t = first.size - active.live[0]
    moves[t, 0], moves[t, 1] = active.position[a], active.position[b]
    terms[t, 0], terms[t, 1], terms[t, 2] = share_a, share_b, a_to_b
    _retire(active, a, b)


#: The `closest` and the `join` of each kind of layout.
LAYOUTS: dict[type, tuple[Any, Any]] = {
    MatrixLayout: (_closest_in_matrix, _join_rows),
    CentroidLayout: (_closest_centroid, _join_centroids),
}


@overload_method(types.BaseNamedTuple, "closest", jit_options=_INLINED, strict=False)
def _closest(layout: Any, i: Any) -> Any:
    return LAYOUTS[layout.instance_class][0]


@overload_method(types.BaseNamedTuple, "join", jit_options=_INLINED, strict=False)
def _join(layout: Any, a: Any, b: Any) -> Any:
    return LAYOUTS[layout.instance_class][1]


def _all_active(rule: Rule, size: np.ndarray, dtype: Any) -> ActiveSet:
    """The ages have the `dtype` of the distances that are scanned, and fill whole strips."""
    m = size.size
    age = np.full(m + lanes(dtype), m, dtype)
    return ActiveSet(rule, np.array([m]), np.arange(m), np.arange(m), size, divisor(rule, size), age)


def centroid_layout(rule: Rule, size: Any, anchors: Any, offsets: Any, spread: Any) -> CentroidLayout:
    m, p = anchors.shape
    centre, scale, dtype = quantizer = resolving_quantizer(anchors, offsets)
    width = lanes(dtype)
    panels = aligned_zeros((-(-m // width), p, width), dtype)
    for part in spans(len(panels), _PACKED_VALUES // (width * p)):
        rows = slice(part.start * width, part.stop * width)
        panels[part] = pack(quantizer.encode(anchors[rows], offsets[rows]))
    traits = aligned_zeros((2, len(panels) * width), dtype)
    traits[0], traits[1] = np.inf, 0.5
    traits[:, :m] = spread * scale**2, divisor(rule, size)
    screen = panels, traits, centre, scale, quantizer.error_bound(), np.empty(traits.shape[1] + p, dtype)
    return CentroidLayout(_all_active(rule, size, dtype), frozen(anchors), offsets, spread, *screen)


def matrix_layout(rule: Rule, size: Any, rows: Any, slots: Any) -> MatrixLayout:
    m = len(size)
    row_of = np.zeros(m, np.int64)
    row_of[slots] = np.arange(len(slots))
    history = np.zeros(m, np.int64), np.empty((m, 2), np.uint32), np.empty((m, 3))
    return MatrixLayout(_all_active(rule, size, rows.dtype), rows, row_of, *history)


@kernel
def _survey(layout: Any, first: int, last: int, partner: Any, gap: Any) -> None:
    for i in range(first, last):
        _, partner[i], gap[i] = layout.closest(i)


def survey(layout: Any, step: int) -> tuple[Any, Any]:
    """The nearest cluster to each and its distance, on all threads, `step` clusters in a call."""
    m = layout.active.size.size
    partner, gap = np.empty(m, np.int64), np.empty(m)

    def search(part: slice) -> None:
        own = layout._replace(buffer=layout.buffer.copy()) if isinstance(layout, CentroidLayout) else layout
        _survey(own, part.start, part.stop, partner, gap)

    parallel_map(search, spans(m, step), gap)
    return partner, gap


@functools.cache
def compiled(function: Callable[..., Any]) -> Any:
    """Plain Python that calls the layouts' methods, compiled."""
    return kernel(function, uses=__name__)
