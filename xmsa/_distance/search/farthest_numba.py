"""The largest distance between two clusters of a `Hierarchy`."""

from typing import Any

from ..._runtime.jit import borrowing
from ..._runtime.simd import load_item, store_item


@borrowing
def _widest(boxes: Any, u: int, v: int) -> float:
    """The largest squared distance between two boxes."""
    p = boxes.shape[1] // 2
    square = 0.0
    for k in range(p):
        below = load_item(boxes, 2 * p * u + k) + load_item(boxes, 2 * p * v + p + k)
        above = load_item(boxes, 2 * p * v + k) + load_item(boxes, 2 * p * u + p + k)
        span = min(below, above)
        square += span * span
    return square


@borrowing
def farthest(
    hierarchy: Any, pairs: Any, bounds: Any, height: int, largest: float, enough: float, steps: int
) -> Any:
    """Raise `largest` to the largest squared distance within a stack of `pairs` of nodes, or to `enough`.

    The later node of a pair is split, and the wider half tried first, unless its bound is too low. Stops
    after so many `steps`. Returns the stack's height (0 once done), `largest`, and the steps left.
    """
    _, children, boxes, x, remainder, _, _ = hierarchy
    n, p = x.shape
    while height and steps > 0:
        height -= 1
        u, v = load_item(pairs, 2 * height), load_item(pairs, 2 * height + 1)
        bound = load_item(bounds, height)
        while bound > largest and max(u, v) >= n:
            steps -= 1
            u, v = max(u, v), min(u, v)
            left, right = load_item(children, 2 * (u - n)), load_item(children, 2 * (u - n) + 1)
            to_left, to_right = _widest(boxes, left, v), _widest(boxes, right, v)
            u = left if to_left > to_right else right
            bound = max(to_left, to_right)
            store_item(pairs, 2 * height, left + right - u)
            store_item(pairs, 2 * height + 1, v)
            store_item(bounds, height, min(to_left, to_right))
            height += min(to_left, to_right) > largest
        if bound > largest:
            square = 0.0
            for k in range(p):
                gap = load_item(x, u * p + k) - load_item(x, v * p + k)
                if remainder.shape[0]:
                    gap += load_item(remainder, u * p + k) - load_item(remainder, v * p + k)
                square += gap * gap
            largest = max(largest, square)
            if largest >= enough:
                height = 0
    return height, largest, steps
