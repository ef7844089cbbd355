"""Choosing between a leaf primitive's portable definition and its kernels.

The kernels of ``topic/leaf.py`` are in ``topic/leaf_numba.py`` and ``topic/leaf_triton.py``.
"""

import collections
import contextlib
import contextvars
import functools
import importlib.util
from collections.abc import Hashable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from .._arrays.core import is_cupy, is_tensor, on_cpu, tracks_gradient
from .._arrays.types import Array
from .._context import holding
from .._options import require_option
from . import thresholds
from .cache_notes import is_cached, note_as_cached
from .limits import compiler_fits
from .loading import load

Policy = Literal["auto", "always", "never"]


class _Kernels(NamedTuple):
    """What is compiled together."""

    module: str
    dtype: Any
    variant: Hashable

    @property
    def in_cache(self) -> tuple[str, str]:
        return f"{self.module}_numba", repr((self.dtype, self.variant))


class _Job(NamedTuple):
    operations: float
    modules: int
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
        By default ("auto") kernels are compiled or loaded once they would have saved more time than that
        takes. On a GPU, only "always" uses the fused Triton kernels, if Triton is installed. Results agree
        up to rounding.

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


def job(operations: float, modules: int = 1) -> contextlib.AbstractContextManager[None]:
    """A context in which all leaves serve one job, and choose their kernels once.

    Kernels would save it so many `operations`, and it would have to wait for so many `modules` of them.
    """
    return holding(_job, _Job(operations, modules, {}))


def _repays_the_wait(kernels: _Kernels, job: _Job) -> bool:
    """Whether the kernels would by now have saved more time than it takes to load or to compile them."""
    _done_without[kernels] += job.operations
    saving = _done_without[kernels]
    if saving >= job.modules * thresholds.COMPILE_OPERATIONS:
        return compiler_fits()
    wait = job.modules * thresholds.LOAD_OPERATIONS + (0 if _loaded else thresholds.NUMBA_OPERATIONS)
    return saving >= wait and is_cached(*kernels.in_cache) and compiler_fits()


def load_numba(module: str, x: Array, variant: Hashable = None, *, operations: float | None = None) -> Any:
    """Load and return the Numba kernels of `module` if they should work on `x`; else return None.

    They would save so many `operations`, of about a nanosecond each; by default, those of the whole `job`.
    Kernels are compiled for the dtype of `x`, and for each `variant`.
    """
    policy = current_policy.get()
    if policy == "never" or not isinstance(x, np.ndarray):
        return None
    kernels = _Kernels(module, x.dtype, variant)
    if kernels not in _loaded:
        own_job = _job.get()
        if operations is not None or own_job is None:
            own_job = _Job(operations or 0, 1, {})
        if kernels not in own_job.choices:
            own_job.choices[kernels] = policy == "always" or _repays_the_wait(kernels, own_job)
        if not own_job.choices[kernels]:
            return None
        note_as_cached(*kernels.in_cache)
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
