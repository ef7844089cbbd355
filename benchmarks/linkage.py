"""Hierarchical clustering beside fastcluster, SciPy and quitefastmst."""

import fastcluster
import numpy as np
import quitefastmst
import torch
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa

from . import data
from .harness import Case, Contest, run

REDUCIBLE = ("ward", "average", "complete", "weighted", "single")


def same_heights(tree, theirs):
    theirs = theirs[0] if isinstance(theirs, tuple) else theirs[:, 2]
    rtol = 1e-9 if tree.heights.dtype in (np.float64, torch.float64) else 1e-6
    np.testing.assert_allclose(np.sort(tree.heights), np.sort(theirs), rtol=rtol, atol=1e-12)


def peers(x, method, metric):
    """Every peer that can be the fastest. fastcluster's vector form wins only in few columns."""
    found = {}
    if method == "single" and metric == "euclidean" and x.ndim == 2 and x.shape[1] > 1:
        found["quitefastmst"] = lambda: quitefastmst.mst_euclid(x)
    if x.ndim == 2 and method in ("single", "ward", "centroid", "median") and len(x) <= 20_000:
        found["fastcluster (vector)"] = lambda: fastcluster.linkage_vector(x, method, metric)
    if x.ndim == 1 or len(found) == 0 or len(x) <= 1000 or (x.shape[1] > 16 and method != "single"):
        found["fastcluster"] = lambda: fastcluster.linkage(x, method, metric)
    if x.ndim == 1 or len(x) <= 1000:
        found["SciPy"] = lambda: hierarchy.linkage(x, method, metric)
    return found


def case(
    name,
    make,
    method,
    target=None,
    metric="euclidean",
    convert=None,
    ties=False,
    alone=False,
    policy="auto",
    **options,
):
    def build():
        x = make()
        ours = x if convert is None else convert(x)
        used = "precomputed" if x.ndim == 1 else metric
        # Peers break ties in other ways, which changes later heights for all but single linkage.
        check = None if ties and method != "single" else same_heights
        rivals = {} if alone else peers(x, method, metric)
        call = xmsa.kernel_policy(policy)(lambda: xmsa.linkage(ours, method, used, **options))
        return Contest(call, rivals, check)

    return Case(f"linkage {method}, {name}", build, target)


def single_precision():
    return data.clustered(20_000, 10).astype(np.float32)


AWKWARD = {"repeated rows": data.repeated, "ratings": data.ratings, "grid": data.grid, "chain": data.chain}
SCALES = {"normal": data.noise, "tight clusters": data.tight_clusters, "one huge row": data.one_huge_row}

CASES = [
    *(case("30 x 10", lambda: data.clustered(30, 10), m) for m in ("ward", "average", "single", "centroid")),
    *(
        case(f"1,000 x 10, {name}", lambda: data.clustered(1000, 10), m, 1, policy=policy)
        for name, policy in (("before kernels load", "never"), ("kernels loaded", "always"))
        for m in ("ward", "average", "single", "centroid")
    ),
    *(
        case("10,000 x 10", lambda: data.clustered(10_000, 10), m, 2)
        for m in (*REDUCIBLE[:3], "centroid", "median")
    ),
    *(case("10,000 x 128", lambda: data.clustered(10_000, 128), m, 3) for m in REDUCIBLE[:3]),
    case("10,000 x 128", lambda: data.clustered(10_000, 128), "centroid", 2),
    *(
        case("20,000 x 10", lambda: data.clustered(20_000, 10), m, 2 if m == "single" else 4)
        for m in REDUCIBLE
    ),
    *(case("20,000 x 128", lambda: data.clustered(20_000, 128), m, 6) for m in REDUCIBLE),
    case("20,000 x 384 embeddings, cosine", lambda: data.embeddings(20_000), "average", 15, "cosine"),
    case("20,000 x 384 embeddings", lambda: data.embeddings(20_000), "ward", 15),
    *(case("10,000 x 128 noise", lambda: data.noise(10_000, 128), m, 2.5) for m in REDUCIBLE),
    case("10,000 x 10, city block", lambda: data.clustered(10_000, 10), "average", 2, "cityblock"),
    *(
        case("10,000 precomputed", lambda: distance.pdist(data.clustered(10_000, 10)), m, 2)
        for m in ("average", "ward", "single")
    ),
    case("200,000 x 2", lambda: data.clustered(200_000, 2), "single", 1 / 3),
    *(
        case(f"10,000 {name}", lambda make=make: make(10_000), m, 1, ties=True)
        for name, make in AWKWARD.items()
        for m in ("ward", "average", "single")
    ),
    *(
        case("20,000 x 32 in 200 MB", lambda: data.clustered(20_000, 32), m, 1.5, memory_limit=200e6)
        for m in ("average", "complete")
    ),
    *(case(f"hard: hub of {n:,}", lambda n=n: data.hub(n), "complete", ties=True) for n in (1000, 4000)),
    *(  # fastcluster's centroids lose digits in tight clusters, so its Ward heights are no check there.
        case(f"hard: 20,000 x 8 {name}", lambda make=make: make(20_000, 8), m, ties=name == "tight clusters")
        for m in ("ward", "single")
        for name, make in SCALES.items()
    ),
    case("hard: 20,000 x 8 in 20 MB", lambda: data.noise(20_000, 8), "average", 1, memory_limit=20e6),
    *(
        case(
            "hard: 10,000 x 64 heavy tails in 50 MB",
            lambda: data.heavy_tails(10_000),
            m,
            1,
            memory_limit=50e6,
        )
        for m in ("average", "complete")
    ),
    case("20,000 x 10 float32", single_precision, "ward", 4),
    case("20,000 x 10 tensor", lambda: data.clustered(20_000, 10), "ward", 4, convert=torch.from_numpy),
    case(
        "100,000 x 32 in 0.8 GB", lambda: data.clustered(100_000, 32), "ward", alone=True, memory_limit=0.8e9
    ),
    case(
        "100,000 x 32 in 3.5 GB",
        lambda: data.clustered(100_000, 32),
        "average",
        alone=True,
        memory_limit=3.5e9,
    ),
    case(
        "50,000 x 384 up to cosine 0.05",
        lambda: data.embeddings(50_000),
        "average",
        None,
        "cosine",
        alone=True,
        max_height=0.05,
    ),
]

if __name__ == "__main__":
    run(CASES)
