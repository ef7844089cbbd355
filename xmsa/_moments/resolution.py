"""What cross-products can resolve, and what the rounding of the stored values hides."""

from .._backend import Array, detach, device, namespace, quiet_overflow
from .._backend.gram_roots import reciprocal
from .._backend.tiling import serial_blas
from .._backend.triangular import upper_cholesky
from .batches import Batch
from .floats import EPS, diagonal, lower_quantile, precision_of

#: Products give the eigenvalues of a correlation matrix to about 4 and 8 digits, down to these.
RESOLVED = {"float32": 3e-3, "float64": 1e-8}
#: A stored value may be off by this share. The margin in float64 is for text with 15 digits.
STORAGE = {"float32": 2 * EPS["float32"], "float64": 64 * EPS["float64"]}
#: The significant bits of the next narrower float, from which a table may have been widened.
_NARROWER_BITS = {"float32": 11, "float64": 24}
#: The rounding of a few huge or heavy rows only rotates their own components. It counts up to these limits,
#: as a share of a typical deviation and a multiple of a typical weight.
_LARGEST_ERROR = 1e-3
_HEAVIEST = 100
_SAMPLE = 32


def resolves(products: Array, level: float) -> bool:
    """Whether the correlations of the columns that vary have no eigenvalue under `level`."""
    xp, products, p = namespace(products), detach(products), products.shape[0]
    squares, on_diagonal = diagonal(products), xp.eye(p, dtype=xp.bool, device=device(products))
    # Cholesky's method is indifferent to the units, so the products serve as well as the correlations.
    shifted = xp.where(on_diagonal, xp.where(squares > 0, (1 - level) * squares, 1.0), products)
    with serial_blas(p, products):
        return upper_cholesky(shifted.T) is not None


def _fits_in_bits(values: Array, bits: int) -> bool:
    """Whether all `values` have at most so many significant bits (Veltkamp's splitting)."""
    xp = namespace(values)
    spaced = values * (1 + 2.0 ** (1 - bits) / xp.finfo(values.dtype).eps)
    return bool(xp.all(spaced - (spaced - values) == values))


def _storage_error(sample: Array, precision: str) -> float:
    """`STORAGE`, or that of a narrower float if the values fill one. Whole numbers are taken as exact."""
    xp, bits = namespace(sample), _NARROWER_BITS[precision]
    if (
        _fits_in_bits(sample, bits)
        and not _fits_in_bits(sample, bits - 6)
        and bool(xp.any(sample != xp.round(sample)))
    ):
        return 2.0 ** (2 - bits)
    return STORAGE[precision]


def _typical_weight(batch: Batch, error: Array) -> Array:
    """The upper quartile of the weights, or in a short table the lightest that a component depends on.

    The last of r components needs the r + 1 heaviest rows. The rank r does not depend on the weights, so
    it is that of the unweighted rows, whose values are off by up to `error`.
    """
    xp = namespace(batch.x)
    rows = xp.nonzero(batch.weights > 0)[0]
    n, p = rows.shape[0], batch.x.shape[1]
    rising = xp.sort(xp.take(detach(batch.weights), rows))
    quartile = lower_quantile(rising, 0.75)
    if n > 4 * (p + 1) or float(quartile) <= 4 * float(rising[0]):
        return quartile
    x = xp.astype(xp.take(detach(batch.x), rows, axis=0), error.dtype)
    values = xp.linalg.svdvals((x[1:, :] - x[0, :]) * reciprocal(error))
    rank = int(xp.count_nonzero(values > 2 * (n * p) ** 0.5))
    return xp.minimum(quartile, rising[n - 1 - rank])


def storage_noise(batch: Batch, magnitude: Array) -> Array:
    """For each column of this `magnitude`, a bound on the norm of the errors in its weighted values."""
    xp, n = namespace(batch.x), batch.x.shape[0]
    spaced = slice(None, None, -(-n // _SAMPLE))
    sample = xp.astype(detach(batch.x[spaced, :]), magnitude.dtype)
    typical = lower_quantile(xp.abs(sample), 0.75)
    with quiet_overflow():
        share = _storage_error(sample, precision_of(batch.x))
        median = xp.sort(sample, axis=0)[sample.shape[0] // 2, :]
        spread = lower_quantile(xp.abs(sample - median), 0.75)
    limit = share * typical + _LARGEST_ERROR * xp.where(spread > 0, spread, typical)
    error = xp.where(limit > 0, xp.minimum(share * magnitude, limit), share * magnitude)
    if batch.weights is None:
        return error * n**0.5
    weights = detach(batch.weights)[batch.weights > 0]
    return error * xp.sqrt(xp.sum(xp.minimum(weights, _HEAVIEST * _typical_weight(batch, error))))


def joint_noise(most: Array, few: Array, growth: Array, norms: Array) -> Array:
    """The `storage_noise` of `most` of the rows and that of a `few` more, perhaps huge or heavy, in one.

    The values of the few are `growth` times larger. `norms` are those of the centred columns of the most.
    """
    xp = namespace(most)
    huge = xp.where(norms > 0, xp.minimum(most * growth, _LARGEST_ERROR * norms), most * growth)
    limit = xp.maximum(huge, most * _HEAVIEST**0.5)
    return xp.hypot(most, xp.where(most > 0, xp.minimum(few, limit), few))
