"""A small `pca` takes a short way through the package."""

import sys
import traceback
from pathlib import Path

import numpy as np

import xmsa

PACKAGE = Path(xmsa.__file__).parent


def test_a_small_table_visits_few_files_and_frames(monkeypatch):
    for library in ("cupy", "torch"):  # With these, a call also minds the device and the transforms.
        monkeypatch.delitem(sys.modules, library, raising=False)
    x = np.random.default_rng(0).normal(size=(200, 5))
    files, depths = set(), []

    def in_package(frame):
        return Path(frame.f_code.co_filename).is_relative_to(PACKAGE)

    def note(frame, event, argument):
        if event != "call" or not in_package(frame):
            return
        files.add(frame.f_code.co_filename)
        if frame.f_code.co_name == "matmul" and frame.f_locals["b"].shape[0] == len(x):
            depths.append(sum(in_package(outer) for outer, _ in traceback.walk_stack(frame)))

    sys.setprofile(note)
    try:
        xmsa.pca(x)
    finally:
        sys.setprofile(None)
    assert len(files) <= 15, files
    assert 0 < max(depths) <= 12
