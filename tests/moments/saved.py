"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import xmsa
from xmsa._moments.extremes import column_extremes
from xmsa._moments.tables import column_moments


def examples(x, y):
    return {
        "Moments-dropped": xmsa.moments(x, weights=[1, None] + [1] * 12, missing="drop"),
        "Moments": xmsa.moments(x),
        "Moments-weighted": xmsa.moments(x, weights=[1e12] * 2 + [1] * 12),
        "ColumnMoments": column_moments(x),
        "Extremes": column_extremes(x),
    }
