"""The numbers of every row, in one pass if they are all plain."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from .cells import CURRENCY, GROUPING, are_missing, as_numbers
from .columns import Roles
from .layout import Layout, row_text
from .messages import listed, names, quoted, say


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

    A cell is in row ``positions[i]`` and analysed column `j`. A `word` is neither a number nor missing.
    """

    positions: np.ndarray
    table: pl.DataFrame
    cells: pl.Series
    i: np.ndarray
    j: np.ndarray
    numbers: np.ndarray
    word: np.ndarray

    @classmethod
    def of(
        cls, body: pl.LazyFrame, positions: np.ndarray, rows: Rows, roles: Roles, decimal: str | None
    ) -> "_Reread":
        chosen = pl.col("row").is_in(pl.Series(positions, dtype=pl.get_index_type()).implode())
        as_text = pl.exclude("row").cast(pl.String).str.strip_chars().fill_null("")
        table = body.with_row_index("row").filter(chosen).select(as_text).collect(engine="streaming")
        j, i = np.nonzero(~np.isfinite(rows.values[positions]).T)
        cells = pl.concat(table[str(column)] for column in roles.analysed).gather(j * len(positions) + i)
        numbers = as_numbers(cells, decimal)
        return cls(positions, table, cells, i, j, numbers, np.isnan(numbers) & ~are_missing(cells))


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


def _note_signs(
    texts: pl.Series, columns: np.ndarray, rows: Rows, known: list[str], decimal: str | None
) -> list[str]:
    """Say what was taken off the numbers `texts`, which are in these `columns`."""

    def counts(pattern: str) -> np.ndarray:
        return np.bincount(columns[texts.str.contains(pattern).to_numpy()], minlength=len(known))

    def having(found: np.ndarray) -> str:
        return names(known[j] for j in np.flatnonzero(found))

    percents, notes = counts("[%％]"), []
    if percents.any():
        if mixed := having((percents > 0) & (counts("[1-9].*[%％]") < (np.abs(rows.values) > 0).sum(axis=0))):
            raise ValueError(
                f"Only some numbers of {mixed} have a % sign, so their unit is unclear. Give it to all or "
                "none."
            )
        notes.append(say("Read without the % sign, so that 12% is 12: {names}.", names=having(percents)))
    if money := having(counts(f"[{CURRENCY}]")):
        notes.append(say("Read without the currency sign: {names}.", names=money))
    if grouped := having(counts(f"[0-9]{GROUPING[decimal]}[0-9]")):
        notes.append(say("Read with thousands separators: {names}.", names=grouped))
    return notes


def _closing_notes(rows: Rows, odd: _Reread, kept: np.ndarray) -> np.ndarray:
    """Which of the odd rows come after the last row that could be data."""
    numbers = np.isfinite(rows.values[odd.positions]).sum(axis=1)
    has_words = np.bincount(odd.i[odd.word], minlength=len(numbers)) > 0
    is_data = kept.copy()
    is_data[odd.positions] &= (numbers > 0) & (~has_words | (2 * numbers >= rows.values.shape[1]))
    return np.flatnonzero(kept[odd.positions] & (odd.positions > np.flatnonzero(is_data).max(initial=-1)))


def _refuse_words(rows: Rows, odd: _Reread, kept: np.ndarray, known: list[str], skipped: int) -> None:
    """Name the first word that stands for a number. Below the `kept` rows, so many were `skipped`."""
    if not len(found := np.flatnonzero(odd.word & kept[odd.positions[odd.i]])):
        return
    k = int(found[np.argmin(odd.i[found])])
    row, remedies = odd.positions[odd.i[k]], ["--drop or --label for the column"]
    if "," in odd.cells[k]:
        remedies.append("--decimal")
    if (rest := kept[row:].sum()) <= 5:
        remedies.append(f"--skip-footer {rest + skipped}")
    raise ValueError(
        f"Row {rows.name(row)}, column {quoted(known[odd.j[k]])} has {quoted(odd.cells[k])}, which is not a "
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


def read_rows(body: pl.LazyFrame, layout: Layout, roles: Roles, footer: int, notes: list[str]) -> Rows:
    """The rows of `body` without blank ones, the last `footer` filled ones, and closing notes."""
    rows, positions = _plain_pass(body, layout, roles)
    kept = np.ones(len(rows.values), bool)
    if not len(positions):
        return rows[np.arange(len(kept)) < len(kept) - footer]

    odd = _Reread.of(body, positions, rows, roles, layout.decimal)
    rows.values[positions[odd.i], odd.j] = odd.numbers
    kept[positions] = odd.table.select(pl.any_horizontal(pl.all() != "")).to_series().to_numpy()
    kept[np.flatnonzero(kept)[::-1][:footer]] = False
    if len(closing := _closing_notes(rows, odd, kept)):
        texts = map(row_text, odd.table[closing].iter_rows())
        notes.append(say("Left out, below the data: {rows}.", rows=listed(texts, 3)))
        kept[positions[closing]] = False

    known = [roles.names[column] for column in roles.analysed]
    _refuse_words(rows, odd, kept, known, footer + len(closing))
    notes += _note_strays(rows, odd, kept, roles.spare)
    rows, signed = rows[kept], np.isfinite(odd.numbers) & kept[positions[odd.i]]
    notes += _note_signs(odd.cells.filter(signed), odd.j[signed], rows, known, layout.decimal)
    return rows
