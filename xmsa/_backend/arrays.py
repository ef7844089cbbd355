"""Where an array lives, which precision it gets, and how it moves."""

import functools
import os
import sys
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

Array: TypeAlias = Any
Namespace: TypeAlias = Any

#: Tensors on any other kind of device take a GPU's path. Tests empty this, to send CPU tensors down it too.
CPU_DEVICES = frozenset({"cpu"})


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def is_array(x: object) -> bool:
    """Whether `x` is an array of any supported library, as opposed to a list, a frame or a number."""
    return isinstance(x, np.ndarray) or (not isinstance(x, np.generic) and compat.is_array_api_obj(x))


def namespace(x: Array) -> Namespace:
    """The array API namespace of `x`.

    NumPy serves as its own namespace, which saves 90 ms on the first call. Its sorts are not stable
    by default, so always pass ``stable=True``.
    """
    return np if isinstance(x, np.ndarray | np.generic) else compat.array_namespace(x)


def device(x: Array) -> Any:
    return "cpu" if isinstance(x, np.ndarray | np.generic) else compat.device(x)


def library_name(x: Array) -> str:
    return namespace(x).__name__.removeprefix("array_api_compat.")


def on_cpu(x: Array) -> bool:
    """Whether `x` is a NumPy array or a CPU tensor."""
    return isinstance(x, np.ndarray | np.generic) or (is_tensor(x) and x.device.type in CPU_DEVICES)


def tracks_gradient(*arrays: Array) -> bool:
    """Whether autograd would follow an operation on any of `arrays`, backward or forward."""
    return any(is_tensor(x) and _is_followed(x, sys.modules["torch"]) for x in arrays)


def _is_followed(x: Array, torch: Any) -> bool:
    backward = x.requires_grad and torch.is_grad_enabled()
    return backward or torch.autograd.forward_ad.unpack_dual(x).tangent is not None


def detach(x: Array) -> Array:
    return x.detach() if is_tensor(x) else x


@functools.cache
def _widest_float(xp: Namespace, place: Any) -> Any:
    floats = xp.__array_namespace_info__().dtypes(device=place, kind="real floating")
    return floats.get("float64", xp.float32)


def widest_float(x: Array) -> Any:
    """float64, or float32 where the device of `x` has nothing wider."""
    xp = namespace(x)
    if on_cpu(x) or compat.is_cupy_array(x):
        return xp.float64
    return _widest_float(xp, device(x))


def widen(x: Array) -> Array:
    """`x` in the widest float of its device; not copied if it already is."""
    return namespace(x).astype(x, widest_float(x), copy=False)


def float_dtype(x: Array) -> Any:
    """The dtype of results computed from `x`: float32 for single and half precision, else the widest."""
    xp = namespace(x)
    narrow = x.dtype.itemsize <= 4 if hasattr(x.dtype, "itemsize") else x.dtype == xp.float32
    return xp.float32 if narrow and xp.isdtype(x.dtype, "real floating") else widest_float(x)


def contiguous(x: Array) -> Array:
    """`x` in C order where its library has a say in that; not copied if it already is."""
    if is_tensor(x):
        return x.contiguous()
    has_order = isinstance(x, np.ndarray) or compat.is_cupy_array(x)
    return namespace(x).ascontiguousarray(x) if has_order else x


def to_host(x: Array) -> np.ndarray:
    """`x` as a NumPy array, without its gradient. Shares memory with `x` where it can.

    NumPy has no bfloat16, so that becomes float32.
    """
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    if is_tensor(x):
        return (x.float() if x.dtype == sys.modules["torch"].bfloat16 else x).numpy(force=True)
    if compat.is_cupy_array(x):
        return x.get()
    return np.from_dlpack(x, device="cpu")


def require_recent_cupy() -> None:
    version = sys.modules["cupy"].__version__
    if int(version.partition(".")[0]) < 14:
        raise RuntimeError(
            f"CuPy 14 or later is needed, but this is {version}, which can scatter into large arrays "
            "wrongly. Upgrade CuPy."
        )


def move(x: Array, xp: Namespace, place: Any) -> Array:
    """`x` in library `xp` on device `place`, with the same dtype if that device has it."""
    if namespace(x) is xp and xp is not np and not compat.is_cupy_array(x):
        result = x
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


def from_host(values: Any, like: Array, dtype: Any = None) -> Array:
    """A NumPy array, list or number in the library and on the device of `like`."""
    xp = namespace(like)
    result = move(np.asarray(values), xp, device(like))
    return result if dtype is None else xp.astype(result, dtype, copy=False)


def torch_rounds_products(device_type: str) -> bool:
    """Whether PyTorch is set to multiply float32 matrices with fewer digits on this type of device."""
    backends = sys.modules["torch"].backends
    engine = backends.cuda if device_type == "cuda" else backends.mkldnn
    return engine.matmul.fp32_precision in ("tf32", "bf16")


def _float32_products_are_rounded(x: Array) -> bool:
    if is_tensor(x):
        return torch_rounds_products(x.device.type)
    return compat.is_cupy_array(x) and os.environ.get("CUPY_TF32", "0") != "0"


def matmul(a: Array, b: Array) -> Array:
    """``a @ b`` at full precision, whatever the TF32 and autocast settings. For every float32 product."""
    if isinstance(a, np.ndarray):
        return a @ b
    xp = namespace(a)
    if a.dtype == b.dtype == xp.float32:
        if _float32_products_are_rounded(a):
            # The settings are global, so changing them would reach into other threads.
            return xp.astype(widen(a) @ widen(b), a.dtype)
        if is_tensor(a) and (torch := sys.modules["torch"]).is_autocast_enabled(a.device.type):
            with torch.autocast(a.device.type, enabled=False):
                return a @ b
    return xp.matmul(a, b)


def squared_norms(x: Array) -> Array:
    """The sum of squares of each row. Autocast would take `vecdot` in half precision."""
    return np.vecdot(x, x) if isinstance(x, np.ndarray) else namespace(x).sum(x * x, axis=-1)


def power_of_two(exponent: Array) -> Array:
    """2 to the power of whole numbers, exactly. CUDA's `pow` may miss by the last bit."""
    xp = namespace(exponent)
    return xp.exp2(exponent) if hasattr(xp, "exp2") else 2.0**exponent


def quiet_overflow() -> np.errstate:
    """A context in which NumPy, like the other libraries, lets NaN and infinity arise without a warning."""
    return np.errstate(all="ignore")
