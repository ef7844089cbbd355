"""The expressions in a formula, such as ``log(size)``.

They may come from a saved file, so Python never runs them. They are interpreted here, and can reach
nothing but the operators and functions in these tables.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError
from ..._extras import require_extra
from ..._runtime.loading import load
from .columns import values_of

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: np.isin,
}
_OF_NUMPY = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "square", "power", "abs", "sign"),
    *("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh", "floor", "ceil", "round"),
    *("minimum", "maximum", "clip", "where"),
)
_ROW_WISE = {prefix + name: getattr(np, name) for name in _OF_NUMPY for prefix in ("", "np.", "numpy.")}
_ROW_WISE["I"] = np.asarray
#: Formulaic's transforms that learn from the fitted rows.
_STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc")
FUNCTIONS = frozenset([*_ROW_WISE, *_STATEFUL])
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}

_STRING_OR_QUOTED_NAME = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`""")


def formulaic(module: str) -> Any:
    with require_extra("formulaic", "formula"):
        return load(module)


def parse(expression: str) -> ast.expr:
    """The syntax tree, in which a name in backquotes has become ``Q("name")``."""
    source = _STRING_OR_QUOTED_NAME.sub(lambda m: m[0] if m[1] is None else f"Q({m[1]!r})", expression)
    return ast.parse(source.strip(), mode="eval").body


def _dotted(node: ast.expr) -> str | None:
    """The name that `node` spells, such as ``np.log``. It is only ever a key in a table."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=owner, attr=name) if (start := _dotted(owner)) and name[0] != "_":
            return f"{start}.{name}"
    return None


def variable(node: ast.expr) -> str | None:
    """The name, if `node` is no more than one."""
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    return _dotted(node)


def _operation(node: ast.expr) -> tuple[type | str, list[ast.expr], dict[str, ast.expr]]:
    """The operator or the function's name, and the arguments. All other syntax is refused."""
    match node:
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return type(op), [operand], {}
        case (
            ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right])
        ) if type(op) in _OPERATORS:
            return type(op), [left, right], {}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list, items, {}
        case ast.Call(func=function, args=arguments, keywords=keywords) if name := _dotted(function):
            options = {keyword.arg or "_": keyword.value for keyword in keywords}
            if not any(option.startswith("_") for option in options):
                return name, arguments, options
    raise InputError(
        "x",
        f"A formula cannot hold {ast.unparse(node)!r:.80}: only columns, constants, operators and calls of "
        "functions. Write a power with **, and add anything else as a column of the data.",
    )


def names_in(node: ast.expr) -> Iterator[tuple[str, bool]]:
    """Each name in an expression, and whether it is called."""
    if (name := variable(node)) is not None:
        if name not in _CONSTANTS:
            yield name, False
    elif not isinstance(node, ast.Constant):
        operation, arguments, options = _operation(node)
        if isinstance(operation, str):
            yield operation, True
        for part in (*arguments, *options.values()):
            yield from names_in(part)


class Scope(NamedTuple):
    """What the names in an expression mean.

    `state` has the user's constants by name, and what each stateful call has learned by its text. A call
    that is not there yet learns from the `frame`. `functions` are the user's own.
    """

    frame: Any
    state: dict[str, Any]
    functions: Mapping[str, Any]

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if (name := variable(node)) is not None:
            known = _CONSTANTS | self.state
            return known[name] if name in known else values_of(self.frame.get_column(name), "x")
        operation, parts, named = _operation(node)
        arguments = [self.value(part) for part in parts]
        options = {option: self.value(part) for option, part in named.items()}
        if operation is list:
            return arguments
        if not isinstance(operation, str):
            result = _OPERATORS[operation](*arguments)
            return result.astype(float) if result.dtype == bool else result  # So that truths add up.
        if operation not in _STATEFUL:
            return (_ROW_WISE.get(operation) or self.functions[operation])(*arguments, **options)
        transform = formulaic("formulaic.transforms").TRANSFORMS[operation]
        result = transform(*arguments, **options, _state=self.state.setdefault(ast.unparse(node), {}))
        result = getattr(result, "__wrapped__", result)
        return np.column_stack(list(result.values())) if isinstance(result, dict) else result
