"""The moments of a whole table, resolved down to the rounding of its values."""

import dataclasses
import operator
from typing import Any

from .._arrays.autograd import detach, root
from .._arrays.columns import deviations
from .._arrays.floats import precision_of, quiet_overflow, reciprocal
from .._arrays.indexing import spans
from .._arrays.linalg import r_factor
from .._arrays.namespace import namespace
from .._arrays.types import Array
from .._errors import warn
from .._input.batches import Batch, is_batched, reduce_batches
from .._input.checks import as_matrix
from .._input.frames import in_pieces
from .._input.host import through_numpy
from .._runtime.memory import require_memory
from .._runtime.threads import serial_blas
from .._runtime.tiles import tile_items
from .floats import diagonal
from .gram_roots import refined_gram_root
from .matrices import looks_like_matrix
from .measure import M, measure
from .resolution import Sample, storage_noise, warn_of_huge_rows
from .results import Moments
from .variances import ColumnMoments


def _corr_root(batch: Batch, summary: Moments) -> Array:
    """The `corr_root` of a batch, given its moments in the widest float. Neither has a gradient."""
    xp, (n, p) = namespace(batch.x), batch.x.shape
    require_memory(64 * p * min(n, p), batch.x, f"Resolving {p} collinear columns", "Use fewer columns.")
    mean = summary._in_units(summary.unit)[0]

    def centred(rows: slice) -> Array:
        z = deviations(batch.x[rows, :], mean.center, summary.unit)
        z -= mean.remainder
        if batch.weights is not None:
            z *= xp.sqrt(batch.weights[rows])[:, None]
        return z

    if n <= 2 * p:
        factor = r_factor(centred(slice(0, n)))
    else:
        tiles = spans(n, max(512, tile_items(batch.x) // p))
        factor = refined_gram_root(summary.products, map(centred, tiles))
    return factor * reciprocal(root(diagonal(summary.products)))


def _resolved(batch: Batch, *, wide: bool = False) -> Moments:
    """The moments of a batch: from products in its own precision if they suffice, else with a `corr_root`."""

    def compute(batch: Batch) -> Moments:
        n, p = batch.x.shape
        widened = wide or n <= p
        summary = measure(batch, Moments, wide=widened)
        if summary._is_resolved():
            return summary
        if not widened and summary.precision != precision_of(summary.center):
            summary = measure(batch, Moments, wide=True)
        plain = summary._map_arrays(detach)
        rows = dataclasses.replace(batch, **{name: detach(a) for name, a in batch.arrays.items()})
        sample = Sample.of(rows.x)
        warn_of_huge_rows(rows, sample, plain)
        with serial_blas(p, rows.x), quiet_overflow():
            corr_root, noise = _corr_root(rows, plain), storage_noise(rows, sample, plain.magnitude())
        return dataclasses.replace(summary, corr_root=corr_root, noise=noise)

    return through_numpy(compute)(batch)


def _extended(total: Moments, batch: Batch) -> Moments:
    """`total` with the rows of `batch`, which need no root while it is resolved. Its own may be left tall."""
    if total.corr_root is None:
        part = measure(batch, Moments, wide=total.precision == "float64")
        merged = total._merged(total._aligned(part))
        if merged._stays_resolved(total) or merged._is_resolved():
            return merged
    part = total._aligned(_resolved(batch, wide=True))
    merged = total._merged(part)._with_roots_of(total, part)
    rows, p = merged.corr_root.shape
    if rows <= 2 * p:
        return merged
    if merged._is_resolved():
        return dataclasses.replace(merged, corr_root=None, noise=None)
    return merged._compressed()


def moments(x: Any, *, weights: Any = None) -> Moments:
    """The count, means and covariances of the columns of `x`, without a copy. Batches are read once.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows. Of a batch such as ``(features, labels)``, the first item is used.
    weights : array, optional
        How many times each row counts: zero or more, and not necessarily whole. Covariances divide by
        the sum of the weights minus one. With batches, one vector for all rows or one for each batch.

    Returns
    -------
    Moments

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
    if isinstance(x, Moments):
        return _as_given(x, weights)
    x = in_pieces(x)
    total = reduce_batches(x, _resolved, operator.add, weights=weights, extend=_extended)
    return total._compressed() if is_batched(x) else total


def add_rows(total: Moments, x: Any) -> Moments:
    """``total + moments(x)``, without the root of a short table unless the sum needs it."""
    if total.corr_root is not None or isinstance(x, Moments) or is_batched(x := in_pieces(x)):
        return total + moments(x)
    return _extended(total, Batch.of(x))._compressed()


def column_moments(x: Any, *, weights: Any = None) -> ColumnMoments:
    """`moments` without the cross-products, in O(np) time."""
    if isinstance(x, ColumnMoments):
        return _as_given(x, weights)
    return reduce_batches(
        in_pieces(x), lambda batch: measure(batch, ColumnMoments), operator.add, weights=weights
    )


def product_moments(x: Array) -> Moments:
    """`moments` from the cross-products alone, for a caller that resolves weak directions by itself."""
    return measure(Batch.of(x), Moments)


def variable_moments(x: Any) -> Moments:
    """`moments` for a method that users often hand a correlation matrix, with a warning if they seem to."""
    summary = moments(x)
    table = not (isinstance(x, Moments) or is_batched(x))
    if table and summary.n == summary.center.shape[0] and looks_like_matrix(as_matrix(x, "x")):
        warn(
            "x looks like a covariance or correlation matrix, but its rows are taken as observations. "
            "To analyse the matrix, pass Moments.from_matrix(x, n=...)."
        )
    return summary


def _as_given(summary: M, weights: Any) -> M:
    if weights is not None:
        raise TypeError("weights cannot be applied to Moments. Pass them to moments() with the rows.")
    return summary
