"""Where the header and the data are, judged from the first rows."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from .cells import are_missing, as_numbers, decimal_mark
from .messages import listed, one_line, quoted, say
from .settings import Reading
from .sources import Source

_JOINED = re.compile(r"[-+]?[\d.,]*\d([ \t;|]+[-+]?[\d.,]*\d)+")


@dataclass(frozen=True)
class Grid:
    """Some rows of a file: their `cells`, their `values` (NaN for no number) and a mask of `words`."""

    cells: np.ndarray
    values: np.ndarray
    words: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def numeric(self) -> np.ndarray:
        """A mask of the columns with no fewer numbers than words."""
        return self.numbers.sum(axis=0) >= np.maximum(1, self.words.sum(axis=0))

    @property
    def textual(self) -> np.ndarray:
        return self.words.any(axis=0) & ~self.numeric

    def __getitem__(self, rows: np.ndarray) -> "Grid":
        return Grid(self.cells[rows], self.values[rows], self.words[rows])


@dataclass(frozen=True)
class Layout:
    """The first row of data, the columns' headings ("" for none), and a `sample` of well-filled rows.

    `values` has the numbers in all data rows that were looked at.
    """

    start: int
    headings: list[str]
    sample: Grid
    values: np.ndarray
    decimal: str | None


def row_text(cells: Iterable[str | None]) -> str:
    return quoted(" ".join(cell for cell in cells if cell))


def _full_rows(numbers: np.ndarray) -> np.ndarray:
    """The rows with numbers in most of the columns that usually have them."""
    counts = numbers.sum(axis=1)
    share = numbers[2 * counts > counts.max()].mean(axis=0)
    counts = numbers[:, 2 * share > share.max()].sum(axis=1)
    return np.flatnonzero(2 * counts > counts.max())


def _are_years(values: np.ndarray) -> np.ndarray:
    return (values >= 1800) & (values <= 2200) & (values % 1 == 0)


def _is_header(grid: Grid, row: int, below: Grid, named: bool) -> bool:
    """Whether the first full row holds names. If the columns are `named`, a row above it does already."""
    used, textual = below.numeric & grid.numbers[row], below.textual
    values, others = grid.values[row, used], below.values[:, used]
    if len(values) < 2 and not grid.words[row, below.numeric].any():
        return False
    steps = np.diff(values)
    in_order = len(values) > 1 and (np.all(steps > 0) or np.all(steps < 0))
    years = in_order and _are_years(values).all() and _are_years(others).mean() < 0.5
    # A table's top left corner is often blank, and a row's label hardly ever.
    cornered = textual.any() and not any(grid.cells[row, : textual.argmax() + 1])
    if (years and cornered) or ((years or cornered) and not named):
        return True
    evenly = in_order and len(values) > 2 and np.allclose(steps, steps[0], atol=0)
    counting = np.array_equal(values, np.arange(len(values)))
    rounder = not np.any(values % 1) and np.any(others % 1 > 0)
    apart = np.all((values < np.nanmin(others, axis=0)) | (values > np.nanmax(others, axis=0)))
    series = (sum([counting, evenly, rounder]) >= 2) or (evenly and apart and textual.any())
    if named and years:
        remedy = f"--skip-rows {row} if it is the header, or --header if it is data"
    elif not named and (series or grid.words[row, below.numeric].any()):
        remedy = f"--header, --no-header or --skip-rows {row + 1}"
    else:
        return False
    raise ValueError(
        f"Row {row + 1} ({row_text(grid.cells[row])}) could be the header or data. Pass {remedy}."
    )


def _header_rows(source: Source, grid: Grid, first: int, below: Grid, header: bool | None) -> list[int]:
    """The rows that could name the columns, up to the `first` full one."""
    numeric, width = below.numeric, (below.cells != "").any(axis=0).sum()

    def can_name(row: int) -> bool:
        cells, numbers = source.head[row], grid.numbers[row, numeric].sum()
        filled = np.count_nonzero(grid.cells[row, numeric])
        # Between spaces, a title has many cells too, but seldom one for each column.
        fits = source.separator != " " or width - 1 <= len(cells) <= width + (cells[:1] == ["#"])
        wordy = grid.words[row, numeric].any() and filled > 2 * numbers
        return fits and wordy and 2 * filled + (filled > 1) > numeric.sum()

    rows = list(filter(can_name, range(first)))
    if header is None:
        return [*rows, first] if _is_header(grid, first, below, bool(rows)) else rows
    return (rows or [first]) if header else []


def _header(
    source: Source, grid: Grid, candidates: list[int], numeric: np.ndarray
) -> tuple[list[int], list[str]]:
    """The header's rows and cells: the fullest of the `candidates`, or all if merged cells leave gaps."""
    if not candidates:
        return [], []
    best = max(candidates, key=lambda row: len(set(grid.cells[row]) - {""}))
    if len(candidates) == 1 or source.separator == " " or all(grid.cells[best, numeric]):
        return [best], source.head[best]
    return candidates, [next(filter(None, column[::-1]), "") for column in grid.cells[candidates].T]


