"""Tables as the sheets of an Excel workbook."""

import io
import itertools
import math
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import xlsxwriter

from .._messages import say
from .._results.summary import Table, text_width
from .messages import DataError, one_line, quoted

# Excel's limits.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _LONGEST_NAME = 2**20, 2**14, 2**15 - 1, 31
_WIDEST_COLUMN = 60


def sheet_name(title: str, taken: Collection[str]) -> str:
    """A name that Excel allows. Those that are `taken` are in lower case."""
    if len(title) > _LONGEST_NAME:
        title = re.split("[:：,，]", title)[0]
    stem = one_line(re.sub(r"[][:*?/\\\U00010000-\U0010ffff\ufffe\uffff]", " ", title)).strip("' ")
    endings = itertools.chain([""], (f" ({i})" for i in itertools.count(2)))
    names = ((stem or say("Table"))[: _LONGEST_NAME - len(end)].rstrip("' ") + end for end in endings)
    return next(name for name in names if name.lower() not in (*taken, "history"))


def _write_cell(sheet: Any, row: int, column: int, value: Any, style: Any = None) -> None:
    """Write by the value's type, so that no text is taken for a formula, a link or a number."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and math.isfinite(value):
        sheet.write_number(row, column, value, style)
    elif value is None or (isinstance(value, float) and math.isnan(value)):
        return
    elif len(text := str(value)) > _LONGEST_TEXT:
        raise DataError(
            "{text} is too long for a cell of a workbook. Write .csv or .json.", text=quoted(text)
        )
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own XML.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text, style)


def as_workbook(tables: Sequence[Table]) -> bytes:
    for table in tables:
        rows, columns = table.shape
        if rows >= _MOST_ROWS or columns > _MOST_COLUMNS:
            template = (
                "A table of {n:,} rows and {p:,} columns is too large for a sheet. Write .csv or .json."
            )
            raise DataError(template, n=rows, p=columns)
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        for table in tables:
            sheet = book.add_worksheet(sheet_name(table.title, [name.lower() for name in book.sheetnames]))
            sheet.freeze_panes(1, 1)
            for j, (heading, values) in enumerate(table.columns.items()):
                texts = (cell for cell in (heading, *values[:100]) if isinstance(cell, str))
                sheet.set_column(j, j, min(max([10, *map(text_width, texts)]) + 2, _WIDEST_COLUMN))
                _write_cell(sheet, 0, j, heading, bold)
                for i, value in enumerate(values, 1):
                    _write_cell(sheet, i, j, value)
    return content.getvalue()
