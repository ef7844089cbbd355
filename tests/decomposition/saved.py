"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import xmsa


def examples(x, y):
    return {
        "PCA": xmsa.pca(x, 2, standardize=True),
        "PCA-zca": xmsa.pca(x, 3, whiten="zca"),
        "Composite": xmsa.composite(x, 1, bootstrap=40),
        "Composite-efficacy": xmsa.composite(x, method="efficacy", weights="entropy", missing="pairwise"),
    }
