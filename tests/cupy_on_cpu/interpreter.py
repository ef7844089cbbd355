"""Triton's interpreter on the stand-in's arrays, with as much of ``torch.cuda`` as a launch needs."""

import contextlib
import sys

import pytest

from .counts import record
from .devices import view


class Queue:
    """torch's current device and stream, which Triton launches on. A stream is a device and a handle."""

    def __init__(self):
        self.device = 0
        self.stream = 0, 0

    @contextlib.contextmanager
    def setting(self, name, value):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self, name, value)
            yield

    def check(self, executor, arguments, keywords):
        """Takes the place of the interpreter's copying to the host, where the arrays already are."""
        cuda = sys.modules["cupy"].cuda
        with cuda.Device(self.device):
            assert self.stream == (self.device, cuda.get_current_stream().ptr), "This is not CuPy's stream."
            for argument in arguments:
                if hasattr(argument, "data_ptr") and argument.data_ptr():
                    view(argument.data_ptr(), (1,), "uint8")  # Fails if it is on the other device.
        record.routine(executor.fn.__name__)
        return arguments, keywords


@contextlib.contextmanager
def interpreting():
    """Within this block the fused kernels take CuPy's arrays, and each launch is checked and counted."""
    import torch
    from triton.runtime.interpreter import GridExecutor

    from xmsa._runtime import triton_launch as launch

    queue = Queue()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "runs_on", lambda _: True)
        patch.setattr(torch.cuda, "device", lambda device: queue.setting("device", device))
        patch.setattr(torch.cuda, "stream", lambda stream: queue.setting("stream", stream))
        patch.setattr(torch.cuda, "default_stream", lambda device: (device, 0))
        patch.setattr(torch.cuda, "ExternalStream", lambda handle, device: (device, handle))
        patch.setattr(GridExecutor, "_init_args_hst", lambda *given: queue.check(*given))
        patch.setattr(GridExecutor, "_restore_args_dev", lambda *_: None)
        yield
