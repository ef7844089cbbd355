"""Flat clusters of at least a given size, on the host. A `mass` is that of each leaf, then of each merge."""

import numpy as np

from . import walks

#: Rounding must not push a height or a sum of weights that is on a boundary over it.
ON_BOUNDARY = 1 + 2.0**-40


def is_large(mass: np.ndarray, min_size: float) -> np.ndarray:
    return mass >= min_size / ON_BOUNDARY


def large_counts(merges: np.ndarray, large: np.ndarray) -> np.ndarray:
    """How many `large` clusters there are at first, and after each merge."""
    n = len(large) - len(merges)
    change = large[n:].astype(np.int64) - large[merges[:, 0]] - large[merges[:, 1]]
    return np.cumsum(np.r_[np.count_nonzero(large[:n]), change])


def large_labels(merges: np.ndarray, n: int, large: np.ndarray | None) -> np.ndarray:
    """The cluster of each leaf after `merges`; -1 if that is not `large`."""
    top = walks.tops(walks.parents(merges, n), n)[:n]
    return walks.numbered(top if large is None else np.where(large[top], top, -1))


def _selected(splits: list[int], left: list[int], right: list[int], stability: list[float]) -> np.ndarray:
    """The chosen cluster at or above each cluster, or -1. The root is last, and is never chosen.

    Cluster ``splits[i]`` ends by splitting into ``left[i]`` and ``right[i]``, whose own splits come earlier.
    """
    chosen = [*range(len(stability) - 1), -1]
    for cluster, a, b in zip(splits, left, right, strict=True):
        if (below := stability[a] + stability[b]) > stability[cluster]:
            stability[cluster] = below
            chosen[cluster] = -1
    for cluster, a, b in zip(splits[::-1], left[::-1], right[::-1], strict=True):
        if chosen[cluster] >= 0:
            chosen[a] = chosen[b] = chosen[cluster]
    return np.array(chosen)


def stable_labels(merges: np.ndarray, heights: np.ndarray, mass: np.ndarray, min_size: float) -> np.ndarray:
    """The clusters with the greatest excess of mass in a whole, monotone tree; -1 for noise.

    Going down, a cluster lives on while it sheds small parts, and ends where it splits in two large ones.
    Equal rows never split.
    """
    n = len(merges) + 1
    large = is_large(mass, min_size)
    splits = np.flatnonzero(large[merges[:, 0]] & large[merges[:, 1]] & (heights > 0))
    parent = walks.parents(merges, n)
    born = np.zeros(2 * n - 1, bool)
    born[merges[splits]] = born[-1] = True
    births = np.flatnonzero(born)
    up = parent.copy()
    up[births] = births
    cluster = (np.cumsum(born) - 1)[walks.tops(up, n)]

    # Whatever is not large, or starts a new cluster, leaves its large parent's cluster.
    leaving = np.flatnonzero((large[parent] & (born | ~large))[:-1])
    left_at = parent[leaving]
    with np.errstate(all="ignore"):
        density = np.r_[np.full(n, np.inf), 1 / heights.astype(np.float64)]
        at_birth = np.r_[density[parent[births[:-1]]], 0]
        excess = mass[leaving] * (density[left_at] - at_birth[cluster[left_at]])
    stability = np.bincount(cluster[left_at], excess, len(births)).astype(np.float64)
    # A leaf that is large by its weight stands for rows that never part.
    stability[cluster[:n][large[:n]]] = np.inf
    left, right = cluster[merges[splits]].T.tolist()
    chosen = _selected(cluster[n + splits].tolist(), left, right, stability.tolist())
    return walks.numbered(chosen[cluster[:n]])
