"""The moments of a table, by the corrected two-pass algorithm with a sample's medians as its first pass."""

import dataclasses
import functools
import math
import operator
from typing import Any, TypeVar

import numpy as np

from .._arrays.core import (
    detach,
    float_dtype,
    from_host,
    is_array,
    is_tensor,
    map_arrays,
    namespace,
    tracks_gradient,
    widen,
    widest_float,
)
from .._arrays.floats import precision_of, quiet_overflow, reciprocal, root, two_sum
from .._arrays.linalg import matmul
from .._arrays.types import A, Array
from .._errors import InputError, InputTypeError, warn
from .._input.batches import Batch, is_batched, reduce_batches
from .._input.checks import as_matrix
from .._input.frames import in_pieces
from .._input.host import host_view, through_numpy
from .._input.missing import Listwise, Missing
from .._input.types import Rows
from .._messages import Code, Message
from .._options import require_option
from .._runtime import thresholds
from .._runtime.memory import require_memory
from .._runtime.threads import serial_blas
from .floats import ROUNDING, diagonal, eps_of, indistinct, outer, rescale, safe_range, unit_for, zero_out
from .gram_roots import centred_root
from .matrices import looks_like_matrix
from .pairwise import measure_pairs
from .products import shifted_products
from .reductions import all_zero, extremes, shifted_squares
from .resolution import Sample, huge_rows, storage_noise, warn_of_swamping
from .results import ColumnMoments, Moments

M = TypeVar("M", bound=ColumnMoments)

#: The rows whose medians are the shift.
_SAMPLE = 15
#: A shift this many variances from the mean (in squared distance) costs four bits: it is then replaced.
_FAR = 16
#: A row with more than this share of the total weight all but fixes the mean.
_DOMINANT = 0.25


def _has_host_view(batch: Batch) -> bool:
    return is_tensor(batch.x) and all(host_view(array) is not None for array in batch.arrays.values())


