"""Files of each format as grids of cells, before anything is known of their layout."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..._runtime.memory import format_bytes, require_memory
from ..messages import one_line
from .settings import Reading
from .workbooks import cell_text, sheet_rows

_CHUNK = 2**20
# A cell between tabs that is really several decimal numbers, with spaces between them.
_SPACED = re.compile(r"(?m)(^|\t)[-\d. ]*(\.\d+ +-?[\d.]|\d +-?\d*\.|\d  +-?\d)[-\d. ]*(\t|\r?$)")
_GROUPED = re.compile(r"(?m)(^|\t) *-?[1-9]\d{0,2}( \d{3})+(\.\d+)?-? *(?=\t|\r?$)")
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+\s*")
_ENCODINGS = "Pass --encoding: gb18030 for Chinese, cp1252 for Western European, or another."


@dataclass(frozen=True)
class Source:
    """`head` has the first rows as text. ``body(i)`` has all rows from row i of those, in columns "0", "1"...

    `rows` is about how many there are. `names` is for formats that keep them apart from the cells, and
    `decimal` for those that hold fractions as numbers.
    """

    head: list[list[str]]
    body: Callable[[int], pl.LazyFrame]
    rows: float
    names: list[str] | None = None
    separator: str | None = None
    decimal: str | None = None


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


def _number_cells(text: str, separator: str) -> int:
    cells = text.replace("\n", separator).split(separator)
    return sum(bool(re.fullmatch(r'[\s"]*[-+]?[\d.,]*\d( [a-z]+)?[\s"]*', cell)) for cell in cells)


def _separator(text: str, skipped: int, path: Path) -> str:
    """What separates the cells of the middle lines, away from titles and notes. A space means any blanks."""
    import clevercsv

    lines = list(filter(str.strip, text.split("\n", skipped + 60)[skipped : skipped + 60]))
    sample = "\n".join(lines[len(lines) // 3 : len(lines) - len(lines) // 4])[:10_000]
    dialect = clevercsv.Sniffer().sniff(sample or " ", delimiters=list(",;\t|"))
    # Commas within cells, as in Eurostat's keys, look as regular as a separator. They leave fewer numbers.
    marks = [mark for mark in "\t;" if all(mark in line for line in sample.split("\n")[:-1] or [sample])]
    if dialect is not None:
        marks = [",", *marks] if dialect.delimiter == "," else [dialect.delimiter or " "]
    if not marks:
        raise ValueError(f"It is not clear what separates the cells of {path.name}. Pass --separator.")
    separator = max(marks, key=lambda mark: _number_cells(sample, mark)) if marks[1:] else marks[0]
    if separator == "," and all(_DECIMAL_COMMA.fullmatch(line) for line in lines if "," in line):
        raise ValueError(
            f"{path.name} could have two columns, or one with decimal commas. Pass --separator ',' for two, "
            "or --separator ';' for one."
        )
    is_aligned = separator == "\t" and _SPACED.search(_GROUPED.sub(r"\1", sample))
    return " " if is_aligned else separator


def _text(path: Path, options: Reading, notes: list[str]) -> Source:
    import webencodings

    codec, size = codecs.lookup(options.encoding), path.stat().st_size
    with path.open("rb") as file:
        chunks, encoding = webencodings.iter_decode(
            iter(lambda: file.read(_CHUNK), b""), webencodings.Encoding(codec.name, codec), "strict"
        )
        text = next(chunks, "")
        if "\0" in text:
            raise ValueError(
                f"{path.name} is not text in this encoding: it has NUL characters. Pass --encoding "
                "utf-16-le, or save it as CSV."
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


def _workbook(path: Path, options: Reading, notes: list[str]) -> Source:
    require_room(80 * path.stat().st_size, path, "Save it as CSV, and pass --columns or --max-rows.")
    cells = sheet_rows(path, options.sheet, notes)
    fractions = any(isinstance(cell, float) and not cell.is_integer() for row in cells for cell in row)
    rows = [[cell_text(cell, options.decimal) for cell in row] for row in cells]
    frame = pl.DataFrame({str(j): column for j, column in enumerate(zip(*rows, strict=True))})
    return Source(_head(rows, options), frame.lazy().slice, len(rows), decimal="." if fractions else None)


def _typed(frame: pl.LazyFrame, rows: int, headings: list[str]) -> Source:
    """Columns that are neither numbers nor text become text."""

    def plain(j: int, dtype: pl.DataType) -> pl.Expr:
        if dtype.is_nested() or dtype == pl.Binary:
            return pl.when(pl.nth(j).is_not_null()).then(pl.lit(str(dtype))).alias(str(j))
        return (pl.nth(j) if dtype.is_numeric() else pl.nth(j).cast(pl.String)).alias(str(j))

    frame = frame.select(itertools.starmap(plain, enumerate(frame.collect_schema().dtypes())))
    head = frame.head(_head_rows(len(headings))).collect().cast(pl.String).rows()
    return Source([[cell or "" for cell in row] for row in head], frame.slice, rows, headings)


def _parquet(path: Path, options: Reading, notes: list[str]) -> Source:
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return _typed(frame, frame.select(pl.len()).collect().item(), frame.collect_schema().names())


def _npy(path: Path, options: Reading, notes: list[str]) -> Source:
    try:
        array: np.ndarray = np.lib.format.open_memmap(path, "r")
    except ValueError:
        raise ValueError(
            f"{path.name} is cut short, or holds Python objects. Save an array of numbers."
        ) from None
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


# How a file starts, what it is, what reads it, and what to do if its ending says otherwise.
_CONTENTS = (
    (rb"PK\x03\x04", "a workbook or a zip archive", _workbook, "Give it the ending .xlsx, or unpack it."),
    (rb"\xd0\xcf\x11\xe0", "a workbook", _workbook, "Give it the ending .xls."),
    (rb"PAR1", "Parquet", _parquet, "Give it the ending .parquet."),
    (rb"\x93NUMPY", "a NumPy array", _npy, "Give it the ending .npy."),
    (rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc|Rar!", "compressed", None, "Unpack it."),
    (rb"%PDF-|\x89PNG|\xff\xd8\xff", "a PDF document or a picture", None, "Save the table as CSV."),
    (rb"\$FL[23]@|<stata_dta>", "an SPSS or Stata file", None, "Export it as CSV."),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|head|meta|table)",
        "a web page or XML",
        None,
        "Open it in a spreadsheet, and save it as .xlsx or CSV.",
    ),
    (rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', "JSON", None, "Save the table as CSV."),
    (rb"(?s).*\0{8}", "some other binary format", None, "Export it as CSV."),
    (rb"\Z", "empty", _text, "Save or download it again."),
    (rb"", "something else", _text, "If it is text, give it the ending .csv. If not, save it again."),
)
_EXPECTED = {
    _text: "text with separators",
    _workbook: "a workbook",
    _parquet: "Parquet",
    _npy: "a NumPy array",
}


def _require_content(path: Path, reader: Callable[..., Source]) -> None:
    """Refuse a file that is not what its ending says."""
    with path.open("rb") as file:
        start = file.read(256)
    kind, fitting, remedy = next(entry for pattern, *entry in _CONTENTS if re.match(pattern, start))
    if fitting is not reader:
        raise ValueError(f"{path.name} is not {_EXPECTED[reader]}, but {kind}. {remedy}")


@contextlib.contextmanager
def opened(path: Path, options: Reading, notes: list[str]) -> Iterator[Source]:
    """The cells of a file, whose format its ending tells. Within the context, a parser's error names it."""
    reader = _FORMATS.get(path.suffix.lower(), _text)
    if path.is_file():  # A pipe can be read only once.
        _require_content(path, reader)
    if options.sheet is not None and reader is not _workbook:
        raise ValueError(f"--sheet applies only to a workbook, which {path.name} is not. Leave it out.")
    try:
        yield reader(path, options, notes)
    except (UnicodeError, csv.Error, pl.exceptions.PolarsError) as error:
        if isinstance(error, UnicodeError) or "utf-8" in str(error):
            raise ValueError(f"{path.name} is not {options.encoding} text. {_ENCODINGS}") from None
        if reader is not _text:
            raise ValueError(f"{path.name} is damaged or cut short. Save or download it again.") from None
        cause = one_line(str(error).partition("\n")[0])[:100]
        raise ValueError(
            f'{path.name} cannot be read ({cause}). Look for a quote (") with no partner.'
        ) from None
