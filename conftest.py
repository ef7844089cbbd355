"""Fixtures that run each test on every back end at hand, in both float dtypes."""

import collections
import contextlib
import functools
import importlib.util
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests import cupy_on_cpu, like_cuda
from tests.cupy_on_cpu.interpreter import interpreting
from xmsa._arrays import core as arrays
from xmsa._arrays.core import device, namespace, to_host
from xmsa._runtime.kernels import kernel_policy, triton_runs_on

os.environ.setdefault("MPLBACKEND", "agg")
# Triton chooses between its compiler and its interpreter once, when it is imported.
os.environ.setdefault("TRITON_INTERPRET", "0" if shutil.which("nvidia-smi") else "1")

IN_CI = os.environ.get("CI") == "true"
ON_STAND_IN = not cupy_on_cpu.has_real_cupy()
if ON_STAND_IN and not cupy_on_cpu.missing():
    cupy_on_cpu.enable()

# These have no examples, and cannot be imported on every machine.
collect_ignore = ["tests/cupy_on_cpu"]
collect_ignore_glob = ["xmsa/*triton*.py"]
if not all(map(importlib.util.find_spec, ("click", "matplotlib", "polars"))):
    collect_ignore.append("xmsa/cli")

REFERENCE = Path(__file__).resolve().parent.parent / "shared" / "reference"

# Library, device, and whether the kernels are forced on or off. The strict device catches a stray host copy
# or a missing `device=`. Without a card, CuPy runs on its stand-in.
BACKENDS = {
    "numpy": ("numpy", None, "never"),
    "numpy-kernels": ("numpy", None, "always"),
    "torch": ("torch", "cpu", "never"),
    "torch-like-cuda": ("torch", "cpu", "never"),
    "strict": ("array_api_strict", "device1", "never"),
    "cupy": ("cupy", None, "auto"),
    "torch-cuda": ("torch", "cuda", "auto"),
    "cupy-kernels": ("cupy", None, "always"),
    "torch-cuda-kernels": ("torch", "cuda", "always"),
    "interpreted": ("torch", "cpu", "always"),
}
# These use the GPU's fused kernels. They run only the tests marked `fused`, unless --backend names them.
FUSED = ("interpreted", "cupy-kernels", "torch-cuda-kernels")
IN_INTERPRETER = ("interpreted", "cupy-kernels") if ON_STAND_IN else ("interpreted",)


@dataclass(frozen=True)
class Backend:
    name: str
    xp: Any
    device: Any
    precision: str

    @property
    def dtype(self):
        return getattr(self.xp, self.precision)

    def array(self, values, dtype=None):
        """`values` on this back end, in its float dtype unless `dtype` names another."""
        return self.xp.asarray(np.array(values, dtype=dtype or self.precision, order="C"), device=self.device)

    def pick(self, float64, float32):
        """One of two values, such as tolerances, by precision."""
        return float64 if self.precision == "float64" else float32

    def host(self, array):
        """A result as a NumPy array, once it has been seen to be in this library and on this device."""
        assert namespace(array) is self.xp
        assert device(array) == self.device
        return to_host(array)

    def assert_close(self, actual, expected, *, rtol=None, atol=0.0):
        """Check a result's library, device, dtype, shape and values."""
        assert actual.dtype == self.dtype
        assert tuple(actual.shape) == np.shape(expected)
        rtol = self.pick(1e-10, 1e-5) if rtol is None else rtol
        np.testing.assert_allclose(self.host(actual), expected, rtol=rtol, atol=atol)


@contextlib.contextmanager
def as_gpu():
    """CPU tensors take a GPU's path, which never warns of overflow or NaN."""
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(arrays, "CPU_DEVICES", frozenset())
        yield


@pytest.fixture
def gpu_path():
    with as_gpu():
        yield


