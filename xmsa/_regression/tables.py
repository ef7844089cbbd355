"""Formulas, named columns and categories: from data frames to the `x`, `y` and `weights` of a fit."""

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import to_host
from .._errors import InputError, InputTypeError
from .._input.batches import is_batched, no_values
from .._input.checks import as_array
from .._input.dask import is_lazy, row_blocks
from .._input.formulas.columns import as_table, gaps, has_categories, named_table, require_columns
from .._input.formulas.parsing import Formula, of_columns, parse_formula
from .._input.missing import Listwise, incomplete_rows
from .._input.named import NamedArray
from .._input.names import require_same_rows
from .._input.types import Names
from .coding import Coding, complete_rows, variables_of


class Inputs(NamedTuple):
    """What `reduce_batches` takes, with the names of the `responses` if `y` cannot carry them."""

    x: Any
    y: Any
    weights: Any
    intercept: bool
    coding: Coding | None = None
    responses: Names | None = None
    #: The whole data frame, if there is one.
    frame: Any = None


def named_columns(y: Any) -> list[str]:
    """The names, if `y` is a name or a list of names."""
    if isinstance(y, str):
        return [y]
    return list(y) if isinstance(y, list | tuple) and all(isinstance(item, str) for item in y) else []


def picked(table: Any, names: Any, argument: str) -> Any:
    """The column or columns of `table` that `names` names. Anything else is returned as it is."""
    if not (columns := named_columns(names)):
        return names
    if (frame := named_table(table)) is None:
        raise InputTypeError(
            argument, f"{argument} names a column, but the data are not one data frame. Pass its values."
        )
    require_columns(frame, columns, "x")
    return (frame.get_column(names) if isinstance(names, str) else frame[:, columns]).to_native()


def _table_of(batch: Any) -> Any:
    return as_table(batch[0] if isinstance(batch, list | tuple) and batch else batch)


def _in_turn(values: Any, name: str) -> Any:
    """The blocks of a Dask collection, one after another."""
    return (block.compute() for block in row_blocks(values, name)) if is_lazy(values) else values


def _resumed(seen: collections.deque[Any], others: Iterator[Any]) -> Iterator[Any]:
    while seen:
        yield seen.popleft()
    yield from others


def _first_table(source: Any) -> tuple[Any, Any]:
    """The first table of `source`, or None, and the source with nothing used up."""
    if is_lazy(source):
        return as_table(source._meta), source
    if isinstance(source, Iterator):
        seen = collections.deque([first for first in [next(source, None)] if first is not None])
        return _table_of(seen[0]) if seen else None, _resumed(seen, source)
    return _table_of(source[0] if isinstance(source, list | tuple) and source else source), source


def _without(frame: Any, names: list[str]) -> Any:
    return frame.drop(names) if names else frame


