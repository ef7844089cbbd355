"""Rows and variables in the plane of two components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from .. import PCA
from .._arrays.core import to_host
from .._arrays.types import Array
from .._errors import InputError
from .._input.frames import row_names
from .._input.types import Data
from .._messages import Language
from .._options import require_count
from . import _limits
from ._panel import Panel
from ._style import GREY, ZERO, palette
from ._values import Labels, floats, labels_of_rows, labels_of_variables, one_each, require_result, strongest

_ARROW_COLOUR = "#a3283a"


def _plane(fit: PCA, components: Any) -> list[int]:
    count = np.count_nonzero(floats(fit.deviations))
    if count < 2:
        cause = "keeps one. Fit it with n_components=2 or more" if fit.rank > 1 else f"has rank {fit.rank}"
        raise InputError("fit", f"A biplot needs two components, but this fit {cause}.")
    if not np.iterable(components) or len(pair := list(components)) != 2 or pair[0] == pair[1]:
        raise InputError("components", f"components must be two different numbers, not {components!r}.")
    return [require_count(j, "Each of components", 0, int(count) - 1) for j in pair]


def _standard_scores(fit: PCA, x: Data[Array], plane: list[int]) -> np.ndarray:
    scores = to_host(fit.transform(x))
    if fit.whiten == "zca":
        return scores @ floats(fit.components)[plane].T
    return floats(scores[:, plane]) / (1 if fit.whiten else floats(fit.deviations)[plane])


def _group_colours(panel: Panel, groups: Sequence[Any]) -> np.ndarray:
    """The colour of each row. Adds their legend."""
    if not (numbered := all(isinstance(group, int) for group in groups)):
        groups = [str(group) for group in groups]
    colours = palette()
    names = sorted(set(groups)) if numbered else list(dict.fromkeys(groups))
    if len(names) > len(colours):
        panel.note("{groups:,} groups share {colours} colours", groups=len(names), colours=len(colours))
    else:
        keys = [Line2D([], [], ls="", marker="o", color=colour) for colour in colours[: len(names)]]
        panel.legend(list(zip(keys, names, strict=True)), "outside")
    turn = {name: i % len(colours) for i, name in enumerate(names)}
    return to_rgba_array(colours)[[turn[group] for group in groups]]


def biplot(
    fit: PCA,
    x: Data[Array],
    *,
    components: tuple[int, int] = (0, 1),
    groups: Labels | None = None,
    labels: Labels | None = None,
    column_labels: Labels | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw rows as points and variables as arrows, in the plane of two components.

    The axes read as scores before any whitening, and a standard deviation is equally long on both. An
    arrow gives its variable's correlations with the two components, on a scale where the circle is 1.

    Parameters
    ----------
    fit : PCA
        Of many variables, the 15 with the longest arrows are drawn.
    x : array or data frame (n, p)
        The rows.
    components : pair of int, default (0, 1)
        The positions of the components along the two axes.
    groups : sequence (n,), optional
        What to colour the rows by, such as ``tree.cut(k)``.
    labels : sequence (n,), optional
        For the rows; by default their names. Beyond 60 rows, or fewer on small axes, only the 5 farthest
        are labelled.
    column_labels : sequence (p,), optional
        For the variables; by default their names.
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
    >>> x = [[2, 0], [-2, 0], [0, 1], [0, -1]]
    >>> xmsa.plot.biplot(xmsa.pca(x), x).get_xlabel()
    'PC1 (80.0%)'
    """
    require_result(fit, "fit", PCA, "pca")
    plane = _plane(fit, components)
    unit = floats(fit.deviations)[plane]
    arrows = floats(fit.loadings)[:, plane]
    standard = _standard_scores(fit, x, plane)
    n, p = len(standard), len(arrows)
    names = labels_of_rows(labels, row_names(x), n)
    variables = labels_of_variables(column_labels, fit.columns, p, "column_labels")
    members = None if groups is None else one_each(groups, "groups", n, "row")
    if len(scored := np.flatnonzero(~np.isnan(standard[:, 0])).tolist()) < n:
        standard = standard[scored]
        names = [names[i] for i in scored]
        members = None if members is None else [members[i] for i in scored]
        n = len(scored)
    panel = Panel(ax, lang, (8, 6.6))
    ax = panel.ax
    scores = standard * unit
    distances = np.hypot(*standard.T)
    colours = palette()[0] if members is None else _group_colours(panel, members)
    panel.scatter(scores[:, 0], scores[:, 1], colours, distances)

    radius = max(2.0, 0.7 * distances.max(initial=0))
    drawn = strongest(np.hypot(*arrows.T), _limits.BIPLOT_ARROWS)
    ends = arrows[drawn] * radius * unit
    style: dict[str, Any] = {"color": _ARROW_COLOUR, "alpha": 0.6, "zorder": 0.9}
    if n > _limits.RASTER_POINTS:  # Arrows go under a few points, but over a crowd.
        style = {"color": rcParams["text.color"], "zorder": 2}
    style |= {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "inches", "width": 0.018}
    ax.quiver(*np.zeros_like(ends).T, *ends.T, **style)
    panel.keep_clear(np.multiply.outer(np.linspace(0.2, 1, 33), ends).reshape(-1, 2))
    ax.add_patch(Ellipse((0, 0), *2 * radius * unit, fill=False, color=GREY, lw=0.6, ls=":"))
    for line in (ax.axhline, ax.axvline):
        line(0, alpha=0.5, **ZERO)
    panel.call_out(ends, [variables[j] for j in drawn], color=_ARROW_COLOUR)
    labelled = strongest(
        distances, n if n <= min(_limits.BIPLOT_LABELS, panel.width * panel.height / 2000) else 5
    )
    # The crowded middle gets the first choice of places.
    labelled = labelled[np.argsort(distances[labelled])]
    panel.call_out(scores[labelled], [names[i] for i in labelled])

    # Limits in standard deviations, widened to the shape of the axes.
    everything = np.vstack([standard, arrows[drawn] * radius, [0, 0]])
    low, high = everything.min(axis=0), everything.max(axis=0)
    shape = np.array([panel.width, panel.height])
    limits = ((low + high) / 2 + [[-0.58], [0.58]] * shape * np.max((high - low) / shape)) * unit
    ax.set(xlim=limits[:, 0], ylim=limits[:, 1], aspect=unit[0] / unit[1])
    for axis, j in zip((ax.xaxis, ax.yaxis), plane, strict=True):
        panel.name(axis, "PC{number} ({share:.1%})", number=j + 1, share=floats(fit.shares)[j])
    if len(drawn) < p:
        panel.note("The strongest {shown:,} of {count:,} variables", shown=len(drawn), count=p)
    return panel.finish()
