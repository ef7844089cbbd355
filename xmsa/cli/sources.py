"""Files of each format as grids of cells, before anything is known of their layout."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._backend import format_bytes, require_memory
from .messages import names, one_line
from .settings import Reading

_CHUNK = 2**20
# A cell between tabs that is really several decimal numbers, with spaces between them.
_SPACED = re.compile(r"(?m)(^|\t)[-\d. ]*(\.\d+ +-?[\d.]|\d +-?\d*\.|\d  +-?\d)[-\d. ]*(\t|\r?$)")
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+\s*")
_ENCODINGS = "Pass --encoding: gb18030 for Chinese, cp1252 for Western European, or another."


@dataclass(frozen=True)
class Source:
    """`head` has the first rows as text. ``body(i)`` has all rows from row i of those, in columns "0", "1"...

    `rows` is about how many there are. `names` is for formats that keep them apart from the cells.
    """

    head: list[list[str]]
    body: Callable[[int], pl.LazyFrame]
    rows: float
    names: list[str] | None = None
    separator: str | None = None


def require_room(size: float, path: Path, remedy: str) -> None:
    what = f"Reading {path.name} ({format_bytes(path.stat().st_size)})"
    require_memory(size, np.empty(0), what, remedy)


def _head_rows(width: int) -> int:
    return min(1000, max(10, 100_000 // max(1, width)))


def _head(rows: Iterable[Any], options: Reading) -> list[Any]:
    """Enough rows to see the layout in. Those to be skipped stay as blanks, to keep the row numbers."""
    head: list[Any] = []
    for row in rows:
        head.append(row if len(head) >= options.skip_rows else [])
        if len(head) >= options.skip_rows + _head_rows(len(row)):
            break
    return head


def _separator(text: str, skipped: int, path: Path) -> str:
    """What separates the cells of the middle lines, away from titles and notes. A space means any blanks."""
    import clevercsv

    lines = list(filter(str.strip, text.split("\n", skipped + 60)[skipped : skipped + 60]))
    sample = "\n".join(lines[len(lines) // 3 : len(lines) - len(lines) // 4])[:10_000]
    dialect = clevercsv.Sniffer().sniff(sample or " ", delimiters=list(",;\t|"))
    if dialect is None:
        raise ValueError(f"It is not clear what separates the cells of {path.name}. Pass --separator.")
    if dialect.delimiter == "," and all(_DECIMAL_COMMA.fullmatch(line) for line in lines if "," in line):
        raise ValueError(
            f"{path.name} could have two columns, or one with decimal commas. Pass --separator ',' for two, "
            "or --separator ';' for one."
        )
    is_aligned = dialect.delimiter == "\t" and _SPACED.search(sample)
    return " " if is_aligned or not dialect.delimiter else dialect.delimiter


def _text(path: Path, options: Reading) -> Source:
    import webencodings

    codec, size = codecs.lookup(options.encoding), path.stat().st_size
    with path.open("rb") as file:
        chunks, encoding = webencodings.iter_decode(
            iter(lambda: file.read(_CHUNK), b""), webencodings.Encoding(codec.name, codec), "strict"
        )
        text = next(chunks, "")
        if "\0" in text:
            raise ValueError(
                f"{path.name} is not text in this encoding. Pass --encoding utf-16-le, or give it the ending "
                "of its format: .xlsx, .parquet or .npy."
            )
        separator, lines = options.separator or _separator(text, options.skip_rows, path), text.count("\n")
        # Polars reads long UTF-8 files where they lie. All others are first put in that form.
        if in_place := size > _CHUNK and encoding.name == "utf-8" and separator != " " and lines > 20:
            text = text.rpartition("\n")[0]
        else:
            require_room(8 * size, path, "Save it as UTF-8 CSV or Parquet, and pass --columns or --max-rows.")
            text = "".join([text, *chunks]).replace("\r\n", "\n").replace("\r", "\n")
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    reader, ends = csv.reader(io.StringIO(text), delimiter=separator), [0]

    def records() -> Iterator[list[str]]:
        for record in reader:
            ends.append(reader.line_num)
            yield record

    head = _head(records(), options)
    # The line break keeps Polars from taking a first cell such as x^2 for the mark of a compressed file.
    data = path if in_place else f"\n{text}".encode()

    def body(start: int) -> pl.LazyFrame:
        return pl.scan_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=ends[start] + (not in_place),
            schema={str(j): pl.String for j in range(max(map(len, head)) + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            glob=False,
        )

    return Source(head, body, lines * size / _CHUNK if in_place else text.count("\n"), None, separator)


def _cell_text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e18
    return str(int(value) if whole else value)


def _workbook(path: Path, options: Reading) -> Source:
    import python_calamine as calamine

    require_room(80 * path.stat().st_size, path, "Save it as CSV, and pass --columns or --max-rows.")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
            kind, visible = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == kind]
            known = {str(i): sheet.name for i, sheet in enumerate(sheets, 1)} | {
                s.name: s.name for s in sheets
            }
            if options.sheet is None:
                loaded = (load(sheet.name) for sheet in sheets if sheet.visible == visible)
                chosen = [sheet for sheet in loaded if sheet.start is not None]
            elif options.sheet in known:
                chosen = [load(known[options.sheet])]
            else:
                choices = names(sheet.name for sheet in sheets)
                raise ValueError(f"{path.name} has no sheet {options.sheet!r}. Choose among {choices}.")
    except calamine.CalamineError as error:
        raise ValueError(f"{path.name} cannot be read as a workbook ({error}). Save it again.") from None
    if len(chosen) > 1:
        raise ValueError(f"{path.name} has the sheets {names(s.name for s in chosen)}. Pass --sheet.")
    rows = [list(map(_cell_text, row)) for sheet in chosen for row in sheet.to_python(skip_empty_area=False)]
    frame = pl.DataFrame({str(j): column for j, column in enumerate(zip(*rows, strict=True))})
    return Source(_head(rows, options), lambda start: frame.lazy().slice(start), len(rows))


def _typed(frame: pl.LazyFrame, rows: int, headings: list[str]) -> Source:
    """Columns that are neither numbers nor text become text."""

    def plain(j: int, dtype: pl.DataType) -> pl.Expr:
        if dtype.is_nested() or dtype == pl.Binary:
            return pl.when(pl.nth(j).is_not_null()).then(pl.lit(str(dtype))).alias(str(j))
        return (pl.nth(j) if dtype.is_numeric() else pl.nth(j).cast(pl.String)).alias(str(j))

    frame = frame.select(itertools.starmap(plain, enumerate(frame.collect_schema().dtypes())))
    head = frame.head(_head_rows(len(headings))).collect().cast(pl.String).rows()
    return Source([[cell or "" for cell in row] for row in head], frame.slice, rows, headings)


def _parquet(path: Path, options: Reading) -> Source:
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return _typed(frame, frame.select(pl.len()).collect().item(), frame.collect_schema().names())


def _npy(path: Path, options: Reading) -> Source:
    try:
        array: np.ndarray = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path.name} is no plain NumPy array ({error}). Save one of numbers.") from None
    if array.ndim != (1 if array.dtype.names else 2) or array.dtype.kind not in "biufV" or not array.size:
        raise ValueError(
            f"{path.name} holds {array.dtype} values in shape {array.shape}. Save real numbers in rows and "
            "columns."
        )
    array = array[: options.max_rows]
    require_room(3 * 8 * array.size, path, "Pass --max-rows, or give xmsa.moments the memory map in Python.")
    frame = pl.from_numpy(array if array.dtype.names else np.asarray(array, np.float64))
    return _typed(frame.lazy(), len(array), list(array.dtype.names or [""] * frame.width))


_FORMATS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook)
_FORMATS |= {".parquet": _parquet, ".pq": _parquet, ".npy": _npy}


@contextlib.contextmanager
def opened(path: Path, options: Reading) -> Iterator[Source]:
    """The cells of a file, whose format its ending tells. Within the context, a parser's error names it."""
    try:
        yield _FORMATS.get(path.suffix.lower(), _text)(path, options)
    except (UnicodeError, csv.Error, pl.exceptions.PolarsError) as error:
        if isinstance(error, UnicodeError) or "utf-8" in str(error):
            raise ValueError(f"{path.name} is not {options.encoding} text. {_ENCODINGS}") from None
        remedy = (
            "Save it again." if path.suffix.lower() in _FORMATS else 'Look for a quote (") with no partner.'
        )
        cause = one_line(str(error).partition("\n")[0])[:100]
        raise ValueError(f"{path.name} cannot be read ({cause}). {remedy}") from None
