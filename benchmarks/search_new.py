"""Linkage of real rows with many columns, beside matrix products followed by fastcluster."""

import fastcluster
import numpy as np
from sklearn.datasets import load_digits

import xmsa

from . import real_data
from .harness import Case, Contest, run

BLOCK_ROWS = 512


def condensed(x, metric, dtype):
    """The upper triangle of the distances, by blocked products in `dtype`."""
    x = np.asarray(x, dtype)
    x = x / np.linalg.norm(x, axis=1, keepdims=True) if metric == "cosine" else x - x.mean(axis=0)
    n, squares = len(x), np.vecdot(x, x)
    out, at = np.empty(n * (n - 1) // 2), 0
    for start in range(0, n, BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        if metric == "cosine":
            block = x[rows] @ x[start:].T
            np.subtract(1, block, out=block)
        else:
            block = -2 * x[rows] @ x[start:].T
            block += squares[rows, None]
            block += squares[start:]
            np.sqrt(np.maximum(block, 0, out=block), out=block)
        for i, row in enumerate(block, 1):
            out[at : at + len(row) - i] = row[i:]
            at += len(row) - i
    return out


def by_products(x, method, metric, dtype):
    return fastcluster.linkage(condensed(x, metric, dtype), method, preserve_input=False)


def close_heights(tree, theirs):
    """The peers round their distances and break ties in other ways, which moves a few merges."""
    np.testing.assert_allclose(np.sum(tree.heights, dtype=float), theirs[:, 2].sum(), rtol=1e-3)


def case(name, make, method, target=None, metric="euclidean", dtype=np.float32):
    def build():
        x = make()
        peers = {"products + fastcluster": lambda: by_products(x, method, metric, dtype)}
        if len(x) < 5000:
            peers["fastcluster"] = lambda: fastcluster.linkage(x, method, metric)
        return Contest(lambda: xmsa.linkage(x, method, metric), peers, close_heights)

    return Case(f"linkage {method}, {name}", build, target)


EMBEDDINGS = "20,000 x 384 MiniLM embeddings"

CASES = [
    case(f"{EMBEDDINGS}, cosine", real_data.embeddings, "average", 4, "cosine"),
    case(EMBEDDINGS, real_data.embeddings, "ward", 4),
    case(EMBEDDINGS, real_data.embeddings, "single", 4),
    case(EMBEDDINGS, real_data.embeddings, "complete", 3),
    *(  # float32 products cannot tell smooth patches apart.
        case("10,000 x 192 image patches", lambda: real_data.patches(10_000), method, dtype=np.float64)
        for method in ("ward", "average", "complete", "single")
    ),
    case("1,797 x 64 digits", lambda: load_digits().data, "ward", 2),
]

if __name__ == "__main__":
    run(CASES)
