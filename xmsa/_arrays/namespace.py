"""Where an array lives, which precision it gets, and how it moves."""

import functools
import sys
from typing import Any, TypeGuard

import array_api_compat as compat
import numpy as np

from .types import A, Array, Namespace

NUMPY_TYPES = (np.ndarray, np.generic)
#: Tensors on any other kind of device take a GPU's path. Tests empty this, to send CPU tensors down it too.
CPU_DEVICES = frozenset({"cpu"})


def is_tensor(x: object) -> TypeGuard[Any]:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def is_cupy(x: object) -> TypeGuard[Any]:
    return compat.is_cupy_array(x)


def is_array(x: object) -> bool:
    """Whether `x` is an array of any supported library, as opposed to a list, a frame or a number."""
    return isinstance(x, np.ndarray) or (not isinstance(x, np.generic) and compat.is_array_api_obj(x))


def namespace(x: Array) -> Namespace:
    """The array API namespace of `x`.

    NumPy serves as its own namespace, which saves 90 ms on the first call. Its sorts are not stable
    by default, so always pass ``stable=True``.
    """
    return np if isinstance(x, NUMPY_TYPES) else compat.array_namespace(x)


def device(x: Array) -> Any:
    return "cpu" if isinstance(x, NUMPY_TYPES) else compat.device(x)


def library_name(x: Array) -> str:
    return namespace(x).__name__.removeprefix("array_api_compat.")


def on_cpu(x: Array) -> bool:
    """Whether `x` is a NumPy array or a CPU tensor."""
    return isinstance(x, NUMPY_TYPES) or (is_tensor(x) and x.device.type in CPU_DEVICES)


@functools.cache
def _widest_float(xp: Namespace, place: Any) -> Any:
    floats = xp.__array_namespace_info__().dtypes(device=place, kind="real floating")
    return floats.get("float64", xp.float32)


def widest_float(x: Array) -> Any:
    """float64, or float32 where the device of `x` has nothing wider."""
    xp = namespace(x)
    if on_cpu(x) or is_cupy(x):
        return xp.float64
    return _widest_float(xp, device(x))


def widen(x: A) -> A:
    """`x` in the widest float of its device; not copied if it already is."""
    return namespace(x).astype(x, widest_float(x), copy=False)


def float_dtype(x: Array) -> Any:
    """The dtype of results computed from `x`: float32 for single and half precision, else the widest."""
    xp = namespace(x)
    narrow = x.dtype.itemsize <= 4 if hasattr(x.dtype, "itemsize") else x.dtype == xp.float32
    return xp.float32 if narrow and xp.isdtype(x.dtype, "real floating") else widest_float(x)


def contiguous(x: A) -> A:
    """`x` in C order where its library has a say in that; not copied if it already is."""
    if is_tensor(x):
        return x.contiguous()
    has_order = isinstance(x, np.ndarray) or is_cupy(x)
    return namespace(x).ascontiguousarray(x) if has_order else x
