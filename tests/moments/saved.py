"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import numpy as np

import xmsa
from xmsa._moments.extremes import column_extremes
from xmsa._moments.tables import column_moments


def examples(x, y):
    gaps = np.array(x)
    gaps[[2, 5], [0, 1]] = np.nan
    return {
        "Moments-dropped": xmsa.moments(gaps, missing="drop"),
        "Moments": xmsa.moments(x),
        "Moments-weighted": xmsa.moments(x, weights=[1e12] * 2 + [1] * 12),
        "ColumnMoments": column_moments(x),
        "Extremes": column_extremes(x),
    }
