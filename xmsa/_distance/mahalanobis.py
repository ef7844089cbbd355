"""The Mahalanobis distance: the Euclidean distance between whitened rows.

First a whitening matrix is found, from the given inverse covariance or from the rows. Then it is applied to
the rows, in a way that keeps the differences between close ones.
"""

import math
from dataclasses import replace
from typing import Any

from .._arrays.autograd import with_gradient
from .._arrays.columns import column_medians
from .._arrays.core import detach, namespace, to_host, tracks_gradient, widen, widest_float
from .._arrays.double_words import DoubleWord, multiplier, rounded_to, two_product
from .._arrays.floats import digits, largest_along, largest_magnitude, leading_power, root, zero_as_one
from .._arrays.indexing import pick, positions, put, spans, take, where_true
from .._arrays.linalg import matmul, squared_norms
from .._arrays.types import Array
from .._errors import InputError
from .._input.checks import as_like, require_finite
from .._input.names import name_of
from .._messages import Code, Listed
from .._moments.reductions import extremes
from .._moments.results import Moments
from .._moments.tables import column_moments, product_moments
from .blocks import block_height, map_rows
from .close_pairs import crowded_rows, rounding_error
from .duplicates import first_copies, tells_apart
from .measures import Measure, Summand
from .prepared import Observations, Prepared, in_column_units

#: Each round of `_decorrelated` gains half the digits of a float, so this many cross its whole range.
_ROUNDS = 100


def _square_root(VI: Any, data: Observations) -> Array:
    """A matrix W for which W W' is `VI`."""
    xp, p = namespace(data.x), data.x.shape[1]
    VI = as_like(VI, "VI", data.x)
    if tuple(VI.shape) != (p, p):
        raise InputError(
            "VI", f"VI must be the {p} x {p} inverse covariance, but has shape {tuple(VI.shape)}."
        )
    require_finite(VI, "VI")
    allowance = 16 * p * float(xp.finfo(VI.dtype).eps)
    VI = widen(VI)
    scale = zero_as_one(xp.sqrt(xp.abs(xp.linalg.diagonal(detach(VI)))))
    balanced = (VI / 2 + VI.T / 2) / scale / scale[:, None]
    values, vectors = xp.linalg.eigh(balanced)
    if (lowest := float(detach(values)[0])) < -allowance:
        raise InputError(
            "VI", "VI has a negative eigenvalue, so it gives no distance. Pass an inverse covariance."
        )
    rounding = 16 * p * float(xp.finfo(VI.dtype).eps)
    if lowest > rounding:  # Cholesky's factor has a gradient even at equal eigenvalues.
        return xp.linalg.cholesky(balanced) * scale[:, None]
    return vectors * root(xp.where(values > rounding, values, 0.0)) * scale[:, None]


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


def _centred(x: DoubleWord, sample: slice) -> Array:
    centred = x.high[sample, :] - column_medians(detach(x.high[sample, :]))
    centred += x.low[sample, :]
    return centred


def _principal_axes(x: DoubleWord, sample: slice) -> tuple[Array, Array]:
    """The eigenvalues, up to a factor, and the eigenvectors of the covariance."""
    xp, centred = namespace(x.high), detach(_centred(x, sample))
    centred /= largest_magnitude(centred)
    centred -= xp.mean(centred, axis=0)
    return xp.linalg.eigh(matmul(centred.T, centred))


def _decorrelated(x: Array, units: Array, sample: slice) -> DoubleWord | None:
    """A linear image of `x` whose `sample` has a well-conditioned covariance; None if there is none.

    Mahalanobis distances are the same in any such image. Each round whitens as far as rounding allows.
    """
    xp, eps = namespace(x), float(namespace(x).finfo(units.dtype).eps)
    rows = DoubleWord(*map_rows(lambda part: (widen(part) / units, xp.zeros_like(widen(part))), x))
    for _ in range(_ROUNDS):
        values, vectors = _principal_axes(rows, sample)
        if float(values[0]) > _well_conditioned(values) * float(values[-1]):
            return rows
        floor = xp.maximum(values[0], 16 * eps * values[-1])
        rows = _transformed(*rows, vectors * xp.sqrt(floor / xp.maximum(values, floor)))
    return None


def _estimated(data: Observations) -> tuple[Array, Array | None, Array]:
    """The rows, their remainders or None, and a matrix W for which W W' is their inverse covariance."""
    xp, sample = namespace(data.x), data.sample
    n = sample.stop - sample.start
    varying = where_true(~column_moments(data.x[sample, :]).constant)
    if n <= (p := varying.shape[0] or data.x.shape[1]):
        template = "The covariance of {p} columns in {n} rows is singular. Add rows, or pass {option}."
        raise InputError("x", template, p=p, n=n, option=Code("VI"))
    if varying.shape[0] == 0:
        raise InputError(
            "x", "The covariance is singular: every column is constant. Pass {option}.", option=Code("VI")
        )
    x = data.x if p == data.x.shape[1] else take(data.x, varying, axis=1)
    summary = product_moments(widen(x[sample, :]))
    values, vectors = xp.linalg.eigh(detach(summary.wide_corr))
    lowest, weakest = float(values[0]), vectors[:, 0]
    units = detach(summary.spread())
    eps = float(xp.finfo(x.dtype).eps)
    # Far from the origin, the rounding of the values alone gives every direction this much variance.
    noise = float(xp.sum((weakest * eps * detach(summary.magnitude()) / units) ** 2))
    full_rank = lowest > max(_rounding(x), min(0.01, noise))
    if full_rank and lowest > _well_conditioned(values):
        return x, None, _whitening(summary)
    if not full_rank:
        origin, units = _typical_gaps(widen(detach(x[sample, :])))
        full_rank = _spans_all_directions(detach(x[sample, :]), origin, units)
    if full_rank and (rows := _decorrelated(x, leading_power(units), sample)) is not None:
        return *rows, _whitening(product_moments(_centred(rows, sample)))
    involved = Listed(name_of(j, data.columns) for j in to_host(varying[xp.abs(weakest) > 1e-3]))
    template = "The covariance is singular: column(s) {columns} are collinear. Drop some, or pass {option}."
    raise InputError("x", template, columns=involved, option=Code("VI"))


