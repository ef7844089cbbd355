"""The cosine and correlation distances: half the squared distance between unit vectors.

Unlike 1 - cos, that stays accurate near 0.
"""

from dataclasses import dataclass
from typing import Any

from .._arrays.autograd import with_gradient
from .._arrays.core import detach, namespace, to_host, tracks_gradient, widen, widest_float
from .._arrays.double_words import DoubleWord, divide, multiply, rounded_to, subtract
from .._arrays.floats import digits, largest_along, leading_power, two_sum
from .._arrays.indexing import filled, put, take, where_true
from .._arrays.linalg import squared_norms
from .._arrays.types import Array
from .._errors import InputError
from .._messages import Code, Listed, Message
from .blocks import block_height, equal_spans, map_rows
from .close_pairs import crowded_rows
from .duplicates import first_copies
from .measures import Measure, Summand
from .prepared import Observations, Prepared

_HALF_SQUARE = Measure(Summand.SQUARE, divisor=2.0)
_UNDEFINED = {
    "cosine": "The cosine distance is undefined: row {row} of {argument} is all zeros. "
    "Drop it, or change the metric.",
    "correlation": "The correlation distance is undefined: row {row} of {argument} is constant. "
    "Drop it, or change the metric.",
}
_UNDEFINED_FOR_SEVERAL = {
    "cosine": "The cosine distance is undefined: rows {rows} of {argument} are all zeros. "
    "{remedy}, or change the metric.",
    "correlation": "The correlation distance is undefined: rows {rows} of {argument} are constant. "
    "{remedy}, or change the metric.",
}


def coarse_and_fine(x: DoubleWord) -> tuple[Array, Array]:
    """Values up to about 1 as a part whose sums and squares are exact, and the rest."""
    coarse = rounded_to(x.high, 1.0, digits(x.high) // 2 - 1)
    return coarse, (x.high - coarse) + x.low


@dataclass(frozen=True, eq=False)
class _Directions:
    """How rows become unit vectors. Dividing by the largest value first makes parallel rows equal."""

    weights: Array | None
    #: For a correlation, the column that is subtracted before the mean is: that with the most weight.
    base: slice | None

    def rounded(self, rows: Array) -> tuple[Array, Array]:
        """The unit vectors in the widest float, and a mask of the rows that have none."""
        xp, w = namespace(rows), self.weights
        x = widen(rows)
        size = largest_along(x, 1)
        if self.base is not None:
            x = x / leading_power(size)
            x = x - detach(x[:, self.base])
            size = largest_along(x, 1)
        rounding = 0.0 if self.base is None else 4 * float(xp.finfo(rows.dtype).eps)
        x = x / size
        if self.base is not None:
            x = x - (xp.mean(x, axis=1) if w is None else xp.sum(x * w, axis=1) / xp.sum(w))[:, None]
        if w is not None:
            x = x * xp.sqrt(w)
            x = x / largest_along(x, 1)
        return x / xp.sqrt(squared_norms(x))[:, None], size[:, 0] <= rounding

    def _centred(self, x: DoubleWord) -> DoubleWord:
        xp, w = namespace(x.high), detach(self.weights)
        parts = coarse_and_fine(x if w is None else multiply(x, w))
        total = DoubleWord(*two_sum(*(xp.sum(part, axis=1, keepdims=True) for part in parts)))
        count = filled((), x.high.shape[1], x.high) if w is None else xp.sum(w)
        return subtract(x, divide(total, count))

    def precise(self, rows: Array) -> DoubleWord:
        """The unit vectors with twice the digits, and without a gradient."""
        xp, rows = namespace(rows), widen(detach(rows))
        x = DoubleWord(rows / leading_power(largest_along(rows, 1)))
        if self.base is not None:
            x = DoubleWord(*two_sum(x.high, -x.high[:, self.base]))
        x = divide(x, largest_along(x.high, 1))
        if self.base is not None:
            x = self._centred(x)
        if self.weights is not None:
            x = multiply(x, xp.sqrt(detach(self.weights)))
            x = divide(x, largest_along(x.high, 1))
        x = divide(x, xp.sqrt(squared_norms(x.high))[:, None])
        # The length was rounded, so a step of Newton's method follows.
        coarse, fine = coarse_and_fine(x)
        excess = (squared_norms(coarse) - 1) + xp.sum((coarse + x.high) * fine, axis=1)
        return DoubleWord(*two_sum(x.high, x.low - x.high * (excess[:, None] / 2)))


def _undefined(metric: str, places: list[tuple[str, int]]) -> InputError:
    """The error for the first argument that has rows with no direction, with all of them."""
    argument = places[0][0]
    rows = Listed(row for table, row in places if table == argument)
    if len(rows) == 1:
        return InputError(argument, _UNDEFINED[metric], row=rows[0], rows=rows)
    remedy = Message("Drop them with {code}", code=Code(f"numpy.delete({argument}, error.rows, axis=0)"))
    return InputError(argument, _UNDEFINED_FOR_SEVERAL[metric], row=rows[0], rows=rows, remedy=remedy)


def angular(metric: str, data: Observations, *, w: Any = None) -> Prepared:
    xp, (x, w) = namespace(data.x), data.weighted(w, relative=True)
    heaviest = 0 if w is None else int(xp.argmax(w))
    directions = _Directions(w, slice(heaviest, heaviest + 1) if metric == "correlation" else None)
    dtype = widest_float(x) if data.precise else x.dtype

    def rounded(rows: Array) -> tuple[Array, Array]:
        vectors, undefined = directions.rounded(rows)
        return xp.astype(vectors, dtype, copy=False), undefined

    vectors, undefined = map_rows(rounded, x)
    if (undefined := where_true(undefined)).shape[0]:
        raise _undefined(metric, [data.locate(i) for i in to_host(undefined).tolist()])

    def precise(index: Array) -> Prepared:
        rows = take(x, index)
        high, low = map_rows(directions.precise, detach(rows))
        if tracks_gradient(x, w):
            high = with_gradient(high, directions.rounded(rows)[0])
        return Prepared(high, _HALF_SQUARE, remainder=low)

    eps = float(xp.finfo(dtype).eps)
    if not data.precise:
        return Prepared(vectors, _HALF_SQUARE, error=filled(x.shape[0], eps, x), precise=precise)
    if x.dtype != dtype and w is None:  # The widest float has over twice the digits already.
        return Prepared(vectors, _HALF_SQUARE)
    vectors = detach(vectors)
    crowded = crowded_rows(vectors, eps, first_copies(detach(x)))
    if crowded.shape[0] == 0:
        return Prepared(vectors, _HALF_SQUARE)
    remainder = xp.zeros_like(vectors)
    for piece in equal_spans(crowded.shape[0], block_height(x)):
        high, low = directions.precise(take(x, crowded[piece]))
        put(vectors, crowded[piece], high)
        put(remainder, crowded[piece], low)
    return Prepared(vectors, _HALF_SQUARE, remainder=remainder)
