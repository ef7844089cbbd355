"""Pictures of principal components, factors and the ranking that is built on them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.ticker import PercentFormatter

from .._backend import require_count, row_names, to_host
from .._decomposition import PCA, Composite, Factors, Rotation, pca
from .._moments import Moments
from ._sheet import (
    GREY,
    GUIDE,
    LABEL_SIZE,
    LEAST_ROOM,
    Sheet,
    floats,
    one_each,
    palette,
    require_result,
    row_labels,
    strongest,
    variable_labels,
    width_of,
)

#: The most bars or rows of cells, by default; components in a table; arrows; and points that all get labels.
_ROWS, _COLUMNS, _ARROWS, _LABELLED = 50, 12, 15, 50
_ARROW_COLOUR = "#b2182b"


def _parallel_thresholds(fit: PCA | Factors) -> np.ndarray:
    if fit.thresholds is not None and np.ptp(floats(fit.thresholds)) > 0:  # Kaiser's are all the same.
        return floats(fit.thresholds)
    if isinstance(fit, Factors):
        independent = Moments.from_matrix(np.eye(fit.eigenvalues.shape[0]), n=round(fit.n or 0))
        fit = pca(independent, standardize=True)
    return floats(fit.parallel_thresholds())


def scree(fit: PCA | Factors, *, parallel: bool = True, ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw the eigenvalues, with the kept ones filled, against those that chance alone would give.

    Parameters
    ----------
    fit : PCA or Factors
        At most 30 eigenvalues are drawn, or as many as reach past the kept ones, if some were dropped.
    parallel : bool, default True
        Draw the thresholds of parallel analysis, which are simulated unless the fit has them. If False, or
        if the number of observations is unknown, the mean eigenvalue (Kaiser's rule) is drawn instead.
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.scree(xmsa.pca([[2, 0], [-2, 0], [0, 1], [0, -1]], 1))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Kept: 1 (80.0% of the variance)', 'Parallel analysis (95%)']
    """
    require_result(fit, "fit", PCA | Factors, "pca or factor")
    values, k = floats(fit.eigenvalues), fit.n_components if isinstance(fit, PCA) else fit.n_factors
    p, total = len(values), values.sum()
    shown = min(p, max(30, k + 5) if k < np.count_nonzero(values) else 30)
    numbers, colour = np.arange(1, shown + 1), palette()[0]
    if parallel and fit.n is not None and total > 0:
        rule, thresholds = "Parallel analysis (95%)", _parallel_thresholds(fit)
    else:
        varying = np.count_nonzero(~to_host(fit.moments.constant)) if isinstance(fit, PCA) else p
        rule, thresholds = "Mean eigenvalue (Kaiser)", np.full(p, total / max(varying, 1))

    sheet = Sheet(ax, lang)
    ax, size = sheet.ax, np.clip(200 / shown, 2, 6)
    ax.plot(
        numbers, values[:shown], "o-", color=colour, markersize=size, mfc=ax.get_facecolor(), clip_on=False
    )
    (kept,) = ax.plot(numbers[:k], values[:shown][:k], "o", color=colour, markersize=size, clip_on=False)
    (chance,) = ax.plot(numbers, thresholds[:shown], **GUIDE | {"linewidth": 1.2})
    ax.set(xlim=(0.5, shown + 0.5), ylim=(0, 1.15 * max(values[0], thresholds[0]) or 1))
    share = floats(fit.explained_ratio)[:k].sum()
    words = [sheet.say("Kept: {} ({:.1%} of the variance)", k, share), sheet.say(rule)]
    sheet.legend([kept, chance], words)
    sheet.count_along_x()
    sheet.name_axes("Component" if isinstance(fit, PCA) else "Factor", "Eigenvalue")
    if total > 0:
        right = ax.secondary_yaxis("right", functions=(lambda v: v / total, lambda v: v * total))
        right.yaxis.set_major_formatter(PercentFormatter(1))
        sheet.name(right.yaxis, sheet.say("Share of variance"))
    if shown < p:
        sheet.note(sheet.say("The first {:,} of {:,}", shown, p))
    return sheet.finish()


