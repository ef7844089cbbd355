"""CuPy computes on its current device, so a call makes that the device of its input."""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .._arrays.core import is_cupy
from .._arrays.types import Array

_DEEPEST = 4
#: The devices that the calls in progress have left and must return to, in order.
_left: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("devices_left", default=())


def on_device_of(x: Array) -> contextlib.AbstractContextManager[Any]:
    """A context in which the device of a CuPy array is current. Other arrays need none."""
    return x.device if is_cupy(x) else contextlib.nullcontext()


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, list | tuple):
        return value if hasattr(value, "_fields") else value[:1]
    kind: type = type(value)
    return getattr(value, "__dict__", {}).values() if _is_ours(kind) else ()


@functools.lru_cache(256)
def _is_ours(kind: type) -> bool:
    return any(base.__module__.startswith("xmsa.") for base in kind.__mro__)


def _device_in(values: Sequence[Any]) -> Any:
    """The device of the outermost CuPy array in `values`, or in the results, estimators and lists there."""
    if (array_type := getattr(sys.modules.get("cupy"), "ndarray", None)) is None:
        return None
    for _ in range(_DEEPEST):
        for value in values:
            if isinstance(value, array_type):
                return value.device
        values = [part for value in values for part in _parts(value)]
    return None


def _use(device: Any) -> None:
    if device is not None and device != (current := type(device)()):
        _left.set((*_left.get(), current))
        device.use()


def use_device_of(values: Sequence[Any]) -> None:
    """Make the device of the CuPy arrays in `values` current, until the end of the public call."""
    _use(_device_in(values))


def restore_device(before: contextvars.Context) -> None:
    """Go back to the device that was current when the context was copied."""
    if left := _left.get():
        earlier = before.get(_left, ())
        if len(left) > len(earlier):
            left[len(earlier)].use()
            _left.set(earlier)


def on_their_devices(batches: Iterable[Any]) -> Iterator[Any]:
    """Each of `batches` with its device current, which the last one keeps. Their source runs on its own."""
    before, device = contextvars.copy_context(), None
    for batch in batches:
        device = _device_in([batch]) or device
        _use(device)
        yield batch
        restore_device(before)
    _use(device)
