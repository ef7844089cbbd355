"""What a job asks of the device. Small jobs on a card spend their time on these, not on arithmetic."""

import collections
import contextlib
from dataclasses import dataclass, field
from typing import NamedTuple


class Kernel(NamedTuple):
    """What CuPy would hand to NVRTC."""

    name: str
    source: str
    options: tuple[str, ...]

    @property
    def uses_cub(self):
        return "#include <cub/" in self.source


@dataclass
class Counts:
    #: The launches of each kernel. A fresh process would compile each of these once.
    kernels: collections.Counter = field(default_factory=collections.Counter)
    #: The calls of each routine of cuBLAS, cuSOLVER, Thrust and CUB, which come compiled.
    routines: collections.Counter = field(default_factory=collections.Counter)
    #: Every wait for the device: a copy to the host, or a synchronisation with work outstanding.
    downloads: int = 0
    uploads: int = 0
    downloaded_bytes: int = 0
    uploaded_bytes: int = 0

    @property
    def launches(self):
        return self.kernels.total() + self.routines.total()


class Recorder:
    """Adds each event to the `Counts` of all the open `counting` blocks."""

    def __init__(self):
        self.open = []
        self.outstanding = False

    def launch(self, kernel):
        self.outstanding = True
        for counts in self.open:
            counts.kernels[kernel] += 1

    def routine(self, name):
        self.outstanding = True
        for counts in self.open:
            counts.routines[name] += 1

    def upload(self, size):
        for counts in self.open:
            counts.uploads += 1
            counts.uploaded_bytes += size

    def download(self, size):
        self.outstanding = False
        for counts in self.open:
            counts.downloads += 1
            counts.downloaded_bytes += size

    def synchronise(self):
        if self.outstanding:
            self.download(0)


record = Recorder()


@contextlib.contextmanager
def counting():
    """Gives the `Counts` of all that is done within the block, on any thread."""
    record.open.append(counts := Counts())
    try:
        yield counts
    finally:
        record.open.pop()
