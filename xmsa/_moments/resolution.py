"""What cross-products can resolve, and what the rounding of the stored values hides."""

from .._backend import Array, detach, device, namespace, quiet_overflow
from .._backend.gradients import root
from .._backend.gram_roots import equilibrated
from .._backend.tiling import serial_blas
from .._backend.triangular import upper_cholesky
from .batches import Batch
from .floats import EPS, diagonal, precision_of

#: Products give the eigenvalues of a correlation matrix to about 4 and 8 digits, down to these.
RESOLVED = {"float32": 3e-3, "float64": 1e-8}
#: A stored value may be off by this share. The margin in float64 is for text with 15 digits.
STORAGE = {"float32": 2 * EPS["float32"], "float64": 64 * EPS["float64"]}
#: The significant bits of the next narrower float, from which a table may have been widened.
_NARROWER_BITS = {"float32": 11, "float64": 24}
#: The rounding of a few huge or heavy rows only turns their own components. It counts up to these limits,
#: as a share of a typical deviation and a multiple of a typical weight.
_LARGEST_ERROR, _HEAVIEST = 1e-3, 100
_SAMPLE = 32


def resolves(products: Array, level: float) -> bool:
    """Whether the correlations of the columns that vary have no eigenvalue under `level`."""
    xp, products, p = namespace(products), detach(products), products.shape[0]
    margin = level * xp.eye(p, dtype=products.dtype, device=device(products))
    with serial_blas(p, products):
        return upper_cholesky(equilibrated(products, root(diagonal(products))) - margin) is not None


def _fits(values: Array, bits: int) -> bool:
    """Whether all `values` have at most so many significant bits (Veltkamp's splitting)."""
    xp = namespace(values)
    spaced = values * (1 + 2.0 ** (1 - bits) / xp.finfo(values.dtype).eps)
    return bool(xp.all(spaced - (spaced - values) == values))


def _storage_error(sample: Array, precision: str) -> float:
    """`STORAGE`, or that of a narrower float if the values fill one. Whole numbers are taken as exact."""
    xp, bits = namespace(sample), _NARROWER_BITS[precision]
    if _fits(sample, bits) and not _fits(sample, bits - 6) and bool(xp.any(sample != xp.round(sample))):
        return 2.0 ** (2 - bits)
    return STORAGE[precision]


def _upper_quartile(values: Array) -> Array:
    return namespace(values).sort(values, axis=0)[(values.shape[0] - 1) * 3 // 4, ...]


def storage_noise(batch: Batch, magnitude: Array) -> Array:
    """For each column of this `magnitude`, a bound on the norm of the errors in its weighted values."""
    xp, n = namespace(batch.x), batch.x.shape[0]
    spaced = slice(None, None, -(-n // _SAMPLE))
    sample = xp.astype(detach(batch.x[spaced, :]), magnitude.dtype)
    typical = _upper_quartile(xp.abs(sample))
    with quiet_overflow():
        share = _storage_error(sample, precision_of(batch.x))
        spread = _upper_quartile(xp.abs(sample - xp.sort(sample, axis=0)[sample.shape[0] // 2, :]))
    limit = share * typical + _LARGEST_ERROR * xp.where(spread > 0, spread, typical)
    error = xp.where(limit > 0, xp.minimum(share * magnitude, limit), share * magnitude)
    if batch.weights is None:
        return error * n**0.5
    weights = detach(batch.weights)[batch.weights > 0]
    return error * xp.sqrt(xp.sum(xp.minimum(weights, _HEAVIEST * _upper_quartile(weights))))


def joint_noise(most: Array, few: Array, growth: Array, norms: Array) -> Array:
    """The `storage_noise` of `most` of the rows and that of a `few` more, perhaps huge or heavy, in one.

    The values of the few are `growth` times larger. `norms` are those of the centred columns of the most.
    """
    xp = namespace(most)
    huge = xp.where(norms > 0, xp.minimum(most * growth, _LARGEST_ERROR * norms), most * growth)
    limit = xp.maximum(huge, most * _HEAVIEST**0.5)
    return xp.hypot(most, xp.where(most > 0, xp.minimum(few, limit), few))
