"""What every plot shares: its axes, its colours, and text that is drawn as it was written."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex, to_rgb, to_rgba_array
from matplotlib.text import Annotation, Text
from matplotlib.ticker import MaxNLocator

from .._arrays.namespace import is_array
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._options import require_option
from ._callouts import Callouts
from ._fonts import families_for
from ._words import CHINESE, LANGUAGES

GREY = "0.55"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 1.0, "linestyle": "--"}
ZERO: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 0.8}
#: The size of labels in points, where there is room, and the least room that one needs.
LABEL_SIZE, LEAST_ROOM = 9.0, 6.5
#: More points than this are stored as pixels even in a vector file.
CROWD = 2000


def floats(values: Array) -> np.ndarray:
    return to_host(values).astype(np.float64, copy=False)


def column_of(values: Array, position: int) -> np.ndarray:
    """One response's part of an array that has an axis for the responses only if there are several."""
    return floats(values).reshape(values.shape[0], -1)[:, position]


def require_result(value: Any, name: str, kinds: Any, source: str) -> None:
    if not isinstance(value, kinds):
        raise TypeError(f"{name} must be the result of {source}, not a {type(value).__name__}.")


def one_each(values: Any, name: str, count: int, what: str) -> Sequence[Any]:
    """An array, series or iterable as a sequence that is indexed by position."""
    if isinstance(values, str) or not (is_array(values) or np.iterable(values)):
        raise TypeError(f"{name} must hold one entry for each {what}, not be {values!r:.40}.")
    if is_array(values):
        values = to_host(values).tolist()
    entries = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    if len(entries) != count:
        raise ValueError(f"{name} has {len(entries)} entries, but needs {count}: one for each {what}.")
    return entries


def labels_of_rows(labels: Any, names: Any, count: int, name: str = "labels") -> Sequence[Any]:
    """The `labels` that were given, else the result's own `names`, else positions."""
    return (names or range(count)) if labels is None else one_each(labels, name, count, "row")


def labels_of_variables(labels: Any, names: Any, count: int, name: str = "labels") -> Sequence[Any]:
    if labels is None:
        return names or [f"x{j}" for j in range(count)]
    return one_each(labels, name, count, "variable")


