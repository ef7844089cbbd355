"""Functions of plain tensors: a public call, its derivatives and its maps, which nest to any depth."""

import contextlib
import contextvars
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ..._errors import InputError
from .packing import Packed, pack

Linear: TypeAlias = Callable[[Sequence[Tensor]], Packed]


class Step:
    """A function of a list of tensors."""

    #: The public call that it comes from.
    call: "Call"

    def __call__(self, tensors: Sequence[Tensor], batched: bool = False) -> Packed:
        """If `batched`, the tensors at `batch_positions` have a leading dimension, and so has the result."""
        raise NotImplementedError

    def batch_positions(self) -> set[int]:
        return set()

    def is_derivative(self) -> bool:
        return False


def _tracked(tensors: Sequence[Tensor], positions: Collection[int]) -> list[Tensor]:
    """`tensors`, with a node of their own in autograd's record for those at `positions`."""

    def tracked(x: Tensor) -> Tensor:
        return x.view_as(x) if x.requires_grad else x.detach().requires_grad_()

    return [tracked(x) if i in positions else x for i, x in enumerate(tensors)]


def _gradients(
    outputs: Sequence[Any], inputs: Sequence[Tensor], vectors: Sequence[Tensor], *, again: bool
) -> Sequence[Any]:
    """``torch.autograd.grad``, which gives None for what no output depends on."""
    pairs = [(y, v) for y, v in zip(outputs, vectors, strict=True) if y is not None and y.requires_grad]
    if not (pairs and inputs):
        return [None] * len(inputs)
    moving, slopes = zip(*pairs, strict=True)
    return torch.autograd.grad(
        moving, inputs, slopes, retain_graph=True, create_graph=again, allow_unused=True
    )


@dataclass
class Call(Step):
    """A public function. Its `live` tensors always need a gradient, so each run takes the same route."""

    name: str
    plain: Callable[[Sequence[Tensor]], Any]
    live: Collection[int] = ()
    #: The same function for leading dimensions in the tensors at `rows`.
    on_batches: Callable[[Sequence[Tensor]], Any] | None = None
    rows: Collection[int] = ()

    def __post_init__(self) -> None:
        self.call = self

    def __call__(self, tensors: Sequence[Tensor], batched: bool = False) -> Packed:
        function = self.on_batches if batched and self.on_batches else self.plain
        return pack(function(_tracked(tensors, self.live)))

    def batch_positions(self) -> set[int]:
        return set(self.rows)


@dataclass
class Derivative(Step):
    """A function of the `count` tensors of a `step`, which it runs again, and of some vectors."""

    step: Step
    count: int
    #: The positions of the tensors that it is taken with respect to.
    wanted: Sequence[int]

    def __post_init__(self) -> None:
        self.call = self.step.call

    def __call__(self, tensors: Sequence[Tensor], batched: bool = False) -> Packed:
        return self.at(tensors, batched)(tensors[self.count :])

    def at(self, tensors: Sequence[Tensor], batched: bool = False) -> Linear:
        """The derivative at the first `count` of the `tensors`, as a function of the others."""
        primals = _tracked(tensors[: self.count], self.wanted)
        outputs = [y for y in self.step(primals, batched).tensors if y.is_floating_point()]
        again = any(x.requires_grad for x in tensors)
        return self._linear([primals[i] for i in self.wanted], outputs, again)

    def _linear(self, inputs: list[Tensor], outputs: list[Tensor], again: bool) -> Linear:
        raise NotImplementedError

    def _vectors(self) -> int:
        raise NotImplementedError

    def batch_positions(self) -> set[int]:
        rows = self.step.batch_positions()  # The gradient of a shared tensor would be summed over the batch.
        return {*rows, *range(self.count, self.count + self._vectors())} if rows >= {*self.wanted} else set()

    def is_derivative(self) -> bool:
        return True


@dataclass
class Pullback(Derivative):
    """The gradients of the `wanted` tensors, from those of the float outputs that are `used`."""

    used: Sequence[int]

    def _vectors(self) -> int:
        return len(self.used)

    def _linear(self, inputs: list[Tensor], outputs: list[Tensor], again: bool) -> Linear:
        used = [outputs[i] for i in self.used]
        return lambda slopes: _separately(_gradients(used, inputs, slopes, again=again))


