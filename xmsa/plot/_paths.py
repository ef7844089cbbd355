"""How a ridge or principal component regression changes along its path."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._arrays.autograd import detach
from .._arrays.types import Array
from .._options import require_option
from .._regression.model import LinearModel
from .._regression.pcr import PCR
from .._regression.ridge import Ridge
from ._diagnostics import note_response, response_position
from ._sheet import (
    GREY,
    GUIDE,
    ZERO,
    Sheet,
    column_of,
    floats,
    labels_of_variables,
    palette,
    require_result,
    strongest,
)

#: The kinds of plot, with the size of a new figure for each.
_KINDS = {"coefficients": (8, 4.4), "error": (6.4, 4.2)}
#: Up to this many variables all get a colour.
_NAMED = 16
#: The lines of a legend, each with its label.
_Key: TypeAlias = list[tuple[Any, Any]]


def _line_style(steps: np.ndarray) -> dict[str, Any]:
    return {"marker": "o" if len(steps) <= 25 else "", "markersize": 3.5, "linewidth": 1.4}


def _errors(sheet: Sheet, fit: LinearModel, steps: np.ndarray, squares: dict[str, np.ndarray]) -> _Key:
    """Draw sums of `squares` as root means."""
    order, weight, key = np.argsort(steps), float(detach(fit.outline.total_weight)), []
    for (name, sums), colour in zip(squares.items(), palette(), strict=False):
        (line,) = sheet.ax.plot(steps[order], np.sqrt(sums[order] / weight), c=colour, **_line_style(steps))
        key.append((line, sheet.say(name)))
    sheet.name(sheet.ax.yaxis, sheet.say("Root mean squared error"))
    return key


def _coefficients(sheet: Sheet, steps: np.ndarray, coef: np.ndarray, names: Sequence[Any]) -> _Key:
    """Draw a curve for each column of `coef`: the largest in colour, and the others in grey."""
    ax, order = sheet.ax, np.argsort(steps)
    key: _Key = []
    steps, curves = steps[order], coef[order].T
    named = strongest(np.abs(curves).max(axis=1), _NAMED if len(curves) <= _NAMED else 9)
    for j, colour in zip(named, itertools.cycle(palette())):
        key.append((ax.plot(steps, curves[j], c=colour, **_line_style(steps))[0], names[j]))
    if len(others := np.delete(curves, named, axis=0)):
        segments = list(np.stack(np.broadcast_arrays(steps, others), axis=-1))
        rest = LineCollection(
            segments, colors=GREY, lw=0.6, alpha=0.4, zorder=1, rasterized=len(others) > 200
        )
        key.append((ax.add_collection(rest), sheet.say("{:,} more", len(others))))
    ax.axhline(0, **ZERO)
    sheet.name(ax.yaxis, sheet.say("Standardized coefficient"))
    return key


def _standardized(fit: LinearModel, coef: Array, position: int) -> np.ndarray:
    p, norms = fit.outline.p, floats(fit.outline.norms)
    return floats(coef).reshape(coef.shape[0], p, -1)[:, :, position] * norms[:p] / (norms[p + position] or 1)


def _finish(sheet: Sheet, key: _Key, chosen: float, kind: str) -> Axes:
    lines, labels = zip(
        *key, (sheet.ax.axvline(chosen, **GUIDE), sheet.say("Chosen: {:.4g}", chosen)), strict=True
    )
    sheet.legend(lines, labels, "best" if kind == "error" else "outside")
    sheet.ax.autoscale()
    return sheet.finish()


def ridge_path(
    fit: Ridge,
    kind: str = "coefficients",
    *,
    response: int | str = 0,
    labels: Any = None,
    ax: Axes | None = None,
    lang: str = "en",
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
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.ridge([[1, 1], [2, 2], [3, 3], [4, 4]], [2, 4, 7, 8], [0.01, 0.1, 1, 10])
    >>> [text.get_text() for text in xmsa.plot.ridge_path(fit).get_legend().get_texts()]
    ['x0', 'x1', 'Chosen: 0.1']
    """
    require_result(fit, "fit", Ridge, "ridge")
    require_option(kind, "kind", _KINDS)
    if (path := fit.path) is None:
        raise ValueError(
            "fit has one penalty, so no path. Fit it with alpha='gcv', or with a list of alphas."
        )
    position, alphas = response_position(fit, response), floats(path.alphas)
    names = labels_of_variables(labels, fit.columns, fit.outline.p)
    sheet = Sheet(ax, lang, _KINDS[kind])
    if alphas.min() > 0:
        sheet.ax.set_xscale("log")
    elif alphas.max() > 0:
        sheet.ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(alphas[alphas > 0].min())))
    if kind == "error":
        squares = {"Training": column_of(path.rss, position)}
        scores = path.gcv if path.corrected_gcv is None else path.corrected_gcv
        squares["Generalised cross-validation (GCV)"] = column_of(scores, position) * (fit.outline.count or 0)
        key = _errors(sheet, fit, alphas, squares)
    else:
        key = _coefficients(sheet, alphas, _standardized(fit, path.coef, position), names)
    sheet.name(sheet.ax.xaxis, sheet.say("Penalty (alpha)"))
    note_response(sheet, fit, position)
    return _finish(sheet, key, fit.alpha, kind)


def pcr_path(
    fit: PCR,
    kind: str = "coefficients",
    *,
    response: int | str = 0,
    labels: Any = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Draw the coefficients, or the error, against the number of components, and mark the number used.

    Parameters
    ----------
    fit : PCR
    kind : {"coefficients", "error"}
        The coefficients of z-scored columns, the largest in colour; or the root mean squared error, on the
        training rows and, if that chose the number, under cross-validation.
    response, labels, ax, lang
        As for `ridge_path`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.pcr([[1, 2], [2, 1], [3, 5], [5, 4], [6, 9]], [1, 2, 4, 5, 8], 1)
    >>> xmsa.plot.pcr_path(fit, "error").get_ylabel()
    'Root mean squared error'
    """
    require_result(fit, "fit", PCR, "pcr")
    require_option(kind, "kind", _KINDS)
    path, position = fit.path, response_position(fit, response)
    if not len(counts := floats(path.n_components)):
        raise ValueError("Every column of x was constant, so the fit has no components to draw.")
    names = labels_of_variables(labels, fit.columns, fit.outline.p)
    sheet = Sheet(ax, lang, _KINDS[kind])
    if kind == "error":
        sums = {"Training": path.rss, "Cross-validation": path.press}
        key = _errors(
            sheet, fit, counts, {k: column_of(a, position) for k, a in sums.items() if a is not None}
        )
    else:
        key = _coefficients(sheet, counts, _standardized(fit, path.coef, position), names)
    sheet.count_along_x()
    sheet.name(sheet.ax.xaxis, sheet.say("Number of components"))
    note_response(sheet, fit, position)
    return _finish(sheet, key, fit.n_components, kind)
