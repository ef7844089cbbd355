"""Exact nearest neighbours in few columns, by a k-d tree with eight children to a node. It needs kernels.

What a search finds is defined by `Neighbours.nearest` and `DistanceSource.nearest`, which measure all pairs.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays.indexing import spans
from ..._runtime import thresholds
from ..._runtime.kernels import load_numba
from ..._runtime.ranks import agreed, of_each
from ..._runtime.threads import interruptible, parallel_map
from ..spaces import Points, Space
from .farthest import Hierarchy

WIDTH = 8  # Children of a node: their float64 values fill a cache line.
_STACK = 24 * WIDTH  # Enough for any tree that fits in memory.
# The rows of `KDTree.nodes`. From COORDINATES on come a point's anchor and offset, or a box's two corners.
GROUP, RANK, SPREAD, DIVISOR, COORDINATES = range(5)


class SearchArguments(NamedTuple):
    """What the kernel takes, with working space for one thread."""

    points: np.ndarray  # To search from.
    nodes: np.ndarray
    first: int  # The node of the first point.
    sources: np.ndarray  # What holds the points to search from: the nodes, or the guests.
    guests: bool
    found: np.ndarray
    distance: np.ndarray
    reach: np.ndarray
    hierarchy: Hierarchy | None
    root: bool
    divided: bool
    terms: int  # About the most for one call.
    work: np.ndarray  # The bounds of the stack, the tie keys and the ranks of a list, and a line.
    stack: np.ndarray  # Nodes to visit.
    pairs: np.ndarray  # The stack of `farthest`...
    bounds: np.ndarray  # ...and its bounds.
    settled: np.ndarray  # Points that took more than one call to measure from the first, and their squares.


def suits_tree(space: Space, columns: int, *, farthest: bool = False) -> bool:
    """Whether `space` is Euclidean in at most so many `columns`, and all ranks have the tree's kernels."""
    narrow = isinstance(space, Points) and space.measure.plain and space.x.shape[1] <= columns
    return narrow and all(of_each(bool(load_numba(__name__, space.like, farthest))))


def pieces(count: int, *, farthest: bool = False) -> list[slice]:
    """How to share so many searches among the threads."""
    least = thresholds.TREE_PIECE_CLUSTERS if farthest else thresholds.TREE_PIECE_POINTS
    return spans(count, max(least, -(-count // thresholds.TREE_PIECES)))


class KDTree:
    """The points ``x + offsets``, renumbered so that neighbours are close: point i is row ``order[i]``.

    The distance is ``|a - b|² + spread[a] + spread[b]``, if need be `divided` by ``divisor[a] + divisor[b]``,
    or the `root` of that. Points of one `group` are not neighbours, and the lowest `rank` wins a tie. A point
    of infinite spread is absent. These arrays, and the `anchors` and `offsets` (a row for each variable), may
    be changed before a `refit`.

    The nodes form a heap: the children of node v start at ``WIDTH * (v + 1)``, and the points come last. A
    box has the least rank and spread, the largest divisor, and the one group (or -1) of the points in it.
    """

    def __init__(
        self, x: np.ndarray, offsets: Any = None, *, root: bool, divided: bool = False, farthest: bool = False
    ) -> None:
        n, p = x.shape
        self.root = root
        self.divided = divided
        self.cpu = load_numba(__name__, x, farthest)
        self.order = agreed(self.cpu.spatial_order(x))
        self.first = 0
        while (WIDTH - 1) * self.first + WIDTH < n:
            self.first = WIDTH * (self.first + 1)
        lines = (self.first + n - 1) // WIDTH + 1
        self.nodes = self.cpu.blank_nodes(COORDINATES + 2 * p, lines)
        self.nodes[SPREAD] = np.inf
        self.changed = np.zeros(lines, bool)
        points = self.nodes[:, self.first : self.first + n]
        self.group, self.rank, self.spread, self.divisor = points[:COORDINATES]
        self.anchors, self.offsets = np.split(points[COORDINATES:], 2)

        def fill(part: slice) -> None:
            self.group[part] = np.arange(part.start, part.stop)
            self.rank[part] = rows = self.order[part]
            self.spread[part] = 0
            self.divisor[part] = 0.5
            self.anchors[:, part] = x.take(rows, 0).T
            if offsets is not None:
                self.offsets[:, part] = offsets.take(rows, 0).T

        parallel_map(fill, spans(n, WIDTH * thresholds.TREE_BLOCK_POINTS), x)

    def refit(self, points: np.ndarray | None = None, *, moved: bool = True) -> None:
        """Fit the boxes to `points` (by default, all) that have `moved`, or have only changed their group."""
        start = self.first // WIDTH
        self.changed[slice(start, None) if points is None else start + points // WIDTH] = True
        self.cpu.refit(self.nodes, self.changed, self.first, moved)

    def search(
        self,
        points: np.ndarray,
        found: np.ndarray,
        distance: np.ndarray,
        reach: np.ndarray,
        hierarchy: Hierarchy | None = None,
        guests: np.ndarray | None = None,
    ) -> None:
        """Write the nearest neighbours of `points`, in order, to their rows of `found` and `distance`.

        Each group wants only those within its `reach`, which falls to the last distance of any full list.
        A spare place gets the point itself, and a floor under the distances to all that are not listed. The
        first `distance` must be such a floor beforehand, too: it spares a search that could find nothing.

        With a `hierarchy`, the distance is the largest between the rows of two of its clusters. Each point
        must be its cluster's mean, with its spread, which makes the tree's own distance a lower bound.

        With `guests`, which have the rows of `nodes`, the `points` are their columns, with a reach each.
        """
        arguments = self.search_arguments(points, found, distance, reach, hierarchy, guests)
        stack = arguments.pairs, arguments.bounds
        settled = arguments.settled
        left = 0
        for _ in interruptible(range(2**62)):
            if left:
                left, square, _ = self.cpu.resume(
                    hierarchy, *stack, left, settled[-1, 1], np.inf, arguments.terms
                )
                settled[-1, 1] = square
                continue
            done, other, left, square = self.cpu.search(points, *arguments[1:-1], settled)
            if done == points.size:
                return
            if done:
                points, settled = points[done:], settled[:0]
            if left:
                settled = np.r_[settled, [[other, square]]]

    def search_arguments(
        self,
        points: Any,
        found: Any,
        distance: Any,
        reach: Any,
        hierarchy: Hierarchy | None,
        guests: Any = None,
    ) -> SearchArguments:
        height = 2 * hierarchy.depth + 2 if hierarchy else 0
        return SearchArguments(
            points,
            self.nodes,
            self.first,
            self.nodes if guests is None else guests,
            guests is not None,
            found,
            distance,
            reach,
            hierarchy,
            self.root,
            self.divided,
            terms=thresholds.TREE_CALL_TERMS // len(self.anchors),
            work=np.empty(_STACK + 2 * found.shape[1] + WIDTH),
            stack=np.empty(_STACK, np.int64),
            pairs=np.empty((height, 2), np.int64),
            bounds=np.empty(height),
            settled=np.empty((0, 2)),
        )
