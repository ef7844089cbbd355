"""Combining moments across the processes of ``torch.distributed``."""

import functools
import operator
from typing import Any

from ._arrays.types import A
from ._errors import InputError, InputTypeError
from ._moments.results import Moments

__all__ = ["all_reduce"]


def all_reduce(moments: Moments[A] | None, group: Any = None) -> Moments[A]:
    """The moments of the rows of all ranks. Every rank of the group must call it.

    The ranks' moments are added in rank order, so ranks on the same back end get identical results.
    A gradient flows to this rank's own rows only.

    Parameters
    ----------
    moments : Moments or None
        This rank's moments, whose library and device the result keeps. A rank with no rows passes None,
        and gets NumPy arrays.
    group : ProcessGroup, optional
        The default group if not given.

    Returns
    -------
    Moments

    Examples
    --------
    On every rank, once the process group is set up:

    >>> total = xmsa.distributed.all_reduce(xmsa.moments(local_rows))  # doctest: +SKIP
    """
    import torch.distributed as dist

    if not (dist.is_available() and dist.is_initialized()):
        raise RuntimeError("There is no process group. Call torch.distributed.init_process_group first.")
    # A bad argument is sent too: if one rank raised alone, the others would wait for it.
    sent = None
    if moments is not None:
        sent = moments.to("numpy") if isinstance(moments, Moments) else type(moments).__name__
    parts: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(parts, sent, group=group)
    for rank, part in enumerate(parts):
        if isinstance(part, str):
            raise InputTypeError(
                "moments", f"Rank {rank} passed a {part} to all_reduce. Pass xmsa.moments(x), or None."
            )
    if moments is not None:
        parts = [None if part is None else part.to(moments.center) for part in parts]
        parts[dist.get_rank(group)] = moments
    if not (present := [part for part in parts if part is not None]):
        raise InputError("moments", "Every rank passed None to all_reduce. At least one needs rows.")
    return functools.reduce(operator.add, present)
