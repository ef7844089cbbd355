"""Numba kernels for leaf primitives. Reached only through `dispatch.tuned`, since Numba is slow to import.

Kernels are serial and release the GIL. `parallel_map` supplies the threads, so they survive a fork, obey
the user's limits and can be interrupted between tiles.
"""
