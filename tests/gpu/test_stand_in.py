"""The stand-ins behave as a card would, where the other tests rely on that."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import like_cuda


@pytest.fixture
def cupy(stand_in):
    return sys.modules["cupy"]


def test_the_demo_prints_on_cupy_what_it_prints_on_numpy(stand_in, tmp_path):
    pytest.importorskip("polars")

    def demo(backend):
        command = [sys.executable, "-m", "tests.cupy_on_cpu", "python", "-W", "error", "-m", "xmsa", "demo"]
        return subprocess.check_output(
            [*command, "--backend", backend], env=stand_in.environment(), text=True
        )

    on_cupy = demo("cupy")
    assert "Least squares" in on_cupy
    assert on_cupy == demo("numpy")


def test_counts(stand_in, cupy):
    with stand_in.counting() as counts:
        x = cupy.asarray(np.ones((3, 3)))
        y = (x + x + x) @ x
        cupy.cuda.Device().synchronize()
        assert y.get().tolist() == 3 * [[9, 9, 9]]
    assert [(kernel.name, count) for kernel, count in counts.kernels.items()] == [
        ("cupy_add__float64_float64_float64", 2)
    ]
    assert (counts.launches, counts.downloads, counts.uploads) == (3, 2, 1)
    assert counts.downloaded_bytes == counts.uploaded_bytes == 72


@pytest.mark.parametrize("job", [lambda x: x + x, lambda x: x @ x, lambda x: x.sum(), lambda x: x.sort()])
def test_an_array_is_refused_while_another_device_is_current(cupy, job):
    with cupy.cuda.Device(1):
        x = cupy.ones((2, 2))
        job(x)
    with pytest.raises((ValueError, RuntimeError), match="current device"):
        job(x)


def test_each_thread_has_its_own_current_device(cupy):
    with cupy.cuda.Device(1), ThreadPoolExecutor() as pool:
        assert pool.submit(cupy.cuda.runtime.getDevice).result() == 0


def test_memory_is_accounted_for_and_limited(stand_in, cupy):
    pool, device = cupy.get_default_memory_pool(), cupy.cuda.Device()
    pool.free_all_blocks()
    with stand_in.device_memory(10**9):
        held = cupy.empty(2**27, "uint8")
        assert device.mem_info == (10**9 - pool.total_bytes(), 10**9)
    pool.set_limit(pool.total_bytes() + 2**20)
    with pytest.raises(MemoryError):
        cupy.empty_like(held)


def test_the_kernels_are_cupys_own(cupy):
    """This rounding to float32 has been seen on a card."""
    least = cupy.ones(1)
    cupy.minimum.at(least, cupy.zeros(1, int), cupy.full(1, 0.1))
    assert least.item() == float(np.float32(0.1))


def test_threads_do_not_run_in_numpys_order(cupy):
    x = cupy.zeros(1)
    x[cupy.zeros(300, int)] = cupy.arange(300.0)
    assert x.item() != 299


@pytest.mark.parametrize("shape", [(3, 5), (700, 3), (3, 5000)])
def test_reductions_and_scans(cupy, shape):
    x = np.random.default_rng(0).integers(50, size=shape).astype(float)
    for name in ("sum", "argmin", "cumsum"):
        for axis in (None, 0, 1):
            assert getattr(cupy.asarray(x), name)(axis=axis).tolist() == getattr(x, name)(axis=axis).tolist()


@pytest.mark.parametrize("name", ["cholesky", "inv", "pinv", "det", "eigvalsh"])
def test_linear_algebra(cupy, name):
    x = np.random.default_rng(0).normal(size=(5, 4))
    a = x.T @ x if name in ("cholesky", "eigvalsh") else x if name == "pinv" else x[1:]
    found = getattr(cupy.linalg, name)(cupy.asarray(a))
    np.testing.assert_allclose(found.get(), getattr(np.linalg, name)(a), rtol=1e-10)


def test_tensors_get_the_habits_of_cuda():
    torch = pytest.importorskip("torch")
    x = torch.tensor([49.0], dtype=torch.float64)
    with like_cuda.arithmetic():
        assert (x / 49).item() == 49 * (1 / 49) != 1
        with pytest.raises(NotImplementedError, match="no matrix product"):
            x.long() @ x.long()
    assert (x / 49).item() == 1