def strongest(strength: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` largest values, in rising order of position."""
    if count >= len(strength):
        return np.arange(len(strength))
    return np.sort(np.argpartition(-strength, count)[:count])


def palette() -> list[str]:
    """The colours of the current style, less its greys, which here mean "none of these"; then ten more."""
    own = [to_hex(colour) for colour in rcParams["axes.prop_cycle"].by_key().get("color", [])]
    more = [to_hex(colormaps["tab20b"](i)) for i in (0, 10, 16, 6, 14, 3, 8, 19, 4, 12)]
    return [colour for colour in dict.fromkeys(own + more) if np.ptp(to_rgb(colour)) > 0.05]


def width_of(label: object) -> float:
    """Roughly how long a label is, in units of its font size."""
    return sum(1.0 if unicodedata.east_asian_width(c) in "WF" else 0.56 for c in str(label))


def margin_for(labels: Sequence[Any]) -> float:
    """The inches that a new figure sets aside for tick labels."""
    return min(max(map(width_of, labels[:100])), 24) * LABEL_SIZE / 72


def _shortened(label: object, room: float) -> str:
    """`label` on one line, less its middle if it is wider than `room`: names tend to differ at their ends."""
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in str(label))
    if (width := width_of(text)) <= room:
        return text
    kept = int(len(text) * (room - 1) / width)
    return f"{text[: kept - kept // 3].rstrip()}…{text[len(text) - kept // 3 :].lstrip()}"


class Sheet:
    """The axes of one plot, which is a new figure of `size` inches if `ax` is None. Ends with `finish`."""

    def __init__(self, ax: Axes | None, lang: str, size: tuple[float, float] = (6.4, 4.2)) -> None:
        require_option(lang, "lang", LANGUAGES)
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=size, layout="constrained")[1]
        elif not isinstance(ax, Axes):
            raise TypeError(f"ax must be one Matplotlib Axes, or None, not a {type(ax).__name__}.")
        self.ax: Axes = ax
        self.lang = lang
        self.texts: list[Text] = []
        self._notes: list[str] = []
        self._callouts: list[Annotation] = []
        self._obstacles = np.empty((0, 2))
        #: In points, before any layout.
        self.width: float = ax.bbox.width * 72 / ax.figure.dpi
        self.height: float = ax.bbox.height * 72 / ax.figure.dpi
        ax.spines[["top", "right"]].set_visible(False)

    def say(self, words: str, *values: Any) -> str:
        """The plot's own `words` in its language, with `values` filled in."""
        return (CHINESE[words] if self.lang == "zh" else words).format(*values)

    def name(self, axis: Axis, text: str) -> None:
        self.texts.append(axis.set_label_text(text))

    def name_axes(self, x: str, y: str) -> None:
        self.name(self.ax.xaxis, self.say(x))
        self.name(self.ax.yaxis, self.say(y))

    def note(self, text: str) -> None:
        """Say what was left out, above the top right corner."""
        self._notes.append(text)

    def count_along_x(self) -> None:
        self.ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))

    def label_ticks(self, axis: Axis, labels: Sequence[Any], length: float) -> None:
        """Put `labels` at 0, 1, ..., in a size that suits `length` points, turned if they would collide."""
        across, pitch = axis is self.ax.xaxis, length / len(labels)
        size = min(LABEL_SIZE, pitch / 1.15)
        room = max(12, 0.6 * (self.height if across else self.width) / size)
        texts = [_shortened(label, room) for label in labels]
        turned = across and (max(map(width_of, texts)) * 1.15 + 0.4) * size > pitch
        axis.set_tick_params(
            tick1On=False, tick2On=False, length=0, labelsize=size, labelrotation=90 * turned
        )
        axis.set_ticks(range(len(texts)), texts)
        axis.set_ticks([], minor=True)
        self.texts += [label for tick in axis.get_major_ticks() for label in (tick.label1, tick.label2)]

    def legend(self, handles: Sequence[Any], labels: Sequence[Any], loc: str = "best") -> None:
        """A legend, which may be "outside" if the figure's layout will make room for it."""
        place: dict[str, Any] = {"loc": "best" if loc == "outside" else loc, "framealpha": 0.8}
        if loc == "outside" and self.ax.figure.figure.get_layout_engine() is not None:
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        # Matplotlib drops a label that starts with an underscore, so the labels are put in afterwards.
        legend = self.ax.legend(handles, ["-"] * len(handles), fontsize=LABEL_SIZE, edgecolor="none", **place)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(_shortened(label, 24))
        self.texts += legend.get_texts()

    def scatter(self, x: np.ndarray, y: np.ndarray, colours: Any, salience: np.ndarray) -> None:
        """Points, which get smaller and fainter as they get more, except those of most `salience`."""
        count, colours = len(x), to_rgba_array(colours)
        size, alpha = np.clip(180 / count**0.5, 2, 24), np.clip(18 / count**0.4, 0.25, 0.9)
        self.ax.scatter(x, y, size, color=colours, alpha=alpha, lw=0, rasterized=count > CROWD)
        if count > CROWD:
            few = strongest(salience, 50)
            x, y = x[few], y[few]
            self.ax.scatter(x, y, 8, color=np.broadcast_to(colours, (count, 4))[few], alpha=0.8, lw=0)
        self.keep_clear(np.column_stack([x, y]))

    def keep_clear(self, points: np.ndarray) -> None:
        self._obstacles = np.vstack([self._obstacles, points])

    def call_out(self, points: np.ndarray, labels: Sequence[Any], **style: Any) -> None:
        """Label `points`. Earlier labels get the better places."""
        size = LABEL_SIZE - 1
        style |= {"ha": "center", "va": "center", "fontsize": size, "in_layout": False}
        for (x, y), label in zip(points, labels, strict=True):
            text = _shortened(label, max(10, 0.4 * self.width / size))
            self._callouts.append(self.ax.annotate(text, (x, y), (0, 0), textcoords="offset points", **style))

    def finish(self) -> Axes:
        texts = [*self.texts, *self._callouts]
        if self._notes:
            style: dict[str, Any] = {"ha": "right", "va": "bottom", "fontsize": LABEL_SIZE - 1, "color": GREY}
            notes = "  ·  ".join(self._notes)
            texts.append(self.ax.annotate(notes, (1, 1), (0, 3), "axes fraction", "offset points", **style))
        families = families_for("".join(text.get_text() for text in texts))
        for text in texts:
            text.set_parse_math(False)
            text.set_usetex(False)
            text.set_fontfamily(families)
        if self._callouts:
            self.ax.add_artist(Callouts(self.ax, self._callouts, self._obstacles))
        return self.ax
