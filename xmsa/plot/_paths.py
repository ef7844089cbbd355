"""How a ridge or principal component regression changes along its path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._backend import require_option
from .._regression import PCR, Ridge
from ._diagnostics import note_response, response_position
from ._sheet import GREY, GUIDE, Sheet, floats, palette, require_result, strongest, variable_labels

_KINDS = ("coefficients", "error")


def _draw(
    fit: Ridge | PCR,
    steps: np.ndarray,
    chosen: float,
    errors: dict[str, np.ndarray] | None,
    position: int,
    labels: Any,
    ax: Axes | None,
    lang: str,
) -> Sheet:
    """The `errors` along the path, or else the coefficients, and a line at the `chosen` step."""
    p, colours, order = fit.outline.p, palette(), np.argsort(steps)
    variables: Sequence[Any] = variable_labels(labels, fit.columns, p)
    sheet = Sheet(ax, lang, (6.4, 4.2) if errors else (8, 4.4))
    ax, steps = sheet.ax, steps[order]
    if errors:
        curves = np.array(list(errors.values()))[:, order]
        names = [sheet.say(name) for name in errors]
    else:
        norms, coef = floats(fit.outline.norms), floats(fit.path.coef)  # type: ignore[union-attr]
        curves = (coef.reshape(len(steps), p, -1)[order, :, position] * norms[:p]).T / (
            norms[p + position] or 1
        )
        named = strongest(np.abs(curves).max(axis=1), max(len(colours), 4))
        others = np.delete(curves, named, axis=0)
        curves, names = curves[named], [variables[j] for j in named]
        ax.axhline(0, color=GREY, linewidth=0.6)
        sheet.name(ax.yaxis, sheet.say("Standardized coefficient"))
    style: dict[str, Any] = {"marker": "o" if len(steps) <= 25 else "", "markersize": 3.5, "linewidth": 1.4}
    lines: list[Any] = [
        ax.plot(steps, c, color=colours[i % len(colours)], **style)[0] for i, c in enumerate(curves)
    ]
    if not errors and len(others):
        segments = list(np.stack(np.broadcast_arrays(steps, others), axis=-1))
        rest = LineCollection(segments, colors=GREY, linewidths=0.6, alpha=0.5, rasterized=len(others) > 200)
        lines.append(ax.add_collection(rest))
        names.append(sheet.say("{:,} more", len(others)))
    lines.append(ax.axvline(chosen, **GUIDE))
    sheet.legend(lines, [*names, sheet.say("Chosen: {:.4g}", chosen)], "best" if errors else "outside")
    note_response(sheet, fit, position)
    return sheet


def _of_response(values: Any, position: int) -> np.ndarray:
    return floats(values).reshape(values.shape[0], -1)[:, position]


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
    position, alphas, errors = response_position(fit, response), floats(path.alphas), None
    if kind == "error":
        squares = {"Training": _of_response(path.rss, position)}
        squares["Generalised cross-validation (GCV)"] = _of_response(path.gcv, position) * fit.n
        errors = {name: np.sqrt(total / float(fit.outline.total_weight)) for name, total in squares.items()}
    sheet = _draw(fit, alphas, fit.alpha, errors, position, labels, ax, lang)
    if alphas.min() > 0:
        sheet.ax.set_xscale("log")
    elif alphas.max() > 0:
        sheet.ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(alphas[alphas > 0].min())))
    sheet.ax.autoscale()
    sheet.name_axes("Penalty (alpha)", "Root mean squared error" if errors else "Standardized coefficient")
    return sheet.finish()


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
        training rows and, for a fit with ``n_components="cv"``, under cross-validation.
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
    path, position, errors = fit.path, response_position(fit, response), None
    if not path.rss.shape[0]:
        raise ValueError("Every column of x was constant, so the fit has no components to draw.")
    if kind == "error":
        squares = {"Training": path.rss, "Cross-validation": path.press}
        weight = float(fit.outline.total_weight)
        errors = {
            name: np.sqrt(_of_response(a, position) / weight) for name, a in squares.items() if a is not None
        }
    sheet = _draw(fit, floats(path.n_components), fit.n_components, errors, position, labels, ax, lang)
    sheet.count_along_x()
    sheet.name_axes(
        "Number of components", "Root mean squared error" if errors else "Standardized coefficient"
    )
    return sheet.finish()
