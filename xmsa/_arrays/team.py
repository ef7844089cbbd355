"""The ranks of a process group at work on one call: what they send each other, and how they fail together.

Every exchange opens with a header of fixed size. So a rank that has failed can always answer, with its error,
whichever exchange the others have come to.
"""

import contextlib
import itertools
import math
import pickle
import platform
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from .._errors import on_rank
from .collectives import rank_in
from .core import device, move, namespace, on_cpu, to_host
from .types import Array

# In a header, these take the place of the number of items that the ranks are working on.
_FAILED, _VALUES, _ARRAYS = -1, -2, -3
_TORCH = namespace(torch.empty(0))


class Team:
    """All ranks must call the same methods in the same order."""

    def __init__(self, group: Any) -> None:
        self.group = group
        self.rank = rank_in(group)
        self.size = dist.get_world_size(group)
        self.backends = dist.get_backend_config(group)
        self.device = torch.device("cpu") if "cpu:" in self.backends else _current_gpu()
        self.ended = False  # Whether the other ranks know of a failure, or cannot be told.
        self.on_this_host = self.of_each(platform.node()).count(platform.node())

    def exchange_beside(self, x: Array) -> None:
        """Send through NCCL from now on, if the group has it and `x` is on a GPU."""
        if "cuda:nccl" in self.backends and not on_cpu(x):
            self.device = _current_gpu()

    def _tensor(self, x: Array) -> Tensor:
        return move(x, _TORCH, self.device).contiguous()

    @contextlib.contextmanager
    def _in_contact(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self.ended = True
            raise RuntimeError(
                f"Rank {self.rank} lost contact with another rank, which has stopped, or did not make this "
                "call within the timeout of the process group. Start a new group."
            ) from error

    def _all_gather(self, own: Tensor) -> list[Tensor]:
        parts = [torch.empty_like(own) for _ in range(self.size)]
        with self._in_contact():
            dist.all_gather(parts, own, group=self.group)
        return parts

    def _broadcast(self, part: Tensor, owner: int) -> None:
        with self._in_contact():
            dist.broadcast(part, group=self.group, group_src=owner)

    def _headers(self, step: int, length: int) -> tuple[list[int], list[int]]:
        """Each rank's `step`, and the `length` of its message."""
        headers = self._all_gather(torch.tensor([step, length], device=self.device))
        steps, lengths = torch.stack(headers, 1).tolist()
        return steps, lengths

    def _messages(self, own: Tensor, lengths: list[int]) -> list[Tensor]:
        """Each rank's bytes."""
        longest = max(lengths)
        if 0 < self.size * longest < 2 * sum(lengths):  # Padding them to one length wastes little.
            parts = self._all_gather(torch.nn.functional.pad(own, (0, longest - len(own))))
            return [part[:length] for part, length in zip(parts, lengths, strict=True)]
        parts = [own if rank == self.rank else own.new_empty(length) for rank, length in enumerate(lengths)]
        for rank in np.flatnonzero(lengths).tolist():
            self._broadcast(parts[rank], rank)
        return parts

    def _open(self, step: int, length: int = 0) -> list[int]:
        """The lengths of the ranks' messages, or else the error of the first that has failed."""
        steps, lengths = self._headers(step, length)
        if _FAILED in steps:
            self.ended = True
            raise self._errors(None, steps, lengths)[steps.index(_FAILED)]
        if len(set(steps)) > 1:
            self.ended = True
            raise RuntimeError("The ranks are out of step. All must run one version of xmsa, and one call.")
        return lengths

    def _errors(self, own: Tensor | None, steps: list[int], lengths: list[int]) -> list[Any]:
        lengths = [length * (step == _FAILED) for step, length in zip(steps, lengths, strict=True)]
        return list(map(_unpickled, self._messages(self._pickled(None) if own is None else own, lengths)))

    def _pickled(self, value: Any) -> Tensor:
        if value is None:
            return torch.empty(0, dtype=torch.uint8, device=self.device)
        return self._tensor(np.frombuffer(pickle.dumps(value), np.uint8))

    def fail(self, error: Exception) -> None:
        """Have the other ranks raise `error` too, unless they know."""
        if not self.ended:
            own = self._pickled(on_rank(error, self.rank))
            self._errors(own, *self._headers(_FAILED, len(own)))

    def of_each(self, value: Any) -> list[Any]:
        """Each rank's `value`, which must be on the host."""
        own = self._pickled(value)
        return list(map(_unpickled, self._messages(own, self._open(_VALUES, len(own)))))

    def joined(self, arrays: Sequence[Array], step: int = _ARRAYS) -> tuple[Array, ...]:
        """Each of `arrays`, which are equally long, joined along its first axis with those of all ranks.

        An int64 must be the number of a row, and is sent in half the bytes.
        """
        tensors = [x.int() if x.dtype == torch.int64 else x for x in map(self._tensor, arrays)]
        widths = [x.itemsize * math.prod(x.shape[1:]) for x in tensors]
        own = torch.cat([_bytes(x) for x in tensors])
        messages = self._messages(own, self._open(step, len(own)))
        parts = [part.split([len(part) // sum(widths) * width for width in widths]) for part in messages]
        results = []
        for pieces, sent, array in zip(zip(*parts, strict=True), tensors, arrays, strict=True):
            whole = _beside(torch.cat(pieces).view(sent.dtype).reshape(-1, *sent.shape[1:]), array)
            results.append(namespace(array).astype(whole, array.dtype, copy=False))
        return tuple(results)

    def fill(self, out: Array, blocks: Sequence[slice], owners: Sequence[int]) -> None:
        """Copy `blocks` of the rows of `out` from their `owners`, which repeat in turn, to all ranks."""
        self._open(len(blocks))
        for block, owner in zip(blocks, itertools.cycle(owners)):
            part = self._tensor(out[block, ...])
            self._broadcast(part, owner)
            if owner != self.rank:
                out[block, ...] = _beside(part, out)


def _current_gpu() -> Any:
    return torch.device("cuda", torch.cuda.current_device())


def _bytes(x: Tensor) -> Tensor:
    # Without `as_strided`, a tensor of one item or none may keep a stride that `view` refuses.
    return x.as_strided((x.numel(),), (1,)).view(torch.uint8)


def _beside(x: Tensor, like: Array) -> Any:
    return move(x, namespace(like), device(like))


def _unpickled(message: Tensor) -> Any:
    return pickle.loads(to_host(message).data) if len(message) else None
