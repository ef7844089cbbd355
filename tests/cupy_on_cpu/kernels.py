"""NVRTC and the CUDA driver: g++ makes a shared library of each kernel, and ``cuda/grid.cpp`` runs it."""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from .counts import Kernel, record
from .installation import CACHE, HERE, TOOLKIT, WHEELS, build_once, digest

_SOURCES = HERE / "cuda"
_HEADERS = WHEELS / "cupy" / "_core" / "include"
# CUDA's compiler allows type punning and wraps signed integers, and CuPy's kernels rely on both.
_FLAGS = [
    "-std=c++17",
    "-O1",
    "-march=x86-64-v2",
    "-w",
    "-pipe",
    "-fPIC",
    "-fpermissive",
    "-fno-strict-aliasing",
    "-fwrapv",
]
_FLAGS += [f"-I{_HEADERS}/{folder}" for folder in (".", "cupy/_cccl/libcudacxx", "cupy/_cccl/thrust")]
_FLAGS += [f"-I{TOOLKIT}/include"]
# Only a kernel's entry is compiled, not all that the headers define. It uses the process's libraries.
_KERNEL_FLAGS = ["-fwhole-program", "-shared", "-nostdlib"]
# A fibre is left by a jump, which a hardened build would take for an attack.
_GRID_FLAGS = ["-O2", "-fPIC", "-shared", "-fcf-protection=none"]


def _gxx(*arguments, source=None):
    done = subprocess.run(["g++", *arguments], input=source, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"CuPy's stand-in cannot compile this. Does cuda/ lack something?\n{done.stderr}")
    return done.stdout


@functools.cache
def _folder():
    """The cache for this compiler and these sources, with the grid's library and the precompiled header."""

    def build(draft):
        _gxx(*_GRID_FLAGS, _SOURCES / "grid.cpp", "-o", draft / "grid.so")
        _gxx(*_FLAGS, "-x", "c++-header", _SOURCES / "prelude.h", "-o", draft / "prelude.h.gch")

    texts = [path.read_text("utf-8") for path in sorted(_SOURCES.iterdir())]
    folder = CACHE / f"kernels-{digest(texts, _FLAGS, _KERNEL_FLAGS, _GRID_FLAGS, _gxx('--version'))}"
    build_once(folder, build)
    return folder


@functools.cache
def _grid():
    # PyDLL keeps the interpreter's lock, so only one kernel runs at a time.
    library = ctypes.PyDLL(_folder() / "grid.so", ctypes.RTLD_GLOBAL)
    library.run_grid.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_bool, *6 * [ctypes.c_uint]]
    return library


def _as_cpp(kernel):
    source = re.sub(r"#include <cub/block/.*", "", kernel.source)  # The prelude has ours.
    source = re.sub(r"extern __shared__ (.*)\[\]", r"__shared__ \1[MAX_SHARED_BYTES]", source)
    return f"{source}\nDEFINE_ENTRY({kernel.name})\n"


def _compile(kernel):
    source, macros = _as_cpp(kernel), [option for option in kernel.options if option.startswith("-D")]
    path = _folder() / f"{digest(source, macros)}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=_folder()) as scratch:
            draft, prelude = Path(scratch, "kernel.so"), ["-include", _folder() / "prelude.h"]
            _gxx(*_FLAGS, *_KERNEL_FLAGS, *macros, *prelude, "-x", "c++", "-", "-o", draft, source=source)
            os.replace(draft, path)  # Another process may be at the same work.
    return path


class Driver:
    """Each public method takes the place of the function of that name in ``cupy.cuda.driver``."""

    def __init__(self):
        self._kernels = {}  # By the address of its entry, a kernel and whether its threads meet at barriers.

    def _load(self, kernel):
        _grid()
        entry = ctypes.cast(ctypes.CDLL(_compile(kernel)).entry, ctypes.c_void_p).value
        self._kernels[entry] = kernel, bool(re.search("__sync|__shfl", kernel.source))
        return entry

    def moduleGetFunction(self, module, name):
        return module  # A module has one kernel, and both are known by its entry.

    def moduleUnload(self, module):
        pass

    def launchKernel(self, entry, gx, gy, gz, bx, by, bz, shared_bytes, stream, arguments, extra):
        kernel, has_barriers = self._kernels[entry]
        record.launch(kernel)
        _grid().run_grid(entry, arguments, has_barriers, gx, gy, gz, bx, by, bz)


driver = Driver()


def compile_module(source, options=(), **_):
    """Takes the place of CuPy's call of NVRTC."""
    from cupy.cuda import Module

    (name,) = re.findall(r'extern "C"\s+__global__\s+void\s+(\w+)', source)
    module = Module()
    module.ptr = driver._load(Kernel(name, source, tuple(options)))
    return module
