"""Summaries that read well in a terminal and in a notebook."""

import html
import itertools
import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .._arrays.core import is_array, to_host
from .._extras import require_extra
from .._options import require_option
from .._runtime.loading import load

FrameLibrary = Literal["pandas", "polars"]

_MOST_ROWS = 60
_MOST_COLUMNS = 14
# A tiny entry keeps its digits in a column under one of these headings, which spans many powers of ten.
_WIDE_RANGES = ("p", "Eigenvalue", "Alpha")
# So it does in a table with one of these as its first heading or title, where each row has its own unit.
_OWN_UNITS = ("Term", "Column", "Solution")


def format_value(value: Any) -> str:
    """A cell as text: floats get four decimals, or four significant digits if very small or large."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value + 0.0:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e7 else f"{value:.3e}"
    # A name must not be able to move the cursor or break the layout.
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in str(value))


def _column_format(values: Sequence[Any]) -> Callable[[float], str]:
    """One format for all floats of a column: that which suits the largest."""
    sizes = [abs(value) for value in values if isinstance(value, float) and math.isfinite(value)]
    largest = max(sizes, default=0)
    return ("{:z.4f}" if largest == 0 or 1e-3 <= largest < 1e7 else "{:z.3e}").format


def text_width(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    letters = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in letters)


def _shortened(values: Any, most: int) -> list[Any]:
    values = to_host(values) if is_array(values) else values
    parts = [values] if len(values) <= most else [values[: most - 6], ["..."], values[len(values) - 5 :]]
    return [value.item() if hasattr(value, "item") else value for part in parts for value in part]


@dataclass(frozen=True)
class Table:
    """Equally long sequences or 1-D arrays under their headings. The first column labels the rows.

    `formats` has, by heading, how to write a column's floats.
    """

    title: str
    columns: Mapping[Any, Any]
    formats: Mapping[Any, Callable[[float], str]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.columns.values()))), len(self.columns)

    @property
    def is_abridged(self) -> bool:
        rows, columns = self.shape
        return rows > _MOST_ROWS or columns > _MOST_COLUMNS

    def to_frame(self, library: FrameLibrary = "pandas") -> Any:
        """The whole table as a data frame. In pandas, the first column is the index."""
        require_option(library, "library", FrameLibrary)
        with require_extra(library, "frames"):
            module = load(library)
        first, *others = self.columns
        columns = {
            heading: to_host(values) if is_array(values) else list(values)
            for heading, values in self.columns.items()
        }
        if library == "polars":
            return module.DataFrame(
                {str(heading): values for heading, values in columns.items()}, strict=False
            )
        index = module.Index(columns[first], name=first or None)
        return module.DataFrame({heading: columns[heading] for heading in others}, index)

    def written(self, heading: Any, values: Sequence[Any]) -> list[str]:
        """The `heading`, then `values` of its column, as text."""
        has_own_units = next(iter(self.columns)) in _OWN_UNITS or self.title in _OWN_UNITS
        keeps_digits = heading in _WIDE_RANGES or (has_own_units and heading != "t")
        usual = format_value if keeps_digits else _column_format(values)
        write = self.formats.get(heading, usual)
        cells = (write(value) if isinstance(value, float) else format_value(value) for value in values)
        return [format_value(heading), *cells]

    def cells(self) -> list[list[str]]:
        """The headings, then the rows, as text. The middle of a long or wide table is left out."""
        columns = []
        for heading in _shortened(list(self.columns), _MOST_COLUMNS):
            values = _shortened(self.columns.get(heading, ()), _MOST_ROWS)
            columns.append(self.written(heading, values))
        return [list(row) for row in itertools.zip_longest(*columns, fillvalue="...")]

    def text(self) -> str:
        rows = self.cells()
        widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]
        lines = [self.title] if self.title else []
        for row in rows:
            gaps = [" " * (width - text_width(cell)) for cell, width in zip(row, widths, strict=True)]
            lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        head, *body = self.cells()

        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        return (
            f"<table><caption>{html.escape(self.title)}</caption><thead>{row(head, 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>"
        )


class Summary(str):
    """A result as text, which a notebook shows as HTML. `parts` are lines of prose and tables."""

    heading: str
    parts: tuple[str | Table, ...]

    def __new__(cls, heading: str, parts: Sequence[str | Table] = ()) -> "Summary":
        blocks = [f"\n{part.text()}\n" if isinstance(part, Table) else format_value(part) for part in parts]
        self = super().__new__(cls, "\n".join([heading, *blocks]).replace("\n\n\n", "\n\n").rstrip())
        self.heading = heading
        self.parts = tuple(parts)
        return self

    @property
    def tables(self) -> list[Table]:
        """The tables, each with a `title` and the method `to_frame`, which leaves nothing out."""
        return [part for part in self.parts if isinstance(part, Table)]

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.heading, self.parts

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        blocks = (p.html() if isinstance(p, Table) else f"<p>{html.escape(p)}</p>" for p in self.parts)
        # The classes stop notebooks from reading a name such as "$a_$" as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{html.escape(self.heading)}</strong></p>{''.join(blocks)}</div>"
        )
