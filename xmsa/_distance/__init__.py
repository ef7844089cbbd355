"""Distances between rows."""

from .forms import squareform
from .tables import cdist, pdist

__all__ = ["cdist", "pdist", "squareform"]
