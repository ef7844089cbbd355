"""Merging all pairs of mutual nearest neighbours at once, which is exact for a reducible rule."""

import math
from collections.abc import Callable, Iterator

from ..._arrays.core import on_cpu
from ..._arrays.indexing import positions, put, where_true
from ..._arrays.types import Array
from ..._distance.search.ties import tie_keys
from ..._runtime import thresholds
from ..._runtime.progress import advance
from ..sources.base import DistanceSource

#: The first rows of two clusters, and the height at which they merge.
Merges = tuple[Array, Array, Array]


def merge_in_rounds(
    source: DistanceSource, enough: Callable[[DistanceSource, int], bool]
) -> Iterator[Merges]:
    """Each round's merges up to the ceiling, until ``enough(source, merges in the round)``."""
    xp, gap, ceiling = source.xp, source.gap, source.plan.ceiling
    n = gap.shape[0]
    neighbour = positions(n, gap)
    known = xp.zeros_like(gap, dtype=xp.bool)  # While a neighbour is not, the `gap` is still a lower bound.
    # Searches are rationed: a round may spend its credit, or at least the allowance.
    credit = thresholds.SEARCHES_PER_CLUSTER * n
    free = 0 if on_cpu(gap) else int(thresholds.FREE_TILE_SHARE * source.plan.tile_size / n)
    least = allowance = max(thresholds.LEAST_SEARCHES, free)
    while (live := source.live).shape[0] > 1:
        stale = live[where_true(~known[live])]
        if postponed := stale.shape[0] > max(credit, least):
            stale = stale[xp.argsort(tie_keys(gap[stale]), stable=True)[: max(credit, least)]]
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
        b = neighbour[a]
        height = gap[a]
        if not (a.shape[0] or postponed) and live.shape[0] > 1:
            # Rounding has made neighbours disagree in a circle. The closest pair of all is always right.
            closest = live[xp.argmin(gap[live], keepdims=True)]
            a, b = xp.minimum(closest, neighbour[closest]), xp.maximum(closest, neighbour[closest])
            height = gap[closest]
        merges = a.shape[0]
        credit = max(0, credit - stale.shape[0]) + thresholds.SEARCHES_PER_MERGE * merges
        least = allowance if merges else 2 * least
        if merges:
            rows = source.first_rows(a, b)
            source.merge(a, b, height)
            changed = xp.zeros_like(known)
            put(changed, b, True)
            source.live = live[where_true(~changed[live])]
            put(changed, a, True)
            known &= ~(changed | changed[neighbour])
            advance(merges)
            yield *rows, height
        if enough(source, merges):
            break
