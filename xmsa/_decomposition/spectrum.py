"""The eigenvalues of a covariance matrix that stand above rounding, and their vectors."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._arrays.autograd import detach
from .._arrays.floats import bounded, reciprocal
from .._arrays.linalg import matmul, r_factor, squared_norms
from .._arrays.namespace import namespace
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._moments.floats import EPS, among_zeros, eps_of
from .._moments.results import Moments
from .._moments.variances import ColumnMoments
from .eigenpairs import graded_svd

#: A negative eigenvalue of a correlation matrix down to this is put down to how the matrix was stored.
_BARELY_NEGATIVE = -1e-6


class Spectrum(NamedTuple):
    """Positive eigenvalues in falling order. ``leading(k)`` gives the first k vectors as writable columns."""

    values: Array
    leading: Callable[[int], Array]


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues in falling order, and their vectors as columns."""
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(-matrix)
    return -values, vectors


def _solver_error(values: Array) -> float:
    return 4 * eps_of(values) * values.shape[0] ** 0.5 * float(values[0])


def _product_error(precision: str, largest: float) -> float:
    """The error in an eigenvalue of a correlation matrix, from rounding the products behind it.

    The constant term is for columns with few distinct values, whose errors add up rather than cancel. In
    float64 a wide margin costs nothing.
    """
    margin = 8 if precision == "float64" else 1
    return margin * EPS[precision] * (24 + 8 * max(largest, 1.0) ** 0.5)


def null_level(values: Array, precision: str) -> float:
    """The level up to which the falling eigenvalues of a correlation matrix cannot be told from zero."""
    return _product_error(precision, float(values[0])) + _solver_error(values)


def require_semidefinite(smallest: float, level: float) -> None:
    """Refuse a correlation matrix whose `smallest` eigenvalue is negative beyond its `null_level`."""
    if smallest < _BARELY_NEGATIVE - level:
        raise ValueError(
            f"The matrix is not positive semi-definite: as correlations, it has the eigenvalue "
            f"{smallest:.3g}, so no data could have produced it. Check it for mistyped, coarsely rounded or "
            "pairwise-complete entries, or pass the observations."
        )


def _noise(summary: ColumnMoments, scale: Array, variances: Array, error: float) -> Array:
    """The variance that rounding alone may add to each column: in its products, and in storing it."""
    stored = (EPS[summary.precision] * summary.center / scale) ** 2
    return error * variances + namespace(scale).minimum(stored, 1e-4 * variances)


def in_mixed_units(variances: Array) -> bool:
    xp = namespace(variances)
    return bool(xp.any((variances > 0) & (variances < 1e-2 * xp.max(variances))))


def is_graded(values: Array, variances: Array) -> bool:
    """Whether the columns' units differ so much that a plain eigensolver blurs the smallest values."""
    return float(values[-1]) <= 1e-6 * float(values[0]) and in_mixed_units(variances)


def _above_noise(values: Array, vectors: Array, noise: Array, floor: float, most: int) -> Spectrum:
    """The eigenpairs whose variance exceeds the noise of the columns that they are made of."""
    xp = namespace(values)
    vectors = vectors * xp.astype(noise > 0, vectors.dtype)[:, None]  # Exact zeros for constant columns.
    squares = vectors * vectors
    real = (values > matmul(noise, squares) + floor) & (xp.sum(squares, axis=0) > 0.5)
    kept = xp.nonzero(real)[0]
    kept = kept[: min(most, kept.shape[0])]
    if kept.shape[0] < values.shape[0]:
        values, vectors = xp.take(values, kept), xp.take(vectors, kept, axis=1)
    return Spectrum(values, lambda k: vectors[:, :k])


def matrix_spectrum(matrix: Array, summary: ColumnMoments, scale: Array) -> Spectrum:
    """The spectrum of `matrix`, the covariances of the columns of `summary` once divided by `scale`."""
    xp = namespace(matrix)
    variances = xp.linalg.diagonal(matrix)
    live = int(xp.count_nonzero(variances))
    if live == 0:
        return Spectrum(variances[:0], lambda k: matrix[:, :0])
    values, vectors = eigh(matrix)
    top = float(xp.max(variances))
    smallest = float(values[-1]) / top
    error, floor = _product_error(summary.precision, float(values[0]) / top), _solver_error(values)
    level = error + floor / top
    if smallest < -level or is_graded(values[:live], variances):
        # Correlations are free of units, so they give a square root that is accurate column by column.
        std = xp.sqrt(variances)
        divisor = xp.where(std > 0, std, 1.0)
        values, vectors = eigh(matrix / divisor / divisor[:, None])
        error, floor = null_level(values, summary.precision), 0.0
        require_semidefinite(float(values[-1]), error)
        # A null direction keeps some variance of its own: otherwise its rounding errors, in large units,
        # would be fitted to the small columns.
        values, vectors = graded_svd((vectors * xp.sqrt(bounded(values, error / 2, math.inf))).T * std)
        values = values**2
    return _above_noise(values, vectors, _noise(summary, scale, variances, error), floor, live)


