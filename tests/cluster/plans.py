"""Plans that send small inputs down the paths that large ones take."""

import functools

from xmsa._cluster.linkage import build_tree
from xmsa._cluster.plan import make_plan

_SEARCHING = {
    "host_clusters": 8,
    "few_clusters": 12,
    "centroid_columns": 0,
    "tree_columns": 0,
    "cell_size": 6,
    "block_points": 24,
    "list_length": 3,
}
ROUTES = {
    "stored": {"host_clusters": 8},
    "staged": _SEARCHING | {"matrix_clusters": 30},
    "never stored": _SEARCHING | {"matrix_clusters": 0},
    "stalled": _SEARCHING
    | {"matrix_clusters": 0, "stall_rounds": 2, "round_merges": 10**6, "window_rows": (6, 24)},
}


def planned(**sizes):
    """`linkage`, by a plan that has these `sizes`."""
    planner = functools.partial(make_plan, **sizes)

    def linkage(x, method="average", metric="euclidean", *, memory_limit=None, max_height=None, **params):
        return build_tree(planner, x, method, metric, params, memory_limit, max_height)

    return linkage
