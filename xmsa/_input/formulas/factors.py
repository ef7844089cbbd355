"""The factors of a formula: columns or expressions, each either numeric or categorical."""

import ast
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError, InputTypeError
from ..._messages import Listed
from ..types import Names
from .columns import declared_levels, distinct, is_categorical, is_text, plain, values_of
from .expressions import FUNCTIONS, Scope, names_in, parse

#: The limits of an expression in a saved file.
_MOST_CHARACTERS = 10_000
_MOST_NAMES = 100


class Request(NamedTuple):
    """A factor as the formula has it, before any rows are seen."""

    name: str
    variables: Names
    #: None for a plain column.
    expression: str | None = None
    #: The user's constants that it names.
    constants: Mapping[str, Any] = {}
    #: Whether it is in ``C()``, and the options of that. The contrasts are formulaic's.
    categorical: bool = False
    levels: list[Any] | None = None
    contrasts: Any = None


class Factor(NamedTuple):
    """How a factor becomes columns, as learned from the fitted rows. Every field is plain data."""

    name: str
    variables: Names
    expression: str | None
    #: The `Scope.state` as JSON.
    state: str
    #: The names of its columns. If it is categorical, those of its contrasts.
    columns: tuple[str, ...]
    #: None if it is numeric.
    levels: tuple[Any, ...] | None = None
    #: For each contrast, its value at each level. None compares the others with the first.
    contrasts: tuple[tuple[float, ...], ...] | None = None

    def require_storable(self) -> None:
        """Refuse what a saved file may not hold: other functions, huge expressions, parts that disagree."""
        expression = self.expression or "0"
        try:
            names = list(names_in(parse(expression))) if len(expression) <= _MOST_CHARACTERS else None
        except (MemoryError, RecursionError):  # As Python's parser reports deep nesting.
            names = None
        if names is None or len(names) > _MOST_NAMES:
            raise ValueError("its formula has too long an expression")
        if unknown := [name for name, is_called in names if is_called and name not in FUNCTIONS]:
            raise ValueError(f"its formula calls {', '.join(dict.fromkeys(unknown))}, which is code")
        if self.levels is None:
            agree = self.contrasts is None
        elif self.contrasts is None:
            agree = len(self.columns) == len(self.levels) - 1
        else:
            agree = np.array(self.contrasts, float).shape == (len(self.columns), len(self.levels))
        if not (agree and self.width(True) and self.width(False)):
            raise ValueError("the levels and columns of a factor disagree")

    def width(self, reduced: bool) -> int:
        return len(self.columns if self.levels is None or reduced else self.levels)

    def column_names(self, reduced: bool) -> tuple[str, ...]:
        """A categorical factor that is not `reduced` to its contrasts has a column for every level."""
        if self.levels is None or reduced:
            return self.columns
        return tuple(f"{self.name}[{level}]" for level in self.levels)

    def column(self, values: np.ndarray, j: int, reduced: bool) -> np.ndarray:
        """Column `j`, from the factor's `values`."""
        if self.levels is None:
            return values[:, j]
        if reduced and self.contrasts is not None:
            return np.array(self.contrasts[j], float)[values]
        return values == (j + 1 if reduced else j)

    def values(self, frame: Any, rows: np.ndarray, functions: Mapping[str, Any]) -> np.ndarray:
        """A matrix of numbers, or the number of each row's level. `rows` number the rows in messages."""
        state = json.loads(self.state, object_hook=_revived)
        found = _evaluated(self, Scope(frame, state, functions))
        if self.levels is None:
            if (matrix := _numbers(self.name, found, rows)).shape[1] != len(self.columns):
                raise InputError("x", f"{self.name} gives other columns than it did in the fit. Fit again.")
            return matrix
        seen, codes = distinct(found)
        position = {level: j for j, level in enumerate(self.levels)}
        numbers = np.array([position.get(plain(level), -1) for level in seen])
        if numbers.min() < 0:
            first = np.argmax(numbers[codes] < 0)
            template = (
                "{column!r} has the level {level!r} in row {row}, which the fit does not know. Its levels "
                "are {levels}. Recode or drop such rows; for a fit to batches, declare all the levels."
            )
            place = {"row": int(rows[first]), "column": self.name}
            raise InputError(
                "x", template, level=plain(seen[codes[first]]), levels=Listed(self.levels), **place
            )
        return numbers.astype(np.min_scalar_type(len(self.levels)))[codes]


def _revived(entries: dict[str, Any]) -> dict[Any, Any]:
    """A JSON object with the integer keys that it stands for."""
    return {int(key) if key.isdigit() else key: value for key, value in entries.items()}


def _evaluated(factor: Request | Factor, scope: Scope) -> Any:
    """A plain column as a Narwhals series, and an expression as an array."""
    if factor.expression is None:
        return scope.frame.get_column(factor.variables[0])
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(scope.value(parse(factor.expression)))
    except (InputError, InputTypeError):
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError("x", f"{factor.name} cannot be computed from these data: {error}") from error
    if values.ndim not in (1, 2) or values.shape[0] != len(scope.frame) or not values.size:
        raise InputError("x", f"{factor.name} has shape {values.shape}, but must give a value for each row.")
    return values


def _holds_levels(values: Any) -> bool:
    return values.dtype.kind in "OUT" if isinstance(values, np.ndarray) else is_categorical(values)


