"""Kernels are compiled only for large jobs, are kept on disk, and work where nothing can be written."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
START = """
import sys, numpy as np, xmsa
def distances(n):
    assert xmsa.pdist(np.arange(2.0 * n).reshape(n, 2) * [1.5, 2])[0] == 5
def kernel():
    return getattr(sys.modules.get("xmsa._backend.cpu.pairwise"), "_fill_squares", None)
xmsa._backend.dispatch.LARGE = 1e4
"""


def run(program, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    subprocess.run([sys.executable, "-c", START + program], cwd=ROOT, env=environment, check=True)


def test_small_jobs_use_what_a_large_one_compiled_and_never_compile(tmp_path):
    many_small = "for _ in range(50): distances(50)\n"
    run(many_small + "assert kernel() is None\ndistances(200)\nassert kernel().stats.cache_misses", tmp_path)
    first_small = "distances(50)\nassert 'numba' not in sys.modules\n"
    run(
        first_small + many_small + "assert kernel().stats.cache_hits and not kernel().stats.cache_misses",
        tmp_path,
    )


def test_nowhere_to_write(tmp_path):
    # Permissions do not bind an administrator, so the refusal is made at the call that tests a folder.
    program = """
import tempfile
def refuse(*args, **options):
    raise PermissionError
tempfile.TemporaryFile = refuse
distances(200)
assert kernel().signatures and kernel().stats.cache_path is None
"""
    run(program, tmp_path)
