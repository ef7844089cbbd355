"""Keeping gradients finite, and the memory that they need small."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from .namespace import is_tensor, namespace
from .types import Array

T = TypeVar("T")


def root(x: Array) -> Any:
    """The square root, which is 0 for what rounding has made negative, and has a zero gradient at zero."""
    xp = namespace(x)
    if not tracks_gradient(x):
        return xp.sqrt(xp.where(x > 0, x, 0.0))
    return xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, 1.0)), 0.0)


def with_gradient(values: Array, carrier: Array) -> Any:
    """`values`, which have no gradient of their own, with that of `carrier`."""
    return values + (carrier - detach(carrier))


def recomputed(function: Callable[..., Array], *arguments: Any) -> Array:
    """``function(*arguments)`` on tensors, run again in the backward pass instead of being remembered."""
    from torch.utils.checkpoint import checkpoint

    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)


def tracks_gradient(*arrays: object) -> bool:
    """Whether autograd would follow an operation on any of `arrays`, backward or forward."""
    return any(is_tensor(x) and _is_followed(x, sys.modules["torch"]) for x in arrays)


def _is_followed(x: Any, torch: Any) -> bool:
    backward = x.requires_grad and torch.is_grad_enabled()
    return backward or torch.autograd.forward_ad.unpack_dual(x).tangent is not None


def detach(x: T) -> T:
    return x.detach() if is_tensor(x) else x
