"""The expressions in a formula, such as ``log(size)``.

They may come from a saved file, so Python never runs them. They are interpreted here, and can reach
nothing but the operators and functions in these tables. Those take one value or one column at a time,
and the sizes of bases are limited, so the work stays in proportion to the file and the rows.
"""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError
from ..._extras import require_extra
from ..._runtime.loading import load
from ..._runtime.memory import require_memory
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
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "square", "abs", "sign"),
    *("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh", "floor", "ceil"),
    *("minimum", "maximum"),
)
_BY_NAME = {name: getattr(np, name) for name in _OF_NUMPY} | {
    "power": np.float_power,
    "round": lambda x, decimals=0: np.round(x, int(np.clip(decimals, -308, 308))),
    "clip": lambda x, a_min=None, a_max=None: np.clip(x, a_min, a_max),
    "where": np.where,
}
_ROW_WISE = {prefix + name: _BY_NAME[name] for name in _BY_NAME for prefix in ("", "np.", "numpy.")}
_ROW_WISE["I"] = lambda x: x
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_TAKE_TEXT = (*_COMPARISONS, np.where, _ROW_WISE["I"])
#: Formulaic's transforms that learn from the fitted rows.
_STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc")
FUNCTIONS = frozenset([*_ROW_WISE, *_STATEFUL])
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
#: The limits of a basis. Only its knots and constraints may be more than one value.
_LARGEST = {"degree": 50, "df": 500}
_LARGEST_SHAPES = {"knots": (1000,), "constraints": (1000, 1000)}

_STRING_OR_QUOTED_NAME = re.compile(r"""'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?|`([^`]*)`""")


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


def _operand(value: Any, takes_text: bool) -> Any:
    """One value or one column. Truths become numbers, so that they add up."""
    if value is None:
        return None
    if isinstance(value, list) or np.ndim(value) > 1:
        raise ValueError("an operand is a list or has several columns, where one column or value is needed")
    array = np.asarray(value, object if isinstance(value, str) else None)
    return array if takes_text or array.dtype.kind in "iuf" else array.astype(float)


def _row_wise(function: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
    if function is np.isin:
        return np.isin(_operand(arguments[0], True), np.array(arguments[1], object))
    if isinstance(function, np.ufunc) and (options or len(arguments) != function.nin):
        raise TypeError(f"{function.__name__} takes {function.nin} argument(s), and no options")
    takes_text = function in _TAKE_TEXT
    named = {option: _operand(value, takes_text) for option, value in options.items()}
    return function(*(_operand(value, takes_text) for value in arguments), **named)


def _basis_size(settings: Mapping[Any, Any]) -> int:
    """About how many columns a transform makes with these options or this state, which must be in bounds."""
    size = 0
    for name, value in settings.items():
        if isinstance(value, dict):
            size += _basis_size(value)
        elif name in _LARGEST and value is not None:
            if not (isinstance(value, Real) and 0 <= float(value) <= _LARGEST[name]):
                raise ValueError(f"{name} must be a number from 0 to {_LARGEST[name]}")
            size += int(float(value))
        elif shape := np.array(value, object).shape:
            limits = _LARGEST_SHAPES.get(name, ())
            if len(shape) > len(limits) or max(shape) > limits[0]:
                raise ValueError(f"{name} has too many values")
            size += max(shape)
    return size


def _stateful(name: str, arguments: list[Any], options: dict[str, Any], state: dict[str, Any]) -> Any:
    transform = formulaic("formulaic.transforms").TRANSFORMS[name]
    column, *others = arguments
    column = _operand(column, False)
    settings = inspect.signature(transform).bind(None, *others, **options).arguments
    size = _basis_size(settings) + _basis_size(state)
    require_memory(32 * column.size * size, column, f"The basis of {name}()", "Use fewer columns or rows.")
    if isinstance(state.get("constraints"), list):  # As JSON holds it.
        state["constraints"] = np.array(state["constraints"], float)
    result = transform(column, *others, **options, _state=state)
    result = getattr(result, "__wrapped__", result)
    return np.column_stack(list(result.values())) if isinstance(result, dict) else result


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
            return _row_wise(_OPERATORS[operation], arguments, options)
        if operation in _ROW_WISE:
            return _row_wise(_ROW_WISE[operation], arguments, options)
        if operation in _STATEFUL:
            return _stateful(operation, arguments, options, self.state.setdefault(ast.unparse(node), {}))
        return self.functions[operation](*arguments, **options)
