"""The cross-products for many responses, without those of the responses with each other."""

import functools
import math
import operator
from dataclasses import replace
from typing import Any

from ..._arrays.columns import column_sums, deviations
from ..._arrays.core import float_dtype, namespace, widen, widest_float
from ..._arrays.floats import precision_of
from ..._arrays.indexing import filled, spans
from ..._arrays.linalg import column_norms, matmul
from ..._arrays.types import Array
from ..._input.batches import Batch
from ..._moments.floats import rescale, safe_range, unit_for, zeroed
from ..._moments.results import ColumnMoments
from ..._moments.tables import measure
from ..._runtime import thresholds
from ..._runtime.threads import interruptible, parallel_map, thread_count
from ..._runtime.tiles import map_tiles
from ..variables import Variables
from .records import Gram

#: Responses whose means are within this many standard deviations of zero lose few bits if not centred.
_NEAR_ZERO = 4


def _moments_about_zero(y: Array) -> ColumnMoments | None:
    """Those of columns that clearly vary and need no centring, without a centred copy; else None."""
    xp, n = namespace(y), y.shape[0]

    def sums(rows: slice) -> Array:
        return xp.stack([column_sums(y[rows, :]), widen(column_norms(y[rows, :])) ** 2])

    totals = functools.reduce(operator.add, map_tiles(sums, spans(n, thresholds.RESPONSE_SUM_ROWS), y))
    mean = totals[0, :] / n
    variance = totals[1, :] / n - mean * mean
    low, high = safe_range(xp, y.dtype)
    if not bool(
        xp.all((mean * mean <= _NEAR_ZERO**2 * variance) & (low**2 < variance) & (variance < high**2))
    ):
        return None
    return ColumnMoments(n, float(n), mean, xp.zeros_like(mean), n * variance, None, None, precision_of(y))


def _cross_products(rows: Batch, x: ColumnMoments, y: ColumnMoments, dtype: Any) -> Array:
    """The centred, weighted ``x.T @ [x | y]``, from products in `dtype`."""
    xp, (predictors, responses) = namespace(rows.x), rows.blocks
    unit = unit_for(x.magnitude(), dtype)  # The products of dead columns would underflow, which is slow.
    scale: Any = 1.0 if unit is None else unit
    unit = None if unit is None else xp.astype(unit, dtype)
    x_shift = xp.astype(x.center / scale, dtype)
    is_centred = bool(xp.all(y.center**2 * y.total_weight <= _NEAR_ZERO**2 * y.products))
    y_shift = xp.astype(xp.zeros_like(y.center) if is_centred else y.center, dtype)
    tiles = spans(predictors.shape[0], thresholds.RESPONSE_PRODUCT_ROWS)

    def total(share: slice) -> tuple[Array, Array, Array]:
        sums = xp.zeros_like(x.center)
        xx = filled((sums.shape[0], sums.shape[0]), 0.0, sums)
        xy = filled((sums.shape[0], responses.shape[1]), 0.0, sums)
        for tile in interruptible(tiles[share]):
            centred = deviations(predictors[tile, :], x_shift, unit)
            weighted = centred if rows.weights is None else centred * rows.weights[tile, None]
            targets = xp.astype(responses[tile, :], dtype, copy=False)
            sums += column_sums(weighted)
            xx += matmul(weighted.T, centred)
            xy += matmul(weighted.T, targets if is_centred else deviations(targets, y_shift))
        return sums, xx, xy

    shares = parallel_map(total, spans(len(tiles), math.ceil(len(tiles) / thread_count())), rows.x)
    sums, xx, xy = (functools.reduce(operator.add, parts) for parts in zip(*shares, strict=True))
    xx = rescale((xx + xx.T) / 2 - sums[:, None] * (sums / x.total_weight), scale * xp.ones_like(sums))
    xy -= sums[:, None] * ((y.center - widen(y_shift)) + y.remainder)
    if unit is not None:
        xy *= scale[:, None]
    return xp.concat([xx, xy], axis=1)


def partial_gram(rows: Batch) -> Gram | None:
    """The rows of the cross-products that belong to the predictors; None if they are out of range."""
    xp, blocks = namespace(rows.x), rows.blocks
    widest = widest_float(rows.x)
    dtype = xp.result_type(*map(float_dtype, blocks)) if rows.weights is None else widest

    def moments(block: Array) -> ColumnMoments:
        return measure(Batch(block, None, rows.weights), ColumnMoments, widest=dtype == widest)

    is_plain = rows.weights is None and blocks[1].dtype == dtype
    try:
        x = moments(blocks[0])
        y = (_moments_about_zero(blocks[1]) if is_plain else None) or moments(blocks[1])
    except ValueError:  # The message calls both x.
        rows.require_finite()
        raise
    if x.unit is not None or y.unit is not None:
        return None
    matrix = _cross_products(rows, x, y, dtype if unit_for(y.magnitude(), dtype) is None else widest)
    joint = replace(
        x,
        center=xp.concat([x.center, y.center]),
        remainder=xp.concat([x.remainder, y.remainder]),
        products=xp.concat([x.products, y.products]),
    )
    if bool(xp.any(constant := joint.products == 0)):
        matrix = zeroed(matrix, constant[: matrix.shape[0], None] | constant)
    return Gram(matrix, Variables.of_batch(rows, joint))
