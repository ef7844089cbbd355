"""Pictures of how a regression fits its rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._backend import (
    as_array,
    column_names,
    require_count,
    require_finite,
    require_option,
    row_names,
    to_host,
)
from .._moments.batches import column_order
from .._regression import Regression
from .._regression.model import LinearModel
from ._sheet import GUIDE, Sheet, floats, palette, require_result, row_labels, strongest

_AXES = {
    "residuals": ("Fitted value", "Residual"),
    "observed": ("Fitted value", "Observed value"),
    "qq": ("Normal quantile", "Standardized residual"),
    "scale": ("Fitted value", "√|Standardized residual|"),
    "leverage": ("Leverage", "Standardized residual"),
    "cooks": ("Row", "Cook's distance"),
}


def response_position(fit: LinearModel, response: int | str) -> int:
    names = fit._response_names()
    if not isinstance(response, str):
        return require_count(response, "response", 0, len(names) - 1)
    require_option(response, "response", names)
    return names.index(response)


def note_response(sheet: Sheet, fit: LinearModel, position: int) -> None:
    if len(names := fit._response_names()) > 1:
        sheet.note(str(names[position]))


def _column(values: Any, position: int) -> np.ndarray:
    return floats(values).reshape(values.shape[0], -1)[:, position]


def _predictions(fit: LinearModel, x: Any, y: Any, position: int) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the observed values of one response."""
    fitted, observed, count = _column(fit.predict(x), position), as_array(y, "y"), fit.slopes.shape[1]
    if tuple(observed.shape) not in [(len(fitted), count)] + [(len(fitted),)] * (count == 1):
        raise ValueError(
            f"y has shape {tuple(observed.shape)}, but x has {len(fitted)} rows and the fit {count} "
            "response(s). Pass the y that goes with x."
        )
    require_finite(observed, "y")
    order = column_order(column_names(y), fit.responses, "y and the fitted responses")
    return fitted, _column(observed, position if order is None else order[position])


def _trend(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Join the means of `y` in overlapping windows of `x`, if there are enough rows for that to say much."""
    if (n := len(x)) < 20:
        return
    order, width = np.argsort(x), max(10, int(n**0.75))
    starts = np.linspace(0, n - width, min(40, n // 4)).astype(int)
    sums = [np.r_[0, np.cumsum(values[order])] for values in (x, y)]
    means = ((total[starts + width] - total[starts]) / width for total in sums)
    ax.plot(*means, color=(palette() * 2)[1], linewidth=1.4)


def _cooks_contours(sheet: Sheet, rank: int) -> None:
    """The curves on which Cook's distance is 0.5 and 1, where they cross the axes."""
    ax, lines, words = sheet.ax, [], []
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    leverage = np.linspace(0, min(1, ax.get_xlim()[1]), 200)[1:]
    for distance, dashes in ((0.5, ":"), (1, "--")):
        residual = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if residual[-1] < np.abs(ax.get_ylim()).max():
            lines += ax.plot(leverage, residual, leverage, -residual, **GUIDE | {"linestyle": dashes})[:1]
            words.append(sheet.say("Cook's distance {}", distance))
    if lines:
        sheet.legend(lines, words, "lower left")


def diagnostics(
    fit: LinearModel,
    x: Any,
    y: Any,
    kind: str = "residuals",
    *,
    weights: Any = None,
    response: int | str = 0,
    labels: Any = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Draw one diagnostic of a regression, and label the three rows that stand out most in it.

    Parameters
    ----------
    fit : Regression, Ridge or PCR
    x, y, weights
        Those of the fit. The first two kinds take any rows, such as a test set, and ignore `weights`.
    kind : {"residuals", "observed", "qq", "scale", "leverage", "cooks"}
        Residuals or observed values against fitted ones. Or, for `ols` only: standardized residuals against
        normal quantiles, their size against fitted values, or against leverage; or each Cook's distance.
    response : int or str, default 0
        Which of several responses, by position or by name.
    labels : sequence (n,), optional
        For the rows; by default their names, or else their numbers.
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> x, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 9, 10]
    >>> xmsa.plot.diagnostics(xmsa.ols(x, y), x, y, "qq").get_xlabel()
    'Normal quantile'
    """
    require_result(fit, "fit", LinearModel, "ols, ridge or pcr")
    require_option(kind, "kind", _AXES)
    position = response_position(fit, response)
    if kind in ("residuals", "observed"):
        across, observed = _predictions(fit, x, y, position)
        up, salience = observed if kind == "observed" else observed - across, np.abs(observed - across)
        rows, n = np.arange(len(up)), len(up)
    elif isinstance(fit, Regression):
        found = fit.diagnostics(x, y, weights=weights)
        standard, cooks = (
            _column(found.standardized_residuals, position),
            _column(found.cooks_distance, position),
        )
        leverage, n = floats(found.leverage), len(standard)
        rows = np.flatnonzero(
            np.isfinite(standard) & (weights is None or to_host(as_array(weights, "weights")) > 0)
        )
        if not len(rows):
            raise ValueError("The fit is exact, so it has no standardized residuals. Use kind='observed'.")
        if kind == "qq":
            rows = rows[np.argsort(standard[rows])]
        standard, cooks = standard[rows], cooks[rows]
        if kind == "qq":
            from scipy.special import ndtri

            offset = 3 / 8 if len(rows) <= 10 else 1 / 2  # As R's ppoints.
            across, up = ndtri((np.arange(len(rows)) + 1 - offset) / (len(rows) + 1 - 2 * offset)), standard
        elif kind == "scale":
            across, up = _column(found.fitted, position)[rows], np.sqrt(np.abs(standard))
        else:
            across, up = (leverage[rows], standard) if kind == "leverage" else (rows, cooks)
        salience = np.abs(standard) if kind in ("qq", "scale") else cooks
    else:
        raise ValueError(f"kind={kind!r} needs a fit from ols. Use 'residuals' or 'observed'.")
    names = row_labels(labels, row_names(x), n)

    sheet = Sheet(ax, lang, (5.6, 4.2))
    ax, colour = sheet.ax, palette()[0]
    sheet.scatter(across, up, colour)
    if kind in ("residuals", "leverage"):
        ax.axhline(0, **GUIDE | {"linestyle": "-", "linewidth": 0.6})
    if kind in ("residuals", "scale"):
        _trend(ax, across, up)
    elif kind in ("observed", "qq"):
        ax.plot(*[[across.min(), across.max()]] * 2, **GUIDE)
    elif kind == "cooks":
        tall = strongest(up, 500)
        ax.vlines(across[tall], 0, up[tall], color=colour, linewidth=0.7, alpha=0.6)
        ax.set_ylim(bottom=0)
    elif isinstance(fit, Regression):
        _cooks_contours(sheet, fit.rank)
    marked = strongest(salience, 3)
    sheet.call_out(np.column_stack([across[marked], up[marked]]), [names[i] for i in rows[marked]])
    sheet.name_axes(*_AXES[kind])
    ax.locator_params(axis="x", nbins=6, integer=kind == "cooks")
    if len(rows) < n:
        sheet.note(sheet.say("Rows with no standardized residual, not shown: {:,}", n - len(rows)))
    else:
        note_response(sheet, fit, position)
    return sheet.finish()
