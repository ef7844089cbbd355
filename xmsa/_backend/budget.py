"""How large a tile of work should be on each device."""

import contextlib
import contextvars
from collections.abc import Iterator

from .arrays import Array, namespace, on_cpu
from .memory import free_memory

_held: contextvars.ContextVar[int | None] = contextvars.ContextVar("xmsa.tile_size", default=None)


def item_size(x: Array) -> int:
    """The bytes in each item of a float array."""
    return int(namespace(x).finfo(x.dtype).bits) // 8


def tile_size(like: Array) -> int:
    """The entries in a tile: about what a CPU's cache holds, or a share of a GPU's free memory."""
    if on_cpu(like):
        return 2**19
    return _held.get() or max(2**19, min(2**28, free_memory(like) // 256))


@contextlib.contextmanager
def holding_tile_size(size: int) -> Iterator[None]:
    """A run that has planned its memory around this `tile_size`, and need not ask the GPU again."""
    token = _held.set(size)
    try:
        yield
    finally:
        _held.reset(token)