def product_noise(summary: ColumnMoments, scale: Array) -> Array:
    """`_noise` for uncorrelated columns. A component with more variance than that is never null."""
    return _noise(summary, scale, (summary.spread() / scale) ** 2, _product_error(summary.precision, 1))


class Rounding(NamedTuple):
    """What rounding may add to each of the scaled columns of a root.

    `deviation` bounds the errors in the stored values. `variance` is their `product_noise`.
    """

    deviation: Array
    variance: Array

    @classmethod
    def of(cls, summary: ColumnMoments, scale: Array, noise: Array) -> "Rounding":
        """For columns divided by `scale`, with this `storage_noise`."""
        return cls(noise / scale / summary.divisor() ** 0.5, product_noise(summary, scale))

    def level(self, axes: Array) -> Array:
        """The standard deviation that rounding alone may give the scores on each column of `axes`."""
        xp = namespace(axes)
        # The errors of a row may all have one cause, as after a normalisation, so they add up in full.
        stored = matmul(self.deviation, xp.abs(axes))
        return xp.minimum(stored, xp.sqrt(matmul(self.variance, axes * axes)))


def svd_error(values: Array) -> Array:
    """The error in the falling singular `values` of a root."""
    return 16 * eps_of(values) * values[0]


def _singular_pairs(root: Array, units: Array, rounding: Rounding) -> tuple[Array, Array, Array]:
    """The singular values and vectors of ``root / units``, and the mask of those above rounding."""
    vectors, values, _ = namespace(root).linalg.svd((root / units).T, full_matrices=False)
    return values, vectors, values > rounding.level(vectors / units[:, None]) + svd_error(values)


def _graded_pairs(root: Array, std: Array, rounding: Rounding, precision: str) -> tuple[Array, Array, Array]:
    """`_singular_pairs` of `root` itself, in mixed units. The rank is that of the correlations."""
    xp = namespace(root)
    values, vectors, real = _singular_pairs(root, std, rounding)
    nulls = int(xp.count_nonzero(~real))
    if nulls == 0:
        return *graded_svd(root), real
    # A null direction gets some variance of its own, as in `matrix_spectrum`, and is then recognised by it.
    floor = EPS[precision] ** 0.5 * xp.min(xp.where(real, values, values[0]))
    floored = (vectors * xp.maximum(values, floor)).T * std
    values, vectors = graded_svd(floored)
    null_rows = xp.take(floored, xp.nonzero(~real)[0], axis=0)
    shares = xp.sum((matmul(null_rows, vectors) * reciprocal(values)) ** 2, axis=0)
    return values, vectors, (shares < xp.sort(shares)[-nulls]) & (values > 0)


def root_spectrum(root: Array, rounding: Rounding, precision: str) -> Spectrum:
    """The spectrum of ``root.T @ root``, by the SVD, which does not square the condition."""
    xp, variances = namespace(root), squared_norms(root.T)
    live = xp.nonzero(variances)[0]
    if live.shape[0] == 0:
        return Spectrum(variances[:0], lambda k: variances[:, None][:, :0])
    root, std = xp.take(root, live, axis=1), xp.sqrt(xp.take(variances, live))
    rounding = Rounding(*(xp.take(part, live) for part in rounding))
    if root.shape[0] > root.shape[1]:
        root = r_factor(root)
    if in_mixed_units(variances):
        values, vectors, real = _graded_pairs(root, std, rounding, precision)
    else:
        values, vectors, real = _singular_pairs(root, xp.ones_like(std), rounding)
    kept = xp.nonzero(real)[0]
    vectors = among_zeros(xp.take(vectors, kept, axis=1), to_host(live), variances.shape[0])
    return Spectrum(xp.take(values, kept) ** 2, lambda k: vectors[:, :k])


def moment_spectrum(matrix: Array, summary: Moments, scale: Array) -> Spectrum:
    """`matrix_spectrum`, or that of the root of `summary` if it needs one."""
    if summary.corr_root is None:
        return matrix_spectrum(matrix, summary, scale)
    root = summary.corr_root * (summary.spread() / scale)
    return root_spectrum(root, Rounding.of(summary, scale, summary.noise), summary.precision)


def correlation_spectrum(summary: Moments) -> tuple[Array, Array, int]:
    """All the falling eigenpairs of the correlation matrix, and how many of them are above rounding."""
    summary = summary._map_arrays(detach)
    xp, corr = namespace(summary.center), summary.wide_corr
    if summary.corr_root is None:
        values, vectors = eigh(corr)
        level = null_level(values, summary.precision)
        require_semidefinite(float(values[-1]), level)
        return values, vectors, int(xp.count_nonzero(values > level))
    values, leading = moment_spectrum(corr, summary, xp.where(summary.constant, 1.0, summary.spread()))
    rank = values.shape[0]
    vectors = leading(rank)
    # The null space is the rest: the eigenvectors of the projector on to the others with the eigenvalue 0.
    nulls = eigh(matmul(vectors, vectors.T))[1][:, rank:]
    return xp.concat([values, xp.zeros_like(nulls[0, :])]), xp.concat([vectors, nulls], axis=1), rank
