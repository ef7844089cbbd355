"""How Numba kernels are compiled.

A kernel is serial and releases the GIL. `parallel_map` supplies the threads, so that kernels survive a fork,
obey the user's limits and can be interrupted between tiles.
"""

import contextlib
import functools
import importlib.util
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

from .kernel_cache import KernelCache
from .loading import undisturbed

_COMPILED_MODULES = ("_numba", ".simd", ".jit")


@functools.cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source, and of all that a kernel there could be compiled from.

    The rest of the runtime is left out, so a kernel must take its thresholds as arguments.
    """
    spec: Any = importlib.util.find_spec(module)
    source = Path(spec.origin).read_bytes()
    relative = re.findall(rb"^from (\.[\w.]*\w) import", source, re.MULTILINE)
    imported = [importlib.util.resolve_name(name.decode(), spec.parent) for name in relative]
    parts = [
        _fingerprint(name)
        for name in imported
        if module.endswith(_COMPILED_MODULES)
        and (name.endswith(_COMPILED_MODULES) or "._runtime" not in name)
    ]
    return zlib.crc32(source + repr(parts).encode())


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba calls this when it meets new types, to load or compile the code for them.
    compiled._compile_for_args = functools.partial(undisturbed, compiled._compile_for_args)
    return compiled


def kernel(function: Callable[..., Any], uses: str | None = None) -> Any:
    """Compile `function` on first use, and keep the machine code on disk if any cache folder is writable.

    A plain function that calls into a module of kernels names the module that it `uses`.
    """
    compiled = _compiled(function)
    modules = [name for name in (function.__module__, uses) if name and name.startswith("xmsa.")]
    with contextlib.suppress(RuntimeError):  # A read-only install and home: compile once in each process.
        compiled._cache = KernelCache(function, [_fingerprint(name) for name in modules])
    return compiled


@functools.cache
def _cache_folder() -> str | None:
    return kernel(lambda: None).stats.cache_path


def is_cached(module: str, variant: str, from_now_on: bool) -> bool:
    """Whether a `variant` of a module's kernels has been compiled here. An empty cache file says so."""
    if (folder := _cache_folder()) is None:
        return False
    target = cpu_target.target_context.codegen().magic_tuple()
    state = variant, _fingerprint(module), numba.__version__, sys.version, target
    note = Path(folder, f"{module}.{zlib.crc32(repr(state).encode()):08x}.compiled")
    if from_now_on:
        with contextlib.suppress(OSError):
            note.touch()
    return os.path.exists(note)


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
