"""Composite scores as bars."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._arrays.transfer import to_host
from .._decomposition.composite import Composite
from .._options import require_count
from ._sheet import (
    GREY,
    LEAST_ROOM,
    ZERO,
    Sheet,
    floats,
    labels_of_rows,
    palette,
    require_result,
)

#: Of more than `_WHOLE` rows, `_ENDS` are drawn by default.
_WHOLE, _ENDS = 60, 30


def ranking(
    result: Composite,
    *,
    labels: Any = None,
    max_rows: int | None = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Draw the composite scores as bars, best first, with each rank and its bootstrap interval if it has one.

    Parameters
    ----------
    result : Composite
    labels : sequence (n,), optional
        For the rows; by default their names, or else their numbers.
    max_rows : int, optional
        Of more rows than this, only the best and the worst are drawn. By default, up to 60 rows are all
        drawn if they fit, and of more, the best 15 and the worst 15.
    ax : Axes, optional
    lang : {"en", "zh"}

    Returns
    -------
    Axes

    Examples
    --------
    >>> import xmsa
    >>> ax = xmsa.plot.ranking(xmsa.composite([[1, 2], [5, 9], [3, 4]]), labels=["a", "b", "c"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'c', 'a']
    """
    require_result(result, "result", Composite, "composite")
    order, scores, ranks = to_host(result.order), floats(result.scores), to_host(result.ranks)
    n = len(order)
    names = labels_of_rows(labels, result.rows, n)
    default = n if n <= _WHOLE else _ENDS
    count = default if max_rows is None else min(n, require_count(max_rows, "max_rows", 2))
    sheet = Sheet(ax, lang, (6.4, max(3, 0.9 + 0.17 * min(count, 200))))
    ax = sheet.ax
    if max_rows is None:
        count = min(count, max(2, int(sheet.height / LEAST_ROOM)))
    best = count if count == n else count - count // 2
    rows = np.r_[order[:best], order[n - (count - best) :]]
    places = np.arange(count) + (np.arange(count) >= best)
    left, right = [names[i] for i in rows], [f"{rank:,}" for rank in ranks[rows]]
    if result.rank_intervals is not None:
        intervals = to_host(result.rank_intervals)[rows]
        right = [f"{rank} ({low:,}–{high:,})" for rank, (low, high) in zip(right, intervals, strict=True)]
    if count < n:
        left.insert(best, sheet.say("{:,} more", n - count))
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
    sheet.label_ticks(ax.yaxis, left, sheet.height)
    sheet.label_ticks(side.yaxis, right, sheet.height)
    sheet.name(ax.xaxis, sheet.say("Composite score"))
    sheet.name(side.yaxis, sheet.say("Rank" if result.rank_intervals is None else "Rank (95% interval)"))
    return sheet.finish()
