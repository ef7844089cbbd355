"""What cross-products can resolve, and what the rounding of the stored values hides."""

from .._backend import Array, detach, device, namespace, quiet_overflow
from .._backend.gradients import root
from .._backend.gram_roots import equilibrated
from .._backend.tiling import serial_blas
from .._backend.triangular import upper_cholesky
from .batches import Batch
from .floats import EPS, bounded, diagonal, precision_of

#: Products give the eigenvalues of a correlation matrix to about 4 and 8 digits, down to these.
RESOLVED = {"float32": 3e-3, "float64": 1e-8}
#: A stored value may be off by this share. The margin in float64 is for text with 15 digits.
STORAGE = {"float32": 2 * EPS["float32"], "float64": 64 * EPS["float64"]}
#: The significant bits of the next narrower float, from which a table may have been widened.
_NARROWER_BITS = {"float32": 11, "float64": 24}
#: The rounding of a few huge or heavy rows only turns their own components. It counts up to these limits,
#: as a share of a typical value and a multiple of a typical weight.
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
    with quiet_overflow():
        error = _storage_error(sample, precision_of(batch.x)) * magnitude
    typical = _upper_quartile(xp.abs(sample))
    error = xp.where(typical > 0, xp.minimum(error, _LARGEST_ERROR * typical), error)
    if batch.weights is None:
        return error * n**0.5
    weights = detach(batch.weights)[batch.weights > 0]
    return error * xp.sqrt(xp.sum(xp.minimum(weights, _HEAVIEST * _upper_quartile(weights))))


def joint_noise(most: Array, few: Array, growth: Array, precision: str) -> Array:
    """The `storage_noise` of `most` of the rows and that of a `few` more, perhaps huge or heavy, in one.

    The values of the few are `growth` times larger.
    """
    xp = namespace(most)
    limit = most * bounded(growth, _HEAVIEST**0.5, _LARGEST_ERROR / STORAGE[precision])
    return xp.hypot(most, xp.where(most > 0, xp.minimum(few, limit), few))
