"""From the text of a formula to its terms. Formulaic parses it."""

import ast
import builtins
import collections
import functools
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError, users_frame
from .columns import require_columns
from .expressions import FUNCTIONS, Scope, formulaic, names_in, parse, variable
from .factors import Request


class Formula(NamedTuple):
    """Each of the `terms` is the product of some `factors`, by position. `functions` are the user's own."""

    factors: list[Request]
    terms: list[tuple[int, ...]]
    responses: list[Request]
    intercept: bool
    functions: dict[str, Any]


def of_columns(predictors: list[Any], responses: list[Any], intercept: bool) -> Formula:
    """The formula that adds up these columns."""
    factors, outcomes = ([Request(str(name), (name,)) for name in names] for names in (predictors, responses))
    return Formula(factors, [(j,) for j in range(len(factors))], outcomes, intercept, {})


def _callers_names() -> Mapping[str, Any]:
    frame = users_frame()[0]
    return collections.ChainMap(dict(frame.f_locals), frame.f_globals, vars(builtins))


def _look_up(name: str, names: Mapping[str, Any]) -> Any:
    first, *others = name.split(".")
    return functools.reduce(lambda owner, part: getattr(owner, part, None), others, names.get(first))


class _Reader:
    """Settles what each name means: a column, a known function, or a constant or function of the caller."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.names = _callers_names()
        self.functions: dict[str, Any] = {}

    def _constant(self, name: str) -> Any:
        value = _look_up(name, self.names)
        is_short = isinstance(value, list | tuple | np.ndarray) and np.size(value) < len(self.frame)
        if not (is_short or isinstance(value, Real | str)):
            require_columns(self.frame, [name], "data")
        return np.asarray(value).tolist()

    def _option(self, node: ast.expr) -> Any:
        """An option of ``C()``, which may name formulaic's contrasts. Only its effect is kept."""
        names = collections.ChainMap(formulaic("formulaic.transforms").TRANSFORMS, dict(self.names))
        found = {name: _look_up(name, names) for name, _ in names_in(node)}
        if unknown := [name for name, value in found.items() if value is None]:
            raise InputError("x", f"The formula names {unknown[0]}, which is not defined. Quote a level.")
        return Scope(None, found, found).value(node)

    def _categorical(self, name: str, call: ast.Call) -> Request:
        given = dict(zip(("data", "contrasts"), call.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        if "data" not in given or len(call.args) > 2 or given.keys() - {"data", "contrasts", "levels"}:
            raise InputError(
                "x", f"Write {name} as C(column), C(column, contrasts) or C(column, levels=...)."
            )
        request = self._expression(name, given.pop("data"))
        options = {option: self._option(node) for option, node in given.items()}
        if (contrasts := options.get("contrasts")) is not None:
            kinds = formulaic("formulaic.transforms.contrasts")
            contrasts = contrasts() if isinstance(contrasts, type) else contrasts
            contrasts = (
                contrasts if isinstance(contrasts, kinds.Contrasts) else kinds.CustomContrasts(contrasts)
            )
        return request._replace(categorical=True, levels=options.get("levels"), contrasts=contrasts)

    def _expression(self, name: str, node: ast.expr) -> Request:
        if (column := variable(node)) is not None:
            return Request(name, (column,))
        variables, constants = [], {}
        for word, is_called in dict.fromkeys(names_in(node)):
            if not is_called and word in self.frame.columns:
                variables.append(word)
            elif not is_called:
                constants[word] = self._constant(word)
            elif word not in FUNCTIONS:
                self.functions[word] = _look_up(word, self.names)
                if not callable(self.functions[word]):
                    raise InputError(
                        "x",
                        f"The formula calls {word}, which is not defined. Define or import that function.",
                    )
        if not variables:
            require_columns(self.frame, constants, "data")
        return Request(name, tuple(variables), ast.unparse(node), constants)

    def request(self, factor: Any) -> Request:
        """What one of formulaic's factors asks for."""
        name = factor.expr
        if factor.eval_method.value == "lookup":
            return Request(name, (name,))
        match parse(name):
            case ast.Call(func=ast.Name(id="C" | "factor")) as call:
                return self._categorical(name, call)
            case ast.Constant():
                raise InputError("x", f"The formula has the constant {name} in a term. Write I({name} * x).")
            case node:
                return self._expression(name, node)


def _sides(text: str, available: list[str]) -> tuple[Any, Any]:
    """The terms on the left and on the right, where ``.`` stands for the `available` columns."""
    library = formulaic("formulaic")
    try:
        parsed = library.Formula.from_spec(text, context={"__formulaic_variables_available__": available})
    except (library.errors.FormulaicError, SyntaxError) as error:
        raise InputError("x", f"The formula {text!r} cannot be read: {str(error).splitlines()[0]}") from None
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    is_simple = isinstance(left, library.SimpleFormula) and isinstance(right, library.SimpleFormula)
    if not is_simple or not left or any(len(term.factors) > 1 for term in left):
        raise InputError("x", f"The formula {text!r} must have the form 'y ~ a + b', or 'y1 + y2 ~ a + b'.")
    return left, right


def parse_formula(text: str, frame: Any, intercept: bool, reserved: Collection[str] = ()) -> Formula:
    """The formula `text` on the columns of `frame`. Its ``.`` leaves out the `reserved` columns."""
    reader = _Reader(frame)
    available = [column for column in frame.columns if isinstance(column, str) and column not in reserved]
    left, right = _sides(text, available)
    responses = [reader.request(term.factors[0]) for term in left]
    if "." in text:  # Formulaic overlooks the columns in some responses, such as center(y).
        used = {column for response in responses for column in response.variables}
        right = _sides(text, [column for column in available if column not in used])[1]
    if twice := [term for term in left if term in right]:
        raise InputError("x", f"The formula has {twice[0]} on both sides. Take it off the right.")
    products = [term.factors for term in right if str(term) != "1"]
    intercept = intercept and len(products) < len(right)
    if not (products or intercept):
        raise InputError("x", f"The formula {text!r} has no predictors and no intercept. Add one.")
    factors = list(dict.fromkeys(factor for product in products for factor in product))
    requests = list(map(reader.request, factors))
    terms = [tuple(map(factors.index, product)) for product in products]
    return Formula(requests, terms, responses, intercept, reader.functions)
