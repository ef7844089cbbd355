"""The former home of part of `pairwise_numba`."""

from .pairwise_numba import four_squares, pack

__all__ = ["four_squares", "pack"]
