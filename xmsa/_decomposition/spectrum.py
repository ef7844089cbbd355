"""The eigenvalues of a covariance matrix that stand above rounding, and their vectors.

Three errors limit a small eigenvalue: that of the stored values, that of their products, and the solver's.
A matrix has all three. A square root of it, taken from the rows, is free of the second.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._arrays.core import detach, namespace, to_host
from .._arrays.floats import bounded, reciprocal, zero_as_one
from .._arrays.linalg import matmul, r_factor, squared_norms
from .._arrays.types import Array
from .._errors import InputError
from .._moments.floats import EPS, among_zeros, eps_of
from .._moments.results import ColumnMoments, Moments
from .eigenpairs import graded_svd

#: A negative eigenvalue of a correlation matrix down to this is put down to how the matrix was stored.
_BARELY_NEGATIVE = -1e-6
#: Sums and entries below this share of a column's length count as zero in the sign rule. It is far above
#: rounding, so that the order of the rows and the back end do not matter.
_NO_SIGN = {"float64": 1e-8, "float32": 1e-4}


class Spectrum(NamedTuple):
    """Positive eigenvalues in falling order. ``leading(k)`` gives the first k vectors as writable columns."""

    values: Array
    leading: Callable[[int], Array]

    @classmethod
    def empty(cls, std: Array) -> "Spectrum":
        return cls(std[:0], lambda k: std[:, None][:, :0])


def signs(columns: Array, precision: str) -> Any:
    """1 or -1 for each column, so that its sum is positive or, failing that, its first non-zero entry."""
    xp = namespace(columns)
    decider = xp.sum(columns, axis=0)
    zero = _NO_SIGN[precision] * xp.sqrt(xp.vecdot(columns, columns, axis=-2))
    balanced = xp.abs(decider) <= zero
    if bool(xp.any(balanced)):
        first = xp.argmax(xp.astype(xp.abs(columns) > zero, xp.int8), axis=0, keepdims=True)
        decider = xp.where(balanced, xp.take_along_axis(columns, first, axis=0)[0, :], decider)
    ones = xp.ones_like(decider)
    return xp.where(decider < 0, -ones, ones)


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues in falling order, and their vectors as columns."""
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(-matrix)
    return -values, vectors


def solver_error(values: Array, p: int) -> float:
    """The error that decomposing a p x p matrix leaves in its falling eigenvalues."""
    return 4 * eps_of(values) * p**0.5 * float(values[0])


def product_error(precision: str, largest: float) -> float:
    """The error in an eigenvalue of a correlation matrix, from rounding the products behind it.

    The constant term is for columns with few distinct values, whose errors add up rather than cancel. In
    float64 a wide margin costs nothing.
    """
    margin = 8 if precision == "float64" else 1
    return margin * EPS[precision] * (24 + 8 * max(largest, 1.0) ** 0.5)


def null_level(values: Array, precision: str) -> float:
    """The level up to which the falling eigenvalues of a correlation matrix cannot be told from zero."""
    return product_error(precision, float(values[0])) + solver_error(values, values.shape[0])


def require_semidefinite(smallest: float, level: float) -> None:
    """Refuse a correlation matrix whose `smallest` eigenvalue is negative beyond its `null_level`."""
    if smallest < _BARELY_NEGATIVE - level:
        raise InputError(
            "x",
            "The matrix is not positive semi-definite: as correlations, it has the eigenvalue {value:.3g}, "
            "so no data could have produced it. Check it for mistyped, coarsely rounded or "
            "pairwise-complete entries, or pass the observations.",
            value=smallest,
        )


def noise_variance(summary: ColumnMoments, scale: Array, variances: Array, error: float = 0) -> Array:
    """What rounding alone may add to the `variances` of the columns divided by `scale`.

    `error` is the relative error of their products: by default, that of uncorrelated columns.
    """
    stored = (EPS[summary.precision] * summary.center / scale) ** 2
    error = error or product_error(summary.precision, 1)
    return error * variances + namespace(scale).minimum(stored, 1e-4 * variances)


def in_mixed_units(variances: Array) -> bool:
    xp = namespace(variances)
    return bool(xp.any((variances > 0) & (variances < 1e-2 * xp.max(variances))))


def is_graded(values: Array, variances: Array) -> bool:
    """Whether the columns' units differ so much that a plain eigensolver loses the smallest values."""
    return float(values[-1]) <= 1e-6 * float(values[0]) and in_mixed_units(variances)


def matrix_spectrum(matrix: Array, summary: ColumnMoments, scale: Array) -> Spectrum:
    """The spectrum of `matrix`, the covariances of the columns of `summary` once divided by `scale`."""
    xp = namespace(matrix)
    variances = xp.linalg.diagonal(matrix)
    varying = int(xp.count_nonzero(variances))
    values, vectors = eigh(matrix)
    top = float(xp.max(variances))
    error = product_error(summary.precision, float(values[0]) / top)
    floor = solver_error(values, values.shape[0])
    if float(values[-1]) < -error * top - floor or is_graded(values[:varying], variances):
        # Correlations are free of units, so they give a square root that is accurate column by column.
        std = xp.sqrt(variances)
        values, vectors = eigh(matrix / zero_as_one(std) / zero_as_one(std)[:, None])
        error = null_level(values, summary.precision)
        floor = 0.0
        require_semidefinite(float(values[-1]), error)
        # A null direction keeps some variance of its own: otherwise its rounding errors, in large units,
        # would be fitted to the small columns.
        values, vectors = graded_svd((vectors * xp.sqrt(bounded(values, error / 2, math.inf))).T * std)
        values = values**2

    # An eigenvalue counts if it exceeds the noise of the columns that its vector is made of.
    noise = noise_variance(summary, scale, variances, error)
    vectors = xp.where(noise[:, None] > 0, vectors, 0.0)  # Exact zeros for constant columns.
    squares = vectors * vectors
    kept = xp.nonzero((values > matmul(noise, squares) + floor) & (xp.sum(squares, axis=0) > 0.5))[0]
    kept = kept[: min(varying, kept.shape[0])]
    if kept.shape[0] < values.shape[0]:
        values, vectors = xp.take(values, kept), xp.take(vectors, kept, axis=1)
    return Spectrum(values, lambda k: vectors[:, :k])


