"""The nearest-neighbour chain, which merges one pair at a time in quadratic time under a reducible rule."""

from typing import Any

#: The time of change of a cluster that has been merged into another.
GONE = 2**62


def follow_chains(
    clusters: Any, state: Any, done: int, stop: int, ceiling: float, starts: Any, usable: Any
) -> tuple[int, int]:
    """From each of `starts`, go on to the nearest cluster until two are each other's nearest, and merge them.

    Makes merges `done` to `stop`, or all up to `ceiling`. A chain is given up where it meets a cluster that
    is not `usable`. Returns how many merges have been made in all, and the last usable cluster of the first
    such chain, or -1. Plain Python, which Numba compiles for large inputs.
    """
    key, partner, gap, searched, changed, pairs, heights = state
    blocked = -1
    for start in starts:
        chain = [start]
        while len(chain) > 0 and done < stop:
            i = chain[-1]
            if changed[i] == GONE:
                chain.pop()
                continue
            if max(changed[i], changed[partner[i]]) > searched[i]:
                key[i], partner[i], gap[i] = clusters.closest(i)
                searched[i] = done
            previous = chain[-2] if len(chain) > 1 else i
            linked = previous != i and max(changed[previous], changed[i]) <= searched[previous]
            # Rounding can make neighbours disagree, so a chain ends as soon as its links stop shrinking.
            if linked and (partner[i] == previous or (key[i], partner[i]) > (key[previous], previous)):
                a, b = min(i, previous), max(i, previous)
                clusters.join(a, b)
                pairs[done, 0], pairs[done, 1], heights[done] = a, b, gap[previous]
                done += 1
                changed[a], changed[b] = done, GONE
                chain.pop()
                if len(chain) > 1:
                    chain.pop()
            elif key[i] > ceiling:
                chain.pop()
            elif usable[partner[i]]:
                chain.append(partner[i])
            else:
                blocked = i if blocked < 0 else blocked
                break
    return done, blocked
