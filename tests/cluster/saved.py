"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import xmsa


def examples(x, y):
    tree = xmsa.linkage(x, "ward")
    gappy = x.copy()
    gappy.iloc[3, 1] = None
    return {
        "Tree-gower": xmsa.linkage(x, metric="gower", categorical=[0], asymmetric=[]),
        "Tree-dropped": xmsa.cluster_variables(gappy, missing="drop"),
        "KChoice-dropped": xmsa.choose_k(gappy, xmsa.linkage(gappy, missing="drop"), [3]),
        "Tree": tree,
        "Tree-weighted": xmsa.linkage(x, "average", "minkowski", p=3, w=[1, 2, 3, 4, 5]),
        "Tree-variables": xmsa.cluster_variables(x),
        "KChoice": xmsa.choose_k(x, tree, range(2, 5)),
    }
