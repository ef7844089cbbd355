"""Rows that sum up other rows, known by their labels or their values."""

import functools
import math

import numpy as np
import polars as pl

from ..._messages import listed, say
from ..messages import DataError, Notes, names
from .rows import Rows

_TOTAL = (
    r"(?i)^((grand |sub-?)?totals?\b.{0,12}|.*\b(sub-?)?total|sum|(weighted )?mean|(.* )?average|avg\.?"
    r"|overall|all"
    r"|all (countries|regions|areas|states)|gesamt|summe|insgesamt|zusammen|durchschnitt|totale|totaal"
    r"|moyenne|итого|всего|.*[合总總小共]\s*[计計]|总\s*和|全\s*[国省市县]|(平\s*)?均\s*值|.*平\s*均"
    r"|median|std\.? ?dev\.?|standard deviation|标准差|中位数"
    r"|world|世\s*界|nationwide|european union.*|euro ?(area|zone).*"
    r"|(.*,)?(EU[-_ ]?(15|2[578])|EA[-_ ]?(1[2-9]|2[01]))([-_ ].*)?"
    r"|OECD( members| countries)?)\s*([(（].*[)）])?[:：*]?$"
)
# These are groups of rows in a table that has a total, but the rows themselves in many others.
_GROUP = (
    r"(?i)^(.* income|arab world|(.* )?small states|.* dividend|.* countries.*|(IDA|IBRD) .*|fragile and .*"
    r"|(east|south) asia.*|(central )?europe (&|and) .*|(latin|north) america.*|middle east.*"
    r"|sub-saharan .*|africa (eastern|western) .*|([东中西]\s*部|东\s*北)(\s*地\s*区)?)$"
)
# These are statistics below a total or an average, but may be names elsewhere.
_STATISTIC = r"(?i)^(min(imum)?|max(imum)?|s\.?d\.?|std.*|standard dev.*|count|n|最[大小]值)$"
_WEIGHT = (
    r"(?i)^((\w+ )?weight(s|ing)?|gewicht(ung)?|poids|pondération|pesos?|.{0,2}权[重数])"
    r"\s*([(（].*[)）])?[:：]?$"
)
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 2000, 40


def _named(labels: pl.Series) -> np.ndarray:
    """A mask of the labels of totals and averages, and of the groups and statistics that go with those."""
    named = labels.str.contains(_TOTAL).to_numpy()
    if not named.any() or named.all():
        return np.zeros(len(labels), bool)
    closing = np.logical_and.accumulate((named | labels.str.contains(_STATISTIC).to_numpy())[::-1])[::-1]
    groups = labels.str.contains(_GROUP).to_numpy()
    return named | (closing & named[closing].any()) | (groups & (2 * groups.sum() < (~named).sum()))


def _resolution(values: np.ndarray) -> np.ndarray:
    """The step to which each column is rounded: the greatest common divisor of its values."""
    values = values[:_SAMPLE_ROWS]
    unit = 10 ** np.floor(np.log10(np.abs(values).max(axis=0) + 1e-290) - 11)
    return np.maximum(1, np.gcd.reduce(np.round(values / unit).astype(np.int64))) * unit


def _relative_spread(values: np.ndarray) -> np.ndarray:
    """How far each column strays from what the size of a row predicts, as a share of it: at most 1."""
    values = np.abs(values[:_SAMPLE_ROWS])
    relative = values / (values.mean(axis=0) + 1e-290)
    sizes = np.median(relative, axis=1, keepdims=True) + 1e-290
    low, high = np.quantile(relative / sizes, [0.2, 0.8], axis=0)
    return np.minimum(1, 2 * (high - low))


