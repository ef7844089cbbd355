"""Dendrograms, and the measures behind a choice of k."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .. import KChoice, Tree
from .._distance.variables import VARIABLE_METRICS
from .._errors import InputError
from .._messages import Language
from .._options import require_count, require_option
from . import _limits
from ._branches import Branches
from ._panel import Panel
from ._style import GREY, GUIDE, LEAST_ROOM, palette, width_of
from ._values import Labels, floats, one_each, require_result

Orientation = Literal["top", "right"]
Measure = Literal["silhouette", "calinski_harabasz", "davies_bouldin"]

_MEASURES = {
    "silhouette": "Mean silhouette (higher is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
}


def _colours(branches: Branches, clusters: np.ndarray, first_undone: int, nodes: np.ndarray) -> np.ndarray:
    """The colour of each of `nodes`: that of its cluster, or grey if it spans several or is in none."""
    colours = to_rgba_array([*palette(), GREY])
    k = int(clusters.max()) + 1
    count = len(colours) - 1
    if k > count:  # Colours must repeat, so deal them from left to right, which keeps neighbours apart.
        drawn = clusters[branches.order[branches.edge[branches.tips]]]
        drawn = drawn[drawn >= 0]
        turn = np.zeros(k, np.int64)
        turn[drawn] = np.cumsum(np.diff(drawn, prepend=drawn[:1]) != 0)
        clusters = np.where(clusters < 0, -1, turn[clusters])
    own = clusters[branches.order[branches.edge[nodes]]]
    return colours[np.where((nodes < first_undone) & (own >= 0), own % count, count)]


def _cut_level(heights: np.ndarray, kept: int) -> float | None:
    """A height with the first `kept` merges below it and the others above, if ties and inversions allow."""
    below, above = heights[:kept].max(initial=0), heights[kept:].min(initial=np.inf)
    return (below + above) / 2 if below < above < np.inf else None


def _distance_name(metric: str) -> str:
    if metric not in VARIABLE_METRICS:
        return "Distance"
    similarity, absolute = VARIABLE_METRICS[metric]
    symbol = "r" if similarity == "correlation" else "cos"
    return f"1 − |{symbol}|" if absolute else f"1 − {symbol}"


def dendrogram(
    tree: Tree,
    k: int | None = None,
    *,
    height: float | None = None,
    min_size: float | None = None,
    labels: Labels | None = None,
    cluster_labels: Labels | None = None,
    max_leaves: int | None = None,
    orientation: Orientation | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw a tree, with a colour for each cluster of a cut.

    Parameters
    ----------
    tree : Tree
        One that stopped at `max_height` is drawn as the separate trees that it is.
    k : int, optional
        The number of clusters to cut into, as for `Tree.cut`.
    height : float, optional
        Or the height of the cut. A dashed line marks the cut, unless ties or inversions leave no
        such height.
    min_size : int, optional
        As for `Tree.cut`. Smaller clusters are grey.
    labels : sequence (n,), optional
        For the leaves, and for any rows that were dropped. By default their names, or else their positions.
    cluster_labels : sequence (k,), optional
        For a legend of the clusters, which is drawn if each has a colour of its own.
    max_leaves : int, optional
        A larger tree is drawn down to this many branches, labelled with their sizes. By default, a tree
        is drawn whole if its labels fit, and else down to 40 branches, or up to 100 if the cut needs them.
    orientation : {"top", "right"}, optional
        The side that the root is on. By default the top, or the right if labels are long.
    ax : Axes, optional
        Where to draw; by default on a new figure.
    lang : {"en", "zh"}
        The language of the plot's own words: English or Chinese.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.dendrogram(xmsa.linkage([[0], [9], [1]]), 2, labels=["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['b', 'a', 'c']
    """
    require_result(tree, "tree", Tree, "linkage or cluster_variables")
    n = tree.n
    heights = floats(tree.heights)
    given = tree._n_given
    what = "leaf" if given == n else "row, dropped or not"
    names = (tree.names or range(given)) if labels is None else one_each(labels, "labels", given, what)
    if given > n:
        names = [names[i] for i in tree._places.tolist()]
    uncut = k is None and height is None
    large = None if uncut else tree._large(min_size)
    k = n - len(heights) if uncut else k
    clusters = tree._labels(k, height, large)
    # The small clusters count too.
    count = n - (tree._merges_below(height) if k is None else tree._merges_leaving(k, large))
    whole, fewest = _limits.DENDROGRAM_LEAVES, _limits.DENDROGRAM_TIPS
    if orientation is None:
        orientation = "right" if max(map(width_of, names[:whole])) > 9 else "top"
    require_option(orientation, "orientation", Orientation)
    upright = orientation == "top"
    if max_leaves is not None:
        limit = min(n, require_count(max_leaves, "max_leaves", 2))
    elif n <= whole:
        limit = n
    else:
        limit = min(whole, max(fewest, 2 * count)) if count <= whole else fewest

    inches = 1 + 0.16 * min(limit, whole)
    panel = Panel(ax, lang, (max(6.4, inches), 4.4) if upright else (7.2, max(3.2, inches)))
    ax = panel.ax
    length = panel.width if upright else panel.height
    room = max(2, int(length / LEAST_ROOM))
    if max_leaves is None and limit > room:
        limit = min(fewest, max(2, room * 3 // 4))
    branches = Branches(tree, limit)
    tips = branches.tips
    position = branches.positions(np.arange(len(tips)))

    # A cluster's colour runs up to the cut, so that one with a single tip has a colour too.
    level = _cut_level(heights, n - count) if height is None else float(height)
    level = level if level is not None and 0 <= level <= branches.ceiling else None
    forks = branches.forks[:, None].repeat(2, axis=1)
    first_undone = 2 * n - count
    crossing = (forks >= first_undone) & (branches.children < first_undone)
    heads = branches.children[crossing]
    tops = branches.height[forks[crossing]]
    stems = branches.stems(position, heads, tops if level is None else tops.clip(None, level))
    width = np.clip(length / len(tips) / 4, 0.5, 1.4)
    for lines, nodes in [*branches.lines(position), (stems, heads)]:
        segments = list(lines if upright else lines[..., ::-1])
        colours = _colours(branches, clusters, first_undone, nodes)
        collection = LineCollection(segments, colors=colours, linewidths=width, rasterized=len(nodes) > 5000)
        ax.add_collection(collection, autolim=False)
    if level is not None or branches.is_forest:
        (ax.axhline if upright else ax.axvline)(branches.ceiling if level is None else level, **GUIDE)

    along, up = (-0.7, len(tips) - 0.3), (-0.008 * branches.ceiling, 1.04 * branches.ceiling)
    ax.set(xlim=along if upright else up, ylim=up if upright else along[::-1])
    leaf_axis, height_axis = (ax.xaxis, ax.yaxis) if upright else (ax.yaxis, ax.xaxis)
    ax.spines["bottom" if upright else "left"].set_visible(False)
    leaf_axis.grid(False)
    panel.name(height_axis, _distance_name(tree.metric))
    if len(tips) > room:
        leaf_axis.set_ticks([])
    else:
        panel.label_ticks(leaf_axis, [names[i] if i < n else f"({branches.size[i]:,})" for i in tips], length)
        if tips.max() >= n:
            panel.name(leaf_axis, "Cluster sizes in brackets")
    if cluster_labels is not None:
        key = one_each(cluster_labels, "cluster_labels", int(clusters.max()) + 1, "cluster")
        if 0 < len(key) <= len(palette()):
            lines_of_key = [Line2D([], [], color=colour) for colour in palette()]
            panel.legend(list(zip(lines_of_key, key, strict=False)), "outside")
    if given > n and not branches.hidden:
        panel.note("Incomplete rows dropped: {count:,}", count=given - n)
    if branches.hidden:
        panel.note("Smaller clusters not shown: {count:,}", count=branches.hidden)
    return panel.finish()


def k_choice(
    choice: KChoice, measure: Measure = "silhouette", *, ax: Axes | None = None, lang: Language = "en"
) -> Axes:
    """Draw a measure of each number of clusters, and mark the best by that measure.

    Parameters
    ----------
    choice : KChoice
        From `choose_k`.
    measure : {"silhouette", "calinski_harabasz", "davies_bouldin"}
        What to draw. The last two need a choice made from rows.
    ax : Axes, optional
        Where to draw; by default on a new figure.
    lang : {"en", "zh"}
        The language of the plot's own words: English or Chinese.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> import xmsa
    >>> x = [[0], [1], [10], [11], [20], [21]]
    >>> xmsa.plot.k_choice(xmsa.choose_k(x, xmsa.linkage(x))).get_legend().get_texts()[0].get_text()
    'Best: k = 3'
    """
    require_result(choice, "choice", KChoice, "choose_k")
    require_option(measure, "measure", Measure)
    if getattr(choice, measure) is None:
        raise InputError("measure", f"{measure} needs rows that have centroids. Use 'silhouette'.")
    values = floats(getattr(choice, measure))
    merit = np.nan_to_num(-values if measure == "davies_bouldin" else values, nan=-np.inf)
    best = choice.best if measure == "silhouette" else choice.ks[np.argmax(merit)]
    panel = Panel(ax, lang, (5.6, 3.6))
    panel.ax.plot(choice.ks, values, "o-", color=palette()[0], markersize=5)
    panel.legend([(panel.ax.axvline(best, **GUIDE), panel.say("Best: k = {k}", k=best))])
    panel.count_along_x("Number of clusters")
    panel.name(panel.ax.yaxis, _MEASURES[measure])
    return panel.finish()
