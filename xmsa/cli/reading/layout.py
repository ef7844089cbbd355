"""Where the header and the data are, judged from the first rows."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._messages import listed, say
from ..messages import DataError, Notes, one_line, quoted
from .captions import Caption, find_caption
from .cells import are_years
from .formats import RawTable
from .grid import Grid, read_grid
from .settings import Reading

# A measurement that is no plain number, such as <5 or 1.5k.
_ROUGH = re.compile(r"[<>≤≥~≈]\s*-?\d|-?\d+[.,]\d")


@dataclass(frozen=True)
class Layout:
    """The first row of data, the columns' headings ("" for none), and a `sample` of well-filled rows.

    `values` has the numbers in all data rows that were looked at. The header comes again at `repeats`,
    which count from `start`.
    """

    start: int
    headings: list[str]
    sample: Grid
    values: np.ndarray
    decimal: str | None
    caption: Caption
    repeats: Sequence[int] = ()


def row_text(cells: Iterable[str | None]) -> str:
    return quoted(" ".join(cell for cell in cells if cell))


def _year_rows(grid: Grid) -> np.ndarray:
    """A mask of the rows whose numbers are all years, unless most are like that."""
    some = grid.numbers.any(axis=1)
    years = some & (are_years(grid.values) == grid.numbers).all(axis=1)
    return years & (2 * years.sum() < some.sum())


def _full_rows(numbers: np.ndarray) -> np.ndarray:
    """The rows with numbers in most of the columns that usually have them."""
    counts = numbers.sum(axis=1)
    share = numbers[2 * counts > counts.max()].mean(axis=0)
    counts = numbers[:, 2 * share > share.max()].sum(axis=1)
    return np.flatnonzero(2 * counts > counts.max())


def _is_cornered(grid: Grid, row: int, below: Grid) -> bool:
    """Whether `row` has no label. A table's top left corner is often blank, and a row's label hardly ever."""
    return bool(below.textual.any()) and not any(grid.cells[row, : below.textual.argmax() + 1])


def _is_header(grid: Grid, row: int, below: Grid, above: list[int]) -> bool | None:
    """Whether a `row` of numbers holds names, or None if it could. The rows `above` it hold names already."""
    used = below.numeric & grid.numbers[row]
    values, others = grid.values[row, used], below.values[:, used]
    if not len(values):
        return False
    steps = np.diff(values)
    cornered = _is_cornered(grid, row, below)
    in_order = len(values) > 1 and (np.all(steps > 0) or np.all(steps < 0))
    years = are_years(values).all() and are_years(others).mean() < 0.5
    periods = years and len(values) > 1 and (in_order or np.ptp(values) <= 10)
    marked = grid.marked[row, used].all() and below.marked[:, used].mean() < 0.5
    apart = np.all((values < np.nanmin(others, axis=0)) | (values > np.nanmax(others, axis=0)))
    if above:
        # Merged cells leave gaps, or copies, above the names that they span.
        upper = grid.cells[above[-1], used]
        spanned = not all(upper)
        counts = np.array_equal(np.abs(values), np.arange(1, len(values) + 1))
        numbered = counts and len(values) > (1 if marked else 2)
        merged = spanned or len(set(upper)) < len(upper)
        if (cornered and (years or spanned or numbered)) or (periods and merged) or (numbered and marked):
            return True
        if periods and (apart or len(values) > 2 or np.ptp(values) <= 10):
            return None
        return None if apart and ((spanned and upper[0]) or (numbered and len(values) > 3)) else False
    wordy = grid.words[row, below.numeric].any()
    if periods or marked or (cornered and (len(values) > 1 or wordy or years)):
        return True
    evenly = in_order and len(values) > 2 and np.allclose(steps, steps[0], atol=0)
    counting = len(values) > 1 and np.array_equal(values, np.arange(len(values)))
    rounder = not np.any(values % 1) and np.any(others % 1 > 0)
    series = sum([counting, evenly, rounder]) >= 2 or ((evenly or years) and apart and below.textual.any())
    return None if series or wordy else False


def _has_names(raw: RawTable, grid: Grid, row: int, below: Grid, above: list[int]) -> bool:
    """Whether `row` has words over most columns of numbers."""
    numeric = below.numeric
    cells = raw.head[row]
    filled = np.count_nonzero(grid.cells[row, numeric])
    if not grid.words[row, numeric].any() or filled <= 2 * grid.numbers[row, numeric].sum():
        return False
    if above and all(grid.cells[above[-1], numeric]) and any(map(_ROUGH.match, grid.cells[row, numeric])):
        return _is_cornered(grid, row, below)
    if raw.separator == " ":  # Between spaces, a title has many cells too, but seldom one for each column.
        width = (below.cells != "").any(axis=0).sum()
        if not width - 1 <= len(cells) <= (width + 1 if cells[:1] == ["#"] else width):
            return False
    return 2 * filled >= numeric.sum() if filled > 1 else numeric.sum() == 1


def _header_rows(raw: RawTable, grid: Grid, first: int, below: Grid, header: bool | None) -> list[int]:
    """The rows that could name the columns, up to the `first` full one."""
    rows: list[int] = []
    years = _year_rows(grid)
    for row in range(first + 1):
        is_full = row == first or 2 * grid.numbers[row, below.numeric].sum() > below.numeric.sum()
        if row < first and _has_names(raw, grid, row, below, rows):
            rows.append(row)
        elif row == first or (years[row] and (is_full or _is_cornered(grid, row, below))):
            verdict = (header and not rows) or _is_header(grid, row, below, rows)
            if verdict is None and header is None:
                remedy = say("--header, --no-header or, if it is neither, --skip-rows {count}", count=row + 1)
                if rows:
                    remedy = say(
                        "--skip-rows {count} --header if it is the header, or --header if it is data",
                        count=row,
                    )
                template = "Row {line} ({text}) could be the header or data. Pass {remedy}."
                raise DataError(template, line=row + 1, text=row_text(grid.cells[row]), remedy=remedy)
            if verdict:
                rows.append(row)
            elif rows and is_full:
                break
    return rows


def _spanned(grid: Grid, candidates: list[int], numeric: np.ndarray) -> tuple[list[int], list[str]] | None:
    """Names such as "income 2021" from the header's last row and those above, if they all differ."""
    last = candidates[-1]
    names = list(grid.cells[last])
    for row in range(last - 1, max(-1, last - 4), -1):
        upper = np.where(numeric, grid.cells[row], "")
        spans = upper[np.maximum.accumulate(np.where(upper != "", np.arange(len(upper)), 0))]
        names = [
            f"{span} {name}".strip() if is_numeric else name or cell
            for span, name, cell, is_numeric in zip(spans, names, grid.cells[row], numeric, strict=True)
        ]
        if row - 1 not in candidates and len(set(itertools.compress(names, numeric))) == numeric.sum():
            return list(range(row, last + 1)), names
    return None


