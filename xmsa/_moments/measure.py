"""From the rows of one batch to their moments, in one pass."""

import math
from typing import Any, TypeVar

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.double_words import two_sum
from .._arrays.floats import precision_of, quiet_overflow
from .._arrays.namespace import float_dtype, namespace, widen, widest_float
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._input.batches import Batch
from .._input.host import through_numpy
from .._runtime.memory import require_memory
from .floats import ROUNDING, diagonal, eps_of, indistinct, outer, rescale, safe_range, unit_for, zero_out
from .products import shifted_products
from .reductions import all_zero, extremes, shifted_squares
from .results import Moments
from .variances import ColumnMoments

M = TypeVar("M", bound=ColumnMoments)

_SAMPLE = 15
#: Up to this many values, the widest float costs nothing.
_SMALL = 2**12
#: A shift this many variances from the mean (in squared distance) costs four bits: it is then replaced.
_FAR = 16
#: A row dominates if the total weight is less than this multiple of its own.
_DOMINANT = 4


def _typical_row(blocks: list[Array], rows: Array, dtype: Any) -> Array:
    """The medians of a few evenly spaced `rows` (None for all): data values, so exact for a constant."""
    xp = namespace(blocks[0])
    n = (blocks[0] if rows is None else rows).shape[0]
    spaced = slice(None, None, -(-n // _SAMPLE))
    picks = [b[spaced, :] if rows is None else xp.take(b, rows[spaced], axis=0) for b in map(detach, blocks)]
    sample = xp.concat([xp.astype(pick, dtype) for pick in picks], axis=1)
    return xp.sort(sample, axis=0)[sample.shape[0] // 2, :]


def _ranges(blocks: list[Array], weights: Array, dtype: Any) -> tuple[Array, Array]:
    xp = namespace(blocks[0])
    ends = [extremes(detach(block), None if weights is None else weights > 0) for block in blocks]
    low, high = (xp.concat([xp.astype(end, dtype) for end in side]) for side in zip(*ends, strict=True))
    return low, high


def _centred(
    batch: Batch, rows: Array, total: Any, squares_only: bool, wide: bool
) -> tuple[Array, Array, Array, Array]:
    """The mean as a shift plus an offset, the centred products, and the unit that all three are in."""
    xp, blocks = namespace(batch.x), batch.blocks
    weights, heft = batch.weights, 1.0
    if weights is not None:
        heaviest = float(xp.max(detach(weights)))
        if heaviest > float(detach(total)) / _DOMINANT:  # The mean is all but that row.
            rows, wide = xp.argmax(detach(weights), keepdims=True), True
        if not 1e-3 < heaviest < 1e6:
            heft = 2.0 ** math.floor(math.log2(heaviest))  # An exact factor, which lets float32 hold them.
            weights = weights / heft
    wide = wide or math.prod(batch.x.shape) <= _SMALL
    dtype = widest_float(batch.x) if wide else xp.result_type(*map(float_dtype, blocks))

    def about(shift: Array, unit: Array = None) -> tuple[Array, Array, Array]:
        if squares_only:
            sums, products = shifted_squares(batch.x, shift, weights, unit)
        else:
            sums, products = shifted_products(blocks, shift, weights, unit, rows_before=batch.first_row)
        if heft != 1:
            sums, products = sums * heft, products * heft
        offset = sums / total
        products = products - outer(offset, offset, products) * total
        return offset, products, detach(diagonal(products) / total)

    shift = _typical_row(blocks, rows, dtype)
    if dtype != widest_float(shift) and unit_for(xp.abs(shift), dtype) is not None:
        shift, dtype = widen(shift), widest_float(shift)  # Products that underflow are slow, and lost.
    offset, products, variance = about(shift)

    least, most = safe_range(xp, dtype)
    size = xp.abs(widen(shift))
    noise = (ROUNDING * eps_of(batch.x) * size) ** 2
    varies = (variance > noise + least**2) & (variance < most**2) & (detach(offset) ** 2 <= _FAR * variance)
    if bool(xp.all(varies & (size < most))):
        return shift, offset, products, None
    # No variance means a constant, unless the values are so small that their squares underflowed.
    flat = (variance == 0) & (offset == 0) & ((size > least) | (size == 0))
    if bool(xp.all((varies | flat) & (size < most))):
        blank, p = flat & (size == 0), batch.x.shape[1]
        if all_zero(batch.x, blank[:p]) and (batch.y is None or all_zero(blocks[1], blank[p:])):
            return shift, offset, products, None

    # Some column is invalid, nearly constant, of extreme magnitude, or far from its shift.
    batch.require_finite(variance)
    low, high = _ranges(blocks, batch.weights, dtype)
    eps = np.concat([np.full(b.shape[1], eps_of(b)) for b in blocks])
    constant = indistinct(low, high, from_host(eps, low, dtype))
    unit = unit_for(xp.maximum(xp.abs(low), xp.abs(high)), dtype)
    if unit is not None:
        shift = shift / unit
        offset, products, variance = about(shift, unit)
    if bool(xp.any((detach(offset) ** 2 > _FAR * variance) & ~constant)):
        shift = xp.astype(widen(shift) + detach(offset), dtype)
        offset, products, variance = about(shift, unit)
    if not bool(xp.all(xp.isfinite(variance))):
        raise ValueError("weights are too extreme to sum with x. Divide them by a common factor.")
    return shift, offset, zero_out(products, constant), unit


def measure(batch: Batch, kind: type[M], *, wide: bool = False) -> M:
    """The `Moments` or `ColumnMoments` of ``[x | y]`` for one batch; if `wide`, all in the widest float."""
    return through_numpy(_measure)(batch, kind, wide)


def _measure(batch: Batch, kind: type[M], wide: bool) -> M:
    xp, weights = namespace(batch.x), batch.weights
    n, p = batch.x.shape[0], sum(block.shape[1] for block in batch.blocks)
    if kind is Moments:
        require_memory(32 * p * p, batch.x, f"The covariance matrix of {p} columns", "Use fewer columns.")
    total, rows = float(n), None
    if weights is not None:
        with quiet_overflow():
            total = xp.sum(weights) if tracks_gradient(weights) else float(xp.sum(weights))
        if total == math.inf:
            raise ValueError("weights are too large to sum. Divide them by a common factor.")
        if float(xp.min(detach(weights))) == 0:
            rows = xp.nonzero(weights > 0)[0]
            n = rows.shape[0]

    with quiet_overflow():
        shift, offset, products, unit = _centred(batch, rows, total, kind is not Moments, wide)
        center, remainder = two_sum(widen(shift), offset)
        if unit is not None:
            center, remainder = center * widen(unit), remainder * widen(unit)
            if unit.dtype != center.dtype:  # What is extreme for float32 is ordinary for float64.
                products, unit = rescale(products, widen(unit)), None
    columns = batch.columns if batch.y is None else None
    weighted = weights is not None and bool(xp.any(weights != 1))
    return kind(
        n, total, center, remainder, products, unit, columns, precision_of(batch.x), weighted=weighted
    )