def _chances(values: np.ndarray, totals: np.ndarray, sums: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """For each row of `totals`, about how likely it is to be so near its `sums` by chance.

    `runs` has the first and last row of each sum. Rates do not add up, so only two columns need agree.
    """
    steps = _resolution(values)
    counts = runs[:, 1:] - runs[:, :1] + 1
    errors = np.abs(totals - sums)
    sizes = np.abs(totals)
    alone = np.maximum((2 * errors + steps) / sizes, 1e-4)
    agree = (errors <= steps * np.sqrt(counts) + 1e-4 * sizes) & (alone < 1)
    choices = np.array([math.comb(len(steps), m) for m in range(len(steps) + 1)])[agree.sum(axis=1)]
    chances = choices * np.where(agree, alone, 1).prod(axis=1)
    spread = _relative_spread(values)
    for i in np.flatnonzero(chances < 0.05):
        # Round numbers agree more easily, and so does a column that is nearly proportional to the first.
        own = _resolution(values[runs[i, 0] : runs[i, 1] + 1][:10])
        each = np.where(own > 9 * steps, np.maximum(alone[i], own / sizes[i]), alone[i])[agree[i]]
        further = np.delete(each / spread[agree[i]], each.argmin())
        chances[i] = choices[i] * each.min() * np.minimum(1, further).prod() if np.any(further < 1) else 1
    return chances


def _grand_total(values: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The position of a row that is the sum of all others, if there is one."""
    last = len(values) - 1
    rows = np.unique([0, last, *values.argmax(axis=0)])
    others = np.column_stack([np.where(rows == 0, 1, 0), np.where(rows == last, last - 1, last)])
    totals, sums = values[rows], total - values[rows]
    is_total = _chances(values, totals, sums, others) < (0.02 if last > 3 else 1e-3)
    if last > 3:  # One row seldom equals so many, even if the columns are proportional.
        exact = (np.abs(totals - sums) < 1e-4 * np.abs(sums)) & (np.abs(sums) > last * _resolution(values))
        is_total |= exact.sum(axis=1) >= max(2, values.shape[1] / 2)
    return rows[is_total][:1]


def _total_with_rates(values: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The position of a row that sums all others in one column, and is near their average in the rest."""
    steps = _resolution(values)
    largest = values.max(axis=0)
    errors = np.abs(total - 2 * largest)
    is_enough = len(values) > 4 and values.shape[1] > 1
    for j in np.flatnonzero((errors <= steps * np.sqrt(len(values)) / 2) & (largest > 0) & is_enough):
        row = values[:, j].argmax()
        parts = np.delete(values, row, axis=0)
        share = parts[:, j].max() / largest[j]
        inside = (parts.min(axis=0) < values[row]) & (values[row] < parts.max(axis=0))
        near = np.abs(values[row] - parts[:, j] @ parts / largest[j]) < 0.5 * parts.std(axis=0)
        are_rates = np.delete(inside & near, j).all()
        # A row that dwarfs every other one is seldom their sum by chance, except in a series that doubles.
        chance = (2 * errors[j] + steps[j]) / largest[j] * share
        if 0 < chance < 0.005 and share != 0.5 and parts[:, j].min() >= 0 and are_rates:
            return np.array([row])
    return np.empty(0, int)


def _leading_groups(values: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The positions of a few first rows that add up to the same as all the rest, as regions above towns."""
    running = values[: min(len(values) // 3, 50)].cumsum(axis=0)[1:]
    counts = np.arange(len(running)) + 2
    rest = np.column_stack([counts, np.full(len(counts), len(values) - 1)])
    chances = len(counts) * _chances(values, running, total - running, rest)
    are_percents = (np.abs(running - 100) < 1).mean(axis=1) > 0.5
    return np.arange(counts[(chances < 1e-4) & ~are_percents].max(initial=0))


def _runs(values: np.ndarray) -> list[tuple[float, int, int]]:
    """The rows that could be the sum of the two or more rows after them: chance, row and last of those."""
    running = values.cumsum(axis=0)
    steps = _resolution(values)
    # In a column that is never negative, the running sum shows where each run would end.
    detail = np.where((values >= 0).all(axis=0), running[-1] / steps, 0)
    found = [np.empty((0, 2), int)]
    for j in np.argsort(-detail)[: min(8, np.count_nonzero(detail))]:
        target = running[:, j] + values[:, j]
        slack = np.minimum(3 * steps[j] + 1e-4 * values[:, j], 0.02 * values[:, j])
        earliest, beyond = np.searchsorted(running[:, j], [target - slack, target + slack], "right")
        for ends in np.minimum([earliest, beyond - 1], len(values) - 1):
            rows = np.flatnonzero(ends > np.arange(len(values)) + 1)
            found.append(np.column_stack([rows, ends[rows]]))
    rows, ends = np.unique(np.concatenate(found), axis=0).T
    runs = np.column_stack([rows + 1, ends])
    chances = (ends - rows) * _chances(values, values[rows], running[ends] - running[rows], runs)
    return [(chances[i], rows[i], ends[i]) for i in np.flatnonzero(chances < 0.05)]


def _subtotals(values: np.ndarray) -> np.ndarray:
    """The positions of rows that sum the run after them: each beyond doubt, or between them the table."""
    if len(values) > _SAMPLE_ROWS and not len(_subtotals(values[:_SAMPLE_ROWS])):
        return np.empty(0, int)  # A long table is searched only if its start has any.
    covered = np.zeros(len(values), bool)
    groups = {}
    for chance, row, end in sorted(_runs(values)):
        if not covered[row : end + 1].any():
            covered[row : end + 1] = True
            groups[row] = chance
    # A group of one row is a repeated row.
    twins = (values[:-1] == values[1:]).all(axis=1) & values[1:].any(axis=1) & ~covered[:-1] & ~covered[1:]
    is_tiled = len(groups) > 1 and covered.sum() + 2 * twins.sum() > 0.75 * len(values)
    if is_tiled and math.prod(groups.values()) < 3e-4:
        return np.array([*groups, *np.flatnonzero(twins)])
    return np.array([row for row, chance in groups.items() if chance * len(values) < 2e-4], int)


def _sums(values: np.ndarray) -> np.ndarray:
    """A mask of the rows that are sums: of all others, or of a run beside them, at any depth."""
    gaps = np.isnan(values[:_SAMPLE_ROWS]).sum(axis=0)
    if values.shape[1] > _SAMPLE_COLUMNS:
        values = values[:, np.argsort(gaps, kind="stable")[:_SAMPLE_COLUMNS]]
    if np.isnan(total := values.sum(axis=0)).any():
        values = np.nan_to_num(values)
        total = values.sum(axis=0)
    left = np.arange(len(values))
    found = np.zeros(len(values), bool)
    while len(values) > 2:
        found_here = [_grand_total(values, total), _total_with_rates(values, total)]
        for search in (_subtotals, functools.partial(_leading_groups, total=total)):
            found_here += [search(values), len(values) - 1 - search(values[::-1])]
        if not len(rows := max(found_here, key=len)):
            break
        found[left[rows]] = True
        values, left = np.delete(values, rows, axis=0), np.delete(left, rows)
        total = values.sum(axis=0)
    return found


def _means(values: np.ndarray) -> np.ndarray:
    """A mask of the first or last row, if it is the mean of the others in every column, beyond chance.

    In a short table, the mean may be weighted by any one column.
    """
    values = values[:, :_SAMPLE_COLUMNS]
    found = np.zeros(len(values), bool)
    ends = values[[0, -1]]
    if len(values) < 5 or values.shape[1] < 2 or not np.isfinite(means := values.mean(axis=0)[None]).all():
        return found
    spread = values[:_SAMPLE_ROWS].std(axis=0)
    steps = np.maximum(_resolution(np.vstack([ends, values[:_SAMPLE_ROWS]])), 1e-3 * spread)
    if len(values) <= _SAMPLE_ROWS:
        weighted = values.T @ values / values.sum(axis=0)[:, None]
        np.fill_diagonal(weighted, means)
        means = np.vstack([means, weighted[(values > 0).all(axis=0)]])
    agree = (np.abs(ends[:, None] - means) <= steps / 2).all(axis=2).any(axis=1)
    found[[0, -1]] = agree & ends.any(axis=1) & (np.minimum(1, steps / spread).prod() < 1e-3)
    return found


def _weights(values: np.ndarray, labels: pl.Series) -> np.ndarray:
    """A mask of the rows that could hold the columns' weights, by their label, sum and place."""
    found = labels.str.contains(_WEIGHT).to_numpy(writable=True)
    for i in {0, len(values) - 1, *np.flatnonzero(found)[:10].tolist()}:
        row = values[i]
        is_end = i in (0, len(values) - 1)
        if found[i]:  # It could also be a weight in kilograms, in a table with a row for each trait.
            is_whole = np.isclose(row.sum(), [1, 100], rtol=0.02).any()
            found[i] = row.min() >= 0 and (is_whole or (is_end and row.max() <= 10))
        elif len(row) > 2 and row.min() > 0 and np.isclose(row.sum(), 1):
            found[i] = (values.sum(axis=1) < 10).sum() == 1
    return found & (found.sum() < 10)


def _are_confirmed(values: np.ndarray, suspects: np.ndarray, sums: np.ndarray) -> bool:
    """Whether the `suspects` are `sums`, or the total or mean of the other rows, or add up to that total."""

    def agree(rows: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (np.abs(rows - expected) < 1e-3 * np.abs(expected)).mean(axis=-1) > 0.3

    rows = values[suspects]
    total = np.nansum(values[~suspects], axis=0)
    whole = agree(rows, total) | agree(rows, total / (~suspects).sum())
    return bool(np.all(whole | sums[suspects]) or agree(np.nansum(rows[~whole], axis=0), total))


def without_totals(rows: Rows, choice: str | None, notes: Notes) -> Rows:
    """`rows` without those that sum up others. Unless label and values both say so, the user must."""
    if choice == "keep" or len(rows.values) < 3:
        return rows
    named = np.zeros(len(rows.values), bool) if rows.labels is None else _named(rows.labels)
    with np.errstate(all="ignore"):
        weights = np.zeros_like(named) if rows.labels is None else _weights(rows.values, rows.labels)
        sums = _sums(np.where(weights[:, None], 0, rows.values) if weights.any() else rows.values)
        suspects = named | sums | weights
        if rows.labels is not None:  # Without labels, such a row is more likely the centre of a design.
            suspects |= _means(rows.values)
        if not suspects.any():
            if choice == "drop":
                notes.add("No row was found to be a total (--drop-rows leaves out any row).")
            return rows
        certain = np.array_equal(suspects, named) and _are_confirmed(rows.values, suspects, sums)
    found = listed(map(rows.name, np.flatnonzero(suspects).tolist()), 60)
    kind = say("weights or a total" if weights.any() else "a total or an average")
    if choice is None and not certain:
        template = (
            "Row {rows} may be {kind}. Pass --totals drop or --totals keep, or choose with --drop-rows."
        )
        raise DataError(template, rows=found, kind=kind)
    notes.add("Left out, as {kind} (--totals keep keeps it): row {rows}.", rows=found, kind=kind)
    labels = pl.Series() if rows.labels is None else rows.labels.filter(suspects)
    which = names(dict.fromkeys(filter(None, labels))) or say("{count:,} row(s)", count=suspects.sum())
    notes.for_client.append(say("Left out, as {kind}: {rows}.", kind=kind, rows=which))
    return rows[~suspects]
