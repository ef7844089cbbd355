"""A queue of closest pairs, for rules that are not reducible. After Müllner's generic algorithm."""

import heapq
from typing import Any

from .chains import GONE


def follow_queue(clusters: Any, state: Any, done: int, stop: int, ceiling: float) -> int:
    """Make merges `done` to `stop`, or up to `ceiling`, and return how many have been made in all.

    Each cluster remembers the closest of those that were there when it last `searched`. Of any pair, the
    younger has seen the other, so the queue's head is the closest pair unless its partner has `changed`
    since. A search may leave out the younger clusters: one that grows could else be the partner of all, and
    send them all searching at each merge. Plain Python, which Numba compiles for large inputs.
    """
    key, partner, gap, searched, changed, pairs, heights = state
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
            clusters.join(a, b)
            pairs[done, 0], pairs[done, 1], heights[done] = a, b, gap[i]
            done += 1
            changed[a], changed[b] = done, GONE
            if done == len(heights):
                break
            i = a
        key[i], partner[i], gap[i] = clusters.closest(i)
        searched[i] = done
        heapq.heappush(queue, (key[i], min(i, partner[i]), max(i, partner[i]), i, done))
    return done
