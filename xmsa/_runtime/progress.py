"""A progress bar that appears only once a run has proved long, and only in a terminal or a notebook."""

import contextlib
import contextvars
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from .._context import holding
from . import thresholds
from .loading import load


def _watched() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


class _Progress:
    def __init__(self, label: str, total: int, unit: str) -> None:
        self.options = {"desc": label, "total": total, "unit": f" {unit}"}
        self.done = 0
        self.started = time.monotonic()
        self.lock = threading.Lock()
        self.bar: Any = None

    def advance(self, count: int) -> None:
        with self.lock:
            self.done += count
            if self.bar is not None:
                self.bar.update(count)
            elif time.monotonic() - self.started >= thresholds.PROGRESS_DELAY and _watched():
                self.bar = load("tqdm").tqdm(initial=self.done, leave=False, miniters=0, **self.options)


_current: contextvars.ContextVar[_Progress | None] = contextvars.ContextVar("xmsa.progress", default=None)


@contextlib.contextmanager
def progress(label: str, total: int, unit: str) -> Iterator[None]:
    """A run of `total` steps, which `advance` counts."""
    run = _Progress(label, total, unit)
    try:
        with holding(_current, run):
            yield
    finally:
        if run.bar is not None:
            run.bar.close()


def advance(count: int = 0) -> None:
    """Count steps of the present run, if there is one. With none, this just keeps its clock moving."""
    if (run := _current.get()) is not None:
        run.advance(count)
