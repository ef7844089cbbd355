"""Threads, BLAS settings, forks, memory limits, and when kernels are loaded."""

import os
import re
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import xmsa
from xmsa._arrays.floats import quiet_overflow
from xmsa._arrays.indexing import spans
from xmsa._runtime import limits, loading, memory, threads
from xmsa._runtime.memory import format_bytes, free_memory, require_memory
from xmsa._runtime.threads import parallel_map, thread_count

HOST = np.zeros(1)


def blas_threads():
    return [library.num_threads for library in threads._blas()]


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    with threadpool_limits(2, user_api="blas"):
        yield blas_threads()


def run_python(source):
    settings = os.environ | {"PYTHONPATH": str(Path(xmsa.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", source], env=settings, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_spans_cover_the_range():
    assert spans(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert spans(2, 0) == [slice(0, 1), slice(1, 2)]
    assert spans(0, 3) == []


def test_tiles_run_side_by_side_with_blas_held_to_one_thread(two_threads):
    meeting = threading.Barrier(2, timeout=60)

    def tile(k):
        meeting.wait()
        return k, set(blas_threads()) <= {1}, np.geterr()["over"], parallel_map(abs, [-k, k], HOST)

    with quiet_overflow():
        assert parallel_map(tile, range(4), HOST) == [(k, True, "ignore", [k, k]) for k in range(4)]
    assert blas_threads() == two_threads


def test_the_first_error_is_raised_and_blas_is_restored(two_threads):
    def tile(k):
        if k >= 3:
            raise ValueError(f"tile {k}")

    with pytest.raises(ValueError, match="tile 3"):
        parallel_map(tile, range(50), HOST)
    assert blas_threads() == two_threads


def test_calls_from_several_threads(two_threads):
    x = np.random.default_rng(0).normal(size=(80_000, 8))
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda k: (xmsa.moments(k * x).cov / k**2, xmsa.zscore(k * x)[0]), range(1, 9))
        )
    for cov, scores in results:
        np.testing.assert_allclose(cov, np.cov(x.T), atol=1e-13)
        np.testing.assert_allclose(scores, (x[0] - x.mean(axis=0)) / x.std(axis=0, ddof=1))
    assert blas_threads() == two_threads


def test_user_limits_are_honoured(monkeypatch):
    if blas_threads():
        with threadpool_limits(1, user_api="blas"):
            assert thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(parallel_map(lambda _: threading.get_ident(), range(9), HOST)) == {threading.get_ident()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_use_after_a_fork_in_the_middle_of_a_call():
    source = """
import os, signal, threading
import numpy as np, xmsa
from xmsa._runtime import threads

threads.thread_count = lambda: 2
x = np.random.default_rng(0).normal(size=(80_000, 8))
expected, before = xmsa.moments(x).cov, [library.num_threads for library in threads._blas()]
inside, leave = threading.Event(), threading.Event()
busy = threading.Thread(target=threads.parallel_map, args=(lambda _: (inside.set(), leave.wait()), [0, 1], x))
busy.start()
inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(60)
    restored = [library.num_threads for library in threads._blas()] == before
    os._exit(0 if restored and np.allclose(xmsa.moments(x).cov, expected) else 1)
leave.set()
print(os.waitpid(child, 0)[1])
"""
    assert run_python(source) == "0"


def test_small_inputs_load_no_compiler():
    source = """
import sys, numpy as np, xmsa
x = np.random.default_rng(0).normal(size=(5000, 20))
xmsa.moments(x).corr, xmsa.zscore(x), xmsa.efficacy(x)
print(sorted({"numba", "torch", "scipy", "pandas", "dask", "narwhals"} & set(sys.modules)))
"""
    assert run_python(source) == "[]"


def test_work_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda like: 10**9)
    require_memory(10**9, HOST, "The matrix", "Use less.")
    with pytest.raises(MemoryError, match=r"The matrix needs 19.6 GB, but 1 GB is free\. Use less\."):
        require_memory(19.6e9, HOST, "The matrix", "Use less.")


def container(root, membership, files):
    for name, text in {"../../../proc/self/cgroup": membership, **files}.items():
        path = (root / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return root


def test_limits_of_cgroups_version_2(tmp_path):
    statistics = "anon 300\nactive_file 150\ninactive_file 200\nshmem 50"
    files = {"outer/memory.max": 1000, "outer/inner/memory.max": "max"}
    files |= {"outer/cpu.max": "150000 100000", "outer/inner/cpu.max": "max 100000"}
    for group in ("outer", "outer/inner"):
        files |= {f"{group}/memory.current": 700, f"{group}/memory.stat": statistics}
    root = container(tmp_path, "0::/outer/inner", files)
    assert (limits.container_room(root), limits.cpu_quotas(root)) == ([650], [2])
    assert limits.container_room(tmp_path / "elsewhere") == limits.cpu_quotas(tmp_path / "elsewhere") == []


@pytest.mark.parametrize(("quota", "cores"), [(50_000, [1]), (-1, [])])
def test_limits_of_cgroups_version_1_where_the_own_group_is_mounted_as_the_root(tmp_path, quota, cores):
    files = {
        "memory/memory.limit_in_bytes": 1000,
        "memory/memory.usage_in_bytes": 700,
        "memory/memory.stat": "total_active_file 150\ntotal_inactive_file 200",
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
    }
    root = container(tmp_path, "5:cpuset:/box\n4:memory:/box\n1:cpu,cpuacct:/box\n0::/", files)
    assert (limits.container_room(root), limits.cpu_quotas(root)) == ([650], cores)


def test_a_cpu_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quotas", lambda: [1])
    assert thread_count() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux applies these limits")
@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_work_is_planned_within_a_ulimit(limit, field):
    source = f"""
import resource, sys, numpy as np, psutil, xmsa
allowed = psutil.Process().memory_info().{field} + 300 * 10**6
resource.setrlimit(resource.{limit}, (allowed, allowed))
x = np.arange(10_000.0)[:, None]
xmsa._runtime.thresholds.COMPILE_OPERATIONS = 1
print(xmsa.pdist(x[:3]).tolist(), "numba" in sys.modules)
try:
    xmsa.pdist(x)
except MemoryError as error:
    print(error)
"""
    small, large = run_python(source).splitlines()
    assert small == "[1.0, 2.0, 1.0] False"
    assert re.search(r"needs 4\d\d MB, but [12]\d\d MB is free", large)


def test_tiles_are_done_where_no_thread_can_be_started(two_threads, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_workers", threads._Workers())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr("_thread.start_new_thread", refuse)
    assert parallel_map(abs, [-1, -2, -3], HOST) == [1, 2, 3]
    assert loading.undisturbed(abs, -1) == 1


@pytest.mark.parametrize(("fraction", "free"), [(1.0, 700), (0.25, 150), (0.05, 0)])
def test_torch_s_memory_fraction(monkeypatch, fraction, free):
    torch = pytest.importorskip("torch")
    answers = {
        "mem_get_info": (500, 1000),
        "memory_reserved": 300,
        "memory_allocated": 100,
        "get_per_process_memory_fraction": fraction,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda place, answer=answer: answer)
    monkeypatch.setattr(memory, "is_tensor", lambda x: True)
    assert free_memory(types.SimpleNamespace(device=torch.device("cuda"))) == free


@pytest.mark.parametrize(("size", "text"), [(12, "12 bytes"), (999_700, "1 MB"), (2.5e15, "2.5 PB")])
def test_format_bytes(size, text):
    assert format_bytes(size) == text


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_use_in_a_data_loader_worker():
    source = """
import numpy as np, torch, xmsa
x = np.random.default_rng(0).normal(size=(1500, 6))

def heights(_=None):
    with xmsa.kernel_policy("always"):
        return xmsa.linkage(torch.from_numpy(x)).heights

expected = heights()  # The thread pool exists before the workers are forked.
options = {"num_workers": 1, "multiprocessing_context": "fork", "collate_fn": heights}
print([torch.allclose(found, expected) for found in torch.utils.data.DataLoader(range(2), **options)])
"""
    assert run_python(source) == "[True, True]"
