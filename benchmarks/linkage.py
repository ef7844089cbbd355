"""Hierarchical clustering beside fastcluster, SciPy and quitefastmst."""

import functools

import fastcluster
import numpy as np
import quitefastmst
import torch
from scipy.cluster import hierarchy
from scipy.spatial import distance
from sklearn.datasets import load_digits

import xmsa

from . import data, real_data
from .harness import Case, Contest, run

MAIN = ("ward", "average", "complete", "single")
FLOAT64 = np.float64, torch.float64


def same_heights(tree, theirs):
    theirs = theirs[0] if isinstance(theirs, tuple) else theirs[:, 2]
    # A peer's products cancel, so its smallest heights are the least accurate.
    tolerance = 1e-7 if tree.heights.dtype in FLOAT64 else 1e-3
    np.testing.assert_allclose(np.sort(tree.heights), np.sort(theirs), rtol=tolerance, atol=tolerance)


def same_total(tree, theirs):
    """Peers break ties in other ways. That changes later heights, but their sum by little."""
    np.testing.assert_allclose(tree.heights.sum(), theirs[:, 2].sum(), rtol=0.02)


def same_squares(tree, theirs):
    """Squared distances of whole numbers are whole, so rounding undoes what the peer's products lose."""
    np.testing.assert_allclose(tree.heights**2, np.round(theirs[:, 2] ** 2), rtol=1e-12)


def merges_nearest_pairs(x, method, tree, theirs):
    """On a grid all is ties, and their order moves even the sum of heights. So replay the merges."""
    n = len(x)
    d, size, slot = distance.cdist(x, x), np.ones(n), list(range(n))
    np.fill_diagonal(d, np.inf)
    for first, second, height, _ in tree.to_scipy():
        a, b = slot[int(first)], slot[int(second)]
        np.testing.assert_allclose([d[a, b], d[a].min(), d[b].min()], height, rtol=1e-9)
        if method == "ward":
            squares = (size[a] + size) * d[a] ** 2 + (size[b] + size) * d[b] ** 2 - size * height**2
            merged = np.sqrt(squares / (size[a] + size[b] + size))
        else:
            merged = (size[a] * d[a] + size[b] * d[b]) / (size[a] + size[b])
        d[a] = d[:, a] = merged
        d[:, b] = np.inf
        size[a] += size[b]
        slot.append(a)