def _plane(fit: PCA, components: Any) -> list[int]:
    if min(fit.n_components, fit.rank) < 2:
        cause = "keeps one. Fit it with n_components=2 or more" if fit.rank > 1 else f"has rank {fit.rank}"
        raise ValueError(f"A biplot needs two components, but this fit {cause}.")
    if not np.iterable(components) or len(pair := list(components)) != 2 or pair[0] == pair[1]:
        raise ValueError(f"components must be two different numbers, such as (0, 1), not {components!r}.")
    return [require_count(j, "Each of components", 0, min(fit.n_components, fit.rank) - 1) for j in pair]


def _draw_groups(sheet: Sheet, scores: np.ndarray, groups: Any) -> None:
    colours = palette()
    if groups is None:
        sheet.scatter(scores[:, 0], scores[:, 1], colours[0])
        return
    names = list(dict.fromkeys(groups))
    names = sorted(names) if all(isinstance(name, int) for name in names) else names
    turn = {name: i % len(colours) for i, name in enumerate(names)}
    points = sheet.scatter(scores[:, 0], scores[:, 1], colours[0])
    points.set_facecolor(to_rgba_array(colours)[[turn[group] for group in groups]])
    if len(names) <= len(colours):
        sheet.legend(
            [Line2D([], [], ls="", marker="o", color=c) for c in colours[: len(names)]], names, "outside"
        )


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
        For the rows and the variables; by default their names. Beyond 50 rows, the 5 farthest are labelled.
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
    standard = to_host(fit._map(fit._standard_scores, x))[:, plane].astype(np.float64)
    (n, p), scores = (len(standard), len(arrows)), standard * unit
    names = row_labels(labels, row_names(x), n)
    variables = variable_labels(column_labels, fit.columns, p, "column_labels")
    groups = None if groups is None else one_each(groups, "groups", n, "row")
    sheet = Sheet(ax, lang, (7.6, 6.2))
    ax = sheet.ax
    _draw_groups(sheet, scores, groups)

    distances = np.hypot(*standard.T)
    radius = max(2.0, 0.7 * distances.max())
    drawn = strongest(np.hypot(*arrows.T), _ARROWS)
    ends, start = arrows[drawn] * radius * unit, np.zeros(len(drawn))
    style: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": 1,
        "width": 0.003,
        "headwidth": 4.5,
    }
    ax.quiver(start, start, *ends.T, color=_ARROW_COLOUR, alpha=0.75, **style)
    ax.add_patch(Ellipse((0, 0), *2 * radius * unit, fill=False, color=GREY, lw=0.6, ls=":"))
    for line in (ax.axhline, ax.axvline):
        line(0, color=GREY, linewidth=0.5, alpha=0.5, zorder=0)
    sheet.call_out(ends, [variables[j] for j in drawn], color=_ARROW_COLOUR)
    labelled = strongest(distances, n if n <= _LABELLED else 5)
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


