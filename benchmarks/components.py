"""Principal components of embeddings, a few of many columns, and composites of efficacy scores."""

import functools

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA

import xmsa

from .decomposition import case, close
from .harness import Contest, run
from .real_data import embeddings


def of_embeddings(dtype, k):
    x = embeddings().astype(dtype)
    peers = {
        "scikit-learn": lambda: PCA(k).fit(x).explained_variance_,
        "eigh(cov)": lambda: np.linalg.eigh(np.cov(x.T))[0][::-1],
    }
    return Contest(lambda: xmsa.pca(x, k).deviations ** 2, peers, lambda a, b: close(a[:50], b[:50], 1e-5))


def few_of_many(n, p, k, dtype):
    """Variances that fall as a power law, as those of a network's activations do."""
    x = np.random.default_rng(0).standard_normal((n, p), dtype)
    x /= np.sqrt(np.arange(1, p + 1, dtype=dtype))
    peers = {"scikit-learn, randomised": lambda: PCA(k, random_state=0).fit(x).explained_variance_}
    return Contest(lambda: xmsa.pca(x, k).deviations ** 2, peers, functools.partial(close, tolerance=1e-3))


def by_entropy(n, p):
    x = np.random.default_rng(0).lognormal(size=(n, p))

    def by_numpy():
        y = (x - x.min(axis=0)) / np.ptp(x, axis=0)
        sizes = 1 - stats.entropy(y, base=n)
        scores = 60 + 40 * (y @ (sizes / sizes.sum()))
        return scores, stats.rankdata(-scores, "min")

    return Contest(
        lambda: xmsa.composite(x, method="efficacy", weights="entropy"),
        {"NumPy and SciPy": by_numpy},
        lambda ours, theirs: close(ours.scores, theirs[0]),
    )


CASES = [
    *(
        case(f"pca, 20,000 x 384 embeddings, {dtype}, {name}", of_embeddings, dtype, k)
        for dtype in ("float32", "float64")
        for name, k in (("all components", None), ("50 components", 50))
    ),
    *(
        case(f"pca, 10,000 x 4,096, {dtype}, 64 components", few_of_many, 10_000, 4096, 64, dtype)
        for dtype in ("float32", "float64")
    ),
    case("composite, entropy weights, 1,000,000 x 10", by_entropy, 1_000_000, 10),
]

if __name__ == "__main__":
    run(CASES)
