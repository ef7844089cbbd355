"""The former home of `squareform`."""

from .condensed import squareform

__all__ = ["squareform"]
