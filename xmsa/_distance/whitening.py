"""The Mahalanobis distance: the length of each difference once it is whitened."""

import math
from dataclasses import replace
from typing import Any

from .._arrays.autograd import detach
from .._arrays.columns import column_medians
from .._arrays.double_words import DoubleWord
from .._arrays.floats import largest_along, largest_magnitude, leading_power
from .._arrays.indexing import pick, positions, take, where_true
from .._arrays.linalg import matmul
from .._arrays.namespace import namespace, widen, widest_float
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._input.checks import as_like, require_finite
from .._input.names import name_of
from .._moments.results import Moments
from .._moments.tables import column_moments, product_moments
from .blocks import map_rows
from .measures import Measure, Summand
from .prepared import Observations, Prepared
from .ranges import in_column_units
from .transforms import transformed, with_precise_images, with_rounded_images

#: Each round of `_decorrelated` gains half the digits of a float, so this many cross its whole range.
_ROUNDS = 100


def _square_root(VI: Any, data: Observations) -> Array:
    """A matrix W for which W W' is `VI`."""
    xp, p = namespace(data.x), data.x.shape[1]
    VI = as_like(VI, "VI", data.x)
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


def _whitening(summary: Moments) -> Array:
    """A matrix W for which W W' is the inverse covariance."""
    linalg = namespace(summary.center).linalg
    return linalg.inv(linalg.cholesky(summary.wide_corr)).T / summary.spread()[:, None]


def _rounding(x: Array) -> float:
    """Up to this, an eigenvalue of the correlations of `x` may be rounding alone."""
    eps, wide_eps = (float(namespace(x).finfo(dtype).eps) for dtype in (x.dtype, widest_float(x)))
    return x.shape[1] * max(16 * wide_eps, (16 * eps) ** 2)


def _well_conditioned(like: Array) -> float:
    """Above this ratio of its eigenvalues, inverting a covariance costs under a quarter of the digits."""
    return float(namespace(like).finfo(like.dtype).eps) ** 0.25


