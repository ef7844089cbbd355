"""Exact nearest neighbours of real embeddings, and of many points in three columns."""

import numpy as np
import torch
from scipy.spatial import KDTree

import xmsa

from . import data, real_data
from .harness import Case, Contest, run

K = 10


def by_products(x, y, k):
    """The largest products of unit rows, a block at a time."""
    y = torch.from_numpy(y)
    parts = [(block @ y.T).topk(k) for block in torch.from_numpy(x).split(1024)]
    return tuple(torch.cat(part).numpy() for part in zip(*parts, strict=True))


def flat_index(y):
    import faiss

    index = faiss.IndexFlatIP(y.shape[1])
    index.add(y)
    return index


def same_cosines(ours, theirs):
    products, indices = (part[:, -K:] for part in theirs)
    np.testing.assert_allclose(ours.distances, 1 - products, atol=2e-6)
    assert np.mean(ours.indices == indices) > 0.99  # The peers round, and break ties either way.


def all_rows():
    x = real_data.embeddings()
    peers = {
        "faiss": lambda: flat_index(x).search(x, K + 1),
        "a product and topk": lambda: by_products(x, x, K + 1),
    }
    return Contest(lambda: xmsa.neighbors(x, k=K, metric="cosine"), peers, same_cosines)


def queries(count, calls):
    y = real_data.embeddings()
    x = y[: count * calls] + y[-count * calls :] / 2
    batches = np.split(x / np.linalg.norm(x, axis=1, keepdims=True), calls)
    ours, theirs = xmsa.NeighborIndex(y, "cosine"), flat_index(y)
    ours.query(batches[0], k=K)

    def each(search):
        return lambda: [search(batch) for batch in batches][-1]

    peers = {
        "faiss": each(lambda batch: theirs.search(batch, K)),
        "a product and topk": each(lambda batch: by_products(batch, y, K)),
    }
    return Contest(each(lambda batch: ours.query(batch, k=K)), peers, same_cosines)


def points(n):
    x = data.clustered(n, 3)
    return Contest(
        lambda: xmsa.neighbors(x, k=K),
        {"SciPy's KDTree": lambda: KDTree(x).query(x, K + 1, workers=-1)},
        lambda ours, theirs: np.testing.assert_array_equal(ours.indices, theirs[1][:, 1:]),
    )


CASES = [
    Case("10 neighbours of each of 20,000 x 384 embeddings", all_rows),
    Case("10 neighbours of 5,000 queries in an index of 20,000 x 384", lambda: queries(5000, 1)),
    Case("10 neighbours of one query in an index of 20,000 x 384, 200 times", lambda: queries(1, 200)),
    Case("10 neighbours of each of 1,000,000 x 3", lambda: points(1_000_000)),
]

if __name__ == "__main__":
    run(CASES)
