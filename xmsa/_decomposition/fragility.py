"""Which principal components of the correlations could point elsewhere in another sample of rows.

A component's sign is that of the sum of its entries, and its direction rests on the gaps to its neighbours'
eigenvalues. Their standard errors come from each row's influence on them (the infinitesimal jackknife), so
nothing is resampled and the rows need not be normal.
"""

from typing import NamedTuple

import numpy as np

from .._backend import Array, detach, device, from_host, matmul, namespace, spans, to_host, widen
from .._moments import Moments
from .components import PCA
from .principal import pca

#: A sum or a gap must exceed so many standard errors. Both are calibrated against the bootstrap.
_FIRM_SUM, _FIRM_GAP = 2.0, 1.645
#: Smaller sums, and smaller relative gaps, are zero whatever the sample.
_ZERO = 1e-4
#: Of a long table, so many rows are read from each end of the ranking, and twice as many from between.
_ENDS = 512


class _Axes(NamedTuple):
    """Leading eigenpairs, and the mean of the eigenvalues that follow. `live` is 0 for a constant column."""

    values: Array
    vectors: Array
    rest: float
    live: Array


def _leading_axes(fit: PCA, x: Array, k: int) -> _Axes:
    """The first `k` components, and enough others to cover those that they could turn towards."""
    count = min(fit.rank, 2 * k + 20)
    source = fit.moments._map_arrays(detach) if isinstance(fit.moments, Moments) else x
    more = pca(source, count, standardize=True)
    xp, values = namespace(x), widen(more.eigenvalues)
    rest = float(xp.mean(values[count : fit.rank])) if count < fit.rank else 0.0
    return _Axes(values[:count], widen(more.components).T, rest, xp.astype(~fit.constant, values.dtype))


def _read_rows(order: Array) -> tuple[Array, Array]:
    """Which rows to read, and how many rows each stands for. Outliers are at the ends of the ranking."""
    n = order.shape[0]
    places, counts = np.arange(min(n, 4 * _ENDS)), np.ones(min(n, 4 * _ENDS))
    if n > 4 * _ENDS:
        step = (n - 2 * _ENDS) / (2 * _ENDS)
        places[_ENDS:-_ENDS] = _ENDS + step * (np.arange(2 * _ENDS) + 0.5)
        places[-_ENDS:] = np.arange(n - _ENDS, n)
        counts[_ENDS:-_ENDS] = step
    return namespace(order).take(order, from_host(places, order)), from_host(counts, order)


def _sum_gradients(axes: _Axes, k: int) -> Array:
    """The columns a for which a change dR in the correlations moves the sum of component v by a' dR v."""
    xp, (values, vectors, rest, live) = namespace(axes.values), axes
    sums = xp.sum(vectors, axis=0)
    gaps = values[:k] - values[:, None]
    distinct = xp.abs(gaps) > _ZERO * values[:k]
    towards = xp.where(distinct, sums[:, None] / xp.where(distinct, gaps, 1.0), 0.0)
    beyond = live - matmul(vectors, sums)
    return matmul(vectors, towards) + beyond[:, None] / ((1 + _ZERO) * values[:k] - rest)


def _standard_errors(fit: PCA, x: Array, order: Array, axes: _Axes, k: int) -> tuple[Array, Array]:
    """Those of the sums of the first `k` components, and of the gap below each that has a successor."""
    xp, (n, p) = namespace(x), x.shape
    shown = min(k + 1, axes.values.shape[0])
    values, vectors = axes.values[:shown], axes.vectors[:, :shown]
    v, a = vectors[:, :k], _sum_gradients(axes, k)
    # A row moves the correlations by its products, less what it adds to the variances that divide them.
    sum_scaling = values[:k] * a * v - v * (axes.live[:, None] - xp.sum(v, axis=0) * v) / 2
    value_scaling = values * vectors**2
    center, scale = detach(fit.moments.center), widen(detach(fit.scale))
    rows, counts = _read_rows(order)
    sum_variances = xp.zeros(k, dtype=values.dtype, device=device(x))
    gap_variances = xp.zeros(shown - 1, dtype=values.dtype, device=device(x))
    for tile in spans(rows.shape[0], 2**20 // p):
        z = (widen(xp.take(x, rows[tile], axis=0)) - center) * (axes.live / scale)
        squares, scores = z * z, matmul(z, vectors)
        on_sums = matmul(z, a) * scores[:, :k] - matmul(squares, sum_scaling)
        on_values = scores**2 - matmul(squares, value_scaling)
        # A row that holds much of the variance has pulled the fit towards itself, which hides its influence.
        leverage = xp.sum(squares, axis=1) / (n * xp.sum(axes.live))
        weights = counts[tile] / (1 - leverage) ** 2
        sum_variances += matmul(weights, on_sums**2)
        gap_variances += matmul(weights, (on_values[:, :-1] - on_values[:, 1:]) ** 2)
    return xp.sqrt(sum_variances) / (n - 1), xp.sqrt(gap_variances) / (n - 1)


def fragile_components(fit: PCA, x: Array, order: Array) -> tuple[int, ...]:
    """The kept components of the correlation PCA of `x` whose sum, or gap to a neighbour, may well be zero.

    `order` ranks the rows of `x` by their composite scores.
    """
    k = min(fit.n_components, fit.rank)
    if k == 0:
        return ()
    axes = _leading_axes(fit, x, k)
    sum_errors, gap_errors = map(to_host, _standard_errors(fit, x, order, axes, k))
    values = to_host(axes.values)[: len(gap_errors) + 1]
    sums = to_host(namespace(x).sum(axes.vectors[:, :k], axis=0))
    close = np.flatnonzero(-np.diff(values) < _FIRM_GAP * gap_errors + _ZERO * values[:-1])
    unsigned = np.flatnonzero(sums < _FIRM_SUM * sum_errors + _ZERO)
    return tuple(j for j in np.unique(np.r_[unsigned, close, close + 1]).tolist() if j < k)
