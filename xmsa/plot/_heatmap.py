"""A table as colours, with its rows and columns in the order of their trees."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from .. import Moments, Tree, cluster_variables, linkage, zscore
from .._arrays.core import detach, namespace, to_host
from .._arrays.floats import quiet_overflow
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.checks import as_matrix, require_finite
from .._input.frames import column_names, row_names
from .._input.missing import incomplete_rows, without_rows
from .._input.types import Data, Names
from .._messages import Language
from .._options import require_option
from . import _limits
from ._branches import Branches
from ._panel import Panel
from ._style import GREY, IMAGE, LABEL_SIZE, LEAST_ROOM, margin_for
from ._values import Labels, bin_means, labels_of_rows, labels_of_variables

#: A tree to order by, None to build one, or False to keep the order.
Order: TypeAlias = Tree | Literal[False] | None

#: The shares of the axes that the row tree and the column tree take.
_LEFT, _TOP = 0.2, 0.14


def _require_tree(tree: object, name: str, count: int, names: Names | None) -> None:
    if tree is None or tree is False:
        return
    if not isinstance(tree, Tree):
        raise InputTypeError(name, f"{name} must be a Tree, None to build one or False, not {tree!r:.40}.")
    if (given := tree._n_given) != count:
        raise InputError(name, f"{name} has {given} leaves, but x has {count} {name}. Pass its tree.")
    if names and tree.names and names != tree.names:
        raise InputError(name, f"x and the tree have other names or another order of {name}. Pass its data.")


def _tree(tree: Order, leaves: Array) -> Tree | None:
    if tree is not None or leaves.shape[0] < 2:
        return tree or None
    return linkage(leaves, missing="pairwise") if len(incomplete_rows(leaves)) else linkage(leaves, "ward")


def _banded(values: np.ndarray, tree: Tree | None, length: float) -> np.ndarray:
    """The rows in the order of `tree`, with neighbours averaged where they get less than a point each."""
    ordered = values if tree is None else values[to_host(tree.leaf_order)]
    bins, gaps = int(length) + 1, np.isnan(ordered)
    if not gaps.any():
        return bin_means(ordered, bins)[0]
    with quiet_overflow():
        return bin_means(np.where(gaps, 0, ordered), bins)[0] / bin_means(~gaps, bins)[0]


def _colour_scale(values: np.ndarray, reach: float | None) -> dict[str, Any]:
    """Two hues around 0 if there is a `reach` or the values have both signs, else one ramp."""
    if reach is None and not np.nanmin(values) < 0 < np.nanmax(values):
        return {"cmap": "viridis"}
    reach = reach or float(np.nanmax(np.abs(values)))
    return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}


def _draw_tree(ax: Axes, tree: Tree, depth: float, *, sideways: bool) -> None:
    """Draw `tree` in the `depth` cells before the first column, or above the first row."""
    branches = Branches(tree, _limits.HEATMAP_TIPS)
    tips = branches.tips
    position = branches.positions(branches.edge[tips] + (branches.size[tips] - 1) / 2)
    for lines, _ in branches.lines(position):
        lines[..., 1] = -0.5 - depth * (0.02 + 0.96 * lines[..., 1] / branches.ceiling)
        segments = list(lines[..., ::-1] if sideways else lines)
        ax.add_collection(LineCollection(segments, colors=GREY, linewidths=0.8), autolim=False)


def _inches(count: int, least: float) -> float:
    """A length at which `count` cells can all be labelled, unless they are too many."""
    return max(least, 1.2 + 0.17 * count) if count <= 60 else 6


def _label(panel: Panel, axis: Axis, names: Sequence[Any], tree: Tree | None, length: float) -> None:
    count = len(names) if tree is None else tree.n
    if count * LEAST_ROOM > length:
        axis.set_ticks([])
        panel.name(axis, "{count:,} columns" if axis is panel.ax.xaxis else "{count:,} rows", count=count)
    else:
        order = range(len(names)) if tree is None else to_host(tree.leaf_order)
        panel.label_ticks(axis, [names[i] for i in order], length)


def heatmap(
    x: Data[Array] | Moments,
    rows: Order = None,
    columns: Order = None,
    *,
    standardize: bool = True,
    row_labels: Labels | None = None,
    column_labels: Labels | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw a table as colours, with its rows and columns clustered and their trees beside it.

    Parameters
    ----------
    x : array or data frame (n, p), or Moments
        Of a `Moments`, the correlations are drawn. Rows or columns too thin to be seen are averaged.
    rows : Tree, None or False
        The tree to order the rows by. False keeps the order. None builds Ward's tree of the values that are
        drawn, or that of `cluster_variables` for correlations. Gaps in `x` need a tree that was built with
        `missing`: its dropped rows are left out, other gaps are blank, and the default is average linkage.
    columns : Tree, None or False
        The same for the columns.
    standardize : bool, default True
        Draw z-scores, so that columns in different units share one scale. Colours stop at ±3.
    row_labels : sequence (n,), optional
        By default the names in `x` or in the tree.
    column_labels : sequence (p,), optional
        Likewise. For correlations, they serve for the rows too.
    ax : Axes, optional
        It holds the trees and the colour bar too. The cell in row i and column j is at (j, i).
    lang : {"en", "zh"}
        The language of the plot's own words: English or Chinese.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.heatmap([[1, 10], [9, 30], [2, 10]], columns=False, standardize=False)
    >>> ax.images[0].get_array().tolist()
    [[9.0, 30.0], [1.0, 10.0], [2.0, 10.0]]
    """
    require_option(lang, "lang", Language)  # Before the trees, which can take long.
    if isinstance(x, Moments):
        own_columns = own_rows = x.columns
        values, reach, meaning = detach(x.corr), 1.0, "Correlation"
        if (rows is None or columns is None) and values.shape[0] > 1:
            shared = rows or columns or cluster_variables(x)
            rows, columns = (shared if tree is None else tree for tree in (rows, columns))
        if row_labels is None:
            row_labels = labels_of_variables(column_labels, x.columns, values.shape[0], "column_labels")
    else:
        own_rows, own_columns = row_names(x), column_names(x)
        values, reach, meaning = detach(as_matrix(x, "x")), None, "Value"
        xp = namespace(values)
        has_gaps = any(getattr(tree, "missing", "raise") != "raise" for tree in (rows, columns))
        require_finite(
            xp.where(xp.isnan(values), 0.0, values) if has_gaps else values, "x", columns=own_columns
        )
        if standardize and values.shape[0] > 1:
            values, reach, meaning = (
                zscore(values, missing="pairwise" if has_gaps else "raise"),
                3.0,
                "z-score",
            )
    n, p = values.shape
    _require_tree(rows, "rows", n, own_rows)
    _require_tree(columns, "columns", p, own_columns)
    down = labels_of_rows(row_labels, own_rows or getattr(rows, "names", None), n, "row_labels")
    own_columns = own_columns or getattr(columns, "names", None)
    across = labels_of_variables(column_labels, own_columns, p, "column_labels")
    row_tree = _tree(rows, values)
    drawn = values if row_tree is None else without_rows(values, row_tree._not_leaves)
    column_tree = _tree(columns, drawn.T)
    n = drawn.shape[0]
    p = p if column_tree is None else column_tree.n

    size = _inches(p, 6) + margin_for(down), _inches(n, 4.4) + margin_for(across)
    panel = Panel(ax, lang, size)
    ax = panel.ax
    left = _LEFT if row_tree or column_tree else 0
    wide, tall = panel.width * (1 - left), panel.height * (1 - _TOP)
    cells = _banded(_banded(to_host(values), row_tree, tall).T, column_tree, wide).T
    image = ax.imshow(cells, extent=(-0.5, p - 0.5, n - 0.5, -0.5), **IMAGE, **_colour_scale(cells, reach))
    width, height = p * left / (1 - left), n * _TOP / (1 - _TOP)
    if row_tree:
        _draw_tree(ax, row_tree, width, sideways=True)
    if column_tree:
        _draw_tree(ax, column_tree, height, sideways=False)
    ax.set(xlim=(-0.5 - width, p - 0.5), ylim=(n - 0.5, -0.5 - height), frame_on=False)
    ax.grid(False)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    _label(panel, ax.yaxis, down, row_tree, tall)
    _label(panel, ax.xaxis, across, column_tree, wide)

    corner = ax.inset_axes((0.01, 1 - 0.5 * _TOP, 0.8 * _LEFT, 0.16 * _TOP))
    ticks = MaxNLocator(2, symmetric=bool(reach))
    bar = ax.figure.colorbar(image, corner, orientation="horizontal", ticks=ticks)
    bar.outline.set_visible(False)
    corner.tick_params(labelsize=LABEL_SIZE - 2, length=2, pad=1)
    panel.texts.append(corner.set_title(panel.say(meaning), fontsize=LABEL_SIZE - 1, pad=3))
    return panel.finish()