def _typical_gaps(x: Array) -> tuple[Array, Array]:
    """A row in the midst of `x`, and each column's lower quartile of the gaps from it that are not zero."""
    xp, (n, p) = namespace(x), x.shape
    distances = largest_along((x - column_medians(x)) / largest_along(x, 0), 1)
    origin = x[int(xp.argmin(distances)), :]
    gaps = xp.sort(xp.abs(x - origin), axis=0)
    zeros = xp.sum(xp.astype(gaps == 0, positions(p, x).dtype), axis=0)
    return origin, pick(gaps.T, zeros + (n - zeros) // 4)


def _spans_all_directions(x: Array, origin: Array, units: Array) -> bool:
    """Whether the directions from `origin` to the rows have full rank.

    Unlike the covariance, they are not swamped by a huge row, or by the gaps between tight clusters.
    """
    xp, eps, rounding = namespace(x), float(namespace(x).finfo(x.dtype).eps), _rounding(x)

    def normalised(rows: Array) -> tuple[Array]:
        rows = widen(rows)
        gaps = (rows - origin) / units
        # The rounding errors of the rows, `eps` of their size, must not pass for a direction.
        noise = 16 * eps / math.sqrt(rounding) * largest_along((xp.abs(rows) + xp.abs(origin)) / units, 1)
        return (gaps / leading_power(xp.maximum(largest_along(gaps, 1), noise)),)

    (directions,) = map_rows(normalised, x)
    products = matmul(directions.T, directions)
    if not bool(xp.all(xp.isfinite(products))):
        return False
    values = xp.linalg.eigvalsh(products)
    return float(values[0]) > rounding * max(float(values[-1]), x.shape[0] / 1024)


def _centred(x: DoubleWord) -> Array:
    centred = x.high - column_medians(detach(x.high))
    centred += x.low
    return centred


def _principal_axes(x: DoubleWord) -> tuple[Array, Array]:
    """The eigenvalues, up to a factor, and the eigenvectors of the covariance."""
    xp, centred = namespace(x.high), detach(_centred(x))
    centred /= largest_magnitude(centred)
    centred -= xp.mean(centred, axis=0)
    values, vectors = xp.linalg.eigh(matmul(centred.T, centred))
    return values, vectors


def _decorrelated(x: Array, units: Array) -> DoubleWord | None:
    """A linear image of `x` with a well-conditioned covariance; None if there is none.

    Mahalanobis distances are the same in any such image. Each round whitens as far as rounding allows.
    """
    xp, eps = namespace(x), float(namespace(x).finfo(units.dtype).eps)
    rows = DoubleWord(*map_rows(lambda part: (widen(part) / units, xp.zeros_like(widen(part))), x))
    for _ in range(_ROUNDS):
        values, vectors = _principal_axes(rows)
        if float(values[0]) > _well_conditioned(values) * float(values[-1]):
            return rows
        floor = xp.maximum(values[0], 16 * eps * values[-1])
        rows = transformed(*rows, vectors * xp.sqrt(floor / xp.maximum(values, floor)))
    return None


def _estimated(data: Observations) -> tuple[Array, Array, Array]:
    """The rows, their remainders or None, and a matrix W for which W W' is their inverse covariance."""
    xp, n = namespace(data.x), data.x.shape[0]
    varying = where_true(~column_moments(data.x).constant)
    if n <= (p := varying.shape[0] or data.x.shape[1]):
        raise ValueError(f"The covariance of {p} columns in {n} rows is singular. Add rows, or pass VI.")
    if varying.shape[0] == 0:
        raise ValueError("The covariance is singular: every column is constant. Pass VI.")
    x = data.x if p == data.x.shape[1] else take(data.x, varying, axis=1)
    summary = product_moments(widen(x))
    values, vectors = xp.linalg.eigh(detach(summary.wide_corr))
    lowest, weakest, units = float(values[0]), vectors[:, 0], detach(summary.spread())

    eps = float(xp.finfo(x.dtype).eps)
    # Far from the origin, the rounding of the values alone gives every direction this much variance.
    noise = float(xp.sum((weakest * eps * detach(summary.magnitude()) / units) ** 2))
    full_rank = lowest > max(_rounding(x), min(0.01, noise))
    if full_rank and lowest > _well_conditioned(values):
        return x, None, _whitening(summary)
    if not full_rank:
        origin, units = _typical_gaps(widen(detach(x)))
        full_rank = _spans_all_directions(detach(x), origin, units)
    if full_rank and (rows := _decorrelated(x, leading_power(units))) is not None:
        return *rows, _whitening(product_moments(_centred(rows)))
    involved = to_host(varying[xp.abs(weakest) > 1e-3])[:9].tolist()
    names = ", ".join(repr(name_of(j, data.columns)) for j in involved)
    raise ValueError(
        f"The covariance is singular: column(s) {names} are collinear. Drop the redundant ones, or pass VI."
    )


def _by_differences(data: Observations, VI: Any) -> Prepared:
    """The rows, with a measure that whitens each pair's difference."""
    xp = namespace(data.x)
    x, remainder, W = _estimated(data) if VI is None else (data.x, None, _square_root(VI, data))
    # In these units of the columns the transform is balanced, and lengthens no difference.
    size = largest_along(W, 1)[:, 0]
    units = xp.where(size > 0, leading_power(0.5 / x.shape[1] / size), math.inf)
    transform = W * xp.where(size > 0, units, 0.0)[:, None]
    prepared = in_column_units(x, units, Measure(Summand.SQUARE, root=True, transform=transform), W.dtype)
    if remainder is not None:
        remainder /= units * prepared.unit
    return replace(prepared, remainder=remainder)


def mahalanobis(data: Observations, *, VI: Any = None) -> Prepared:
    prepared = _by_differences(data, VI)
    return with_precise_images(prepared) if data.precise else with_rounded_images(prepared)
