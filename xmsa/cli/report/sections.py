"""What an analysis hands over, to be printed, written to a file or set in the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ..._results.summary import Table, format_value

_MOST_TERMS = 30


class Remark(str):
    """Prose that only the report shows."""


class Caution(Remark):
    """A limit on what a result means. In a terminal, the library's own warning says it."""


@dataclass(frozen=True)
class Equation:
    """``left = constant + coefficient term + ...``, with only the largest terms if there are many."""

    left: str
    coefficients: np.ndarray
    terms: Sequence[str]
    constant: float | None = None

    def parts(self, minus: str = "-") -> list[str]:
        def number(value: float) -> str:
            return f"{minus if value < 0 else '+'} {format_value(abs(float(value)))}"

        many = len(self.terms) > _MOST_TERMS
        shown = np.argsort(-np.abs(self.coefficients))[:10] if many else range(len(self.terms))
        parts = [] if self.constant is None else [number(self.constant)]
        first, *rest = parts + [f"{number(self.coefficients[j])} {self.terms[j]}" for j in shown]
        return [f"{self.left} =", first[0].strip("+") + first[2:], *rest, *["+ ..."] * many]


@dataclass(frozen=True)
class Figure:
    """A call of the function of `xmsa.plot` that `kind` names."""

    caption: str
    kind: str
    arguments: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)


Block = str | Table | Equation | Figure


@dataclass(frozen=True)
class Section:
    """`finding` sums up the `blocks`. `facts` is for JSON, and `sheet` has the columns of a CSV file."""

    title: str
    finding: str
    blocks: list[Block]
    facts: dict[str, Any] = field(default_factory=dict)
    sheet: dict[str, Any] = field(default_factory=dict)


def attributes(result: object, names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names.split()}


def labelled(labels: pl.Series, columns: dict[str, Any]) -> dict[str, Any]:
    """`columns` after one of `labels`, whose heading must not be one of theirs."""
    heading = labels.name
    while heading in columns:
        heading += "_"
    return {heading: labels, **columns}


def numbered(prefix: str, matrix: np.ndarray) -> dict[str, Any]:
    return {f"{prefix}{j}": column for j, column in enumerate(matrix.T, 1)}


def percents(shares: Iterable[float]) -> list[str]:
    return [f"{share:.2%}" for share in shares]


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.4f}"
