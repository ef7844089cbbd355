"""Sharing a run's memory between its rows, its tiles and a matrix, and refusing a run that cannot fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.core import is_array, namespace, on_cpu, to_host
from .._arrays.types import Array
from .._distance.spaces import Points, Space
from .._input.checks import as_array
from .._input.frames import as_frame
from .._messages import Code, Message
from .._runtime import thresholds
from .._runtime.memory import format_bytes, free_memory
from .._runtime.ranks import of_each, ranks_on_host
from .._runtime.threads import thread_count

GRACE = 2**20  # Bytes that are never refused.
_PER_ROW = 400  # Bytes for a row's shortlist, its bookkeeping, and a round's temporary arrays.
_LEAST_TILES = 300  # Bytes for each row that tiles need at the least.
_PER_VALUE = 28  # Bytes for the working copies of each value: offsets, rounded points, panels.
_TILES, _BLOCKS = 3, 3  # The tiles, and the blocks of whole rows, that a thread holds at once.
_FREE_SHARE = 0.8  # Of the free memory, that a run takes by default.
_LEAST_TILE = 2**12  # Entries.
_FAST_TILES = 2**23  # Bytes of tiles for each thread, below which it slows down.


def _default_limit(like: Array) -> float:
    sharers = 1 if is_array(like) and not on_cpu(like) else ranks_on_host()
    return _FREE_SHARE * free_memory(like) / sharers


def _allowance(n: int, least: float, limit: float | None, like: Array) -> float | None:
    """The bytes that a run on `n` rows may use, if they are at `least` what it needs. None if it is small."""
    if limit is None and least + 16 * n * n < thresholds.ALWAYS_FITS:
        return None
    room = _default_limit(like) if limit is None else limit
    if least > room + GRACE:
        has = "{room} is free" if limit is None else "{option} is {room}"
        raise MemoryError(
            Message(
                "Clustering {n:,} rows needs at least {size}, but {has}. "
                "Allow more memory, or pass fewer rows or columns.",
                n=n,
                size=format_bytes(least),
                has=Message(has, option=Code("memory_limit"), room=format_bytes(room)),
            )
        )
    return room


def _is_ready(x: Any) -> bool:
    """Whether a metric may be able to read `x` without a copy."""
    return is_array(x) and on_cpu(x) and x.dtype == namespace(x).float64


def refuse_early(x: Any, limit: float | None) -> None:
    """Refuse a table by its shape alone, before any copy of it is made."""
    table = as_array(x, "x", cast=False) if is_array(x) else as_frame(x)
    if table is not None and len(table.shape) == 2:
        n, p = table.shape
        copied = 0 if _is_ready(x) else 8
        _allowance(n, n * (_PER_ROW + _LEAST_TILES + (_PER_VALUE + copied) * p), limit, table)


def _copied_values(points: Points, x: Any) -> int:
    """How many values `points` holds beside the user's own table `x`."""
    shared = _is_ready(x) and np.may_share_memory(to_host(points.x), to_host(x))
    return math.prod(points.x.shape) * sum([not shared, points.remainder is not None])


def _sizes(space: Space, x: Any, rows: int, limit: float | None) -> tuple[int, int, float]:
    """The entries in a tile and in a block, and the bytes for a matrix."""
    n = space.n
    p = 0
    held = rows * _PER_ROW
    if isinstance(space, Points):
        p = space.x.shape[1]
        held += _PER_VALUE * n * p + 8 * _copied_values(space, x)
    if (allowance := _allowance(rows, held + n * _LEAST_TILES, limit, space.like)) is None:
        return space.tile_size, space.block_size, thresholds.ALWAYS_FITS

    spare = allowance - held
    threads = thread_count() if on_cpu(space.like) and n * n > space.tile_size else 1
    # Small tiles are slow, so they get the larger share of a tight limit, unless the whole matrix fits.
    share = (
        spare / 4 if 8 * n * n <= 0.75 * spare else max(spare / 4, min(spare * 0.7, _FAST_TILES * threads))
    )
    entries = share / 8 / threads
    tile_size = int(max(_LEAST_TILE, min(space.tile_size, entries / (_TILES + _BLOCKS))))
    block_size = int(max(tile_size, min(n * max(64, p // 2), entries / _BLOCKS - tile_size)))
    # While a matrix is being made from points, a block has only as many columns as that matrix.
    block = min(block_size, 64 * math.sqrt(max(spare, 0) / 8)) if p else block_size
    room = spare - 8 * threads * (_TILES * min(tile_size, n * n) + _BLOCKS * min(block, n * n))
    if not on_cpu(space.like):  # The host must be able to take a matrix over.
        room = min(room, _default_limit(np.empty(0)))
    return tile_size, block_size, room


def within_memory(space: Space, x: Any, rows: int, limit: float | None) -> tuple[Space, float]:
    """`space` with tiles that fit in `limit` on every rank, and the bytes that are then left for a matrix.

    The space stands for the table `x`, whose number of `rows` counts the repeated ones too.
    """
    tile_size, block_size, room = map(min, zip(*of_each(_sizes(space, x, rows, limit)), strict=True))
    if (tile_size, block_size) != (space.tile_size, space.block_size):
        space = replace(space, tile_size=tile_size, block_size=block_size)
    return space, room
