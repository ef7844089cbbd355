"""Ctrl-C and forks, at the worst moments: nothing hangs, and no setting stays changed."""

import contextvars
import itertools
import os
import signal
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import xmsa
from tests.runtime.test_resources import blas_threads, run_python
from xmsa._runtime import loading, threads
from xmsa._runtime.threads import parallel_map

X = np.random.default_rng(0).normal(size=(60, 25))
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")

pytestmark = pytest.mark.usefixtures("two_threads")


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    with threadpool_limits(2, user_api="blas"):
        yield


def settings():
    variables = {variable.name: value for variable, value in contextvars.copy_context().items() if value}
    return blas_threads(), np.geterr(), {name: variables[name] for name in variables if "numpy" not in name}


def interrupted(call, moment, files):
    """The interrupt that `call` got at its `moment`-th chance in `files`; None if it had fewer.

    Python runs signal handlers as a function starts, and after a built-in one.
    """
    chances = itertools.count()

    def profile(frame, event, argument):
        watched = event in ("call", "c_return") and frame.f_code.co_filename.endswith(files)
        if watched and next(chances) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.setprofile(None)
    return None


@pytest.mark.parametrize(
    "call",
    [
        lambda: parallel_map(abs, range(3), X),
        lambda: xmsa.ols(X[:, 1:], X[:, 0]),
        lambda: xmsa.linkage(X[:3]),
    ],
    ids=["tiles", "ols", "linkage"],
)
def test_no_interrupt_leaves_a_setting_changed(call):
    files = ("threads.py", "contextlib.py", "_ufunc_config.py", "calls.py", "progress.py", "_context.py")
    call()
    before, moment = settings(), 0
    # The interrupt is kept, as an interactive session keeps it, so that no finaliser comes to the rescue.
    while kept := interrupted(call, moment, files):
        assert settings() == before, kept.__traceback__
        moment += 1
    assert moment > 20
    meeting = threading.Barrier(2, timeout=60)
    assert sorted(parallel_map(lambda _: meeting.wait(), range(2), X)) == [0, 1]


def test_an_interrupt_cuts_short_the_loop_within_another_thread_s_tile():
    started, steps = threading.Event(), []

    def step(k):
        started.set()
        steps.append(k)

    def tile(_):
        if threading.current_thread() is not threading.main_thread():
            return parallel_map(step, range(10**8), X)
        started.wait(60)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parallel_map(tile, range(2), X)
    assert 0 < len(steps) < 10**8


@forks
def test_an_interrupted_import_is_finished(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("import slow_steps\nslow_steps.run()\nfinished = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    noticed, runs = threading.Event(), []

    class Steps:
        def run():
            runs.append(threading.get_ident())
            while not noticed.wait(0.05):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    def interrupt(*_):
        if not noticed.is_set():
            noticed.set()
            raise KeyboardInterrupt

    monkeypatch.setitem(sys.modules, "slow_steps", Steps)
    handler = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            loading.load("slow_library")
        assert loading.load("slow_library").finished
    finally:
        signal.signal(signal.SIGUSR1, handler)
    assert len(runs) == 1


@forks
def test_a_fork_during_each_stage_of_another_thread_s_first_call(tmp_path):
    source = f"""
import os, signal, sys, threading, time, warnings
os.environ["NUMBA_CACHE_DIR"] = {str(tmp_path)!r}
import numpy as np, xmsa
warnings.simplefilter("ignore", DeprecationWarning)

def kernel():
    with xmsa.kernel_policy("always"):
        return xmsa.squareform([5.0])[1, 0] == 5

def p_value():
    return 0 < xmsa.sphericity([[1, 2], [2, 1], [3, 5], [4, 4]]).pvalue < 1

def compiling():
    lock = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    return lock is not None and "count=0" not in repr(lock._lock)

def fork_when(moment, call):
    (thread := threading.Thread(target=call)).start()
    while not moment():
        assert thread.is_alive()
        time.sleep(0.001)
    if (child := os.fork()) == 0:
        signal.alarm(50)
        os._exit(0 if call() else 1)
    return child, thread

def status(child, thread):
    thread.join()
    return os.waitpid(child, 0)[1]

print(status(*fork_when(lambda: "scipy" in sys.modules, p_value)))
importing = fork_when(lambda: "numba" in sys.modules, kernel)
print(status(*fork_when(compiling, kernel)), status(*importing))
"""
    assert run_python(source).split() == ["0", "0", "0"]
