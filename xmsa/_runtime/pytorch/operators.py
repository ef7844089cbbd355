"""Public calls as operators of ``torch.library``, which ``torch.compile`` and ``torch.export`` keep whole.

They are the calls whose one result has a shape that follows from the shapes of their rows. Each takes its
tensors in a list, and all else as the text of a Python literal, which a saved program can hold.
"""

import ast
import functools
import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._arrays.core import float_dtype
from ..calls import is_transformed
from .steps import Call, Pullback, evaluate


class _Signature(NamedTuple):
    #: The arguments that hold rows, and the others that may be given by position.
    rows: tuple[str, ...] = ("x",)
    options: tuple[str, ...] = ()
    #: The shape of the result, from those of the rows.
    shape: Callable[..., Sequence[int]] = lambda x: x
    module: str = "xmsa"


_SIGNATURES = {
    "cdist": _Signature(
        ("x", "y"), ("metric",), lambda x, y: (*torch.broadcast_shapes(x[:-2], y[:-2]), x[-2], y[-2])
    ),
    "pdist": _Signature(("x",), ("metric",), lambda x: (*x[:-2], x[-2] * (x[-2] - 1) // 2)),
    "zscore": _Signature(),
    "minmax": _Signature(),
    "efficacy": _Signature(),
    "whiten": _Signature(module="xmsa.nn"),
}


@functools.lru_cache(256)
def _parsed(arguments: str) -> tuple[dict[str, int], dict[str, Any]]:
    """The position of each argument that is a tensor, and the value of each other one."""
    return ast.literal_eval(re.sub(r"\binf\b", "1e999", arguments))


def _step(name: str, arguments: str) -> Call:
    function = getattr(importlib.import_module(_SIGNATURES[name].module), name).__wrapped__
    positions, options = _parsed(arguments)
    return Call(
        name, lambda tensors: function(**{key: tensors[i] for key, i in positions.items()}, **options)
    )


@torch.library.custom_op("xmsa::forward", mutates_args=())
def _forward(name: str, tensors: list[Tensor], arguments: str) -> Tensor:
    return evaluate(_step(name, arguments), tensors).tensors[0].contiguous()


@_forward.register_fake
def _(name: str, tensors: list[Tensor], arguments: str) -> Tensor:
    signature, positions = _SIGNATURES[name], _parsed(arguments)[0]
    rows = [tensors[positions[key]] for key in signature.rows]
    dtype = functools.reduce(torch.promote_types, map(float_dtype, rows))
    return rows[0].new_empty(signature.shape(*(x.shape for x in rows)), dtype=dtype)


@torch.library.custom_op("xmsa::backward", mutates_args=())
def _backward(
    name: str, tensors: list[Tensor], arguments: str, wanted: list[int], slope: Tensor
) -> list[Tensor]:
    """The gradients of the `wanted` tensors of an operator."""
    result = evaluate(Pullback(_step(name, arguments), len(tensors), wanted, [0]), [*tensors, slope])
    found = zip(result.rebuild(result.tensors), wanted, strict=True)
    return [tensors[i].new_zeros(tensors[i].shape) if g is None else g for g, i in found]


@_backward.register_fake
def _(name: str, tensors: list[Tensor], arguments: str, wanted: list[int], slope: Tensor) -> list[Tensor]:
    return [tensors[i].new_empty(tensors[i].shape) for i in wanted]


def _remember(ctx: Any, inputs: tuple[str, list[Tensor], str], output: Tensor) -> None:
    ctx.called, tensors, ctx.arguments = inputs
    ctx.save_for_backward(*tensors)


def _differentiate(context: Any, slope: Tensor) -> tuple[None, list[Tensor | None], None]:
    tensors = list(context.saved_tensors)
    wanted = [i for i, needed in enumerate(context.needs_input_grad[1]) if needed]
    found = dict(
        zip(wanted, _backward(context.called, tensors, context.arguments, wanted, slope), strict=True)
    )
    return None, [found.get(i) for i in range(len(tensors))], None


_forward.register_autograd(_differentiate, setup_context=_remember)


def _checked_forward(name: str, tensors: list[Tensor], arguments: str) -> Tensor:
    """PyTorch would drop a tangent in silence before it reached `_forward`."""
    if any(torch.autograd.forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        raise RuntimeError(
            f"xmsa's {name} has no forward-mode derivative in a compiled or exported graph. "
            "Take it of the original code."
        )
    return _forward(name, tensors, arguments)


for _name in _SIGNATURES:
    torch.library.define(f"xmsa::{_name}", "(Tensor[] tensors, str arguments) -> Tensor")
    torch.library.impl(
        f"xmsa::{_name}", "CompositeImplicitAutograd", functools.partial(_checked_forward, _name)
    )


@torch.compiler.assume_constant_result
def _is_transformed() -> bool:
    """The compiler guards each graph on the transforms around it."""
    return is_transformed()


def _is_literal(value: Any) -> bool:
    if type(value) is dict:
        return _is_literal(list(value.items()))
    if type(value) in (list, tuple):
        return all(_is_literal(item) for item in value)
    return value is None or type(value) in (bool, int, float, str)


def by_operator(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor | None:
    """The result of the public call `name`, or None if no operator can stand for it with these arguments."""
    if name not in _SIGNATURES or _is_transformed():  # An operator has no rules for ``torch.func``.
        return None
    signature = _SIGNATURES[name]
    given = dict(zip(signature.rows + signature.options, args, strict=False)) | kwargs
    tensors: list[Tensor] = []
    positions, options = {}, {}
    for key, value in given.items():
        if isinstance(value, Tensor):
            if not any(value is x for x in tensors):
                tensors.append(value)
            positions[key] = [value is x for x in tensors].index(True)
        else:
            options[key] = value
    has_rows = all(key in positions and given[key].ndim >= 2 for key in signature.rows)
    if not (has_rows and len(given) == len(args) + len(kwargs) and _is_literal(options)):
        return None
    return getattr(torch.ops.xmsa, name)(tensors, repr((positions, options)))
