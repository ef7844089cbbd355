"""Comes before the real CuPy on the search path, and gives way to it once CUDA has been replaced."""

from tests.cupy_on_cpu.replacement import import_cupy

import_cupy()
