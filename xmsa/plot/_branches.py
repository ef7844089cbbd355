"""Where the lines of a tree go."""

from collections.abc import Iterator

import numpy as np

from .. import Tree
from .._cluster.walks import left_edges


class Branches:
    """The top of a tree: its last merges, down to at most `limit` tips. A node is a leaf or a cluster.

    Attributes
    ----------
    size, height, edge : array (nodes,)
        For each node, its leaves, its height and the leaves to its left.
    order : array (n,)
        The leaves from left to right.
    roots, forks, tips : array of int
        The drawn nodes that have no parent, that are split, and that are not. Tips run from left to right.
    children : array of int (forks, 2)
    hidden : int
        How many of the smaller roots were left out, of a tree that `max_height` left in many pieces.
    is_forest : bool
        Whether `max_height` left the tree in pieces.
    ceiling : float
        The greatest height that is drawn.
    """

    def __init__(self, tree: Tree, limit: int) -> None:
        n = tree.n
        made = tree.heights.shape[0]
        merges, heights, sizes = tree._whole()
        self.edge = left_edges(merges, sizes)
        self.size = np.r_[np.ones(n, np.int64), sizes]
        self.height = np.r_[np.zeros(n), heights]
        self.order = np.empty(n, np.int64)
        self.order[self.edge[:n]] = np.arange(n)

        merged = np.zeros(n + made, bool)
        merged[merges[:made]] = True
        roots, forks = np.flatnonzero(~merged), np.arange(n, n + made)
        if len(roots) > limit:
            roots = roots[np.argsort(self.edge[roots])]
            kept = np.zeros(len(roots), bool)
            kept[np.argsort(-self.size[roots], stable=True)[: limit // 2]] = True
            roots, forks = roots[kept], forks[np.repeat(kept, self.size[roots])[self.edge[forks]]]
        self.roots = roots
        self.hidden = n - made - len(roots)
        self.forks = forks[max(0, len(forks) + len(roots) - limit) :]
        self.children = merges[self.forks - n]
        tips = np.setdiff1d(np.r_[roots, self.children.ravel()], self.forks, assume_unique=True)
        self.tips = tips[np.argsort(self.edge[tips])]
        self.is_forest = made < n - 1
        stop = tree.max_height if self.is_forest else None
        self.ceiling = float(np.max(self.height[self.forks], initial=stop or 0)) or 1.0

    def positions(self, tips: np.ndarray) -> np.ndarray:
        """Where each drawn node is, given where the `tips` are: a fork is midway between its children."""
        position = np.zeros(len(self.size))
        position[self.tips] = tips
        for fork, (left, right) in zip(self.forks.tolist(), self.children.tolist(), strict=True):
            position[fork] = (position[left] + position[right]) / 2
        return position

    def _feet(self, nodes: np.ndarray) -> np.ndarray:
        """The height at which the line to each node ends: the ground for a tip."""
        return np.where(np.isin(nodes, self.forks), self.height[nodes], 0.0)

    def lines(self, position: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The forks, then the stems of a forest: corners as (position, height), with their nodes."""
        feet, top = self._feet(self.children), self.height[self.forks]
        heights = np.column_stack([feet[:, 0], top, top, feet[:, 1]])
        yield np.stack([position[self.children[:, [0, 0, 1, 1]]], heights], axis=-1), self.forks
        if self.is_forest:
            yield self.stems(position, self.roots, self.ceiling), self.roots

    def stems(self, position: np.ndarray, nodes: np.ndarray, top: np.ndarray | float) -> np.ndarray:
        """The two ends of a line from each of `nodes` up to `top`."""
        heights = np.column_stack(np.broadcast_arrays(self._feet(nodes), top))
        return np.stack([position[nodes, None].repeat(2, axis=1), heights], axis=-1)
