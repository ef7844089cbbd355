"""Results as text, JSON and CSV, and files that appear whole or not at all."""

import contextlib
import json
import math
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._summary import Summary, Table
from .dataset import Dataset
from .sections import Equation, Figure, Remark, Section

# What a spreadsheet would run as a formula, or change: 007, long codes, 1E5, and 1-2 (a date).
_AT_RISK = r"^(\s*[-=+@＝＋－＠\t\r]|(0\d+|\d{16,}|\d+[eE]\d+|\d{1,2}[-/]\d{1,2})$)"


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
    frame = pl.DataFrame(section.sheet)
    heading, labels = pl.Series([frame.columns[0]]), frame.to_series(0)

    def guarded(texts: pl.Series) -> pl.Series:
        return texts.zip_with(~texts.str.contains(_AT_RISK), "'" + texts)

    if labels.dtype == pl.String and (count := labels.str.contains(_AT_RISK).sum()):
        notes.append(
            f"{count:,} label(s) are written after an apostrophe, which keeps them text in a spreadsheet."
        )
        frame = frame.with_columns(guarded(labels).alias(labels.name))
    return frame.rename({labels.name: guarded(heading).item()}).write_csv().encode("utf-8-sig")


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


def write(path: Path, content: bytes) -> None:
    final = path.resolve()
    draft = final.with_name(f".xmsa-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            file.write(content)
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
