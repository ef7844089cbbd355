"""Results as text, JSON and CSV, and where they may be written."""

import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._messages import say
from .._results.summary import Summary, Table
from .dataset import Dataset
from .messages import DataError
from .report.sections import Equation, Figure, Remark, Section

_MONTH = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|oct|nov|dec)(e?m?o?ber)?"
_NO_WORD = rf"([\W\d年月日时分秒]|{_MONTH}|\d\s*([ap]m?\b|e|t))*"
# What a spreadsheet would run or change: a formula, a truth value, an error, or digits with no word to keep
# them from being a number, a date or a time.
_AT_RISK = (
    rf"(?i)^\s*([-=+@＝＋－＠'\t\r]|(true|false|#[a-z/0]+[!?]|#n/a|{_NO_WORD}\d(\s*[ap]m?)?{_NO_WORD})\s*$)"
)
_PLAIN_INTEGER = "^(0|[1-9][0-9]{0,10})$"


def as_text(section: Section) -> str:
    parts: list[str | Table] = []
    for block in section.blocks:
        if not isinstance(block, Remark | Figure):
            parts.append(" ".join(block.parts()) if isinstance(block, Equation) else block)
        if isinstance(block, Table) and block.is_abridged:
            parts.append(say("The middle is not shown: --json has it all."))
    return str(Summary(f"{section.title}\n{'=' * len(section.title)}", parts))


def _plain(value: Any) -> Any:
    """`value` in the types of JSON, which has null for NaN and infinity."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic | float):
        return np.where(np.isfinite(value), value, np.array(None)).tolist()
    return value.to_list() if isinstance(value, pl.Series) else value


def as_json(section: Section, data: Dataset) -> bytes:
    facts = {
        "rows": data.n,
        "columns": data.columns,
        "notes": data.notes,
        "dropped": data.dropped,
    } | section.facts
    return json.dumps(_plain(facts), ensure_ascii=False, allow_nan=False).encode() + b"\n"


def as_csv(section: Section, data: Dataset) -> bytes:
    """The section's sheet, with the byte-order mark that tells Excel it is UTF-8."""
    (heading, labels), *others = section.sheet.items()
    texts = pl.concat([pl.Series([heading]), labels.alias("").cast(pl.String)])
    at_risk = texts.str.contains(_AT_RISK) & ~texts.str.contains(_PLAIN_INTEGER)
    if count := at_risk[1:].sum():
        template = (
            "{count:,} label(s) are written after an apostrophe, which keeps them text in a spreadsheet."
        )
        data.notes.add(template, count=count)
    texts = texts.zip_with(~at_risk, "'" + texts)
    return pl.DataFrame({texts[0]: texts[1:], **dict(others)}).write_csv().encode("utf-8-sig")


def _prose(section: Section) -> list[str]:
    return [block for block in section.blocks if isinstance(block, str)] or [section.finding]


def _tables(section: Section) -> list[Table]:
    """The tables that are shown, after the one with a line for each row."""
    tables = [block for block in section.blocks if isinstance(block, Table)]
    if section.sheet and not any(list(table.columns) == list(section.sheet) for table in tables):
        return [Table(section.title, section.sheet), *tables]
    return tables


def as_xlsx(sections: Sequence[Section], data: Dataset) -> bytes:
    """A sheet for each table, and a last one with what was said about them."""
    from .workbook import as_workbook

    said = [(section.title, line) for section in sections for line in _prose(section)]
    titles, lines = zip(*said, *((say("Notes"), note) for note in dict.fromkeys(data.notes)), strict=True)
    text = Table(say("Notes"), {say("Section"): titles, say("Text"): lines})
    return as_workbook([*(table for section in sections for table in _tables(section)), text])


#: The formats of ``-o``, by the file's ending.
WRITERS = {".csv": as_csv, ".json": as_json, ".xlsx": lambda section, data: as_xlsx([section], data)}


def check_destination(path: Path, source: Path, endings: Collection[str]) -> None:
    """Refuse, before any work is done, a file that must not or cannot be written."""
    if path.exists() and path.samefile(source):
        raise DataError(
            "{path} is the input, which is never overwritten. Pass another name to -o.", path=path
        )
    if path.suffix.lower() not in endings:
        choices = say(" or ").join(endings)
        raise DataError("-o needs a name that ends in {endings}, not {path}.", endings=choices, path=path)
    if not (folder := path.resolve().parent).is_dir():
        raise DataError("The folder {path} does not exist. Make it, or pass another name to -o.", path=folder)
    is_replaceable = not path.exists() or (path.is_file() and os.access(path, os.W_OK))
    if not (is_replaceable and os.access(folder, os.W_OK)):
        raise DataError("{path} cannot be written. Pass another name to -o.", path=path)
