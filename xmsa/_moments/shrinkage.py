"""Covariances drawn towards a multiple of the identity, by a given intensity or by Ledoit and Wolf's."""

import dataclasses
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, TypeAlias

from .._arrays.core import namespace, widen
from .._arrays.floats import precision_of, quiet_overflow, reciprocal, root, zero_as_one
from .._arrays.linalg import identity, matmul, squared_norms
from .._arrays.types import Array
from .._errors import InputError
from .._input.batches import Batch, reduce_batches
from .._input.dask import is_lazy
from .._input.frames import in_pieces
from .._results.affine import in_tiles
from .floats import diagonal, rescale, zero_out
from .results import ColumnMoments, Moments
from .tables import column_moments, measure

Shrinkage: TypeAlias = float | Literal["ledoit-wolf"]


def checked_shrinkage(value: Any) -> Shrinkage:
    if isinstance(value, str) and value == "ledoit-wolf":
        return "ledoit-wolf"
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return float(value)
    raise InputError("shrinkage", f"shrinkage must be a number from 0 to 1 or 'ledoit-wolf', not {value!r}.")


def _trace(cov: Array) -> Any:
    """That of each matrix, shape (..., 1, 1)."""
    return namespace(cov).sum(diagonal(cov), axis=-1)[..., None, None]


def shrunk(cov: Array, intensity: Any) -> Any:
    """Each matrix of `cov`, drawn towards its mean variance times the identity."""
    p = cov.shape[-1]
    return (1 - intensity) * cov + intensity * _trace(cov) / p * identity(p, cov)


def ledoit_wolf(cov: Array, variation: Array, n: int, p: int) -> Any:
    """The intensity for each matrix of `cov`: its squared sampling error over its distance from the target.

    `variation` is the variance, over the squared mean, of the squared lengths of the `n` centred rows.
    """
    xp = namespace(cov)
    squares = xp.sum((cov / zero_as_one(_trace(cov))) ** 2, axis=(-2, -1))
    error = (1 + variation - squares) / n
    error = xp.where(error > 0, error, 0.0)
    distance = squares - 1 / p
    partial = error < distance
    return xp.where(partial, error / xp.where(partial, distance, 1.0), 1.0)


def shrunk_moments(summary: Moments, intensity: Any, standardize: bool) -> Moments:
    """`summary` with its covariances shrunk, or else the correlations among its columns that vary."""
    if standardize:
        products, unit = zero_out(summary.products, summary.constant), summary.unit
        target = products * identity(products.shape[0], products)
        products = (1 - intensity) * products + intensity * target
    else:
        products, unit = shrunk(zero_out(summary.scatter, summary.constant), intensity), None
    # What shrinking adds to a variance is no rounding noise of the rows, however narrow their dtype.
    exact: dict[str, Any] = {"precision": precision_of(products), "corr_root": None, "noise": None}
    return dataclasses.replace(summary, products=products, unit=unit, huge_rows=None, **exact)


def _column_weights(summary: Moments, standardize: bool) -> Any:
    """What the centred columns are multiplied by, to give the rows a mean squared length of 1."""
    xp, spread = namespace(summary.center), summary.spread(0)
    weights = reciprocal(spread if standardize else xp.max(spread))
    return xp.where(summary.constant, 0.0, weights) * reciprocal(root(xp.sum((spread * weights) ** 2)))


def _intensity(summary: Moments, variation: Array, standardize: bool) -> Any:
    xp, n = namespace(variation), summary.n or 0
    if not standardize:
        return ledoit_wolf(summary.wide_cov, variation, n, summary.center.shape[0])
    return ledoit_wolf(summary.wide_corr, variation, n, max(int(xp.count_nonzero(~summary.constant)), 1))


def intensity_of_rows(
    rows: Array, summary: Moments, standardize: bool, summarise: Callable[[Array], Moments]
) -> Any:
    """`ledoit_wolf` for `rows` in hand, with a gradient. `summarise` gave the `summary` of them."""
    d = (widen(rows) - summary.center - summary.remainder) * _column_weights(summary, standardize)
    lengths = summarise(squared_norms(d)[:, None])
    return _intensity(summary, lengths.spread(0)[0] ** 2, standardize)


def _squares(rows: Array, out: Any, origin: Array, unit: Array, summed: bool) -> Any:
    d = (widen(rows) - origin) / unit
    return squared_norms(d)[:, None] if summed else d * d


def moments_and_intensity(x: Any, standardize: bool) -> tuple[Moments, Any]:
    """The moments of rows that may come only once, and `ledoit_wolf` for them.

    A row's squared distance from the mean is linear in the row and its squares about any origin. So the
    variance of that distance follows from their joint moments, with the first batch's mean as the origin.
    Unless the columns are yet to be scaled, the sum of the squares is enough.
    """
    if isinstance(x, Moments):
        raise InputError(
            "shrinkage", "'ledoit-wolf' needs the rows, but x is Moments. Pass the rows, or a number."
        )
    first: Any = column_moments(x) if is_lazy(x) else None

    def units() -> Any:
        sizes = first.magnitude()
        return zero_as_one(sizes if standardize else namespace(sizes).max(sizes, keepdims=True))

    def summarise(batch: Batch) -> Moments:
        nonlocal first
        first = measure(batch, ColumnMoments) if first is None else first
        with quiet_overflow():
            squares = in_tiles(_squares, batch.x, first.center, units(), not standardize, summed=False)[0]
        return measure(dataclasses.replace(batch, y=squares), Moments, widest=True)

    joint = reduce_batches(in_pieces(x), summarise, Moments._merged)
    xp, summary = namespace(joint.center), joint._at(range(first.center.shape[0]))
    weights = _column_weights(summary, standardize)
    gap = (summary.center - first.center + summary.remainder) * weights
    of_squares = (units() * (weights if standardize else xp.max(weights))) ** 2
    spreads, p = joint._norms(joint.total_weight), gap.shape[0]
    terms = xp.concat([-2 * gap * (weights * spreads[:p]), of_squares * spreads[p:]])
    corr = rescale(joint.products, reciprocal(root(diagonal(joint.products))))
    return summary, _intensity(summary, xp.sum(terms * matmul(corr, terms)), standardize)