class _Reader:
    """Splits each table into predictors, responses and weights."""

    def __init__(
        self, formula: Formula | None, y: Any, weights: Any, reserved: list[str], missing: Listwise
    ) -> None:
        self.formula = formula
        self.reserved = reserved
        self.y = y if named_columns(y) else None
        self.weights = weights if isinstance(weights, str) else None
        self.missing = missing
        self.coding: Coding | None = None

    def _variables(self) -> list[Any]:
        assert self.formula is not None
        return variables_of([*self.formula.responses, *self.formula.factors]) + named_columns(self.weights)

    def kept(self, frame: Any, first_row: int = 0) -> np.ndarray:
        return complete_rows(frame, self._variables(), self.missing, first_row)

    def learn(self, frame: Any, kept: np.ndarray, whole: bool) -> Coding:
        assert self.formula is not None
        if not len(frame):
            raise InputError("x", "x has no rows. Pass at least one.")
        if not kept.any():
            for column in self._variables():
                if gaps(frame.get_column(column)).all():
                    raise no_values("x", column)
            raise InputError(
                "x", "Every row of {argument} has a missing value. Leave out the columns with the most gaps."
            )
        self.coding = Coding.of(self.formula, frame, kept, self.weights, whole)
        return self.coding

    def split(self, frame: Any, kept: np.ndarray | None, first_row: int = 0) -> tuple[Any, Any, Any]:
        """The `x`, `y` and `weights` that are in `frame`. With a coding, NaN fills the rows not `kept`."""
        weights = picked(frame, self.weights, "weights")
        if self.coding is None or kept is None:
            x = _without(frame, self.reserved).to_native()
            return x, picked(frame, self.y, "y"), weights
        y = None
        if self.coding.responses:
            y = self.coding.response(frame, kept, first_row)
            y = y[:, 0] if y.shape[1] == 1 and not isinstance(self.y, list | tuple) else y
        # A table with no columns would count as empty.
        x = self.coding.matrix(frame, kept, first_row) if self.coding.terms else np.zeros((len(frame), 1))
        return x, y, weights

    def whole(self, frame: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
        kept = None
        apart = {"y": None if self.y else y, "weights": None if self.weights else weights}
        if self.formula is not None:
            kept = self.kept(frame)
            for name, values in apart.items():
                require_same_rows(values, name, frame.to_native())
                if values is not None and self.missing == "drop":
                    array = to_host(as_array(values, name))
                    if array.shape[:1] == kept.shape:  # Otherwise it is refused later.
                        kept[incomplete_rows(array)] = False
            self.learn(frame, kept, whole=True)
        x, own_y, own_weights = self.split(frame, kept)
        return x, y if own_y is None else own_y, weights if own_weights is None else own_weights

    def _frame_of(self, batch: Any) -> Any:
        if (frame := _table_of(batch)) is None:
            raise InputTypeError("x", "The first batch is a data frame, but a later one is not. Convert it.")
        return frame

    def batches(self, source: Iterator[Any], weights: Any) -> tuple[Iterator[Any], Any]:
        """The batches and their weights. The coding is learned from the first that has a complete row."""
        if self.formula is not None:
            seen: collections.deque[Any] = collections.deque()
            for batch in source:
                seen.append(batch)
                frame = self._frame_of(batch)
                if (kept := self.kept(frame)).any():
                    break
            self.learn(frame, kept, whole=False)
            source = _resumed(seen, source)
        shares: collections.deque[Any] = collections.deque()

        def parts() -> Iterator[Any]:
            start = 0
            for batch in source:
                frame = self._frame_of(batch)
                x, y, share = self.split(frame, self.kept(frame, start) if self.coding else None, start)
                if self.weights is not None:
                    shares.append(share)
                y = batch[1] if y is None and isinstance(batch, list | tuple) and len(batch) == 2 else y
                yield x if y is None else (x, y)
                start += len(frame)

        return parts(), weights if self.weights is None else _resumed(shares, iter(()))


def _formula_and_source(x: Any, y: Any, data: Any) -> tuple[str | None, Any, Any]:
    if not isinstance(x, str):
        if data is not None:
            raise InputTypeError("data", "data goes with a formula. Pass one as x, or leave data out.")
        return None, x, y
    if (y is None) == (data is None):
        raise InputTypeError("data", "A formula takes a data frame, and no y: pass data=frame.")
    return x, y if data is None else data, None


def read_tables(
    x: Any, y: Any, weights: Any, data: Any, intercept: bool, missing: Listwise, folds: str | None = None
) -> Inputs:
    """The arguments of a fit as numbers. What needs no reading is passed on as it is.

    A column that holds the weights or the `folds` is no predictor, unless a formula names it.
    """
    text, source, y = _formula_and_source(x, y, data)
    responses = named_columns(y)
    if (text is not None or responses) and isinstance(source, NamedArray) and (table := named_table(source)):
        source = table.to_native()
    if (text is not None or responses) and is_batched(source) and not is_lazy(source):
        source = iter(source)
    first, source = _first_table(source)
    weight_column = weights if isinstance(weights, str) else None
    if first is None:
        if text is not None:
            raise InputTypeError(
                "data",
                "data must be a pandas, Polars or Arrow table, or batches of them that are not used up.",
            )
        return Inputs(
            source, picked(None, y, "y"), picked(None, weight_column, "weights") or weights, intercept
        )

    formula = None
    reserved = responses + named_columns(weight_column) + named_columns(folds)
    require_columns(first, reserved, "x")
    if text is not None:
        formula = parse_formula(text, first, intercept, reserved)
    elif has_categories(predictors := _without(first, reserved)):
        formula = of_columns(predictors.columns, responses, intercept)
    frame = first if first.to_native() is source else as_table(source)
    if formula is None and not reserved:
        return Inputs(source, y, weights, intercept, frame=frame)

    reader = _Reader(formula, y, weights, reserved, missing)
    if frame is not None:
        x, y, weights = reader.whole(frame, y, weights)
    else:
        x, weights = reader.batches(iter(_in_turn(source, "x")), _in_turn(weights, "weights"))
        y = None if responses else _in_turn(y, "y")
    names = tuple(responses) if reader.coding is None else reader.coding.response_names
    intercept = intercept if formula is None else formula.intercept
    return Inputs(x, y, weights, intercept, reader.coding, names or None, frame)
