"""What Linux allows this process: the limits of its control groups (version 1 or 2), and of ``ulimit``."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .loading import load

#: By version: the limit, the usage, and the statistics of the page cache, which counts as used but gives way.
_MEMORY_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
    2: ("memory.max", "memory.current", ("active_file", "inactive_file")),
}
#: By version: the files that hold the quota and its period.
_CPU_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}
#: The address space that a thread maps for its stack, its heap and BLAS's buffer.
_PER_THREAD = 110e6
#: The same for what the first kernel loads: the compiler, and SciPy's BLAS with its own threads.
_LIBRARIES = {"numba": 270e6, "scipy.linalg": 160e6 + 42e6 * (os.cpu_count() or 1)}


def _groups(controller: str, root: Path) -> Iterator[tuple[int, Path]]:
    """The version and the folder of each group of this process, and of each of its ancestors."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        version, mount = (1, controller) if controllers else (2, "")
        relative = Path(group.lstrip("/"))
        for level in (relative, *relative.parents):
            yield version, root / "sys/fs/cgroup" / mount / level


def container_room(root: Path = Path("/")) -> list[int]:
    """The bytes that each group still allows."""
    room = []
    for version, folder in _groups("memory", root):
        limit, usage, caches = _MEMORY_FILES[version]
        with contextlib.suppress(OSError, ValueError):  # Not mounted here, or the limit is "max".
            statistics = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
            used = int((folder / usage).read_text()) - sum(int(statistics.get(name, 0)) for name in caches)
            room.append(int((folder / limit).read_text()) - used)
    return room


@functools.cache
def cpu_quotas(root: Path = Path("/")) -> list[int]:
    """The cores' worth of time that each group allows, rounded up."""
    cores = []
    for version, folder in _groups("cpu", root):
        with contextlib.suppress(OSError, ValueError):  # Not mounted here, or the quota is "max".
            words = " ".join((folder / name).read_text() for name in _CPU_FILES[version]).split()
            quota, period = map(int, words)
            if quota > 0:
                cores.append(math.ceil(quota / period))
    return cores


def _unmapped() -> list[int]:
    """The bytes that ``ulimit -v`` and ``ulimit -d`` still allow, where they are set."""
    if sys.platform != "linux":  # Other systems do not apply them to large allocations.
        return []
    resource = load("resource")
    room = []
    for kind, field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            room.append(limit - getattr(load("psutil").Process().memory_info(), field))
    return room


def _compiler_size() -> float:
    return sum(size for name, size in _LIBRARIES.items() if name not in sys.modules)


def compiler_fits() -> bool:
    """Whether the compiler would take at most half of the address space that is left."""
    return all(2 * _compiler_size() <= room for room in _unmapped())


def threads_that_fit() -> list[int]:
    """How many more threads a quarter of the address space holds, under each limit."""
    return [int(room / 4 // _PER_THREAD) for room in _unmapped()]


def address_space_room() -> list[int]:
    """The bytes that each limit leaves for arrays, once the compiler and the threads have their shares."""
    compiler = _compiler_size() if compiler_fits() else 0
    threads = _PER_THREAD * (os.cpu_count() or 1)
    return [int(room - compiler - min(threads, room / 4)) for room in _unmapped()]