def loadings(
    fit: PCA | Factors | Rotation, *, labels: Any = None, ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Draw the loadings as a table of coloured cells, with the variables grouped by their main column.

    Parameters
    ----------
    fit : PCA, Factors or Rotation
        Up to 12 components or factors are drawn, and up to 50 variables: those with the largest loadings.
    labels : sequence (p,), optional
        For the variables; by default their names.
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.loadings(xmsa.pca([[0, 2], [0, -2], [1, 0], [-1, 0]]), labels=["a", "b"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'a']
    """
    require_result(fit, "fit", PCA | Factors | Rotation, "pca, factor or rotate")
    values = floats(fit.loadings)
    (p, k), values = values.shape, values[:, :_COLUMNS]
    names, columns = variable_labels(labels, fit.columns, p), values.shape[1]
    margin = min(max(map(width_of, names[:_ROWS])), 24) * LABEL_SIZE / 72
    sheet = Sheet(ax, lang, (max(4.4, 1.6 + 0.6 * columns + 1.4 * margin), max(3, 1 + 0.22 * min(p, _ROWS))))
    ax = sheet.ax
    rows = strongest(np.abs(values).max(axis=1), int(np.clip(sheet.height / LEAST_ROOM, 2, _ROWS)))
    rows = rows[np.argsort(np.abs(values[rows]).argmax(axis=1), stable=True)]
    cells, reach = values[rows], max(1.0, np.abs(values).max())
    image = ax.imshow(cells, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", origin="upper")
    image.set_interpolation("nearest")
    size = min(LABEL_SIZE - 1, sheet.height / len(rows) / 1.3, sheet.width / columns / 5)
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": size, "in_layout": False}
    for (i, j), value in np.ndenumerate(cells) if size >= 5 else ():
        number = f"{value:z.2f}".replace("-", "−")
        sheet.texts.append(
            ax.text(j, i, number, color="white" if abs(value) > 0.6 * reach else "0.1", **style)
        )
    ax.set_frame_on(False)
    ax.grid(False)
    heading = "PC{}" if isinstance(fit, PCA) else "F{}"
    sheet.label_ticks(ax.xaxis, [sheet.say(heading, j + 1) for j in range(columns)], 0.7 * sheet.width)
    sheet.label_ticks(ax.yaxis, [names[i] for i in rows], sheet.height)
    bar = ax.figure.colorbar(image, ax=ax, fraction=0.05, pad=0.03, aspect=30, ticks=[-1, -0.5, 0, 0.5, 1])
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=LABEL_SIZE - 1)
    sheet.name(bar.ax.yaxis, sheet.say("Loading"))
    if columns < k:
        sheet.name(ax.xaxis, sheet.say("The first {:,} of {:,}", columns, k))
    if len(rows) < p:
        sheet.note(sheet.say("The strongest {:,} of {:,} variables", len(rows), p))
    return sheet.finish()


def ranking(
    result: Composite,
    *,
    labels: Any = None,
    max_rows: int | None = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Draw the composite scores as bars, best first, with each rank and its bootstrap interval if it has one.

    Parameters
    ----------
    result : Composite
    labels : sequence (n,), optional
        For the rows; by default their names, or else their numbers.
    max_rows : int, optional
        Of more rows than this, only the best and the worst are drawn. By default as many as fit, up to 50.
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.ranking(xmsa.composite([[1, 2], [5, 9], [3, 4]]), labels=["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'c', 'a']
    """
    require_result(result, "result", Composite, "composite")
    order, scores, ranks = to_host(result.order), floats(result.scores), to_host(result.ranks)
    n = len(order)
    names = row_labels(labels, result.rows, n)
    count = min(n, _ROWS if max_rows is None else require_count(max_rows, "max_rows", 2))
    sheet = Sheet(ax, lang, (6.4, max(3, 0.9 + 0.17 * min(count, 200))))
    ax = sheet.ax
    if max_rows is None:
        count = min(count, max(2, int(sheet.height / LEAST_ROOM)))
    best = count if count == n else count - count // 2
    rows = np.r_[order[:best], order[n - (count - best) :]]
    places = np.arange(count) + (np.arange(count) >= best)
    left, right = [names[i] for i in rows], [f"{rank:,}" for rank in ranks[rows]]
    if result.rank_intervals is not None:
        intervals = to_host(result.rank_intervals)[rows]
        right = [f"{rank} ({low:,}–{high:,})" for rank, (low, high) in zip(right, intervals, strict=True)]
    if count < n:
        left.insert(best, sheet.say("{:,} more", n - count))
        right.insert(best, "…")
        ax.axhline(best, **GUIDE | {"linestyle": ":"})
    colours = palette()
    ax.barh(places, scores[rows], 0.72, color=[colours[int(s < 0) % len(colours)] for s in scores[rows]])
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(ylim=(len(left) - 0.3, -0.7), axisbelow=True)
    ax.grid(axis="y", color=GREY, linewidth=0.4, alpha=0.25)
    side = ax.secondary_yaxis("right")
    ax.spines["left"].set_visible(False)
    side.spines["right"].set_visible(False)
    sheet.label_ticks(ax.yaxis, left, sheet.height)
    sheet.label_ticks(side.yaxis, right, sheet.height)
    sheet.name(ax.xaxis, sheet.say("Composite score"))
    sheet.name(side.yaxis, sheet.say("Rank" if result.rank_intervals is None else "Rank (95% interval)"))
    return sheet.finish()
