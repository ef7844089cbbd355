"""The moments of a table with gaps, from matrix products of its deviations and of the mask of its values."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

from .._arrays.columns import column_sums, deviations
from .._arrays.core import detach, namespace, tracks_gradient, widen
from .._arrays.floats import precision_of, quiet_overflow, two_sum, zero_as_one
from .._arrays.indexing import pick, put_entries, spans, take, where_true
from .._arrays.linalg import matmul
from .._arrays.types import Array
from .._errors import InputError
from .._input.batches import Batch
from .._input.host import through_numpy
from .._input.rounding import EXACT_UP_TO
from .._messages import Message
from .._runtime.memory import require_memory
from .._runtime.threads import interruptible
from .._runtime.tiles import row_tiles, tile_size
from .extremes import present_extremes
from .floats import eps_of, indistinct, unit_for
from .pairs import Pairs, mirrored
from .products import sum_over_tiles
from .results import ColumnMoments, Moments

M = TypeVar("M", bound=ColumnMoments)

#: The rows whose medians are the shift.
_SAMPLE = 63
#: A pair's mean this many variances from the shift (in squared distance) costs ten bits: it is redone.
_FAR = 1000
#: The p x p matrices that are held at once.
_MATRICES = 24


def _sample_medians(x: Array, fallback: Array) -> Array:
    """The medians of the values in a few rows, or `fallback` for a column that has none there."""
    xp, sample = namespace(x), widen(detach(x[:: -(-x.shape[0] // _SAMPLE), :]))
    gaps = xp.isnan(sample)
    counts = xp.count_nonzero(~gaps, axis=0)
    rising = xp.sort(xp.where(gaps, xp.inf, sample), axis=0)
    return xp.where(counts > 0, pick(rising.T, counts // 2), fallback)


def _tile_sums(d: Array, weights: Array | None, crossed: bool) -> Sequence[Array]:
    """The counts, weights, sums, squares and products of the deviations `d` that are there."""
    xp, present = namespace(d), ~namespace(d).isnan(d)
    d = xp.where(present, d, 0.0)
    mask = xp.astype(present, d.dtype)
    weighted = d if weights is None else d * weights[:, None]

    def over_pairs(values: Array) -> Array:
        return matmul(mask.T, values) if crossed else column_sums(values)

    if crossed and d.shape[0] < EXACT_UP_TO["float32"]:
        narrow = xp.astype(present, xp.float32)
        counts = xp.astype(matmul(narrow.T, narrow), d.dtype)
    else:
        counts = over_pairs(mask)
    total = counts if weights is None else over_pairs(mask * weights[:, None])
    squares = over_pairs(weighted * d)
    products = matmul(weighted.T, d) if crossed else squares
    return xp.astype(counts, xp.int64), total, over_pairs(weighted), squares, products


def _two_pass(a: Array, b: Array, weights: Array | None) -> Sequence[Array]:
    """The mean of each column of `a`, its remainder, squares and products with `b`, in shared rows."""
    xp, shared = namespace(a), ~(namespace(a).isnan(a) | namespace(a).isnan(b))
    shares = xp.astype(shared, a.dtype) * (1.0 if weights is None else weights[:, None])
    heaviest = xp.argmax(detach(shares), axis=0)

    def centred(values: Array) -> tuple[Array, Array, Array]:
        shift = pick(detach(values).T, heaviest)
        d = xp.where(shared, values - shift, 0.0)
        offset = column_sums(d * shares) / column_sums(shares)
        return d - offset, shift, offset

    d, shift, offset = centred(a)
    return *two_sum(shift, offset), column_sums(shares * d * d), column_sums(shares * d * centred(b)[0])


def _remeasured(pairs: Pairs, far: Array, x: Array, weights: Array | None, unit: Array | None) -> Pairs:
    """`pairs`, with the entries measured one by one whose rows lie `far` from their column's median."""
    xp, p = namespace(x), x.shape[1]
    entries = where_true(xp.reshape(xp.logical_or(far, mirrored(far)), (-1,)))
    if entries.shape[0] == 0:
        return pairs
    names = ("center", "remainder", "squares", "products")
    fields = [xp.reshape(getattr(pairs, name) + 0.0, (-1, p)) for name in names]

    def values_of(columns: Array) -> Array:
        values = widen(take(x, columns, axis=1))
        return values if unit is None else values / take(unit, columns)

    for span in interruptible(spans(entries.shape[0], tile_size(x, arrays=4) // x.shape[0])):
        rows, columns = entries[span] // p, entries[span] % p
        found = _two_pass(values_of(columns), values_of(rows if far.ndim == 2 else columns), weights)
        for field, values in zip(fields, found, strict=True):
            put_entries(field, rows, columns, values)
    changes = {name: xp.reshape(field, far.shape) for name, field in zip(names, fields, strict=True)}
    return dataclasses.replace(pairs, **changes)


def _pairs(x: Array, weights: Array | None, shift: Array, unit: Array | None, crossed: bool) -> Pairs:
    def tile(rows: slice) -> Sequence[Array]:
        d = deviations(x[rows, :], shift, unit)
        return _tile_sums(d, None if weights is None else weights[rows], crossed)

    tiles = row_tiles(x, 2 * x.shape[1], least=2 * x.shape[1] if crossed else 1)
    counts, total, sums, squares, products = sum_over_tiles(tile, tiles, x)
    total = (total + mirrored(total)) / 2
    offset = sums / zero_as_one(total)
    xp = namespace(x)
    center, remainder = two_sum(xp.where(counts > 0, shift, 0.0), offset)
    squares = squares - offset * sums
    pairs: Pairs = Pairs(counts, total, center, remainder, squares, products - offset * mirrored(sums))
    pairs = _remeasured(pairs, offset * sums > _FAR * squares, x, weights, unit)
    return dataclasses.replace(pairs, products=(pairs.products + mirrored(pairs.products)) / 2)


@through_numpy
def measure_pairs(batch: Batch, kind: type[M]) -> M:
    """The moments of a batch with gaps, in the widest float."""
    xp, x, weights = namespace(batch.x), batch.x, batch.weights
    p = x.shape[1]
    if kind is Moments:
        what = Message("The covariance matrix of {p} columns", p=p)
        require_memory(8 * _MATRICES * p * p, x, what, Message("Use fewer columns."))
    low, high = (widen(detach(end)) for end in present_extremes(batch))
    total: Any = float(x.shape[0])
    with quiet_overflow():
        if weights is not None:
            if not bool(xp.all(weights > 0)):
                counted = where_true(weights > 0)
                x, weights = take(x, counted), take(weights, counted)
                low, high = (widen(detach(end)) for end in present_extremes(Batch(x)))
            total = xp.sum(weights) if tracks_gradient(weights) else float(xp.sum(weights))
        low, high = (xp.where(xp.isinf(end), 0.0, end) for end in (low, high))
        unit = unit_for(xp.maximum(xp.abs(low), xp.abs(high)), low.dtype)
        shift = _sample_medians(x, high)
        pairs = _pairs(x, weights, shift if unit is None else shift / unit, unit, kind is Moments)
        if not bool(xp.all(xp.isfinite(pairs.squares + total))):
            raise InputError(
                "weights", "weights are too extreme to sum with x. Divide them by a common factor."
            )
        pairs = pairs._without_spread(indistinct(low, high, eps_of(x)))
        weighted = weights is not None and not bool(xp.all(weights == 1))
        return kind._of_pairs(
            pairs, x.shape[0], total, unit, batch.columns, precision_of(x), weighted=weighted
        )
