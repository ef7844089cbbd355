"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import math

import xmsa


def examples(x, y):
    gaps = [x, x * math.nan]
    return {
        "Factors": xmsa.factor(x, 1, method="ml"),
        "Factors-dropped": xmsa.factor(gaps, 1, method="principal", missing="drop"),
        "Rotation": xmsa.rotate(xmsa.pca(x, 2).loadings, "promax"),
        "KMO": xmsa.kmo(x),
        "Sphericity": xmsa.sphericity(x),
        "Reliability": xmsa.reliability(gaps, missing="drop"),
    }
