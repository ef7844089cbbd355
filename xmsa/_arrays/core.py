"""What kind of array this is: its library, device, dtype and gradient, and how it moves to another."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeGuard, TypeVar

import array_api_compat as compat
import numpy as np

from .._errors import InputTypeError
from .types import A, Array, Namespace

NUMPY_TYPES = (np.ndarray, np.generic)
#: Tensors on any other kind of device take a GPU's path. Tests empty this, to send CPU tensors down it too.
CPU_DEVICES = frozenset({"cpu"})

_tensor_namespaces: dict[type, Namespace] = {}


def is_tensor(x: object) -> TypeGuard[Any]:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def is_cupy(x: object) -> TypeGuard[Any]:
    return compat.is_cupy_array(x)


def is_array(x: object) -> bool:
    """Whether `x` is an array of any supported library, as opposed to a list, a frame or a number."""
    return isinstance(x, np.ndarray) or (not isinstance(x, np.generic) and compat.is_array_api_obj(x))


def is_unplaced(x: object) -> bool:
    """Whether `x` is a NumPy array, a list, a frame or a number, which as a `y` goes to where `x` is."""
    return isinstance(x, np.ndarray) or not is_array(x)


def refuse_jax(x: object, name: str | None = None) -> None:
    """JAX's arrays cannot be written to, and by default have no float64. Its tracers have no values."""
    if isinstance(x, getattr(sys.modules.get("jax"), "Array", ())):
        raise InputTypeError(
            name,
            f"{name or 'An argument'} is a JAX array, which xmsa does not compute with. Convert it with "
            "numpy.asarray, or with torch.from_dlpack to stay on a GPU. Under jax.jit or jax.vmap, call xmsa "
            "through jax.pure_callback. jax.grad cannot pass through it.",
        )


def namespace(x: Array) -> Namespace:
    """The array API namespace of `x`.

    NumPy serves as its own namespace, which saves 90 ms on the first call. Its sorts are not stable
    by default, so always pass ``stable=True``.
    """
    if isinstance(x, NUMPY_TYPES):
        return np
    if not is_tensor(x):
        refuse_jax(x)
        return compat.array_namespace(x)
    if type(x) not in _tensor_namespaces:  # The search takes 5 µs.
        _tensor_namespaces[type(x)] = compat.array_namespace(x)
    return _tensor_namespaces[type(x)]


def device(x: Array) -> Any:
    if isinstance(x, NUMPY_TYPES):
        return "cpu"
    return x.device if is_tensor(x) else compat.device(x)  # Its search takes 2 µs.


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


T = TypeVar("T")


def tracks_gradient(*arrays: object) -> bool:
    """Whether autograd would follow an operation on any of `arrays`, backward or forward."""
    if (torch := sys.modules.get("torch")) is not None:
        for x in arrays:
            if isinstance(x, torch.Tensor) and _is_followed(x, torch):
                return True
    return False


def _is_followed(x: Any, torch: Any) -> bool:
    backward = x.requires_grad and torch.is_grad_enabled()
    return backward or torch.autograd.forward_ad.unpack_dual(x).tangent is not None


def detach(x: T) -> T:
    return x.detach() if is_tensor(x) else x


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
    refuse_jax(x)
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
