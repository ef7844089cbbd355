"""The formula of each distance, as portable array code."""

from dataclasses import dataclass, replace
from enum import IntEnum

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


_NORMS = Summand.SQUARE, Summand.ABSOLUTE, Summand.LARGEST, Summand.POWER


@dataclass(frozen=True, eq=False)
class Measure:
    """A distance between prepared rows: the weighted sum, its square `root` if asked, over `divisor`.

    If there is a `transform`, each difference is first multiplied by that matrix.
    """

    summand: Summand
    weights: Array | None = None
    power: float = 2.0
    root: bool = False
    divisor: float = 1.0
    transform: Array | None = None

    @property
    def plain(self) -> bool:
        """Whether this is the unweighted Euclidean distance, or its square."""
        return self.summand == Summand.SQUARE and self.weights is None and self.transform is None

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
        if self.summand == Summand.POWER:
            return self.power >= 1
        return self.summand != Summand.BRAY_CURTIS

    def with_weights(self, weights: Array | None) -> "Measure":
        return self if weights is self.weights else replace(self, weights=weights)

    def finish(self, total: Array) -> Array:
        """The distances, from the sums over the columns."""
        if self.root:
            total = root(total) if tracks_gradient(total) else namespace(total).sqrt(total)
        return total if self.divisor == 1 else total / self.divisor

    def __call__(self, a: Array, b: Array) -> Array:
        """The portable definition. `a` and `b` broadcast, and have the variables along their first axis."""
        xp, difference = namespace(a), a - b
        if self.transform is not None:
            images = matmul(self.transform.T, xp.reshape(difference, (difference.shape[0], -1)))
            difference = xp.reshape(images, difference.shape)

        def total(terms: Array) -> Array:
            if self.weights is not None:
                terms = terms * xp.reshape(self.weights, (-1,) + (1,) * (terms.ndim - 1))
            return xp.sum(terms, axis=0)

        if self.summand == Summand.SQUARE:
            return self.finish(total(difference * difference))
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
        return self.finish(value)


def _power(x: Array, exponent: float) -> Array:
    """``x ** exponent``, with a zero gradient at zero."""
    if not tracks_gradient(x):
        return x**exponent
    return namespace(x).where(x > 0, zero_as_one(x) ** exponent, 0.0)
