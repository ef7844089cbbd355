"""Pictures of how a regression fits its rows."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._arrays.transfer import to_host
from .._input.checks import as_array, require_finite
from .._input.frames import column_names, row_names
from .._input.names import column_order
from .._options import require_count, require_option
from .._regression.inference import Regression
from .._regression.model import LinearModel
from .._runtime.loading import load
from ._sheet import (
    GREY,
    ZERO,
    Sheet,
    column_of,
    floats,
    labels_of_rows,
    palette,
    require_result,
    strongest,
)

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
        sheet.note(sheet.say("Response: {}", names[position]))


class _Points(NamedTuple):
    """The rows that are drawn, out of `n`; where they go; and how much each stands out."""

    n: int
    rows: np.ndarray
    x: np.ndarray
    y: np.ndarray
    salience: np.ndarray


def _from_predictions(fit: LinearModel, x: Any, y: Any, kind: str, position: int) -> _Points:
    fitted, observed = column_of(fit.predict(x), position), as_array(y, "y")
    n, count = len(fitted), fit.slopes.shape[1]
    if tuple(observed.shape) not in [(n, count)] + [(n,)] * (count == 1):
        raise ValueError(
            f"y has shape {tuple(observed.shape)}, but x has {n} rows and the fit {count} response(s). "
            "Pass the y that goes with x."
        )
    require_finite(observed, "y")
    if count > 1 and (order := column_order(column_names(y), fit.responses, "y and the fit")) is not None:
        position = order[position]
    observed = column_of(observed, position)
    residuals = observed - fitted
    return _Points(n, np.arange(n), fitted, observed if kind == "observed" else residuals, np.abs(residuals))


def _normal_quantiles(n: int) -> np.ndarray:
    """Those of R's ``qqnorm``."""
    offset = 3 / 8 if n <= 10 else 1 / 2
    return load("scipy.special").ndtri((np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset))


def _from_influence(fit: Regression, x: Any, y: Any, weights: Any, kind: str, position: int) -> _Points:
    found = fit.diagnostics(x, y, weights=weights)
    standard = column_of(found.standardized_residuals, position)
    n, counted = len(standard), weights is None or to_host(as_array(weights, "weights")).ravel() > 0
    rows = np.flatnonzero(np.isfinite(standard) & counted)
    if not len(rows):
        raise ValueError("The fit is exact, so it has no standardized residuals. Use kind='observed'.")
    if kind == "qq":
        rows = rows[np.argsort(standard[rows])]
        return _Points(n, rows, _normal_quantiles(len(rows)), standard[rows], np.abs(standard[rows]))
    standard, cooks = standard[rows], column_of(found.cooks_distance, position)[rows]
    if kind == "scale":
        size = np.sqrt(np.abs(standard))
        return _Points(n, rows, column_of(found.fitted, position)[rows], size, size)
    if kind == "leverage":
        return _Points(n, rows, floats(found.leverage)[rows], standard, cooks)
    return _Points(n, rows, rows, cooks, cooks)


def _trend(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """A loess curve, if there are rows enough. It is fitted to the means of up to 200 bins of `x`."""
    if (n := len(x)) < 20 or np.ptp(x) == 0:
        return
    order, starts = np.argsort(x), np.unique(np.arange(200) * n // 200)
    counts = np.diff(starts, append=n)
    x, y = (np.add.reduceat(values[order], starts) / counts for values in (x, y))
    grid = np.linspace(x[0], x[-1], 50)
    offsets = (x - grid[:, None]) / (np.ptp(x) or 1)
    reach = 1.01 * np.quantile(np.abs(offsets), 2 / 3 if n < 200 else 1 / 3, axis=1, keepdims=True) + 1e-9
    weights = counts * (1 - np.abs(offsets / reach).clip(0, 1) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = np.vecdot(weights, offsets)
    offsets -= centre[:, None]
    slope = (weights * offsets) @ y / (np.vecdot(weights, offsets**2) + 1e-9)
    ax.plot(grid, weights @ y - slope * centre, color=palette()[1], linewidth=1.4)


def _cooks_contours(sheet: Sheet, rank: int) -> None:
    """The curves on which Cook's distance is 0.5 and 1, where they cross the axes."""
    ax, lines, words = sheet.ax, [], []
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    leverage = np.linspace(0, min(1, ax.get_xlim()[1]), 200)[1:]
    for distance, dashes in ((0.5, ":"), (1, "--")):
        residual = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if residual[-1] < np.abs(ax.get_ylim()).max():
            lines += ax.plot(leverage, residual, leverage, -residual, color=GREY, lw=1, ls=dashes)[:1]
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
        n, rows, across, up, salience = _from_predictions(fit, x, y, kind, position)
    elif isinstance(fit, Regression):
        n, rows, across, up, salience = _from_influence(fit, x, y, weights, kind, position)
    else:
        raise ValueError(f"kind={kind!r} needs a fit from ols. Use 'residuals' or 'observed'.")
    names = labels_of_rows(labels, row_names(x), n)

    sheet = Sheet(ax, lang, (5.6, 4.2))
    ax, colour = sheet.ax, palette()[0]
    sheet.scatter(across, up, colour, salience)
    if kind in ("residuals", "leverage"):
        ax.axhline(0, **ZERO)
    if kind in ("residuals", "scale"):
        _trend(ax, across, up)
    elif kind in ("observed", "qq"):
        ax.plot(*[[across.min(), across.max()]] * 2, color=palette()[1], linewidth=1.2)
    elif kind == "cooks":
        tall = strongest(up, 500)
        ax.vlines(across[tall], 0, up[tall], color=colour, linewidth=0.7, alpha=0.6)
        ax.set_ylim(bottom=0)
    elif isinstance(fit, Regression):
        _cooks_contours(sheet, fit.rank)
    marked = strongest(salience, 3)
    sheet.call_out(np.column_stack([across[marked], up[marked]]), [names[i] for i in rows[marked]])
    sheet.name_axes(*_AXES[kind])
    ax.locator_params(axis="x", nbins=max(2, int(sheet.width / 55)), integer=kind == "cooks")
    if len(rows) < n:
        sheet.note(sheet.say("Rows with no standardized residual, not shown: {:,}", n - len(rows)))
    note_response(sheet, fit, position)
    return sheet.finish()
