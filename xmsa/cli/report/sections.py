"""What an analysis hands over, to be printed, written to a file or set in the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from ..._messages import say
from ..._results.summary import Table
from .wording import percent, significant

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
    write: Callable[[float], str] = significant

    def parts(self, minus: str = "-") -> list[str]:
        def number(value: float) -> str:
            return f"{minus if value < 0 else '+'} {self.write(abs(float(value)))}"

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
Formats: TypeAlias = dict[str, Callable[[float], str]]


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

    def remark(self, template: str, /, **values: object) -> None:
        self.blocks.append(Remark(say(template, **values)))

    def caution(self, template: str, /, **values: object) -> None:
        self.blocks.append(Caution(say(template, **values)))

    def table(
        self, title: str, columns: dict[str, Any], formats: Formats | Callable[[float], str] | None = None
    ) -> None:
        """`formats` are by heading, or one for all columns."""
        by_heading = dict.fromkeys(columns, formats) if callable(formats) else formats
        self.blocks.append(Table(title, columns, by_heading or {}))

    def table_of_shares(self, title: str, columns: dict[str, Any], ratios: np.ndarray) -> None:
        """`columns`, then the shares of the variance and their running total."""
        shares = {say("Share"): ratios, say("Cumulative"): ratios.cumsum()}
        self.table(title, columns | shares, dict.fromkeys(shares, percent))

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


def blanked(values: Any) -> list[Any]:
    """`values` with None, an empty cell, for NaN."""
    return [None if value != value else value for value in np.asarray(values).tolist()]
