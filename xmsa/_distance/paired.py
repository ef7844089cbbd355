"""The former home of part of `pairwise`."""

from .pairwise import paired

__all__ = ["paired"]
