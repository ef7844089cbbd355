"""How much memory a device has left, and refusing work that cannot fit."""

import math
import sys
from typing import Any

import numpy as np

from .._arrays.core import is_cupy, is_tensor
from .._arrays.types import Array
from .._messages import Message
from . import thresholds
from .limits import address_space_room, container_room
from .loading import load


def format_bytes(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def _torch_room(place: Any) -> int:
    cuda = sys.modules["torch"].cuda
    free, total = cuda.mem_get_info(place)
    allowed = min(free + cuda.memory_reserved(place), cuda.get_per_process_memory_fraction(place) * total)
    return int(allowed) - cuda.memory_allocated(place)


def _cupy_room(place: Any) -> int:
    pool: Any = getattr(sys.modules["cupy"].cuda.get_allocator(), "__self__", None)
    with place:
        if not hasattr(pool, "get_limit"):  # Another library allocates for CuPy.
            return place.mem_info[0]
        room = place.mem_info[0] + pool.free_bytes()
        return min(room, limit - pool.used_bytes()) if (limit := pool.get_limit()) else room


def free_memory(like: Array) -> int:
    """Bytes that can still be allocated on the device of `like`, within every limit on this process."""
    if is_tensor(like) and like.device.type == "cuda":
        room = _torch_room(like.device)
    elif is_cupy(like):
        room = _cupy_room(like.device)
    else:
        room = min([load("psutil").virtual_memory().available, *container_room(), *address_space_room()])
    return max(0, room)


def require_memory(size: float, like: Array, what: str, remedy: str) -> None:
    """Raise `MemoryError` at once if `size` more bytes do not fit on the device of `like`."""
    if size > thresholds.ALWAYS_FITS and size > (free := free_memory(like)):
        template = "{what} needs {size}, but {free} is free. {remedy}"
        raise MemoryError(
            Message(template, what=what, size=format_bytes(size), free=format_bytes(free), remedy=remedy)
        )


def new_result(shape: tuple[int, ...], dtype: np.dtype, order: Any = "C") -> np.ndarray:
    """An array to fill, if it fits: the input may be a memory map that is larger than memory."""
    require_memory(math.prod(shape) * dtype.itemsize, np.empty(0), "The result", "Pass fewer rows at a time.")
    return np.empty(shape, dtype, order)
