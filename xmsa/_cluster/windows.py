"""Merging one pair at a time without a whole matrix, for when rounds make too few merges.

A window is the rows of the matrix for some clusters. Chains are followed on the host for as long as they stay
in the window, and the source then learns of all their merges at once. The clusters are those that may be
closest to merging or, when those fail, the nearest to where a chain left the last window.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._backend import Array, from_host, to_host
from .._backend.indexing import put
from .._backend.progress import advance
from .._backend.ties import rounded
from .chains import GONE, follow_chains
from .in_order import Log
from .rounds import Merges
from .rows import Rows, compiled_kernels
from .rules import Rule
from .streamed import Streamed

# A window measures this many points against all. It grows while it is used up, and shrinks if it is not.
_LEAST_POINTS, _MOST_POINTS = 32, 1024
_WASTE = 8  # A window has failed if it holds more than this many clusters for each merge.


def _distances_from(source: Streamed, centre: int) -> np.ndarray:
    """The distances of the live clusters from the one in place `centre`, which itself comes before all."""
    row = rounded(to_host(source.rows(source.live[centre : centre + 1]))[0, :])
    row[centre] = -1
    return row


def _window(source: Streamed, priority: np.ndarray, points: int, most: int) -> np.ndarray:
    """The places of the live clusters of lowest `priority`, up to so many points and clusters."""
    first = np.argsort(priority, stable=True)[:most]
    effort = to_host(source.points_to_measure(source.live))[first]
    return first[: 2 + np.searchsorted(np.cumsum(effort[2:]), points)]


def _follow(source: Streamed, window: np.ndarray, ceiling: float) -> tuple[Log, int, int]:
    """`follow_chains` in a window, with its log."""
    size = to_host(source.size[source.live]).astype(float)
    rows = to_host(source.rows(source.live[from_host(window, source.live)])).astype(float, copy=False)
    m = len(size)
    log, usable = Log.start(np.arange(m), np.zeros(m), searched=-1), np.zeros(m, bool)
    usable[window] = True
    if cpu := compiled_kernels("matrix", source.work):
        clusters, follow = cpu.matrix_layout(rows, window, size, source.rule), cpu.compiled(follow_chains)
    else:
        clusters, follow = Rows(rows, window, size, source.rule), follow_chains
    merges, blocked = follow(clusters, log, 0, m - 1, ceiling, window, usable)
    return log, merges, blocked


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
    source: Streamed, gap: Array, ceiling: float, entries: int, enough: Callable[[int], bool]
) -> Iterator[Merges]:
    """Each window's merges up to `ceiling`, until ``enough(live clusters)``.

    `gap` is a lower bound on each slot's distance to its neighbour. A window has at most so many `entries`.
    """
    first_row, key = to_host(source.first_row), rounded(to_host(gap[source.live]))
    points, centre, centred = _MOST_POINTS, 0, False
    while (m := source.live.shape[0]) > 1 and not enough(m):
        live, size = to_host(source.live), to_host(source.size[source.live])
        priority = _distances_from(source, centre) if centred else key
        window = _window(source, priority, points, max(2, entries // m))
        log, merges, blocked = _follow(source, window, ceiling)
        pairs, key[window] = log.pairs[:merges], log.key[window]
        owner, share = _outcome(pairs, size, source.rule)
        slots, *changes, sizes = (from_host(a[window], source.live) for a in (live, live[owner], share, size))
        source.regroup(slots, *changes)
        put(source.size, slots, sizes)

        stays = (log.changed != GONE) & (key <= ceiling)
        source.live, key = from_host(live[stays], source.live), key[stays]
        centre = min(int(stays[: owner[max(blocked, 0)]].sum()), len(key) - 1)
        if merges * _WASTE >= len(window):
            points = min(2 * points, _MOST_POINTS)
        else:
            points = max(points // 2, _LEAST_POINTS) if centred else points
            centred = not centred
        advance(merges)
        a, b = first_row[live[pairs.T]]
        yield a, b, log.heights[:merges]
