"""The sheet of a workbook that holds the table, as text."""

import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import python_calamine as calamine

from ..messages import DataError, Notes, names, quoted
from .cells import are_years, as_numbers


def cell_text(value: Any, decimal: str | None = None) -> str:
    if not isinstance(value, float):
        return str(value)
    return str(int(value) if value.is_integer() and abs(value) < 1e18 else value).replace(".", decimal or ".")


def _is_numbering(values: np.ndarray) -> bool:
    """Whether `values` count 1, 2, 3, perhaps starting again."""
    return bool(np.all((values == 1) | (np.diff(values, prepend=0) == 1)))


def _has_table(sheet: calamine.CalamineSheet) -> bool:
    """Whether a sheet has columns of numbers, other than the years and numbering that notes have too."""
    rows = sheet.to_python(nrows=200)
    cells = pl.Series([cell_text(cell) for cell in itertools.chain.from_iterable(rows)], dtype=pl.String)
    values = np.fmax(*(as_numbers(cells, mark, letters=True) for mark in ".,")).reshape(len(rows), -1)
    numbers = ~np.isnan(values)
    counting = np.array([_is_numbering(column[~np.isnan(column)]) for column in values.T])
    counts = (numbers & ~are_years(values))[:, ~counting].sum(axis=0)
    filled = (cells != "").to_numpy().reshape(values.shape)[:, ~counting].sum(axis=0)
    return bool((counts > 1).sum() > 1 or np.any((counts > 2) & (2 * counts > filled)))


def _chosen(book: calamine.CalamineWorkbook, path: Path, wanted: str | None, notes: Notes) -> list[Any]:
    load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if wanted is not None:
        known = {str(i): sheet.name for i, sheet in enumerate(sheets, 1)} | {s.name: s.name for s in sheets}
        if wanted not in known:
            template = "{file} has no sheet {name!r}. Choose among {names}."
            raise DataError(template, file=path.name, name=wanted, names=names(s.name for s in sheets))
        return [load(known[wanted])]
    visible = (load(sheet.name) for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible)
    if len(filled := [sheet for sheet in visible if sheet.start is not None]) < 2:
        return filled
    if len(tables := list(filter(_has_table, filled)) or filled) > 1:
        template = "{file} has the sheets {names}. Pass --sheet."
        raise DataError(template, file=path.name, names=names(s.name for s in tables))
    template = "The sheet {name} is read, as no other has a table of numbers (--sheet picks another)."
    notes.add(template, name=quoted(tables[0].name))
    return tables


def sheet_rows(path: Path, wanted: str | None, notes: Notes) -> list[list[Any]]:
    """The cells of the `wanted` sheet, or else of the only one with a table."""
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            chosen = _chosen(book, path, wanted, notes)
    except calamine.CalamineError:
        raise DataError(
            "{file} is damaged, has a password or is an archive of something else. Save it again as a "
            "workbook with no password.",
            file=path.name,
        ) from None
    return [row for sheet in chosen for row in sheet.to_python(skip_empty_area=False)]
