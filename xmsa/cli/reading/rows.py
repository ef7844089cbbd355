"""The numbers of every row, in one pass if they are all plain."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..._messages import listed, say
from ..messages import DataError, Notes, quoted
from .cells import GROUPING, MARGIN, MONEY, TRIANGLE, are_missing, as_numbers, in_ascii, parse
from .columns import Roles
from .layout import Layout, row_text


@dataclass(frozen=True)
class Rows:
    """Values with NaN where one is missing, each row's label if there are any, and its number in the file.

    `text` has the cells of the columns that are categories, periods or keys, under their names.
    """

    values: np.ndarray
    columns: list[str]
    labels: pl.Series | None
    lines: np.ndarray
    text: dict[str, pl.Series]

    def __getitem__(self, kept: np.ndarray) -> "Rows":
        if kept.all():
            return self
        labels = None if self.labels is None else self.labels.filter(kept)
        text = {name: cells.filter(kept) for name, cells in self.text.items()}
        return Rows(self.values[kept], self.columns, labels, self.lines[kept], text)

    def name(self, row: int) -> str:
        label = None if self.labels is None else self.labels[int(row)]
        return f"{self.lines[row]}" + (f" ({quoted(label)})" if label else "")


def _as_text(body: pl.LazyFrame, positions: np.ndarray) -> pl.DataFrame:
    chosen = pl.col("row").is_in(pl.Series(positions, dtype=pl.get_index_type()).implode())
    text = pl.exclude("row").cast(pl.String).str.strip_chars().fill_null("")
    return body.with_row_index("row").filter(chosen).select(text).collect(engine="streaming")


def _second_pass(
    text: pl.DataFrame, positions: np.ndarray, rows: Rows, decimal: str | None, na: Sequence[str]
) -> pl.DataFrame:
    """The cells that are no plain numbers, from the `text` of the rows at `positions`.

    Each has its `row`, `column`, `cell` and what `parse` gives. A `word` is neither a number nor missing.
    """
    j, i = np.nonzero(~np.isfinite(rows.values[positions]).T)
    cells = pl.concat(text.get_columns()).gather(j * len(positions) + i)
    missing = are_missing(cells, na)
    parsed = parse(cells.zip_with(pl.Series(~missing), pl.Series([""])), decimal)
    return parsed.with_columns(
        row=positions[i], column=j, cell=cells, word=pl.col("value").is_nan() & ~missing
    )


def _first_pass(body: pl.LazyFrame, layout: Layout, roles: Roles) -> tuple[Rows, np.ndarray]:
    """All cells that are plain numbers, and the positions of the rows that have any other."""
    analysed, spare = list(map(str, roles.analysed)), list(map(str, roles.spare))
    if layout.decimal == ",":
        text = (pl.selectors.by_name(analysed) & pl.selectors.string()).str
        body = body.with_columns(
            pl.when(~text.contains(".", literal=True)).then(text.replace(",", ".", literal=True))
        )
    worded = {*roles.text, *roles.periods, *roles.keys.values(), roles.label}
    names = {f"text {j}": name for j, name in enumerate(roles.names) if j in worded}
    cells = (pl.col(key.removeprefix("text ")).cast(pl.String).alias(key) for key in names)
    frame = body.select(
        pl.col(analysed).cast(pl.Float64, strict=False),
        *(column.str.strip_chars().fill_null("") for column in cells),
        stray=pl.any_horizontal(pl.lit(False), pl.col(spare).cast(pl.String) != "").fill_null(False),
    ).collect(engine="streaming")
    values = frame.select(analysed).to_numpy(writable=True)
    irregular = np.flatnonzero(~np.isfinite(values).all(axis=1) | frame["stray"].to_numpy())
    words = {name: frame[key] for key, name in names.items()}
    labels = None if roles.label is None else words[roles.names[roles.label]]
    columns = [roles.names[j] for j in roles.analysed]
    return Rows(values, columns, labels, layout.start + 1 + np.arange(len(values)), words), irregular


def _require_one_unit(numbers: pl.DataFrame, rows: Rows, kept: np.ndarray) -> None:
    """Refuse a column whose numbers, zeros aside, differ in their unit. A currency need not be repeated."""
    having = numbers.filter(pl.col("unit") != "", pl.col("value") != 0)
    units = having.group_by("column", "unit", maintain_order=True).agg(
        pl.len(), pl.col("cell", "row").first()
    )
    for (j,), found in units.group_by("column", maintain_order=True):
        _, unit, count, cell, row = found.sort("len", maintain_order=True).row(0)
        is_everywhere = count >= (np.abs(rows.values[kept, j]) > 0).sum()
        if len(found) > 1 or not (is_everywhere or re.fullmatch(MONEY, unit)):
            template = (
                "Row {line}, column {name} has {cell}, but only some numbers there have the {unit} sign or "
                "unit. Write all in one unit, or pass --drop for the column."
            )
            raise DataError(
                template, line=rows.lines[row], name=quoted(rows.columns[j]), cell=quoted(cell), unit=unit
            )


def _require_minus(numbers: pl.DataFrame, rows: Rows, kept: np.ndarray) -> None:
    """Refuse a column with a triangle before every number, where it may well mark a rise."""
    for (j,), found in numbers.filter(pl.col("cell").str.contains(TRIANGLE)).group_by("column"):
        if not np.any(rows.values[kept, j] > 0):
            template = (
                "In column {name}, {cell} could be a rise or a negative number. Write + or - for the "
                "triangles, or pass --drop for the column."
            )
            raise DataError(template, name=quoted(rows.columns[j]), cell=quoted(found["cell"][0]))


def _note_formats(numbers: pl.DataFrame, columns: list[str], decimal: str | None, notes: Notes) -> None:
    """Say what was taken off the `numbers`."""
    unit = numbers["unit"]
    is_money = unit.str.contains(f"^({MONEY})$")
    is_grouped = in_ascii(numbers["cell"]).str.contains(f"[0-9]{GROUPING[decimal]}[0-9]{{3}}")
    formats = {
        "Read without the % sign, so that 12% is 12: {names}.": unit == "%",
        "Read without the currency sign: {names}.": is_money,
        "Read without the unit: {names}.": ~unit.is_in(["", "%"]) & ~is_money,
        "Read without flags and footnote marks: {names}.": numbers["flagged"],
        "Read with brackets as minus signs: {names}.": numbers["bracketed"],
        "Read with triangles as minus signs: {names}.": numbers["cell"].str.contains(TRIANGLE),
        "Read without the margin after ±: {names}.": numbers["cell"].str.contains(MARGIN),
        "Read with thousands separators: {names}.": is_grouped,
    }
    for template, found in formats.items():
        notes.about(template, (columns[j] for j in numbers["column"].filter(found).unique().sort()))


def _footnotes(rows: Rows, words: pl.DataFrame, kept: np.ndarray, predictors: list[str]) -> np.ndarray:
    """The positions of the `kept` rows that come after the last one that could be data.

    A row to be predicted may have no numbers, but only levels that the `predictors` have in other rows.
    """
    n, width = rows.values.shape
    numbers = np.isfinite(rows.values).sum(axis=1)
    has_words = np.bincount(words["row"], minlength=n) > 0
    # Cells such as <5 are no numbers, but a row of them is no note either.
    bounds = words.filter(pl.col("cell").str.contains(r"^\W{0,2}[0-9]\S*$"))
    figures = numbers + np.bincount(bounds["row"], minlength=n)
    is_data = ((numbers > 0) & (~has_words | (2 * figures >= width))) | (figures == width)
    if predictors:
        columns = (rows.text[name] for name in predictors)
        known = [cells.is_in(cells.filter(is_data & (cells != "").to_numpy()).implode()) for cells in columns]
        is_data |= np.all(known, axis=0) & ~has_words
    end = np.flatnonzero(is_data & kept).max(initial=-1) + 1
    return end + np.flatnonzero(kept[end:])


def _refuse_words(rows: Rows, words: pl.DataFrame, kept: np.ndarray, skipped: int) -> None:
    """Name the first word that stands for a number. Below the `kept` rows, so many were `skipped`."""
    if not len(words := words.filter(kept[words["row"]])):
        return
    row, column, cell = words.select("row", "column", "cell").sort("row", "column").row(0)
    remedies = [say("--categories, --drop or --label for the column")]
    if np.isfinite(as_numbers(pl.Series([cell]), ",")[0]):
        remedies.insert(0, say("--decimal comma if it is a decimal and no list of answers"))
    elif np.isfinite(as_numbers(pl.Series([cell]), ".")[0]):
        remedies.insert(0, "--decimal point")
    elif not re.search(r"\d.*,|,.*\d|^-?\d", cell):
        remedies.insert(0, say("--na {cell} if it means that a value is missing", cell=quoted(cell)))
    below = rows.values[row:][kept[row:]]
    if row and not kept[row - 1] and len(below) <= 5 and np.isnan(below).any(axis=1).all():
        remedies.append(say("--skip-footer {count} if the notes start there", count=len(below) + skipped))
    template = (
        "Row {line}, column {name} has {cell}, which is not a finite number. Correct it, or pass {remedy}."
    )
    remedy = say(", or ").join(remedies)
    raise DataError(
        template, line=rows.name(row), name=quoted(rows.columns[column]), cell=quoted(cell), remedy=remedy
    )


def _note_beside(rows: Rows, text: pl.Series, positions: np.ndarray, notes: Notes) -> None:
    """`text` beside the rows at `positions` is a remark, but a number may have been pushed out of them."""
    if not len(filled := (text != "").arg_true()):
        return
    place: dict[str, Any] = {
        "line": rows.name(positions[filled[0]]),
        "text": quoted(text[filled[0]]),
        "j": int(text.name) + 1,
    }
    if any(np.isfinite(as_numbers(text[filled], mark)).any() for mark in ".,"):
        template = (
            "Row {line} has more cells than the others: {text} in column {j}. Put quotes around a cell that "
            "holds the separator, or pass --columns."
        )
        raise DataError(template, **place)
    notes.add("Left out, beside the data: column {j}, with {text} in row {line}.", **place)


def read_rows(
    body: pl.LazyFrame, layout: Layout, roles: Roles, footer: int, na: Sequence[str], notes: Notes
) -> Rows:
    """The rows of `body` without blank ones, repeated headers, the last `footer` filled ones, and notes."""
    rows, positions = _first_pass(body, layout, roles)
    kept = np.ones(len(rows.values), bool)
    kept[[row for row in layout.repeats if row < len(kept)]] = False
    if not len(positions):
        return rows[kept & (np.arange(len(kept)) < len(kept) - footer)]

    text = _as_text(body, positions)
    cells = _second_pass(text.select(map(str, roles.analysed)), positions, rows, layout.decimal, na)
    rows.values[cells["row"], cells["column"]] = cells["value"].to_numpy()
    kept[positions] &= text.select(pl.any_horizontal(pl.all() != "")).to_series().to_numpy()
    kept[np.flatnonzero(kept)[::-1][:footer]] = False
    words = cells.filter("word")
    predictors = [roles.names[j] for j in roles.text if roles.target is not None and j != roles.label]
    if len(below := _footnotes(rows, words, kept, predictors)):
        texts = map(row_text, text[np.searchsorted(positions, below)].iter_rows())
        notes.add("Left out, below the data: {rows}.", rows=listed(texts, 3))
        kept[below] = False

    _refuse_words(rows, words, kept, footer + len(below))
    for column in roles.spare:
        _note_beside(rows, text[str(column)].filter(kept[positions]), positions[kept[positions]], notes)
    numbers = cells.filter(pl.col("value").is_finite(), kept[cells["row"]])
    _require_one_unit(numbers, rows, kept)
    _require_minus(numbers, rows, kept)
    _note_formats(numbers, rows.columns, layout.decimal, notes)
    return rows[kept]
