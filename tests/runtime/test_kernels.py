"""The chooser under the default policy: who may compile, who may load, and how often it is asked."""

import collections

import numpy as np
import pytest

import xmsa
from xmsa._runtime import kernels, thresholds

X = np.empty(0)
SMALL = thresholds.COMPILE_OPERATIONS / 2


@pytest.fixture
def cached(monkeypatch):
    """A new process, whose cache on disk holds the modules in this set."""
    modules = set()

    def in_cache(wanted, *, from_now_on):
        if from_now_on:
            modules.add(wanted.module)
        return wanted.module in modules

    monkeypatch.setattr(kernels, "_loaded", set())
    monkeypatch.setattr(kernels, "_done_without", collections.defaultdict(float))
    monkeypatch.setattr(kernels, "_in_cache", in_cache)
    monkeypatch.setattr(kernels, "load", lambda name: name)
    return modules


def test_a_large_job_compiles_and_later_ones_share_its_kernels(cached):
    assert kernels.load_numba("leaf", X, operations=SMALL) is None
    assert kernels.load_numba("leaf", X, operations=2 * SMALL) == "leaf_numba"
    assert kernels.load_numba("leaf", X) == "leaf_numba"
    assert kernels.load_numba("leaf", X, "another variant") is None
    with xmsa.kernel_policy("never"):
        assert kernels.load_numba("leaf", X) is None


def test_small_jobs_add_up_to_loading_but_never_to_compiling(cached):
    cached.add("known")
    assert not any(kernels.load_numba("new", X, operations=SMALL) for _ in range(100))
    answers = [kernels.load_numba("known", X, operations=SMALL) for _ in range(100)]
    assert answers.index("known_numba") + 1 == thresholds.LOAD_OPERATIONS / SMALL


def test_a_job_counts_once_however_often_its_leaves_ask(cached):
    cached.add("known")
    with kernels.job(SMALL):
        assert not any(kernels.load_numba("known", X) for _ in range(100))
    with kernels.job(2 * SMALL):
        assert kernels.load_numba("new", X) == "new_numba"
