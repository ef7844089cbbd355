"""Merging one closest pair at a time: for rules that are not reducible, and for a CPU's last few thousand."""

import heapq
from typing import Any

import numpy as np

from .._backend import from_host, spans, to_host, tuned
from .._backend.indexing import filled, where_true
from .._backend.progress import advance
from .._backend.ties import rounded
from .centroids import Centroids
from .matrix import Matrix
from .rounds import Merges
from .source import Source

_GONE = 2**62


def _merge_some(
    clusters: Any, found: Any, times: Any, pairs: Any, heights: Any, done: int, stop: int, ceiling: float
) -> int:
    """Make merges `done` to `stop`, or up to `ceiling`, and return how many have been made in all.

    Each cluster remembers the closest of those that were there when it last `searched`. Of any pair, the one
    that searched later has seen the other, so the queue's head is the closest pair unless its partner has
    `changed` since. Plain Python, which Numba compiles for large inputs.
    """
    (key, partner, gap), (searched, changed) = found, times
    queue = [
        (key[i], min(i, partner[i]), max(i, partner[i]), i, searched[i])
        for i in range(len(key))
        if changed[i] != _GONE
    ]
    heapq.heapify(queue)
    while done < stop:
        _, a, b, i, time = heapq.heappop(queue)
        if time != searched[i] or changed[i] == _GONE:
            continue
        if changed[partner[i]] <= time:
            if gap[i] > ceiling:
                break
            clusters.join(a, b, gap[i])
            pairs[done, 0], pairs[done, 1], heights[done] = a, b, gap[i]
            done += 1
            changed[a], changed[b], i = done, _GONE, a
            if done == len(heights):
                break
        key[i], partner[i], gap[i] = clusters.closest(i)
        searched[i] = done
        heapq.heappush(queue, (key[i], min(i, partner[i]), max(i, partner[i]), i, done))
    return done


class _OneByOne:
    """A source, asked about one cluster at a time."""

    def __init__(self, source: Source) -> None:
        self.source, self.slots = source, source.live

    def closest(self, i: int) -> tuple[float, int, float]:
        partner, gap = self.source.nearest(self.slots[i : i + 1])
        gap = to_host(gap)
        return rounded(gap)[0], int(partner[0]), gap[0]

    def join(self, a: int, b: int, distance: float) -> None:
        source = self.source
        source.merge(self.slots[a : a + 1], self.slots[b : b + 1], filled(1, float(distance), source.size))
        source.live = source.live[where_true(source.live != int(b))]


def compiled_kernels(source: type[Source], work: float, like: Any) -> Any:
    """The CPU kernels that merge in order from this kind of source, if the job repays loading them."""
    return tuned("in_order", work, like, source.__name__)


def merge_in_order(source: Source, ceiling: float) -> Merges:
    """All the merges of the live clusters up to `ceiling`. Without kernels, all slots must be live."""
    live, rule = source.live, source.rule
    m, size = live.shape[0], source.size[live]
    if cpu := compiled_kernels(type(source), source.work, size):
        if isinstance(source, Centroids):
            anchors, offsets = source.anchors[live], source.offsets[live]
            clusters = cpu.centroid_layout(anchors, offsets, source.spread[live], size, rule.half(size), rule)
            cost = anchors.size
        elif isinstance(source, Matrix):
            clusters, cost = cpu.matrix_layout(source.d, size, rule.half(size), rule), 4 * m
        merge_some, found, step = cpu.compiled(_merge_some), cpu.survey(clusters, cost), 1 + 2**30 // cost
    else:
        partner, gap = (to_host(values).copy() for values in source.nearest(live))
        merge_some, clusters, found, step = _merge_some, _OneByOne(source), (rounded(gap), partner, gap), 256

    times = np.zeros(m, np.int64), np.zeros(m, np.int64)
    pairs, heights, done = np.empty((m - 1, 2), np.int64), np.empty(m - 1), 0
    # Compiled code cannot be interrupted, so it returns now and then.
    for piece in spans(m - 1, step):
        done = merge_some(clusters, found, times, pairs, heights, done, piece.stop, ceiling)
        advance(done - piece.start)
        if done < piece.stop:
            break
    a, b = (source.first_row[live][from_host(pairs[:done, side], live)] for side in (0, 1))
    return a, b, from_host(heights[:done], size, size.dtype)
