"""Which principal components of the correlations could point elsewhere in another sample of rows.

A component's sign is that of the sum of its entries, and its direction rests on the gaps to its neighbours'
eigenvalues. Their standard errors come from each row's influence on them (the infinitesimal jackknife), so
nothing is resampled and the rows need not be normal.
"""

import functools
from collections.abc import Callable

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen
from .._arrays.indexing import spans
from .._arrays.linalg import matmul
from .._arrays.types import Array, Mask
from .._runtime.tiles import tile_size
from .components import PCA
from .spectrum import Spectrum

#: A sum or a gap must exceed so many standard errors. Both are calibrated against the bootstrap.
_CRITICAL_SUM = 2.0
_CRITICAL_GAP = 1.645
#: Smaller sums, and smaller relative gaps, are zero whatever the sample.
_ZERO = 1e-4
#: Of a long table, so many rows are read from each end of the ranking, and twice as many from between.
_ENDS = 512


#: The influence of rows on some statistics, given their z-scores and the squares of those.
Influence = Callable[[Array, Array], Array]


def _sampled_rows(order: Array) -> tuple[Array, Array]:
    """Which rows to read, and how many rows each stands for. Outliers are at the ends of the ranking."""
    n = order.shape[0]
    places = np.arange(min(n, 4 * _ENDS))
    counts = np.ones(len(places))
    if n > 4 * _ENDS:
        step = (n - 2 * _ENDS) / (2 * _ENDS)
        places[_ENDS:-_ENDS] = _ENDS + step * (np.arange(2 * _ENDS) + 0.5)
        places[-_ENDS:] = np.arange(n - _ENDS, n)
        counts[_ENDS:-_ENDS] = step
    return namespace(order).take(order, from_host(places, order)), from_host(counts, order)


def _standard_errors(fit: PCA, x: Array, order: Array, influence: Influence) -> np.ndarray:
    xp = namespace(x)
    n, p = x.shape
    center = detach(fit.moments.center)
    factor = xp.where(fit.constant, 0.0, 1 / widen(detach(fit.scale)))
    total = n * xp.sum(xp.astype(~fit.constant, center.dtype))
    rows, counts = _sampled_rows(order)
    variances = 0.0
    for tile in spans(rows.shape[0], max(1, 2 * tile_size(x) // p)):
        z = widen(xp.take(x, rows[tile], axis=0))
        z -= center
        z *= factor
        squares = z * z
        # A row that holds much of the variance has pulled the fit towards itself, which hides its influence.
        leverage = xp.vecdot(z, z) / total
        variances = variances + matmul(counts[tile] / (1 - leverage) ** 2, influence(z, squares) ** 2)
    return to_host(xp.sqrt(variances)) / (n - 1)


def _tied(values: Array, vectors: Array, errors: Callable[[Influence], np.ndarray]) -> set[int]:
    """Both ends of each gap between these eigenvalues that may well be zero."""

    def influence(z: Array, squares: Array) -> Array:
        # A row moves the correlations by its products, less what it adds to the variances that divide them.
        on_values = matmul(z, vectors) ** 2 - matmul(squares, vectors**2) * values
        return on_values[:, :-1] - on_values[:, 1:]

    falling = to_host(values)
    close = np.flatnonzero(-np.diff(falling) < _CRITICAL_GAP * errors(influence) + _ZERO * falling[:-1])
    return {*close.tolist(), *(close + 1).tolist()}


def _sum_gradients(values: Array, vectors: Array, chosen: Array, constant: Mask) -> Array:
    """The columns a for which a change dR in the correlations moves the sum of component v by a' dR v.

    `chosen` are the eigenvalues of those components. The `values` that have no `vectors` count as equal.
    """
    xp = namespace(chosen)
    count = vectors.shape[1]
    sums = xp.sum(vectors, axis=0)
    gaps = chosen - values[:count, None]
    towards = sums[:, None] / xp.where(xp.abs(gaps) > _ZERO * chosen, gaps, xp.inf)
    remainder = xp.astype(~constant, values.dtype) - matmul(vectors, sums)
    later_value = xp.mean(values[count:]) if count < values.shape[0] else 0.0
    return matmul(vectors, towards) + remainder[:, None] / ((1 + _ZERO) * chosen - later_value)


def fragile_components(fit: PCA, spectrum: Spectrum, x: Array, order: Array) -> tuple[int, ...]:
    """The kept components of the correlation PCA of `x` whose sum, or gap to a neighbour, may well be zero.

    `order` ranks the rows of `x` by their composite scores.
    """
    xp = namespace(x)
    k = min(fit.n_components, fit.rank)
    if k == 0:
        return ()
    errors = functools.partial(_standard_errors, fit, x, order)
    vectors = spectrum.leading(min(fit.rank, 2 * k + 20))  # With those that the kept ones could turn towards.
    with_next = min(k + 1, fit.rank)
    fragile = _tied(spectrum.values[:with_next], vectors[:, :with_next], errors)

    if separate := [j for j in range(k) if j not in fragile]:
        index = from_host(separate, order)
        values, v = xp.take(spectrum.values, index), xp.take(vectors, index, axis=1)
        a = _sum_gradients(spectrum.values, vectors, values, fit.moments.constant)
        sums = xp.sum(v, axis=0)

        def influence(z: Array, squares: Array) -> Array:
            return matmul(z, a) * matmul(z, v) - matmul(squares, v * (values * a + (v * sums - 1) / 2))

        unsigned = np.abs(to_host(sums)) < _CRITICAL_SUM * errors(influence) + _ZERO
        fragile.update(np.compress(unsigned, separate).tolist())
    return tuple(j for j in range(k) if j in fragile)
