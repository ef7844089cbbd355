"""The largest principal components alone, by the block Lanczos method with full reorthogonalisation.

See Golub and Van Loan, *Matrix Computations*, 4th edition, section 10.3. Vectors are rows here.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._arrays.core import from_host, namespace
from .._arrays.floats import largest, largest_magnitude
from .._arrays.indexing import empty, filled
from .._arrays.linalg import identity, matmul, squared_norms
from .._arrays.types import Array
from .._moments.floats import EPS
from .._moments.resolution import RESOLVED
from .._moments.results import Moments
from .._runtime import thresholds
from .spectrum import Spectrum, eigh, product_error, solver_error

#: Multiplies rows by the matrix.
Operator = Callable[[Array], Array]
#: Values within so many tolerances of each other may be copies of one.
_TIED = 1e3


def _orthonormal(rows: Array) -> Array:
    return namespace(rows).linalg.qr(rows.T)[0].T


def _krylov_spaces(times: Operator, like: Array, least: int) -> Iterator[tuple[Array, Array, Array]]:
    """Growing orthonormal bases Q, each with ``Q A Q'`` and the part of its last block's image outside it."""
    p, width = like.shape[0], thresholds.LANCZOS_BLOCK
    most = int(thresholds.LANCZOS_LARGEST_SPACE * p) // width * width
    basis = empty((most, p), like)
    tridiagonal = filled((most, most), 0.0, like)
    block = _orthonormal(from_host(np.random.default_rng(0).standard_normal((width, p)), like, like.dtype))
    due = float(least)
    for size in range(width, most + 1, width):
        last = slice(size - width, size)
        recent = slice(max(0, size - 2 * width), size)
        basis[last, :] = block
        image = times(block)
        coefficients = matmul(image, basis[recent, :].T)
        tridiagonal[last, recent] = coefficients
        tridiagonal[recent, last] = coefficients.T
        outside = image - matmul(coefficients, basis[recent, :])
        if size >= due or size == most:
            yield basis[:size, :], tridiagonal[:size, :size], outside
            due = size * thresholds.LANCZOS_GROWTH
        # Rounding brings back the earlier directions, which the recurrence alone would find again.
        block = _orthonormal(outside)
        block = _orthonormal(block - matmul(matmul(block, basis[:size, :].T), basis[:size, :]))


def leading_eigenpairs(times: Operator, like: Array, k: int, eps: float) -> tuple[Array, Array] | None:
    """The `k` largest eigenvalues, and their vectors as columns, each `like` that vector. None if in doubt.

    Each residual ``A v - value * v`` is within a full decomposition's error plus `eps` times the value.
    """
    xp, width = namespace(like), thresholds.LANCZOS_BLOCK
    for basis, tridiagonal, outside in _krylov_spaces(times, like, least=3 * k + 2 * width):
        values, coordinates = eigh(tridiagonal)
        values, coordinates = values[:k], coordinates[:, :k].T
        error = solver_error(values, like.shape[0])
        tolerance = error + eps * xp.abs(values)
        estimates = xp.sqrt(squared_norms(matmul(coordinates[:, -width:], outside)))
        if not bool(xp.all(estimates <= tolerance / 2)):
            continue
        # The estimates rest on an orthonormal basis, so the answer itself is tested.
        vectors = matmul(coordinates, basis)
        residuals = xp.sqrt(squared_norms(times(vectors) - values[:, None] * vectors))
        skew = largest_magnitude(matmul(vectors, vectors.T) - identity(k, like))
        if largest(residuals - tolerance) > 0 or not skew * float(values[0]) <= error:
            return None
        # A block finds no more copies of an eigenvalue than it has vectors, so further ones could be missing.
        if k > width and bool(xp.any(values[:-width] - values[width - 1 : -1] <= _TIED * tolerance[:-width])):
            return None
        return values, vectors.T
    return None


def leading_spectrum(summary: Moments, scale: Array, k: int) -> Spectrum | None:
    """The first `k` of the spectrum of the columns divided by `scale`, if the products resolve them."""
    xp, precision = namespace(scale), summary.precision
    variances = (summary.spread() / scale) ** 2
    unit = 1.0 if summary.unit is None else summary.unit
    factor = xp.where(summary.constant, 0.0, unit / scale / summary.divisor() ** 0.5)
    # The iteration squares the entries, so it works on a matrix whose largest is 1.
    top = largest(variances)
    factor = factor / top**0.5
    variances = variances / top

    def times(rows: Array) -> Array:
        return matmul(rows * factor, summary.products) * factor

    if (found := leading_eigenpairs(times, scale, k, EPS[precision])) is None:
        return None
    values, vectors = found
    first, last = float(values[0]), float(values[-1])
    total = float(xp.sum(variances))
    resolved = (
        last > max(1e-6 * first, 16 * solver_error(values, scale.shape[0]), 16 * product_error(precision, 1))
        # No component is a small difference of large columns.
        and bool(xp.all(values > RESOLVED[precision] * matmul(variances, vectors * vectors)))
        # Nor is the rest of the spectrum lost beside these, as it is beside a huge row.
        and total - float(xp.sum(values)) > EPS[precision] ** 0.5 * total
    )
    vectors = xp.where(summary.constant[:, None], 0.0, vectors)
    return Spectrum(values * top, lambda count: vectors[:, :count]) if resolved else None
