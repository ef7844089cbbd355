"""Clusters laid out for compiled code that merges one pair at a time.

Both layouts have the methods ``closest(i)`` and ``join(a, b, distance)``. Clusters keep their slots, but the
live ones are held in the first positions: when one goes, the last takes its place. Under a rule that is not
reducible, `closest` leaves out the clusters that are younger than `i`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method

from ..._arrays.indexing import spans
from ..._distance.paired_numba import squared_gap
from ..._distance.panels_numba import pack
from ..._distance.search.framing import UNDERFLOW, resolving_frame
from ..._distance.search.ties import rounded_number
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

WIDTH = lanes(np.float64)
_rounded = borrowing(rounded_number)
_MARGIN = 1 + 2.0**-30  # Wide enough for all that tie with the least distance.


class Roster(NamedTuple):
    live: Any  # The number of live clusters, in an array of one.
    slot: Any  # By position.
    position: Any  # By slot.
    size: Any  # By slot.
    half: Any  # By position.
    age: Any  # By position: how many clusters were live when each was made.
    ward: bool
    by_size: bool
    reducible: bool


class CentroidLayout(NamedTuple):
    roster: Roster
    anchors: Any  # These three are by slot.
    offsets: Any
    spread: Any
    panels: Any  # The centroids in low precision, less `centre` and times `scale`, by position.
    traits: Any  # Spreads (infinite past the live ones) and halves, likewise.
    centre: Any
    scale: float
    eps: float  # Of the panels.
    underflow: float
    spreads: bool


class MatrixLayout(NamedTuple):
    """Writing a column would miss the cache in every row. So merges are logged, and a row replays the log
    when it is next needed."""

    roster: Roster
    rows: Any  # Columns by position.
    row_of: Any  # By slot. Only the clusters that have a row may search or merge.
    current: Any  # How many merges each row has seen.
    moves: Any  # The two positions of each merge.
    blends: Any  # Its two weights, and what is taken off.
    farthest: bool
    shrinks: bool


@borrowing
def _shares(roster: Roster, a: int, b: int) -> tuple[float, float]:
    total = roster.size[a] + roster.size[b]
    return (roster.size[a] / total, roster.size[b] / total) if roster.by_size else (0.5, 0.5)


@borrowing
def _strike(roster: Roster, a: int, b: int) -> None:
    """Count `b` to `a`, and give its position to the last cluster."""
    roster.size[a] += roster.size[b]
    if roster.ward:
        roster.half[roster.position[a]] = 0.5 / roster.size[a]
    roster.live[0] -= 1
    if not roster.reducible:
        roster.age[roster.position[a]] = roster.live[0]
    last, vacant = roster.live[0], roster.position[b]
    roster.slot[vacant], roster.half[vacant] = roster.slot[last], roster.half[last]
    roster.age[vacant] = roster.age[last]
    roster.position[roster.slot[last]] = vacant


@borrowing
def _preferred(best: Any, slot: int, distance: float) -> Any:
    """The tie rule: `best` or the newcomer, as a rounded distance, a slot and a distance."""
    key = _rounded(distance)
    return (key, slot, distance) if key < best[0] or (key == best[0] and slot < best[1]) else best


@borrowing
def _closest_centroid(layout: CentroidLayout, i: int, buffer: Any) -> Any:
    """Screens in low precision. All that come close are measured again, from their anchors and offsets."""
    roster, panels, traits, spread = layout.roster, layout.panels, layout.traits, layout.spread
    p, home, size, ward = panels.shape[1], roster.position[i], traits.shape[1], roster.ward
    width = lanes_of(panels)
    end = (roster.live[0] + width - 1) // width * width
    norm, own_spread, own_half = 0.0, traits[0, home], traits[1, home]
    for k in range(p):
        buffer[end + k] = panels[home // width, k, home % width]
        norm += buffer[end + k] ** 2
    home_strip = home - home % width
    lowest = full_strip(buffer, np.inf)
    for at in range(0, end, width):
        values = load_strip(traits, at) + own_spread
        for k in range(p):
            gap = load_strip(panels, at * p + k * width) - load_item(buffer, end + k)
            values = fma(gap, gap, values)
        if ward:
            values /= load_strip(traits, size + at) + own_half
        values = where_less(load_strip(roster.age, at), roster.age[home], np.inf, values)
        store(buffer, at, values)
        if at == home_strip:
            buffer[home] = np.inf
            values = load_strip(buffer, at)
        lowest = minimum(lowest, values)
    slack = (4 * layout.eps * np.sqrt(norm) + layout.underflow) / np.sqrt(own_half)
    limit = ((np.sqrt(least(lowest)) + slack) * (_MARGIN + (p + 16) * layout.eps)) ** 2
    best = (np.inf, i, np.inf)
    for at in range(0, end, width):
        hits = less(load_strip(buffer, at), limit)
        while hits:
            position, hits = at + lowest_bit(hits), without_lowest_bit(hits)
            j = roster.slot[position]
            square = squared_gap(layout.anchors, layout.offsets, i, j) + (spread[i] + spread[j])
            best = _preferred(best, j, square / (roster.half[home] + roster.half[position]))
    return best


@borrowing
def _join_centroids(layout: CentroidLayout, a: int, b: int, distance: float) -> None:
    roster, panels, traits, spread = layout.roster, layout.panels, layout.traits, layout.spread
    anchors, offsets, (share_a, share_b) = layout.anchors, layout.offsets, _shares(roster, a, b)
    home, vacant, last = roster.position[a], roster.position[b], roster.live[0] - 1
    if layout.spreads:
        between = share_a * share_b * squared_gap(anchors, offsets, a, b)
        spread[a] = share_a * spread[a] + share_b * spread[b] + between
    width = lanes_of(panels)
    for k in range(anchors.shape[1]):
        offsets[a, k] += share_b * ((anchors[b, k] - anchors[a, k]) + (offsets[b, k] - offsets[a, k]))
        centred = (anchors[a, k] - layout.centre[k]) + offsets[a, k]
        panels[home // width, k, home % width] = centred * layout.scale
        panels[vacant // width, k, vacant % width] = panels[last // width, k, last % width]
    traits[0, home] = spread[a] * layout.scale**2
    traits[0, vacant] = traits[0, last]
    traits[0, last] = np.inf
    _strike(roster, a, b)
    traits[1, home], traits[1, vacant] = roster.half[home], roster.half[vacant]


@borrowing
def _update_row(layout: MatrixLayout, i: int) -> None:
    row, moves, blends, farthest = layout.rows[layout.row_of[i]], layout.moves, layout.blends, layout.farthest
    merges = row.size - layout.roster.live[0]
    if merges - layout.current[i] > 64:  # Read in order first: the replay jumps about.
        for j in range(0, row.size - layout.current[i], 8):
            prefetch(row, j)
    for t in range(layout.current[i], merges):
        step = np.uint64(t)
        a, b = moves[step, 0], moves[step, 1]
        if farthest:
            row[a] = max(row[a], row[b])
        else:
            row[a] = blends[step, 0] * row[a] + blends[step, 1] * row[b] - blends[step, 2]
        row[b] = row[np.uint64(row.size - 1 - t)]
    layout.current[i] = merges


@borrowing
def _closest_in_matrix(layout: MatrixLayout, i: int) -> Any:
    _update_row(layout, i)
    roster, row = layout.roster, layout.rows[layout.row_of[i]]
    half, live, ward = roster.half, roster.live[0], roster.ward
    own_half, whole = half[roster.position[i]], live - live % WIDTH
    row[roster.position[i]] = np.inf
    age, own_age = roster.age, roster.age[roster.position[i]]
    lowest = full_strip(row, np.inf)
    for at in range(0, whole, WIDTH):
        values = where_less(load_strip(age, at), own_age, np.inf, load_strip(row, at))
        lowest = minimum(lowest, values / (load_strip(half, at) + own_half) if ward else values)
    best, limit = (np.inf, i, np.inf), least(lowest) * _MARGIN + 1e-300
    for j in range(whole, live):
        if row[j] < limit * (half[j] + own_half) and age[j] >= own_age:
            best = _preferred(best, roster.slot[j], row[j] / (half[j] + own_half))
    for at in range(0, whole, WIDTH):
        hits = less(load_strip(row, at), (load_strip(half, at) + own_half) * limit)
        while hits:
            j, hits = at + lowest_bit(hits), without_lowest_bit(hits)
            if age[j] >= own_age:
                best = _preferred(best, roster.slot[j], row[j] / (half[j] + own_half))
    return best


@borrowing
def _join_rows(layout: MatrixLayout, a: int, b: int, distance: float) -> None:
    _update_row(layout, a)
    _update_row(layout, b)
    roster, first, second = layout.roster, layout.rows[layout.row_of[a]], layout.rows[layout.row_of[b]]
    home, vacant, live = roster.position[a], roster.position[b], roster.live[0]
    share_a, share_b = _shares(roster, a, b)
    shrink = share_a * share_b * first[vacant] if layout.shrinks else 0.0
    if layout.farthest:
        for j in range(live):
            first[j] = max(first[j], second[j])
    else:
        for j in range(live):
            first[j] = share_a * first[j] + share_b * second[j] - shrink
    t = first.size - live
    layout.moves[t, 0], layout.moves[t, 1] = home, vacant
    layout.blends[t, 0], layout.blends[t, 1], layout.blends[t, 2] = share_a, share_b, shrink
    _strike(roster, a, b)


@overload_method(types.BaseNamedTuple, "closest")
def _closest(layout: Any, i: Any) -> Any:
    def by_centroids(layout: Any, i: Any) -> Any:
        return _closest_centroid(
            layout, i, np.empty(layout.traits.shape[1] + layout.centre.size, layout.traits.dtype)
        )

    def in_matrix(layout: Any, i: Any) -> Any:
        return _closest_in_matrix(layout, i)

    return by_centroids if layout.instance_class is CentroidLayout else in_matrix


@overload_method(types.BaseNamedTuple, "join")
def _join(layout: Any, a: Any, b: Any, distance: Any) -> Any:
    chosen = _join_centroids if layout.instance_class is CentroidLayout else _join_rows

    def join(layout: Any, a: Any, b: Any, distance: Any) -> Any:
        chosen(layout, a, b, distance)

    return join


def _roster(size: np.ndarray, rule: Any, dtype: Any) -> Roster:
    """The ages have the `dtype` of the distances that are scanned, and fill whole strips."""
    m = size.size
    clusters = np.arange(m), np.arange(m), size, rule.half(size), np.full(m + lanes(dtype), m, dtype)
    return Roster(np.array([m]), *clusters, rule.ward, rule.by_size, rule.reducible)


def centroid_layout(anchors: Any, offsets: Any, spread: Any, size: Any, rule: Any) -> Any:
    (m, p), frame = anchors.shape, resolving_frame(anchors, offsets)
    width, precision = lanes(frame.dtype), np.finfo(frame.dtype)
    panels = aligned_zeros((-(-m // width), p, width), frame.dtype)
    for part in spans(len(panels), 2**13 // (width * p)):
        rows = slice(part.start * width, part.stop * width)
        panels[part] = pack(frame.place(anchors[rows], offsets[rows]))
    traits = aligned_zeros((2, len(panels) * width), frame.dtype)
    traits[0], traits[1] = np.inf, 0.5
    traits[:, :m] = spread * frame.scale**2, rule.half(size)
    coarse = panels, traits, frame.centre, frame.scale, float(precision.eps), UNDERFLOW[precision.bits]
    roster = _roster(size, rule, frame.dtype)
    return CentroidLayout(roster, frozen(anchors), offsets, spread, *coarse, not rule.shrinks)


def matrix_layout(rows: Any, slots: Any, size: Any, rule: Any) -> MatrixLayout:
    """The clusters in `slots` have the `rows`."""
    m = len(size)
    row_of = np.zeros(m, np.int64)
    row_of[slots] = np.arange(len(slots))
    log = np.zeros(m, np.int64), np.empty((m, 2), np.uint32), np.empty((m, 3))
    return MatrixLayout(_roster(size, rule, rows.dtype), rows, row_of, *log, rule.farthest, rule.shrinks)


@kernel
def _survey(layout: Any, first: int, last: int, partner: Any, gap: Any) -> None:
    for i in range(first, last):
        _, partner[i], gap[i] = layout.closest(i)


def survey(layout: Any, cost: int) -> tuple[Any, Any]:
    """The nearest cluster to each and its distance, on all threads. One call reads about `cost` numbers."""
    m = layout.roster.size.size
    found = np.empty(m, np.int64), np.empty(m)
    parallel_map(
        lambda part: _survey(layout, part.start, part.stop, *found), spans(m, 2**23 // cost), found[0]
    )
    return found


@functools.cache
def compiled(function: Callable[..., Any]) -> Any:
    """Plain Python that calls the layouts' methods, compiled."""
    return kernel(function, uses=__name__)
