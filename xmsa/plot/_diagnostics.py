"""Pictures of how a regression fits its rows."""

from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .. import Regression
from .._arrays.core import namespace, to_host
from .._arrays.types import Array
from .._errors import InputError
from .._input.checks import as_array, require_finite
from .._input.frames import column_names, row_names
from .._input.missing import incomplete_rows
from .._input.names import column_order
from .._input.types import Data
from .._messages import Language
from .._options import require_count, require_option
from .._regression.diagnostics import observed as responses_in
from .._regression.diagnostics import weights_of
from .._regression.model import LinearModel
from .._runtime.loading import load
from ._panel import Key, Panel
from ._style import GREY, ZERO, palette
from ._values import Labels, bin_means, column_of, floats, labels_of_rows, require_result, strongest

Diagnostic = Literal["residuals", "observed", "qq", "scale", "leverage", "cooks"]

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


def note_response(panel: Panel, fit: LinearModel, position: int) -> None:
    if len(names := fit._response_names()) > 1:
        panel.note("Response: {name}", name=names[position])


class _Points(NamedTuple):
    """The rows that are drawn, out of `n`; where they go; and how much each stands out."""

    n: int
    rows: np.ndarray
    x: np.ndarray
    y: np.ndarray
    salience: np.ndarray


def _from_predictions(fit: LinearModel, x: Any, y: Data[Array], kind: str, position: int) -> _Points:
    observed = as_array(y, "y")
    if fit.coding is not None and fit.missing == "drop" and np.shape(x)[:1] == observed.shape[:1]:
        x = fit._design(x, incomplete_rows(observed))  # A row with no response may have any level.
    fitted = column_of(fit.predict(x), position)
    n, count = len(fitted), fit.slopes.shape[1]
    if tuple(observed.shape) not in ((n, count), (n,) if count == 1 else None):
        raise InputError(
            "y",
            f"y has shape {tuple(observed.shape)}, but x has {n} rows and the fit {count} response(s). "
            "Pass the y that goes with x.",
        )
    xp = namespace(observed)
    require_finite(observed if fit.missing == "raise" else xp.where(xp.isnan(observed), 0.0, observed), "y")
    if count > 1 and (order := column_order(column_names(y), fit.responses, "y and the fit")) is not None:
        position = order[position]
    observed = column_of(observed, position)
    rows = np.flatnonzero(~np.isnan(observed - fitted))
    if not len(rows):
        raise InputError(
            "x", "Every row of {argument} has a missing value. Leave out the columns with the most gaps."
        )
    fitted, observed = fitted[rows], observed[rows]
    residuals = observed - fitted
    return _Points(n, rows, fitted, observed if kind == "observed" else residuals, np.abs(residuals))


def _normal_quantiles(n: int) -> np.ndarray:
    """Those of R's ``qqnorm``."""
    offset = 3 / 8 if n <= 10 else 1 / 2
    return load("scipy.special").ndtri((np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset))


