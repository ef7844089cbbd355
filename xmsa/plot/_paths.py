"""How a ridge or principal component regression changes along its path."""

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
from .._options import require_option
from .._regression.model import LinearModel
from . import _limits
from ._diagnostics import note_response, response_position
from ._panel import Key, Panel
from ._style import GREY, GUIDE, ZERO, palette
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
        for (name, sums), colour in zip(path.squares.items(), palette(), strict=False):
            if sums is not None:
                errors = np.sqrt(column_of(sums, position) / float(detach(fit.variables.total_weight)))
                key.append((_draw_curve(panel, path.steps, errors, colour), panel.say(name)))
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
        training rows and, if that chose the number, under cross-validation.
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
    if not len(counts := floats(fit.path.n_components)):
        raise InputError("fit", "Every column of x was constant, so the fit has no components to draw.")
    squares = {"Training": fit.path.rss, "Cross-validation": fit.path.press}
    panel = _draw(
        fit, _Path(counts, fit.path.coef, squares, fit.n_components), kind, response, labels, ax, lang
    )
    panel.count_along_x("Number of components")
    return panel.finish()
