"""Gaps and unwanted rows in a table of numbers."""

import dataclasses
from collections.abc import Collection, Sequence
from itertools import compress
from typing import NoReturn

import numpy as np
import polars as pl

from ..._messages import listed, say
from ..messages import DataError, Notes, names, quoted
from .columns import split_lists
from .rows import Rows
from .settings import Reading


def without_rows(rows: Rows, keys: Sequence[str], notes: Notes) -> Rows:
    """`rows` without those whose labels are among `keys`, or in lists of those."""
    if not keys:
        return rows
    if rows.labels is None:
        raise DataError("--drop-rows needs a column that labels the rows. Pass --label.")
    known = set(rows.labels)
    unwanted = split_lists(keys, known)
    if unknown := [key for key in unwanted if key not in known]:
        template = "--drop-rows: there is no row {key!r}. Choose among {names}."
        raise DataError(template, key=unknown[0], names=names(rows.labels[:100]))
    notes.about("Left out, as asked: {names}.", unwanted, client=True)
    return rows[~rows.labels.is_in(unwanted).to_numpy()]


def without_codes(rows: Rows, codes: dict[str, float], notes: Notes) -> Rows:
    """`rows` with NaN for the numbers among `codes`. If there are none, a note names any likely one."""
    numbers = {code: number for code, number in codes.items() if not np.isnan(number)}
    for code, number in numbers.items():
        found = rows.values == number
        notes.add(
            "Read as missing: {count:,} cell(s) with {code}.", client=True, count=found.sum(), code=code
        )
        rows = dataclasses.replace(rows, values=np.where(found, np.nan, rows.values))
    if numbers:
        return rows
    head = rows.values[:1000]
    nines = np.isin(np.abs(head), [99, 999, 9999, 99999])
    for j in np.flatnonzero(nines.any(axis=0)):
        code = head[nines[:, j], j][0]
        others = head[~nines[:, j] & ~np.isnan(head[:, j]), j]
        if len(others) > 3 and (np.abs(others).max() < abs(code) / 5 or code < 0 <= others.min()):
            template = "In {name}, {code:g} is taken as a value (--na {code:g} reads it as missing)."
            notes.add(template, name=quoted(rows.columns[j]), code=code)
    return rows


def _remedy(missing: np.ndarray, columns: list[str]) -> str:
    """The options that deal with the `missing` cells and keep most of the table."""
    n = len(missing)
    order = np.argsort(missing.sum(axis=0), kind="stable")
    # The complete rows, if only the fullest 1, 2, ... columns are kept.
    complete = (~np.logical_or.accumulate(missing[:, order], axis=1)).sum(axis=0)
    width = int(np.argmax(complete * np.arange(1, len(columns) + 1))) + 1
    if 2 * complete[-1] >= n or width == len(columns) or complete[width - 1] < 2:
        template = "--missing drop to leave out those rows and keep {kept:,} of {n:,}, or --drop a column"
        return say(
            template if complete[-1] > 1 else "--columns to choose fuller columns", kept=complete[-1], n=n
        )
    template = "--drop for {names} with --missing drop, which keeps {kept:,} of {n:,} rows"
    if complete[width - 1] == n:
        template = "--drop for {names}, which keeps every row"
    return say(
        template, names=names(columns[j] for j in np.sort(order[width:])), kept=complete[width - 1], n=n
    )


def _refuse_gaps(rows: Rows, missing: np.ndarray, columns: list[str]) -> NoReturn:
    incomplete = np.flatnonzero(missing.any(axis=1))
    # Where rows go by their number in the table, that in the file must not be mistaken for it.
    place = "row {line} of the file, column {name}" if rows.labels is None else "row {line}, column {name}"
    cells = [say(place, line=rows.name(i), name=quoted(columns[missing[i].argmax()])) for i in incomplete[:3]]
    if missing.sum() > len(cells):
        cells.append(say("and more"))
    template = "{count:,} cell(s) in {n:,} row(s) are missing: {cells}. Fill them in, or pass {remedy}."
    remedy = _remedy(missing, columns)
    raise DataError(
        template, count=missing.sum(), n=len(incomplete), cells=say("; ").join(cells), remedy=remedy
    )


def usable_rows(
    rows: Rows, labels: pl.Series, categories: list[str], has_target: bool, options: Reading, notes: Notes
) -> np.ndarray:
    """A mask of the rows to keep. One that lacks only the target is kept, to be predicted."""
    width = len(rows.columns) - 1 if has_target and not options.drop_missing else len(rows.columns)
    nulls = (rows.text[name].is_null().to_numpy() for name in categories)
    missing = np.column_stack([np.isnan(rows.values[:, :width]), *nulls])
    n = len(missing)
    if not missing.any():
        return np.ones(n, bool)
    mode = "drop" if options.drop_missing else options.missing or "raise"
    kept = missing.sum(axis=1) < (missing.shape[1] if mode == "pairwise" else 1)
    if mode == "raise" or kept.sum() < 2 <= n or (mode == "auto" and 2 * kept.sum() < n):
        _refuse_gaps(rows, missing, [*rows.columns[:width], *categories])
    if count := missing[kept].sum():
        notes.add(
            "{count:,} cell(s) are missing, and are taken pairwise where the method allows.", count=count
        )
    if not kept.all():
        dropped = labels.filter(~kept)
        shown = listed(map(quoted, dropped) if dropped.dtype == pl.String else dropped)
        template = "Left out {count:,} of {n:,} rows, which have missing cells: row {rows}."
        notes.add(template, count=len(dropped), n=n, rows=shown)
    return kept


def without_empty(rows: Rows, required: Collection[str], notes: Notes) -> Rows:
    """`rows` without the columns that have no value."""
    if len(rows.values) < 2 or not np.isnan(rows.values[0]).any():
        return rows
    empty = np.isnan(rows.values).all(axis=0)
    unwanted = list(compress(rows.columns, empty))
    if lacking := names(name for name in unwanted if name in required):
        raise DataError("Column {names} is empty. Leave it out of --columns and --target.", names=lacking)
    if empty.all():
        raise DataError("Every column is empty. Check --columns and --na.")
    notes.about("Left out, as empty: {names}.", unwanted, client=True)
    return dataclasses.replace(
        rows, values=rows.values[:, ~empty], columns=list(compress(rows.columns, ~empty))
    )