def _header(
    raw: RawTable, grid: Grid, candidates: list[int], numeric: np.ndarray
) -> tuple[list[int], list[str]]:
    """The header's rows and cells: the fullest of the `candidates`, or several if cells were merged."""
    if not candidates:
        return [], []
    # A last row of (1), (2), (3) only numbers the columns.
    if len(candidates) > 1 and (grid.marked & (grid.values < 0))[candidates[-1], numeric].all():
        candidates = candidates[:-1]
    best = max(candidates, key=lambda row: len(set(grid.cells[row]) - {""}))
    rows, cells = [best], raw.head[best]
    if raw.separator == " ":
        return rows, cells
    if len(candidates) > 1 and not all(grid.cells[best, numeric]):
        rows = candidates
        cells = [next(filter(None, column[::-1]), "") for column in grid.cells[candidates].T]
    names = [cell for cell in itertools.compress(cells, numeric) if cell]
    if len(set(names)) < len(names):
        return _spanned(grid, candidates, numeric) or (rows, cells)
    return rows, cells


def _headings(cells: list[str], sample: Grid, notes: Notes) -> list[str]:
    """The header's cells, each above its own column."""
    width = int(np.flatnonzero((sample.cells != "").mean(axis=0) >= 0.5).max(initial=-1)) + 1
    if cells[0] == "#" and len(cells) == width + 1:  # As numpy.savetxt writes it.
        return cells[1:]
    counts = np.all(np.diff(sample.values[:, 0]) > 0) and not np.any(sample.values[:, 0] % 1)
    if len(cells) == width - 1 and cells[0] and (sample.textual[0] or counts):
        notes.add("The header is one name short, so the first column is taken to have none, as R writes it.")
        return ["", *cells]
    if sample.numeric[len(cells) : width].any():
        template = (
            "The header has {count} cells, but the rows have {width}. Name every column, put quotes around "
            "cells that hold the separator, or pass --no-header."
        )
        raise DataError(template, count=len(cells), width=width)
    return [cells[0].removeprefix("# "), *cells[1:]]


