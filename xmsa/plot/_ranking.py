"""Composite scores as bars."""

import numpy as np
from matplotlib.axes import Axes

from .. import Composite
from .._arrays.core import to_host
from .._messages import Language
from .._options import require_count
from . import _limits
from ._panel import Panel
from ._style import GREY, LEAST_ROOM, ZERO, palette
from ._values import Labels, floats, labels_of_rows, require_result


def ranking(
    result: Composite,
    *,
    labels: Labels | None = None,
    max_rows: int | None = None,
    ax: Axes | None = None,
    lang: Language = "en",
) -> Axes:
    """Draw the composite scores as bars, best first, with each rank and its bootstrap interval if it has one.

    Parameters
    ----------
    result : Composite
        From `composite`.
    labels : sequence (n,), optional
        For the rows; by default their names, or else their numbers.
    max_rows : int, optional
        Of more rows than this, only the best and the worst are drawn. By default, up to 60 rows are all
        drawn if they fit, and of more, the best 15 and the worst 15.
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
    >>> ax = xmsa.plot.ranking(xmsa.composite([[1, 2], [5, 9], [3, 4]]), labels=["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'c', 'a']
    """
    require_result(result, "result", Composite, "composite")
    order = to_host(result.order)
    scores = floats(result.scores)
    ranks = to_host(result.ranks)
    n = len(order)
    names = labels_of_rows(labels, result.rows, len(scores))
    default = n if n <= _limits.RANKING_ROWS else _limits.RANKING_ENDS
    count = default if max_rows is None else min(n, require_count(max_rows, "max_rows", 2))
    panel = Panel(ax, lang, (6.4, max(3, 0.9 + 0.17 * min(count, 200))))
    ax = panel.ax
    if max_rows is None:
        count = min(count, max(2, int(panel.height / LEAST_ROOM)))
    best = count if count == n else count - count // 2
    rows = np.r_[order[:best], order[n - (count - best) :]]
    places = np.delete(np.arange(count + 1), best)
    left, right = [names[i] for i in rows], [f"{rank:,}" for rank in ranks[rows]]
    if result.rank_intervals is not None:
        intervals = to_host(result.rank_intervals)[rows]
        right = [f"{rank} ({low:,}–{high:,})" for rank, (low, high) in zip(right, intervals, strict=True)]
    if count < n:
        left.insert(best, panel.say("{count:,} more", count=n - count))
        right.insert(best, "…")
        ax.axhline(best, color=GREY, linewidth=1, linestyle=":")
    above, below = palette()[:2]
    ax.barh(places, scores[rows], 0.72, color=[below if s < 0 else above for s in scores[rows]])
    ax.axvline(0, **ZERO)
    ax.set(ylim=(len(left) - 0.3, -0.7), axisbelow=True)
    ax.grid(axis="y", color=GREY, linewidth=0.4, alpha=0.25)
    side = ax.secondary_yaxis("right")
    ax.spines["left"].set_visible(False)
    side.spines["right"].set_visible(False)
    panel.label_ticks(ax.yaxis, left, panel.height)
    panel.label_ticks(side.yaxis, right, panel.height)
    panel.name(ax.xaxis, "Composite score")
    panel.name(side.yaxis, "Rank" if result.rank_intervals is None else "Rank (95% interval)")
    return panel.finish()
