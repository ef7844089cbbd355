"""Seeded tables at the edge of the precision, and references for them that do not use xmsa.

Tables are NumPy arrays in the dtype that `precision` names, so a reference sees the values as stored.
"""

from fractions import Fraction

import numpy as np


def in_turn(backend, cases, turn=0):
    """All the `cases` on NumPy. The other back ends are slower, and take one in each precision."""
    if backend.name == "numpy":
        return cases
    return [cases[(turn + backend.pick(0, 1)) % len(cases)]]


def with_dead_columns(seed, n, p, precision):
    """Embeddings with three dead dimensions, and the mask of those. `p` is at least 30."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(n, p)) + rng.normal(size=p) / 2) * rng.uniform(0.03, 0.06, p)
    dead = rng.choice(p, 3, replace=False)
    x[:, dead] *= [3e-32, 3e-32, 5e-8]
    return x.astype(precision), np.isin(np.arange(p), dead)


def in_mixed_units(seed, n, p, precision, small=1):
    """Correlated columns with spreads near 1e9, but for the last `small` ones, near 1e-4."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return (x * np.where(np.arange(p) < p - small, 1e9, 1e-4)).astype(precision)


def nearly_collinear(seed, n, p, precision, gap=None):
    """One signal in every column, plus noise of size `gap`, whose square is lost in the products."""
    rng = np.random.default_rng(seed)
    gap = gap or {"float64": 1e-9, "float32": 1e-4}[precision]
    return (rng.normal(size=(n, 1)) + gap * rng.normal(size=(n, p))).astype(precision)


def with_huge_row(seed, n, p, precision, row=0, size=None):
    """Normal rows, of which one holds a code for missing values in every column."""
    x = np.random.default_rng(seed).normal(size=(n, p))
    x[row] = size or {"float64": 1e9, "float32": 99999}[precision]
    return x.astype(precision)


def with_total_column(seed, n, p, precision, size=1e6):
    """Normal columns, of which the first two are `size` times larger, and the third is their rounded sum."""
    x = np.random.default_rng(seed).normal(size=(n, p))
    x[:, :2] *= size
    x[:, 2] = x[:, 0] + x[:, 1]
    return x.astype(precision)


def extreme_weights(seed, n, heavy=1e12, row=0):
    """Weights near 1, but for one row."""
    weights = np.random.default_rng(seed).uniform(0.5, 2, n)
    weights[row] = heavy
    return weights


def exact_moments(x, weights=None):
    """The means and the covariance matrix, as object arrays of fractions. For small tables."""
    exact = np.frompyfunc(Fraction, 1, 1)
    x = exact(np.asarray(x, np.float64))
    weights = exact(np.ones(len(x)) if weights is None else np.asarray(weights, np.float64))
    total = weights.sum()
    mean = weights @ x / total
    return mean, ((x.T * weights) @ x - np.outer(mean, mean) * total) / (total - 1)


def long_pca(x, weights=None, standardize=False):
    """The falling eigenvalues and the loadings (p, min(n, p)), by one-sided Jacobi in long double.

    It never forms the covariances, so small components are accurate. No column may be constant.
    """
    x = np.asarray(x, np.longdouble)
    weights = np.ones(len(x), np.longdouble) if weights is None else np.asarray(weights, np.longdouble)
    z = x - x[np.argmax(weights)] if weights.max() > weights.sum() / 2 else x
    z = (z - weights @ z / weights.sum()) * np.sqrt(weights / (weights.sum() - 1))[:, None]
    std = np.sqrt(np.sum(z**2, axis=0))
    scores = _orthogonalised(z / std if standardize else z)
    values = np.sum(scores**2, axis=0)
    order = np.argsort(-values)[: min(x.shape)]
    lengths = np.sqrt(np.where(values[order] > 0, values[order], 1))
    return values[order].astype(float), ((z / std).T @ (scores[:, order] / lengths)).astype(float)


def _orthogonalised(z):
    """`z` with pairs of its columns rotated until all are orthogonal."""
    columns = z.T.copy()
    for _ in range(30):
        rotated = False
        for i, j in zip(*np.triu_indices(len(columns), 1), strict=True):
            a, b = columns[i], columns[j]
            aa, bb, ab = a @ a, b @ b, a @ b
            if min(aa, bb) > 1e-150 * max(aa, bb) and ab * ab > 1e-34 * aa * bb:
                cotangent = (bb - aa) / (2 * ab)
                tangent = np.copysign(1, cotangent) / (abs(cotangent) + np.hypot(1, cotangent))
                cosine = 1 / np.hypot(1, tangent)
                columns[i], columns[j] = cosine * (a - tangent * b), cosine * (b + tangent * a)
                rotated = True
        if not rotated:
            break
    return columns.T
