"""The eigenvalues of a covariance matrix that stand above rounding, and their vectors."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

from .._backend import (
    Array,
    device,
    matmul,
    namespace,
    on_cpu,
    parallel_map,
    require_memory,
    spans,
    widen,
)
from .._backend.spectral import graded_svd
from .._moments import ColumnMoments
from .._moments.floats import EPS, eps_of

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


def _is_graded(values: Array, variances: Array) -> bool:
    """Whether the columns' units differ so much that a plain eigensolver blurs the smallest values."""
    xp = namespace(values)
    if float(values[-1]) > 1e-6 * float(values[0]):
        return False
    return bool(xp.any((variances > 0) & (variances < 1e-2 * xp.max(variances))))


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
    if smallest < -level or _is_graded(values[:live], variances):
        # Correlations are free of units, so they give a square root that is accurate column by column.
        std = xp.sqrt(variances)
        divisor = xp.where(std > 0, std, 1.0)
        values, vectors = eigh(matrix / divisor / divisor[:, None])
        error, floor = null_level(values, summary.precision), 0.0
        require_semidefinite(float(values[-1]), error)
        # A null direction keeps some variance of its own: otherwise its rounding errors, in large units,
        # would be fitted to the small columns.
        values, vectors = graded_svd((vectors * xp.sqrt(xp.clip(values, error / 2, None))).T * std)
        values = values**2
    return _above_noise(values, vectors, _noise(summary, scale, variances, error), floor, live)


def scaled_rows(x: Array, summary: ColumnMoments, scale: Array, columns: slice = slice(None)) -> Array:
    """Some columns of the matrix z, in the widest float, for which ``z.T @ z`` is the scaled covariance."""
    xp = namespace(x)
    factor = xp.where(summary.constant[columns], 0.0, summary.divisor() ** -0.5 / scale[columns])
    z = widen(x[:, columns]) - summary.center[columns]
    z -= summary.remainder[columns]
    z *= factor
    return z


def row_spectrum(x: Array, summary: ColumnMoments, scale: Array) -> Spectrum:
    """`matrix_spectrum` for fewer rows than columns, from the products of the rows with each other."""
    xp, (n, p) = namespace(x), x.shape
    require_memory(48 * n * n, x, f"The products of {n} rows", "Use fewer rows.")
    variances = (summary.spread() / scale) ** 2
    if (top := float(xp.max(variances))) == 0:
        return Spectrum(variances[:0], lambda k: variances[:, None][:, :0])
    tiles = spans(p, max(512, (2**17 if on_cpu(x) else 2**25) // n))
    block = functools.partial(scaled_rows, x, summary, scale)

    def products(group: slice) -> Array:
        return functools.reduce(operator.iadd, (matmul(z, z.T) for z in map(block, tiles[group])))

    groups = spans(len(tiles), -(-len(tiles) // (8 if n <= 512 else 2)))
    values, left = eigh(functools.reduce(operator.iadd, parallel_map(products, groups, x)))
    floor, values = _solver_error(values), values[: n - 1]
    noise = _noise(summary, scale, variances, _product_error(summary.precision, float(values[0]) / top))
    if _is_graded(values, variances):
        values, vectors = graded_svd(block())
        return _above_noise(values**2, vectors, noise, 0.0, n - 1)
    values = values[: int(xp.count_nonzero(values > floor))]

    def leading(k: int) -> Array:
        require_memory(24 * p * k, x, f"Keeping {k} components of {p} columns", "Lower n_components.")
        weights = (left[:, :k] / xp.sqrt(values[:k])).T
        vectors = xp.empty((k, p), dtype=values.dtype, device=device(x))

        def fill(tile: slice) -> None:
            vectors[:, tile] = matmul(weights, block(tile))

        parallel_map(fill, tiles, x)
        return vectors.T

    if float(values[-1]) > float(xp.max(noise)) + floor:
        return Spectrum(values, leading)
    return _above_noise(values, leading(values.shape[0]), noise, floor, n - 1)
