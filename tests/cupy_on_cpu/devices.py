"""The CUDA runtime: two devices that cannot read each other's memory. All work is done when it is queued."""

import bisect
import contextlib
import ctypes
import itertools
import math
import threading

import numpy as np

from .counts import record

COUNT = 2
_ALIGNMENT = 512
_POISONED = 2**24  # The bytes of a new allocation that are filled. The rest costs nothing until it is used.
_TO_DEVICE, _TO_HOST = 1, 2
# By cudaDeviceAttr, those of an H100: threads in a block and in a warp, processors, and compute capability.
_ATTRIBUTES = {1: 1024, 10: 32, 16: 132, 75: 9, 76: 0}


class Memory:
    """The allocations of one device, or the host's pinned ones."""

    def __init__(self):
        self.blocks = {}  # By address.
        self.addresses = []  # In order.

    def allocate(self, size):
        whole = np.empty(size + _ALIGNMENT, np.uint8)
        block = whole[-whole.ctypes.data % _ALIGNMENT :][:size]
        block[:_POISONED] = 0xFF  # What was never written reads as NaN or -1, and not as a lucky zero.
        self.blocks[block.ctypes.data] = block
        bisect.insort(self.addresses, block.ctypes.data)
        return block.ctypes.data

    def release(self, address):
        if address in self.blocks:
            self.addresses.remove(address)
            del self.blocks[address]

    def used(self):
        return sum(map(len, self.blocks.values()))

    def at(self, address):
        """The bytes from `address` to the end of its allocation."""
        if index := bisect.bisect(self.addresses, address):
            start = self.addresses[index - 1]
            if len(rest := self.blocks[start][address - start :]):
                return rest
        raise RuntimeError("Illegal memory access: the array is not on the current device.")


class Runtime:
    """Each public method takes the place of the function of that name in ``cupy.cuda.runtime``."""

    def __init__(self):
        self._capacity = 2 * 10**9
        self._thread = threading.local()
        self._memories = [Memory() for _ in range(COUNT)]
        self._pinned = Memory()
        self._handles = itertools.count(16)  # Lower numbers name the default streams.

    def _memory(self):
        return self._memories[self.getDevice()]

    def getDeviceCount(self):
        return COUNT

    def getDevice(self):
        return getattr(self._thread, "device", 0)

    def setDevice(self, device):
        self._thread.device = device

    def deviceCanAccessPeer(self, device, peer):
        return 0

    def deviceGetAttribute(self, attribute, device):
        return _ATTRIBUTES.get(attribute, 0)

    def getDeviceProperties(self, device):
        return {"name": b"CPU stand-in", "warpSize": 32, "totalGlobalMem": self._capacity}

    def runtimeGetVersion(self):
        return 13000

    driverGetVersion = runtimeGetVersion

    def memGetInfo(self):
        return max(0, self._capacity - self._memory().used()), self._capacity

    def malloc(self, size):
        return self._memory().allocate(size)

    def hostAlloc(self, size, flags):
        return self._pinned.allocate(size)

    def free(self, address):
        for memory in (*self._memories, self._pinned):
            memory.release(address)

    freeHost = free

    def memcpy(self, target, source, size, kind, stream=0):
        if kind == _TO_DEVICE:
            record.upload(size)
        elif kind == _TO_HOST:
            record.download(size)
        ctypes.memmove(target, source, size)

    memcpyAsync = memcpy

    def memset(self, address, value, size, stream=0):
        ctypes.memset(address, value, size)

    memsetAsync = memset

    def deviceSynchronize(self, *_):
        record.synchronise()

    streamSynchronize = eventSynchronize = deviceSynchronize

    def streamCreateWithPriority(self, *_):
        return next(self._handles)

    eventCreateWithFlags = streamCreateWithPriority

    def _zero(self, *_):
        return 0

    # All is finished, nothing is being captured, and no host memory is pinned.
    streamQuery = eventQuery = streamIsCapturing = pointerGetMemoryType = _zero

    def _nothing(self, *_):
        pass

    streamDestroy = streamWaitEvent = eventRecord = eventDestroy = _nothing


runtime = Runtime()


def view(address, shape, dtype, strides=None):
    """The current device's memory at `address` as a NumPy array. Fails where a card would."""
    if not math.prod(shape):
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, runtime._memory().at(address), 0, strides)


def view_of(array):
    return view(array.data.ptr, array.shape, array.dtype, array.strides)


@contextlib.contextmanager
def device_memory(size):
    """Within this block each device reports `size` bytes. Only a pool's limit refuses an allocation."""
    before, runtime._capacity = runtime._capacity, size
    try:
        yield
    finally:
        runtime._capacity = before
