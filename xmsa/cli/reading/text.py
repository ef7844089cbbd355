"""What becomes of the columns of text: the names of the rows, categories, and keys that group the rows."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from ..._messages import listed, say
from ..messages import DataError, Notes, names, quoted
from .cells import are_missing
from .columns import Roles
from .rows import Rows

# Unless it is asked for, a category has few levels, and some rows for each.
_MOST_LEVELS, _ROWS_PER_LEVEL = 20, 3


def _levels(cells: pl.Series, na: list[str]) -> pl.Series:
    """`cells` with null for a gap. Among words, None is an answer like any other."""
    distinct = cells.unique()
    is_answer = (distinct.str.to_lowercase() == "none") & ~distinct.is_in(na)
    gaps = distinct.filter(are_missing(distinct, na) & ~is_answer.to_numpy())
    return cells.set(cells.is_in(gaps.implode()), None)


def _spelled_alike(cells: pl.Series, name: str, notes: Notes) -> pl.Series:
    """`cells` with one spelling for levels that look the same. Case may matter, as in Aa and AA."""
    levels = cells.drop_nulls().unique(maintain_order=True)
    looks = levels.str.normalize("NFKC").str.replace_all(r"\s+", " ")
    first = dict(zip(looks[::-1], levels[::-1], strict=True))
    distinct = looks.unique(maintain_order=True)
    alike = distinct.filter(distinct.str.to_lowercase().str.strip_chars(".。").is_duplicated())
    if len(alike):
        template = "In column {name}, these count as different values, although they are alike: {names}."
        notes.add(template, name=quoted(name), names=names(alike))
    return cells.replace(levels, looks.replace(first))


def _repeats(cells: pl.Series) -> bool:
    return _ROWS_PER_LEVEL * cells.drop_nulls().n_unique() <= cells.count()


def _is_category(cells: pl.Series) -> bool:
    is_filled = 2 * cells.count() >= len(cells)
    return is_filled and _repeats(cells) and 1 < cells.drop_nulls().n_unique() <= _MOST_LEVELS


def _filled_down(cells: pl.Series, name: str, notes: Notes) -> pl.Series:
    """`cells` as they look if merged: each of those that are filled stands for a block of equal size."""
    filled = (cells != "").arg_true().to_numpy()
    step = len(cells) // max(1, len(filled))
    if step < 2 or len(filled) < 2 or not np.array_equal(filled, np.arange(0, len(cells), step)):
        return cells
    notes.add("In column {name}, a blank cell is taken to repeat the one above.", name=quoted(name))
    return cells.set(cells == "", None).forward_fill()


def with_merged_cells(rows: Rows, roles: Roles, notes: Notes) -> Rows:
    """`rows` with the labels and periods that a panel gives only once for each block."""
    if not roles.periods:
        return rows
    merged = [name for j, name in enumerate(roles.names) if j == roles.label or j in roles.periods]
    text = rows.text | {name: _filled_down(rows.text[name], name, notes) for name in merged}
    labels = None if roles.label is None else text[roles.names[roles.label]]
    return dataclasses.replace(rows, labels=labels, text=text)


def _panel_labels(rows: Rows, roles: Roles) -> pl.Series | None:
    """Labels with their periods, if it takes both to tell the rows apart."""
    if rows.labels is None or not roles.periods or rows.labels.is_unique().all():
        return None
    parts = [rows.labels, *(rows.text[roles.names[j]] for j in roles.periods if j != roles.label)]
    joined = pl.select(pl.concat_str(parts, separator=" ").str.strip_chars()).to_series()
    return joined if joined.n_unique() > 0.9 * len(joined) else None


def sort_text(rows: Rows, roles: Roles, na: list[str], notes: Notes) -> tuple[Rows, list[str]]:
    """`rows` with null for the gaps in its categories, and their names. A label may turn out to be one."""
    label = None if roles.label is None else roles.names[roles.label]
    if label is not None and not roles.is_label_given:
        if _repeats(_levels(rows.text[label], na)) and _panel_labels(rows, roles) is None:
            rows = dataclasses.replace(rows, labels=None)
            label = None
        else:
            notes.add("Column {name} labels the rows (--label picks another).", name=quoted(label))
    asked = [roles.names[j] for j in roles.categories]
    others = [roles.names[j] for j in roles.text if roles.names[j] != label or j in roles.categories]
    texts = {name: _levels(rows.text[name], na) for name in others}
    categories = {name: cells for name, cells in texts.items() if name in asked or _is_category(cells)}
    used = list(categories) if roles.uses_categories else []
    categories |= {name: _spelled_alike(categories[name], name, notes) for name in used}
    notes.about("Taken as categories (--drop leaves them out): {names}.", used, client=True)
    notes.about("Left out, as text: {names}.", (name for name in others if name not in used), client=True)
    return dataclasses.replace(rows, text=rows.text | categories), list(categories)


def _labels(labels: pl.Series, numbers: pl.Series, notes: Notes) -> pl.Series:
    blank = labels == ""
    if blank.any():
        notes.add("Rows with no label go by their number: {rows}.", rows=listed(numbers.filter(blank)))
        labels = labels.zip_with(~blank, numbers.cast(pl.String))
    if labels.hash().n_unique() < len(labels):
        repeated = labels.filter(labels.is_duplicated()).unique(maintain_order=True).head(100)
        notes.about("Some labels are repeated, and each of their rows is kept: {names}.", repeated, True)
    return labels


def row_names(rows: Rows, roles: Roles, heading: str, notes: Notes) -> tuple[pl.Series, pl.Series | None]:
    """What the rows go by, and in a panel their labels without the period."""
    numbers = pl.Series(say("Row"), np.arange(1, len(rows.values) + 1))
    if rows.labels is None:
        return numbers, None
    heading = heading or say("Row")
    joined = None if roles.is_label_given and "by" not in roles.keys else _panel_labels(rows, roles)
    if joined is None:
        return _labels(rows.labels, numbers, notes).alias(heading), None
    return _labels(joined, numbers, notes).alias(heading), rows.labels.alias(heading)


def keys(rows: Rows, roles: Roles, na: list[str], notes: Notes) -> dict[str, Any]:
    """The columns that group the rows, by the `Dataset`'s field for each."""
    found = {}
    for field, j in roles.keys.items():
        name = roles.names[j]
        cells = _levels(rows.text[name].fill_null(""), na)
        if cells.has_nulls() and field != "group":
            template = "Row {line} has no value in column {name}, which groups the rows. Fill it in."
            raise DataError(template, line=rows.name(cells.is_null().arg_true()[0]), name=quoted(name))
        found[field] = _spelled_alike(cells, name, notes).fill_null(say("(blank)")).alias(name)
    return found
