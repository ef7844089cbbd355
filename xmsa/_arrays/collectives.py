"""Exchanges between the ranks of a process group, and their gradients."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._errors import InputError


def rank_in(group: Any) -> int:
    if not (dist.is_available() and dist.is_initialized()):
        raise RuntimeError("There is no process group. Call torch.distributed.init_process_group first.")
    if (rank := dist.get_rank(group)) < 0:
        raise InputError("group", "This process is not in the group. Only its members may make this call.")
    return rank


def gathered(value: Any, group: Any) -> list[Any]:
    """Each rank's `value`, in rank order."""
    values: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group=group)
    return values


def _sum_over(members: list[int], x: Tensor, group: Any) -> Tensor:
    """The sum of `x` over the ranks of the `group` that are `members`. The others need not call this."""
    total = x.clone(memory_format=torch.contiguous_format)
    first, *others = members
    if len(members) == dist.get_world_size(group):
        dist.all_reduce(total, group=group)
    elif dist.get_rank(group) == first:
        part = torch.empty_like(total)
        for rank in others:
            dist.recv(part, group=group, group_src=rank)
            total += part
        for rank in others:
            dist.send(total, group=group, group_dst=rank)
    else:
        dist.send(total, group=group, group_dst=first)
        dist.recv(total, group=group, group_src=first)
    return total


class _Replicated(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, group: Any, members: list[int]) -> Tensor:
        context.ranks = group, members
        return x.clone()

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return _Summed.apply(outer[0], *context.ranks), None, None


class _Summed(torch.autograd.Function):
    """`_sum_over`, which is its own transpose."""

    @staticmethod
    def forward(context: Any, x: Tensor, group: Any, members: list[int]) -> Tensor:
        context.ranks = group, members
        return _sum_over(members, x, group)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return _Summed.apply(outer[0], *context.ranks), None, None


def replicated(tensors: list[Tensor], own: Tensor, group: Any, members: list[int]) -> list[Tensor]:
    """`tensors` that all `members` hold alike. The rank that computed one gets the sum of their gradients.

    The result depends on this rank's `own` tensor, so a backward pass to that joins in even if it is empty.
    """
    links = [own[:0], tensors[0].new_empty(0).requires_grad_()]
    packed = _Replicated.apply(torch.cat([x.reshape(-1) for x in tensors + links]), group, members)
    pieces = packed.split([x.numel() for x in tensors])
    return [piece.reshape(x.shape).to(x.dtype) for piece, x in zip(pieces, tensors, strict=True)]
