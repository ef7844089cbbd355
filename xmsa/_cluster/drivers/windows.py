"""Merging one pair at a time without a whole matrix, for when rounds make too few merges.

A window is the rows of the matrix for some clusters. Chains are followed on the host for as long as they stay
in the window, and the source then learns of all their merges at once. The clusters are the nearest to the
last window or, when those fail, the ones that may be closest to merging.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._arrays.core import from_host, to_host
from ..._arrays.indexing import put
from ..._distance.search.ties import tie_keys
from ..._runtime import thresholds
from ..._runtime.progress import advance
from ..._runtime.ranks import agreed
from ..lance_williams import Rule, shares
from ..sources.streamed import Streamed
from .chains import GONE, follow_chains
from .layouts import MatrixLayout, layout_kernels
from .rounds import Merges
from .sequential import MergeState, host_floats


def _follow(
    source: Streamed, window: np.ndarray, size: np.ndarray
) -> tuple[MergeState, int, int, np.ndarray]:
    """The state and the results of `follow_chains` in a window, and each cluster's distance to the window."""
    m = len(size)
    rows = host_floats(source.rows(source.live[from_host(window, source.live)], source.space.block_rows()))
    rows[np.arange(len(window)), window] = math.inf
    distance = tie_keys(rows.min(axis=0))
    state = MergeState.start(np.arange(m), np.zeros(m), searched=-1)
    usable = np.zeros(m, bool)
    usable[window] = True
    cpu = layout_kernels("matrix", rows.size)
    clusters = (cpu.matrix_layout if cpu else MatrixLayout)(source.rule, size.astype(float), rows, window)
    follow = cpu.compiled(follow_chains) if cpu else follow_chains
    merges, blocked = follow(clusters, state, 0, m - 1, source.plan.ceiling, window, usable)
    return state, merges, blocked, distance


def _outcome(pairs: np.ndarray, size: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Which cluster each one ends up in after the merges of `pairs`, and its share there. Updates `size`."""
    steps = []
    for a, b in pairs.tolist():
        steps.append((a, b, *shares(rule, size[a], size[b])))
        size[a] += size[b]
    owner, share = np.arange(len(size)), np.ones_like(size)
    for a, b, share_a, share_b in reversed(steps):
        owner[b] = owner[a]
        share[b] = share[a] * share_b
        share[a] *= share_a
    return owner, share


def merge_in_windows(source: Streamed) -> Iterator[Merges]:
    """Each window's merges up to the ceiling, until one fails and the matrix of the live clusters fits."""
    plan = source.plan
    least_rows, most_rows = plan.window_rows
    first_row, live, size = map(to_host, (source.first_row, source.live, source.size[source.live]))
    key = priority = tie_keys(to_host(source.gap[source.live]))
    height = most_rows
    nearby = True
    paid = False
    while (m := len(live)) > 1 and (paid or m > plan.matrix_clusters):
        window = np.argsort(priority, stable=True)[: max(2, min(height, plan.window_entries // m))]
        state, merges, blocked, distance = agreed(_follow(source, window, size))
        key[window] = state.key[window]
        a, b = first_row[live[state.pairs[:merges].T]]
        advance(merges)
        yield a, b, state.heights[:merges].copy()  # A view would keep the whole state.

        owner, share = _outcome(state.pairs[:merges], size, plan.rule)
        slots, *changes, sizes = (from_host(a[window], source.live) for a in (live, live[owner], share, size))
        source.regroup(slots, *changes)
        put(source.size, slots, sizes)

        if paid := merges * thresholds.WINDOW_ROWS_PER_MERGE >= len(window):
            height = min(2 * height, most_rows)
        else:
            height = height if nearby else max(height // 2, least_rows)
            nearby = not nearby
        priority = np.maximum(key, distance) if nearby else key.copy()
        priority[window] = key[window]
        if blocked >= 0:  # One chain always gets further.
            priority[[owner[blocked], state.partner[blocked]]] = -2, -1
        stays = (state.changed != GONE) & (key <= plan.ceiling)
        live, size, key, priority = live[stays], size[stays], key[stays], priority[stays]
        source.live = from_host(live, source.live)
