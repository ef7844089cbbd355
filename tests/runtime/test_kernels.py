"""The chooser under the default policy: who may compile, who may load, and how often it is asked."""

import collections
import importlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import xmsa
from xmsa._distance.search.screen import Screen
from xmsa._runtime import kernels, thresholds

X = np.empty(0)
COMPILE = thresholds.COMPILE_OPERATIONS
LOAD = thresholds.NUMBA_OPERATIONS + thresholds.LOAD_OPERATIONS


@pytest.fixture
def cached(monkeypatch):
    """A new process, whose cache on disk holds the modules in this set."""
    modules = set()
    monkeypatch.setattr(kernels, "_loaded", set())
    monkeypatch.setattr(kernels, "_done_without", collections.defaultdict(float))
    monkeypatch.setattr(kernels, "is_cached", lambda module, variant: module in modules)
    monkeypatch.setattr(kernels, "note_as_cached", lambda module, variant: modules.add(module))
    monkeypatch.setattr(kernels, "load", lambda name: name)
    return modules


def test_a_job_compiles_only_if_that_saves_more_than_it_takes(cached):
    assert kernels.load_numba("other", X, operations=0.9 * COMPILE) is None
    assert kernels.load_numba("leaf", X, operations=COMPILE) == "leaf_numba"
    assert cached == {"leaf_numba"}
    assert kernels.load_numba("leaf", X) == "leaf_numba"
    assert kernels.load_numba("leaf", X, "another variant") is None
    with xmsa.kernel_policy("never"):
        assert kernels.load_numba("leaf", X) is None


@pytest.mark.parametrize(("in_cache", "wait"), [({"leaf_numba"}, LOAD), (set(), COMPILE)])
def test_small_jobs_add_up_to_the_wait(cached, in_cache, wait):
    cached.update(in_cache)
    answers = [kernels.load_numba("leaf", X, operations=wait / 8) for _ in range(10)]
    assert answers == [None] * 7 + ["leaf_numba"] * 3


def test_a_job_counts_once_however_often_its_leaves_ask(cached):
    with kernels.job(COMPILE / 2):
        assert not any(kernels.load_numba("leaf", X) for _ in range(100))
    with kernels.job(COMPILE / 2):
        assert kernels.load_numba("leaf", X) == "leaf_numba"


def test_a_job_must_repay_all_its_modules(cached):
    with kernels.job(2 * COMPILE, modules=3):
        assert kernels.load_numba("leaf", X) is None


def test_a_cached_screen_does_not_stand_for_one_in_another_precision(cached, monkeypatch):
    rng = np.random.default_rng(0)
    usual = rng.normal(size=(500, 8))
    tight = 1e-9 * usual + rng.normal(size=(5, 8))[np.arange(500) % 5]
    kernels._loaded.add(kernels._Kernels(Screen.__module__, np.dtype("float32"), None))
    monkeypatch.setattr(kernels, "load", lambda name: SimpleNamespace(spatial_order=len))
    assert Screen(usual, 2**16).cpu
    assert not Screen(tight, 2**16).cpu


def test_warming_up_compiles_every_kernel_that_arrays_use():
    KernelCache = pytest.importorskip("xmsa._runtime.kernel_cache").KernelCache
    xmsa.warm_up()
    package = Path(xmsa.__file__).parent
    paths = [path.relative_to(package.parent).with_suffix("") for path in package.rglob("*_numba.py")]
    modules = [
        importlib.import_module(".".join(path.parts)) for path in paths if "gradients" not in path.name
    ]
    cached = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(getattr(value, "_cache", None), KernelCache)
    ]
    assert cached
    functions = [value for module in modules for value in vars(module).values() if hasattr(value, "py_func")]
    inner = {name for function in functions for name in function.py_func.__code__.co_names}
    assert {kernel.__name__ for kernel in cached if not kernel.signatures} - inner == set()
