"""Where to put the origin, and which float to use, so that rounded copies of rows still tell them apart."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.columns import column_medians
from ..._arrays.namespace import namespace
from ..._arrays.types import Array

# Rows are scaled to about this size, which leaves float32 room both above and below.
_SIZE = 2.0**30
#: A scaled distance below this may vanish when squared, by the bits of the float.
UNDERFLOW = {32: 1e-18, 64: 1e-150}
# A search needs the distance to about the 16th neighbour to be this many times float32's rounding.
_NEIGHBOURS, _CLEARANCE = 16, 256


class Frame(NamedTuple):
    """Rows are searched as ``(x - centre) * scale``, rounded to `dtype`."""

    centre: Array
    scale: float
    dtype: Any

    def place(self, x: Array, offsets: Array = None) -> Array:
        """The rows of ``x + offsets`` in this frame."""
        centred = x - self.centre
        if offsets is not None:
            centred += offsets
        centred *= self.scale
        return namespace(x).astype(centred, self.dtype, copy=False)


def frame_of(x: Array, offsets: Array = None) -> Frame:
    """A frame in float32 for the rows of ``x + offsets``."""
    xp = namespace(x)
    extent = float(xp.max(x)) - float(xp.min(x))
    if offsets is not None:
        extent += max(float(xp.max(offsets)), -float(xp.min(offsets)))
    exponent = max(math.frexp(extent)[1], -400 if xp.finfo(x.dtype).bits == 64 else -30)
    return Frame(column_medians(x), _SIZE / 2.0**exponent, xp.float32)


def resolving_frame(x: np.ndarray, offsets: Array = None) -> Frame:
    """`frame_of`, but in float64 if float32 would blur many rows into their neighbours.

    That happens in tight clusters far apart. The rows of such a cluster are adjacent in the order of any
    projection, so a sample of that order shows them.
    """
    (n, p), frame = x.shape, frame_of(x, offsets)
    if n <= _NEIGHBOURS:
        return frame
    order = np.argsort(np.einsum("ij,j->i", x, np.sin(np.arange(1, p + 1))))
    probes = np.arange(0, n - _NEIGHBOURS, 1 + n // 256)
    rows, others = x[order[probes]], x[order[probes + _NEIGHBOURS]]
    rounding = np.finfo(np.float32).eps * np.linalg.norm(rows - frame.centre, axis=1)
    blurred = np.linalg.norm(rows - others, axis=1) < _CLEARANCE * (rounding + UNDERFLOW[32] / frame.scale)
    if np.mean(blurred) < 0.01:
        return frame
    # The point of the bounding box nearest to zero makes no value larger, and so loses none of its digits.
    return Frame(np.clip(0, x.min(axis=0), x.max(axis=0)), frame.scale, np.float64)
