"""Finding equal rows."""

import functools

import numpy as np

from .._arrays.core import from_host, namespace
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import positions, put, spans, take, where_true
from .._arrays.types import Array, Mask
from .blocks import block_height, map_rows


def _run_starts(values: Array) -> Mask:
    xp = namespace(values)
    return xp.concat([xp.ones_like(values[:1], dtype=xp.bool), values[1:] != values[:-1]])


def _fingerprints(x: Array, factors: Array) -> tuple[Array]:
    """A mix of each row, by element-wise steps alone: a sum or product may round equal rows differently."""
    mixed = x * factors
    left_over = namespace(x).zeros_like(mixed[:, 0])
    while (width := mixed.shape[1]) > 1:
        if width % 2:
            left_over = left_over + mixed[:, width - 1]
        mixed = mixed[:, : width // 2] + mixed[:, width // 2 : width // 2 * 2]
    return (mixed[:, 0] + left_over,)


def _telling_column(x: Array, i: Array, j: Array) -> Array | None:
    """A column in which some of the rows `i` differ from their partners `j`; None if they are all equal."""
    xp = namespace(x)
    for piece in spans(i.shape[0], block_height(x)):
        differs = xp.any(take(x, i[piece]) != take(x, j[piece]), axis=0)
        if bool(xp.any(differs)):
            return x[:, int(xp.argmax(xp.astype(differs, xp.int8)))]
    return None


def first_copies(x: Array, remainder: Array | None = None) -> Array | None:
    """For each row of `x`, the first row that equals it, and has the same `remainder`; None if all differ."""
    xp, (n, p) = namespace(x), x.shape
    if n == 1:
        return None
    middle = xp.sort(x[:, p // 2], stable=False)
    with quiet_overflow():
        if float(xp.min(middle[1:] - middle[:-1])) > 0:
            return None
    # The factors sum to less than 1, so no fingerprint overflows.
    factors = from_host((1.5 + np.sin(np.arange(1, p + 1) ** 1.5) / 2) / (2 * p + 1), x, x.dtype)
    (keys,) = map_rows(functools.partial(_fingerprints, factors=factors), x)
    first, rows = positions(n, x), positions(n, x)
    while True:
        order = xp.argsort(keys, stable=True)
        rows = rows[order]
        starts = _run_starts(keys[order])
        leaders = rows[where_true(starts)][xp.cumulative_sum(xp.astype(starts, rows.dtype)) - 1]
        followers = where_true(~starts)
        if followers.shape[0] == 0:
            return None
        put(first, rows, leaders)
        column = _telling_column(x, rows[followers], leaders[followers])
        if column is None and remainder is not None:
            column = _telling_column(remainder, rows[followers], leaders[followers])
        if column is None:
            return first
        # Unequal rows share a fingerprint, as when one column dwarfs the rest: split by a column that tells.
        rows = xp.argsort(column, stable=True)
        rank = xp.cumulative_sum(xp.astype(_run_starts(column[rows]), rows.dtype))
        keys = first[rows] * (n + 1) + rank


def tells_apart(coarse: Array, x: Array) -> bool:
    """Whether the rows that differ in `x` still differ in `coarse`, which is `x` with fewer digits."""
    first = first_copies(coarse)
    return first is None or _telling_column(x, positions(x.shape[0], x), first) is None
