"""Keeping gradients finite, and the memory that they need small."""

from collections.abc import Callable
from typing import Any

from .arrays import Array, detach, namespace, tracks_gradient


def root(x: Array) -> Array:
    """The square root, which is 0 for what rounding has made negative, and has a zero gradient at zero."""
    xp = namespace(x)
    if not tracks_gradient(x):
        return xp.sqrt(xp.where(x > 0, x, 0.0))
    return xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, 1.0)), 0.0)


def with_gradient(values: Array, carrier: Array) -> Array:
    """`values`, which have no gradient of their own, with that of `carrier`."""
    return values + (carrier - detach(carrier))


def recomputed(function: Callable[..., Array], *arguments: Any) -> Array:
    """``function(*arguments)`` on tensors, run again in the backward pass instead of being remembered."""
    from torch.utils.checkpoint import checkpoint

    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)
