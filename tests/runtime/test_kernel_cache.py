"""Kernels are compiled only when that pays, are kept on disk, and work whatever happens to the disk."""

import errno
import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
START = """
import sys, numpy as np, xmsa
def distances(n):
    assert xmsa.pdist(np.arange(2.0 * n).reshape(n, 2) * [1.5, 2])[0] == 5
def kernel():
    return getattr(sys.modules.get("xmsa._distance.pairwise_numba"), "_fill_squares", None)
xmsa._runtime.thresholds.COMPILE_OPERATIONS = 1e6
xmsa._runtime.thresholds.LOAD_OPERATIONS = 0
xmsa._runtime.thresholds.NUMBA_OPERATIONS = 4e4
"""


def run(program, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    subprocess.run([sys.executable, "-c", START + program], cwd=ROOT, env=environment, check=True)


def test_small_jobs_use_what_a_large_one_compiled(tmp_path):
    many_small = "for _ in range(50): distances(50)\n"
    run(
        many_small + "assert 'numba' not in sys.modules\ndistances(2000)\nassert kernel().stats.cache_misses",
        tmp_path,
    )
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
distances(2000)
assert kernel().signatures and kernel().stats.cache_path is None
"""
    run(program, tmp_path)


#: A small kernel, in place of ours: `scaled` loads or compiles it for one dtype, and says which it did.
SMALL = """
import numpy as np
from xmsa._runtime.jit import kernel

def total(x):
    return 3 * x[0] + x[1]

compiled = kernel(total)

def scaled(dtype="f8"):
    assert compiled(np.array([2, 1], dtype)) == 7
    return "compiled" if compiled.stats.cache_misses else "loaded"
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """A function that gives `scaled` as a new process would have it."""
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path / "cache"))
    (source := tmp_path / "small.py").write_text(SMALL)

    def start():
        module = types.ModuleType("small")
        monkeypatch.setitem(sys.modules, "small", module)
        exec(compile(SMALL, source, "exec"), vars(module))
        return module.scaled

    return start


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "one bit of the machine code": lambda content: flipped(content, len(content) // 8),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_replaced(fresh, tmp_path, damage):
    assert fresh()() == "compiled"
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [fresh()(), fresh()()] == ["compiled", "loaded"]


def test_writers_do_not_share_files_and_code_for_other_types_is_never_run(fresh, tmp_path):
    one, other = fresh(), fresh()
    assert [one("f8"), other("i4"), fresh()("f8"), fresh()("i4")] == ["compiled"] * 2 + ["loaded"] * 2
    first, second = tmp_path.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    assert sorted([fresh()("f8"), fresh()("i4")]) == ["compiled", "loaded"]


def test_a_full_disk_leaves_nothing_behind(fresh, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert fresh()() == "compiled"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_cache_folder_that_is_taken_away(fresh, tmp_path):
    scaled = fresh()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert scaled() == "compiled"