def _sample_medians(blocks: list[Array], rows: Array | None, dtype: Any) -> Array:
    """The medians of a few evenly spaced `rows` (None for all): data values, so exact for a constant."""
    xp = namespace(blocks[0])
    n = (blocks[0] if rows is None else rows).shape[0]
    spaced = slice(None, None, -(-n // _SAMPLE))
    picks = [b[spaced, :] if rows is None else xp.take(b, rows[spaced], axis=0) for b in map(detach, blocks)]
    sample = xp.concat([xp.astype(pick, dtype) for pick in picks], axis=1)
    return xp.sort(sample, axis=0)[sample.shape[0] // 2, :]


def _about(
    shift: Array, batch: Batch, total: Any, squares_only: bool, unit: Array | None = None
) -> tuple[Array, Array, Array]:
    """The mean less `shift`, the centred products and the variances, of the columns divided by `unit`."""
    xp, weights = namespace(shift), batch.weights
    if batch.x.shape[0] * shift.shape[0] <= thresholds.SMALL_TABLE:
        rows = xp.concat([xp.astype(block, shift.dtype, copy=False) for block in batch.blocks], axis=1)
        d = (rows if unit is None else rows / unit) - shift
        weighted = d if weights is None else d * weights[:, None]
        sums = xp.sum(weighted, axis=0)
        products = xp.sum(weighted * d, axis=0) if squares_only else matmul(weighted.T, d)
    elif squares_only:
        sums, products = shifted_squares(batch.x, shift, weights, unit)
    else:
        sums, products = shifted_products(batch.blocks, shift, weights, unit)
    # Only NumPy's product of an array with itself is exactly symmetric.
    if not squares_only and (weights is not None or xp is not np):
        products = (products + products.T) / 2
    offset = sums / total
    products = products - outer(offset, offset, products) * total
    return offset, products, detach(diagonal(products) / total)


def _is_reliable(batch: Batch, shift: Array, offset: Array, variance: Array) -> bool:
    """Whether every column is finite, of moderate size, near its shift, and constant or clearly not."""
    xp = namespace(shift)
    size = xp.abs(widen(shift))
    least, most = safe_range(xp, shift.dtype)
    noise = (ROUNDING * eps_of(batch.x) * size) ** 2
    varies = (variance > noise + least**2) & (variance < most**2) & (detach(offset) ** 2 <= _FAR * variance)
    if bool(xp.all(varies & (size < most))):
        return True
    # No variance means a constant, unless the values are so small that their squares underflowed.
    constant = (variance == 0) & (offset == 0) & ((size > least) | (size == 0))
    zero, p = constant & (size == 0), batch.x.shape[1]
    if not (bool(xp.all((varies | constant) & (size < most))) and all_zero(batch.x, zero[:p])):
        return False
    return batch.y is None or all_zero(batch.blocks[1], zero[p:])


def _centred(
    batch: Batch, shift: Array, total: Any, squares_only: bool
) -> tuple[Array, Array, Array, Array | None]:
    """The mean and what its rounding lost, the centred products, and the unit of the products if not 1."""
    xp = namespace(shift)
    if shift.dtype != widest_float(shift) and (guess := unit_for(xp.abs(shift), shift.dtype)) is not None:
        # Products that underflow are slow, and lost. A few dead columns should not double the work, though.
        offset, products, variance = _about(shift / guess, batch, total, squares_only, guess)
        if _is_reliable(batch, shift / guess, offset, variance):
            guess = widen(guess)
            return *two_sum(widen(shift), offset * guess), rescale(products, guess), None
        shift = widen(shift)
    dtype = shift.dtype
    offset, products, variance = _about(shift, batch, total, squares_only)
    if _is_reliable(batch, shift, offset, variance):
        return *two_sum(widen(shift), offset), products, None

    batch.require_finite(variance)
    counted = None if batch.weights is None else batch.weights > 0
    ends = [extremes(detach(block), counted) for block in batch.blocks]
    low, high = (xp.concat([xp.astype(end, dtype) for end in side]) for side in zip(*ends, strict=True))
    eps = np.concat([np.full(block.shape[1], eps_of(block)) for block in batch.blocks])
    constant = indistinct(low, high, from_host(eps, low, dtype))
    unit = unit_for(xp.maximum(xp.abs(low), xp.abs(high)), dtype)
    if unit is not None:
        shift = shift / unit
        offset, products, variance = _about(shift, batch, total, squares_only, unit)
    if bool(xp.any((detach(offset) ** 2 > _FAR * variance) & ~constant)):
        shift = xp.astype(widen(shift) + detach(offset), dtype)
        offset, products, variance = _about(shift, batch, total, squares_only, unit)
    center, remainder = two_sum(widen(shift), offset)
    products = zero_out(products, constant)
    if unit is None:
        return center, remainder, products, None
    unit = widen(unit)
    if dtype != unit.dtype:  # What is extreme for float32 is ordinary for float64.
        return center * unit, remainder * unit, rescale(products, unit), None
    return center * unit, remainder * unit, products, unit


def measure(batch: Batch, kind: type[M], *, widest: bool = False) -> M:
    """The moments of ``[x | y]`` in one batch, from products in its own or the `widest` float."""
    if _has_host_view(batch):
        return through_numpy(measure)(batch, kind, widest=widest)
    xp, blocks, weights = namespace(batch.x), batch.blocks, batch.weights
    n, p = batch.x.shape[0], sum(block.shape[1] for block in blocks)
    if kind is Moments and p * p > thresholds.SMALL_TABLE:
        what = Message("The covariance matrix of {p} columns", p=p)
        require_memory(32 * p * p, batch.x, what, Message("Use fewer columns."))
    widest = widest or math.prod(batch.x.shape) <= thresholds.SMALL_TABLE
    total: Any = float(n)
    sampled = None
    lightest = heaviest = weight_unit = 1.0
    with quiet_overflow():
        if weights is not None:
            total = xp.sum(weights) if tracks_gradient(weights) else float(xp.sum(weights))
            if total == math.inf:
                raise InputError("weights", "weights are too large to sum. Divide them by a common factor.")
            lightest, heaviest = float(xp.min(detach(weights))), float(xp.max(detach(weights)))
            if lightest == 0:
                sampled = xp.nonzero(weights > 0)[0]
                n = sampled.shape[0]
            if heaviest > _DOMINANT * float(detach(total)):
                sampled = xp.argmax(detach(weights), keepdims=True)
                widest = True
            if not 1e-3 < heaviest < 1e6:
                weight_unit = 2.0 ** math.floor(math.log2(heaviest))  # Exact, and lets float32 hold them.
                batch = dataclasses.replace(batch, weights=weights / weight_unit)

        dtype = widest_float(batch.x) if widest else xp.result_type(*map(float_dtype, blocks))
        shift = _sample_medians(blocks, sampled, dtype)
        center, remainder, products, unit = _centred(batch, shift, total / weight_unit, kind is not Moments)
        if weights is not None:
            products = products * weight_unit
            if not bool(xp.all(xp.isfinite(diagonal(products)))):
                raise InputError(
                    "weights", "weights are too extreme to sum with x. Divide them by a common factor."
                )
    columns = batch.columns if batch.y is None else None
    weighted = not lightest == heaviest == 1
    return kind(n, total, center, remainder, products, unit, columns, precision_of(batch.x), True, weighted)


def _resolved(batch: Batch, *, widest: bool = False) -> Moments:
    """The moments of a batch: from products in its own precision if they suffice, else with a `corr_root`."""
    if _has_host_view(batch):
        return through_numpy(_resolved)(batch, widest=widest)
    n, p = batch.x.shape
    widest = widest or n <= p
    summary = measure(batch, Moments, widest=widest)
    if summary._is_resolved():
        return summary
    if not widest and summary.precision != precision_of(summary.center):
        summary = measure(batch, Moments, widest=True)
    what = Message("Resolving {p} collinear columns", p=p)
    require_memory(64 * p * min(n, p), batch.x, what, Message("Use fewer columns."))
    batch, plain = map_arrays(detach, (batch, summary))
    sample = Sample.of(batch.x)
    with serial_blas(p, batch.x), quiet_overflow():
        huge = huge_rows(batch, sample, plain) or None
        mean, products = plain._in_units(plain.unit)
        factor = centred_root(batch, mean, products, plain.unit)
        corr_root = factor * reciprocal(root(diagonal(plain.products)))
        noise = storage_noise(batch, sample, plain.magnitude())
    return dataclasses.replace(summary, corr_root=corr_root, noise=noise, huge_rows=huge)


def _extended(total: Moments, batch: Batch) -> Moments:
    """`total` with the rows of `batch`, which need no root while it is resolved. Its own may be left tall."""
    if total.pairs is not None:
        return total._plus(measure(batch, Moments, widest=True))
    if total.corr_root is None:
        part = measure(batch, Moments, widest=total.precision == "float64")
        merged = total._merged(total._aligned(part))
        if merged._stays_resolved(total) or merged._is_resolved():
            return merged
    part = total._aligned(_resolved(batch, widest=True))
    merged = total._merged(part)._with_roots_of(total, part)
    if batch.x.shape[0] == 1 and total.huge_rows is None and merged.huge_rows is not None:
        merged = dataclasses.replace(merged, huge_rows=tuple(batch.positions.tolist()))
    rows, p = merged._root_and_noise()[0].shape
    if rows <= 2 * p:
        return merged
    if merged._is_resolved():
        return dataclasses.replace(merged, corr_root=None, noise=None, huge_rows=None)
    return merged._compressed()


_pairwise = functools.partial(measure_pairs, kind=Moments)
_reduce = functools.partial(reduce_batches, finds_gaps=True, record=ColumnMoments._of_input)


def moments(
    x: Rows[A] | Moments[A], *, weights: Rows[Any] | None = None, missing: Missing = "raise"
) -> Moments[A]:
    r"""The count, means and covariances of the columns of `x`, without a copy. Batches are read once.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows. Of a batch such as ``(features, labels)``, the first item is used.
    weights : array, optional
        How many times each row counts: zero or more, and not necessarily whole. Covariances divide by
        the sum of the weights minus one. With batches, one vector for all rows or one for each batch.
    missing : {"raise", "drop", "pairwise"}
        A NaN is an error, or its row is left out, or each mean, covariance and correlation comes from all
        the rows that have its columns, as with R's ``use="pairwise"``.

    Returns
    -------
    Moments

    Notes
    -----
    With $W = \sum_i w_i$, and $d_i = x_i - c$ for a shift $c$ near the mean,

    $$\bar x = c + \bar d, \qquad S = \sum_i w_i d_i d_i^\top - W \bar d \bar d^\top,$$

    and the covariances are $S / (W - 1)$. It takes $O(np^2)$ time. Pairwise, each pair has its own $W$, means
    and variances. So `corr` is not `cov` over the products of `std`, and neither need be positive definite.

    References
    ----------
    Chan, T. F., Golub, G. H. and LeVeque, R. J. (1983). Algorithms for computing the sample variance:
    analysis and recommendations. *The American Statistician* 37, 242-247.

    Examples
    --------
    >>> import xmsa
    >>> first, second = [[1, 2], [2, 1]], [[3, 5], [6, 4]]
    >>> both = xmsa.moments(first) + xmsa.moments(second)
    >>> both.n, both.mean.tolist()
    (4, [3.0, 3.0])
    >>> both.cov.round(2).tolist()
    [[4.67, 2.33], [2.33, 3.33]]
    """
    total = quiet_moments(x, weights=weights, missing=missing)
    if not isinstance(x, Moments):  # Those have had their warning.
        warn_of_swamping(total.huge_rows)
    return total


def quiet_moments(x: Any, *, weights: Any = None, missing: Missing = "raise") -> Moments:
    """`moments` for a caller that sees to `huge_rows` by itself."""
    if isinstance(x, Moments):
        require_option(missing, "missing", Missing)
        return _as_given(x, weights)
    x = x if is_array(x) else in_pieces(x)
    total = _reduce(
        x, _resolved, Moments._plus, weights=weights, extend=_extended, missing=missing, of_gaps=_pairwise
    )
    if total.pairs is not None:
        total.pairs._require_rows(1, total.columns)
    return total._compressed() if is_batched(x) else total


def add_rows(total: Moments, x: Any) -> Moments:
    """``total + moments(x)``, without the root of a short table unless the sum needs it."""
    if total.corr_root is not None or isinstance(x, Moments) or is_batched(x := in_pieces(x)):
        return total + moments(x)
    total = _extended(total, Batch.of(x))._compressed()
    warn_of_swamping(total.huge_rows)
    return total


def column_moments(x: Any, *, weights: Any = None, missing: Missing = "raise") -> ColumnMoments:
    """`moments` without the cross-products, in O(np) time. A column may still have no values."""
    if isinstance(x, ColumnMoments):
        return _as_given(x, weights)
    summarise, of_gaps = (functools.partial(way, kind=ColumnMoments) for way in (measure, measure_pairs))
    x = x if is_array(x) else in_pieces(x)
    return _reduce(x, summarise, operator.add, weights=weights, missing=missing, of_gaps=of_gaps)


def product_moments(x: Any, *, missing: Listwise = "raise") -> Moments:
    """`moments` from the cross-products alone, for a caller that resolves weak directions by itself."""
    return _reduce(x, functools.partial(measure, kind=Moments), Moments._merged, missing=missing)


def variable_moments(x: Any, *, missing: Missing = "raise") -> Moments:
    """`moments` for a method that users often hand a correlation matrix, with a warning if they seem to."""
    summary = moments(x, missing=missing)
    warn_if_matrix(x, summary)
    return summary


def warn_if_matrix(x: Any, summary: Moments) -> None:
    """Of `x`, whose moments are `summary`."""
    if isinstance(x, Moments) or is_batched(x) or summary.n_dropped or summary.pairs:
        return
    square = summary.n == summary.center.shape[0]
    if square and looks_like_matrix(as_matrix(x.x if isinstance(x, Batch) else x, "x")):
        warn(
            "{argument} looks like a covariance or correlation matrix, but its rows are taken as "
            "observations. To analyse the matrix, pass {option}.",
            argument="x",
            option=Code("Moments.from_matrix(x, n=...)"),
        )


def _as_given(summary: M, weights: Any) -> M:
    if weights is not None:
        raise InputTypeError(
            "weights", "weights cannot be applied to Moments. Pass them to moments() with the rows."
        )
    return summary
