"""The one rule for how much of a table to work on at a time."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays.core import on_cpu, tracks_gradient
from .._arrays.indexing import spans
from .._arrays.types import Array
from .._context import holding
from . import thresholds
from .memory import free_memory
from .threads import interruptible, parallel_map

_planned: contextvars.ContextVar[int | None] = contextvars.ContextVar("xmsa.tile_size", default=None)


def tile_size(like: Array, arrays: int = 1) -> int:
    """The entries in a tile, of which a step holds so many `arrays` at once.

    For NumPy they all stay in one core's cache. On a GPU they take a share of the free memory.
    """
    if isinstance(like, np.ndarray):
        return thresholds.CPU_TILE // arrays
    if on_cpu(like):
        return thresholds.TENSOR_TILE
    if (planned := _planned.get()) is not None:
        return planned // arrays
    share = free_memory(like) // thresholds.GPU_BYTES_PER_ENTRY
    return max(thresholds.LEAST_GPU_TILE, min(thresholds.MOST_GPU_TILE, share)) // arrays


def holding_tile_size(size: int) -> contextlib.AbstractContextManager[None]:
    """A run that has planned its memory around this `tile_size`, and need not ask the GPU again."""
    return holding(_planned, size)


def tile_items(x: Array) -> int:
    """`tile_size` for a pass over the table `x`, with room for a few intermediate arrays."""
    entries = math.prod(x.shape)
    if tracks_gradient(x):  # Going backward, each slice would cost as much as the whole.
        return entries
    if not on_cpu(x) and entries <= thresholds.TENSOR_TILE:  # Asking a GPU for its memory takes time.
        return thresholds.TENSOR_TILE
    return tile_size(x, arrays=4)


def row_tiles(x: Array, width: int | None = None, *, least: int = 1, multiple: int = 1) -> list[slice]:
    """The tiles of the rows of `x`, where the work on a row holds `width` entries: by default, its own.

    Each has at `least` so many rows, and a `multiple`; what is left over makes a last tile.
    """
    height = tile_items(x) // max(1, width or math.prod(x.shape[1:]))
    return whole_runs(x.shape[0], max(least, height), multiple)


def whole_runs(n: int, step: int, run: int) -> list[slice]:
    """Slices of about `step` rows, each a multiple of `run` but for a last one of less than `run`."""
    whole = n - n % run
    return spans(whole, max(1, step // run) * run) + ([slice(whole, n)] if whole < n else [])


def map_tiles(function: Callable[[Any], Any], tiles: Sequence[Any], x: Array) -> list[Any]:
    """`parallel_map`, if `x` is large enough to gain from it."""
    if math.prod(x.shape) < thresholds.THREADED_ENTRIES:
        return [function(tile) for tile in tiles]
    return parallel_map(function, tiles, x)


def map_stretches(function: Callable[[Any], Any], tiles: Sequence[Any], x: Array) -> list[Any]:
    """`map_tiles` for filling a new array: neighbouring tiles share a thread, as they share a fresh page."""
    stretches = [tiles[span] for span in spans(len(tiles), min(16, math.ceil(len(tiles) / 8)))]
    parts = map_tiles(lambda stretch: list(map(function, interruptible(stretch))), stretches, x)
    return [result for part in parts for result in part]
