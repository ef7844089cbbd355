"""Dendrograms, and the measures behind a choice of k."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from .._cluster.quality import KChoice
from .._cluster.tree import Tree
from .._distance.variables import VARIABLE_METRICS
from .._options import require_count, require_option
from ._branches import Branches
from ._sheet import GREY, GUIDE, LEAST_ROOM, Sheet, floats, one_each, palette, require_result, width_of

#: A new figure grows to show this many leaves. A larger tree is cut back to `_TIPS` branches.
_WHOLE, _TIPS = 100, 40
_MEASURES = {
    "silhouette": "Mean silhouette (higher is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
}


def _colours(branches: Branches, clusters: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The colour of each of `nodes`: that of its cluster, or grey if it spans several."""
    colours, n, k = to_rgba_array([*palette(), GREY]), len(clusters), int(clusters.max()) + 1
    count = len(colours) - 1
    if k > count:  # Colours must repeat, so deal them from left to right, which keeps neighbours apart.
        drawn = clusters[branches.order[branches.edge[branches.tips]]]
        turn = np.zeros(k, np.int64)
        turn[drawn] = np.cumsum(np.r_[False, drawn[1:] != drawn[:-1]])
        clusters = turn[clusters]
    return colours[np.where(nodes < 2 * n - k, clusters[branches.order[branches.edge[nodes]]] % count, count)]


def _cut_level(heights: np.ndarray, kept: int) -> float | None:
    """A height with the first `kept` merges below it and the others above, if ties and inversions allow."""
    below, above = heights[:kept].max(initial=0), heights[kept:].min(initial=np.inf)
    return (below + above) / 2 if below < above < np.inf else None


def _distance_name(sheet: Sheet, metric: str) -> str:
    if metric not in VARIABLE_METRICS:
        return sheet.say("Distance")
    similarity, absolute = VARIABLE_METRICS[metric]
    symbol = "r" if similarity == "correlation" else "cos"
    return f"1 − |{symbol}|" if absolute else f"1 − {symbol}"


