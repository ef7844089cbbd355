"""Seeded tables whose distances are hard to keep, and references for them that do not use xmsa."""

import decimal

import numpy as np

_decimals = np.frompyfunc(decimal.Decimal, 1, 1)
_roots = np.frompyfunc(decimal.Decimal.sqrt, 1, 1)
_long = np.frompyfunc(lambda value: np.longdouble(f"{value:.22e}"), 1, 1)


def hard_rows(kind, seed, n, p, precision):
    """Rows in float64 that `precision` holds exactly."""
    rng, single = np.random.default_rng(seed), precision == "float32"
    x = rng.normal(size=(n, p))
    match kind:
        case "huge first" | "huge last":
            x[0 if kind == "huge first" else -1] = 1e17 * rng.uniform(1, 2, p)
        case "tight clusters":
            far = 1e2 if single else 1e6
            x = x / far + far * rng.normal(size=(3, p))[rng.integers(3, size=n)]
        case "fill values":
            x[rng.permutation(n)[: n // 3], 0] = 9.96921e36
        case "far origin":
            x += 1e3 if single else 1e12
        case "nearly parallel":
            x = (rng.normal(size=p) + x * (1e-5 if single else 1e-13)) * rng.uniform(1, 9, (n, 1))
        case _:
            raise ValueError(kind)
    return x.astype(precision).astype(float)


def _whitened(x, matrix, inverse):
    """`x` times a square root of a positive definite `matrix`, or of its inverse, by Cholesky's method."""
    lower = matrix * 0
    for j in range(len(matrix)):
        column = matrix[j:, j] - (lower[j:] * lower[j]).sum(axis=1)
        lower[j:, j] = column / column[0].sqrt()
    if not inverse:
        return x @ lower
    z = x * 0
    for j in range(len(matrix)):
        z[:, j] = (x[:, j] - z @ lower[j]) / lower[j, j]
    return z


def _images(x, metric, w=None, V=None, VI=None):
    """The rows in the space where `metric` is Euclidean."""
    x, n = _decimals(x), len(x)
    w = _decimals(np.ones(x.shape[1]) if w is None else np.asarray(w, float))
    centred = x - x.sum(axis=0) / n
    match metric:
        case "euclidean" | "sqeuclidean":
            return x * _roots(w)
        case "seuclidean":
            return x / _roots((centred**2).sum(axis=0) / (n - 1) if V is None else _decimals(V))
        case "mahalanobis":
            return _whitened(x, centred.T @ centred / (n - 1) if VI is None else _decimals(VI), VI is None)
        case "correlation":
            x = x - (x @ w / w.sum())[:, None]
    x = x * _roots(w)
    return x / _roots((x**2).sum(axis=1))[:, None]


def exact_squares(x, metric, digits=120, **params):
    """The matrix of squared Euclidean distances in the metric's own space, in long double."""
    upper = np.triu_indices(len(x), 1)
    with decimal.localcontext(prec=digits):
        images = _images(x, metric, **params)
        gaps = images[upper[0]] - images[upper[1]]
        squares = np.zeros((len(x), len(x)), np.longdouble)
        squares[upper] = _long((gaps * gaps).sum(axis=1))
    return squares + squares.T


def distances_from(squares, metric):
    if metric in ("cosine", "correlation"):
        return squares / 2
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


def replayed_heights(d, merges, method):
    """The heights of `merges` by Lance and Williams's updates, and the lowest that each could have been."""
    n, squared = len(d), method in ("ward", "centroid", "median")
    d = d**2 if squared else d.copy()
    np.fill_diagonal(d, np.inf)
    slots, size, heights, lowest = list(range(n)), np.ones(n), [], []
    for left, right in merges.tolist():
        a, b = slots[left], slots[right]
        gap, share = d[a, b], size[a] / np.longdouble(size[a] + size[b])
        heights.append(gap)
        lowest.append(d.min())
        match method:
            case "single" | "complete":
                row = (np.minimum if method == "single" else np.maximum)(d[a], d[b])
            case "ward":
                row = ((size[a] + size) * d[a] + (size[b] + size) * d[b] - size * gap) / (
                    size[a] + size[b] + size
                )
            case _:
                share = 0.5 if method in ("weighted", "median") else share
                row = share * d[a] + (1 - share) * d[b] - squared * share * (1 - share) * gap
        d[a] = d[:, a] = row
        d[b] = d[:, b] = d[a, a] = np.inf
        size[a] += size[b]
        slots.append(a)
    return (np.sqrt(heights), np.sqrt(lowest)) if squared else (np.array(heights), np.array(lowest))


def silhouettes(d, labels):
    members = labels[:, None] == np.arange(labels.max() + 1)
    size, sums = members.sum(axis=0), d @ members
    within = sums[members] / np.maximum(size[labels] - 1, 1)
    nearest = np.where(members, np.inf, sums / size).min(axis=1)
    return np.where(size[labels] > 1, (nearest - within) / np.maximum(nearest, within), 0)


def centroid_indices(squares, labels):
    """Calinski and Harabasz's index and Davies and Bouldin's, from the squared distances alone."""
    members = labels[:, None] == np.arange(labels.max() + 1)
    (n, k), size = members.shape, members.sum(axis=0).astype(np.longdouble)
    to_clusters = squares @ members / size
    means = members.T @ to_clusters / size[:, None]
    spread = means.diagonal() / 2
    within = size @ spread
    radius = np.sqrt(np.maximum(to_clusters[members] - spread[labels], 0)) @ members / size
    apart = np.sqrt(np.where(np.eye(k), np.inf, means - spread - spread[:, None]))
    ratio = (squares.sum() / (2 * n) - within) * (n - k) / (within * (k - 1))
    return ratio, ((radius + radius[:, None]) / apart).max(axis=1).mean()
