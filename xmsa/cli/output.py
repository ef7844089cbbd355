"""Results as text, JSON and CSV, and where they may be written."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._results.summary import Summary, Table
from .dataset import Dataset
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
        if isinstance(block, Table):
            parts.append(block)
            if len(block.columns) > len((cells := block.cells())[0]) or len(
                next(iter(block.columns.values()))
            ) >= len(cells):
                parts.append("The middle is not shown: --json has it all.")
        elif not isinstance(block, Remark | Figure):
            parts.append(" ".join(block.parts()) if isinstance(block, Equation) else block)
    return str(Summary(f"{section.title}\n{'=' * len(section.title)}", parts))


def _plain(value: Any) -> Any:
    """`value` in the types of JSON, which has null for NaN and infinity."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return (
            value if np.isfinite(value).all() else np.where(np.isfinite(value), value, np.array(None))
        ).tolist()
    if isinstance(value, pl.Series):
        return value.to_list()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(section: Section, data: Dataset, notes: list[str]) -> bytes:
    facts = {"rows": data.n, "columns": data.columns, "notes": notes} | section.facts
    return json.dumps(_plain(facts), ensure_ascii=False, allow_nan=False).encode() + b"\n"


def as_csv(section: Section, notes: list[str]) -> bytes:
    """The section's sheet, with the byte-order mark that tells Excel it is UTF-8."""
    (heading, labels), *others = section.sheet.items()
    texts = pl.concat([pl.Series([heading]), labels.alias("").cast(pl.String)])
    at_risk = texts.str.contains(_AT_RISK) & ~texts.str.contains(_PLAIN_INTEGER)
    if count := at_risk[1:].sum():
        notes.append(
            f"{count:,} label(s) are written after an apostrophe, which keeps them text in a spreadsheet."
        )
    texts = texts.zip_with(~at_risk, "'" + texts)
    return pl.DataFrame({texts[0]: texts[1:], **dict(others)}).write_csv().encode("utf-8-sig")


def check_destination(path: Path, source: Path, *endings: str) -> None:
    """Refuse, before any work is done, a file that must not or cannot be written."""
    if path.exists() and path.samefile(source):
        raise ValueError(f"{path} is the input, which is never overwritten. Pass another name to -o.")
    if path.suffix.lower() not in endings:
        raise ValueError(f"-o needs a name that ends in {' or '.join(endings)}, not {path}.")
    if not (folder := path.resolve().parent).is_dir():
        raise ValueError(f"The folder {folder} does not exist. Make it, or pass another name to -o.")
    if not os.access(folder, os.W_OK) or (
        path.exists() and not (path.is_file() and os.access(path, os.W_OK))
    ):
        raise ValueError(f"{path} cannot be written. Pass another name to -o.")
