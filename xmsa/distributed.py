"""Combining moments across the processes of ``torch.distributed``."""

from typing import Any

from ._arrays.types import A
from ._errors import InputTypeError
from ._moments.ranks import has_no_rows, sum_over_ranks
from ._moments.results import Moments
from ._runtime.calls import refuse_tracing

__all__ = ["all_reduce"]


def all_reduce(moments: Moments[A] | A | None, group: Any = None) -> Moments[A]:
    """The moments of the rows of all ranks. Every rank of the group must call it.

    The ranks' moments are added in rank order, so ranks on the same back end get identical results.

    Parameters
    ----------
    moments : Moments, tensor (0, p) or None
        This rank's moments, whose library and device the result keeps. A rank with no rows passes its empty
        tensor, which keeps it in the backward pass. Or it passes None, and gets NumPy arrays.
    group : ProcessGroup, optional
        The default group if not given.

    Returns
    -------
    Moments

    Notes
    -----
    As with ``SyncBatchNorm``, each rank's rows get the gradient of the sum of all ranks' losses. So if any
    rank's moments carry a gradient, every rank that gets tensors must run a backward pass through them, or
    none may.

    Examples
    --------
    On every rank, once the process group is set up:

    >>> total = xmsa.distributed.all_reduce(xmsa.moments(local_rows))  # doctest: +SKIP
    """
    from ._arrays.collectives import rank_in

    refuse_tracing("all_reduce", getattr(moments, "center", moments))
    rank = rank_in(group)
    if moments is None or isinstance(moments, Moments) or has_no_rows(moments):
        return sum_over_ranks(moments, group)
    kind = type(moments).__name__
    advice = "Pass xmsa.moments(x), or with no rows an empty tensor or None."
    return sum_over_ranks(
        InputTypeError("moments", f"Rank {rank} passed a {kind} to all_reduce. {advice}"), group
    )
