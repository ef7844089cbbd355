"""How a regression changes along its path of penalties, components or steps, and the importances of PLS."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from .. import PCR, Ridge
from .._arrays.core import detach
from .._arrays.types import Array
from .._errors import InputError
from .._messages import Language
from .._options import require_count, require_option
from .._regression.model import LinearModel
from .._regression.pls import PLS
from .._regression.stepwise import Stepwise
from . import _limits
from ._diagnostics import note_response, response_position
from ._panel import Key, Panel
from ._style import GREY, GUIDE, LEAST_ROOM, ZERO, palette, shortened
from ._values import Labels, column_of, floats, labels_of_variables, require_result, strongest

PathKind = Literal["coefficients", "error"]


def _draw_curve(panel: Panel, steps: np.ndarray, values: np.ndarray, colour: str) -> Line2D:
    order = np.argsort(steps)
    marker = "o" if len(steps) <= 25 else ""
    return panel.ax.plot(steps[order], values[order], c=colour, marker=marker, markersize=3.5, lw=1.4)[0]


def _draw_coefficients(panel: Panel, steps: np.ndarray, curves: np.ndarray, names: Sequence[Any]) -> Key:
    """Draw the largest of the `curves` in colour, and the others in grey."""
    named = strongest(np.abs(curves).max(axis=1), len(curves) if len(curves) <= _limits.PATH_COLOURS else 9)
    key: Key = [(_draw_curve(panel, steps, curves[j], c), names[j]) for j, c in zip(named, cycle(palette()))]
    if count := len(others := np.delete(curves, named, axis=0)):
        segments = list(np.stack(np.broadcast_arrays(steps, others), axis=-1)[:, np.argsort(steps)])
        lines = LineCollection(segments, colors=GREY, lw=0.6, alpha=0.4, zorder=1, rasterized=count > 200)
        key.append((panel.ax.add_collection(lines), panel.say("{count:,} more", count=count)))
    panel.ax.axhline(0, **ZERO)
    return key


class _Path(NamedTuple):
    """The coefficients at each of the `steps`, named sums of squared errors there, and the `chosen` step."""

    steps: np.ndarray
    coef: Array
    squares: Mapping[str, Array | None]
    chosen: float
    #: The standard errors of the last of the `squares`.
    stderr: Array | None = None


def _draw(
    fit: LinearModel,
    path: _Path,
    kind: PathKind,
    response: int | str,
    labels: Labels | None,
    ax: Axes | None,
    lang: Language,
) -> Panel:
    require_option(kind, "kind", PathKind)
    position = response_position(fit, response)
    p = fit.variables.p
    names = labels_of_variables(labels, fit.columns, p)
    panel = Panel(ax, lang, (6.4, 4.2) if kind == "error" else (8, 4.4))
    key: Key = []
    if kind == "error":
        total = float(detach(fit.variables.total_weight))
        for (name, sums), colour in zip(path.squares.items(), palette(), strict=False):
            if sums is not None:
                errors = np.sqrt(column_of(sums, position) / total)
                key.append((_draw_curve(panel, path.steps, errors, colour), panel.say(name)))
        if path.stderr is not None:
            margins = np.outer([-1, 1], column_of(path.stderr, position))
            low, high = np.sqrt(np.maximum(errors**2 + margins / total, 0))
            band = panel.ax.fill_between(path.steps, low, high, color=colour, alpha=0.2, lw=0)
            key.append((band, panel.say("One standard error")))
    else:
        ratios = floats(fit.variables.x._norms()) / (floats(fit.variables.y._norms())[position] or 1)
        coef = floats(path.coef).reshape(len(path.steps), p, -1)[:, :, position]
        key = _draw_coefficients(panel, path.steps, (coef * ratios).T, names)
    key.append((panel.ax.axvline(path.chosen, **GUIDE), panel.say("Chosen: {step:.4g}", step=path.chosen)))
    panel.legend(key, "best" if kind == "error" else "outside")
    panel.name(panel.ax.yaxis, "Root mean squared error" if kind == "error" else "Standardized coefficient")
    panel.ax.autoscale()
    note_response(panel, fit, position)
    return panel


def ridge_path(
    fit: Ridge,
    kind: PathKind = "coefficients",
    *,
    response: int | str = 0,
    labels: Labels | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw the ridge trace, or the error, against the penalty, and mark the penalty that was chosen.

    Parameters
    ----------
    fit : Ridge
        One that was given several penalties, or ``"gcv"``.
    kind : {"coefficients", "error"}
        The coefficients of z-scored columns, the largest in colour; or the root mean squared error, on the
        training rows and as generalised cross-validation estimates it.
    response : int or str, default 0
        Which of several responses, by position or by name.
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
    >>> fit = xmsa.ridge([[1, 1], [2, 2], [3, 3], [4, 4]], [2, 4, 7, 8], [0.01, 0.1, 1, 10])
    >>> [text.get_text() for text in xmsa.plot.ridge_path(fit).get_legend().get_texts()]
    ['x0', 'x1', 'Chosen: 0.1']
    """
    require_result(fit, "fit", Ridge, "ridge")
    if (path := fit.path) is None:
        raise InputError("fit", "fit has one penalty, so no path. Fit it with alpha='gcv', or with several.")
    alphas = floats(path.alphas)
    scores = path.gcv if path.corrected_gcv is None else path.corrected_gcv
    squares = {
        "Training": path.rss,
        "Generalised cross-validation (GCV)": scores * (fit.variables.count or 0),
    }
    panel = _draw(fit, _Path(alphas, path.coef, squares, fit.alpha), kind, response, labels, ax, lang)
    if alphas.min() > 0:
        panel.ax.set_xscale("log")
    elif alphas.max() > 0:
        panel.ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(alphas[alphas > 0].min())))
    panel.name(panel.ax.xaxis, "Penalty (alpha)")
    return panel.finish()


