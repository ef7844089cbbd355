"""The one boundary between CPU tensors and NumPy, through which they reach the same threads and kernels."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._arrays.core import from_host, is_tensor, map_arrays, on_cpu, to_host, tracks_gradient
from .._arrays.types import Array
from .._runtime.kernels import current_policy

P = ParamSpec("P")
R = TypeVar("R")


def host_view(x: Array) -> np.ndarray | None:
    """A NumPy view of `x` if it is in main memory and needs no gradient, else None."""
    if isinstance(x, np.ndarray):
        return x
    usable = on_cpu(x) and not tracks_gradient(x) and current_policy.get() != "never"
    return to_host(x) if usable and "bfloat" not in str(x.dtype) else None


class _NoView(Exception):
    pass


def through_numpy(function: Callable[P, R]) -> Callable[P, R]:
    """`function`, run on NumPy views where all its arrays are CPU tensors that need no gradient.

    The arrays may be within tuples, lists and dataclasses, as may those that it returns as tensors.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if args and isinstance(args[0], np.ndarray):
            return function(*args, **kwargs)
        tensors: list[Array] = []

        def view(x: Array) -> np.ndarray:
            if not is_tensor(x) or (found := host_view(x)) is None:
                raise _NoView
            tensors.append(x)
            return found

        try:
            views, values = map_arrays(view, (args, list(kwargs.values())))
        except _NoView:
            tensors.clear()
        if not tensors:
            return function(*args, **kwargs)
        named: Any = dict(zip(kwargs, values, strict=True))
        return map_arrays(lambda x: from_host(x, tensors[0]), function(*views, **named))

    return call
