"""Which principal components of the correlations could point elsewhere in another sample of rows.

A component's sign is that of the sum of its entries, and its direction rests on the gaps to its neighbours'
eigenvalues. Their standard errors come from each row's influence on them (the infinitesimal jackknife), so
nothing is resampled and the rows need not be normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays.autograd import detach
from .._arrays.indexing import spans
from .._arrays.linalg import matmul
from .._arrays.namespace import device, namespace, widen
from .._arrays.transfer import from_host, move, to_host
from .._arrays.types import Array
from .components import PCA
from .spectrum import Spectrum

#: A sum or a gap must exceed so many standard errors. Both are calibrated against the bootstrap.
_CRITICAL_SUM = 2.0
_CRITICAL_GAP = 1.645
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


def _leading_axes(fit: PCA, spectrum: Spectrum, k: int) -> _Axes:
    """The first `k` components, and enough others to cover those that they could turn towards."""
    xp, place, count = namespace(fit.scale), device(fit.scale), min(fit.rank, 2 * k + 20)
    values, vectors = (move(a, xp, place) for a in (spectrum.values, spectrum.leading(count)))
    rest = float(xp.mean(values[count:])) if count < fit.rank else 0.0
    return _Axes(values[:count], vectors, rest, xp.astype(~fit.constant, values.dtype))


def _sampled_rows(order: Array) -> tuple[Array, Array]:
    """Which rows to read, and how many rows each stands for. Outliers are at the ends of the ranking."""
    n = order.shape[0]
    places, counts = np.arange(min(n, 4 * _ENDS)), np.ones(min(n, 4 * _ENDS))
    if n > 4 * _ENDS:
        step = (n - 2 * _ENDS) / (2 * _ENDS)
        places[_ENDS:-_ENDS] = _ENDS + step * (np.arange(2 * _ENDS) + 0.5)
        places[-_ENDS:] = np.arange(n - _ENDS, n)
        counts[_ENDS:-_ENDS] = step
    return namespace(order).take(order, from_host(places, order)), from_host(counts, order)


def _standard_errors(fit: PCA, x: Array, order: Array, influence: Callable[[Array, Array], Array]) -> Array:
    """Those of statistics on which rows have this `influence`, given their z-scores and the squares."""
    xp, (n, p) = namespace(x), x.shape
    center = detach(fit.moments.center)
    factor = xp.where(fit.constant, 0.0, 1 / widen(detach(fit.scale)))
    total = n * xp.sum(xp.astype(~fit.constant, center.dtype))
    rows, counts = _sampled_rows(order)
    variances: Array = 0.0
    for tile in spans(rows.shape[0], 2**20 // p):
        z = widen(xp.take(x, rows[tile], axis=0))
        z -= center
        z *= factor
        squares = z * z
        # A row that holds much of the variance has pulled the fit towards itself, which hides its influence.
        leverage = xp.vecdot(z, z) / total
        variances = variances + matmul(counts[tile] / (1 - leverage) ** 2, influence(z, squares) ** 2)
    return to_host(xp.sqrt(variances)) / (n - 1)


def _tied(fit: PCA, x: Array, order: Array, axes: _Axes, k: int) -> set[int]:
    """Both ends of each gap below the first `k` eigenvalues that may well be zero."""
    shown = min(k + 1, axes.values.shape[0])
    values, vectors = axes.values[:shown], axes.vectors[:, :shown]

    def influence(z: Array, squares: Array) -> Array:
        # A row moves the correlations by its products, less what it adds to the variances that divide them.
        on_values = matmul(z, vectors) ** 2 - matmul(squares, vectors**2) * values
        return on_values[:, :-1] - on_values[:, 1:]

    errors, falling = _standard_errors(fit, x, order, influence), to_host(values)
    close = np.flatnonzero(-np.diff(falling) < _CRITICAL_GAP * errors + _ZERO * falling[:-1])
    return {*close.tolist(), *(close + 1).tolist()}


def _sum_gradients(axes: _Axes, chosen: Array) -> Array:
    """The columns a for which a change dR in the correlations moves the sum of component v by a' dR v.

    `chosen` are the eigenvalues of those components.
    """
    xp, (values, vectors, rest, live) = namespace(chosen), axes
    sums = xp.sum(vectors, axis=0)
    gaps = chosen - values[:, None]
    distinct = xp.abs(gaps) > _ZERO * chosen
    towards = xp.where(distinct, sums[:, None] / xp.where(distinct, gaps, 1.0), 0.0)
    beyond = live - matmul(vectors, sums)
    return matmul(vectors, towards) + beyond[:, None] / ((1 + _ZERO) * chosen - rest)


def _unsigned(fit: PCA, x: Array, order: Array, axes: _Axes, components: list[int]) -> set[int]:
    """Those of the `components` whose sum may well be zero."""
    xp, index = namespace(x), from_host(components, order)
    values, v = xp.take(axes.values, index), xp.take(axes.vectors, index, axis=1)
    a, sums = _sum_gradients(axes, values), xp.sum(v, axis=0)

    def influence(z: Array, squares: Array) -> Array:
        return matmul(z, a) * matmul(z, v) - matmul(squares, v * (values * a + (v * sums - 1) / 2))

    doubtful = np.abs(to_host(sums)) < _CRITICAL_SUM * _standard_errors(fit, x, order, influence) + _ZERO
    return set(np.compress(doubtful, components).tolist())


def fragile_components(fit: PCA, spectrum: Spectrum, x: Array, order: Array) -> tuple[int, ...]:
    """The kept components of the correlation PCA of `x` whose sum, or gap to a neighbour, may well be zero.

    `order` ranks the rows of `x` by their composite scores.
    """
    k = min(fit.n_components, fit.rank)
    if k == 0:
        return ()
    axes = _leading_axes(fit, spectrum, k)
    fragile = _tied(fit, x, order, axes, k)
    if separate := [j for j in range(k) if j not in fragile]:
        fragile |= _unsigned(fit, x, order, axes, separate)
    return tuple(j for j in range(k) if j in fragile)
