"""What an analysis hands over, to be printed, written to a file or set in the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from ..._messages import say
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
        return [f"{self.left} =", first[0].strip("+") + first[2:], *rest, *(["+ ..."] if many else [])]


@dataclass(frozen=True)
class Figure:
    """A call of the function of `xmsa.plot` that `kind` names."""

    caption: str
    kind: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]


Block: TypeAlias = str | Table | Equation | Figure


@dataclass
class Section:
    """`finding` sums up the `blocks`. `facts` is for JSON, and `sheet` has the columns of a CSV file.

    Each method adds a block. Those for prose take a template and its values, as `say` does.
    """

    title: str
    finding: str = ""
    blocks: list[Block] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    sheet: dict[str, Any] = field(default_factory=dict)

    def text(self, template: str, /, **values: object) -> str:
        self.blocks.append(text := say(template, **values))
        return text

    def remark(self, template: str) -> None:
        self.blocks.append(Remark(say(template)))

    def caution(self, template: str, /, **values: object) -> None:
        self.blocks.append(Caution(say(template, **values)))

    def table(self, title: str, columns: dict[str, Any]) -> None:
        self.blocks.append(Table(title, columns))

    def figure(self, caption: str, kind: str, /, *arguments: object, **options: object) -> None:
        self.blocks.append(Figure(caption, kind, arguments, options))

    def add_scores(self, prefix: str, scores: np.ndarray, labels: pl.Series) -> None:
        """Scores go to the files, and are not shown."""
        self.facts |= {"labels": labels, "scores": scores}
        self.sheet = labelled(labels, numbered(prefix, scores))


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


def shares(ratios: np.ndarray) -> dict[str, Any]:
    """The columns for the shares of the variance, and for their running total."""
    columns = {say("Share"): ratios, say("Cumulative"): ratios.cumsum()}
    return {heading: [f"{ratio:.2%}" for ratio in column] for heading, column in columns.items()}


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.4f}"
