"""How Numba kernels are compiled.

A kernel is serial and releases the GIL. `parallel_map` supplies the threads, so that kernels survive a fork,
obey the user's limits and can be interrupted between tiles.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .cache_notes import fingerprint
from .kernel_cache import KernelCache
from .loading import undisturbed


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
        compiled._cache = KernelCache(function, [fingerprint(name) for name in modules])
    return compiled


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
