"""Linear maps of rows that keep the differences between close rows."""

from dataclasses import replace

from .._arrays.autograd import detach, tracks_gradient, with_gradient
from .._arrays.columns import column_medians
from .._arrays.double_words import DoubleWord, multiplier, rounded_to, two_product
from .._arrays.floats import digits, largest_along, leading_power, quiet_overflow
from .._arrays.indexing import positions, put, spans, take, where_true
from .._arrays.linalg import matmul, squared_norms
from .._arrays.namespace import namespace
from .._arrays.types import Array
from .._moments.reductions import extremes
from .blocks import block_height, map_rows
from .crowding import crowded_rows
from .duplicates import first_copies, tells_apart
from .prepared import Prepared


def _exact_origin(x: Array) -> Array:
    """An origin that subtracts exactly: 0, or a value of a column that spans under a factor of two."""
    low, high = extremes(x)
    return namespace(x).where((high <= 2 * low) | (2 * high <= low), low, 0.0)


def rounding_error(x: Array) -> Array:
    """The most that rounding the rows of `x` moves the Euclidean distance from each to one near it."""
    xp = namespace(x)
    info = xp.finfo(x.dtype)
    underflow = x.shape[1] * float(info.smallest_normal)
    with quiet_overflow():
        return xp.sqrt(squared_norms(detach(x)) + underflow) * float(info.eps)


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


def transformed(x: Array, remainder: Array, matrix: Array) -> DoubleWord:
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
    """Whether rows that differ do so within the digits that `transformed` keeps."""
    origin, bits = _exact_origin(x), digits(x) + 7

    def coarsen(rows: Array) -> tuple[Array]:
        rows = rows - origin
        return (rounded_to(rows, leading_power(largest_along(rows, 1)), bits),)

    return tells_apart(map_rows(coarsen, x)[0], x)


def _without_crowding(prepared: Prepared) -> Prepared | None:
    """The rounded images of the rows; None if any are too close for that."""
    rounded = with_rounded_images(prepared)
    images, first = detach(rounded.rows), first_copies(detach(prepared.rows), prepared.remainder)
    if crowded_rows(images, float(namespace(images).max(rounded.error)), first).shape[0]:
        return None
    _equalise_copies(first, images)
    return Prepared(images, rounded.measure, rounded.unit)


def with_precise_images(prepared: Prepared) -> Prepared:
    """`prepared` with its measure's transform applied to the rows, unless that would lose a distance."""
    if (rounded := _without_crowding(prepared)) is not None:
        return rounded
    x, measure = detach(prepared.rows), prepared.measure
    if prepared.remainder is None and not _fits_double_words(x):
        return prepared
    high, low = transformed(x, prepared.remainder, detach(measure.transform))
    return Prepared(high, replace(measure, transform=None), prepared.unit, remainder=low)


def with_rounded_images(prepared: Prepared) -> Prepared:
    """`prepared` with its measure's transform applied to the rows, and itself kept for the close pairs."""
    measure, origin = prepared.measure, column_medians(detach(prepared.rows))
    stretch = namespace(origin).sqrt(squared_norms(detach(measure.transform)))

    def images(rows: Array, remainder: Array = None) -> tuple[Array, Array]:
        rows = rows - origin if remainder is None else (rows - origin) + remainder
        return matmul(rows, measure.transform), rounding_error(detach(rows) * stretch)

    parts = [part for part in (prepared.rows, prepared.remainder) if part is not None]
    rows, error = map_rows(images, *parts)
    return Prepared(rows, replace(measure, transform=None), prepared.unit, error=error, precise=prepared.take)
