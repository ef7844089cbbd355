"""Merging one pair at a time, on the host: for rules that are not reducible, and for the last clusters."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.indexing import spans
from ..._distance.search.ties import rounded
from ..._runtime.progress import advance
from ..sources.base import Source
from ..sources.centroids import Centroids
from ..sources.matrix import Matrix
from .chains import GONE, follow_chains
from .rounds import Merges
from .rows import Rows, compiled_kernels


class Log(NamedTuple):
    """What is known of each cluster, and the merges so far. Time is counted in merges."""

    key: np.ndarray  # The `gap`, rounded by the tie rule.
    partner: np.ndarray  # The nearest cluster at the time of the last search.
    gap: np.ndarray
    searched: np.ndarray
    changed: np.ndarray
    pairs: np.ndarray
    heights: np.ndarray

    @classmethod
    def start(cls, partner: np.ndarray, gap: np.ndarray, searched: int = 0) -> "Log":
        m = len(gap)
        times = np.full(m, searched, np.int64), np.zeros(m, np.int64)
        return cls(rounded(gap), partner, gap, *times, np.empty((m - 1, 2), np.int64), np.empty(m - 1))


def _merge_closest(clusters: Any, log: Any, done: int, stop: int, ceiling: float) -> int:
    """Make merges `done` to `stop`, or up to `ceiling`, and return how many have been made in all.

    Each cluster remembers the closest of those that were there when it last `searched`. Of any pair, the
    younger has seen the other, so the queue's head is the closest pair unless its partner has `changed`
    since. A search may leave out the younger clusters: one that grows could else be the partner of all, and
    send them all searching at each merge. Plain Python, which Numba compiles for large inputs.
    """
    key, partner, gap, searched, changed, pairs, heights = log
    queue = [
        (key[i], min(i, partner[i]), max(i, partner[i]), i, searched[i])
        for i in range(len(key))
        if changed[i] != GONE
    ]
    heapq.heapify(queue)
    while done < stop:
        _, a, b, i, time = heapq.heappop(queue)
        if time != searched[i] or changed[i] == GONE:
            continue
        if changed[partner[i]] <= time:
            if gap[i] > ceiling:
                break
            clusters.join(a, b, gap[i])
            pairs[done, 0], pairs[done, 1], heights[done] = a, b, gap[i]
            done += 1
            changed[a], changed[b], i = done, GONE, a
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
        return rounded(gap)[0], int(partner[0]), gap[0]

    def join(self, a: int, b: int, distance: float) -> None:
        source = self.source
        source.merge(self.slots[a : a + 1], self.slots[b : b + 1], np.array([distance]))
        source.live = source.live[source.live != b]


def merge_in_order(source: Centroids | Matrix, ceiling: float) -> Merges:
    """All the merges up to `ceiling`, from a source on the host whose slots are all live."""
    rule, m, size = source.rule, source.size.shape[0], source.size.copy()
    if isinstance(source, Matrix):
        cpu, cost = compiled_kernels("matrix", source.work), 4 * m
        clusters = (cpu.matrix_layout if cpu else Rows)(source.d, source.live, size, rule)
    elif cpu := compiled_kernels("centroids", source.work):
        clusters = cpu.centroid_layout(source.anchors, source.offsets, source.spread, size, rule)
        cost = source.anchors.size
    else:
        clusters = _OneByOne(source)
    if cpu:
        log, step = Log.start(*cpu.survey(clusters, cost)), 1 + 2**30 // cost
        by_chains, closest_first = cpu.compiled(follow_chains), cpu.compiled(_merge_closest)
    else:
        log, step = Log.start(*source.nearest(source.live)), 1024
        by_chains, closest_first = follow_chains, _merge_closest

    done, slots, usable = 0, np.arange(m), np.ones(m, bool)
    # Compiled code cannot be interrupted, so it returns now and then.
    for piece in spans(m - 1, step):
        if rule.reducible:
            done, _ = by_chains(clusters, log, done, piece.stop, ceiling, slots, usable)
        else:
            done = closest_first(clusters, log, done, piece.stop, ceiling)
        advance(done - piece.start)
        if done < piece.stop:
            break
    a, b = source.first_row[log.pairs[:done].T]
    return a, b, log.heights[:done]
