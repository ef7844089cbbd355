"""Keeping gradients finite, and the memory that they need small."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from .core import detach
from .types import Array

_hidden: list[Callable[..., Any]] = []


def with_gradient(values: Array, carrier: Array) -> Any:
    """`values`, which have no gradient of their own, with that of `carrier`."""
    return values + (carrier - detach(carrier))


def recomputed(function: Callable[..., Array], *arguments: Any) -> Array:
    """``function(*arguments)`` on tensors, run again in the backward pass instead of being remembered."""
    from torch.utils.checkpoint import checkpoint

    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)


@functools.cache
def _probe() -> Callable[[], None]:
    """A function that does nothing. Having no ``setup_context``, it is refused within ``torch.func``."""
    function, nothing = sys.modules["torch"].autograd.Function, staticmethod(lambda *_: None)
    # Past that check `apply` goes on to its base class, where making a node would take ten times as long.
    idle = type("Idle", function.__bases__, {"apply": nothing})
    probe: Any = type("Probe", (function, idle), {"forward": nothing})
    return probe.apply


def is_transformed() -> bool:
    """Whether a transform of ``torch.func`` is at work, under which a tensor has no memory to share."""
    try:
        _probe()()
    except RuntimeError:
        return True
    return False


def has_memory(x: Any) -> bool:
    """Whether a tensor holds its own values, as one in a batch of gradients does not."""
    try:
        x.data_ptr()
    except RuntimeError:
        return False
    return True


def uncompiled(function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``, hidden from ``torch.compile``, which would mix up tensors and NumPy views.

    Code that the compiler has given up on cannot tell that it is still watching, so this does not ask.
    """
    if "torch._dynamo" not in sys.modules:  # Nothing was compiled, and to import it takes seconds.
        return function(*arguments)
    if not _hidden:
        _hidden.append(sys.modules["torch"].compiler.disable(lambda function, given: function(*given)))
    return _hidden[0](function, arguments)