def _headings(cells: list[str], sample: Grid, notes: list[str]) -> list[str]:
    """The header's cells, each above its own column."""
    width = int(np.flatnonzero((sample.cells != "").mean(axis=0) >= 0.5).max(initial=-1)) + 1
    if cells[0] == "#" and len(cells) == width + 1:  # As numpy.savetxt writes it.
        return cells[1:]
    counts = np.all(np.diff(sample.values[:, 0]) > 0) and not np.any(sample.values[:, 0] % 1)
    if len(cells) == width - 1 and cells[0] and (sample.textual[0] or counts):
        notes.append(
            say("The header is one name short, so the first column is taken to have none, as R writes it.")
        )
        return ["", *cells]
    if sample.numeric[len(cells) : width].any():
        raise ValueError(
            f"The header has {len(cells)} cells, but the rows have {width}. Name every column, put quotes "
            "around cells that hold the separator, or pass --no-header."
        )
    return [cells[0].removeprefix("# "), *cells[1:]]


def _require_split(grid: Grid) -> None:
    """Refuse a mistaken separator: cells with several numbers, if they are many or among numbers."""
    joined = grid.words.copy()
    joined[grid.words] = [bool(_JOINED.fullmatch(cell)) for cell in grid.cells[grid.words]]
    if joined[:, grid.numbers.any(axis=0)].any() or 5 * joined.sum() > (grid.cells != "").sum():
        raise ValueError(
            f"The cell {quoted(grid.cells[joined][0])} seems to hold several numbers. Pass --separator."
        )


def _grid(source: Source, options: Reading) -> tuple[Grid, str | None]:
    """The first rows, and their decimal mark."""
    shape = len(source.head), max(map(len, source.head), default=0)
    padded = itertools.chain.from_iterable(row + [""] * (shape[1] - len(row)) for row in source.head)
    cells = pl.Series(list(padded), dtype=pl.String).str.strip_chars()
    decimal = options.decimal or decimal_mark(cells, source.separator)
    values = as_numbers(cells, decimal)
    words = np.isnan(values) & ~are_missing(cells)
    grid = Grid(*(array.reshape(shape) for array in (cells.to_numpy(), values, words)))
    if source.separator is not None and options.separator is None:
        _require_split(grid)
    if not grid.numbers.any():
        raise ValueError(
            "No numbers were found in the first rows. Check the file, --separator and --skip-rows."
        )
    return grid, decimal


def find_layout(source: Source, options: Reading, notes: list[str]) -> Layout:
    grid, decimal = _grid(source, options)
    if decimal == ",":
        notes.append(say("The numbers have decimal commas."))
    elif decimal is None and source.separator == "\t" and len(dotted := grid.cells[grid.values % 1 > 0]):
        message = "The point in {number} is read as a decimal point (--decimal comma reads it as thousands)."
        notes.append(say(message, number=dotted[0]))
    if source.names is not None:
        return Layout(options.skip_rows, source.names, grid, grid.values, decimal)

    full = _full_rows(grid.numbers)
    first, below = int(full[0]), grid[full[1:] if len(full) > 1 else full]
    candidates = _header_rows(source, grid, first, below, options.header)
    header, cells = _header(source, grid, candidates, below.numeric)
    is_data = grid.numbers[:, below.numeric].sum(axis=1) > 0
    if candidates:
        is_data[: candidates[-1] + 1] = False
    else:
        is_data[:first] &= ~grid.words[:first, below.numeric].any(axis=1)
    if not is_data.any():
        raise ValueError(
            "There are no rows of numbers below the header. Check the file, or pass --no-header."
        )
    start = int(is_data.argmax())
    sample = grid[full[full >= start] if full[-1] >= start else is_data]

    if above := [
        row_text(grid.cells[row]) for row in range(start) if row not in header and any(grid.cells[row])
    ]:
        notes.append(say("Left out, above the data: {rows}.", rows=listed(above, 3)))
    if options.header is None and not header:
        notes.append(say("There is no header, so the columns are named x1, x2, and so on."))
    elif options.header is None and first in header:
        notes.append(say("Row {row} is taken as the header (--no-header reads it as data).", row=first + 1))
    headings = _headings(list(map(one_line, cells)), sample, notes) if header else []
    width = grid.cells.shape[1]
    return Layout(start, (headings + [""] * width)[:width], sample, grid.values[is_data], decimal)