def dendrogram(
    tree: Tree,
    k: int | None = None,
    *,
    height: float | None = None,
    labels: Any = None,
    max_leaves: int | None = None,
    orientation: str | None = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Draw a tree, with a colour for each cluster of a cut.

    Parameters
    ----------
    tree : Tree
        One that stopped at `max_height` is drawn as the separate trees that it is.
    k, height : optional
        The cut, as for `Tree.cut`. A dashed line marks it, unless ties or inversions leave no such height.
    labels : sequence (n,), optional
        For the leaves. By default their names, or else their numbers.
    max_leaves : int, optional
        A larger tree is drawn down to this many branches, labelled with their sizes. By default, a tree
        is drawn whole if its labels fit, and else down to 40 branches, or up to 100 if the cut needs them.
    orientation : {"top", "right"}, optional
        The side that the root is on. By default the top, or the right if labels are long.
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.dendrogram(xmsa.linkage([[0], [9], [1]]), 2, labels=["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['b', 'a', 'c']
    """
    require_result(tree, "tree", Tree, "linkage or cluster_variables")
    n, heights = tree.n, floats(tree.heights)
    names = (tree.names or range(n)) if labels is None else one_each(labels, "labels", n, "leaf")
    uncut = k is None and height is None
    clusters = tree._labels(n - len(heights) if uncut else k, height)
    count = int(clusters.max()) + 1
    if orientation is None:
        orientation = "right" if max(map(width_of, names[:_WHOLE])) > 9 else "top"
    require_option(orientation, "orientation", ("top", "right"))
    upright = orientation == "top"
    if max_leaves is not None:
        limit = min(n, require_count(max_leaves, "max_leaves", 2))
    elif n <= _WHOLE:
        limit = n
    else:
        limit = min(_WHOLE, 2 * count) if _TIPS < 2 * count <= 2 * _WHOLE else _TIPS

    inches = 1 + 0.16 * min(limit, _WHOLE)
    sheet = Sheet(ax, lang, (max(6.4, inches), 4.4) if upright else (7.2, max(3.2, inches)))
    ax, length = sheet.ax, sheet.width if upright else sheet.height
    room = max(2, int(length / LEAST_ROOM))
    if max_leaves is None and limit > room:
        limit = min(_TIPS, max(2, room * 3 // 4))
    branches = Branches(tree, limit)
    tips, position = branches.tips, branches.positions(np.arange(len(branches.tips)))

    # A cluster's colour runs up to the cut, so that one with a single tip has a colour too.
    level = _cut_level(heights, n - count) if height is None else float(height)
    level = level if level is not None and 0 <= level <= branches.ceiling else None
    forks, first_undone = branches.forks[:, None].repeat(2, axis=1), 2 * n - count
    crossing = (forks >= first_undone) & (branches.children < first_undone)
    heads, tops = branches.children[crossing], branches.height[forks[crossing]]
    parts = [(branches.links(position), branches.forks)]
    if len(heights) < n - 1:
        parts.append((branches.stems(position, branches.roots, branches.ceiling), branches.roots))
    parts.append((branches.stems(position, heads, tops if level is None else tops.clip(None, level)), heads))
    for lines, nodes in parts:
        collection = LineCollection(
            list(lines if upright else lines[..., ::-1]),
            colors=_colours(branches, clusters, nodes),
            linewidths=np.clip(length / len(tips) / 4, 0.5, 1.4),
            rasterized=len(nodes) > 5000,
        )
        ax.add_collection(collection, autolim=False)
    if level is not None or len(heights) < n - 1:
        (ax.axhline if upright else ax.axvline)(branches.ceiling if level is None else level, **GUIDE)

    along, up = (-0.7, len(tips) - 0.3), (-0.008 * branches.ceiling, 1.04 * branches.ceiling)
    ax.set(xlim=along if upright else up, ylim=up if upright else along[::-1])
    leaf_axis, height_axis = (ax.xaxis, ax.yaxis) if upright else (ax.yaxis, ax.xaxis)
    ax.spines["bottom" if upright else "left"].set_visible(False)
    leaf_axis.grid(False)
    sheet.name(height_axis, _distance_name(sheet, tree.metric))
    if len(tips) > room:
        leaf_axis.set_ticks([])
    else:
        sheet.label_ticks(leaf_axis, [names[i] if i < n else f"({branches.size[i]:,})" for i in tips], length)
        if tips.max() >= n:
            sheet.name(leaf_axis, sheet.say("Cluster sizes in brackets"))
    if branches.hidden:
        sheet.note(sheet.say("Smaller clusters not shown: {:,}", branches.hidden))
    return sheet.finish()


def k_choice(
    choice: KChoice, measure: str = "silhouette", *, ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Draw a measure of each number of clusters, and mark the best by that measure.

    Parameters
    ----------
    choice : KChoice
        From `choose_k`.
    measure : {"silhouette", "calinski_harabasz", "davies_bouldin"}
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> x = [[0], [1], [10], [11], [20], [21]]
    >>> xmsa.plot.k_choice(xmsa.choose_k(x, xmsa.linkage(x))).get_legend().get_texts()[0].get_text()
    'Best: k = 3'
    """
    require_result(choice, "choice", KChoice, "choose_k")
    require_option(measure, "measure", _MEASURES)
    if getattr(choice, measure) is None:
        raise ValueError(f"{measure} needs rows, not variables or precomputed distances. Use 'silhouette'.")
    values = floats(getattr(choice, measure))
    merit = np.nan_to_num(-values if measure == "davies_bouldin" else values, nan=-np.inf)
    best = choice.best if measure == "silhouette" else choice.ks[np.argmax(merit)]
    sheet = Sheet(ax, lang, (5.6, 3.6))
    sheet.ax.plot(choice.ks, values, "o-", color=palette()[0], markersize=5)
    sheet.legend([sheet.ax.axvline(best, **GUIDE)], [sheet.say("Best: k = {}", best)])
    sheet.count_along_x()
    sheet.name_axes("Number of clusters", _MEASURES[measure])
    return sheet.finish()
