"""The range of a table's values, and units in which no distance overflows or vanishes on its way."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import detach, is_tensor, namespace, on_cpu, to_host
from .._arrays.double_words import rounded_to
from .._arrays.indexing import spans
from .._arrays.types import Array
from .._errors import InputError
from .._input.host import host_view
from .._runtime import thresholds
from .._runtime.kernels import load_numba
from .._runtime.threads import parallel_map
from .._runtime.tiles import row_tiles
from .blocks import map_rows
from .duplicates import tells_apart


class Extent(NamedTuple):
    """Bounds on the magnitudes of the values that are not zero."""

    smallest: float
    largest: float


def extent_of(x: Array) -> Extent:
    """The extent of `x`. Its `largest` is NaN or infinity if `x` holds one."""
    x = detach(x)
    if is_tensor(x) and (view := host_view(x)) is not None:
        x = view
    xp = namespace(x)
    entries = math.prod(x.shape)
    suits = entries > thresholds.SMALL_TABLE and x.dtype in (xp.float32, xp.float64)
    if suits and (cpu := load_numba(__name__, x, operations=entries / 2)):
        pieces = spans(x.shape[0], thresholds.LONGEST_EXTENT // math.prod(x.shape[1:]))
        least, most = np.array(parallel_map(lambda rows: cpu.ends(x[rows]), pieces, x)).T
        return Extent(float(least.min()), float(most.max()))

    def ends(rows: slice) -> list[Array]:
        sizes = xp.abs(x[rows, ...])
        # A CPU saves a slow pass if there is no zero. A GPU would have to wait to learn that.
        if not (on_cpu(x) and bool((smallest := xp.min(sizes)) > 0)):
            smallest = xp.min(xp.where(sizes > 0, sizes, math.inf))
        return [smallest, xp.max(sizes)]

    found = xp.stack([end for both in parallel_map(ends, row_tiles(x), x) for end in both])
    found = to_host(found)
    return Extent(float(found[::2].min()), float(found[1::2].max()))


def unit_below(largest: float, ceiling: float, info: Any) -> float:
    """The power of two that, as a divisor, brings `largest` just below `ceiling`."""
    exponent = math.frexp(largest)[1] - math.frexp(ceiling)[1] + 1
    return max(math.ldexp(1.0, exponent), float(info.smallest_normal))


def plain_unit(largest: float, info: Any) -> float:
    """1, unless the squares of values up to `largest` could leave the range."""
    if largest == 0 or float(info.max) ** -0.1 < largest < float(info.max) ** 0.25:
        return 1.0
    return unit_below(largest, 2.0**20, info)


def unit_for_sums(largest: float, info: Any) -> float:
    """A unit that shrinks values no more than their sums need."""
    return max(min(plain_unit(largest, info), 1.0), unit_below(largest, float(info.max) ** 0.9, info))


def unit_for_squares(largest: float, count: int, info: Any) -> float:
    """The smallest unit in which a sum of `count` squared differences stays finite."""
    return unit_below(largest, math.sqrt(float(info.max) / count) / 32, info)


def keeps_squares(x: Array, smallest: float, unit: float, info: Any) -> bool:
    """Whether, in this `unit`, any two rows that differ do so by enough to be squared."""
    xp, x = namespace(x), detach(x)
    least = math.sqrt(float(info.smallest_normal))
    fine = least / float(info.eps)  # Above this, even neighbouring floats differ by `least`.
    if smallest / unit >= fine:
        return True

    def coarsen(rows: Array) -> tuple[Array]:
        rows = rows / unit
        return (xp.where(xp.abs(rows) < fine, rounded_to(rows, least, 0), rows),)

    return tells_apart(map_rows(coarsen, x)[0], x)


def too_wide() -> InputError:
    return InputError(
        "x",
        "{argument} has huge values beside differences so small that no float can hold the squares of both. "
        "Drop the huge values, or use a metric and a method that square no distances.",
    )
