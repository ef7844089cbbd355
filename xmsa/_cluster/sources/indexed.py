"""The source for few columns, which finds each cluster's neighbour in a k-d tree of the centroids."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._distance.search import thresholds_plane as tuning
from ..._distance.search.farthest import Hierarchy
from ..._distance.search.kdtree import KDTree, pieces
from ..._distance.spaces import Points
from ..._runtime.threads import parallel_map
from ..lance_williams import divisor, pooled_spread
from ..plan import Plan
from .base import DistanceSource
from .centroids import Centroids
from .streamed import Streamed


class Indexed(DistanceSource):
    """The reducible rules of `Centroids`, and complete linkage, for NumPy rows.

    The largest squared distance between two clusters is at least the mean one, so their centroids and spreads
    rule out most pairs. The slots are in the order of the tree, which keeps a round's work in the caches.
    """

    name = "k-d tree"
    hierarchy: Hierarchy | None = None  # The members, under complete linkage.
    stalled = False
    slow_rounds = 0.0  # The recent rounds, less those that their merges have paid for.
    space: Points
    first_row: Any
    size: Any
    live: Any

    def __init__(self, points: Points, plan: Plan, first_row: Any, size: Any) -> None:
        super().__init__(points, plan, first_row, size)
        self.start = first_row, size
        order = self._plant(points.x, points.remainder, self.gap, first_row, size)
        if plan.rule.farthest:
            self.space = points = points.take(order)
            self.start = self.first_row.copy(), self.size.copy()
            self.hierarchy = Hierarchy.of_rows(points.x, points.remainder)

    def _plant(self, anchors: Any, offsets: Any, spread: Any, first_row: Any, size: Any) -> np.ndarray:
        """Put these clusters in a new tree, and return their order there."""
        self.tree = tree = KDTree(
            anchors,
            offsets,
            root=self.space.measure.root,
            divided=self.rule.ward,
            farthest=self.rule.farthest,
        )
        self.first_row = first_row[tree.order]
        self.size = size[tree.order]
        self.live = np.arange(len(size))
        self.gap = np.zeros(len(size))
        self.found = np.empty((len(size), 1), np.int64)
        self.distance = np.empty((len(size), 1))
        self.reach = np.empty(len(size))
        tree.rank[:] = self.first_row
        tree.spread[:] = spread[tree.order]
        tree.divisor[:] = divisor(self.rule, self.size)
        tree.refit()
        return tree.order

    def _clusters(self, slots: np.ndarray) -> tuple[np.ndarray, ...]:
        tree = self.tree
        anchors, offsets = (
            np.stack([row[slots] for row in part], 1) for part in (tree.anchors, tree.offsets)
        )
        return anchors, offsets, tree.spread[slots], self.first_row[slots], self.size[slots]

    def compact(self) -> None:
        """Give the live clusters new slots in a tree of their own, if any slots are dead."""
        live = self.live
        if len(live) == len(self.size):
            return
        kept = live[self._plant(*self._clusters(live))]
        if self.hierarchy:
            self.hierarchy = self.hierarchy._replace(node=self.hierarchy.node[kept])

    def ends_rounds(self: Any, merges: int) -> bool:
        """After a round: whether the tree is too sparse, or rounds have stalled.

        Slow rounds are borne until they have cost a fair share of what a quadratic method would.
        """
        clusters = max(len(self.live), 1)
        measured = self.space.n if self.rule.farthest else clusters
        self.slow_rounds = max(0, self.slow_rounds + 1 - merges / max(self.plan.round_merges, 1))
        self.stalled = self.slow_rounds > self.plan.slow_rounds * (
            1 + measured**2 / (clusters * tuning.TREE_PATIENCE_CLUSTERS)
        )
        return self.stalled or tuning.TREE_SHRINKAGE * clusters <= len(self.size)

    def nearest(self, slots: Any) -> tuple[Any, Any]:
        """A cluster with no neighbour up to the ceiling gets itself, at a distance above that."""
        distance = self.distance[:, 0]

        def search(piece: slice) -> None:
            distance[slots[piece]] = 0
            self.reach[slots[piece]] = self.plan.ceiling
            self.tree.search(slots[piece], self.found, self.distance, self.reach, self.hierarchy)

        parallel_map(search, pieces(len(slots), farthest=self.rule.farthest), slots)
        return self.found[:, 0][slots], distance[slots]

    def first_rows(self, a: Any, b: Any) -> tuple[Any, Any]:
        of_a, of_b = self.first_row[a], self.first_row[b]
        return np.minimum(of_a, of_b), np.maximum(of_a, of_b)

    def _merge(self, a: Any, b: Any, distance: Any, share_a: Any, share_b: Any) -> None:
        tree = self.tree
        squares = 0.0
        for anchors, offsets in zip(tree.anchors, tree.offsets, strict=True):
            offset = offsets[a]
            gap = (anchors[b] - anchors[a]) + (offsets[b] - offset)
            offsets[a] = offset + share_b * gap
            squares = squares + gap * gap
        if self.rule.ward:
            tree.divisor[a] = divisor(self.rule, self.size[a] + self.size[b])
        else:
            tree.spread[a] = pooled_spread(tree.spread[a], tree.spread[b], share_a, share_b, squares)
        tree.rank[a] = self.first_row[a] = np.minimum(self.first_row[a], self.first_row[b])
        tree.spread[b] = np.inf
        tree.refit(np.concat([a, b]))
        if self.hierarchy:
            self.hierarchy = self.hierarchy.merged(a, b)

    def without_tree(self, plan: Plan) -> Centroids | Streamed:
        """The live clusters, in a source that can go on when rounds stall."""
        live = self.live[np.argsort(self.first_row[self.live])]
        if self.hierarchy is None:
            anchors, offsets, spread, first_row, size = self._clusters(live)
            points = replace(self.space, n=len(live), x=anchors, remainder=offsets)
            centroids = Centroids(points, plan, first_row, size)
            centroids.spread = spread
            return centroids
        first_row, size = self.start
        order = np.argsort(first_row)
        first_row = first_row[order]
        streamed = Streamed(self.space.take(order), plan, first_row, size[order])
        _, first, cluster = np.unique(self.hierarchy.roots()[order], return_index=True, return_inverse=True)
        streamed.regroup(np.arange(len(order)), first[cluster], np.ones(len(order)))
        streamed.live = np.searchsorted(first_row, self.first_row[live])
        streamed.size[streamed.live] = self.size[live]
        return streamed