class Pushforward(Derivative):
    """The tangents of the float outputs, from those of the `wanted` tensors.

    A gradient ``J' u`` is linear in `u`, so its own gradient in `u` along a tangent `v` is ``J v``.
    """

    def _vectors(self) -> int:
        return len(self.wanted)

    def _linear(self, inputs: list[Tensor], outputs: list[Tensor], again: bool) -> Linear:
        probes = [torch.zeros_like(y, requires_grad=True) for y in outputs]
        pulled = _gradients(outputs, inputs, probes, again=True)

        def push(tangents: Sequence[Tensor]) -> Packed:
            found = zip(_gradients(pulled, probes, tangents, again=again), outputs, strict=True)
            return _separately([torch.zeros_like(y) if v is None else v for v, y in found])

        return push


def _separately(gradients: Sequence[Tensor | None]) -> Packed:
    """Autograd may give one tensor for two inputs, or the very vector that it was given."""
    return pack([None if g is None else g.clone(memory_format=torch.contiguous_format) for g in gradients])


def _are_alike(a: Packed, b: Packed) -> bool:
    if [x.shape for x in a.tensors] != [x.shape for x in b.tensors] or len(a.constants) != len(b.constants):
        return False
    pairs = zip(a.constants, b.constants, strict=True)
    return all(u is v or np.array_equal(u, v, equal_nan=type(u) is type(v) is float) for u, v in pairs)


@dataclass
class Mapped(Step):
    """A `step` for each index of the first dimension of the tensors at `positions`."""

    step: Step
    positions: Collection[int]
    size: int

    def __post_init__(self) -> None:
        self.call = self.step.call

    def is_derivative(self) -> bool:
        return self.step.is_derivative()

    def __call__(self, tensors: Sequence[Tensor], batched: bool = False) -> Packed:
        step = self.step
        if isinstance(step, Derivative) and min(self.positions) >= step.count:  # A Jacobian needs one record.
            linear = step.at(tensors)
            return self._looped(lambda item: linear(item[step.count :]), tensors)
        if (rows := step.batch_positions()) >= {*self.positions}:
            shared = rows - {*self.positions}
            stacks = [x.expand(self.size, *x.shape) if i in shared else x for i, x in enumerate(tensors)]
            with contextlib.suppress(InputError):  # Each item by itself may be valid, or will name its fault.
                return step(stacks, batched=True)
        return self._looped(step, tensors)

    def _looped(self, function: Callable[[Sequence[Tensor]], Packed], tensors: Sequence[Tensor]) -> Packed:
        columns = [x.unbind() if i in self.positions else [x] * self.size for i, x in enumerate(tensors)]
        results = [function(item) for item in zip(*columns, strict=True)]
        if not results:
            raise InputError(
                None, f"vmap gave xmsa's {self.call.name} an empty batch. Pass at least one item."
            )
        if not all(_are_alike(results[0], other) for other in results[1:]):
            raise InputError(
                None,
                f"vmap cannot stack the results of xmsa's {self.call.name}: they differ in a shape, or in "
                "something that is not a tensor, such as a rank or a solver. Call it in a loop.",
            )
        stacks = zip(*(result.tensors for result in results), strict=True)
        return results[0]._replace(tensors=[torch.stack(parts) for parts in stacks])


def evaluate(step: Step, tensors: Sequence[Tensor]) -> Packed:
    """`step` of the values of `tensors`. If it needs autograd, it runs on a thread of its own.

    PyTorch keeps its modes by thread. Within an operator they switch off the record of operations and of
    views, and within ``torch.func`` they forbid checkpoints. A new thread has none of them.
    """
    if not (step.is_derivative() or step.call.live):
        return step([x.detach() for x in tensors])
    streams = [torch.cuda.current_stream(x.device) for x in tensors[:1] if x.is_cuda]

    def work() -> Packed:
        stream = torch.cuda.stream(streams[0]) if streams else contextlib.nullcontext()
        # The caller may be autograd's own thread for this device, which is waiting and can do no work.
        with stream, torch.autograd.set_multithreading_enabled(False):
            return step([x.detach().clone() if x.is_inference() else x.detach() for x in tensors])

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, work).result()
