"""How kernels are compiled."""

import contextlib
import functools
import os
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.registry import cpu_target

from ..loading import undisturbed
from .cache import KernelCache


@functools.cache
def _fingerprint(module: str) -> int:
    """A checksum of a kernel module, and of the others that it imports."""
    source = (Path(__file__).parent / f"{module}.py").read_bytes()
    imported = re.findall(rb"^from \.(\w+) import", source, re.MULTILINE)
    return zlib.crc32(source + repr([_fingerprint(name.decode()) for name in imported]).encode())


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba calls this when it meets new types, to load or compile the code for them.
    compiled._compile_for_args = functools.partial(undisturbed, compiled._compile_for_args)
    return compiled


def kernel(function: Any, uses: str | None = None) -> Any:
    """Compile `function` on first use, and keep the machine code on disk if any cache folder is writable.

    A function from outside this package names the kernel module that it `uses`.
    """
    # Numba notices changes to the function's own file alone, but it names the cache after the function.
    function.__qualname__ += f"_{_fingerprint((uses or function.__module__).rpartition('.')[2]):08x}"
    compiled = _compiled(function)
    with contextlib.suppress(RuntimeError):  # A read-only install and home: compile once in each process.
        compiled._cache = KernelCache(function)
    return compiled


def noted(module: str, variant: str, create: bool) -> bool:
    """Whether a `variant` of a module's kernels has been compiled here. An empty cache file says so."""
    if (folder := _cache_folder()) is None:
        return False
    source = Path(__file__).with_name(f"{module}.py")
    target = cpu_target.target_context.codegen().magic_tuple()
    state = variant, _fingerprint(module), source.stat().st_mtime, numba.__version__, sys.version, target
    note = Path(folder, f"{module}.{zlib.crc32(repr(state).encode()):08x}.compiled")
    if create:
        with contextlib.suppress(OSError):
            note.touch()
    return os.path.exists(note)


@functools.cache
def _cache_folder() -> str | None:
    return kernel(lambda: None).stats.cache_path


def inline(function: Callable[..., Any]) -> Any:
    """A helper for kernels, compiled into its callers."""
    return _compiled(function, forceinline=True)


def borrowing(function: Callable[..., Any]) -> Any:
    """`inline` without reference counting, which is atomic and slow. It cannot make or return an array."""
    return _compiled(function, forceinline=True, _nrt=False)


def frozen(x: np.ndarray) -> np.ndarray:
    """`x` in C order and read-only, so that one compiled kernel serves every kind of input array."""
    view = x.view() if x.flags.c_contiguous and x.flags.aligned else x.copy()
    view.setflags(write=False)
    return view
