"""Gaps and unwanted rows in a table of numbers."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from ..._messages import say
from ..messages import listed, names, quoted
from .columns import split_lists
from .rows import Rows


def without_rows(rows: Rows, keys: Sequence[str], notes: list[str]) -> Rows:
    """`rows` without those whose labels are among `keys`, or in lists of those."""
    if not keys:
        return rows
    if rows.labels is None:
        raise ValueError("--drop-rows needs a column that labels the rows. Pass --label.")
    known = set(rows.labels)
    unwanted = split_lists(keys, known)
    if unknown := [key for key in unwanted if key not in known]:
        raise ValueError(
            f"--drop-rows: there is no row {unknown[0]!r}. Choose among {names(rows.labels[:100])}."
        )
    notes.append(say("Left out, as asked: {names}.", names=names(unwanted)))
    return rows[~rows.labels.is_in(unwanted).to_numpy()]


def without_codes(rows: Rows, codes: dict[str, float], known: list[str], notes: list[str]) -> Rows:
    """`rows` with NaN for the numbers among `codes`. If there are none, a note names any likely one."""
    numbers = {code: number for code, number in codes.items() if not np.isnan(number)}
    for code, number in numbers.items():
        found = rows.values == number
        notes.append(say("Read as missing: {count:,} cell(s) with {code}.", count=found.sum(), code=code))
        rows = dataclasses.replace(rows, values=np.where(found, np.nan, rows.values))
    head = rows.values[:1000]
    nines = np.isin(np.abs(head), [99, 999, 9999, 99999])
    for j in [] if numbers else np.flatnonzero(nines.any(axis=0)):
        code, others = head[nines[:, j], j][0], head[~nines[:, j] & ~np.isnan(head[:, j]), j]
        if len(others) > 3 and (np.abs(others).max() < abs(code) / 5 or code < 0 <= others.min()):
            message = "In {name}, {code:g} is taken as a value (--na {code:g} reads it as missing)."
            notes.append(say(message, name=quoted(known[j]), code=code))
    return rows


def _ways_round(missing: np.ndarray, known: list[str]) -> str:
    """The options that deal with the `missing` cells, first those that keep most of the table."""
    n, complete = len(missing), int((~missing.any(axis=1)).sum())
    by_rows = f"--drop-missing to leave out those rows and keep {complete:,} of {n:,}"
    order = np.argsort(missing.sum(axis=0), kind="stable")
    left = (~np.logical_or.accumulate(missing[:, order], axis=1)).sum(axis=0)
    width = int(np.argmax(left * np.arange(1, len(known) + 1))) + 1
    if 2 * complete >= n or width == len(known) or left[width - 1] < 2:
        return f"{by_rows}, or --drop a column" if complete > 1 else "--columns to choose fuller columns"
    sparse = names(known[j] for j in np.sort(order[width:]))
    if left[width - 1] == n:
        return f"--drop for {sparse}, which keeps every row"
    return f"--drop for {sparse} with --drop-missing, which keeps {left[width - 1]:,} of {n:,} rows"


def without_missing(rows: Rows, known: list[str], drop: bool, notes: list[str]) -> Rows:
    missing = np.isnan(rows.values)
    if not len(incomplete := np.flatnonzero(missing.any(axis=1))):
        return rows
    if not drop or len(missing) - len(incomplete) < 2 <= len(missing):
        cells = [f"row {rows.name(i)}, column {quoted(known[missing[i].argmax()])}" for i in incomplete[:3]]
        cells += ["and more"] * int(missing.sum() > len(cells))
        raise ValueError(
            f"{missing.sum():,} cell(s) in {len(incomplete):,} row(s) are missing: {'; '.join(cells)}. "
            f"Fill them in, or pass {_ways_round(missing, known)}."
        )
    shown = listed(map(rows.name, incomplete[:10])) + " ..." * (len(incomplete) > 10)
    message = "Left out {count:,} of {n:,} rows, which have missing cells: row {rows}."
    notes.append(say(message, count=len(incomplete), n=len(missing), rows=shown))
    return rows[~missing.any(axis=1)]


def without_empty(
    rows: Rows, known: list[str], required: Collection[str], notes: list[str]
) -> tuple[Rows, list[str]]:
    """`rows` and the names of their columns, without the columns that have no value."""
    if len(rows.values) < 2 or not np.isnan(rows.values[0]).any():
        return rows, known
    empty = np.isnan(rows.values).all(axis=0)
    if not (unwanted := [known[j] for j in np.flatnonzero(empty)]):
        return rows, known
    if lacking := [name for name in unwanted if name in required]:
        raise ValueError(f"Column {names(lacking)} is empty. Leave it out of --columns and --target.")
    if empty.all():
        raise ValueError("Every column is empty. Check --columns and --na.")
    notes.append(say("Left out, as empty: {names}.", names=names(unwanted)))
    return dataclasses.replace(rows, values=rows.values[:, ~empty]), [
        known[j] for j in np.flatnonzero(~empty)
    ]
