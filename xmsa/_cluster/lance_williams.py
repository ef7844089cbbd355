"""What sets the linkage methods apart: Lance and Williams's update, in the few forms that it takes.

The functions take numbers or arrays, and Numba compiles them too. Ward's distances are kept as the squared
distances between centroids, and divided by the sum of two `divisor`s when they are compared.
"""

from typing import Any, Literal, NamedTuple

from .._arrays.core import namespace

Method = Literal["single", "complete", "average", "weighted", "ward", "centroid", "median"]


class Rule(NamedTuple):
    """How the distance from a merged cluster follows from those of its parts."""

    nearest: bool = False  # The smaller of the two. Such a tree is a spanning tree, and needs no update.
    farthest: bool = False  # The larger of the two. If neither, their mean.
    by_size: bool = True  # Whether that mean is weighted by size.
    geometric: bool = False  # Whether the distance is the squared one between centroids.
    ward: bool = False  # Whether that is then multiplied by 2nm / (n + m).
    reducible: bool = True  # Whether a merged cluster is never nearer to another than both parts were.


RULES: dict[Method, Rule] = {
    "single": Rule(nearest=True),
    "complete": Rule(farthest=True),
    "average": Rule(),
    "weighted": Rule(by_size=False),
    "ward": Rule(geometric=True, ward=True),
    "centroid": Rule(geometric=True, reducible=False),
    "median": Rule(by_size=False, geometric=True, reducible=False),
}


def larger(a: Any, b: Any) -> Any:
    return namespace(a).maximum(a, b)


def shares(rule: Rule, size_a: Any, size_b: Any) -> tuple[Any, Any]:
    """The weights of two clusters in their union."""
    if rule.by_size:
        return size_a / (size_a + size_b), size_b / (size_a + size_b)
    equal = 0 * size_a + 0.5
    return equal, equal


def divisor(rule: Rule, size: Any) -> Any:
    """A cluster's part of what distances are divided by: of 1, or of Ward's (n + m) / 2nm."""
    return 0.5 / size if rule.ward else 0 * size + 0.5


def combined(rule: Rule, of_a: Any, of_b: Any, share_a: Any, share_b: Any) -> Any:
    """The larger of two values, or their weighted mean."""
    return larger(of_a, of_b) if rule.farthest else share_a * of_a + share_b * of_b


def updated(rule: Rule, to_a: Any, to_b: Any, share_a: Any, share_b: Any, a_to_b: Any) -> Any:
    """The distance to the union of a and b."""
    distance = combined(rule, to_a, to_b, share_a, share_b)
    return distance - share_a * share_b * a_to_b if rule.geometric else distance


def pooled_spread(of_a: Any, of_b: Any, share_a: Any, share_b: Any, squared_gap: Any) -> Any:
    """The mean squared distance of a union's rows from its centroid: the law of total variance."""
    return share_a * of_a + share_b * of_b + share_a * share_b * squared_gap
