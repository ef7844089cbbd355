"""Merging one pair at a time without a whole matrix, for when rounds make too few merges.

A window is the rows of the matrix for some clusters. Chains are followed on the host for as long as they stay
in the window, and the source then learns of all their merges at once. The clusters are the nearest to the
last window or, when those fail, the ones that may be closest to merging.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..._arrays.indexing import put
from ..._arrays.transfer import from_host, to_host
from ..._arrays.types import Array
from ..._distance.search.ties import rounded
from ..._runtime.progress import advance
from ..lance_williams import Rule
from ..sources.base import host_floats
from ..sources.streamed import Streamed
from .chains import GONE, follow_chains
from .rounds import Merges
from .rows import Rows, compiled_kernels
from .sequential import Log

# A window has this many rows. It grows while it is used up, and shrinks if it is not.
_LEAST_ROWS, _MOST_ROWS = 32, 1024
_WASTE = 8  # A window has failed if it holds more than this many clusters for each merge.


def _follow(
    source: Streamed, window: np.ndarray, size: np.ndarray, ceiling: float
) -> tuple[Log, int, int, np.ndarray]:
    """The log and the results of `follow_chains` in a window, and each cluster's distance to that window."""
    rows = host_floats(source.rows(source.live[from_host(window, source.live)]))
    rows[np.arange(len(window)), window] = math.inf
    m, size, distance = len(size), size.astype(float), rounded(rows.min(axis=0))
    log, usable = Log.start(np.arange(m), np.zeros(m), searched=-1), np.zeros(m, bool)
    usable[window] = True
    if cpu := compiled_kernels("matrix", source.work):
        clusters, follow = cpu.matrix_layout(rows, window, size, source.rule), cpu.compiled(follow_chains)
    else:
        clusters, follow = Rows(rows, window, size, source.rule), follow_chains
    merges, blocked = follow(clusters, log, 0, m - 1, ceiling, window, usable)
    return log, merges, blocked, distance


def _outcome(pairs: np.ndarray, size: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Which cluster each one ends up in after the merges of `pairs`, and its share there."""
    steps = []
    for a, b in pairs.tolist():
        steps.append((a, b, *rule.shares(size[a], size[b])))
        size[a] += size[b]
    owner, share = np.arange(len(size)), np.ones_like(size)
    for a, b, share_a, share_b in reversed(steps):
        owner[b], share[b] = owner[a], share[a] * share_b
        share[a] *= share_a
    return owner, share


def merge_in_windows(
    source: Streamed, gap: Array, ceiling: float, entries: int, fits: Callable[[int], bool]
) -> Iterator[Merges]:
    """Each window's merges up to `ceiling`, until one fails and the matrix of the live clusters `fits`.

    `gap` is a lower bound on each slot's distance to its neighbour. A window has at most so many `entries`.
    """
    first_row, key = to_host(source.first_row), rounded(to_host(gap[source.live]))
    live, size = to_host(source.live), to_host(source.size[source.live])
    height, priority, nearby, paid = _MOST_ROWS, key, True, False
    while (m := len(live)) > 1 and (paid or not fits(m)):
        window = np.argsort(priority, stable=True)[: max(2, min(height, entries // m))]
        log, merges, blocked, distance = _follow(source, window, size, ceiling)
        pairs, key[window] = log.pairs[:merges], log.key[window]
        a, b = first_row[live[pairs.T]]
        advance(merges)
        yield a, b, log.heights[:merges].copy()  # A view would keep the whole log.

        owner, share = _outcome(pairs, size, source.rule)
        slots, *changes, sizes = (from_host(a[window], source.live) for a in (live, live[owner], share, size))
        source.regroup(slots, *changes)
        put(source.size, slots, sizes)

        if paid := merges * _WASTE >= len(window):
            height = min(2 * height, _MOST_ROWS)
        else:
            height = height if nearby else max(height // 2, _LEAST_ROWS)
            nearby = not nearby
        priority = np.maximum(key, distance) if nearby else key.copy()
        priority[window] = key[window]
        if blocked >= 0:  # One chain always gets further.
            priority[[owner[blocked], log.partner[blocked]]] = -2, -1
        stays = (log.changed != GONE) & (key <= ceiling)
        live, size, key, priority = live[stays], size[stays], key[stays], priority[stays]
        source.live = from_host(live, source.live)
