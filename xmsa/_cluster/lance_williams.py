"""What sets the linkage methods apart: Lance and Williams's update, in the few forms that it takes."""

from dataclasses import dataclass

from .._arrays.namespace import namespace
from .._arrays.types import Array


@dataclass(frozen=True)
class Rule:
    """The distance from a merged cluster is a blend of its parts' distances, or the `farthest` of them."""

    by_size: bool = True  # Whether the parts are blended by size, rather than equally.
    farthest: bool = False
    shrinks: bool = False  # Whether the distance is the squared one between centroids.
    ward: bool = False  # Whether that is then weighed by the sizes.

    @property
    def reducible(self) -> bool:
        """Whether a merged cluster is never nearer to another than both of its parts were."""
        return self.ward or not self.shrinks

    def shares(self, size_a: Array, size_b: Array) -> tuple[Array, Array]:
        if self.by_size:
            return size_a / (size_a + size_b), size_b / (size_a + size_b)
        half = 0 * size_a + 0.5
        return half, half

    def half(self, size: Array) -> Array:
        """Distances are divided by the sum of two of these: 1, but for Ward's (n + m) / 2nm."""
        return 0.5 / size if self.ward else namespace(size).full_like(size, 0.5)

    def blend(self, from_a: Array, from_b: Array, share_a: Array, share_b: Array) -> Array:
        if self.farthest:
            return namespace(from_a).maximum(from_a, from_b)
        return share_a * from_a + share_b * from_b


#: Single linkage is a spanning tree, and needs no rule.
RULES = {
    "complete": Rule(farthest=True),
    "average": Rule(),
    "weighted": Rule(by_size=False),
    "ward": Rule(shrinks=True, ward=True),
    "centroid": Rule(shrinks=True),
    "median": Rule(by_size=False, shrinks=True),
}
