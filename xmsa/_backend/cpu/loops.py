"""Compiling plain Python loops over host arrays, for inputs large enough to repay it."""

import functools

from .jit import kernel

compiled = functools.cache(functools.partial(kernel, uses=__name__))
