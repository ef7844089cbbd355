"""The colours and sizes that all plots share, and how much room a label needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.colors import to_hex, to_rgb

from .._results.summary import format_value, text_width

GREY = "0.55"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 1.0, "linestyle": "--"}
ZERO: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 0.8}
IMAGE: dict[str, Any] = {"aspect": "auto", "origin": "upper", "interpolation": "nearest"}
#: The size of labels in points, where there is room, and the least room that one needs.
LABEL_SIZE, LEAST_ROOM = 9.0, 6.5


def palette() -> list[str]:
    """The colours of the current style, less its greys, which here mean "none of these"; then ten more."""
    own = [to_hex(colour) for colour in rcParams["axes.prop_cycle"].by_key().get("color", [])]
    more = [to_hex(colormaps["tab20b"](i)) for i in (0, 10, 16, 6, 14, 3, 8, 19, 4, 12)]
    return [colour for colour in dict.fromkeys(own + more) if np.ptp(to_rgb(colour)) > 0.05]


def width_of(label: object) -> float:
    """Roughly how long a label is, in units of its font size."""
    wide = text_width(text := str(label)) - len(text)
    return wide + 0.56 * (len(text) - wide)


def margin_for(labels: Sequence[Any]) -> float:
    """The inches that a new figure sets aside for tick labels."""
    return min(max(map(width_of, labels[:100])), 24) * LABEL_SIZE / 72


def shortened(label: object, room: float) -> str:
    """`label` on one line, less its middle if it is wider than `room`: names tend to differ at their ends."""
    text = format_value(str(label))
    if (width := width_of(text)) <= room:
        return text
    kept = int(len(text) * (room - 1) / width)
    return f"{text[: kept - kept // 3].rstrip()}…{text[len(text) - kept // 3 :].lstrip()}"
