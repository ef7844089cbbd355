"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import numpy as np

import xmsa
from xmsa._arrays.core import to_host


def examples(x, y):
    tree = xmsa.linkage(x, "ward")
    gappy = np.array(x if hasattr(x, "columns") else to_host(x))
    gappy[3, 1] = np.nan
    return {
        "Tree-gower": xmsa.linkage(x, metric="gower", categorical=[0], asymmetric=[]),
        "KChoice-dropped": xmsa.choose_k(gappy, xmsa.linkage(gappy, missing="drop"), [3]),
        "Tree": tree,
        "Tree-weighted": xmsa.linkage(x, "average", "minkowski", p=3, w=[1, 2, 3, 4, 5]),
        "Tree-variables": xmsa.cluster_variables(x),
        "KChoice": xmsa.choose_k(x, tree, range(2, 5)),
        "Profile": xmsa.profile(x, tree.cut(3), tree=tree),
        "Profile-medoids": xmsa.profile(x, tree.cut(2, min_size=3), "seuclidean"),
        "Classifier": xmsa.profile(x, tree.cut(2), method="average")._classifier,
    }
