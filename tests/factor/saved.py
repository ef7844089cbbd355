"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import xmsa


def examples(x, y):
    return {
        "Factors": xmsa.factor(x, 1, method="ml"),
        "Rotation": xmsa.rotate(xmsa.pca(x, 2).loadings, "promax"),
        "KMO": xmsa.kmo(x),
        "Sphericity": xmsa.sphericity(x),
    }