@contextlib.contextmanager
def running_as(name):
    """What makes a back end, beside its library and device."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(kernel_policy(BACKENDS[name][2]))
        if name in ("interpreted", "torch-like-cuda"):
            stack.enter_context(as_gpu())
            stack.enter_context(like_cuda.arithmetic())
        if name == "cupy-kernels" and ON_STAND_IN:
            stack.enter_context(np.errstate(all="ignore"))
            stack.enter_context(interpreting())
        yield


def kernels_run(name, probe):
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        return False
    if (name in IN_INTERPRETER) != (os.environ["TRITON_INTERPRET"] == "1"):
        return False
    with running_as(name):
        return bool(triton_runs_on(probe))


@functools.cache
def locate(name):
    """The namespace and device of a back end, or the reason why it is missing."""
    library, place, _ = BACKENDS[name]
    if library == "cupy" and ON_STAND_IN and (reason := cupy_on_cpu.missing()):
        return reason
    try:
        module = importlib.import_module(library)
        if library == "array_api_strict":
            place = module.Device(place)
        probe = module.zeros(1) if place is None else module.zeros(1, device=place)
    except Exception as error:  # Each library has its own way to say that there is no GPU.
        return f"{name} is not available: {error}"
    if name in FUSED and not kernels_run(name, probe):
        return f"{name} is not available: Triton is missing, or cannot run on this device"
    return namespace(probe), device(probe)


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=list(BACKENDS),
        help="test on this back end only, and fail if it is missing (may be repeated)",
    )
    parser.addoption("--only-backends", action="store_true", help="leave out the tests that take no back end")


def pytest_configure(config):
    always_needed = ["cupy"] if IN_CI else []
    for name in config.getoption("backend") or always_needed:
        if isinstance(reason := locate(name), str):
            raise pytest.UsageError(reason)


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if "backend_name" not in getattr(item, "fixturenames", ()):
            return not config.getoption("only_backends")
        return item.callspec.params["backend_name"] in BACKENDS  # It is a placeholder if none was suitable.

    items[:] = filter(wanted, items)


def missing_package(error):
    """The package whose absence caused `error`, if any."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        return None if importlib.util.find_spec(package) else package
    return error.__cause__ and missing_package(error.__cause__)


def skip_if_a_package_is_missing(report, call):
    """A machine with a card may have little but the array libraries. In CI, nothing may be missing."""
    if report.failed and call.excinfo and not IN_CI and (package := missing_package(call.excinfo.value)):
        report.outcome = "skipped"
        report.longrepr = report.nodeid, 0, f"Skipped: {package} is not installed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return skip_if_a_package_is_missing(report, report.call)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    return skip_if_a_package_is_missing((yield), call)


def pytest_terminal_summary(terminalreporter):
    """Each reason for skipping once, where pytest would repeat it for every test."""
    reasons = collections.Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} x {reason}")


def pytest_generate_tests(metafunc):
    if "backend_name" in metafunc.fixturenames:
        fused, asked = metafunc.definition.get_closest_marker("fused"), metafunc.config.getoption("backend")
        if fused:
            names = [name for name in asked or FUSED if name in FUSED]
        else:
            names = asked or [name for name in BACKENDS if name not in FUSED]
        if "stand_in" in metafunc.fixturenames:
            names = [name for name in names if BACKENDS[name][0] == "cupy"]
        metafunc.parametrize("backend_name", names)


@pytest.fixture
def place(backend_name):
    if isinstance(found := locate(backend_name), str):
        pytest.skip(found)
    with running_as(backend_name):
        yield backend_name, *found


@pytest.fixture
def stand_in(place):
    """The package `tests.cupy_on_cpu`. The test runs on CuPy alone, and may set its pools' limits."""
    if not ON_STAND_IN:
        pytest.skip("this needs CuPy's stand-in, and a real card is in use")
    yield cupy_on_cpu
    cupy = sys.modules["cupy"]
    for number in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(number):
            cupy.get_default_memory_pool().set_limit(0)


@pytest.fixture(params=["float64", "float32"])
def backend(request, place):
    return Backend(*place, request.param)


@pytest.fixture
def backend64(place):
    """Every back end in float64 only, for cases that float32 cannot represent."""
    return Backend(*place, "float64")


@dataclass(frozen=True)
class Reference:
    root: Path

    def expected(self, folder):
        return json.loads((self.root / folder / "expected.json").read_text(encoding="utf-8"))

    def table(self, path, **options):
        """A file of numbers; a CSV file has a header line."""
        layout = {"delimiter": ",", "skiprows": 1} if path.endswith(".csv") else {}
        return np.loadtxt(self.root / path, **layout | options)


@pytest.fixture(scope="session")
def reference():
    if not REFERENCE.is_dir():
        pytest.skip("the reference data is not in ../shared/reference, beside the checkout")
    return Reference(REFERENCE)


@pytest.fixture(autouse=True)
def closed_figures():
    """No test or example leaves a figure behind."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def batches_as_given(request, monkeypatch):
    """Small batches are joined, so the tests' would never be merged. Only on torch is that left on."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if parameters.get("backend_name") != "torch":
        monkeypatch.setattr("xmsa._runtime.thresholds.GATHERED_ENTRIES", (0, 0))
