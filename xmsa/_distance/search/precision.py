"""Low-precision copies of rows, and how far a distance between them can be from the true one.

`slack` and `widened` take numbers or arrays, and Numba compiles them too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.columns import column_medians
from ..._arrays.core import namespace
from ..._arrays.types import Array
from ..._runtime import thresholds

# Rows are scaled to about this size, which leaves float32 room both above and below.
_SIZE = 2.0**30
# A scaled distance below this may vanish when squared, by the bits of the float.
_UNDERFLOW = {32: 1e-18, 64: 1e-150}
# A search needs the distance to about the 16th neighbour to be this many times float32's rounding.
_NEIGHBOURS, _CLEARANCE = 16, 256
_PROBES = 256


class ErrorBound(NamedTuple):
    """The error of a distance: at most a share of it, a share of each point's norm, and a constant."""

    relative: float
    point: float
    absolute: float


def slack(error: ErrorBound, norm: Any, divisor: Any) -> Any:
    """The part of the `error` that does not grow with the distance from a point of this `norm`.

    Both points are rounded, and a neighbour's norm is at most the point's own plus the distance.
    """
    return (2 * error.point * norm + error.absolute) / divisor**0.5


def widened(error: ErrorBound, distance: Any, slack: Any) -> Any:
    """The most that a screened distance can be, given the true one; or the reverse. Neither is squared."""
    return (distance + slack) * (1 + 2 * error.relative)


def true_floor(error: ErrorBound, square: Array, slack: Array) -> Array:
    """The least that a true distance can be, given the `square` of the screened one."""
    xp = namespace(square)
    root = xp.sqrt(xp.astype(xp.where(square > 0, square, 0.0), slack.dtype)) * (1 - error.relative) - slack
    return xp.where(root > 0, root, 0.0)


class Quantizer(NamedTuple):
    """Rows are searched as ``(x - centre) * scale``, rounded to `dtype`."""

    centre: Array
    scale: float
    dtype: Any

    def encode(self, x: Array, offsets: Array | None = None) -> Any:
        """The rounded rows of ``x + offsets``."""
        centred = x - self.centre
        if offsets is not None:
            centred += offsets
        centred *= self.scale
        return namespace(x).astype(centred, self.dtype, copy=False)

    def error_bound(self) -> ErrorBound:
        info = namespace(self.centre).finfo(self.dtype)
        eps = float(info.eps)
        # In float64, centring and adding an offset round as much as the final conversion does in float32.
        return ErrorBound((self.centre.shape[0] + 16) * eps, eps * info.bits / 32, _UNDERFLOW[info.bits])


def float32_quantizer(x: Array, offsets: Array | None = None) -> Quantizer:
    """For the rows of ``x + offsets``."""
    xp = namespace(x)
    extent = float(xp.max(x)) - float(xp.min(x))
    if offsets is not None:
        extent += max(float(xp.max(offsets)), -float(xp.min(offsets)))
    exponent = max(math.frexp(extent)[1], -400 if xp.finfo(x.dtype).bits == 64 else -30)
    return Quantizer(column_medians(x), _SIZE / 2.0**exponent, xp.float32)


def resolving_quantizer(x: Any, offsets: Array | None = None) -> Quantizer:
    """For NumPy rows: in float32, unless that cannot tell many of them from their neighbours.

    That happens in tight clusters far apart. The rows of such a cluster are adjacent in the order of any
    projection, so a sample of that order shows them.
    """
    n, p = x.shape
    narrow = float32_quantizer(x, offsets)
    if n <= _NEIGHBOURS:
        return narrow
    order = np.argsort(np.einsum("ij,j->i", x, np.sin(np.arange(1, p + 1))))
    probes = np.arange(0, n - _NEIGHBOURS, 1 + n // _PROBES)
    rows = x[order[probes]]
    gaps = np.linalg.norm(rows - x[order[probes + _NEIGHBOURS]], axis=1)
    rounding = np.finfo(np.float32).eps * np.linalg.norm(rows - narrow.centre, axis=1)
    if np.mean(gaps < _CLEARANCE * (rounding + _UNDERFLOW[32] / narrow.scale)) < thresholds.UNRESOLVED_SHARE:
        return narrow
    # The point of the bounding box nearest to zero makes no value larger, and so loses none of its digits.
    return Quantizer(np.clip(0, x.min(axis=0), x.max(axis=0)), narrow.scale, np.float64)
