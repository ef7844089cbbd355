"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import numpy as np

import xmsa
from xmsa._arrays.core import from_host, is_array
from xmsa._moments.extremes import column_extremes
from xmsa._moments.tables import column_moments


def examples(x, y):
    holes = np.where(np.eye(*x.shape), np.nan, 0)
    pairwise = xmsa.moments(x + (from_host(holes, x, x.dtype) if is_array(x) else holes), missing="pairwise")
    return {
        "Moments-pairwise": pairwise,
        "Pairs": pairwise.pairs,
        "Moments-dropped": xmsa.moments(x, weights=[1, None] + [1] * 12, missing="drop"),
        "Moments": xmsa.moments(x),
        "Moments-weighted": xmsa.moments(x, weights=[1e12] * 2 + [1] * 12),
        "ColumnMoments": column_moments(x),
        "Extremes": column_extremes(x),
    }
