"""Importing the real CuPy with the stand-in in the place of CUDA."""

import ctypes
import importlib
import importlib.machinery
import importlib.util
import os
import re
import sys

from . import devices, kernels, linalg, primitives
from .installation import TOOLKIT, WHEELS

_C_TYPES = {
    "PyObject *": ctypes.py_object,
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "intptr_t": ctypes.c_ssize_t,
    "size_t": ctypes.c_size_t,
}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_set_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


def _redirect(capsule, function):
    """Point a capsule at `function`. Cython exports a C function in a capsule named by its signature."""
    result, parameters = re.fullmatch(r"(.+?) ?\((.*)\)", _capsule_name(capsule).decode()).groups()
    # Cython's own parameters come last, and can be ignored.
    given = [name for name in parameters.split(", ") if name != "void" and "__pyx" not in name]
    callback = ctypes.PYFUNCTYPE(*(_C_TYPES[name] for name in (result, *given)))(function)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))  # CuPy calls it until the process ends.
    _set_capsule(capsule, callback)


def _replace_functions(module, replacement):
    """Put each public method of `replacement` in `module`, also for the Cython modules imported later."""
    for name in dir(replacement):
        if not name.startswith("_"):
            setattr(module, name, getattr(replacement, name))
            if capsule := getattr(module, "__pyx_capi__", {}).get(name):
                _redirect(capsule, getattr(replacement, name))


def _replace_module(module):
    package, _, name = module.__name__.rpartition(".")
    sys.modules[module.__name__] = module
    setattr(importlib.import_module(package), name, module)


def import_cupy():
    """Afterwards ``sys.modules`` holds the real package, which is what an ``import cupy`` under way gives."""
    os.environ["CUDA_PATH"] = str(TOOLKIT)  # CuPy looks there for CUDA's headers.
    for library in ("libnvrtc-builtins.so.13.0", "libnvrtc.so.13"):  # It takes these if they are loaded.
        ctypes.CDLL(TOOLKIT / "lib" / library)
    from cupy_backends.cuda.api import driver, runtime

    _replace_functions(runtime, devices.runtime)
    _redirect(runtime.__pyx_capi__["_ensure_context"], lambda: None)
    _replace_functions(driver, kernels.driver)
    _replace_module(linalg.cublas)
    _replace_module(linalg.cusolver)

    spec = importlib.machinery.PathFinder.find_spec("cupy", [str(WHEELS)])
    sys.modules["cupy"] = cupy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(cupy)

    _replace_module(linalg.cupyx_cusolver)
    _replace_functions(cupy.cuda.thrust, primitives.Thrust())
    _replace_functions(cupy.cuda.cub, primitives.Cub(cupy))
    cupy.cuda.compiler._compile_module_with_cache = kernels.compile_module
