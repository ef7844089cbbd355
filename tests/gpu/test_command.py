"""`ci/gpu` from start to finish, without a card."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import gpu
from tests import cupy_on_cpu

pytest.importorskip("triton")
COMMAND = Path(__file__).resolve().parents[2] / "ci" / "gpu"
rehearses = pytest.mark.skipif(
    bool(cupy_on_cpu.missing()) or cupy_on_cpu.has_real_cupy(), reason="a rehearsal needs CuPy's stand-in"
)
HIDE_PACKAGES = """
from importlib.machinery import PathFinder

hidden = {"click", "dask", "matplotlib", "mpmath", "pandas", "polars", "sklearn", "torch", "xdist"}
find = PathFinder.find_spec
PathFinder.find_spec = classmethod(lambda _, name, *where: None if name in hidden else find(name, *where))
"""


def run(folder, *arguments, **settings):
    command = [sys.executable, COMMAND, "--output", folder / "results.md", *arguments]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (folder / "results.md").exists(), done.stderr
    return done.returncode, (folder / "results.md").read_text("utf-8")


def table_rows(text):
    lines = [line for line in text.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


@rehearses
def test_a_rehearsal_tests_every_path_and_times_every_job(tmp_path):
    # CuPy's kernels take long to compile, so it gets only the jobs that come first.
    jobs = "ward.*100,000|: (?!.*CuPy)"
    status, results = run(
        tmp_path, "--rehearse", "--jobs", jobs, "tests/cluster/test_linkage.py::test_one_and_two_rows"
    )
    assert status == 0, results
    assert results.count("no card, but a rehearsal") == 4
    tests, timings = map(table_rows, results.split("## Benchmarks"))
    assert {backend: (verdict, summary[:8]) for backend, _, verdict, summary in tests[1:]} == dict.fromkeys(
        ["interpreted", "cupy-kernels", "torch-like-cuda", "cupy"], ("passed", "2 passed")
    )
    assert all(f"### {job.name}\n" in results for job in gpu.JOBS)
    assert len(timings) == len(gpu.JOBS) + len(gpu.plan(jobs, broken=[]))
    assert all(time or (contender, note) == ("cuhc", "absent") for contender, time, *_, note in timings)
    assert {contender for contender, *_ in timings} >= set(gpu.OURS)


@rehearses
def test_it_goes_on_after_failures_and_needs_no_other_package(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE_PACKAGES)
    tests = [
        "tests/no_such_file.py",
        "tests/estimators/test_estimators.py",
        "tests/gpu/test_stand_in.py::test_counts",
    ]
    status, results = run(tmp_path, "--rehearse", *tests, PYTHONPATH=str(tmp_path), CI="")
    assert status == 1
    assert results.count("FAILED. ModuleNotFoundError") == 3
    outcomes = [(backend, verdict) for backend, _, verdict, _ in table_rows(results)[1:]]
    assert outcomes == [("cupy", "FAILED"), ("cupy", "skipped"), ("cupy", "passed")]


def test_it_fails_without_a_card(tmp_path):
    status, results = run(tmp_path, CUDA_VISIBLE_DEVICES="")
    assert status == 1
    assert all(f"- {path}: FAILED" in results for path in gpu.OURS)


def test_an_overrun_is_stopped_and_recorded():
    worker = gpu.Worker(rehearsal=True)
    with pytest.raises(TimeoutError, match="stopped after 0 s"):
        worker.ask(0, "describe", "xmsa portable")
    assert worker.process is None
    found = gpu.plan("cityblock.*portable$", broken=[])
    list(gpu.measure(worker, found, list(found), time.monotonic()))
    assert "| xmsa portable |  |  |  |  | not reached in the time allowed |" in gpu.report(found)[0]


def test_ward_comes_first_and_compiles_outside_its_limit():
    requests = []

    def ask(limit, method, index, contender):
        requests.append((method, limit, gpu.JOBS[index].shape[0], contender))

    found = gpu.plan("CuPy", broken=[])
    list(gpu.measure(SimpleNamespace(ask=ask), found, filter(gpu.comes_first, found), math.inf))
    assert requests[:4] == [
        ("warm_up", gpu.WARM_UP_LIMIT, 100_000, "xmsa fused, CuPy"),
        ("time", 15, 100_000, "xmsa fused, CuPy"),
        ("warm_up", gpu.WARM_UP_LIMIT, 10**6, "xmsa fused, CuPy"),
        ("time", 30, 10**6, "xmsa fused, CuPy"),
    ]


def test_only_our_own_errors_and_disagreements_fail_the_run():
    good, wrong = (gpu.Timing(1.0, answer=np.array([1, value])) for value in (2, 2.1))
    broken, slow = gpu.Timing(note="out of memory", failed=True), gpu.Timing(note="stopped after 20 s")
    for other, sound in ((good, True), (slow, True), (wrong, False), (broken, False)):
        assert gpu.report({(0, "xmsa fused"): good, (0, "xmsa portable"): other})[1] == sound
        assert gpu.report({(0, "xmsa fused"): good, (0, "cuhc"): other})[1]
