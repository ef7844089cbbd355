"""What cross-products can resolve, and what the rounding of stored values and of huge rows hides."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._arrays.core import detach, namespace, to_host, widen
from .._arrays.floats import precision_of, quiet_overflow, reciprocal
from .._arrays.types import Array
from .._errors import warn
from .._input.batches import Batch
from .._messages import Listed
from .._runtime.tiles import row_tiles
from .floats import EPS, eps_of, lower_quantile

if TYPE_CHECKING:
    from .results import ColumnMoments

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


def _fits_in_bits(values: Array, bits: int) -> bool:
    """Whether all `values` have at most so many significant bits (Veltkamp's splitting)."""
    xp = namespace(values)
    spaced = values * (1 + 2.0 ** (1 - bits) / xp.finfo(values.dtype).eps)
    return bool(xp.all(spaced - (spaced - values) == values))


def coarsest_error(precision: str) -> float:
    """The most that `storage_error` can be."""
    return 2.0 ** (2 - _NARROWER_BITS[precision])


def storage_error(sample: Array, precision: str) -> float:
    """`STORAGE`, or that of a narrower float if the values fill one. Whole numbers are taken as exact."""
    xp, bits = namespace(sample), _NARROWER_BITS[precision]
    if (
        _fits_in_bits(sample, bits)
        and not _fits_in_bits(sample, bits - 6)
        and bool(xp.any(sample != xp.round(sample)))
    ):
        return coarsest_error(precision)
    return STORAGE[precision]


class Sample(NamedTuple):
    """A few evenly spaced `rows`, their `distances` from the `median`, and the upper quartile of those."""

    rows: Array
    median: Array
    distances: Array
    spread: Array

    @classmethod
    def of(cls, x: Array) -> "Sample":
        xp, rows = namespace(x), widen(detach(x[:: -(-x.shape[0] // _SAMPLE), :]))
        median = xp.sort(rows, axis=0)[rows.shape[0] // 2, :]
        with quiet_overflow():
            distances = xp.abs(rows - median)
        return cls(rows, median, distances, lower_quantile(distances, 0.75))


def _typical_weight(x: Array, weights: Array, error: Array) -> Array:
    """The upper quartile of the weights, or in a short table the lightest that a component depends on.

    The last of r components needs the r + 1 heaviest rows. The rank r does not depend on the weights, so
    it is that of the unweighted rows, whose values are off by up to `error`.
    """
    xp = namespace(x)
    rows = xp.nonzero(weights > 0)[0]
    n, p = rows.shape[0], x.shape[1]
    rising = xp.sort(xp.take(detach(weights), rows))
    quartile = lower_quantile(rising, 0.75)
    if n > 4 * (p + 1) or float(quartile) <= 4 * float(rising[0]):
        return quartile
    x = xp.astype(xp.take(detach(x), rows, axis=0), error.dtype)
    values = xp.linalg.svdvals((x[1:, :] - x[0, :]) * reciprocal(error))
    rank = int(xp.count_nonzero(values > 2 * (n * p) ** 0.5))
    return xp.minimum(quartile, rising[n - 1 - rank])


def storage_noise(batch: Batch, sample: Sample, magnitude: Array) -> Array:
    """For each column of this `magnitude`, a bound on the norm of the errors in its weighted values."""
    xp, n = namespace(batch.x), batch.x.shape[0]
    sizes, spread = xp.abs(sample.rows), sample.spread
    typical = lower_quantile(sizes, 0.75)
    with quiet_overflow():
        share = storage_error(sample.rows, precision_of(batch.x))
    limit = share * typical + _LARGEST_ERROR * xp.where(spread > 0, spread, typical)
    limited = (limit > 0) & (limit < share * magnitude)
    # The limit is for a few huge rows. It does not hold if most have a large value, as probabilities do.
    large = xp.count_nonzero(xp.any(limited & (sizes > magnitude / 2), axis=1))
    error = xp.where(limited & (2 * large <= sizes.shape[0]), limit, share * magnitude)
    if batch.weights is None:
        return error * n**0.5
    typical_weight = _typical_weight(batch.x, batch.weights, error)
    weights = detach(batch.weights)[batch.weights > 0]
    return error * xp.sqrt(xp.sum(xp.minimum(weights, _HEAVIEST * typical_weight)))


def joint_noise(most: Array, few: Array, growth: Array, norms: Array) -> Array:
    """The `storage_noise` of `most` of the rows and that of a `few` more, perhaps huge or heavy, in one.

    The values of the few are `growth` times larger. `norms` are those of the centred columns of the most.
    """
    xp = namespace(most)
    huge = xp.where(norms > 0, xp.minimum(most * growth, _LARGEST_ERROR * norms), most * growth)
    limit = xp.maximum(huge, most * _HEAVIEST**0.5)
    return xp.hypot(most, xp.where(most > 0, xp.minimum(few, limit), few))


def swamps(distances: Array, spread: Array, usual: Array) -> Array:
    """Whether rounding at these `distances` from the centre hides the `spread` of two columns or more.

    They must also dwarf the `usual` largest distance in a row, which rows of probabilities do not.
    """
    hidden = (spread > 0) & (distances * eps_of(spread) > 2e-3 * spread) & (distances > 1e3 * usual)
    return namespace(spread).count_nonzero(hidden, axis=-1) > 1


def huge_rows(batch: Batch, sample: Sample, summary: "ColumnMoments") -> tuple[int, ...]:
    """The positions of the few rows of `batch`, which has this `summary`, that swamp the rest."""
    xp = namespace(batch.x)
    usual = lower_quantile(xp.max(sample.distances, axis=1), 0.75)
    with quiet_overflow():
        if not bool(swamps(detach(summary._norms()), sample.spread, usual)):
            return ()
        tiles = (widen(detach(batch.x[rows, :])) for rows in row_tiles(batch.x))
        huge = xp.concat([swamps(xp.abs(tile - sample.median), sample.spread, usual) for tile in tiles])
    rows = np.flatnonzero(to_host(huge if batch.weights is None else huge & (batch.weights > 0)))
    return tuple(batch.positions[rows].tolist()) if len(rows) <= batch.x.shape[0] / 4 else ()


def warn_of_swamping(rows: tuple[int, ...] | None) -> None:
    """The warning for the `huge_rows` of `Moments`."""
    if rows:
        warn(
            "Row(s) {rows} of {argument} are so large that the other rows are lost in their rounding, and "
            "with them the smaller components. If they hold a code for missing values, drop them.",
            argument="x",
            rows=Listed(rows),
        )
    elif rows is not None:
        warn(
            "Some added row(s) of {argument} are so large that the other rows are lost in their rounding, "
            "and with them the smaller components. If they hold a code for missing values, drop them.",
            argument="x",
        )
