"""The source for few columns, which finds each cluster's neighbour in a k-d tree of the centroids."""

from typing import Any

import numpy as np

from ..._arrays.indexing import inverse_permutation, spans
from ..._distance.search.farthest import Hierarchy
from ..._distance.search.kdtree import KDTree, pieces
from ..._distance.spaces import Points
from ..._runtime import thresholds
from ..._runtime.kernels import load_numba
from ..._runtime.progress import advance
from ..._runtime.ranks import of_each, split
from ..._runtime.threads import parallel_map
from ..drivers.chains import GONE
from ..drivers.rounds import Merges
from ..drivers.sequential import MergeState
from ..lance_williams import divisor, pooled_spread
from ..plan import Plan
from .base import DistanceSource


class Indexed(DistanceSource):
    """The reducible rules of `Centroids`, and complete linkage, for NumPy rows.

    The largest squared distance between two clusters is at least the mean one, so their centroids and spreads
    rule out most pairs. The slots are in the order of the tree, which keeps a round's work in the caches.
    """

    name = "k-d tree"
    hierarchy: Hierarchy | None = None  # The members, under complete linkage.
    chains: Any = None  # Their kernels, once rounds have stalled.
    lost = 0.0  # The operations that recent rounds have taken, beyond what chains would have.
    space: Points
    first_row: Any
    size: Any
    live: Any

    def __init__(self, points: Points, plan: Plan, first_row: Any, size: Any) -> None:
        super().__init__(points, plan, first_row, size)
        order = self._plant(points.x, points.remainder, self.gap, first_row, size)
        if plan.rule.farthest:
            points = points.take(order)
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

    def compact(self) -> None:
        """Give the live clusters new slots in a tree of their own, if any slots are dead."""
        live, tree = self.live, self.tree
        if len(live) == len(self.size):
            return
        anchors, offsets = (np.stack([row[live] for row in part], 1) for part in (tree.anchors, tree.offsets))
        spread = tree.spread[live]
        del tree, self.tree  # Its memory is needed for the new one.
        kept = live[self._plant(anchors, offsets, spread, self.first_row[live], self.size[live])]
        if self.hierarchy:
            self.hierarchy = self.hierarchy._replace(node=self.hierarchy.node[kept])

    def ends_rounds(self: Any, merges: int) -> bool:
        """After a round: whether the tree is too sparse, or `chains` would be faster.

        Ties and growing gaps make merges wait for each other. The time lost so must repay loading the chains.
        """
        clusters = len(self.live)
        cost = thresholds.TREE_ROUND_OPERATIONS + thresholds.TREE_CLUSTER_OPERATIONS * clusters
        self.lost = max(0, self.lost + cost - thresholds.TREE_MERGE_OPERATIONS * merges)
        if self.lost > self.plan.slow_rounds * cost:
            kernels = load_numba(__name__, self.size, self.rule.farthest, operations=self.lost)
            self.chains = kernels if all(of_each(bool(kernels))) else None
            self.lost = 0
        return bool(self.chains) or thresholds.TREE_SHRINKAGE * clusters <= len(self.size)

    def nearest(self, slots: Any) -> tuple[Any, Any]:
        """A cluster with no neighbour up to the ceiling gets itself, at a distance above that."""
        return split(self._search, slots)

    def _search(self, slots: Any) -> tuple[Any, Any]:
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

    def merge_in_chains(self) -> Merges:
        """Make the next merges one at a time, in a compact tree. If they are few, rounds follow.

        They stop at some times the usual gap. Or else one cluster would grow far ahead of the others, and
        have to search its whole rim after each merge there.
        """
        neighbour, gap = self.nearest(self.live)
        ceiling = min(self.plan.ceiling, thresholds.TREE_CHAIN_REACH * float(np.median(gap)))
        point = np.argsort(self.first_row)
        slot = inverse_permutation(point)
        m = len(point)
        slots = np.arange(m)
        usable = np.ones(m, bool)
        hierarchy = self.hierarchy and self.hierarchy._replace(depth=self.hierarchy.depth + m)
        made = np.array([hierarchy.made if hierarchy else 0])
        arguments = self.tree.search_arguments(
            slots[:1].copy(), self.found, self.distance, self.reach, hierarchy
        )
        layout = self.chains.TreeLayout(self.rule, point, slot, self.size, usable, ceiling, made, arguments)
        state = MergeState.start(slot[neighbour[point]], gap[point])
        done = 0
        for starts in spans(m, thresholds.TREE_CALL_MERGES):
            stop = done
            while stop == done < m - 1:
                before, stop = done, min(done + thresholds.TREE_CALL_MERGES, m - 1)
                done, _ = self.chains.follow_chains(layout, state, done, stop, ceiling, slots[starts], usable)
                advance(done - before)
        self.hierarchy = hierarchy and hierarchy._replace(made=int(made[0]), depth=hierarchy.depth - m + done)
        self.live = np.sort(point[state.changed != GONE])
        if done < thresholds.TREE_CHAIN_SHARE * m:
            self.chains = None
        a, b = self.first_row[point][state.pairs[:done].T]
        return a, b, state.heights[:done]
