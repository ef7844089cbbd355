"""Following a plan: each driver in turn, until the next one would be faster."""

import collections
import contextlib
from typing import Any

from .._arrays.core import on_cpu
from .._arrays.types import Array
from .._distance.spaces import Points, Space
from .._runtime import thresholds
from .._runtime.ranks import alone, of_each
from .drivers.boruvka import spanning_edges
from .drivers.rounds import Merges, merge_in_rounds
from .drivers.sequential import merge_in_order
from .drivers.windows import merge_in_windows
from .plan import Plan
from .sources.base import DistanceSource
from .sources.centroids import Centroids
from .sources.farthest import open_members
from .sources.indexed import Indexed
from .sources.matrix import Matrix
from .sources.streamed import Streamed

_SOURCES: dict[str, Any] = {"matrix": Matrix, "centroids": Centroids, "members": open_members}


class _Handover:
    """Watches the rounds, and says after each whether it was the last."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.gains: collections.deque[float] = collections.deque(maxlen=plan.stall_rounds)

    @property
    def stalled(self) -> bool:
        """Whether round after round achieves so little that merging one pair at a time is faster."""
        return len(self.gains) == self.plan.stall_rounds and sum(self.gains) < 0

    def ends_searches(self, source: DistanceSource, merges: int) -> bool:
        plan, space = self.plan, source.space
        clusters = source.live.shape[0]
        measured = sum(of_each(source.measured)) if isinstance(source, Streamed) else 0
        share = measured / space.n**2  # Of all the distances.
        source.measured = 0
        # Windows would make so many merges for as much measuring. A GPU measures faster than that.
        by_windows = share * clusters / thresholds.WINDOW_ROWS_PER_MERGE if on_cpu(space.like) else 0
        self.gains.append(merges - plan.round_merges - by_windows)
        # A round's searches must cost less than the entries that it takes off the matrix.
        dear = (
            share * (6 * space.n**2 + space.operations)
            > thresholds.STORED_ENTRY_OPERATIONS * 2 * clusters * merges
        )
        due = dear or merges < clusters // thresholds.CLUSTERS_PER_MERGE or clusters <= source.few_clusters
        return self.stalled or (due and (plan.compiled_centroids or clusters <= plan.matrix_clusters))

    def suits_matrix_rounds(self, source: DistanceSource) -> bool:
        many = source.live.shape[0] > self.plan.host_clusters
        return "matrix rounds" in self.plan.drivers and many and not self.stalled

    def wants_matrix(self, source: DistanceSource) -> bool:
        """Whether to store the distances between the live clusters in a new matrix."""
        plan = self.plan
        clusters, slots = source.live.shape[0], source.size.shape[0]
        if isinstance(source, Matrix):  # The old and the new one are held at once.
            half_dead = slots > plan.compacted_slots and 2 * clusters <= slots
            return half_dead and int(1.35 * slots) <= plan.matrix_clusters
        if isinstance(source, Centroids):
            compiled = plan.compiled_centroids or (self.stalled and not on_cpu(source.size))
            as_fast = compiled and source.anchors.shape[1] <= plan.centroid_columns
            return clusters <= plan.matrix_clusters and not as_fast
        return True

    def ends_matrix_rounds(self, matrix: DistanceSource, merges: int) -> bool:
        self.gains.append(merges - self.plan.round_merges)
        return self.wants_matrix(matrix) or not self.suits_matrix_rounds(matrix)


def _merge_on_tree(indexed: Indexed) -> dict[str, list[Merges]]:
    made: dict[str, list[Merges]] = collections.defaultdict(list)
    with contextlib.ExitStack() as until_the_end:
        while indexed.live.shape[0] > 1:
            indexed.compact()
            if indexed.chains:
                until_the_end.enter_context(alone())  # Each rank follows them with its own rounding.
                made["chains on k-d tree"].append(indexed.merge_in_chains())
            else:
                made["rounds on k-d tree"] += merge_in_rounds(indexed, Indexed.ends_rounds)
    return made


def follow_plan(plan: Plan, space: Space, first_row: Array, size: Array) -> dict[str, list[Merges]]:
    """The merges between first rows, in the space's own units, under the name of what made them."""
    if "boruvka" in plan.drivers:
        edges = spanning_edges(space, plan)
        return {f"boruvka on {plan.source}": [(first_row[i], first_row[j], d) for i, j, d in edges]}
    if plan.source == Indexed.name and isinstance(space, Points):
        return _merge_on_tree(Indexed(space, plan, first_row, size))
    made: dict[str, list[Merges]] = collections.defaultdict(list)
    source: DistanceSource = _SOURCES[plan.source](space, plan, first_row, size)
    handover = _Handover(plan)
    if "rounds" in plan.drivers:
        made[f"rounds on {source.name}"] += merge_in_rounds(source, handover.ends_searches)
    if "windows" in plan.drivers and isinstance(source, Streamed):
        made["windows on members"] += merge_in_windows(source)
    if source.live.shape[0] > 1 and handover.wants_matrix(source):
        source = Matrix.of(source)
    while isinstance(source, Matrix) and handover.suits_matrix_rounds(source):
        if handover.wants_matrix(source):
            source = Matrix.of(source)
        made["rounds on matrix"] += merge_in_rounds(source, handover.ends_matrix_rounds)
    if source.live.shape[0] > 1 and isinstance(source, Matrix | Centroids):
        made[f"{plan.drivers[-1]} on {source.name}"].append(merge_in_order(source))
    return made
