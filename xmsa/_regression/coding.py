"""How the columns of a data frame become those of a design, for the fitted rows and for new ones."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError, MissingValueError
from .._input.dask import is_lazy, map_blocks
from .._input.formulas.columns import gaps, named_table, require_columns
from .._input.formulas.factors import Factor, Request, learn
from .._input.formulas.parsing import Formula
from .._input.frames import as_frame, pandas_index
from .._input.missing import Listwise
from .._input.rounding import unjudged
from .._input.types import Names
from .._messages import Message
from .._results.base import Result
from .._runtime.loading import cached_property
from .._runtime.memory import require_memory

#: Factors by position, each with whether it is reduced to its contrasts. It stands for all their products.
Block = tuple[tuple[int, bool], ...]
#: The most factors of a term in a saved file.
_HIGHEST_ORDER = 32


class Term(NamedTuple):
    """The product of some `factors`, and the `blocks` of columns that it adds to the terms before it."""

    factors: tuple[int, ...]
    blocks: tuple[Block, ...]


def _terms(products: list[tuple[int, ...]], categorical: set[int], intercept: bool) -> Iterable[Term]:
    """The terms, coded so that no column is redundant by construction.

    A term spans the products of the contrasts of every subset of its categorical factors. It keeps the
    subsets that no earlier term has. A subset and the same with one more factor make that factor's dummies.
    """
    spanned: set[frozenset[int]] = {frozenset()} if intercept else set()
    for product in products:
        numeric = [j for j in product if j not in categorical]
        others = [j for j in product if j in categorical]
        blocks: list[dict[int, bool]] = []
        for size in range(len(others) + 1):
            for chosen in itertools.combinations(others, size):
                if (key := frozenset([*numeric, *chosen])) not in spanned:
                    spanned.add(key)
                    _absorb(blocks, dict.fromkeys(key, True))
        yield Term(product, tuple(tuple((j, b[j]) for j in product if j in b) for b in blocks))


def _absorb(blocks: list[dict[int, bool]], block: dict[int, bool]) -> None:
    for j, reduced in block.items():
        if reduced and (smaller := {k: block[k] for k in block if k != j}) in blocks:
            blocks.remove(smaller)
            return _absorb(blocks, block | {j: False})
    return blocks.append(block)


def variables_of(factors: Iterable[Factor | Request]) -> list[Any]:
    return list(dict.fromkeys(column for factor in factors for column in factor.variables))


def complete_rows(frame: Any, columns: list[Any], missing: Listwise, first_row: int = 0) -> np.ndarray:
    """The mask of the rows that have a value in all of these `columns`."""
    require_columns(frame, columns, "x")
    complete = np.ones(len(frame), bool)
    for column in columns:
        absent = gaps(frame.get_column(column))
        if missing == "raise" and absent.any():
            place = {"row": first_row + int(absent.argmax()), "column": column}
            raise MissingValueError(
                "x",
                "{argument} has {what} in {where}. Drop that row or fill in the value.",
                what=Message("NaN (a missing value)"),
                where=Message("row {row}, column {column!r}", **place),
                **place,
            )
        complete &= ~absent
    return complete


def _rows_of(frame: Any, columns: list[Any], kept: np.ndarray) -> Any:
    if kept.all():
        return frame
    return frame[np.flatnonzero(kept), [j for j, name in enumerate(frame.columns) if name in columns]]


@dataclass(frozen=True, eq=False, repr=False)
class Coding(Result):
    """The `terms` of a model in its `factors`, and its `responses` and weights if they are in the frame."""

    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    responses: tuple[Factor, ...]
    weight_column: str | None
    #: The user's own, which are never saved.
    functions: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, formula: Formula, frame: Any, kept: np.ndarray, weights: str | None, whole: bool) -> "Coding":
        """The coding for the `kept` rows of `frame`, which is the `whole` data or their first batch."""
        rows = _rows_of(frame, variables_of([*formula.factors, *formula.responses]), kept)
        factors = tuple(learn(request, rows, formula.functions, whole) for request in formula.factors)
        categorical = {j for j, factor in enumerate(factors) if factor.levels is not None}
        terms = tuple(_terms(formula.terms, categorical, formula.intercept))
        responses = tuple(learn(r, rows, formula.functions, whole, numeric=True) for r in formula.responses)
        return cls(factors, terms, responses, weights, formula.functions)

    def _require_storable(self) -> None:
        for factor in self.factors + self.responses:
            factor.require_storable()
        for term in self.terms:
            parts = [term.factors, *([j for j, _ in block] for block in term.blocks)]
            if not all(0 < len(part) <= _HIGHEST_ORDER and set(part) <= set(term.factors) for part in parts):
                raise ValueError("a term of its formula has too many factors, or others than its columns")

    def storable(self) -> "Coding":
        try:
            self._require_storable()
        except ValueError as error:
            remedy = "Add the values as a column of the data, and fit again."
            raise InputError("result", f"This fit cannot be saved: {error}. {remedy}") from None
        return self

    @classmethod
    def restored(cls, factors: Any, terms: Any, responses: Any, weight_column: str | None) -> "Coding":
        """The coding in a file, which may have been tampered with."""
        factors, responses = (tuple(Factor(*fields) for fields in part) for part in (factors, responses))
        coding = cls(factors, tuple(Term(*fields) for fields in terms), responses, weight_column)
        coding._require_storable()
        return coding

    def _width_of(self, term: Term) -> int:
        return sum(math.prod(self.factors[j].width(reduced) for j, reduced in b) for b in term.blocks)

    @property
    def width(self) -> int:
        """The number of columns of the design."""
        return sum(map(self._width_of, self.terms))

    def _products(self, term: Term) -> list[list[tuple[int, int, bool]]]:
        """For each column of `term`, those of the factors that it multiplies. The first varies fastest."""
        products = []
        for block in term.blocks:
            choices = [
                [(j, k, reduced) for k in range(self.factors[j].width(reduced))]
                for j, reduced in reversed(block)
            ]
            products += [list(reversed(parts)) for parts in itertools.product(*choices)]
        return products

    @cached_property
    def _all_products(self) -> list[list[tuple[int, int, bool]]]:
        return [parts for term in self.terms for parts in self._products(term)]

    @cached_property
    def columns(self) -> Names:
        """The names of the columns of the design."""
        names = [[factor.column_names(reduced) for reduced in (False, True)] for factor in self.factors]
        return tuple(
            ":".join(names[j][reduced][k] for j, k, reduced in parts) for parts in self._all_products
        )

    @property
    def response_names(self) -> Names:
        return tuple(name for factor in self.responses for name in factor.columns)

    @property
    def term_names(self) -> Names:
        return tuple(":".join(self.factors[j].name for j in term.factors) for term in self.terms)

    @property
    def term_columns(self) -> list[range]:
        """Where the columns of each term are in the design."""
        ends = itertools.accumulate(map(self._width_of, self.terms), initial=0)
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    def contains(self, i: int, j: int) -> bool:
        """Whether term `j` is marginal to term `i`, as ``a`` is to ``a:b``."""
        return set(self.terms[j].factors) < set(self.terms[i].factors)

    def with_terms(self, chosen: Sequence[int]) -> "Coding":
        """The coding of the `chosen` terms alone, which keep their columns."""
        return dataclasses.replace(self, terms=tuple(self.terms[i] for i in chosen))

    @property
    def _used(self) -> dict[int, Factor]:
        return {j: self.factors[j] for term in self.terms for j in term.factors}

    def matrix(self, frame: Any, kept: np.ndarray, first_row: int = 0) -> np.ndarray:
        """The design, with NaN in the rows that are not `kept`. Those that are have no gaps."""
        n, p = len(frame), self.width
        what = f"The design of {n} rows and {p} columns"
        held = sum(len(f.columns) for f in self._used.values() if f.expression and f.levels is None)
        require_memory(8 * n * (p + held), kept, what, "Merge rare levels, or pass the rows in batches.")
        design = np.empty((n, p), order="F")
        design[~kept] = np.nan
        if kept.any():
            values = dict(
                zip(self._used, self._values(self._used.values(), frame, kept, first_row), strict=True)
            )
            rows = slice(None) if kept.all() else kept
            for column, parts in zip(design.T, self._all_products, strict=True):
                each = (self.factors[j].column(values[j], k, reduced) for j, k, reduced in parts)
                column[rows] = functools.reduce(operator.mul, each)
        return design

    def _values(self, factors: Iterable[Factor], frame: Any, kept: np.ndarray, first_row: int) -> list[Any]:
        require_columns(frame, columns := variables_of(factors), "x")
        rows, positions = _rows_of(frame, columns, kept), first_row + np.flatnonzero(kept)
        return [factor.values(rows, positions, self.functions) for factor in factors]

    def response(self, frame: Any, kept: np.ndarray, first_row: int = 0) -> np.ndarray:
        """The responses as a matrix, with NaN in the rows that are not `kept`."""
        y = np.full((len(frame), len(self.response_names)), np.nan)
        if kept.any():
            y[kept] = np.concat(self._values(self.responses, frame, kept, first_row), axis=1)
        return y

    def new_rows(self, x: Any, missing: Listwise, dropped: Any = None) -> Any:
        """The design of a table, with NaN in its `dropped` rows. An array without names is a design."""
        if is_lazy(x) and hasattr(x, "columns"):
            like = np.empty((1, self.width))
            return map_blocks(lambda _, part: self.new_rows(part, missing), x, "x", like)
        columns = variables_of(self._used.values())
        if pandas_index(x) is not None and x.ndim == 1 and set(columns) <= set(x.index):
            x = x.to_frame().T.infer_objects()  # It is one row.
        elif len(columns) == 1 and hasattr(series := as_frame(x), "to_frame"):
            x = series.alias(columns[0]).to_frame()
        if (frame := named_table(x)) is None:
            return x
        kept = complete_rows(frame, columns, missing)
        if dropped is not None:
            kept[dropped] = False
        with unjudged():
            return self.matrix(frame, kept)
