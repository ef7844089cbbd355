"""The cosine and correlation distances: half the squared distance between unit vectors.

Unlike 1 - cos, that stays accurate near 0.
"""

from dataclasses import dataclass
from typing import Any

from .._backend import Array, detach, namespace, squared_norms, tracks_gradient, widen, widest_float
from .._backend.compensated import two_sum
from .._backend.double_words import (
    DoubleWord,
    digits,
    divide,
    multiply,
    rounded_to,
    subtract,
)
from .._backend.gradients import with_gradient
from .._backend.indexing import filled, take, where_true
from .._backend.magnitudes import largest_along, leading_power
from .._backend.pairwise import Formula, Term
from .blocks import map_rows
from .prepared import Prepared, Sample

_HALF_SQUARE = Formula(Term.SQUARE, divisor=2.0)


def _coarse_and_fine(x: DoubleWord) -> tuple[Array, Array]:
    """Values up to about 1 as a part whose sums and squares are exact, and the rest."""
    coarse = rounded_to(x.high, 1.0, digits(x.high) // 2 - 1)
    return coarse, (x.high - coarse) + x.low


@dataclass(frozen=True, eq=False)
class _Directions:
    """How rows become unit vectors. Dividing by the largest value first makes parallel rows equal."""

    weights: Array
    #: For a correlation, the column that is subtracted before the mean is: that with the most weight.
    base: slice | None

    def clearance(self, x: Array) -> tuple[Array]:
        """A number for each row that is positive if the row has a unit vector."""
        size = largest_along(x, 1)[:, 0]
        if self.base is None:
            return (size,)
        rounding = 4 * namespace(x).finfo(x.dtype).eps * leading_power(size)
        return (largest_along(x - x[:, self.base], 1)[:, 0] - rounding,)

    def rounded(self, x: Array) -> Array:
        """The unit vectors in the widest float."""
        xp, w, x = namespace(x), self.weights, widen(x)
        if self.base is not None:
            x = x / leading_power(largest_along(x, 1))
            x = x - detach(x[:, self.base])
        x = x / largest_along(x, 1)
        if self.base is not None:
            x = x - (xp.mean(x, axis=1) if w is None else xp.sum(x * w, axis=1) / xp.sum(w))[:, None]
        if w is not None:
            x = x * xp.sqrt(w)
            x = x / largest_along(x, 1)
        return x / xp.sqrt(squared_norms(x))[:, None]

    def _centred(self, x: DoubleWord) -> DoubleWord:
        xp, w = namespace(x.high), detach(self.weights)
        parts = _coarse_and_fine(x if w is None else multiply(x, w))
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
        coarse, fine = _coarse_and_fine(x)
        excess = (squared_norms(coarse) - 1) + xp.sum((coarse + x.high) * fine, axis=1)
        return DoubleWord(*two_sum(x.high, x.low - x.high * (excess[:, None] / 2)))


def angular(sample: Sample, w: Any, metric: str) -> Prepared:
    xp, (x, w) = namespace(sample.x), sample.weighted(w, relative=True)
    heaviest = 0 if w is None else int(xp.argmax(w))
    directions = _Directions(w, slice(heaviest, heaviest + 1) if metric == "correlation" else None)
    (clearance,) = map_rows(directions.clearance, detach(x))
    if float(xp.min(clearance)) <= 0:
        row = sample.row(where_true(clearance <= 0)[0])
        cause = "is constant" if metric == "correlation" else "is all zeros"
        raise ValueError(f"The {metric} distance is undefined: {row} {cause}. Drop it, or change the metric.")

    def rounded(x: Array, dtype: Any) -> Array:
        return map_rows(lambda rows: (xp.astype(directions.rounded(rows), dtype, copy=False),), x)[0]

    def precise(x: Array) -> Prepared:
        widest = widest_float(x)
        if x.dtype != widest and w is None:  # The widest float has over twice the digits already.
            return Prepared(rounded(x, widest), _HALF_SQUARE)
        high, low = map_rows(directions.precise, detach(x))
        if tracks_gradient(x, w):
            high = with_gradient(high, rounded(x, widest))
        return Prepared(high, _HALF_SQUARE, remainder=low)

    if sample.precise:
        return precise(x)
    blur = filled(x.shape[0], float(xp.finfo(x.dtype).eps), x)
    return Prepared(rounded(x, x.dtype), _HALF_SQUARE, blur=blur, precise=lambda rows: precise(take(x, rows)))
