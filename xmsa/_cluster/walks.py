"""Walks over a tree's merges on the host. Pointers double at each step, so depth costs only its logarithm."""

import numpy as np


def parents(merges: np.ndarray, n: int) -> np.ndarray:
    """The cluster that each leaf and cluster merges into; itself if there is none."""
    parent = np.arange(n + len(merges))
    parent[merges[:, 0]] = parent[merges[:, 1]] = parent[n:].copy()
    return parent


def tops(up: np.ndarray, n: int) -> np.ndarray:
    """Where the pointers `up` end, from each of `n` leaves and each cluster. They are overwritten."""
    while not np.array_equal(higher := up[up[n:]], up[n:]):
        up[n:] = higher
    return up[up]


def numbered(clusters: np.ndarray) -> np.ndarray:
    """The `clusters` counted from 0 in order of first appearance. -1 stays."""
    leaves = np.arange(len(clusters))
    first = np.full(clusters.max() + 2, len(clusters))
    np.minimum.at(first, clusters, leaves)
    first = first[clusters]
    return np.where(clusters < 0, -1, (np.cumsum((first == leaves) & (clusters >= 0)) - 1)[first])


def totals(merges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The `values` of the leaves, followed by their sum in each cluster."""
    n, count = len(values), len(merges)
    up = parents(merges, n)
    up = np.where(up == np.arange(n + count), count, up - n)  # A spare slot lies above the tops.
    sums = np.bincount(up[:n], values, count + 1)
    up = np.r_[up[n:], count]
    while np.any(up < count):
        sums += np.bincount(up, sums, count + 1)
        sums[count] = 0
        up = up[up]
    return np.r_[values, sums[:count]]


def _path_sums(merges: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The sum of the `steps` from each leaf and cluster up to the root of a whole tree, whose own is 0."""
    n = len(merges) + 1
    up = parents(merges, n)
    while not np.all(up[n:] == 2 * n - 2):
        steps[n:] += steps[up[n:]]
        up[n:] = up[up[n:]]
    steps[:n] += steps[up[:n]]
    return steps


def depths(merges: np.ndarray) -> np.ndarray:
    """How many merges lie above each leaf and cluster of a whole tree."""
    return _path_sums(merges, np.r_[np.ones(2 * len(merges), np.int64), 0])


def left_edges(merges: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How many leaves lie to the left of each leaf and cluster, in the dendrogram of a whole tree."""
    n = len(merges) + 1
    edge = np.zeros(2 * n - 1, np.int64)
    edge[merges[:, 1]] = np.concatenate([np.ones(n, np.int64), sizes])[merges[:, 0]]
    return _path_sums(merges, edge)


def completed(
    merges: np.ndarray, heights: np.ndarray, sizes: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A forest made one tree, by joining its tops one after another at an infinite height."""
    if len(merges) == n - 1:
        return merges, heights, sizes
    nodes = n + len(merges)
    roots = np.flatnonzero(parents(merges, n) == np.arange(nodes))
    joined = np.sort(np.column_stack([np.r_[roots[0], nodes : 2 * n - 2], roots[1:]]), axis=1)
    grown = np.cumsum(np.concatenate([np.ones(n, np.int64), sizes])[roots])[1:]
    infinite = np.full(len(joined), np.inf, heights.dtype)
    return np.r_[merges, joined], np.r_[heights, infinite], np.r_[sizes, grown]


def has_inversions(merges: np.ndarray, heights: np.ndarray) -> bool:
    """Whether a merge of a whole tree is lower than one within it."""
    if np.all(heights[1:] >= heights[:-1]):
        return False
    return bool(np.any(heights < np.r_[np.zeros(len(merges) + 1), heights][merges].T))