def _exact_origin(x: Array) -> Array:
    """An origin that subtracts exactly: 0, or a value of a column that spans under a factor of two."""
    low, high = extremes(x)
    return namespace(x).where((high <= 2 * low) | (2 * high <= low), low, 0.0)


def _equalise_copies(first: Array | None, *images: Array) -> None:
    """Give each row the image of its `first` copy, because a product may round equal rows differently."""
    if first is None:
        return
    copies = where_true(first != positions(first.shape[0], first))
    for piece in spans(copies.shape[0], block_height(images[0])):
        for image in images:
            put(image, copies[piece], take(image, first[copies[piece]]))


def scaled(x: Array, factors: Array) -> DoubleWord:
    """The columns of `x` times their `factors`, exactly, up to a shift."""
    origin = _exact_origin(x)
    return DoubleWord(*map_rows(lambda rows: two_product(rows - origin, factors), x))


def _transformed(x: Array, remainder: Array | None, matrix: Array) -> DoubleWord:
    """``(x + remainder) @ matrix`` with twice the digits, up to a shift. The matrix has no gradient."""
    rows, product = detach(x), multiplier(matrix)
    if remainder is None:
        origin = _exact_origin(rows)
        high, low = map_rows(lambda high: product(DoubleWord(high - origin)), rows)
    else:
        high, low = map_rows(lambda *parts: product(DoubleWord(*parts)), rows, remainder)
    _equalise_copies(first_copies(rows, remainder), high, low)
    return DoubleWord(with_gradient(high, matmul(x, matrix)) if tracks_gradient(x) else high, low)


def _fits_double_words(x: Array) -> bool:
    """Whether rows that differ do so within the digits that `_transformed` keeps."""
    origin = _exact_origin(x)

    def coarsen(rows: Array) -> tuple[Array]:
        rows = rows - origin
        return (rounded_to(rows, leading_power(largest_along(rows, 1)), digits(x) + 7),)

    return tells_apart(map_rows(coarsen, x)[0], x)


def mahalanobis(data: Observations, *, VI: Any = None) -> Prepared:
    """The whitened rows, or else the rows with a measure that whitens each difference."""
    xp = namespace(data.x)
    x, remainder, W = _estimated(data) if VI is None else (data.x, None, _square_root(VI, data))
    # In these units of the columns the transform is balanced, and lengthens no difference.
    size = largest_along(W, 1)[:, 0]
    units = xp.where(size > 0, leading_power(0.5 / x.shape[1] / size), math.inf)
    transform = W * xp.where(size > 0, units, 0.0)[:, None]
    prepared = in_column_units(x, units, Measure(Summand.SQUARE, root=True, transform=transform), W.dtype)
    if remainder is not None:
        remainder /= units * prepared.unit
    return (_whitened_precisely if data.precise else _whitened)(
        replace(prepared, remainder=remainder), transform
    )


def _whitened(prepared: Prepared, transform: Array) -> Prepared:
    """The rounded images of the rows under their measure's `transform`. `prepared` serves the close pairs."""
    origin = column_medians(detach(prepared.rows))
    stretch = namespace(origin).sqrt(squared_norms(detach(transform)))

    def images(rows: Array, remainder: Array | None = None) -> tuple[Array, Array]:
        rows = rows - origin if remainder is None else (rows - origin) + remainder
        return matmul(rows, transform), rounding_error(detach(rows) * stretch)

    parts = [part for part in (prepared.rows, prepared.remainder) if part is not None]
    rows, error = map_rows(images, *parts)
    return Prepared(
        rows, replace(prepared.measure, transform=None), prepared.unit, error=error, precise=prepared.take
    )


def _whitened_precisely(prepared: Prepared, transform: Array) -> Prepared:
    """The images, with as many digits as they need; `prepared` itself if double words have too few."""
    x, rounded = detach(prepared.rows), _whitened(prepared, transform)
    images, measure = detach(rounded.rows), rounded.measure
    first = first_copies(x, prepared.remainder)
    if crowded_rows(images, float(namespace(x).max(rounded.error)), first).shape[0] == 0:
        _equalise_copies(first, images)
        return Prepared(images, measure, prepared.unit)
    del rounded, images  # They are as large as the table.
    if prepared.remainder is None and not _fits_double_words(x):
        return prepared
    high, low = _transformed(x, prepared.remainder, detach(transform))
    return Prepared(high, measure, prepared.unit, remainder=low)
