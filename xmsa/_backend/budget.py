"""How large a tile of work should be on each device."""

from .arrays import Array, namespace, on_cpu
from .memory import free_memory


def item_size(x: Array) -> int:
    """The bytes in each item of a float array."""
    return int(namespace(x).finfo(x.dtype).bits) // 8


def tile_size(like: Array) -> int:
    """The entries in a tile: about what a CPU's cache holds, or a share of a GPU's free memory."""
    return 2**19 if on_cpu(like) else max(2**19, min(2**28, free_memory(like) // 256))
