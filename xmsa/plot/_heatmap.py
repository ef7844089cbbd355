"""A table as colours, with its rows and columns in the order of their trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from .._arrays.autograd import detach
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._cluster.linkage import linkage
from .._cluster.tree import Tree
from .._cluster.variables import cluster_variables
from .._input.checks import as_matrix, require_finite
from .._input.frames import column_names, row_names
from .._input.types import Names
from .._moments.results import Moments
from .._options import require_option
from .._scaling.methods import zscore
from ._branches import Branches
from ._sheet import GREY, LABEL_SIZE, LEAST_ROOM, Sheet, labels_of_rows, labels_of_variables, margin_for
from ._words import LANGUAGES

#: The most tips of a tree beside the image.
_TIPS = 120
#: The shares of the axes that the row tree and the column tree take.
_LEFT, _TOP = 0.2, 0.14


def _require_tree(tree: Any, name: str, count: int, names: Names | None) -> None:
    if tree is None or tree is False:
        return
    if not isinstance(tree, Tree):
        raise TypeError(f"{name} must be a Tree, None to build one or False for none, not {tree!r:.40}.")
    if tree.n != count:
        raise ValueError(f"{name} has {tree.n} leaves, but x has {count} {name}. Pass a tree of its {name}.")
    if names and tree.names and names != tree.names:
        raise ValueError(f"x names its {name} otherwise than their tree, or in another order. Pass its data.")


def _tree(tree: Any, leaves: Array) -> Tree | None:
    if tree is None and leaves.shape[0] > 1:
        return linkage(leaves, "ward")
    return tree or None


def _banded(values: np.ndarray, tree: Tree | None, length: float) -> np.ndarray:
    """The rows in the order of `tree`, with neighbours averaged where they get less than a point each."""
    values, n, bands = (
        values if tree is None else values[to_host(tree.leaf_order)],
        len(values),
        int(length) + 1,
    )
    if n <= bands:
        return values
    starts = np.arange(bands) * n // bands
    return np.add.reduceat(values, starts, dtype=np.float64) / np.diff(starts, append=n)[:, None]


def _colour_scale(values: np.ndarray, reach: float | None) -> dict[str, Any]:
    """Two hues around 0 if there is a `reach` or the values have both signs, else one ramp."""
    if reach is None and not values.min() < 0 < values.max():
        return {"cmap": "viridis"}
    reach = reach or float(np.abs(values).max())
    return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}


def _draw_tree(ax: Axes, tree: Tree, depth: float, *, sideways: bool) -> None:
    """Draw `tree` in the `depth` cells before the first column, or above the first row."""
    branches = Branches(tree, _TIPS)
    tips = branches.tips
    position = branches.positions(branches.edge[tips] + (branches.size[tips] - 1) / 2)
    parts = [branches.links(position)]
    if tree.heights.shape[0] < tree.n - 1:
        parts.append(branches.stems(position, branches.roots, branches.ceiling))
    for lines in parts:
        lines[..., 1] = -0.5 - depth * (0.02 + 0.96 * lines[..., 1] / branches.ceiling)
        segments = list(lines[..., ::-1] if sideways else lines)
        ax.add_collection(LineCollection(segments, colors=GREY, linewidths=0.8), autolim=False)


def _inches(count: int, least: float) -> float:
    """A length at which `count` cells can all be labelled, unless they are too many."""
    return max(least, 1.2 + 0.17 * count) if count <= 60 else 6


def _label(
    sheet: Sheet, axis: Any, names: Sequence[Any], tree: Tree | None, length: float, total: str
) -> None:
    if len(names) * LEAST_ROOM > length:
        axis.set_ticks([])
        sheet.name(axis, sheet.say(total, len(names)))
    else:
        order = range(len(names)) if tree is None else to_host(tree.leaf_order)
        sheet.label_ticks(axis, [names[i] for i in order], length)


def heatmap(
    x: Any,
    rows: Tree | bool | None = None,
    columns: Tree | bool | None = None,
    *,
    standardize: bool = True,
    row_labels: Any = None,
    column_labels: Any = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Draw a table as colours, with its rows and columns clustered and their trees beside it.

    Parameters
    ----------
    x : array or data frame (n, p), or Moments
        Of a `Moments`, the correlations are drawn. Rows or columns too thin to be seen are averaged.
    rows, columns : Tree, None or False
        The trees to order by. False keeps the order. None builds Ward's tree of the values that are drawn,
        or that of `cluster_variables` for correlations.
    standardize : bool, default True
        Draw z-scores, so that columns in different units share one scale. Colours stop at ±3.
    row_labels, column_labels : sequence, optional
        By default the names in `x` or in the trees. For correlations, `column_labels` serve for both.
    ax : Axes, optional
        It holds the trees and the colour bar too. The cell in row i and column j is at (j, i).
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.heatmap([[1, 10], [9, 30], [2, 10]], columns=False, standardize=False)
    >>> ax.images[0].get_array().tolist()
    [[9.0, 30.0], [1.0, 10.0], [2.0, 10.0]]
    """
    require_option(lang, "lang", LANGUAGES)  # Before the trees, which can take long.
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
        require_finite(values, "x", columns=own_columns)
        if standardize and values.shape[0] > 1:
            values, reach, meaning = zscore(values), 3.0, "z-score"
    n, p = values.shape
    _require_tree(rows, "rows", n, own_rows)
    _require_tree(columns, "columns", p, own_columns)
    down = labels_of_rows(row_labels, own_rows or getattr(rows, "names", None), n, "row_labels")
    across = labels_of_variables(
        column_labels, own_columns or getattr(columns, "names", None), p, "column_labels"
    )
    row_tree, column_tree = _tree(rows, values), _tree(columns, values.T)

    size = _inches(p, 6) + margin_for(down), _inches(n, 4.4) + margin_for(across)
    sheet = Sheet(ax, lang, size)
    ax, left = sheet.ax, _LEFT if row_tree or column_tree else 0
    wide, tall = sheet.width * (1 - left), sheet.height * (1 - _TOP)
    cells = _banded(_banded(to_host(values), row_tree, tall).T, column_tree, wide).T
    extent, scale = (-0.5, p - 0.5, n - 0.5, -0.5), _colour_scale(cells, reach)
    image = ax.imshow(cells, aspect="auto", extent=extent, origin="upper", interpolation="nearest", **scale)
    width, height = p * left / (1 - left), n * _TOP / (1 - _TOP)
    if row_tree:
        _draw_tree(ax, row_tree, width, sideways=True)
    if column_tree:
        _draw_tree(ax, column_tree, height, sideways=False)
    ax.set(xlim=(-0.5 - width, p - 0.5), ylim=(n - 0.5, -0.5 - height), frame_on=False)
    ax.grid(False)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    _label(sheet, ax.yaxis, down, row_tree, tall, "{:,} rows")
    _label(sheet, ax.xaxis, across, column_tree, wide, "{:,} columns")

    corner = ax.inset_axes((0.01, 1 - 0.5 * _TOP, 0.8 * _LEFT, 0.16 * _TOP))
    bar = ax.figure.colorbar(
        image, corner, orientation="horizontal", ticks=MaxNLocator(2, symmetric=bool(reach))
    )
    bar.outline.set_visible(False)
    corner.tick_params(labelsize=LABEL_SIZE - 2, length=2, pad=1)
    sheet.texts.append(corner.set_title(sheet.say(meaning), fontsize=LABEL_SIZE - 1, pad=3))
    return sheet.finish()
