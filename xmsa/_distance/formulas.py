"""The former names of `measures`."""

from .measures import Measure as Formula
from .measures import Summand as Term

__all__ = ["Formula", "Term"]
