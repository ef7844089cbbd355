"""Imports and compilation, which neither an interrupt nor a fork may cut in half.

A half-imported library stays broken, and a forked child waits for ever for the locks of a thread that it
does not have.
"""

import _thread
import atexit
import contextlib
import functools
import importlib
import logging  # noqa: F401 (Its fork handler must be older than ours, or it holds a lock that imports need.)
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from .._errors import in_package

R = TypeVar("R")

#: Seconds. The limit is for a fork made by the very import that another thread is waiting for.
_LONGEST_IMPORT = 30

_lock = threading.RLock()
_thread_state = threading.local()
_modules: dict[str, Any] = {}


def undisturbed(function: Callable[..., R], *arguments: Any) -> R:
    """``function(*arguments)`` on a thread of its own. Ctrl-C ends the wait for it, but lets it finish."""
    if getattr(_thread_state, "loading", False):
        return function(*arguments)
    outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def run() -> None:
        with _lock:
            try:
                _thread_state.loading = True
                outcome.put((function(*arguments), None))
            except BaseException as error:
                outcome.put((None, error))
            finally:
                _thread_state.loading = False

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # The process is at a limit, or is shutting down.
        run()
    result, error = outcome.get()
    if error is not None:
        raise error
    return result


def load(name: str) -> Any:
    """Import a module `undisturbed`."""
    if name not in _modules:
        _modules[name] = undisturbed(importlib.import_module, name)
    return _modules[name]


def cached_property(function: Callable[[Any], R]) -> "functools.cached_property[R]":
    """That of `functools`, without the lock that Python 3.11 shares among instances and leaves to a fork."""
    descriptor = functools.cached_property(function)
    vars(descriptor)["lock"] = contextlib.nullcontext()
    return descriptor


def _imports_for_us(top: FrameType) -> bool:
    frames = [frame for frame, _ in traceback.walk_stack(top)]
    importing = any(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame in frames)
    return importing and any(map(in_package, frames))


def _before_fork() -> None:
    """Wait for `undisturbed`, and for what other libraries import of their own accord during our calls."""
    deadline = time.monotonic() + _LONGEST_IMPORT
    while True:
        _lock.acquire()
        others = (top for thread, top in sys._current_frames().items() if thread != threading.get_ident())
        if not any(map(_imports_for_us, others)) or time.monotonic() > deadline:
            return
        _lock.release()
        time.sleep(0.01)


@atexit.register
def _finish() -> None:
    """The compiler must not be running while its library is unloaded."""
    with _lock:
        pass


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)
