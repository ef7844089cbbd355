"""Clusters as hierarchies of boxes, in which branch and bound finds the farthest members of two."""

from typing import Any, NamedTuple

import numpy as np


class Hierarchy(NamedTuple):
    """The dendrogram so far, with a box round each node. The rows come first, and parents after children."""

    node: np.ndarray  # Of each cluster.
    children: np.ndarray  # Of the nodes after the rows.
    boxes: np.ndarray  # The lows of each node, and its negated highs.
    x: np.ndarray
    remainder: np.ndarray  # It may have no rows.
    made: int = 0  # Merges.
    depth: int = 0  # No path down is longer.

    @classmethod
    def of_rows(cls, x: Any, remainder: Any) -> "Hierarchy":
        n, p = x.shape
        boxes = np.empty((2 * n - 1, 2 * p))
        boxes[:n, :p] = x if remainder is None else x + remainder
        boxes[:n, p:] = -boxes[:n, :p]
        if remainder is None:
            remainder = x[:0]
        else:
            np.nextafter(boxes[:n], -np.inf, out=boxes[:n])
        return cls(np.arange(n), np.empty((n - 1, 2), np.int64), boxes, x, remainder)

    def merged(self, a: np.ndarray, b: np.ndarray) -> "Hierarchy":
        """After each of the clusters `b` has merged into its partner in `a`. The arrays change in place."""
        left, right = self.node[a], self.node[b]
        start = len(self.x) + self.made
        self.children[self.made : self.made + len(a)] = np.c_[left, right]
        boxes = self.boxes[start : start + len(a)]
        boxes[:] = self.boxes.take(left, 0)
        np.minimum(boxes, self.boxes.take(right, 0), out=boxes)
        self.node[a] = np.arange(start, start + len(a))
        return self._replace(made=self.made + len(a), depth=self.depth + 1)
