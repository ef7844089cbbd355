"""Choosing between a leaf primitive's portable definition and its tuned kernel."""

import collections
import contextlib
import contextvars
import functools
import importlib.util
import math
from collections.abc import Hashable, Iterator
from typing import Any, Literal, get_args

import array_api_compat as compat
import numpy as np

from .arrays import Array, is_tensor, on_cpu, to_host, tracks_gradient
from .entry import require_option
from .limits import compiler_fits
from .loading import load, undisturbed

Policy = Literal["auto", "always", "never"]

#: Loading Numba and a cached kernel costs about as much as this many element-wise NumPy operations.
LARGE = 5e7

_policy: contextvars.ContextVar[Policy] = contextvars.ContextVar("kernel_policy", default="auto")
_loaded: set[Hashable] = set()
_done: dict[Hashable, float] = collections.defaultdict(float)  # The work of small jobs so far.


@contextlib.contextmanager
def kernel_policy(policy: Policy) -> Iterator[None]:
    """Within this context, use the compiled kernels "always" or "never", whatever the size of the input.

    By default ("auto") a small input never waits for the compiler. A long loop over small inputs may be
    faster with "always". On a GPU, only "always" uses the fused Triton kernels, if Triton is installed.
    Results agree up to rounding.

    Examples
    --------
    >>> import xmsa
    >>> with xmsa.kernel_policy("never"):
    ...     xmsa.pdist([[0, 0], [3, 4]]).tolist()
    [5.0]
    """
    require_option(policy, "policy", get_args(Policy))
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


def _compiled_before(key: tuple[str, Any, Hashable], *, now: bool) -> bool:
    """Whether the kernels for `key` are in the cache on disk. With `now`, note that they are about to be."""
    return undisturbed(load(f"{__package__}.cpu.jit").noted, key[0], repr(key[1:]), now)


def tuned(module: str, work: float, x: Array, variant: Hashable = None) -> Any:
    """The module ``cpu.<module>`` if its kernels should do a job on `x`, else None.

    `work` counts the element-wise operations that the portable definition would do for the whole job.
    Kernels are compiled for a dtype and a `variant`, and only for a large job. Small jobs get them once they
    are loaded, and load them from the cache on disk once they have together done a few large jobs' work.
    """
    policy = _policy.get()
    if policy == "never" or not isinstance(x, np.ndarray):
        return None
    key = (module, x.dtype, variant)
    if key not in _loaded:
        if policy == "always" or work >= LARGE:
            if policy == "auto" and not compiler_fits():
                return None
            _compiled_before(key, now=True)
        else:
            _done[key] += work
            if _done[key] < (LARGE / 10 if _loaded else 4 * LARGE):  # Most of the wait is for Numba itself.
                return None
            _done[key] = -math.inf  # Do not ask again.
            if not (compiler_fits() and _compiled_before(key, now=False)):
                return None
        _loaded.add(key)
    return load(f"{__package__}.cpu.{module}")


@functools.cache
def _has_triton() -> bool:
    return all(importlib.util.find_spec(name) for name in ("triton", "torch"))


def fused(module: str, x: Array, *others: Array) -> Any:
    """The module ``gpu.<module>`` if its kernels should do a job on `x` and `others`, else None."""
    on_gpu = _policy.get() == "always" and not on_cpu(x) and (is_tensor(x) or compat.is_cupy_array(x))
    if not on_gpu or tracks_gradient(x, *others) or not _has_triton():
        return None
    usable = load(f"{__package__}.gpu.launch").runs_on(x)
    return load(f"{__package__}.gpu.{module}") if usable else None
