"""Keeping gradients finite, and the memory that they need small."""

from collections.abc import Callable
from typing import Any

from .core import detach
from .types import Array


def with_gradient(values: Array, carrier: Array) -> Any:
    """`values`, which have no gradient of their own, with that of `carrier`."""
    return values + (carrier - detach(carrier))


def recomputed(function: Callable[..., Array], *arguments: Any) -> Array:
    """``function(*arguments)`` on tensors, run again in the backward pass instead of being remembered."""
    from torch.utils.checkpoint import checkpoint

    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)


def has_memory(x: Any) -> bool:
    """Whether a tensor holds its own values, as one in a batch of gradients does not."""
    try:
        x.data_ptr()
    except RuntimeError:
        return False
    return True
