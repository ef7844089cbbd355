"""Totals and gaps in a table of numbers."""

import dataclasses

import numpy as np

from .messages import listed, names, quoted, say
from .rows import Rows

_TOTAL = (
    r"(?i)^((grand |sub-?)?totals?\b.{0,12}|sum|mean|average|avg\.?|overall|all|gesamt|summe|insgesamt"
    r"|[合总小共]\s*计|总\s*和|全\s*国|(平\s*)?均\s*值|平\s*均)\s*[:：]?$"
)


def without_totals(rows: Rows, choice: str | None, notes: list[str]) -> Rows:
    """`rows` without those whose label and values both say that they sum up the others."""
    values, n = rows.values, len(rows.values)
    named = np.zeros(n, bool) if rows.labels is None else rows.labels.str.contains(_TOTAL).to_numpy()
    if choice == "keep" or n < 3 or named.all():
        return rows

    def agree(a: np.ndarray, b: np.ndarray, within: float) -> np.ndarray:
        return np.abs(a - b) < within * np.abs(b)

    with np.errstate(over="ignore", invalid="ignore"):
        total = values.sum(axis=0)
        if named.any() or np.isnan(total).any():
            total = np.nansum(values[~named], axis=0)
        mean = total / (n - named.sum())
        borne_out = agree(values[named], total, 1e-3) | agree(values[named], mean, 1e-3)
        certain = np.any(borne_out.mean(axis=1) > 0.3)
        suspects = named.copy()
        for row in (0, n - 1) if n > 4 else ():
            suspects[row] |= agree(values[row], total - values[row], 1e-4).sum() >= max(
                2, values.shape[1] / 2
            )
    if not suspects.any():
        return rows
    found = listed(map(rows.name, np.flatnonzero(suspects)[:100]))
    if choice is None and not (certain and np.array_equal(suspects, named)):
        raise ValueError(
            f"Row {found} may be a total or an average of the others. Pass --totals drop or --totals keep."
        )
    notes.append(say("Left out, as a total or an average (--totals keep keeps it): row {rows}.", rows=found))
    return rows[~suspects]


def without_missing(rows: Rows, known: list[str], drop: bool, notes: list[str]) -> Rows:
    missing = np.isnan(rows.values)
    if not len(incomplete := np.flatnonzero(missing.any(axis=1))):
        return rows
    if not drop:
        cells = [f"row {rows.name(i)}, column {quoted(known[missing[i].argmax()])}" for i in incomplete[:3]]
        cells += ["and more"] * int(missing.sum() > len(cells))
        raise ValueError(
            f"{missing.sum():,} cell(s) in {len(incomplete):,} row(s) are missing: {'; '.join(cells)}. "
            "Fill them in, pass --drop-missing to leave out those rows, or --drop a column."
        )
    shown = listed(map(rows.name, incomplete[:10])) + " ..." * (len(incomplete) > 10)
    message = "Left out {count:,} of {n:,} rows, which have missing cells: row {rows}."
    notes.append(say(message, count=len(incomplete), n=len(missing), rows=shown))
    return rows[~missing.any(axis=1)]


def without_empty(
    rows: Rows, known: list[str], target: str | None, notes: list[str]
) -> tuple[Rows, list[str]]:
    """`rows` and the names of their columns, without the columns that have no value."""
    if len(rows.values) < 2 or not np.isnan(rows.values[0]).any():
        return rows, known
    empty = np.isnan(rows.values).all(axis=0)
    if not (unwanted := [known[j] for j in np.flatnonzero(empty)]):
        return rows, known
    if target in unwanted:
        raise ValueError(f"The target {quoted(target)} is empty. Choose a column of numbers.")
    notes.append(say("Left out, as empty: {names}.", names=names(unwanted)))
    return dataclasses.replace(rows, values=rows.values[:, ~empty]), [
        known[j] for j in np.flatnonzero(~empty)
    ]
