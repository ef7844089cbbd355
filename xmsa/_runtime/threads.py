"""Spreading tiles of work over the CPU's cores."""

import contextlib
import contextvars
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .._arrays.core import namespace
from .._arrays.types import Array
from . import thresholds
from .limits import cpu_quotas, threads_that_fit
from .loading import load, undisturbed
from .progress import advance

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _blas() -> list[Any]:
    controller = undisturbed(load("threadpoolctl").ThreadpoolController)
    return controller.select(user_api="blas").lib_controllers


class _Workers:
    """The worker threads, and the BLAS settings that are put aside while any caller is using them.

    An interrupt may land between any two steps, so only built-in locks and queues are used, and
    `release_blas` can always be repeated.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.size = 0
        self.callers: set[int] = set()
        self.blas_threads: list[int] | None = None

    def user_limits(self) -> list[int]:
        with self.lock:
            return self.blas_threads or [library.num_threads for library in _blas()]

    def hold_blas(self) -> None:
        with self.lock:
            self.callers.add(threading.get_ident())
            if self.blas_threads is None:
                self.blas_threads = self.user_limits()
                for library in _blas():
                    library.set_num_threads(1)

    def release_blas(self) -> None:
        with self.lock:
            self.callers.discard(threading.get_ident())
            if not self.callers:
                self.restore_blas()

    def restore_blas(self) -> None:
        if self.blas_threads is not None:
            for library, count in zip(_blas(), self.blas_threads, strict=True):
                library.set_num_threads(count)
            self.blas_threads = None

    def submit(self, jobs: list[Callable[[], None]]) -> None:
        """Offer `jobs` to the threads. The caller must not count on any of them being started."""
        with self.lock, contextlib.suppress(RuntimeError):  # The process is at a limit, or is shutting down.
            while self.size < max(len(jobs), min(len(jobs) * len(self.callers), os.cpu_count() or 1)):
                threading.Thread(target=self._serve, name="xmsa", daemon=True).start()
                self.size += 1
        for job in jobs[: self.size]:
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_workers = _Workers()
_holding_blas: contextvars.ContextVar[bool | None] = contextvars.ContextVar("holding_blas", default=None)
#: Inside a tile: a list that holds what interrupted the run, once something has.
_interrupts: contextvars.ContextVar[list[type] | None] = contextvars.ContextVar("interrupts", default=None)


def _forget_threads() -> None:
    """A forked child inherits the pool's records, but none of its threads."""
    global _workers
    _workers.restore_blas()
    _workers = _Workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def restore_blas(before: contextvars.Context) -> None:
    """Give BLAS its threads back, unless it was already held when the context was copied."""
    if not before.get(_holding_blas):
        _workers.release_blas()
        _holding_blas.set(None)


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    before = contextvars.copy_context()
    try:
        if not _holding_blas.get():
            _holding_blas.set(True)
            _workers.hold_blas()
        yield
    finally:
        restore_blas(before)


def thread_count() -> int:
    """The cores we may use: the lowest of the system's limits and those of BLAS, OpenMP, Numba and torch."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [cores, *cpu_quotas(), *_workers.user_limits()]
    limits += [1 + _workers.size + more for more in threads_that_fit()]
    settings = (os.environ.get(variable, "") for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    limits += [int(setting) for setting in settings if setting.isdigit()]
    if (torch := sys.modules.get("torch")) is not None:
        limits.append(torch.get_num_threads())
    return max(1, min(limits))


def serial_blas(width: int, like: Array) -> contextlib.AbstractContextManager[Any]:
    """A context for algebra on `width` x `width` matrices that alternates with `parallel_map`.

    BLAS gains nothing from threads at moderate widths, but wakes them all the same, and they then spin for
    a tenth of a second on the cores that the next tiles need.
    """
    moderate = isinstance(like, np.ndarray) and thresholds.BLAS_WAKES <= width <= thresholds.BLAS_GAINS
    return _one_blas_thread() if moderate else contextlib.nullcontext()


def interruptible(tiles: Sequence[T]) -> Iterator[T]:
    """`tiles`, for a long loop on a worker thread, which would not notice Ctrl-C otherwise."""
    for tile in tiles:
        if _interrupts.get():
            raise KeyboardInterrupt
        yield tile


def parallel_map(function: Callable[[T], R], tiles: Sequence[T], like: Array) -> list[R]:
    """``[function(tile) for tile in tiles]``, on several threads if `like` is a NumPy array.

    Other libraries spread each operation over their device by themselves. BLAS is held to one thread
    meanwhile. An error or Ctrl-C stops the run after the tiles in hand; of several errors, the first
    tile's is raised. Within a tile, this is a loop that Ctrl-C cuts short.
    """
    if _interrupts.get() is not None:
        return [function(tile) for tile in interruptible(tiles)]
    alone = len(tiles) < 2 or not isinstance(like, np.ndarray)
    threads = 1 if alone else min(thread_count(), len(tiles))
    if threads == 1:
        return [function(tile) for tile in tiles]

    results: list[Any] = [None] * len(tiles)
    errors: dict[int, BaseException] = {}
    pending = list(reversed(range(len(tiles))))
    interrupts: list[type] = []
    busy = [threading.Lock() for _ in range(threads - 1)]

    def work(caught: type[BaseException]) -> None:
        _interrupts.set(interrupts)
        for library in _blas() if pending else ():
            if getattr(library, "threading_layer", "") == "openmp":  # Its limit is each thread's own.
                library.set_num_threads(1)
        while True:
            try:
                i = pending.pop()
            except IndexError:
                return
            try:
                results[i] = function(tiles[i])
            except caught as error:
                errors[i] = error
                pending.clear()

    def assist(lock: threading.Lock, context: contextvars.Context) -> None:
        with lock:
            context.run(work, BaseException)

    def finish() -> None:
        pending.clear()
        for lock in busy:
            with lock:
                pass

    before = contextvars.copy_context()
    try:
        with _one_blas_thread():
            # Each thread gets a copy of the context, which carries NumPy's error state.
            _workers.submit([functools.partial(assist, lock, contextvars.copy_context()) for lock in busy])
            contextvars.copy_context().run(work, Exception)
            finish()
    except BaseException as interrupt:
        interrupts.append(type(interrupt))
        restore_blas(before)
        finish()
        raise
    if errors:
        raise errors[min(errors)]
    return results


def joined_map(
    function: Callable[[slice], tuple[Array, ...]], pieces: Sequence[slice], like: Array
) -> tuple[Array, ...]:
    """`parallel_map` of a function that gives several arrays, each joined along its first axis."""

    def run(piece: slice) -> tuple[Array, ...]:
        advance()
        return function(piece)

    if len(pieces) == 1:
        return function(pieces[0])
    return tuple(map(namespace(like).concat, zip(*parallel_map(run, pieces, like), strict=True)))
