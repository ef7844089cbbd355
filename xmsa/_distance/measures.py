"""The formula of each distance, as portable array code."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from .._arrays.core import detach, namespace, tracks_gradient
from .._arrays.floats import root, zero_as_one
from .._arrays.linalg import matmul
from .._arrays.types import Array


class Summand(IntEnum):
    """What a distance adds up over the columns of two rows a and b."""

    SQUARE = 0  # (a - b)²
    ABSOLUTE = 1  # |a - b|
    LARGEST = 2  # |a - b|, with the maximum in place of the sum
    POWER = 3  # |a - b|^power, with that root of the sum
    CANBERRA = 4  # |a - b| / (|a| + |b|)
    BRAY_CURTIS = 5  # |a - b|, over the sum of |a + b|
    UNEQUAL = 6  # 1 where a and b differ
    JACCARD = 7  # |a - b|, over the sum of max(a, b)
    CAPPED = 8  # |a - b|, or 1 if that is less
    DIVERGENCE = 9  # a log(a / m) + b log(b / m), where m is their mean
    # These count the columns in each cell of the 2 x 2 table of two rows of 0 and 1.
    DICE = 10
    ROGERS_TANIMOTO = 11
    RUSSELL_RAO = 12
    SOKAL_SNEATH = 13
    YULE = 14


_NORMS = Summand.SQUARE, Summand.ABSOLUTE, Summand.LARGEST, Summand.POWER

#: The state of a value, beside 0 for a gap. Two rows are compared on a column if their states add up to more
#: than `COMPARED`: so not where either has a gap, or both have the "no" of an asymmetric binary column.
ABSENT, PRESENT, COMPARED = 1.0, 2.0, 2.5


def quotient_of_counts(summand: int, both: Any, first: Any, second: Any, neither: Any) -> tuple[Any, Any]:
    """The numerator and denominator of a boolean distance, from where each row is true. Numba runs it too."""
    unequal = first + second
    if summand == Summand.DICE.value:
        return unequal, unequal + both * 2.0
    if summand == Summand.ROGERS_TANIMOTO.value:
        return unequal * 2.0, unequal * 2.0 + both + neither
    if summand == Summand.RUSSELL_RAO.value:
        return unequal + neither, unequal + neither + both
    if summand == Summand.SOKAL_SNEATH.value:
        return unequal * 2.0, unequal * 2.0 + both
    return first * second * 2.0, first * second + both * neither


@dataclass(frozen=True, eq=False)
class Measure:
    """A distance between prepared rows: the weighted sum, its square `root` if asked, over `divisor`.

    If there is a `transform`, each difference is first multiplied by that matrix.

    If there are `shares`, one for each column, the values in a row are followed by their states. Two rows are
    then compared on some columns only, and a sum over those is scaled up by their part of all the shares.
    For `DIVERGENCE`, the values are followed by what rounding took from them.
    """

    summand: Summand
    weights: Array | None = None
    power: float = 2.0
    root: bool = False
    divisor: float = 1.0
    transform: Array | None = None
    shares: Array | None = None

    @property
    def has_suffix(self) -> bool:
        """Whether only the first half of a row is its values."""
        return self.shares is not None or self.summand == Summand.DIVERGENCE

    @property
    def counts(self) -> bool:
        """Whether the distance is a `quotient_of_counts`."""
        return self.summand >= Summand.DICE

    @property
    def sums_squares(self) -> bool:
        """Whether this is a Euclidean distance, or its square."""
        return self.summand == Summand.SQUARE and self.shares is None

    @property
    def plain(self) -> bool:
        """Whether this is the unweighted Euclidean distance, or its square."""
        return self.sums_squares and self.weights is None and self.transform is None

    @property
    def squared(self) -> bool:
        """Whether this is the square of a distance."""
        return self.summand == Summand.SQUARE and not self.root

    @property
    def degree(self) -> int:
        """Multiplying the rows by c multiplies their distances by c to this power."""
        if self.squared:
            return 2
        return 1 if self.summand in _NORMS else 0

    @property
    def obeys_triangle_inequality(self) -> bool:
        """Whether the distance does, or its square root if it is `squared`."""
        if self.shares is not None:
            return False
        if self.summand == Summand.POWER:
            return self.power >= 1
        return self.summand not in (Summand.BRAY_CURTIS, Summand.DICE, Summand.YULE)

    @property
    def separates(self) -> bool:
        """Whether a row is always nearer to its copy than to any row that differs."""
        return self.shares is None and self.summand not in (Summand.RUSSELL_RAO, Summand.YULE)

    def kernel_saving(self, columns: int) -> float:
        """About the nanoseconds that a kernel saves on a pair of rows. Products leave little to save."""
        if self.sums_squares or (self.counts and self.shares is None):
            return 2.3
        if self.summand in (Summand.POWER, Summand.DIVERGENCE):
            return 4 * columns
        return 2 * columns if self.summand == Summand.CAPPED or self.shares is not None else columns

    def with_weights(self, weights: Array | None) -> "Measure":
        return self if weights is self.weights else replace(self, weights=weights)

    def finish(self, total: Array) -> Array:
        """The distances, from the sums over the columns."""
        if self.root:
            total = root(total) if tracks_gradient(total) else namespace(total).sqrt(total)
        return total if self.divisor == 1 else total / self.divisor

    def from_counts(self, *counts: Array) -> Array:
        part, whole = quotient_of_counts(self.summand, *counts)
        return self.finish(part / zero_as_one(whole))

    def __call__(self, a: Array, b: Array) -> Array:
        """The portable definition. `a` and `b` broadcast, and have the variables along their first axis."""
        xp, half = namespace(a), a.shape[0] // 2

        def weighted_sum(terms: Array, weights: Array | None) -> Array:
            if weights is not None:
                terms = terms * xp.reshape(weights, (-1,) + (1,) * (terms.ndim - 1))
            return xp.sum(terms, axis=0)

        def total(terms: Array) -> Array:
            found = weighted_sum(terms, self.weights)
            return found if share is None else found / share

        compared: Any = 1.0
        share = None
        if self.shares is not None:
            compared = xp.astype(a[half:, ...] + b[half:, ...] > COMPARED, a.dtype)
            share = zero_as_one(weighted_sum(compared, self.shares)) / xp.sum(self.shares)
            a, b = a[:half, ...] * compared, b[:half, ...] * compared
        if self.counts:
            return self.from_counts(*(total(u * v) for v in (b, compared - b) for u in (a, compared - a)))
        difference = a - b
        if self.transform is not None:
            images = matmul(self.transform.T, xp.reshape(difference, (difference.shape[0], -1)))
            difference = xp.reshape(images, difference.shape)
        if self.summand == Summand.SQUARE:
            return self.finish(total(difference * difference))
        if self.summand == Summand.DIVERGENCE:
            difference = difference[:half, ...] + difference[half:, ...]
        gap = xp.abs(difference)
        match self.summand:
            case Summand.ABSOLUTE:
                value = total(gap)
            case Summand.LARGEST:
                value = xp.max(gap, axis=0)
            case Summand.POWER:
                # Powers of the gaps themselves would overflow or vanish long before the distance does.
                largest = detach(xp.max(gap, axis=0))
                value = largest * _power(
                    total(_power(gap / zero_as_one(largest), self.power)), 1 / self.power
                )
            case Summand.CANBERRA:
                value = total(gap / zero_as_one(xp.abs(a) + xp.abs(b)))
            case Summand.BRAY_CURTIS:
                value = total(gap) / zero_as_one(total(xp.abs(a + b)))
            case Summand.UNEQUAL:
                value = total(xp.where(gap > 0, 1.0, gap))
            case Summand.JACCARD:
                value = total(gap) / zero_as_one(total(xp.maximum(a, b)))
            case Summand.CAPPED:
                value = total(xp.where(gap < 1, gap, 1.0))
            case Summand.DIVERGENCE:
                value = total(_divergence(gap, xp.minimum(a[:half, ...], b[:half, ...])))
        return self.finish(value)


def _divergence(gap: Array, smaller: Array) -> Array:
    """``a log(a / m) + b log(b / m)``, in a form that does not cancel where a and b are close."""
    xp = namespace(gap)
    r = gap / zero_as_one(gap + 2 * smaller)
    below_one = 1 - float(xp.finfo(gap.dtype).eps)
    return gap * xp.log1p(r) + smaller * xp.log1p(-below_one * (r * r))


def _power(x: Array, exponent: float) -> Array:
    """``x ** exponent``, with a zero gradient at zero."""
    if not tracks_gradient(x):
        return x**exponent
    return namespace(x).where(x > 0, zero_as_one(x) ** exponent, 0.0)
