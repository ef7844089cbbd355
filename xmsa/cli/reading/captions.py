"""The title and the units, from the rows around the header."""

import re
from typing import NamedTuple

import numpy as np

from ..messages import one_line
from .grid import Grid

_UNIT_LINE = re.compile(r"(?i)[(（]?((计量)?单位|units?( of measure)?) ?[:：]\s*\S")
_UNIT_HEADING = re.compile(r"(?i)(计量)?单位|units?")
_BRACKETED = re.compile(r"[(（\[](.+)[)）\]]")
_UNIT_SIGN = re.compile(r"[%％‰$£¥€°℃/元]")
_LONGEST_SYMBOL = 3


class Caption(NamedTuple):
    """`unit_line` gives the unit of the whole table, and `units` that of columns, by their position."""

    title: str | None = None
    unit_line: str | None = None
    units: tuple[tuple[int, str], ...] = ()


def _units(grid: Grid, row: int, numeric: np.ndarray) -> list[tuple[int, str]]:
    """The units in a row below the header. It has none if it could as well hold other names."""
    cells = {j: one_line(grid.cells[row, j]) for j in np.flatnonzero(numeric & grid.words[row]).tolist()}
    are_units = (
        any(map(_UNIT_HEADING.fullmatch, grid.cells[row]))
        or all(_BRACKETED.fullmatch(cell) or len(cell) <= _LONGEST_SYMBOL for cell in cells.values())
        or any(map(_UNIT_SIGN.search, cells.values()))
        or len(set(cells.values())) < len(cells)
    )
    bare = ((j, found[1] if (found := _BRACKETED.fullmatch(cell)) else cell) for j, cell in cells.items())
    return list(bare) if are_units else []


def find_caption(
    grid: Grid, rows: list[int], header: list[int], numeric: np.ndarray, spaced: bool
) -> Caption:
    """`rows` are those above the data, other than the `header`. If `spaced`, each word is a cell."""
    titles: list[str] = []
    unit_lines: list[str] = []
    units: list[tuple[int, str]] = []
    for row in rows:
        filled = [one_line(cell) for cell in grid.cells[row] if cell]
        # A merged cell may have been copied across the table.
        cells = [" ".join(filled)] if spaced else list(dict.fromkeys(filled))
        unit_lines += filter(_UNIT_LINE.match, cells)
        others = [cell for cell in cells if not _UNIT_LINE.match(cell)]
        if header and row > header[-1]:
            units += _units(grid, row, numeric) if others else []
        elif len(others) == 1 and re.search(r"[^\W\d]", others[0]):
            titles.append(others[0].lstrip("# "))
    return Caption(next(iter(titles), None), next(iter(unit_lines), None), tuple(units))
