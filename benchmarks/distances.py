"""Distances, and the measures of a tree, beside SciPy, scikit-learn and torch."""

import numpy as np
import torch
from scipy.cluster import hierarchy
from scipy.spatial import distance
from sklearn import metrics

import xmsa

from . import data
from .harness import Case, Contest, run

SHAPES = (5000, 10), (3000, 128)
METRICS = (
    *("euclidean", "sqeuclidean", "seuclidean", "cityblock", "chebyshev", "minkowski", "mahalanobis"),
    *("cosine", "correlation", "canberra", "braycurtis", "hamming", "jaccard"),
)
TORCH_POWERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf, "minkowski": 3}


def close(ours, theirs):
    ours, theirs = (np.asarray(table).ravel()[::97] for table in (ours, theirs))
    tolerance = 1e-3 if ours.dtype == np.float32 else 1e-7
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def table(call, metric, n, p, dtype=np.float64):
    def build():
        x, y = (data.clustered(n, p, seed).astype(dtype) for seed in (0, 1))
        if metric in ("hamming", "jaccard"):
            x, y = ((rows > 0).astype(dtype) for rows in (x, y))
        params = {"p": 3} if metric == "minkowski" else {}
        given, tensors = [x, y][: 1 + (call == "cdist")], [torch.from_numpy(x), torch.from_numpy(y)]
        # Where a peer has a far faster way, its slow one is not waited for.
        peers = {}
        if p <= 16 or metric not in ("minkowski", "mahalanobis", "euclidean", "cosine") or n <= 1000:
            peers["SciPy"] = lambda: getattr(distance, call)(*given, metric, **params)
        if metric in TORCH_POWERS:
            peers["torch"] = lambda: getattr(torch, call)(*tensors[: len(given)], p=TORCH_POWERS[metric])
        if metric in ("euclidean", "sqeuclidean", "cosine") or (call == "cdist" and metric == "cityblock"):
            options = (
                {"metric": "euclidean", "squared": True} if metric == "sqeuclidean" else {"metric": metric}
            )
            peers["scikit-learn"] = lambda: metrics.pairwise_distances(*given, n_jobs=-1, **options)
            peers["scikit-learn, one job"] = lambda: metrics.pairwise_distances(*given, **options)
        if metric == "mahalanobis" and not peers:  # SciPy would take over 15 minutes: whiten, then use torch.
            whitening = np.linalg.cholesky(np.linalg.inv(np.cov(np.concatenate(given).T)))
            whitened = [torch.from_numpy(rows @ whitening) for rows in given]
            peers["torch, whitened"] = lambda: getattr(torch, call)(*whitened)

        def check(ours, theirs):
            close(ours, distance.squareform(theirs, checks=False) if theirs.ndim > ours.ndim else theirs)

        return Contest(lambda: getattr(xmsa, call)(*given, metric, **params), peers, check)

    return Case(f"{call} {metric}, {n:,} x {p}" + " float32" * (dtype == np.float32), build)


def squareform(square):
    d = distance.pdist(data.noise(8000, 2))
    d = distance.squareform(d) if square else d
    return Contest(lambda: xmsa.squareform(d), {"SciPy": lambda: distance.squareform(d)}, close)


def gradient(metric, p):
    x = torch.tensor(data.clustered(2000, 64), dtype=torch.float32, requires_grad=True)
    y = torch.tensor(data.clustered(2000, 64, 1), dtype=torch.float32)
    return Contest(
        lambda: torch.autograd.grad(xmsa.cdist(x, y, metric).mean(), x)[0],
        {"torch": lambda: torch.autograd.grad(torch.cdist(x, y, p).mean(), x)[0]},
        close,
    )


def on_tree(n, p, method, ours, theirs, name, check=close):
    x = data.clustered(n, p)
    tree = xmsa.linkage(x, method)
    z = tree.to_scipy()
    return Contest(lambda: ours(tree, x), {name: lambda: theirs(z, x)}, check)


def same_partition(ours, theirs):
    assert len(np.unique(ours * len(ours) + theirs)) == ours.max() + 1 == theirs.max()


def scores_by_k(z, x):
    scores = metrics.silhouette_score, metrics.calinski_harabasz_score, metrics.davies_bouldin_score
    return [[score(x, hierarchy.fcluster(z, k, "maxclust")) for score in scores] for k in range(2, 11)]


def variables():
    x = data.noise(20_000, 500)
    return Contest(
        lambda: xmsa.cluster_variables(x).heights,
        {
            "SciPy": lambda: hierarchy.linkage(
                1 - np.abs(np.corrcoef(x.T))[np.triu_indices(500, 1)], "average"
            )[:, 2]
        },
        close,
    )


TREE_JOBS = {
    "Tree.cut, 1,000,000 leaves": (
        10**6,
        2,
        "single",
        lambda t, x: t.cut(1000),
        lambda z, x: hierarchy.fcluster(z, 1000, "maxclust"),
        "SciPy",
        same_partition,
    ),
    "Tree.leaf_order, 1,000,000 leaves": (
        10**6,
        2,
        "single",
        lambda t, x: t.leaf_order,
        lambda z, x: hierarchy.leaves_list(z),
        "SciPy",
    ),
    "Tree.cophenetic, 10,000 leaves": (
        10**4,
        10,
        "ward",
        lambda t, x: t.cophenetic(),
        lambda z, x: hierarchy.cophenet(z),
        "SciPy",
    ),
    "Tree.cophenetic_correlation, 10,000 x 10": (
        10**4,
        10,
        "ward",
        lambda t, x: t.cophenetic_correlation(x),
        lambda z, x: hierarchy.cophenet(z, distance.pdist(x))[0],
        "SciPy",
    ),
    "silhouette, 10,000 x 32": (
        10**4,
        32,
        "ward",
        lambda t, x: xmsa.silhouette(x, t.cut(20)),
        lambda z, x: metrics.silhouette_score(x, hierarchy.fcluster(z, 20, "maxclust")),
        "scikit-learn",
    ),
    "choose_k, 5,000 x 32": (
        5000,
        32,
        "ward",
        lambda t, x: xmsa.choose_k(x, t).silhouette,
        lambda z, x: np.array(scores_by_k(z, x))[:, 0],
        "scikit-learn",
    ),
}

CASES = [
    *(table("pdist", metric, n, p) for n, p in SHAPES for metric in METRICS),
    *(table("cdist", metric, n, p) for n, p in SHAPES for metric in ("euclidean", "cosine", "cityblock")),
    *(table("cdist", metric, 3000, 128, np.float32) for metric in ("euclidean", "cityblock")),
    *(table("pdist", metric, n, 10) for n in (30, 1000) for metric in ("euclidean", "cityblock")),
    Case("squareform to square, 8,000 rows", lambda: squareform(False)),
    Case("squareform to condensed, 8,000 rows", lambda: squareform(True)),
    Case("cdist euclidean with gradient, 2,000 x 64 float32", lambda: gradient("euclidean", 2)),
    Case("cdist cityblock with gradient, 2,000 x 64 float32", lambda: gradient("cityblock", 1)),
    Case("cluster_variables, 20,000 x 500", variables),
    *(Case(name, lambda job=job: on_tree(*job)) for name, job in TREE_JOBS.items()),
]

if __name__ == "__main__":
    run(CASES)
