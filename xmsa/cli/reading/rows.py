"""The numbers of every row, in one pass if they are all plain."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..._messages import say
from ..messages import listed, names, quoted
from .cells import GROUPING, MARGIN, MONEY, TRIANGLE, are_missing, as_numbers, in_ascii, parse
from .columns import Roles
from .layout import Layout, row_text


@dataclass(frozen=True)
class Rows:
    """Values with NaN where one is missing, each row's label if there are any, and its number in the file."""

    values: np.ndarray
    labels: pl.Series | None
    lines: np.ndarray

    def __getitem__(self, kept: np.ndarray) -> "Rows":
        if kept.all():
            return self
        return Rows(
            self.values[kept], None if self.labels is None else self.labels.filter(kept), self.lines[kept]
        )

    def name(self, row: int) -> str:
        label = None if self.labels is None else self.labels[int(row)]
        return f"{self.lines[row]}" + (f" ({quoted(label)})" if label else "")


@dataclass(frozen=True)
class _Reread:
    """The rows at these `positions` as text, and those of their analysed `cells` that are no plain numbers.

    A cell is in row ``positions[i]`` and analysed column `j`. `parsed` has their values and formats. A
    `word` is neither a number nor missing.
    """

    positions: np.ndarray
    table: pl.DataFrame
    cells: pl.Series
    i: np.ndarray
    j: np.ndarray
    parsed: pl.DataFrame
    word: np.ndarray

    @classmethod
    def of(
        cls,
        body: pl.LazyFrame,
        positions: np.ndarray,
        rows: Rows,
        roles: Roles,
        decimal: str | None,
        na: Sequence[str],
    ) -> "_Reread":
        chosen = pl.col("row").is_in(pl.Series(positions, dtype=pl.get_index_type()).implode())
        as_text = pl.exclude("row").cast(pl.String).str.strip_chars().fill_null("")
        table = body.with_row_index("row").filter(chosen).select(as_text).collect(engine="streaming")
        j, i = np.nonzero(~np.isfinite(rows.values[positions]).T)
        cells = pl.concat(table[str(column)] for column in roles.analysed).gather(j * len(positions) + i)
        missing = are_missing(cells, na)
        parsed = parse(cells.zip_with(pl.Series(~missing), pl.Series([""])), decimal)
        return cls(positions, table, cells, i, j, parsed, parsed["value"].is_nan().to_numpy() & ~missing)


def _plain_pass(body: pl.LazyFrame, layout: Layout, roles: Roles) -> tuple[Rows, np.ndarray]:
    """All cells that are plain numbers, and the positions of the rows that have any other."""
    analysed, spare = list(map(str, roles.analysed)), list(map(str, roles.spare))
    if layout.decimal == ",":
        text = (pl.selectors.by_name(analysed) & pl.selectors.string()).str
        body = body.with_columns(
            pl.when(~text.contains(".", literal=True)).then(text.replace(",", ".", literal=True))
        )
    label = pl.lit("") if roles.label is None else pl.col(str(roles.label))
    frame = body.select(
        pl.col(analysed).cast(pl.Float64, strict=False),
        stray=pl.any_horizontal(pl.lit(False), pl.col(spare).cast(pl.String) != "").fill_null(False),
        label=label.cast(pl.String).str.strip_chars().fill_null(""),
    ).collect(engine="streaming")
    values = frame.drop("stray", "label").to_numpy(writable=True)
    odd = np.flatnonzero(~np.isfinite(values).all(axis=1) | frame["stray"].to_numpy())
    labels = None if roles.label is None else frame["label"]
    return Rows(values, labels, layout.start + 1 + np.arange(len(values))), odd


def _require_one_unit(numbers: pl.DataFrame, rows: Rows, known: list[str]) -> None:
    """Refuse a column whose numbers, zeros aside, differ in their unit. A currency need not be repeated."""
    having = numbers.filter(pl.col("unit") != "", pl.col("value") != 0)
    units = having.group_by("column", "unit", maintain_order=True).agg(
        pl.len(), pl.col("cell", "line").first()
    )
    for (j,), found in units.group_by("column", maintain_order=True):
        _, unit, count, cell, line = found.sort("len", maintain_order=True).row(0)
        if len(found) > 1 or (
            not re.fullmatch(MONEY, unit) and count < (np.abs(rows.values[:, j]) > 0).sum()
        ):
            raise ValueError(
                f"Row {line}, column {quoted(known[j])} has {quoted(cell)}, but only some numbers there have "
                f"the {unit} sign or unit. Write all in one unit, or pass --drop for the column."
            )


def _require_minus(numbers: pl.DataFrame, rows: Rows, known: list[str]) -> None:
    """Refuse a column with a triangle before every number, where it may well mark a rise."""
    for (j,), found in numbers.filter(pl.col("cell").str.contains(TRIANGLE)).group_by("column"):
        if not np.any(rows.values[:, j] > 0):
            raise ValueError(
                f"In column {quoted(known[j])}, {quoted(found['cell'][0])} could be a rise or a negative "
                "number. Write + or - for the triangles, or pass --drop for the column."
            )


