"""Choosing between a leaf primitive's portable definition and its tuned kernel."""

import contextlib
import contextvars
import importlib
from collections.abc import Hashable, Iterator
from typing import Any, Literal

import numpy as np

from .arrays import Array, on_cpu, to_host, tracks_gradient

Policy = Literal["auto", "always", "never"]

#: Loading Numba and a cached kernel costs about as much as this many element-wise NumPy operations.
LARGE = 5e7

_policy: contextvars.ContextVar[Policy] = contextvars.ContextVar("kernel_policy", default="auto")
_loaded: set[Hashable] = set()


@contextlib.contextmanager
def kernel_policy(policy: Policy) -> Iterator[None]:
    """Force the tuned kernels on or off, whatever the size of the input. For tests and benchmarks."""
    token = _policy.set(policy)
    try:
        yield
    finally:
        _policy.reset(token)


def host_view(x: Array) -> np.ndarray | None:
    """A NumPy view of `x` if it is in main memory and needs no gradient, else None.

    Through it, CPU tensors reach the same threads and kernels as NumPy arrays.
    """
    if isinstance(x, np.ndarray):
        return x
    usable = on_cpu(x) and not tracks_gradient(x) and _policy.get() != "never"
    return to_host(x) if usable and "bfloat" not in str(x.dtype) else None


def tuned(module: str, work: float, x: Array, variant: Hashable = None) -> Any:
    """The module ``cpu.<module>`` if its kernels should do a job on `x`, else None.

    `work` counts the element-wise operations that the portable definition would do for the whole job. A
    small job never waits for a compiler: it gets the kernels only if a large one has already loaded them,
    for the same dtype and `variant` (whatever else they are compiled for).
    """
    policy = _policy.get()
    if policy == "never" or not isinstance(x, np.ndarray):
        return None
    key = (module, x.dtype, variant)
    if policy == "auto":
        if work < LARGE and key not in _loaded:
            return None
        _loaded.add(key)
    return importlib.import_module(f"{__package__}.cpu.{module}")
