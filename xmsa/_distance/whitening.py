"""The Mahalanobis distance: the length of each difference once it is whitened."""

import math
from dataclasses import replace
from typing import Any

from .._backend import (
    Array,
    as_like,
    detach,
    matmul,
    name_of,
    namespace,
    require_finite,
    to_host,
    widen,
)
from .._backend.double_words import DoubleWord
from .._backend.indexing import pick, positions, take, where_true
from .._backend.magnitudes import largest_along, largest_magnitude, leading_power
from .._backend.pairwise import Formula, Term
from .._moments import column_moments, moments
from .prepared import Prepared, Sample
from .ranges import in_column_units
from .transforms import median_row, transformed, with_precise_images, with_rounded_images

#: Each round of `_decorrelated` gains half the digits of a float, so this many cross its whole range.
_ROUNDS = 100


def _square_root(VI: Any, sample: Sample) -> Array:
    """A matrix W for which W W' is `VI`."""
    xp, p = namespace(sample.x), sample.x.shape[1]
    VI = as_like(VI, "VI", sample.x)
    if tuple(VI.shape) != (p, p):
        raise ValueError(f"VI must be the {p} x {p} inverse covariance, but has shape {tuple(VI.shape)}.")
    require_finite(VI, "VI")
    allowance, VI = 16 * p * float(xp.finfo(VI.dtype).eps), widen(VI)
    scale = xp.sqrt(xp.abs(xp.linalg.diagonal(detach(VI))))
    scale = xp.where(scale > 0, scale, 1.0)
    balanced = (VI / 2 + VI.T / 2) / scale / scale[:, None]
    values, vectors = xp.linalg.eigh(balanced)
    if (lowest := float(detach(values)[0])) < -allowance:
        raise ValueError("VI has a negative eigenvalue, so it gives no distance. Pass an inverse covariance.")
    rounding = 16 * p * float(xp.finfo(VI.dtype).eps)
    if lowest > rounding:  # Cholesky's factor has a gradient even at equal eigenvalues.
        return xp.linalg.cholesky(balanced) * scale[:, None]
    roots = xp.where(values > rounding, xp.sqrt(xp.where(values > rounding, values, 1.0)), 0.0)
    return vectors * roots * scale[:, None]


def _typical_gaps(x: Array) -> tuple[Array, Array]:
    """A row in the midst of `x`, and each column's lower quartile of the gaps from it that are not zero."""
    xp, (n, p) = namespace(x), x.shape
    distances = largest_along((x - median_row(x)) / largest_along(x, 0), 1)
    origin = x[int(xp.argmin(distances)), :]
    gaps = xp.sort(xp.abs(x - origin), axis=0)
    zeros = xp.sum(xp.astype(gaps == 0, positions(p, x).dtype), axis=0)
    return origin, pick(gaps.T, zeros + (n - zeros) // 4)


def _spans_all_directions(x: Array, origin: Array, units: Array, eps: float, rounding: float) -> bool:
    """Whether the directions from `origin` to the rows have full rank, above `rounding`.

    Unlike the covariance, they are not swamped by a huge row, or by the gaps between tight clusters.
    """
    xp, gaps = namespace(x), (x - origin) / units
    # The rounding errors of the rows, `eps` of their size, must not pass for a direction.
    noise = 16 * eps / math.sqrt(rounding) * largest_along((xp.abs(x) + xp.abs(origin)) / units, 1)
    directions = gaps / leading_power(xp.maximum(largest_along(gaps, 1), noise))
    products = matmul(directions.T, directions)
    if not bool(xp.all(xp.isfinite(products))):
        return False
    values = xp.linalg.eigvalsh(products)
    return float(values[0]) > rounding * float(values[-1])


def _centred(x: DoubleWord) -> Array:
    return (x.high - median_row(x.high)) + x.low


def _decorrelated(x: Array) -> DoubleWord | None:
    """A linear image of `x` with a well-conditioned covariance; None if there is none.

    Mahalanobis distances are the same in any such image. Each round whitens as far as rounding allows.
    """
    xp, eps = namespace(x), float(namespace(x).finfo(x.dtype).eps)
    rows = DoubleWord(x, xp.zeros_like(x))
    for _ in range(_ROUNDS):
        centred = detach(_centred(rows))
        centred /= largest_magnitude(centred)
        centred -= xp.mean(centred, axis=0)
        values, vectors = xp.linalg.eigh(matmul(centred.T, centred))
        if float(values[0]) > eps**0.25 * float(values[-1]):
            return rows
        floor = xp.maximum(values[0], 16 * eps * values[-1])
        rows = transformed(*rows, vectors * xp.sqrt(floor / xp.maximum(values, floor)))
    return None


def _estimated(sample: Sample) -> tuple[Array, Array, Array]:
    """The rows, their remainders or None, and a matrix W for which W W' is their inverse covariance."""
    xp, n = namespace(sample.x), sample.x.shape[0]
    varying = where_true(~column_moments(detach(sample.x)).constant)
    if n <= (p := varying.shape[0] or sample.x.shape[1]):
        raise ValueError(f"The covariance of {p} columns in {n} rows is singular. Add rows, or pass VI.")
    if varying.shape[0] == 0:
        raise ValueError("The covariance is singular: every column is constant. Pass VI.")
    x = sample.x if p == sample.x.shape[1] else take(sample.x, varying, axis=1)
    summary, remainder = moments(widen(x)), None
    values, vectors = xp.linalg.eigh(detach(summary.wide_corr))
    eps, wide_eps = (float(xp.finfo(a.dtype).eps) for a in (x, values))
    if (lowest := float(values[0])) <= wide_eps**0.25:
        x, units, full_rank = widen(x), summary.spread(), True
        if lowest <= (rounding := p * max(16 * wide_eps, (16 * eps) ** 2)):
            origin, units = _typical_gaps(detach(x))
            full_rank = _spans_all_directions(detach(x), origin, units, eps, rounding)
        if not full_rank or (rows := _decorrelated(x / leading_power(units))) is None:
            involved = to_host(varying[xp.abs(vectors[:, 0]) > 1e-3])[:9].tolist()
            names = ", ".join(name_of(j, sample.columns) for j in involved)
            raise ValueError(
                f"The covariance is singular: column(s) {names} are collinear. "
                "Drop the redundant columns, or pass VI."
            )
        x, remainder = rows
        summary = moments(_centred(rows))
    return x, remainder, xp.linalg.inv(xp.linalg.cholesky(summary.wide_corr)).T / summary.spread()[:, None]


def mahalanobis(sample: Sample, *, VI: Any = None) -> Prepared:
    xp = namespace(sample.x)
    x, remainder, W = _estimated(sample) if VI is None else (sample.x, None, _square_root(VI, sample))
    # In these units of the columns the transform is balanced, and lengthens no difference.
    size = largest_along(W, 1)[:, 0]
    units = xp.where(size > 0, leading_power(0.5 / x.shape[1] / size), math.inf)
    transform = W * xp.where(size > 0, units, 0.0)[:, None]
    prepared = in_column_units(x, units, Formula(Term.SQUARE, root=True, transform=transform), W.dtype)
    if remainder is not None:
        prepared = replace(prepared, remainder=remainder / units / prepared.unit)
    return with_precise_images(prepared) if sample.precise else with_rounded_images(prepared)
