"""Merging all pairs of mutual nearest neighbours at once, which is exact for a reducible rule."""

import math
from collections.abc import Callable, Generator

from ..._arrays.indexing import positions, put, where_true
from ..._arrays.namespace import on_cpu
from ..._arrays.types import Array
from ..._distance.search.ties import rounded
from ..._runtime.progress import advance
from ..sources.base import Source

#: The first rows of two clusters, and the height at which they merge.
Merges = tuple[Array, Array, Array]

# Searches allowed for each cluster at the start, and for each merge. When one cluster is the neighbour of
# all, each of its merges would otherwise send all of them searching again, and the run would be cubic.
_FIRST_CREDIT, _CREDIT_PER_MERGE, _LEAST_SEARCHES = 3, 8, 32
# A GPU searches this share of a tile in the time that it takes to launch a round.
_FREE_SHARE = 1 / 16


def merge_in_rounds(
    source: Source, ceiling: float, enough: Callable[[Source, int], bool]
) -> Generator[Merges, None, Array]:
    """Each round's merges up to `ceiling`, until ``enough(source, merges in the round)``.

    Returns a lower bound on each cluster's distance to its neighbour.
    """
    xp, n = source.xp, source.size.shape[0]
    # While a cluster's neighbour is not `known`, its `gap` is still a lower bound.
    neighbour, gap = positions(n, source.size), xp.zeros_like(source.size)
    allowance = max(_LEAST_SEARCHES, 0 if on_cpu(gap) else int(_FREE_SHARE * source.tile_size / n))
    known, credit, least = xp.zeros_like(gap, dtype=xp.bool), _FIRST_CREDIT * n, allowance
    while (live := source.live).shape[0] > 1:
        stale = live[where_true(~known[live])]
        if postponed := stale.shape[0] > max(credit, least):
            stale = stale[xp.argsort(rounded(gap[stale]), stable=True)[: max(credit, least)]]
        if stale.shape[0]:
            found, distance = source.nearest(stale)
            put(neighbour, stale, found)
            put(gap, stale, distance)
            put(known, stale, True)
        if ceiling < math.inf:
            source.live = live = live[where_true(gap[live] <= ceiling)]
            known &= gap <= ceiling

        partner = neighbour[live]
        a = live[where_true(known[live] & known[partner] & (neighbour[partner] == live) & (live < partner))]
        b, height = neighbour[a], gap[a]
        if not (a.shape[0] or postponed) and live.shape[0] > 1:
            # Rounding has made neighbours disagree in a circle. The closest pair of all is always right.
            closest = live[xp.argmin(gap[live], keepdims=True)]
            a, b = xp.minimum(closest, neighbour[closest]), xp.maximum(closest, neighbour[closest])
            height = gap[closest]
        merges = a.shape[0]
        credit = max(0, credit - stale.shape[0]) + _CREDIT_PER_MERGE * merges
        least = allowance if merges else 2 * least
        if merges:
            source.merge(a, b, height)
            changed = xp.zeros_like(known)
            put(changed, b, True)
            source.live = live[where_true(~changed[live])]
            put(changed, a, True)
            known &= ~(changed | changed[neighbour])
            advance(merges)
            yield source.first_row[a], source.first_row[b], height
        if enough(source, merges):
            break
    return gap