def _numbers(name: str, values: Any, rows: np.ndarray) -> np.ndarray:
    if _holds_levels(values):
        template = "{column!r} holds text or categories, but numbers are needed. Convert it."
        raise InputTypeError("x", template, column=name)
    values = values if isinstance(values, np.ndarray) else values_of(values, "x")
    matrix = values.astype(float, casting="same_kind", copy=False).reshape(len(rows), -1)
    if not (finite := np.isfinite(matrix)).all():
        i, j = np.argwhere(~finite)[0]
        template = "{column!r} is {value} in row {row}. Drop that row, or change the value or the formula."
        raise InputError("x", template, column=name, value=float(matrix[i, j]), row=int(rows[i]))
    return matrix


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", "").strip("%$ "))
    except ValueError:
        return False
    return True


def _require_categories(name: str, levels: list[Any], n: int | None) -> None:
    """Refuse text that was surely not meant as categories."""
    if 2 * sum(map(_is_number, levels[:100])) > len(levels[:100]):
        template = (
            "Column {column!r} of {argument} holds numbers as text, such as {level!r}. "
            "Convert it to numbers, or to a categorical type."
        )
        raise InputTypeError("x", template, column=name, level=next(filter(_is_number, levels)))
    if len(levels) == n and n > 1:
        template = (
            "Column {column!r} of {argument} holds other text in every row, so it cannot be a predictor. "
            "Drop it, or make it the index."
        )
        raise InputTypeError("x", template, column=name)


def _levels(request: Request, values: Any, whole: bool) -> list[Any]:
    """The levels in order. Declared ones that no row has are left out, if these rows are the `whole` data."""
    if request.levels is not None:
        return list(dict.fromkeys(map(plain, request.levels)))
    declared = declared_levels(values)
    if declared is not None and not whole:
        return declared
    seen = distinct(values)[0]
    if declared is not None:
        used = set(map(plain, seen))
        return [level for level in declared if level in used]
    if len(set(map(type, seen))) > 1:
        template = "{column!r} holds values of several types. Convert it to numbers or to text."
        raise InputTypeError("x", template, column=request.name)
    if not request.categorical and request.expression is None and is_text(values):
        _require_categories(request.name, seen, len(values) if whole else None)
    return list(map(plain, sorted(seen)))


def _require_row_wise(factor: Factor, values: np.ndarray, frame: Any, functions: Mapping[str, Any]) -> None:
    """A user's function learns nothing, so it must give a row the same value whatever rows go with it."""
    for i in (0, len(frame) - 1):
        scope = Scope(frame[i : i + 1], json.loads(factor.state, object_hook=_revived), functions)
        alone, among = _evaluated(factor, scope)[0], values[i]
        if not (
            np.all(alone == among) if _holds_levels(values) else np.allclose(alone, among, 1e-6, 0, True)
        ):
            raise InputError(
                "x",
                f"{factor.name} depends on the other rows, so new data could not be coded alike. "
                "Use center(), scale(), poly() or bs(), or add it as a column of the data.",
            )


def learn(
    request: Request, frame: Any, functions: Mapping[str, Any], whole: bool, numeric: bool = False
) -> Factor:
    """The factor for the rows of `frame`, which has no gaps, and is the `whole` data or their first batch."""
    name, state = request.name, dict(request.constants)
    values = _evaluated(request, Scope(frame, state, functions))
    if not whole and any(state[call] for call in state.keys() - request.constants.keys()):
        raise InputError(
            "x",
            f"{name} must see all rows at once, but they come in batches. Pass one frame, or write out "
            "the transform, as in I((x - 40) / 10) or poly(x, 2, raw=True).",
        )
    learned = json.dumps(state, default=lambda array: array.tolist())
    factor = Factor(name, request.variables, request.expression, learned, (name,))
    calls = ast.walk(parse(request.expression or "0"))
    if any(isinstance(node, ast.Call) and ast.unparse(node.func) in functions for node in calls):
        _require_row_wise(factor, values, frame, functions)

    if numeric or not (request.categorical or _holds_levels(values)):
        if len(values.shape) == 1:
            return factor
        return factor._replace(columns=tuple(f"{name}[{j + 1}]" for j in range(values.shape[1])))
    if len(values.shape) != 1:
        raise InputError("x", f"{name} has several columns, so it cannot be a category. Pass one.")
    if len(levels := _levels(request, values, whole)) < 2:
        template = (
            "{column!r} has only the level {levels}, so it has no effect to estimate. "
            "Leave it out; for a fit to batches, declare all the levels."
        )
        raise InputError("x", template, column=name, levels=Listed(levels))
    factor = factor._replace(levels=tuple(levels))
    if request.contrasts is None:
        return factor._replace(columns=tuple(f"{name}[T.{level}]" for level in levels[1:]))
    try:
        table = request.contrasts.get_coding_matrix(levels)
    except ValueError as error:
        raise InputError("x", f"The contrasts of {name} do not fit its levels: {error}") from error
    label = request.contrasts.get_factor_format(levels).format
    columns = tuple(label(name=name, field=field) for field in table.columns)
    return factor._replace(columns=columns, contrasts=tuple(map(tuple, table.to_numpy(float).T.tolist())))
