"""A stand-in for a CUDA card, on which the real CuPy wheel runs.

CuPy's own dispatch, memory pool and kernel sources run unchanged. What lies under them is replaced:

=============== ==================================================================
`installation`  The pinned wheels, kept apart from the environment
`replacement`   Puts the following in the place of CUDA's, when CuPy is imported
`devices`       The runtime: two devices, their memory and their streams
`kernels`       The compiler and the driver, with g++ and the C++ in ``cuda/``
`primitives`    Thrust's sorts and CUB's device-wide routines, with NumPy
`linalg`        cuBLAS and cuSOLVER, with LAPACK
`interpreter`   Lets Triton's interpreter take these arrays
`counts`        Launches, downloads and uploads
=============== ==================================================================

``python -m tests.cupy_on_cpu COMMAND`` runs a command on it. Tests take the `stand_in` fixture.
"""

from .counts import counting
from .devices import device_memory
from .installation import enable, environment, has_real_cupy, missing

__all__ = ["counting", "device_memory", "enable", "environment", "has_real_cupy", "missing"]
