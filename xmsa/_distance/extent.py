"""How small and how large the values in a table are."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays.autograd import detach
from .._arrays.indexing import spans
from .._arrays.namespace import is_tensor, namespace, on_cpu
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_items


class Extent(NamedTuple):
    """Bounds on the magnitudes of the values that are not zero."""

    smallest: float
    largest: float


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
