"""How much memory a device has left, and refusing work that cannot fit."""

import sys
from pathlib import Path

import array_api_compat as compat

from .arrays import Array, is_tensor

_ALWAYS_FITS = 2**26
# Limit, usage, and the statistic for the reclaimable file cache that usage includes: cgroup v2, then v1.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def format_bytes(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def _container_room(root: Path = Path("/")) -> list[int]:
    """What each control group of this process, and each of its ancestors, still allows."""
    membership = root / "proc/self/cgroup"
    room = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, cache = _CGROUP_FILES[controller]
        relative = Path(group.lstrip("/"))
        for level in (relative, *relative.parents):
            folder = root / "sys/fs/cgroup" / controller / level
            try:
                statistics = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                used = int((folder / usage).read_text()) - int(statistics.get(cache, 0))
                room.append(int((folder / limit).read_text()) - used)
            except (OSError, ValueError):  # Not mounted here, or the limit is "max".
                continue
    return room


def free_memory(like: Array) -> int:
    """Bytes that can still be allocated on the device of `like`, container limits included."""
    if is_tensor(like) and like.device.type == "cuda":
        cuda = sys.modules["torch"].cuda
        pooled = cuda.memory_reserved(like.device) - cuda.memory_allocated(like.device)
        return int(cuda.mem_get_info(like.device)[0] + pooled)
    if compat.is_cupy_array(like):
        with like.device:
            return int(like.device.mem_info[0] + sys.modules["cupy"].get_default_memory_pool().free_bytes())
    import psutil

    return max(0, min([psutil.virtual_memory().available, *_container_room()]))


def require_memory(size: float, like: Array, what: str, remedy: str) -> None:
    """Raise `MemoryError` at once if `size` more bytes do not fit on the device of `like`."""
    if size > _ALWAYS_FITS and size > (free := free_memory(like)):
        raise MemoryError(f"{what} needs {format_bytes(size)}, but {format_bytes(free)} is free. {remedy}")
