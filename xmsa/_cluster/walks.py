"""Walks over a tree's merges on the host. Pointers double at each step, so depth costs only its logarithm."""

import numpy as np


def _parents(merges: np.ndarray, n: int) -> np.ndarray:
    """The cluster that each leaf and cluster merges into; itself if there is none."""
    parent = np.arange(n + len(merges))
    parent[merges[:, 0]] = parent[merges[:, 1]] = parent[n:].copy()
    return parent


def flat_labels(merges: np.ndarray, n: int) -> np.ndarray:
    """The cluster of each leaf after `merges`, numbered in order of first appearance."""
    top = _parents(merges, n)
    while not np.array_equal(higher := top[top[n:]], top[n:]):
        top[n:] = higher
    first = np.full(len(top), n)
    top = top[top[:n]]
    leaves = np.arange(n)
    np.minimum.at(first, top, leaves)
    first = first[top]
    return (np.cumsum(first == leaves) - 1)[first]


def left_edges(merges: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How many leaves lie to the left of each leaf and cluster, in the dendrogram of a whole tree."""
    n = len(merges) + 1
    up = _parents(merges, n)
    edge = np.zeros(2 * n - 1, np.int64)
    edge[merges[:, 1]] = np.concatenate([np.ones(n, np.int64), sizes])[merges[:, 0]]
    while not np.all(up[n:] == 2 * n - 2):
        edge[n:] += edge[up[n:]]
        up[n:] = up[up[n:]]
    edge[:n] += edge[up[:n]]
    return edge


def completed(
    merges: np.ndarray, heights: np.ndarray, sizes: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A forest made one tree, by joining its tops one after another at an infinite height."""
    if len(merges) == n - 1:
        return merges, heights, sizes
    nodes = n + len(merges)
    tops = np.flatnonzero(_parents(merges, n) == np.arange(nodes))
    joined = np.sort(np.column_stack([np.r_[tops[0], nodes : 2 * n - 2], tops[1:]]), axis=1)
    grown = np.cumsum(np.concatenate([np.ones(n, np.int64), sizes])[tops])[1:]
    infinite = np.full(len(joined), np.inf, heights.dtype)
    return np.r_[merges, joined], np.r_[heights, infinite], np.r_[sizes, grown]
