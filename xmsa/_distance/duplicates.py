"""Finding equal rows."""

import numpy as np

from .._backend import Array, from_host, namespace
from .._backend.indexing import positions, put, take, where_true


def _run_starts(values: Array) -> Array:
    xp = namespace(values)
    return xp.concat([xp.ones_like(values[:1], dtype=xp.bool), values[1:] != values[:-1]])


def _fingerprints(x: Array) -> Array:
    """A mix of each row, by element-wise steps alone: a sum or product may round equal rows differently."""
    xp = namespace(x)
    mixed = x * from_host(1.5 + np.sin(np.arange(1, x.shape[1] + 1) ** 1.5) / 2, x, x.dtype)
    left_over = xp.zeros_like(mixed[:, 0])
    while (width := mixed.shape[1]) > 1:
        if width % 2:
            left_over = left_over + mixed[:, width - 1]
        mixed = mixed[:, : width // 2] + mixed[:, width // 2 : width // 2 * 2]
    return mixed[:, 0] + left_over


def first_copies(x: Array) -> Array | None:
    """For each row of `x`, the first row that equals it; None if all rows differ."""
    xp, (n, p) = namespace(x), x.shape
    if bool(xp.all(_run_starts(xp.sort(x[:, p // 2], stable=False)))):
        return None
    first, rows, keys = positions(n, x), positions(n, x), _fingerprints(x)
    while rows.shape[0]:
        order = xp.argsort(keys, stable=True)
        rows, starts = rows[order], _run_starts(keys[order])
        leaders = rows[where_true(starts)][xp.cumulative_sum(xp.astype(starts, rows.dtype)) - 1]
        followers = where_true(~starts)
        put(first, rows, leaders)
        differs = xp.any(take(x, rows[followers]) != take(x, leaders[followers]), axis=0)
        if not bool(xp.any(differs)):
            break
        # Unequal rows share a fingerprint, as when one column dwarfs the rest: split by a column that tells.
        column = x[:, int(xp.argmax(xp.astype(differs, xp.int8)))]
        rows = xp.argsort(column, stable=True)
        rank = xp.cumulative_sum(xp.astype(_run_starts(column[rows]), rows.dtype))
        keys = first[rows] * (n + 1) + rank
    return first if bool(xp.any(first != positions(n, x))) else None
