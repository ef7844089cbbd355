"""A file appears whole or not at all, and no draft stays behind."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from xmsa import _files

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(params=["unnamed", "named"])
def old(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    (path := tmp_path / "old").write_bytes(b"old")
    return path


def write(path, content, failure=None):
    with _files.replacing(path) as file:
        file.write(content)
        if failure:
            raise failure


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_permissions_are_kept_or_are_those_of_any_new_file(old):
    usual = old.stat().st_mode
    old.chmod(0o640)
    write(old, b"replaced")
    write(new := old.with_name("new"), b"new")
    assert contents(old.parent) == {"old": b"replaced", "new": b"new"}
    assert (old.stat().st_mode & 0o777, new.stat().st_mode) == (0o640, usual)


def test_a_full_disk_is_reported_under_the_name_of_the_file(old):
    with pytest.raises(OSError, match=r"No space left: '.*old'"):
        write(old, b"half", OSError(errno.ENOSPC, "No space left"))
    assert contents(old.parent) == {"old": b"old"}


def test_a_killed_save_leaves_the_folder_as_it_was(tmp_path):
    if (probe := _files._unnamed_file(tmp_path)) is None:
        pytest.skip("this file system has no unnamed files")
    probe.close()
    (path := tmp_path / "old").write_bytes(b"old")
    program = """
import os, signal, sys, xmsa
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
xmsa.save(xmsa.scaler([[1], [3]]), sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", program, path], cwd=ROOT).returncode == -signal.SIGKILL
    assert contents(tmp_path) == {"old": b"old"}


def test_only_abandoned_drafts_are_removed(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    abandoned, in_use, other = f".xmsa-{'a' * 16}.tmp", f".xmsa-{'b' * 16}.tmp", ".xmsa-notes.tmp"
    for name in (abandoned, in_use, other):
        (tmp_path / name).touch()
    for name in (abandoned, other):
        os.utime(tmp_path / name, (0, 0))
    write(tmp_path / "new", b"new")
    assert contents(tmp_path).keys() == {in_use, other, "new"}
