"""`ci/gpu` from start to finish, without a card."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks import gpu

pytest.importorskip("triton")
COMMAND = Path(__file__).resolve().parent.parent / "ci" / "gpu"


def run(folder, *arguments, **settings):
    command = [sys.executable, COMMAND, "--output", folder / "results.md", *arguments]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (folder / "results.md").exists(), done.stderr
    return done.returncode, (folder / "results.md").read_text("utf-8")


def test_a_rehearsal_tests_both_paths_and_times_every_job(tmp_path):
    status, results = run(tmp_path, "--rehearse", "tests/test_linkage.py::test_one_and_two_rows")
    assert status == 0, results
    assert "No card: a rehearsal" in results
    assert "### torch: passed" in results
    assert "### interpreted: passed" in results
    assert results.count("2 passed") == 2
    assert all(f"### {job.name}\n" in results for job in gpu.JOBS)
    assert "xmsa fused, CuPy" in next(line for line in results.splitlines() if line.startswith("Absent"))
    rows = [line.split(" | ") for line in results.splitlines() if line.startswith("| ")]
    assert len(rows) == sum(1 + len(job.contenders) for job in gpu.JOBS)
    assert all(time or note == "absent |" for _, time, *_, note in rows)


def test_it_fails_without_a_card(tmp_path):
    status, results = run(tmp_path, CUDA_VISIBLE_DEVICES="")
    assert status == 1
    assert "FAILED: this needs CuPy, torch with CUDA, and Triton" in results


def test_an_overrun_is_stopped_and_recorded():
    worker = gpu.Worker(rehearsal=True)
    with pytest.raises(TimeoutError, match="stopped after 0 s"):
        worker.ask(0, "describe")
    assert worker.process is None
    *_, found = gpu.timings(worker, time.monotonic(), "cityblock.*portable$")
    assert "| xmsa portable |  |  |  |  | not reached in the time allowed |" in gpu.report(found)[0]


def test_only_our_own_errors_and_disagreements_fail_the_run():
    good, wrong = (gpu.Timing(1.0, answer=np.array([1, value])) for value in (2, 2.1))
    broken, slow = gpu.Timing(note="out of memory", failed=True), gpu.Timing(note="stopped after 20 s")
    for other, sound in ((good, True), (slow, True), (wrong, False), (broken, False)):
        assert gpu.report({(0, "xmsa fused"): good, (0, "xmsa portable"): other})[1] == sound
        assert gpu.report({(0, "xmsa fused"): good, (0, "cuhc"): other})[1]
