"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, and keep the machine code on disk if any cache folder is writable."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # A read-only install and home: compile once in each process.
        return compiled
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """A helper for kernels, compiled into its callers."""
    return numba.njit(nogil=True, error_model="numpy", forceinline=True)(function)


def frozen(x: np.ndarray) -> np.ndarray:
    """`x` in C order and read-only, so that one compiled kernel serves every kind of input array."""
    view = np.require(x, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view
