"""How large the values in an array are."""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Array, detach, is_tensor, namespace, on_cpu, power_of_two, to_host
from .columns import tile_items
from .tiling import parallel_map, spans


class Extent(NamedTuple):
    """Bounds on the magnitudes of the values that are not zero."""

    smallest: float
    largest: float


def largest_magnitude(x: Array) -> float:
    """The largest absolute value: NaN or infinity if `x` holds one."""
    xp, x = namespace(x), detach(x)
    return float(xp.maximum(xp.max(x), -xp.min(x)))


def extent_of(x: Array) -> Extent:
    """The extent of `x`. Its `largest` is NaN or infinity if `x` holds one."""
    xp, x = namespace(x), detach(x)

    def ends(rows: slice) -> list[Array]:
        sizes = xp.abs(x[rows, ...])
        # A CPU saves a slow pass if there is no zero. A GPU would have to wait to learn that.
        if not (on_cpu(x) and bool((smallest := xp.min(sizes)) > 0)):
            smallest = xp.min(xp.where(sizes > 0, sizes, math.inf))
        return [smallest, xp.max(sizes)]

    blocks = spans(x.shape[0], tile_items(x) // math.prod(x.shape[1:]))
    found = xp.stack([end for both in parallel_map(ends, blocks, x) for end in both])
    # Inside torch.func, a tensor has no memory to share with NumPy.
    found = np.array(found.tolist()) if is_tensor(found) else to_host(found)
    return Extent(float(found[::2].min()), float(found[1::2].max()))


def largest_along(x: Array, axis: int) -> Array:
    """The largest magnitude in each column (0) or row (1), in a shape that broadcasts, without a gradient."""
    xp = namespace(x)
    return xp.max(xp.abs(detach(x)), axis=axis, keepdims=True)


def leading_power(size: Array) -> Array:
    """A power of two near each `size`, and with a finite inverse. Dividing by it is exact."""
    xp, size = namespace(size), detach(size)
    smallest = float(xp.finfo(size.dtype).smallest_normal)
    size = xp.where(size < smallest, smallest, xp.where(size > 1 / smallest, 1 / smallest, size))
    return power_of_two(xp.floor(xp.log2(size)))
