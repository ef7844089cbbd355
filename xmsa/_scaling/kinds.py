"""What counts as good in each column: large, small, near a value or inside an interval."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.core import from_host, is_array, namespace, to_host, widen
from .._arrays.types import Array
from .._errors import InputError
from .._input.checks import require_no_gradient
from .._input.names import column_positions, name_of
from .._input.types import Names


def per_column(values: Any, name: str, width: int, columns: Names | None) -> list[Any]:
    """One entry for each column, from one for all, a sequence, or a mapping (None where it is silent)."""
    require_no_gradient(values, name)
    if is_array(values):
        values = to_host(values).tolist()
    if hasattr(values, "items"):
        given = dict(values.items())
        places = dict(zip(column_positions(list(given), columns, width, name), given.values(), strict=True))
        return [places.get(j) for j in range(width)]
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values] * width
    entries = list(values)
    if len(entries) != width:
        raise InputError(name, f"{name} has {len(entries)} entries for {width} column(s). Give one for each.")
    return entries


def _ideal(kind: Any, column: str | int) -> tuple[float, float]:
    if kind is None or (isinstance(kind, str) and kind in ("max", "min")):
        return (-math.inf, -math.inf) if kind == "min" else (math.inf, math.inf)
    require_no_gradient(kind, "kinds")
    kind = to_host(kind).tolist() if is_array(kind) else kind
    ends = tuple(kind) if isinstance(kind, list | tuple) else (kind, kind)
    if len(ends) != 2 or not all(isinstance(end, Real) and not isinstance(end, bool) for end in ends):
        template = (
            "{argument} has the unknown kind {kind!r} for column {column!r}. Use 'max', 'min', a number "
            "(the best value) or a pair (the best interval)."
        )
        raise InputError("kinds", template, kind=kind, column=column)
    low, high = float(ends[0]), float(ends[1])
    if not (low <= high and low < math.inf and high > -math.inf):
        template = "{argument} has {kind!r} for column {column!r}. Give a finite value, or low <= high."
        raise InputError("kinds", template, kind=kind, column=column)
    return low, high


def ideals(kinds: Any, width: int, columns: Names | None) -> np.ndarray:
    """The ends of each column's best interval, shape (2, width): both +inf for "max", both -inf for "min"."""
    entries = per_column(kinds, "kinds", width, columns)
    return np.array([_ideal(kind, name_of(j, columns)) for j, kind in enumerate(entries)]).T


def is_monotone(ideal: np.ndarray) -> np.ndarray:
    """The mask of the "max" and "min" columns."""
    return np.isinf(ideal[0]) & (ideal[0] == ideal[1])


def merit(x: Array, ideal: Array) -> Array:
    """`x` for "max" columns, `-x` for "min" columns, and else minus the distance from the best interval."""
    xp = namespace(x)
    low, high = ideal[0, ...], ideal[1, ...]
    rising, falling = low == xp.inf, high == -xp.inf
    # In the widest float, so that a best value which float32 cannot hold is not rounded.
    wide = widen(x)
    nearest = xp.where(rising | falling, 0.0, xp.minimum(xp.maximum(wide, low), high))
    gap = wide - nearest
    return xp.astype(xp.where(rising, gap, xp.where(falling, -gap, -xp.abs(gap))), x.dtype, copy=False)


def orient(x: Array, kinds: Any, columns: Names | None = None) -> Array:
    """The float matrix `x` with larger meaning better in every column; `x` itself if that is so already.

    `kinds` is one kind for all, a sequence by position, or a mapping by name whose default is "max".
    NaN and infinity stay non-finite.
    """
    if kinds is None:
        return x
    ideal = ideals(kinds, x.shape[1], columns)
    if is_monotone(ideal).all():
        return x * from_host(np.sign(ideal[0]), x, x.dtype)
    return merit(x, from_host(ideal, x))
