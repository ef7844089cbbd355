"""Labels beside points, kept apart from each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Annotation, Text
from matplotlib.transforms import IdentityTransform

# The places to try: 16 directions, the right first, at each of these distances in points.
_GAPS = np.repeat([4.0, 10, 17, 25, 34, 45, 60, 80], 16)
_ANGLES = np.tile(np.pi / 8 * np.array([0, 8, 4, 12, 2, 14, 6, 10, 1, 15, 7, 9, 3, 13, 5, 11]), 8)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Callouts(Artist):
    """Moves each label to the nearest free place whenever the axes are drawn, since only then is their size
    known. Labels that had to go far get a line to their point. `obstacles` are points to keep clear of.
    """

    def __init__(self, ax: Axes, labels: Sequence[Annotation], obstacles: np.ndarray) -> None:
        super().__init__()
        self.ax = ax
        self.labels = labels
        self.obstacles = obstacles
        self.set(zorder=2.5, in_layout=False)  # Just before the labels themselves.

    def draw(self, renderer: Any) -> None:
        ax = self.ax
        point = renderer.points_to_pixels(1.0)
        anchors = ax.transData.transform([label.xy for label in self.labels]) / point
        centres = np.concatenate([anchors, ax.transData.transform(self.obstacles) / point])
        half_sizes = np.full(centres.shape, 2.0)
        penalties = np.ones(len(centres))
        low, high = ax.bbox.get_points() / point
        leaders = []
        for label, anchor in zip(self.labels, anchors, strict=True):
            label.update_positions(renderer)
            half = Text.get_window_extent(label, renderer).size / (2 * point) + 0.75
            touches = anchor + _GAPS[:, None] * _DIRECTIONS
            places = touches + np.clip(2 * _DIRECTIONS, -1, 1) * half
            overlaps = np.clip(
                half + half_sizes - np.abs(places[:, None] - centres), 0, 2 * np.minimum(half, half_sizes)
            )
            outside = np.maximum(low - (places - half), places + half - high).clip(0).sum(axis=1)
            best = np.argmin(overlaps.prod(axis=2) @ penalties + 50 * outside + _GAPS / 3)
            label.set_position(tuple(places[best] - anchor))
            centres, half_sizes = np.vstack([centres, places[best]]), np.vstack([half_sizes, half])
            penalties = np.append(penalties, 5.0)
            if _GAPS[best] > _GAPS[0] and ax.bbox.contains(*anchor * point):
                leaders.append(np.array([anchor + 2 * _DIRECTIONS[best], touches[best]]) * point)
        lines = LineCollection(leaders, colors="0.6", linewidths=0.5, transform=IdentityTransform())
        lines.set_figure(ax.figure)
        lines.draw(renderer)