def noise_level(summary: ColumnMoments, scale: Array, noise: Array, axes: Array) -> Array:
    """The standard deviation that rounding alone may give the scores on each of the `axes`.

    The columns are divided by `scale`, and `noise` is their `storage_noise`.
    """
    xp = namespace(axes)
    # The errors of a row may all have one cause, as after a normalisation, so they add up in full.
    stored = matmul(noise / scale / summary.divisor() ** 0.5, xp.abs(axes))
    variances = noise_variance(summary, scale, (summary.spread() / scale) ** 2)
    return xp.minimum(stored, xp.sqrt(matmul(variances, axes * axes)))


def svd_error(values: Array) -> Array:
    """The error in the falling singular `values` of a root."""
    return 16 * eps_of(values) * values[0]


def root_spectrum(summary: Any, scale: Array, root: Any = None, noise: Any = None) -> Spectrum:
    """The spectrum of ``root.T @ root``, by the SVD, which does not square the condition.

    `root` is one of the covariances of the columns divided by `scale`, whose `storage_noise` is `noise`.
    By default, both are those that the `Moments` hold.
    """
    xp = namespace(scale)
    if root is None:
        root, noise = summary.corr_root * (summary.spread() / scale), summary.noise
    variances = squared_norms(root.T)
    varying = xp.nonzero(variances)[0]
    if varying.shape[0] == 0:
        return Spectrum.empty(variances)
    expanded = functools.partial(among_zeros, indices=to_host(varying), size=variances.shape[0])
    root = xp.take(root, varying, axis=1)
    if root.shape[0] > root.shape[1]:
        root = r_factor(root)

    # In mixed units, the rank is that of the correlations.
    mixed = in_mixed_units(variances)
    units = xp.sqrt(xp.take(variances, varying)) if mixed else xp.ones_like(root[0, :])
    vectors, values, _ = xp.linalg.svd((root / units).T, full_matrices=False)
    nonzero = values > noise_level(summary, scale, noise, expanded(vectors / units[:, None])) + svd_error(
        values
    )
    if mixed and (nulls := int(xp.count_nonzero(~nonzero))):
        # A null direction gets some variance of its own, as in `matrix_spectrum`, and is recognised by it.
        floor = EPS[summary.precision] ** 0.5 * xp.min(xp.where(nonzero, values, values[0]))
        floored = (vectors * xp.maximum(values, floor)).T * units
        values, vectors = graded_svd(floored)
        null_rows = xp.take(floored, xp.nonzero(~nonzero)[0], axis=0)
        shares = xp.sum((matmul(null_rows, vectors) * reciprocal(values)) ** 2, axis=0)
        nonzero = (shares < xp.sort(shares)[-nulls]) & (values > 0)
    elif mixed:
        values, vectors = graded_svd(root)
    kept = xp.nonzero(nonzero)[0]
    vectors = expanded(xp.take(vectors, kept, axis=1))
    return Spectrum(xp.take(values, kept) ** 2, lambda k: vectors[:, :k])


def column_scale(summary: ColumnMoments, standardize: bool) -> Array:
    """What each centred column is divided by."""
    xp, std = namespace(summary.center), summary.spread()
    return xp.where(summary.constant, 1.0, std) if standardize else xp.ones_like(std)


def moments_spectrum(summary: Moments, scale: Array, standardize: bool) -> Spectrum:
    """The whole spectrum of the correlations or the covariances, whose `column_scale` is `scale`."""
    if summary.corr_root is not None:  # The products cannot resolve the smallest components.
        return root_spectrum(summary, scale)
    return matrix_spectrum(summary.wide_corr if standardize else summary.wide_cov, summary, scale)


def correlation_spectrum(summary: Moments) -> tuple[Array, Array, int]:
    """All the falling eigenpairs of the correlation matrix, and how many of them are above rounding."""
    summary = summary._map_arrays(detach)
    xp = namespace(summary.center)
    if summary.corr_root is None:
        values, vectors = eigh(summary.wide_corr)
        level = null_level(values, summary.precision)
        require_semidefinite(float(values[-1]), level)
        return values, vectors, int(xp.count_nonzero(values > level))
    values, leading = root_spectrum(summary, column_scale(summary, True))
    rank = values.shape[0]
    vectors = leading(rank)
    # The null space is that of the projection on to these vectors.
    nulls = eigh(matmul(vectors, vectors.T))[1][:, rank:]
    return xp.concat([values, xp.zeros_like(nulls[0, :])]), xp.concat([vectors, nulls], axis=1), rank
