"""The moments of the rows of all ranks of a process group, with the gradient that one process would get."""

import dataclasses
import functools
import operator
import sys
from typing import Any, NamedTuple

from .._arrays.core import is_tensor, map_arrays, tracks_gradient
from .._errors import InputError, InputTypeError, on_rank
from .results import Moments
from .tables import moments

_DIFFERENTIABLE = ("total_weight", "center", "remainder", "products", "pairs")


class _Report(NamedTuple):
    """What one rank tells the others. An error is sent too: if it were raised alone, they would wait."""

    moments: Moments | None = None
    error: Exception | None = None
    has_gradient: bool = False
    joins_backward: bool = False


def has_no_rows(x: Any) -> bool:
    return is_tensor(x) and x.ndim == 2 and x.shape[0] == 0


def _report(own: Any) -> _Report:
    if isinstance(own, Exception):
        return _Report(error=own)
    recording = sys.modules["torch"].is_grad_enabled()
    if not isinstance(own, Moments):
        return _Report(joins_backward=recording and own is not None)
    return _Report(
        own.to("numpy"),
        has_gradient=tracks_gradient(own.center, own.products),
        joins_backward=recording and is_tensor(own.center),
    )


def moments_of_all(rows: Any, group: Any) -> Moments:
    """The moments of the `rows` of all ranks. Bad rows on one rank are an error on all."""
    from .._arrays.collectives import rank_in

    rank = rank_in(group)
    try:
        own = rows if has_no_rows(rows) else moments(rows)
    except (InputError, InputTypeError) as error:
        own = on_rank(error, rank)
    return sum_over_ranks(own, group)


def sum_over_ranks(own: Any, group: Any) -> Moments:
    """The sum over the ranks, of which this one has `Moments`, an empty tensor, None or an error."""
    from .._arrays.collectives import gathered, rank_in

    rank = rank_in(group)
    reports = gathered(_report(own), group)
    for report in reports:
        if report.error is not None:
            raise report.error
    parts = [report.moments for report in reports]
    like = own.center if isinstance(own, Moments) else own
    if like is not None:
        parts = [None if part is None else part.to(like) for part in parts]
    if isinstance(own, Moments):
        parts[rank] = own
    if not (present := [part for part in parts if part is not None]):
        raise InputError("moments", "No rank has any rows. At least one needs some.")
    if reports[rank].joins_backward and any(report.has_gradient for report in reports):
        members = [k for k, report in enumerate(reports) if report.joins_backward]
        present = _with_shared_gradients(present, like, group, members)
    return functools.reduce(operator.add, present)


def _with_shared_gradients(parts: list[Moments], own: Any, group: Any, members: list[int]) -> list[Moments]:
    """`parts`, whose gradients are summed over the `members` on their way back to the rank that owns each."""
    from .._arrays.collectives import replicated

    fields = [[getattr(part, name) for name in _DIFFERENTIABLE] for part in parts]
    tensors: list[Any] = []
    map_arrays(tensors.append, fields)
    floats = iter(replicated([x for x in tensors if x.is_floating_point()], own, group, members))
    fields = map_arrays(lambda x: next(floats) if x.is_floating_point() else x, fields)
    return [
        dataclasses.replace(part, **dict(zip(_DIFFERENTIABLE, values, strict=True)))
        for part, values in zip(parts, fields, strict=True)
    ]
