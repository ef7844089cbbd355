"""Moving arrays between libraries and devices."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import array_api_compat as compat
import numpy as np

from .namespace import NUMPY_TYPES, device, is_array, is_cupy, is_tensor, namespace, widest_float
from .types import Array, Namespace


def to_host(x: Any) -> np.ndarray:
    """`x` as a NumPy array, without its gradient. Shares memory with `x` where it can.

    NumPy has no bfloat16, so that becomes float32.
    """
    if isinstance(x, NUMPY_TYPES):
        return np.asarray(x)
    if is_tensor(x):
        return (x.float() if x.dtype == sys.modules["torch"].bfloat16 else x).numpy(force=True)
    if is_cupy(x):
        return x.get()
    return np.from_dlpack(x, device="cpu")


def require_recent_cupy() -> None:
    version = sys.modules["cupy"].__version__
    if int(version.partition(".")[0]) < 14:
        raise RuntimeError(
            f"CuPy 14 or later is needed, but this is {version}, which can scatter into large arrays "
            "wrongly. Upgrade CuPy."
        )


def move(x: Array, xp: Namespace, place: Any) -> Any:
    """`x` in library `xp` on device `place`, with the same dtype if that device has it."""
    if namespace(x) is xp and xp is not np and not is_cupy(x):
        result: Any = x
    else:
        result = to_host(x)
        if xp is np:
            return result
        # torch refuses negative strides and warns of read-only memory.
        result = np.require(result, requirements=["C", "W"])
    if compat.is_cupy_namespace(xp):  # Its other functions ignore `device=`.
        require_recent_cupy()
        return xp.asarray(result, device=place)
    target = xp.empty(0, device=place)
    if result.dtype == namespace(result).float64 and widest_float(target) != xp.float64:
        result = namespace(result).astype(result, namespace(result).float32)
    if isinstance(result, np.ndarray):
        return xp.asarray(result, device=device(target))
    return compat.to_device(result, device(target))


def from_host(values: Any, like: Array, dtype: Any = None) -> Any:
    """A NumPy array, list or number in the library and on the device of `like`."""
    xp = namespace(like)
    result = move(np.asarray(values), xp, device(like))
    return result if dtype is None else xp.astype(result, dtype, copy=False)


def map_arrays(convert: Callable[[Any], Any], value: Any) -> Any:
    """`value` with each array converted: itself, or those within its tuples, lists and dataclasses."""
    if value is None or isinstance(value, int | float | str):
        return value
    if is_array(value):
        return convert(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return dataclasses.replace(value, **{name: map_arrays(convert, part) for name, part in parts.items()})
    if not isinstance(value, tuple | list) or set(map(type, value)) <= {str, int}:  # Names can be many.
        return value
    items = [map_arrays(convert, item) for item in value]
    kind: Any = type(value)
    return kind(*items) if hasattr(value, "_fields") else kind(items)
