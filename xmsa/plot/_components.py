"""The eigenvalues and the loadings of components and factors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .. import PCA, Factors, Moments, Rotation, pca
from .._arrays.core import to_host
from .._messages import Language
from . import _limits
from ._panel import Panel
from ._style import GUIDE, IMAGE, LABEL_SIZE, LEAST_ROOM, margin_for, palette
from ._values import Labels, floats, labels_of_variables, require_result, strongest


def _parallel_thresholds(fit: PCA | Factors) -> tuple[str, np.ndarray]:
    """The name of the line, and its heights."""
    rule = "Parallel analysis (95%)"
    if fit.thresholds is not None and np.ptp(floats(fit.thresholds)) > 0:  # Kaiser's are all the same.
        return rule, floats(fit.thresholds)
    if isinstance(fit, Factors):
        if fit.method != "principal":  # Those for factors need the correlations, which a fit does not keep.
            rule = "Parallel analysis of components (95%)"
        independent = Moments.from_matrix(np.eye(fit.eigenvalues.shape[0]), n=max(2, round(fit.n or 0)))
        fit = pca(independent, standardize=True)
    return rule, floats(fit.parallel_thresholds())


def scree(
    fit: PCA | Factors, *, parallel: bool = True, ax: Axes | None = None, lang: Language = "en"
) -> Axes:
    """Draw the eigenvalues, with the kept ones filled, against those that chance alone would give.

    Parameters
    ----------
    fit : PCA or Factors
        At most 30 eigenvalues are drawn, or as many as reach past the kept ones, if some were dropped.
    parallel : bool, default True
        Draw the thresholds of parallel analysis, or if the fit has none, simulate those for components. If
        False, or if the number of observations is unknown, the mean eigenvalue (Kaiser's rule) is drawn.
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
    >>> ax = xmsa.plot.scree(xmsa.pca([[2, 0], [-2, 0], [0, 1], [0, -1]], 1))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Kept: 1 (80.0% of the variance)', 'Parallel analysis (95%)']
    """
    require_result(fit, "fit", PCA | Factors, "pca or factor")
    values = floats(fit.eigenvalues)
    k = fit.n_components if isinstance(fit, PCA) else fit.n_factors
    p = len(values)
    total = values.sum()
    shown = min(p, max(30, k + 5) if k < np.count_nonzero(values) else 30)
    numbers = np.arange(1, shown + 1)
    if parallel and fit.n is not None and total > 0:
        rule, thresholds = _parallel_thresholds(fit)
    else:
        varying = np.count_nonzero(~to_host(fit.moments.constant)) if isinstance(fit, PCA) else p
        rule, thresholds = "Mean eigenvalue (Kaiser)", np.full(p, total / max(varying, 1))

    panel = Panel(ax, lang)
    ax = panel.ax
    style: dict[str, Any] = {
        "color": palette()[0],
        "markersize": np.clip(200 / shown, 2, 6),
        "clip_on": False,
    }
    ax.plot(numbers, values[:shown], "o-", mfc=ax.get_facecolor(), **style)
    (kept,) = ax.plot(numbers[:k], values[:shown][:k], "o", **style)
    (chance,) = ax.plot(numbers, thresholds[:shown], **GUIDE)
    ax.set(xlim=(0.5, shown + 0.5), ylim=(0, 1.15 * max(values[0], thresholds[0]) or 1))
    share = floats(fit.explained_ratio)[:k].sum()
    words = panel.say("Kept: {k} ({share:.1%} of the variance)", k=k, share=share)
    panel.legend([(kept, words), (chance, panel.say(rule))])
    panel.count_along_x("Component" if isinstance(fit, PCA) else "Factor")
    panel.name(ax.yaxis, "Eigenvalue")
    if total > 0:
        right = ax.secondary_yaxis("right", functions=(lambda v: v / total, lambda v: v * total))
        right.yaxis.set_major_formatter(PercentFormatter(1))
        panel.name(right.yaxis, "Share of variance")
    if shown < p:
        panel.note("The first {shown:,} of {count:,}", shown=shown, count=p)
    return panel.finish()


def loadings(
    fit: PCA | Factors | Rotation,
    *,
    labels: Labels | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw the loadings as a table of coloured cells, with the variables grouped by their main column.

    Parameters
    ----------
    fit : PCA, Factors or Rotation
        Up to 12 components or factors are drawn, and up to 50 variables: those with the largest loadings.
    labels : sequence (p,), optional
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
    >>> ax = xmsa.plot.loadings(xmsa.pca([[0, 2], [0, -2], [1, 0], [-1, 0]]), labels=["a", "b"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'a']
    """
    require_result(fit, "fit", PCA | Factors | Rotation, "pca, factor or rotate")
    p, k = fit.loadings.shape
    columns = min(k, _limits.LOADINGS_COLUMNS)
    values = floats(fit.loadings)[:, :columns]
    names = labels_of_variables(labels, fit.columns, p)
    width = max(4.4, 1.6 + 0.6 * columns + 1.4 * margin_for(names))
    panel = Panel(ax, lang, (width, max(3, 1 + 0.22 * min(p, _limits.LOADINGS_ROWS))))
    ax = panel.ax
    rows = strongest(
        np.abs(values).max(axis=1), int(np.clip(panel.height / LEAST_ROOM, 2, _limits.LOADINGS_ROWS))
    )
    rows = rows[np.argsort(np.abs(values[rows]).argmax(axis=1), stable=True)]
    cells = values[rows]
    reach = max(1.0, np.abs(values).max())
    image = ax.imshow(cells, "RdBu_r", vmin=-reach, vmax=reach, **IMAGE)
    size = min(LABEL_SIZE - 1, panel.height / len(rows) / 1.3, panel.width / columns / 5)
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": size, "in_layout": False}
    for (i, j), value in np.ndenumerate(cells) if size >= 5 else ():
        colour = "white" if abs(value) > 0.6 * reach else "0.1"
        panel.texts.append(ax.text(j, i, f"{value:z.2f}".replace("-", "−"), color=colour, **style))
    ax.set_frame_on(False)
    ax.grid(False)
    heading = "PC{number}" if isinstance(fit, PCA) else "F{number}"
    panel.label_ticks(ax.xaxis, [panel.say(heading, number=j + 1) for j in range(columns)], 0.7 * panel.width)
    panel.label_ticks(ax.yaxis, [names[i] for i in rows], panel.height)
    bar = ax.figure.colorbar(image, ax=ax, fraction=0.05, pad=0.03, aspect=30, ticks=[-1, -0.5, 0, 0.5, 1])
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=LABEL_SIZE - 1)
    panel.name(bar.ax.yaxis, "Loading")
    if columns < k:
        panel.name(ax.xaxis, "The first {shown:,} of {count:,}", shown=columns, count=k)
    if len(rows) < p:
        panel.note("The strongest {shown:,} of {count:,} variables", shown=len(rows), count=p)
    return panel.finish()
