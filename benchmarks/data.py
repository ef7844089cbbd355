"""Seeded inputs for the distance and clustering benchmarks."""

import numpy as np


def clustered(n, p, seed=0, clusters=20):
    rng = np.random.default_rng(seed)
    return 4 * rng.normal(size=(clusters, p))[rng.integers(clusters, size=n)] + rng.normal(size=(n, p))


def embeddings(n, p=384, seed=0):
    """Unit vectors around 200 topics, with a falling spectrum and a common direction, as text models give."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, p))[rng.integers(200, size=n)] + rng.normal(size=(n, p))
    x = (x / np.sqrt(1 + np.arange(p) / 10)) @ np.linalg.qr(rng.normal(size=(p, p)))[0] + 0.2
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def noise(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p))


def repeated(n, p=8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n // 100, p))[rng.integers(n // 100, size=n)]


def ratings(n, p=5, seed=0):
    return np.random.default_rng(seed).integers(1, 6, size=(n, p)).astype(float)


def grid(n):
    return np.column_stack(np.divmod(np.arange(n), round(n**0.5))).astype(float)


def chain(n):
    """Each point's nearest neighbour is the one before it, so a round has a single mutual pair."""
    return np.arange(float(n))[:, None] ** 2


def tight_clusters(n, p=8, seed=0):
    """Five clusters whose spread is 1e-12 of their distances."""
    rng = np.random.default_rng(seed)
    return 1e-6 * rng.normal(size=(n, p)) + 1e6 * rng.normal(size=(5, p))[rng.integers(5, size=n)]


def one_huge_row(n, p=8):
    return np.r_[np.full((1, p), 1e9), noise(n - 1, p)]


def hub(n):
    """Condensed distances under which all rows are nearest to the one cluster that grows."""
    return n + np.triu_indices(n, 1)[0].astype(float)


def heavy_tails(n, p=64, seed=0):
    """One central cluster swallows the other rows one by one."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) * rng.lognormal(0, 0.5, size=(n, 1))
