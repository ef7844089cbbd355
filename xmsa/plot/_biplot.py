"""Rows and variables in the plane of two components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from .._arrays.transfer import to_host
from .._decomposition.components import PCA
from .._input.frames import row_names
from .._options import require_count
from ._sheet import (
    CROWD,
    GREY,
    ZERO,
    Sheet,
    floats,
    labels_of_rows,
    labels_of_variables,
    one_each,
    palette,
    require_result,
    strongest,
)

#: The most arrows, and the most rows that all get a label.
_ARROWS, _LABELLED = 15, 60
_ARROW_COLOUR = "#a3283a"


def _plane(fit: PCA, components: Any) -> list[int]:
    if min(fit.n_components, fit.rank) < 2:
        cause = "keeps one. Fit it with n_components=2 or more" if fit.rank > 1 else f"has rank {fit.rank}"
        raise ValueError(f"A biplot needs two components, but this fit {cause}.")
    if not np.iterable(components) or len(pair := list(components)) != 2 or pair[0] == pair[1]:
        raise ValueError(f"components must be two different numbers, such as (0, 1), not {components!r}.")
    return [require_count(j, "Each of components", 0, min(fit.n_components, fit.rank) - 1) for j in pair]


def _standard_scores(fit: PCA, x: Any, plane: list[int]) -> np.ndarray:
    scores = to_host(fit.transform(x))
    if fit.whiten == "zca":
        return scores @ floats(fit.components)[plane].T
    return floats(scores[:, plane]) / (1 if fit.whiten else floats(fit.deviations)[plane])


def _group_colours(sheet: Sheet, groups: Sequence[Any]) -> np.ndarray:
    """The colour of each row. Adds their legend."""
    if not (numbered := all(isinstance(group, int) for group in groups)):
        groups = [str(group) for group in groups]
    colours, names = palette(), sorted(set(groups)) if numbered else list(dict.fromkeys(groups))
    if len(names) > len(colours):
        sheet.note(sheet.say("{:,} groups share {} colours", len(names), len(colours)))
    else:
        keys = [Line2D([], [], ls="", marker="o", color=colour) for colour in colours[: len(names)]]
        sheet.legend(keys, names, "outside")
    turn = {name: i % len(colours) for i, name in enumerate(names)}
    return to_rgba_array(colours)[[turn[group] for group in groups]]


def biplot(
    fit: PCA,
    x: Any,
    *,
    components: tuple[int, int] = (0, 1),
    groups: Any = None,
    labels: Any = None,
    column_labels: Any = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Draw rows as points and variables as arrows, in the plane of two components.

    The axes read as scores before any whitening, and a standard deviation is equally long on both. An
    arrow gives its variable's correlations with the two components, on a scale where the circle is 1.

    Parameters
    ----------
    fit : PCA
        Of many variables, the 15 with the longest arrows are drawn.
    x : array or data frame (n, p)
    components : pair of int, default (0, 1)
    groups : sequence (n,), optional
        What to colour the rows by, such as ``tree.cut(k)``.
    labels, column_labels : sequence, optional
        For the rows and the variables; by default their names. Beyond 60 rows, or fewer on small axes,
        only the 5 farthest are labelled.
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> x = [[2, 0], [-2, 0], [0, 1], [0, -1]]
    >>> xmsa.plot.biplot(xmsa.pca(x), x).get_xlabel()
    'PC1 (80.0%)'
    """
    require_result(fit, "fit", PCA, "pca")
    plane = _plane(fit, components)
    unit, arrows = floats(fit.deviations)[plane], floats(fit.loadings)[:, plane]
    standard = _standard_scores(fit, x, plane)
    (n, p), scores = (len(standard), len(arrows)), standard * unit
    names = labels_of_rows(labels, row_names(x), n)
    variables = labels_of_variables(column_labels, fit.columns, p, "column_labels")
    groups = None if groups is None else one_each(groups, "groups", n, "row")
    sheet = Sheet(ax, lang, (8, 6.6))
    ax, distances = sheet.ax, np.hypot(*standard.T)
    colours = palette()[0] if groups is None else _group_colours(sheet, groups)
    sheet.scatter(scores[:, 0], scores[:, 1], colours, distances)

    radius = max(2.0, 0.7 * distances.max())
    drawn = strongest(np.hypot(*arrows.T), _ARROWS)
    ends, start = arrows[drawn] * radius * unit, np.zeros(len(drawn))
    # Arrows go under a few points, and over a crowd.
    style: dict[str, Any] = (
        {"color": _ARROW_COLOUR, "alpha": 0.6, "zorder": 0.9}
        if n <= CROWD
        else {"color": rcParams["text.color"], "zorder": 2}
    )
    ax.quiver(
        start, start, *ends.T, angles="xy", scale_units="xy", scale=1, units="inches", width=0.018, **style
    )
    sheet.keep_clear(np.multiply.outer(np.linspace(0.2, 1, 33), ends).reshape(-1, 2))
    ax.add_patch(Ellipse((0, 0), *2 * radius * unit, fill=False, color=GREY, lw=0.6, ls=":"))
    for line in (ax.axhline, ax.axvline):
        line(0, alpha=0.5, **ZERO)
    sheet.call_out(ends, [variables[j] for j in drawn], color=_ARROW_COLOUR)
    labelled = strongest(distances, n if n <= min(_LABELLED, sheet.width * sheet.height / 2000) else 5)
    labelled = labelled[
        np.argsort(distances[labelled])
    ]  # The crowded middle gets the first choice of places.
    sheet.call_out(scores[labelled], [names[i] for i in labelled])

    # Limits in standard deviations, widened to the shape of the axes.
    everything = np.vstack([standard, arrows[drawn] * radius, [0, 0]])
    low, high, shape = everything.min(axis=0), everything.max(axis=0), np.array([sheet.width, sheet.height])
    limits = ((low + high) / 2 + [[-0.58], [0.58]] * shape * np.max((high - low) / shape)) * unit
    ax.set(xlim=limits[:, 0], ylim=limits[:, 1], aspect=unit[0] / unit[1])
    for axis, j in zip((ax.xaxis, ax.yaxis), plane, strict=True):
        sheet.name(axis, f"{sheet.say('PC{}', j + 1)} ({floats(fit.explained_ratio)[j]:.1%})")
    if len(drawn) < p:
        sheet.note(sheet.say("The strongest {:,} of {:,} variables", len(drawn), p))
    return sheet.finish()
