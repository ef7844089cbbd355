"""A public call as one step of ``torch.func``, whose rules each make another such step."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..calls import uncompiled
from .packing import Packed, pack
from .steps import Call, Mapped, Pullback, Pushforward, Step, evaluate

#: The calls that take leading batch dimensions, and in which arguments. ``vmap`` loops over any other.
_BATCHED = {
    "cdist": ("x", "y"),
    "lstsq": ("a", "b"),
    **dict.fromkeys(("pdist", "zscore", "minmax", "efficacy", "whiten", "transform", "predict"), ("x",)),
}


@dataclass
class _Run:
    """A step on its way down through the transforms, and what it brings back beside tensors."""

    step: Step
    result: Packed = field(init=False)
    #: For each output, whether it has a derivative.
    moves: list[bool] = field(init=False)


def _run(step: Step, tensors: Sequence[Tensor]) -> _Run:
    run = _Run(step)
    outputs = _Opaque.apply(run, *tensors)
    run.result = run.result._replace(tensors=list(outputs))
    return run


def _value(step: Step, tensors: Sequence[Tensor]) -> Any:
    result = _run(step, tensors).result
    return result.rebuild(result.tensors)


def _present(values: Sequence[Any]) -> dict[int, Any]:
    return {i: value for i, value in enumerate(values) if value is not None}


class _Opaque(torch.autograd.Function):
    @staticmethod
    def forward(run: _Run, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = evaluate(run.step, tensors)
        run.moves = [y.requires_grad or run.step.is_derivative() for y in result.tensors]
        run.result = result._replace(tensors=[])
        return tuple(y.detach() for y in result.tensors)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        run, *tensors = inputs
        context.step, context.moves = run.step, run.moves
        context.floats = [i for i, y in enumerate(output) if y.is_floating_point()]
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)
        context.mark_non_differentiable(*(y for y, moves in zip(output, run.moves, strict=True) if not moves))
        context.set_materialize_grads(False)  # A zero times the infinite slope of an unused output is NaN.

    @staticmethod
    def backward(context: Any, *outer: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors, slopes = context.saved_tensors, _present([outer[i] for i in context.floats])
        wanted = [i for i, needed in enumerate(context.needs_input_grad[1:]) if needed]
        step = Pullback(context.step, len(tensors), wanted, list(slopes))
        found = dict(zip(wanted, uncompiled(_value, step, [*tensors, *slopes.values()]), strict=True))
        return None, *map(found.get, range(len(tensors)))

    @staticmethod
    def jvp(context: Any, *inner: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors, tangents = context.saved_tensors, _present(inner[1:])
        step = Pushforward(context.step, len(tensors), list(tangents))
        found = dict(zip(context.floats, _value(step, [*tensors, *tangents.values()]), strict=True))
        return tuple(found[i] if moves else None for i, moves in enumerate(context.moves))

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], run: _Run, *tensors: Tensor) -> tuple[Any, Any]:
        axes = _present(in_dims[1:])
        moved = [x.movedim(axes[i], 0) if i in axes else x for i, x in enumerate(tensors)]
        mapped = _run(Mapped(run.step, list(axes), info.batch_size), moved)
        run.result, run.moves = mapped.result, mapped.moves
        return tuple(mapped.result.tensors), 0


class _Watch(torch.autograd.Function):
    """Notes in `live` which tensors have a derivative in any transform. Each tells only of the innermost."""

    @staticmethod
    def forward(live: set[int], *tensors: Tensor) -> Tensor:
        return torch.empty(0)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        context.live = inputs[0]
        context.live.update(i for i, x in enumerate(inputs[1:]) if x.requires_grad)
        context.mark_non_differentiable(output)
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, *inner: Tensor | None) -> None:
        context.live.update(_present(inner[1:]))

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], live: set[int], *tensors: Tensor) -> tuple[Any, Any]:
        return _Watch.apply(live, *tensors), None


def _batched_rows(name: str, arguments: dict[str, Any]) -> list[Tensor]:
    """The arguments to which a leading dimension can be added without changing the meaning of the others."""
    if arguments.get("batch_dims", 0) != 0 or (name == "lstsq" and arguments.get("missing") == "drop"):
        return []  # The dropped rows of a stack are listed together.
    rows = [arguments.get(argument) for argument in _BATCHED.get(name, ())]
    tensors = [x for x in rows if isinstance(x, Tensor)]
    dimensions = [x.ndim for x in tensors]
    usual = all(d == 2 for d in dimensions) or (name == "lstsq" and dimensions == [2, 1])
    one_row = name in ("transform", "predict") and dimensions == [1]
    return tensors if len(tensors) == len(rows) and (usual or one_row) else []


def transformed(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """``function(*args, **kwargs)`` beneath all the transforms that are at work."""
    name = function.__name__
    if name == "__init__":  # What is made beneath them must be handed back.
        return vars(args[0]).update(vars(transformed(type(args[0]), args[1:], kwargs)))
    rows = _batched_rows(name, inspect.signature(function).bind(*args, **kwargs).arguments)
    tensors, _, rebuild = pack((args, kwargs))
    positions = [i for i, x in enumerate(tensors) if any(x is row for row in rows)]
    one_row = len(rows) == 1 and rows[0].ndim == 1

    def plain(given: Sequence[Tensor], **options: Any) -> Any:
        own_args, own_kwargs = rebuild(given)
        return function(*own_args, **own_kwargs | options)

    def on_batches(given: Sequence[Tensor]) -> Any:
        stacks = [x[:, None] if one_row and i in positions else x for i, x in enumerate(given)]
        return plain(stacks, batch_dims=1) if name == "whiten" else plain(stacks)

    live: set[int] = set()
    _Watch.apply(live, *tensors)
    return _value(Call(name, plain, live, on_batches, positions), tensors)
