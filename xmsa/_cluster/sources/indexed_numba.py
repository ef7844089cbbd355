"""The clusters of a k-d tree as a layout, in which chains take about a microsecond for each merge."""

from typing import Any, NamedTuple

import numpy as np

from ..._distance.search.kdtree import COORDINATES, DIVISOR, SPREAD, WIDTH
from ..._distance.search.kdtree_numba import fit_box, search
from ..._distance.search.ties import tie_key
from ..._runtime.jit import borrowing, kernel
from ..drivers import chains
from ..drivers.layouts_numba import LAYOUTS
from ..lance_williams import Rule, divisor, pooled_spread, shares


class TreeLayout(NamedTuple):
    """Slots are in the order of the first rows, as the tie rule needs. The arrays are the source's own."""

    rule: Rule
    point: Any  # By slot.
    slot: Any  # By point.
    size: Any  # By point.
    usable: Any  # By slot. A cluster whose search is too long for one call is left to the rounds.
    ceiling: float
    made: Any  # The merges in the hierarchy, in an array of one.
    arguments: Any  # Those of `search`, for one point.


def _closest(layout: Any, i: Any) -> Any:
    found, distance = layout.arguments.found, layout.arguments.distance
    layout.arguments.points[0] = point = layout.point[i]
    distance[point, 0] = 0
    layout.arguments.reach[point] = layout.ceiling
    if search(*layout.arguments)[0] == 0:
        layout.usable[i] = False
        return -np.inf, i, -np.inf
    return tie_key(distance[point, 0]), layout.slot[found[point, 0]], distance[point, 0]


@borrowing
def _add_parent(hierarchy: Any, made: Any, a: int, b: int) -> None:
    if hierarchy is not None:
        left, right = hierarchy.node[a], hierarchy.node[b]
        hierarchy.node[a] = parent = len(hierarchy.x) + made[0]
        hierarchy.children[made[0], 0] = left
        hierarchy.children[made[0], 1] = right
        for k in range(hierarchy.boxes.shape[1]):
            hierarchy.boxes[parent, k] = min(hierarchy.boxes[left, k], hierarchy.boxes[right, k])
        made[0] += 1


def _join(layout: Any, a: Any, b: Any) -> None:
    nodes, first = layout.arguments.nodes, layout.arguments.first
    rule, size = layout.rule, layout.size
    a, b = layout.point[a], layout.point[b]
    share_a, share_b = shares(rule, size[a], size[b])
    size[a] += size[b]
    _add_parent(layout.arguments.hierarchy, layout.made, a, b)
    u, v = first + a, first + b
    p = (len(nodes) - COORDINATES) // 2
    square = 0.0
    for k in range(COORDINATES, COORDINATES + p):
        gap = (nodes[k, v] - nodes[k, u]) + (nodes[k + p, v] - nodes[k + p, u])
        nodes[k + p, u] += share_b * gap
        square += gap * gap
    nodes[DIVISOR, u] = divisor(rule, size[a])
    if not rule.ward:
        nodes[SPREAD, u] = pooled_spread(nodes[SPREAD, u], nodes[SPREAD, v], share_a, share_b, square)
    nodes[SPREAD, v] = np.inf
    while u >= WIDTH:
        u, v = u // WIDTH - 1, v // WIDTH - 1
        fit_box(nodes, u, first, np.bool_(True))
        if v != u:
            fit_box(nodes, v, first, np.bool_(True))


LAYOUTS[TreeLayout] = _closest, _join
follow_chains = kernel(chains.follow_chains, uses=__name__)
