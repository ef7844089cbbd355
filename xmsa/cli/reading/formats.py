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
from typing import NamedTuple

import numpy as np
import polars as pl

from ..._messages import say
from ..._runtime.memory import format_bytes, require_memory
from ..messages import DataError, Notes, one_line
from .settings import Reading
from .workbooks import cell_text, sheet_rows

_CHUNK = 2**20
# A cell between tabs that is really several decimal numbers, with spaces between them.
_SPACED = re.compile(r"(?m)(^|\t)[-\d. ]*(\.\d+ +-?[\d.]|\d +-?\d*\.|\d  +-?\d)[-\d. ]*(\t|\r?$)")
_GROUPED = re.compile(r"(?m)(^|\t) *-?[1-9]\d{0,2}( \d{3})+(\.\d+)?-? *(?=\t|\r?$)")
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+\s*")


@dataclass(frozen=True)
class RawTable:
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


def check_size(size: float, path: Path, remedy: str) -> None:
    what = say("Reading {file} ({size})", file=path.name, size=format_bytes(path.stat().st_size))
    require_memory(size, np.empty(0), what, say(remedy))


def _head_rows(width: int) -> int:
    return min(1000, max(10, 100_000 // max(1, width)))


def _head(rows: Iterable[list[str]], options: Reading) -> Iterator[list[str]]:
    """Enough rows to see the layout in. Those to be skipped stay as blanks, to keep the row numbers."""
    for i, row in enumerate(rows, 1 - options.skip_rows):
        yield row if i > 0 else []
        if i >= _head_rows(len(row)):
            return


def _number_cells(text: str, separator: str) -> int:
    cells = text.replace("\n", separator).split(separator)
    return sum(bool(re.fullmatch(r'[\s"]*[-+]?[\d.,]*\d( [a-z]+)?[\s"]*', cell)) for cell in cells)


def _separator(text: str, skipped: int, file: str) -> str:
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
        raise DataError("It is not clear what separates the cells of {file}. Pass --separator.", file=file)
    separator = max(marks, key=lambda mark: _number_cells(sample, mark)) if marks[1:] else marks[0]
    if separator == "," and all(_DECIMAL_COMMA.fullmatch(line) for line in lines if "," in line):
        raise DataError(
            "{file} could have two columns, or one with decimal commas. Pass --separator ',' for two, "
            "or --separator ';' for one.",
            file=file,
        )
    is_aligned = separator == "\t" and _SPACED.search(_GROUPED.sub(r"\1", sample))
    return " " if is_aligned else separator


def _text(path: Path, options: Reading, notes: Notes) -> RawTable:
    import webencodings

    codec = codecs.lookup(options.encoding)
    size = path.stat().st_size
    with path.open("rb") as file:
        chunks, encoding = webencodings.iter_decode(
            iter(lambda: file.read(_CHUNK), b""), webencodings.Encoding(codec.name, codec), "strict"
        )
        text = next(chunks, "")
        if "\0" in text:
            raise DataError(
                "{file} is not text in this encoding: it has NUL characters. Pass --encoding "
                "utf-16-le, or save it as CSV.",
                file=path.name,
            )
        separator = options.separator or _separator(text, options.skip_rows, path.name)
        lines = text.count("\n")
        # Polars reads long UTF-8 files where they lie. All others are first put in that form.
        if in_place := size > _CHUNK and encoding.name == "utf-8" and separator != " " and lines > 20:
            text = text.rpartition("\n")[0]
        else:
            check_size(8 * size, path, "Save it as UTF-8 CSV or Parquet, and pass --columns or --max-rows.")
            text = "".join([text, *chunks]).replace("\r\n", "\n").replace("\r", "\n")
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    head: list[list[str]] = []
    ends = [0]  # A record may take several lines.
    for record in _head(reader, options):
        head.append(record)
        ends.append(reader.line_num)
    # The line break keeps Polars from taking a first cell such as x^2 for the mark of a compressed file.
    data = path if in_place else f"\n{text}".encode()

    def body(start: int) -> pl.LazyFrame:
        return pl.scan_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=ends[start] if in_place else ends[start] + 1,
            schema={str(j): pl.String for j in range(max(map(len, head)) + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            glob=False,
        )

    return RawTable(head, body, lines * size / _CHUNK if in_place else text.count("\n"), None, separator)


def _workbook(path: Path, options: Reading, notes: Notes) -> RawTable:
    check_size(80 * path.stat().st_size, path, "Save it as CSV, and pass --columns or --max-rows.")
    cells = sheet_rows(path, options.sheet, notes)
    fractions = any(isinstance(cell, float) and not cell.is_integer() for row in cells for cell in row)
    rows = [[cell_text(cell, options.decimal) for cell in row] for row in cells]
    frame = pl.DataFrame({str(j): column for j, column in enumerate(zip(*rows, strict=True))})
    head = list(_head(rows, options))
    return RawTable(head, frame.lazy().slice, len(rows), decimal="." if fractions else None)


def _typed(frame: pl.LazyFrame, rows: int, headings: list[str]) -> RawTable:
    """Columns that are neither numbers nor text become text."""

    def plain(j: int, dtype: pl.DataType) -> pl.Expr:
        if dtype.is_nested() or dtype == pl.Binary:
            return pl.when(pl.nth(j).is_not_null()).then(pl.lit(str(dtype))).alias(str(j))
        return (pl.nth(j) if dtype.is_numeric() else pl.nth(j).cast(pl.String)).alias(str(j))

    frame = frame.select(itertools.starmap(plain, enumerate(frame.collect_schema().dtypes())))
    head = frame.head(_head_rows(len(headings))).collect().cast(pl.String).rows()
    return RawTable([[cell or "" for cell in row] for row in head], frame.slice, rows, headings)


def _spread(frame: pl.LazyFrame) -> Iterator[tuple[str, pl.Expr]]:
    """Each column's name and values. One of equally long vectors, such as embeddings, becomes several."""
    for j, (name, dtype) in enumerate(frame.collect_schema().items()):
        lengths = []
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_float():
            vectors = pl.nth(j).cast(pl.List(dtype.inner)).list
            lengths = frame.select(vectors.len().drop_nulls().unique()).collect().to_series().to_list()
        if len(lengths) == 1:
            yield from ((f"{name}{i + 1}", vectors.get(i)) for i in range(lengths[0]))
        else:
            yield name, pl.nth(j)


def _parquet(path: Path, options: Reading, notes: Notes) -> RawTable:
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    columns = list(_spread(frame))
    flat = frame.select(values.alias(str(j)) for j, (_, values) in enumerate(columns))
    return _typed(flat, frame.select(pl.len()).collect().item(), [name for name, _ in columns])


def _npy(path: Path, options: Reading, notes: Notes) -> RawTable:
    try:
        array: np.ndarray = np.lib.format.open_memmap(path, "r")
    except ValueError:
        template = "{file} is cut short, or holds Python objects. Save an array of numbers."
        raise DataError(template, file=path.name) from None
    if array.ndim != (1 if array.dtype.names else 2) or array.dtype.kind not in "biufV" or not array.size:
        template = "{file} holds {dtype} values in shape {shape}. Save real numbers in rows and columns."
        raise DataError(template, file=path.name, dtype=array.dtype, shape=array.shape)
    array = array[: options.max_rows]
    check_size(3 * 8 * array.size, path, "Pass --max-rows, or give xmsa.moments the memory map in Python.")
    frame = pl.from_numpy(array if array.dtype.names else np.asarray(array, np.float64))
    return _typed(frame.lazy(), len(array), list(array.dtype.names or [""] * frame.width))


class _Format(NamedTuple):
    """What a file is, the pattern of its first bytes, and what to do if its ending says something else."""

    name: str
    signature: bytes
    remedy: str
    reader: Callable[[Path, Reading, Notes], RawTable] | None = None


_WEB_PAGE = rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|head|meta|table)"
_FORMATS = (
    _Format(
        "a workbook or a zip archive", rb"PK\x03\x04", "Give it the ending .xlsx, or unpack it.", _workbook
    ),
    _Format("a workbook", rb"\xd0\xcf\x11\xe0", "Give it the ending .xls.", _workbook),
    _Format("Parquet", rb"PAR1", "Give it the ending .parquet.", _parquet),
    _Format("a NumPy array", rb"\x93NUMPY", "Give it the ending .npy.", _npy),
    _Format("compressed", rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc|Rar!", "Unpack it."),
    _Format("a PDF document or a picture", rb"%PDF-|\x89PNG|\xff\xd8\xff", "Save the table as CSV."),
    _Format("an SPSS or Stata file", rb"\$FL[23]@|<stata_dta>", "Export it as CSV."),
    _Format("a web page or XML", _WEB_PAGE, "Open it in a spreadsheet, and save it as .xlsx or CSV."),
    _Format("JSON", rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', "Save the table as CSV."),
    _Format("some other binary format", rb"(?s).*\0{8}", "Export it as CSV."),
    _Format("empty", rb"\Z", "Save or download it again.", _text),
    _Format("something else", rb"", "If it is text, give it the ending .csv. If not, save it again.", _text),
)
_READERS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook)
_READERS |= {".parquet": _parquet, ".pq": _parquet, ".npy": _npy}
_EXPECTED = {
    _text: "text with separators",
    _workbook: "a workbook",
    _parquet: "Parquet",
    _npy: "a NumPy array",
}


def holds_arrays(path: Path) -> bool:
    """Whether the file's format is one in which programs keep vectors."""
    return _READERS.get(path.suffix.lower()) in (_parquet, _npy)


def _require_content(path: Path, reader: Callable[..., RawTable]) -> None:
    """Refuse a file that is not what its ending says."""
    with path.open("rb") as file:
        start = file.read(256)
    found = next(kind for kind in _FORMATS if re.match(kind.signature, start))
    if found.reader is not reader:
        words = {"expected": say(_EXPECTED[reader]), "found": say(found.name), "remedy": say(found.remedy)}
        raise DataError("{file} is not {expected}, but {found}. {remedy}", file=path.name, **words)


@contextlib.contextmanager
def opened(path: Path, options: Reading, notes: Notes) -> Iterator[RawTable]:
    """The cells of a file, whose format its ending tells. Within the context, a parser's error names it."""
    reader = _READERS.get(path.suffix.lower(), _text)
    if path.is_file():  # A pipe can be read only once.
        _require_content(path, reader)
    if options.sheet is not None and reader is not _workbook:
        raise DataError(
            "--sheet applies only to a workbook, which {file} is not. Leave it out.", file=path.name
        )
    try:
        yield reader(path, options, notes)
    except (UnicodeError, csv.Error, pl.exceptions.PolarsError) as error:
        template = '{file} cannot be read ({cause}). Look for a quote (") with no partner.'
        # Polars has one class for all errors of parsing.
        if isinstance(error, UnicodeError) or "utf-8" in str(error):
            template = (
                "{file} is not {encoding} text. Pass --encoding: gb18030 for Chinese, cp1252 for Western "
                "European, or another."
            )
        elif reader is not _text:
            template = "{file} is damaged or cut short. Save or download it again."
        cause = one_line(str(error).partition("\n")[0])[:100]
        raise DataError(template, file=path.name, encoding=options.encoding, cause=cause) from None
