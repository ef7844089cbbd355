"""The compiled form of `extent_of`, in one pass.

Without its sign, the bits of a float have the order of its magnitude, with NaN above infinity.
"""

from typing import Any

import numpy as np

from .._runtime.jit import frozen, kernel


@kernel
def _ends(bits: Any, ends: Any) -> None:
    whole = bits.dtype.type
    one, unsigned = whole(1), whole(np.iinfo(bits.dtype).max >> 1)
    least, most = whole(ends[0] - one), ends[1]
    for k in range(bits.size):
        size = whole(bits[k] & unsigned)
        least = min(least, whole(size - one))  # Zero wraps round, and so is never the least.
        most = max(most, size)
    ends[0], ends[1] = least + one, most


def ends(x: np.ndarray) -> np.ndarray:
    """The least magnitude that is not zero, or else infinity, and the greatest."""
    found, whole = np.array([np.inf, 0], x.dtype), f"u{x.itemsize}"
    _ends(frozen(x).reshape(-1).view(whole), found.view(whole))
    return found