def _from_influence(
    fit: Regression, x: Data[Array], y: Any, weights: Any, kind: str, position: int
) -> _Points:
    found = fit.diagnostics(x, y, weights=weights)
    standard = column_of(found.standardized_residuals, position)
    n = len(standard)
    weights = weights_of(fit, x, weights)
    counted = weights is None or to_host(as_array(weights, "weights")).ravel() > 0
    rows = np.flatnonzero(np.isfinite(standard) & counted)
    if not len(rows):
        raise InputError("fit", "The fit is exact, so it has no standardized residuals. Use kind='observed'.")
    if kind == "qq":
        rows = rows[np.argsort(standard[rows])]
        return _Points(n, rows, _normal_quantiles(len(rows)), standard[rows], np.abs(standard[rows]))
    standard = standard[rows]
    cooks = column_of(found.cooks_distance, position)[rows]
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
    means, counts = bin_means(np.column_stack([x, y])[np.argsort(x)], 200)
    x, y = means.T
    grid = np.linspace(x[0], x[-1], 50)
    offsets = (x - grid[:, None]) / (np.ptp(x) or 1)
    reach = 1.01 * np.quantile(np.abs(offsets), 2 / 3 if n < 200 else 1 / 3, axis=1, keepdims=True) + 1e-9
    weights = counts * (1 - np.abs(offsets / reach).clip(0, 1) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = np.vecdot(weights, offsets)
    offsets -= centre[:, None]
    slope = (weights * offsets) @ y / (np.vecdot(weights, offsets**2) + 1e-9)
    ax.plot(grid, weights @ y - slope * centre, color=palette()[1], linewidth=1.4)


def _cooks_contours(panel: Panel, rank: int) -> None:
    """The curves on which Cook's distance is 0.5 and 1, where they cross the axes."""
    ax = panel.ax
    key: Key = []
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    leverage = np.linspace(0, min(1, ax.get_xlim()[1]), 200)[1:]
    for distance, dashes in ((0.5, ":"), (1, "--")):
        residual = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if residual[-1] < np.abs(ax.get_ylim()).max():
            line, _ = ax.plot(leverage, residual, leverage, -residual, color=GREY, lw=1, ls=dashes)
            key.append((line, panel.say("Cook's distance {distance}", distance=distance)))
    if key:
        panel.legend(key, "lower left")


def diagnostics(
    fit: LinearModel,
    x: Data[Array],
    y: Data[Array] | str | None = None,
    kind: Diagnostic = "residuals",
    *,
    weights: Data[Array] | str | None = None,
    response: int | str = 0,
    labels: Labels | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw one diagnostic of a regression, and label the three rows that stand out most in it.

    Parameters
    ----------
    fit : Regression, Ridge or PCR
        The fit to judge.
    x : array or data frame (n, p)
        The rows of the fit. The first two kinds take any rows, such as a test set.
    y : array (n,) or (n, m), or str, optional
        Their responses. Leave it out if the fit took them from the data frame.
    kind : {"residuals", "observed", "qq", "scale", "leverage", "cooks"}
        Residuals or observed values against fitted ones. Or, for `ols` only: standardized residuals against
        normal quantiles, their size against fitted values, or against leverage; or each Cook's distance.
    weights : array (n,) or str, optional
        Those of the fit. The first two kinds ignore them.
    response : int or str, default 0
        Which of several responses, by position or by name.
    labels : sequence (n,), optional
        For the rows; by default their names, or else their numbers.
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
    >>> x, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 9, 10]
    >>> xmsa.plot.diagnostics(xmsa.ols(x, y), x, y, "qq").get_xlabel()
    'Normal quantile'
    """
    require_result(fit, "fit", LinearModel, "ols, ridge or pcr")
    require_option(kind, "kind", Diagnostic)
    position = response_position(fit, response)
    if kind in ("residuals", "observed"):
        n, rows, across, up, salience = _from_predictions(fit, x, responses_in(fit, x, y), kind, position)
    elif isinstance(fit, Regression):
        n, rows, across, up, salience = _from_influence(fit, x, y, weights, kind, position)
    else:
        raise InputError("kind", f"kind={kind!r} needs a fit from ols. Use 'residuals' or 'observed'.")
    names = labels_of_rows(labels, row_names(x), n)

    panel = Panel(ax, lang, (5.6, 4.2))
    ax = panel.ax
    colour = palette()[0]
    panel.scatter(across, up, colour, salience)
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
        _cooks_contours(panel, fit.rank)
    marked = strongest(salience, 3)
    panel.call_out(np.column_stack([across[marked], up[marked]]), [names[i] for i in rows[marked]])
    panel.name(ax.xaxis, _AXES[kind][0])
    panel.name(ax.yaxis, _AXES[kind][1])
    ax.locator_params(axis="x", nbins=max(2, int(panel.width / 55)), integer=kind == "cooks")
    if len(rows) < n:
        if kind in ("residuals", "observed"):
            panel.note("Incomplete rows, not shown: {count:,}", count=n - len(rows))
        else:
            panel.note("Rows with no standardized residual, not shown: {count:,}", count=n - len(rows))
    note_response(panel, fit, position)
    return panel.finish()
