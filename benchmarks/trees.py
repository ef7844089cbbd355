"""What comes after a tree, beside SciPy and NumPy."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa

from . import data, real_data
from .harness import Case, Contest, run


def leaf_order():
    x = real_data.embeddings()[:2000]
    tree = xmsa.linkage(x, "average", "cosine")
    z, d = tree.to_scipy(), distance.pdist(x, "cosine")

    def length(order):
        return distance.squareform(d)[order[:-1], order[1:]].sum()

    def no_longer(ours, theirs):
        assert length(ours.leaf_order) <= length(hierarchy.leaves_list(theirs)) * (1 + 1e-9)

    peers = {"SciPy": lambda: hierarchy.optimal_leaf_ordering(z, d)}
    return Contest(lambda: tree.reordered(x), peers, no_longer)


def of_a_million(name, call):
    def build():
        tree = xmsa.linkage(data.clustered(1_000_000, 2), "single")
        return Contest(lambda: call(tree))

    return Case(f"{name}, 1,000,000 leaves", build)


def medoids():
    x = real_data.embeddings()
    labels = xmsa.linkage(x, "ward").cut(50)

    def by_products():
        found = []
        for cluster in range(50):
            rows = np.flatnonzero(labels == cluster)
            units = x[rows].astype(float)
            units /= np.linalg.norm(units, axis=1, keepdims=True)
            found.append(rows[(units @ units.sum(axis=0)).argmax()])
        return found

    def same(ours, theirs):
        np.testing.assert_allclose(x[ours.medoids], x[theirs], atol=1e-5)

    return Contest(lambda: xmsa.profile(x, labels, "cosine"), {"NumPy, medoids alone": by_products}, same)


CASES = [
    Case("optimal leaf order, 2,000 x 384 embeddings", leaf_order),
    of_a_million("stable_clusters(5)", lambda tree: tree.stable_clusters(5)),
    of_a_million("cut(20, min_size=50)", lambda tree: tree.cut(20, min_size=50)),
    Case("profile of 50 clusters, 20,000 x 384 embeddings, cosine", medoids, alike=False),
]

if __name__ == "__main__":
    run(CASES)