def _component_path(
    fit: PCR | PLS,
    kind: PathKind,
    response: int | str,
    labels: Labels | None,
    ax: Axes | None,
    lang: Language,
) -> Axes:
    if not len(counts := floats(fit.path.n_components)):
        raise InputError("fit", "The fit has no components to draw, as x is constant or unrelated to y.")
    squares = {"Training": fit.path.rss, "Cross-validation": fit.path.press}
    path = _Path(counts, fit.path.coef, squares, fit.n_components, fit.path.press_stderr)
    panel = _draw(fit, path, kind, response, labels, ax, lang)
    panel.count_along_x("Number of components")
    return panel.finish()


def pcr_path(
    fit: PCR,
    kind: PathKind = "coefficients",
    *,
    response: int | str = 0,
    labels: Labels | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw the coefficients, or the error, against the number of components, and mark the number used.

    Parameters
    ----------
    fit : PCR
        From `pcr`.
    kind : {"coefficients", "error"}
        The coefficients of z-scored columns, the largest in colour; or the root mean squared error, on the
        training rows and, if that chose the number, under cross-validation, with a band of one standard
        error.
    response : int or str, default 0
        Which of several responses, by position or by name.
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
    >>> fit = xmsa.pcr([[1, 2], [2, 1], [3, 5], [5, 4], [6, 9]], [1, 2, 4, 5, 8], 1)
    >>> xmsa.plot.pcr_path(fit, "error").get_ylabel()
    'Root mean squared error'
    """
    require_result(fit, "fit", PCR, "pcr")
    return _component_path(fit, kind, response, labels, ax, lang)


def pls_path(
    fit: PLS,
    kind: PathKind = "coefficients",
    *,
    response: int | str = 0,
    labels: Labels | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw the coefficients, or the error, against the number of components, and mark the number used.

    Parameters
    ----------
    fit : PLS
        From `pls`.
    kind : {"coefficients", "error"}
        The coefficients of z-scored columns, the largest in colour; or the root mean squared error, on the
        training rows and, if that chose the number, under cross-validation, with a band of one standard
        error.
    response : int or str, default 0
        Which of several responses, by position or by name.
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
    >>> fit = xmsa.pls([[1, 2], [2, 1], [3, 5], [5, 4], [6, 9]], [1, 2, 4, 5, 8], 1)
    >>> xmsa.plot.pls_path(fit, "error").get_ylabel()
    'Root mean squared error'
    """
    require_result(fit, "fit", PLS, "pls")
    return _component_path(fit, kind, response, labels, ax, lang)


def vip(
    fit: PLS,
    *,
    labels: Labels | None = None,
    max_variables: int | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw each variable's importance in projection, and mark 1, which is their root mean square.

    Parameters
    ----------
    fit : PLS
        From `pls`.
    labels : sequence (p,), optional
        For the variables; by default their names.
    max_variables : int, optional
        Draw so many of the most important as bars. By default, up to 60 variables are all drawn so, and
        more as a curve in their own order, as for a spectrum.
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
    >>> fit = xmsa.pls([[1, 2], [2, 1], [3, 5], [5, 4], [6, 9]], [1, 2, 4, 5, 8], 1)
    >>> [label.get_text() for label in xmsa.plot.vip(fit).get_yticklabels()]
    ['x0', 'x1']
    """
    require_result(fit, "fit", PLS, "pls")
    values, p = floats(fit.vip), fit.variables.p
    names = labels_of_variables(labels, fit.columns, p)
    if max_variables is None and p > _limits.RANKING_ROWS:
        panel = Panel(ax, lang, (8, 3.6))
        panel.ax.plot(values, c=palette()[0], lw=1.2)
        panel.ax.axhline(1, **GUIDE)
        ticks = np.unique(np.linspace(0, p - 1, 7).round().astype(int))
        panel.ax.set_xticks(ticks, [shortened(names[j], 8) for j in ticks])
        panel.texts += panel.ax.get_xticklabels()
        panel.ax.set_ylim(bottom=0)
        panel.name(panel.ax.yaxis, "Importance in projection (VIP)")
        return panel.finish()
    count = p if max_variables is None else min(p, require_count(max_variables, "max_variables"))
    shown = np.argsort(-values, stable=True)[:count]
    panel = Panel(ax, lang, (6.4, max(3, 0.9 + 0.17 * min(count, 200))))
    panel.ax.barh(
        range(count), values[shown], 0.72, color=[palette()[0] if v >= 1 else GREY for v in values[shown]]
    )
    panel.ax.axvline(1, **GUIDE)
    panel.ax.set_ylim(count - 0.3, -0.7)
    panel.label_ticks(panel.ax.yaxis, [names[j] for j in shown], panel.height)
    panel.name(panel.ax.xaxis, "Importance in projection (VIP)")
    if count < p:
        panel.note("{count:,} more", count=p - count)
    return panel.finish()


def stepwise_path(fit: Stepwise, *, ax: Axes | None = None, lang: Language = "en") -> Axes:
    """Draw the criterion after each step, with the term that was added or dropped.

    Parameters
    ----------
    fit : Stepwise
        From `stepwise`.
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
    >>> fit = xmsa.stepwise([[1, 1], [2, 0], [3, 0], [4, 0], [5, 1]], [2.1, 4.1, 6.3, 7.9, 10.1])
    >>> [label.get_text() for label in xmsa.plot.stepwise_path(fit).get_xticklabels()]
    ['Start', '- x1']
    """
    require_result(fit, "fit", Stepwise, "stepwise")
    values = floats(fit.path.values)
    panel = Panel(ax, lang, (float(np.clip(0.2 * len(values), 6.4, 12)), 4.2))
    _draw_curve(panel, np.arange(len(values)), values, palette()[0])
    if len(values) <= panel.width / LEAST_ROOM:
        panel.label_ticks(panel.ax.xaxis, [panel.say("Start"), *fit.path.steps[1:]], panel.width)
    else:
        panel.count_along_x("Step")
    panel.ax.ticklabel_format(axis="y", useOffset=False)
    panel.texts.append(panel.ax.set_ylabel(fit.path.criterion.upper()))
    return panel.finish()
