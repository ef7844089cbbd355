"""Keeping gradients finite, and the memory that they need small."""

from collections.abc import Callable
from typing import Any

from .arrays import Array, namespace, tracks_gradient


def root(x: Array) -> Array:
    """The square root of `x`, which is not negative, with a zero gradient at zero."""
    xp = namespace(x)
    return xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, 1.0)), 0.0) if tracks_gradient(x) else xp.sqrt(x)


def recomputed(function: Callable[..., Array], *arguments: Any) -> Array:
    """``function(*arguments)`` on tensors, run again in the backward pass instead of being remembered."""
    from torch.utils.checkpoint import checkpoint

    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)
