"""The axes of one plot, with text that is drawn as it was written."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.text import Annotation, Text
from matplotlib.ticker import MaxNLocator

from .._errors import InputTypeError
from .._messages import Language, say, speaking
from .._options import require_option
from . import _limits
from ._callouts import Callouts
from ._fonts import families_for
from ._style import GREY, LABEL_SIZE, shortened, width_of
from ._values import strongest

#: The marks of a legend, each with its label.
Key: TypeAlias = list[tuple[Any, object]]


class Panel:
    """The axes of one plot, which is a new figure of `size` inches if `ax` is None. Ends with `finish`."""

    def __init__(self, ax: Axes | None, lang: Language, size: tuple[float, float] = (6.4, 4.2)) -> None:
        require_option(lang, "lang", Language)
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=size, layout="constrained")[1]
        elif not isinstance(ax, Axes):
            raise InputTypeError("ax", f"ax must be one Matplotlib Axes, or None, not a {type(ax).__name__}.")
        self.ax: Axes = ax
        self.lang: Language = lang
        self.texts: list[Text] = []
        self._notes: list[str] = []
        self._callouts: list[Annotation] = []
        self._obstacles = np.empty((0, 2))
        #: In points, before any layout.
        self.width: float = ax.bbox.width * 72 / ax.figure.dpi
        self.height: float = ax.bbox.height * 72 / ax.figure.dpi
        ax.spines[["top", "right"]].set_visible(False)

    def say(self, template: str, /, **values: object) -> str:
        with speaking(self.lang):
            return say(template, **values)

    def name(self, axis: Axis, template: str, /, **values: object) -> None:
        self.texts.append(axis.set_label_text(self.say(template, **values)))

    def note(self, template: str, /, **values: object) -> None:
        """Say what was left out, above the top right corner."""
        self._notes.append(self.say(template, **values))

    def count_along_x(self, template: str) -> None:
        """Name the x axis, and give it whole numbers."""
        self.name(self.ax.xaxis, template)
        self.ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))

    def label_ticks(self, axis: Axis, labels: Sequence[Any], length: float) -> None:
        """Put `labels` at 0, 1, ..., in a size that suits `length` points, turned if they would collide."""
        across = axis is self.ax.xaxis
        pitch = length / len(labels)
        size = min(LABEL_SIZE, pitch / 1.15)
        room = max(12, 0.6 * (self.height if across else self.width) / size)
        texts = [shortened(label, room) for label in labels]
        turned = across and (max(map(width_of, texts)) * 1.15 + 0.4) * size > pitch
        angle = 90 if turned else 0
        axis.set_tick_params(tick1On=False, tick2On=False, length=0, labelsize=size, labelrotation=angle)
        axis.set_ticks(range(len(texts)), texts)
        axis.set_ticks([], minor=True)
        self.texts += [label for tick in axis.get_major_ticks() for label in (tick.label1, tick.label2)]

    def legend(self, key: Key, loc: str = "best") -> None:
        """A legend, which may be "outside" if the figure's layout will make room for it."""
        place: dict[str, Any] = {"loc": "best" if loc == "outside" else loc, "framealpha": 0.8}
        if loc == "outside" and self.ax.figure.figure.get_layout_engine() is not None:
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        handles, labels = zip(*key, strict=True)
        # Matplotlib drops a label that starts with an underscore, so the labels are put in afterwards.
        legend = self.ax.legend(handles, ["-"] * len(handles), fontsize=LABEL_SIZE, edgecolor="none", **place)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(shortened(label, 24))
        self.texts += legend.get_texts()

    def scatter(self, x: np.ndarray, y: np.ndarray, colours: Any, salience: np.ndarray) -> None:
        """Points, which get smaller and fainter as they get more, except those of most `salience`."""
        count = len(x)
        is_crowd = count > _limits.RASTER_POINTS
        size, alpha = np.clip(180 / count**0.5, 2, 24), np.clip(18 / count**0.4, 0.25, 0.9)
        self.ax.scatter(x, y, size, color=colours, alpha=alpha, lw=0, rasterized=is_crowd)
        if is_crowd:
            few = strongest(salience, 50)
            x, y = x[few], y[few]
            self.ax.scatter(
                x, y, 8, color=np.broadcast_to(to_rgba_array(colours), (count, 4))[few], alpha=0.8, lw=0
            )
        self.keep_clear(np.column_stack([x, y]))

    def keep_clear(self, points: np.ndarray) -> None:
        self._obstacles = np.vstack([self._obstacles, points])

    def call_out(self, points: np.ndarray, labels: Sequence[Any], **style: Any) -> None:
        """Label `points`. Earlier labels get the better places."""
        size = LABEL_SIZE - 1
        style |= {"ha": "center", "va": "center", "fontsize": size, "in_layout": False}
        for (x, y), label in zip(points, labels, strict=True):
            text = shortened(label, max(10, 0.4 * self.width / size))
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