def by_products(x, metric, rows=512):
    """Condensed distances from blocks of the upper triangle's products, in the precision of `x`."""
    n = len(x)
    x = x / np.linalg.norm(x, axis=1, keepdims=True) if metric == "cosine" else x - x.mean(axis=0)
    squares, out, end = np.vecdot(x, x), np.empty(n * (n - 1) // 2), 0
    for first in range(0, n, rows):
        block = x[first : first + rows] @ x[first:].T
        if metric == "cosine":
            np.subtract(1, block, out=block)
        else:
            block *= -2
            block += squares[first:]
            block += squares[first : first + rows, None]
            np.sqrt(np.maximum(block, 0, out=block), out=block)
        for i, row in enumerate(block):
            out[end : (end := end + len(row) - i - 1)] = row[i + 1 :]
    return out


def peers(x, method, metric):
    """Every peer that can be the fastest. Products win in many columns, and the vector form in few."""
    found = {}
    if x.ndim == 2 and x.shape[1] > 16 and metric in ("euclidean", "cosine"):
        found["products + fastcluster"] = lambda: fastcluster.linkage(
            by_products(x, metric), method, preserve_input=False
        )
        if len(x) > 2000:
            return found
    if method == "single" and metric == "euclidean" and x.ndim == 2 and x.shape[1] > 1:
        found["quitefastmst"] = lambda: quitefastmst.mst_euclid(x)
    if x.ndim == 2 and method in ("single", "ward", "centroid", "median") and len(x) <= 20_000:
        found["fastcluster (vector)"] = lambda: fastcluster.linkage_vector(x, method, metric)
    if x.ndim == 1 or len(found) == 0 or len(x) <= 2000:
        found["fastcluster"] = lambda: fastcluster.linkage(x, method, metric)
    if x.ndim == 1 or len(x) <= 1000:
        found["SciPy"] = lambda: hierarchy.linkage(x, method, metric)
    return found


def case(name, make, method, metric="euclidean", convert=None, check=same_heights, policy="auto", **options):
    def build():
        x = make()
        ours = x if convert is None else convert(x)
        used = "precomputed" if x.ndim == 1 else metric
        call = xmsa.kernel_policy(policy)(lambda: xmsa.linkage(ours, method, used, **options))
        as_given = method != "single" or check is same_squares
        return Contest(call, peers(x, method, metric), check if as_given else same_heights)

    return Case(f"linkage {method}, {name}", build)


def alone(name, make, method, *arguments, **options):
    """A job whose matrix would be too large for a peer."""

    def build():
        return Contest(functools.partial(xmsa.linkage, make(), method, *arguments, **options))

    return Case(f"linkage {method}, {name}", build)


def in_the_plane(method, n):
    """No peer can build these trees, so a spanning tree of the same points gives the scale."""

    def build():
        x = data.clustered(n, 2)
        check = same_heights if method == "single" else None
        return Contest(
            lambda: xmsa.linkage(x, method), {"quitefastmst": lambda: quitefastmst.mst_euclid(x)}, check
        )

    return Case(f"linkage {method}, {n:,} x 2", build, alike=method == "single")


def clustered(n, p):
    return f"{n:,} x {p}", lambda: data.clustered(n, p)


EMBEDDINGS = "20,000 x 384 embeddings"
GRID = data.grid(10_000)
AWKWARD = {"repeated rows": data.repeated, "ratings": data.ratings, "chain": data.chain}
SCALES = {"tight clusters": data.tight_clusters, "one huge row": data.one_huge_row}

CASES = [
    *(
        case(f"{EMBEDDINGS}, cosine", real_data.embeddings, m, "cosine")
        for m in ("average", "complete", "single")
    ),
    case(EMBEDDINGS, real_data.embeddings, "ward"),
    *(
        case("10,000 x 192 image patches", lambda: real_data.patches(10_000), m, check=same_total)
        for m in ("ward", "average", "complete")
    ),
    case("10,000 x 192 image patches", lambda: real_data.patches(10_000), "single", check=same_squares),
    *(
        case("1,797 x 64 digits", lambda: load_digits().data, m, check=same_total)
        for m in ("ward", "average")
    ),
    *(in_the_plane(m, n) for m in ("single", "ward") for n in (60_000, 600_000)),
    *(in_the_plane("complete", n) for n in (120_000, 1_000_000)),
    *(case(*clustered(30, 10), m) for m in ("ward", "single", "centroid")),
    *(
        case(f"1,000 x 10, {name}", lambda: data.clustered(1000, 10), m, policy=policy)
        for name, policy in (("before kernels load", "never"), ("kernels loaded", "always"))
        for m in ("ward", "average", "single", "centroid")
    ),
    *(case(*clustered(10_000, 10), m) for m in (*MAIN, "weighted", "centroid", "median")),
    *(case(*clustered(10_000, 128), m) for m in (*MAIN, "centroid")),
    *(case("10,000 x 128 noise", lambda: data.noise(10_000, 128), m) for m in MAIN),
    case("10,000 x 10, city block", lambda: data.clustered(10_000, 10), "average", "cityblock"),
    *(
        case("5,000 precomputed", lambda: distance.pdist(data.clustered(5000, 10)), m)
        for m in ("average", "single")
    ),
    *(
        case(f"10,000 {name}", lambda make=make: make(10_000), m, check=same_total)
        for name, make in AWKWARD.items()
        for m in ("ward", "average", "single")
    ),
    *(
        case("10,000 grid", lambda: GRID, m, check=functools.partial(merges_nearest_pairs, GRID, m))
        for m in ("ward", "average", "single")
    ),
    *(case(f"hub of {n:,}", lambda n=n: data.hub(n), "complete", check=None) for n in (1000, 4000)),
    *(  # fastcluster's centroids lose digits in tight clusters, so its Ward heights are no check there.
        case(f"10,000 x 8 {name}", lambda make=make: make(10_000, 8), m, check=None)
        for m in ("ward", "single")
        for name, make in SCALES.items()
    ),
    case("10,000 x 32 in 50 MB", lambda: data.clustered(10_000, 32), "average", memory_limit=50e6),
    *(
        case("10,000 x 64 heavy tails in 50 MB", lambda: data.heavy_tails(10_000), m, memory_limit=50e6)
        for m in ("average", "complete")
    ),
    case("10,000 x 10 tensor", lambda: data.clustered(10_000, 10), "ward", convert=torch.from_numpy),
    alone(*clustered(100_000, 32), "ward"),
    alone(f"{EMBEDDINGS}, up to cosine 0.1", real_data.embeddings, "average", "cosine", max_height=0.1),
]

if __name__ == "__main__":
    run(CASES)
