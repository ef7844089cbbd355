"""Choosing the source of distances and the drivers, so that a run is fast and stays within its memory."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from .._arrays.core import on_cpu
from .._distance.search.kdtree import suits_tree
from .._distance.spaces import Points, Space
from .._messages import Message
from .._runtime import thresholds
from .._runtime.memory import format_bytes
from .drivers.layouts import layout_kernels
from .lance_williams import Rule
from .memory import GRACE

SourceName = Literal["points", "matrix", "centroids", "members", "k-d tree"]
Driver = Literal["boruvka", "rounds", "windows", "matrix rounds", "chains", "queue"]


class Plan(NamedTuple):
    """How a tree is to be built. Only `rule` and `ceiling` change the tree."""

    rule: Rule
    ceiling: float  # No merge is wanted above it. In the units of the space.
    tile_size: int
    matrix_clusters: int  # The most whose matrix fits in memory.
    few_clusters: int  # Rounds over shortlists hand over at so many...
    host_clusters: int  # ...and rounds over a matrix at so many.
    compacted_slots: int  # A larger matrix is copied once half of it is dead.
    list_length: int
    window_entries: int
    tree_columns: int  # The most that a k-d tree serves.
    source: SourceName = "points"  # The first; any other is a matrix.
    drivers: tuple[Driver, ...] = ("boruvka",)  # In order. Each takes the clusters that are left.
    slow_rounds: int = thresholds.TREE_SLOW_ROUNDS
    compiled_centroids: bool = (
        False  # Whether Numba merges them, so that rounds may end before a matrix fits.
    )
    stores_bounds: bool = False  # Whether the members' distances may be stored as rough bounds.
    stored_bound_columns: int = thresholds.STORED_BOUND_COLUMNS
    centroid_columns: int = (
        thresholds.CENTROID_COLUMNS
    )  # Up to so many, centroids then take a matrix's place.
    stall_rounds: int = thresholds.STALL_ROUNDS  # Rounds have stalled if so many in a row...
    round_merges: int = thresholds.ROUND_MERGES  # ...make fewer merges than this on average.
    window_rows: tuple[int, int] = thresholds.WINDOW_ROWS
    cell_size: int = thresholds.CELL_SIZE
    block_points: int = 2**62  # The most that are searched for together, where memory allows more.


def kernel_saving(space: Space, rule: Rule) -> tuple[float, int]:
    """For a `job`: the least that the kernels which measure rows would save, and their modules.

    The screen and the layouts take longer to compile and often save little, so they ask for themselves.
    """
    per_pair = 0.0
    if isinstance(space, Points):
        p = space.x.shape[1]
        by_members = rule.farthest or not (rule.nearest or rule.geometric or space.measure.squared)
        if not space.measure.sums_squares:
            per_pair = thresholds.SAVED_PER_METRIC_TERM * p
        elif by_members and not (rule.farthest and p >= thresholds.STORED_BOUND_COLUMNS):
            per_pair = thresholds.SAVED_PER_MEMBER_PAIR
        elif p <= thresholds.TREE_COLUMNS:
            per_pair = thresholds.SAVED_PER_TREE_PAIR
    return per_pair * space.n**2 + thresholds.SAVED_PER_MERGE * space.n, thresholds.MEASURING_MODULES


def make_plan(space: Space, rule: Rule, ceiling: float, room: float, **sizes: Any) -> Plan:
    """The plan for `space`, with `room` bytes for a matrix. `sizes` are fields of the plan to take as given.

    1. Single linkage is a spanning tree of the points.
    2. The source is a matrix if it fits and searching would gain nothing: the clusters are few, or the
       distances are given, or the rule allows no rounds. But compiled code reads narrow centroids as fast.
    3. Otherwise the source is the centroids, where they say all about a cluster, or else the members.
    4. A rule that is not reducible takes the closest pair from a queue.
    5. A reducible one merges in rounds over shortlists while there are many clusters. Without centroids,
       windows bridge the way from stalled rounds to a matrix that fits. Rounds go on over the matrix unless
       compiled code on the same device is faster, and nearest-neighbour chains make the last merges.
    6. In few Euclidean columns, a k-d tree serves instead: for the spanning tree, for centroids and for
       complete linkage. Chains take over only if its rounds stall.
    7. In many Euclidean columns, complete linkage may store rough bounds of the members' distances.
    """
    n = space.n
    p = space.x.shape[1] if isinstance(space, Points) else 0
    on_gpu = not on_cpu(space.like)
    factor = thresholds.GPU_MATRIX_FACTOR if on_gpu else 1
    # One more than a point of a grid has nearest neighbours, so that its list gets past the tie.
    edges = min(2 * p + 1, thresholds.EDGE_LIST_LENGTH) if p else thresholds.EDGE_LIST_LENGTH
    defaults: dict[str, Any] = {
        "matrix_clusters": int(math.sqrt(min(max(room, GRACE // 8), 2**62) / 8)),
        "few_clusters": factor * thresholds.FEW_CLUSTERS,
        "host_clusters": thresholds.GPU_HOST_CLUSTERS if on_gpu else thresholds.CPU_HOST_CLUSTERS,
        "compacted_slots": factor * thresholds.COMPACTED_SLOTS,
        "list_length": edges if rule.nearest else thresholds.LIST_LENGTH,
        "tree_columns": thresholds.TREE_FARTHEST_COLUMNS if rule.farthest else thresholds.TREE_COLUMNS,
        # A window also has the room of the searches' copies of the rows.
        "window_entries": int(min(max(room, 0), 2**62)) // 8 + space.block_size + 2 * n * p,
    }
    plan = Plan(rule, ceiling, space.tile_size, **defaults | sizes)
    if n == 1:
        return plan
    if rule.nearest:
        return plan._replace(source="k-d tree" if suits_tree(space, plan.tree_columns) else "points")

    fits = n <= plan.matrix_clusters
    squares = isinstance(space, Points) and space.measure.plain and not space.measure.root
    has_centroids = squares and not rule.farthest
    bounded = rule.reducible and (has_centroids or rule.farthest) and n > plan.few_clusters
    if bounded and suits_tree(space, plan.tree_columns, farthest=rule.farthest):
        return plan._replace(source="k-d tree", drivers=("rounds", "chains"))
    # A GPU's rounds are faster than the host's compiled code.
    wants_centroids = (p <= plan.centroid_columns or not fits) and not (on_gpu and rule.reducible)
    # Should rounds stall and leave more than this, the last driver asks for the kernels again.
    entries = (min(n, plan.few_clusters) if rule.reducible and p else n) ** 2
    compiled_centroids = has_centroids and wants_centroids and bool(layout_kernels("centroids", entries))
    compiled = not on_gpu and (compiled_centroids or bool(layout_kernels("matrix", entries)))
    searches_pay = (
        p > 0 and n > plan.few_clusters and rule.reducible and (has_centroids or not rule.geometric)
    )

    source: SourceName
    if fits and not searches_pay and not compiled_centroids:
        source = "matrix"
    elif has_centroids:
        source = "centroids"
    elif not rule.geometric:
        source = "members"
    else:
        template = (
            "This method needs a copy of the distances, {size}, but there is room for {room}. "
            "Pass the observations, or allow more memory."
        )
        raise MemoryError(Message(template, size=format_bytes(8 * n * n), room=format_bytes(max(room, 0))))

    drivers: list[Driver] = []
    if rule.reducible and source != "matrix" and (n > plan.few_clusters or not compiled_centroids):
        drivers.append("rounds")
    if source == "members":
        drivers.append("windows")
    if rule.reducible and not compiled:
        drivers.append("matrix rounds")
    drivers.append("chains" if rule.reducible else "queue")
    plain = isinstance(space, Points) and isinstance(space.x, np.ndarray) and space.measure.plain
    return plan._replace(
        stores_bounds=rule.farthest and plain and fits and p >= plan.stored_bound_columns,
        source=source,
        drivers=tuple(drivers),
        compiled_centroids=compiled_centroids,
    )
