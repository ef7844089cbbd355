"""Choosing between a leaf primitive's portable definition and its kernels.

The kernels of ``topic/leaf.py`` are in ``topic/leaf_numba.py`` and ``topic/leaf_triton.py``.
"""

import collections
import contextlib
import contextvars
import functools
import importlib.util
import math
from collections.abc import Hashable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from .._arrays.core import is_cupy, is_tensor, on_cpu, tracks_gradient
from .._arrays.types import Array
from .._context import holding
from .._options import require_option
from . import thresholds
from .limits import compiler_fits
from .loading import load, undisturbed

Policy = Literal["auto", "always", "never"]


class _Kernels(NamedTuple):
    """What is compiled together."""

    module: str
    dtype: Any
    variant: Hashable


class _Job(NamedTuple):
    operations: float
    choices: dict[_Kernels, bool]


current_policy: contextvars.ContextVar[Policy] = contextvars.ContextVar("kernel_policy", default="auto")
_job: contextvars.ContextVar[_Job | None] = contextvars.ContextVar("xmsa.job", default=None)
_loaded: set[_Kernels] = set()
_done_without: dict[_Kernels, float] = collections.defaultdict(float)


@contextlib.contextmanager
def kernel_policy(policy: Policy) -> Iterator[None]:
    """Within this context, use the compiled kernels "always" or "never", whatever the size of the input.

    Parameters
    ----------
    policy : {"auto", "always", "never"}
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
    require_option(policy, "policy", Policy)
    with holding(current_policy, policy):
        yield


def job(operations: float) -> contextlib.AbstractContextManager[None]:
    """A context in which all leaves serve one job of so many `operations`, and choose their kernels once."""
    return holding(_job, _Job(operations, {}))


def _in_cache(kernels: _Kernels, *, from_now_on: bool) -> bool:
    jit = load(f"{__package__}.jit")
    return undisturbed(jit.is_cached, f"{kernels.module}_numba", repr(kernels[1:]), from_now_on)


def _repays_loading(kernels: _Kernels, operations: float) -> bool:
    """Only a large job may compile. Small ones load what is in the cache, once they add up."""
    if operations >= thresholds.COMPILE_OPERATIONS:
        return compiler_fits()
    _done_without[kernels] += operations
    if _done_without[kernels] < (thresholds.LOAD_MORE_OPERATIONS if _loaded else thresholds.LOAD_OPERATIONS):
        return False
    _done_without[kernels] = -math.inf  # The cache is asked only once.
    return compiler_fits() and _in_cache(kernels, from_now_on=False)


def load_numba(module: str, x: Array, variant: Hashable = None, *, operations: float | None = None) -> Any:
    """Load and return the Numba kernels of `module` if they should work on `x`; else return None.

    `operations` counts the element-wise steps of the portable definition; by default, those of the whole
    `job`. Kernels are compiled for the dtype of `x`, and for each `variant`.
    """
    chosen_policy = current_policy.get()
    if chosen_policy == "never" or not isinstance(x, np.ndarray):
        return None
    kernels = _Kernels(module, x.dtype, variant)
    if kernels not in _loaded:
        own_job = _job.get()
        if operations is not None or own_job is None:
            own_job = _Job(operations or 0, {})
        if kernels not in own_job.choices:
            own_job.choices[kernels] = chosen_policy == "always" or _repays_loading(
                kernels, own_job.operations
            )
        if not own_job.choices[kernels]:
            return None
        _in_cache(kernels, from_now_on=True)
        _loaded.add(kernels)
    return load(f"{module}_numba")


@functools.cache
def _has_triton() -> bool:
    return all(importlib.util.find_spec(name) for name in ("triton", "torch"))


def triton_runs_on(x: Array) -> bool:
    on_gpu = not on_cpu(x) and (is_tensor(x) or is_cupy(x))
    return on_gpu and _has_triton() and load(f"{__package__}.triton_launch").runs_on(x)


def load_triton(module: str, x: Array, *others: Array | None) -> Any:
    """Load and return the Triton kernels of `module` if they should work on `x` and `others`; else None."""
    wanted = current_policy.get() == "always" and not tracks_gradient(x, *others)
    return load(f"{module}_triton") if wanted and triton_runs_on(x) else None