def _only_gaps(grid: Grid, below: Grid) -> np.ndarray:
    """A mask of the rows of data with no number: they say NA, or repeat the text of the rows `below`."""
    cells = grid.cells[:, below.numeric]
    is_empty = ~(grid.words | grid.numbers)[:, below.numeric].any(axis=1)
    found = np.zeros(len(cells), bool)
    for row in np.flatnonzero(is_empty):
        text = grid.cells[row, below.textual]
        repeats = any(text) and (below.cells[:, below.textual] == text).any(axis=0).all()
        found[row] = repeats or any(re.search("[a-zA-Z]", cell) for cell in cells[row])
    return found


def find_layout(raw: RawTable, options: Reading, notes: Notes) -> Layout:
    grid, decimal = read_grid(raw, options)
    if decimal == ",":
        notes.add("The numbers have decimal commas.")
    elif decimal is None and raw.separator == "\t" and len(dotted := grid.cells[grid.values % 1 > 0]):
        template = "The point in {number} is read as a decimal point (--decimal comma reads it as thousands)."
        notes.add(template, number=dotted[0])
    if raw.names is not None:
        return Layout(options.skip_rows, raw.names, grid, grid.values, decimal, Caption())

    full = _full_rows(grid.numbers & ~_year_rows(grid)[:, None])
    first = int(full[0])
    below = grid[full[1:] if len(full) > 1 else full]
    candidates = [] if options.header is False else _header_rows(raw, grid, first, below, options.header)
    header, cells = _header(raw, grid, candidates, below.numeric)
    is_data = grid.numbers[:, below.numeric].sum(axis=1) > 0
    if candidates:
        is_data[: candidates[-1] + 1] = False
    else:
        is_data[:first] &= ~grid.words[:first, below.numeric].any(axis=1)
    if not is_data.any():
        raise DataError("There are no rows of numbers below the header. Check the file, or pass --no-header.")
    if candidates:
        is_data[candidates[-1] + 1 :] |= _only_gaps(grid, below)[candidates[-1] + 1 :]
    start = int(is_data.argmax())
    again = [(grid.cells[start:] == grid.cells[row]).all(axis=1) for row in candidates]
    repeats = np.flatnonzero(np.any(again, axis=0))
    full = np.setdiff1d(full, start + repeats)
    sample = grid[full[full >= start] if np.any(full >= start) else is_data]

    titles = [row for row in range(start) if row not in header and any(grid.cells[row])]
    if above := list(map(row_text, grid.cells[titles])):
        notes.add("Left out, above the data: {rows}.", rows=listed(above, 3))
    if options.header is None and not header:
        notes.add("There is no header, so the columns are named x1, x2, and so on.")
    elif options.header is None and (numbered := [row + 1 for row in header if grid.numbers[row].any()]):
        template = "Row {row} is taken as the header (--no-header reads it as data)."
        notes.add(template, row=listed(numbered))
    if len(repeats):
        notes.add("Left out, as the header again: row {rows}.", rows=listed(start + repeats + 1))
    headings = _headings(list(map(one_line, cells)), sample, notes) if header else []
    width = grid.cells.shape[1]
    headings = (headings + [""] * width)[:width]
    caption = find_caption(grid, titles, header, below.numeric, spaced=raw.separator == " ")
    return Layout(start, headings, sample, grid.values[is_data], decimal, caption, [*repeats])
