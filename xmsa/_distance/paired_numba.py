"""The former home of part of `pairwise_numba`."""

from .pairwise_numba import squared_gap

__all__ = ["squared_gap"]
