"""The eigenvalues and the loadings of components and factors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .._arrays.transfer import to_host
from .._decomposition.components import PCA
from .._decomposition.pca import pca
from .._factor.factors import Factors
from .._factor.rotation import Rotation
from .._moments.results import Moments
from ._sheet import (
    GUIDE,
    LABEL_SIZE,
    LEAST_ROOM,
    Sheet,
    floats,
    labels_of_variables,
    margin_for,
    palette,
    require_result,
    strongest,
)

#: The most rows and columns in a table of loadings.
_ROWS, _COLUMNS = 50, 12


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


def scree(fit: PCA | Factors, *, parallel: bool = True, ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw the eigenvalues, with the kept ones filled, against those that chance alone would give.

    Parameters
    ----------
    fit : PCA or Factors
        At most 30 eigenvalues are drawn, or as many as reach past the kept ones, if some were dropped.
    parallel : bool, default True
        Draw the thresholds of parallel analysis, or if the fit has none, simulate those for components. If
        False, or if the number of observations is unknown, the mean eigenvalue (Kaiser's rule) is drawn.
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
        rule, thresholds = _parallel_thresholds(fit)
    else:
        varying = np.count_nonzero(~to_host(fit.moments.constant)) if isinstance(fit, PCA) else p
        rule, thresholds = "Mean eigenvalue (Kaiser)", np.full(p, total / max(varying, 1))

    sheet = Sheet(ax, lang)
    ax, size = sheet.ax, np.clip(200 / shown, 2, 6)
    ax.plot(
        numbers, values[:shown], "o-", color=colour, markersize=size, mfc=ax.get_facecolor(), clip_on=False
    )
    (kept,) = ax.plot(numbers[:k], values[:shown][:k], "o", color=colour, markersize=size, clip_on=False)
    (chance,) = ax.plot(numbers, thresholds[:shown], **GUIDE)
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
    names, columns = labels_of_variables(labels, fit.columns, p), values.shape[1]
    margin = margin_for(names)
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
