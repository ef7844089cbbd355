"""Cutting work into tiles and spreading them over the CPU's cores."""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .arrays import Array, namespace
from .progress import advance

T = TypeVar("T")
R = TypeVar("R")

#: Beyond this width, decompositions gain from BLAS's threads.
THREADED_ALGEBRA = 320


def spans(n: int, step: int) -> list[slice]:
    """Slices of `step` items (at least one) that cover ``range(n)`` and never pass its end."""
    step = max(1, int(step))
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


@functools.cache
def _blas() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Workers:
    """The thread pool, and the BLAS settings that are put aside while any thread is using it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pool: Any = None
        self.users = 0
        self.blas_threads: list[int] = []

    def user_limits(self) -> list[int]:
        with self.lock:
            return list(self.blas_threads) if self.users else [library.num_threads for library in _blas()]

    def restore_blas(self) -> None:
        for library, count in zip(_blas(), self.blas_threads, strict=True):
            library.set_num_threads(count)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Any]:
        with self.lock:
            if self.pool is None:
                from concurrent.futures import ThreadPoolExecutor

                self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="xmsa")
            if self.users == 0:
                self.blas_threads = self.user_limits()
                for library in _blas():
                    library.set_num_threads(1)
            self.users += 1
        try:
            yield self.pool
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.restore_blas()


_workers = _Workers()
_inside_tile = contextvars.ContextVar("inside_tile", default=False)


def _forget_threads() -> None:
    """A forked child inherits the pool's records, but none of its threads."""
    global _workers
    if _workers.users:
        _workers.restore_blas()
    _workers = _Workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def thread_count() -> int:
    """The cores we may use: the lowest of the affinity mask and the BLAS, OpenMP, Numba and torch limits."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [cores, *_workers.user_limits()]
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
    moderate = isinstance(like, np.ndarray) and 24 <= width <= THREADED_ALGEBRA
    return _workers.borrowed() if moderate else contextlib.nullcontext()


def parallel_map(function: Callable[[T], R], tiles: Sequence[T], like: Array) -> list[R]:
    """``[function(tile) for tile in tiles]``, on several threads if `like` is a NumPy array.

    Other libraries spread each operation over their device by themselves. BLAS is held to one thread
    meanwhile. An error or Ctrl-C stops the run after the tiles in hand; of several errors, the first
    tile's is raised.
    """
    alone = len(tiles) < 2 or not isinstance(like, np.ndarray) or _inside_tile.get()
    threads = 1 if alone else min(thread_count(), len(tiles))
    if threads == 1:
        return [function(tile) for tile in tiles]

    results: list[Any] = [None] * len(tiles)
    errors: dict[int, Exception] = {}
    pending = list(reversed(range(len(tiles))))

    def work() -> None:
        _inside_tile.set(True)
        for library in _blas():
            if getattr(library, "threading_layer", "") == "openmp":  # Its limit is each thread's own.
                library.set_num_threads(1)
        while True:
            try:
                i = pending.pop()
            except IndexError:
                return
            try:
                results[i] = function(tiles[i])
            except Exception as error:
                errors[i] = error
                pending.clear()

    with _workers.borrowed() as pool:
        # Each thread gets a copy of the context, which carries NumPy's error state.
        helpers = [pool.submit(contextvars.copy_context().run, work) for _ in range(threads - 1)]
        try:
            contextvars.copy_context().run(work)
        finally:
            pending.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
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
