"""Launching one kernel on either library's arrays, in order with that library's own work."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
import triton

from .._arrays.core import contiguous, is_array, is_tensor, namespace
from .._arrays.indexing import filled
from .._arrays.types import Array


def runs_on(x: Array) -> bool:
    """Whether kernels can be launched on `x`. Triton finds a GPU through torch, even for a CuPy array."""
    if triton.knobs.runtime.interpret:
        return is_tensor(x)
    if not torch.cuda.is_available() or torch.version.hip or (is_tensor(x) and not x.is_cuda):
        return False
    return bool(torch.cuda.get_device_capability(_ordinal(x)) >= (8, 0))


def _ordinal(x: Array) -> int:
    return int(x.device.index if is_tensor(x) else x.device.id)


class _Pointer:
    """All that Triton asks of a tensor, for a CuPy array."""

    def __init__(self, x: Any) -> None:
        self.array, self.dtype = x, getattr(torch, x.dtype.name)

    def data_ptr(self) -> int:
        return int(self.array.data.ptr)


@contextlib.contextmanager
def _queue_of(x: Array) -> Iterator[None]:
    """Make the device and the stream of `x` torch's current ones, which Triton launches on."""
    if is_tensor(x):
        with torch.cuda.device_of(x):
            yield
        return
    ordinal = _ordinal(x)
    handle = sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr
    stream = torch.cuda.ExternalStream(handle, ordinal) if handle else torch.cuda.default_stream(ordinal)
    with torch.cuda.device(ordinal), torch.cuda.stream(stream):
        yield


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """Run `kernel` on a line of `programs`. It gets arrays in C order, so its outputs must be so already."""
    if programs:
        given = [contiguous(value) if is_array(value) else value for value in arguments]
        with _queue_of(given[0]):
            pointers = [
                _Pointer(value) if is_array(value) and not is_tensor(value) else value for value in given
            ]
            # A fused multiply-add only leaves out a rounding, so every bound on an error still holds.
            # A kernel that recovers its rounding errors, as a compensated sum does, could not allow it.
            kernel[(programs,)](*pointers, **constants, enable_fp_fusion=True)


def padded(x: Array, multiple: int, value: float = 0, axis: int = 0) -> Array:
    """`x`, lengthened along `axis` to a `multiple`, so that a kernel can read whole blocks unmasked."""
    if not (missing := -x.shape[axis] % multiple):
        return x
    shape = (*x.shape[:axis], missing, *x.shape[axis + 1 :])
    return namespace(x).concat([x, filled(shape, value, x)], axis=axis)


def panels(x: Array, width: int) -> Array:
    """The rows of `x` in panels of shape (p, `width`), so that a variable of all their rows is one read."""
    xp = namespace(x)
    return contiguous(xp.permute_dims(xp.reshape(padded(x, width), (-1, width, x.shape[1])), (0, 2, 1)))