def _note_formats(numbers: pl.DataFrame, known: list[str], decimal: str | None) -> list[str]:
    """Say what was taken off the `numbers`."""
    unit, is_money = pl.col("unit"), pl.col("unit").str.contains(f"^({MONEY})$")
    cell = pl.col("cell").str
    kinds = {
        say("Read without the % sign, so that 12% is 12: {names}.", names="{}"): unit == "%",
        say("Read without the currency sign: {names}.", names="{}"): is_money,
        say("Read without the unit: {names}.", names="{}"): ~unit.is_in(["", "%"]) & ~is_money,
        say("Read without flags and footnote marks: {names}.", names="{}"): pl.col("flagged"),
        say("Read with brackets as minus signs: {names}.", names="{}"): pl.col("bracketed"),
        say("Read with triangles as minus signs: {names}.", names="{}"): cell.contains(TRIANGLE),
        say("Read without the margin after ±: {names}.", names="{}"): cell.contains(MARGIN),
        say("Read with thousands separators: {names}.", names="{}"): pl.col("grouped"),
    }
    numbers = numbers.with_columns(
        grouped=in_ascii(numbers["cell"]).str.contains(f"[0-9]{GROUPING[decimal]}[0-9]{{3}}")
    )
    columns = {note: numbers.filter(test)["column"].unique().sort() for note, test in kinds.items()}
    return [note.format(names(known[j] for j in found)) for note, found in columns.items() if len(found)]


def _closing_notes(rows: Rows, odd: _Reread, kept: np.ndarray) -> np.ndarray:
    """Which of the odd rows come after the last row that could be data."""
    numbers = np.isfinite(rows.values[odd.positions]).sum(axis=1)
    has_words = np.bincount(odd.i[odd.word], minlength=len(numbers)) > 0
    # Cells such as <5 are no numbers, but a row of them is no note either.
    rough = odd.word & odd.cells.str.contains(r"^\W{0,2}[0-9]\S*$").to_numpy()
    figures = numbers + np.bincount(odd.i[rough], minlength=len(numbers))
    width, is_data = rows.values.shape[1], kept.copy()
    is_data[odd.positions] &= ((numbers > 0) & (~has_words | (2 * figures >= width))) | (figures == width)
    return np.flatnonzero(kept[odd.positions] & (odd.positions > np.flatnonzero(is_data).max(initial=-1)))


def _refuse_words(rows: Rows, odd: _Reread, kept: np.ndarray, known: list[str], skipped: int) -> None:
    """Name the first word that stands for a number. Below the `kept` rows, so many were `skipped`."""
    if not len(found := np.flatnonzero(odd.word & kept[odd.positions[odd.i]])):
        return
    k = int(found[np.argmin(odd.i[found])])
    row, cell = odd.positions[odd.i[k]], odd.cells[k]
    remedies = ["--drop or --label for the column"]
    if np.isfinite(as_numbers(pl.Series([cell]), ",")[0]):
        remedies.insert(0, "--decimal comma if it is a decimal and no list of answers")
    elif np.isfinite(as_numbers(pl.Series([cell]), ".")[0]):
        remedies.insert(0, "--decimal point")
    elif not re.search(r"\d.*,|,.*\d|^-?\d", cell):
        remedies.insert(0, f"--na {quoted(cell)} if it means that a value is missing")
    rest = rows.values[row:][kept[row:]]
    if row and not kept[row - 1] and len(rest) <= 5 and np.isnan(rest).any(axis=1).all():
        remedies.append(f"--skip-footer {len(rest) + skipped} if the notes start there")
    raise ValueError(
        f"Row {rows.name(row)}, column {quoted(known[odd.j[k]])} has {quoted(cell)}, which is not a "
        f"finite number. Correct it, or pass {', or '.join(remedies)}."
    )


def _note_strays(rows: Rows, odd: _Reread, kept: np.ndarray, spare: list[int]) -> list[str]:
    """Text beside the table is a remark, but a number there may have been pushed out of it."""
    notes = []
    for column in spare:
        filled = (odd.table[str(column)] != "").to_numpy() & kept[odd.positions]
        if not len(cells := odd.table[str(column)].filter(filled)):
            continue
        row, text = rows.name(odd.positions[filled.argmax()]), quoted(cells[0])
        if any(np.isfinite(as_numbers(cells, mark)).any() for mark in ".,"):
            raise ValueError(
                f"Row {row} has more cells than the others: {text} in column {column + 1}. Put quotes around "
                "a cell that holds the separator, or pass --columns."
            )
        message = "Left out, beside the data: column {column}, with {text} in row {row}."
        notes.append(say(message, column=column + 1, text=text, row=row))
    return notes


def read_rows(
    body: pl.LazyFrame, layout: Layout, roles: Roles, footer: int, na: Sequence[str], notes: list[str]
) -> Rows:
    """The rows of `body` without blank ones, repeated headers, the last `footer` filled ones, and notes."""
    rows, positions = _plain_pass(body, layout, roles)
    kept = np.ones(len(rows.values), bool)
    kept[[row for row in layout.repeats if row < len(kept)]] = False
    if not len(positions):
        return rows[kept & (np.arange(len(kept)) < len(kept) - footer)]

    odd = _Reread.of(body, positions, rows, roles, layout.decimal, na)
    rows.values[positions[odd.i], odd.j] = odd.parsed["value"].to_numpy()
    kept[positions] &= odd.table.select(pl.any_horizontal(pl.all() != "")).to_series().to_numpy()
    kept[np.flatnonzero(kept)[::-1][:footer]] = False
    if len(closing := _closing_notes(rows, odd, kept)):
        texts = map(row_text, odd.table[closing].iter_rows())
        notes.append(say("Left out, below the data: {rows}.", rows=listed(texts, 3)))
        kept[positions[closing]] = False

    known = [roles.names[column] for column in roles.analysed]
    _refuse_words(rows, odd, kept, known, footer + len(closing))
    notes += _note_strays(rows, odd, kept, roles.spare)
    numbers = odd.parsed.with_columns(cell=odd.cells, column=odd.j, line=rows.lines[positions[odd.i]])
    numbers = numbers.filter(pl.col("value").is_finite(), kept[positions[odd.i]])
    rows = rows[kept]
    _require_one_unit(numbers, rows, known)
    _require_minus(numbers, rows, known)
    notes += _note_formats(numbers, known, layout.decimal)
    return rows
