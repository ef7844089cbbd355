"""Warnings that point at the caller's line."""

import os
import sys
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class StatisticalWarning(UserWarning):
    """The result is valid, but the data limit what it means: collinearity, a Heywood case, a fragile sign."""


def in_package(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def warn(message: str) -> None:
    """Issue a `StatisticalWarning` from the first frame outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and in_package(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, StatisticalWarning, stacklevel=level)
