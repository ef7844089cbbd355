"""Which columns are analysed, which one labels the rows, and which are left out."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._messages import listed
from ..messages import DataError, Notes, names, quoted
from .cells import are_years
from .formulas import variables
from .grid import Grid
from .layout import Layout
from .settings import Reading

_CODE = re.compile(
    r"(?i:(^|[\W_])(id|code|zip|zipcode|fips|postcode))( \(\w+\))?$"
    r"|[a-z](ID|Id)$|(编号|序号|代码|编码|学号|工号|邮编)$"
)
_INDEX = re.compile(r"(?i)|#|no\.?|nr\.?|index|row|rownames|obs|year|年份|年度|unnamed: 0|__index_level_0__")
_YEAR = re.compile(
    r"(?i)((fiscal|calendar|reference|survey|report)[ _]?)?(year|yr|fy|time|period|time.period|date"
    r"|jahr|année|annee|año|ano|anno|jaar|год|(统计|会计)?(年份?|年度)|时间|日期)"
)
_PART_OF_YEAR = re.compile(r"(?i)quarter|qtr|month|week|day|季度|月份?|日")
# Text that is mostly a number: 1200.5E, ▼3.1 or 12.5 (3.1), and 1:20.
_FIGURE = re.compile(r"[^\w#(]{0,2}\d+(?:[.,]\d{3})*(?:[.,]\d+)? ?(?:[A-Z]{1,2}|\([\d.,]+%?\))?")
_TIME = re.compile(r"(\d+)(:[0-5]\d){1,2}([.,]\d+)?")
_DURATION = re.compile(r"(?i)duration|elapsed|\b(pace|lap|length|runtime)\b|时长|用时|耗时")


@dataclass(frozen=True)
class Roles:
    """Positions in the file. The `spare` columns have no name and seem to hold nothing.

    `required` has the names of those that the user asked for one by one. All `text` could be categories,
    and `categories` were asked for. The `keys` group the rows, and go by the fields of a `Dataset`.
    """

    names: list[str]
    analysed: list[int]
    label: int | None
    target: int | None
    spare: list[int]
    required: frozenset[str]
    text: list[int]
    categories: list[int]
    periods: list[int]
    keys: dict[str, int]
    is_label_given: bool
    uses_categories: bool


def split_lists(keys: Iterable[str], known: Collection[str]) -> list[str]:
    """`keys`, cut at their commas unless they are `known` as they stand."""
    return [part.strip() for text in keys for part in ([text] if text in known else re.split("[,，]", text))]


def _named_range(key: str, known: Sequence[str]) -> range | None:
    """The columns from one name to another, as in ``a-d`` or ``a:d``, if `key` can be cut in just one way."""
    cuts = [(key[: m.start()].strip(), key[m.end() :].strip()) for m in re.finditer("[-:：]", key)]
    ends = [sorted(map(known.index, cut)) for cut in cuts if set(cut) <= set(known)]
    return range(ends[0][0], ends[0][1] + 1) if len(ends) == 1 and key not in known else None


def positions(keys: Iterable[str], known: Sequence[str], option: str) -> list[int]:
    """The columns that `keys` mean: names, numbers from 1, ranges such as 2-5 or a-d, or lists of those."""
    found: list[int] = []
    for key in split_lists(keys, known):
        span = re.fullmatch(r"#?([0-9]+)(?:(-)([0-9]*))?", key)
        low, high = (int(span[1]), int((span[3] or len(known)) if span[2] else span[1])) if span else (0, 0)
        numbered = 1 <= low <= high <= len(known)
        if not numbered and (between := _named_range(key, known)):
            found += between
            continue
        if key in known and numbered and (low, high) != (known.index(key) + 1,) * 2:
            template = "{option} {key} could be the name of column {j} or a number. Write '#{j}' or '#{key}'."
            raise DataError(template, option=option, key=key, j=known.index(key) + 1)
        if key not in known and not numbered:
            template = "{option}: there is no column {key!r}. Choose among {names}, or numbers from 1 to {p}."
            raise DataError(
                template, option=option, key=key, names=listed(map(quoted, known), 30), p=len(known)
            )
        found += [known.index(key)] if key in known else range(low - 1, high)
    return list(dict.fromkeys(found))


def _position(key: str | None, known: list[str], option: str) -> int | None:
    if key is None:
        return None
    if len(found := positions([key], known, option)) > 1:
        template = "{option} takes one column, but {key!r} means {count}. Name one."
        raise DataError(template, option=option, key=key, count=len(found))
    return found[0]


def _distinct(headings: list[str], notes: Notes) -> list[str]:
    given = set(headings)
    distinct: dict[str, None] = {}
    for j, heading in enumerate(headings):
        name = heading or f"x{j + 1}"
        while name in distinct or (name != heading and name in given):
            name += f" ({j + 1})"
        distinct[name] = None
    renamed = [name for name, heading in zip(distinct, headings, strict=True) if heading not in ("", name)]
    notes.about("Repeated column names got their column's number: {names}.", renamed)
    return list(distinct)


def _codes(layout: Layout, first: int) -> list[int]:
    """The columns of whole numbers that name things: such as 007, or 1班, 2班, or under a heading ID."""
    sample, headings = layout.sample, layout.headings
    years = [j for j, heading in enumerate(headings) if _YEAR.fullmatch(heading)]

    def is_code(j: int) -> bool:
        cells = sample.cells[:, j]
        sizes = np.unique(np.abs(sample.values[sample.numbers[:, j], j]))
        if _CODE.search(headings[j]) or any(re.fullmatch('(=")?0[0-9]+"?', cell) for cell in cells):
            return True
        counting = np.array_equal(sizes, np.arange(1, len(sizes) + 1))
        if sample.marked[sample.numbers[:, j], j].all():
            return j == first or counting
        if j != first or not any(headings):
            return False
        is_unit_of_panel = counting and any(_are_crossed(sample.cells[:, [j, year]]) for year in years)
        return is_unit_of_panel or bool(_INDEX.fullmatch(headings[j]) and len(set(cells)) == len(cells))

    return list(filter(is_code, np.flatnonzero(sample.whole).tolist()))


def _are_distinct(cells: np.ndarray) -> bool:
    """Whether the rows of `cells` are nearly all filled and different."""
    return len({tuple(row) for row in cells if any(row)}) > 0.9 * len(cells)


def _are_crossed(cells: np.ndarray) -> bool:
    """Whether two columns hold nearly every pairing of their values, once each."""
    counts = [len(set(column)) for column in cells.T]
    return min(counts) > 1 and counts[0] * counts[1] <= 1.25 * len(cells) and _are_distinct(cells)


def _periods(layout: Layout, present: list[int], keys: list[int], trend: bool) -> list[int]:
    """The columns that say when a row was observed, in a table whose `keys` say what was.

    Such a year tells apart the rows of a panel. One that only stands among the keys may be a `trend`.
    """
    sample, headings = layout.sample, layout.headings
    whole = np.flatnonzero(sample.whole).tolist()
    parts = [j for j in whole if _PART_OF_YEAR.fullmatch(headings[j])]
    first_measured = next((j for j in present if sample.numeric[j] and j not in (*keys, *parts)), None)

    def is_period(j: int) -> bool:
        found = sample.values[sample.numbers[:, j], j]
        if not _YEAR.fullmatch(headings[j]):
            return all(are_years(found)) and any(_are_crossed(sample.cells[:, [j, key]]) for key in keys)
        # Quarters, months and days are written as 20211, 202103 and 20210331. A row of totals has none.
        if not any(are_years(found // 10**digits).mean() > 0.8 for digits in (0, 1, 2, 4)):
            return False
        if (j == first_measured and not trend) or sample.marked[:, j].any():
            return True
        if keys and not _are_distinct(sample.cells[:, keys]):
            return _are_distinct(sample.cells[:, [*keys, *parts, j]])
        return any(_are_crossed(sample.cells[:, [j, other]]) for other in whole)

    years = [j for j in whole if j not in keys and is_period(j)]
    return years + parts if years else []


def _waves(sample: Grid, keys: list[int], measured: list[int]) -> list[int]:
    """The `measured` columns that go through the same values, in order, for each repeated label."""
    if not keys or _are_distinct(sample.cells[:, keys]):
        return []
    units = np.unique(list(map("\t".join, sample.cells[:, keys])), return_inverse=True)[1]
    order = np.argsort(units, kind="stable")
    within = np.diff(units[order]) == 0

    def is_wave(j: int) -> bool:
        steps = np.diff(sample.values[order, j])[within]
        in_order = np.all(steps > 0) or np.all(steps < 0)
        # In a few rows an indicator can do that by chance, so the column must also come first.
        is_clear = j == measured[0] or len(steps) > 7
        return bool(in_order and is_clear) and _are_crossed(np.column_stack([units, sample.values[:, j]]))

    waves = [j for j in measured if sample.whole[j] and is_wave(j)]
    return waves if len(waves) < len(measured) else []


def _are_durations(cells: list[str], heading: str) -> bool:
    """Whether `cells` such as 1:20 are lengths of time, and neither a clock's readings nor ratios."""
    if not all(map(_TIME.fullmatch, cells)):
        return False
    times = [tuple(map(int, re.findall(r"\d+", cell))) for cell in cells]
    varied = times not in (sorted(times), sorted(times)[::-1]) and 2 * len(set(times)) > len(times)
    return bool(_DURATION.search(heading)) or (varied and not 5 <= max(times)[0] <= 24)


def _check_text(layout: Layout, j: int, name: str, notes: Notes) -> None:
    """Refuse a column of text that holds measurements, and note one that might."""
    sample, heading = layout.sample, layout.headings[j]
    cells = sample.cells[sample.words[:, j], j].tolist()
    figures = list(filter(_FIGURE.fullmatch, cells))
    times = list(filter(_TIME.fullmatch, cells))
    if _CODE.search(heading) or len(figures) + len(times) < 0.8 * len(cells):
        return
    # Seats and serial numbers are written as 12A too, but have no sign or decimals.
    measures = any(re.search(r"^\W|\d[.,]\d|\(", cell) for cell in figures)
    is_like_code = j == 0 or (len(set(map(len, cells))) == 1 and not sample.numeric[:j].any())
    flagged = not is_like_code and any(re.fullmatch(r"[1-9]\d{3,6} ?[A-Z]", cell) for cell in figures)
    if measures or flagged or _are_durations(cells, heading):
        template = (
            "Column {name} seems to hold numbers, but with a flag, a mark or a colon that cannot be read, as "
            "in {cell}. Write plain numbers, or pass --drop or --label for it."
        )
        raise DataError(template, name=quoted(name), cell=quoted(cells[0]))
    if j:
        template = "Column {name} has figures such as {cell}, but is text (plain numbers would be analysed)."
        notes.add(template, name=quoted(name), cell=quoted(cells[0]))


def _table_columns(layout: Layout) -> np.ndarray:
    """A mask of the columns that have a name or cells, less those at the end that only a few rows reach."""
    filled = layout.sample.cells != ""
    named = np.array(list(map(bool, layout.headings)))
    used = named | filled.any(axis=0)
    is_triangle = len(set(filled.sum(axis=1).tolist())) == len(filled)
    if not is_triangle and len(usual := np.flatnonzero(named | (filled.mean(axis=0) >= 0.5))):
        used[usual[-1] + 1 :] = False
    return used


def _asked(options: Reading, known: list[str]) -> tuple[int | None, list[int], list[int], list[int]]:
    """The target, the columns to keep and to drop, and those that a formula names."""
    kept, dropped = positions(options.columns, known, "--columns"), positions(options.drop, known, "--drop")
    if options.formula is None:
        return _position(options.target, known, "--target"), kept, dropped, []
    found = variables(options.formula, known)
    named = list(map(known.index, found.named))
    if lost := names(known[j] for j in named if j in dropped):
        raise DataError("--formula needs {names}. Leave it out of --drop.", names=lost)
    if options.formula_only:
        dropped += map(known.index, found.excluded)
        kept = kept if found.has_dot else named
    return known.index(found.response), kept, dropped, named


def _without_waves(
    analysed: list[int], waves: list[int], known: list[str], has_target: bool, notes: Notes
) -> list[int]:
    # In a regression, or with one other column, such a time or dose is what the rest is compared with.
    if has_target or len(analysed) - len(waves) < 2:
        template = (
            "Analysed, although the same for every label, like periods (--drop leaves them out): {names}."
        )
    else:
        template = "Left out, as periods, the same for every label (--columns takes them): {names}."
        analysed = [j for j in analysed if j not in waves]
    notes.about(template, (known[j] for j in waves), client=True)
    return analysed


def assign_roles(layout: Layout, width: int, options: Reading, notes: Notes) -> Roles:
    """The roles of a file's columns, of which there are `width` with those that `layout` has not seen."""
    sample = layout.sample
    used = _table_columns(layout)
    last = np.flatnonzero(used | (sample.cells != "").any(axis=0))[-1]
    known = _distinct(layout.headings[: last + 1], notes)
    label = _position(options.label, known, "--label")
    target, kept, dropped, named = _asked(options, known)
    categories = positions(options.categories, known, "--categories")
    found = {
        "group": _position(options.group, known, "--group"),
        "by": _position(options.by, known, "--by"),
        "error_groups": _position(options.cluster_by, known, "--cluster-by"),
    }
    grouping = {field: j for field, j in found.items() if j is not None}
    is_text = sample.textual
    is_text[categories] = True
    if target is not None and (target == label or is_text[target]):
        template = "The target {name} holds text or labels. Choose a column of numbers."
        raise DataError(template, name=quoted(known[target]))
    # A column that groups the rows is analysed only if it is asked for by name as well.
    singly = (positions([key], known, "--columns") for key in split_lists(options.columns, known))
    required = {found[0] for found in singly if len(found) == 1} | {*named}
    apart = {*grouping.values()} - required - {*categories, target}

    present = np.flatnonzero(used).tolist()
    codes = _codes(layout, present[0])
    keys = [j for j in present if is_text[j] or j in codes or j == label]
    periods = _periods(layout, present, keys, trend=target is not None)
    codes, dates = ([j for j in found if j not in (*kept, *named, target)] for found in (codes, periods))
    for j in sorted({*(kept or present)} - {label, *dropped, *categories, *apart}):
        if is_text[j]:
            _check_text(layout, j, known[j], notes)
    others = [j for j in present if (is_text[j] or j in codes or j in dates) and j not in dropped]
    candidates = [j for j in others if j not in (*categories, *named, grouping.get("by"))]
    if label is None and candidates:
        label = max(
            candidates,
            key=lambda j: (
                _are_distinct(sample.cells[:, [j]]),
                j in kept,
                is_text[j],
                j in codes,
                bool(periods) and len(set(sample.cells[:, j])),
            ),
        )
    # Columns of flags, which have no heading, were not meant.
    asked = [j for j in kept if is_text[j] and (layout.headings[j] or not any(layout.headings))]
    is_name = label is not None and (options.label or _are_distinct(sample.cells[:, [label, *dates]]))
    asked = [j for j in asked if j not in (*dropped, *apart) and not (j == label and is_name)]
    uses_categories = options.mixed or target is not None
    if (useless := names(known[j] for j in asked if j not in categories)) and not uses_categories:
        raise DataError(
            "--columns has {names}, which holds text. Only a regression and --metric gower take categories: "
            "pass it to --label, or leave it out.",
            names=useless,
        )
    categories = [*categories, *asked, *(j for j in named if is_text[j])]
    is_only_predictor = target is not None and {*present} - {*dropped, *apart} == {label, target}
    if label is not None and is_only_predictor and is_text[label] and not is_name:
        categories.append(label)
    label = None if label in categories else label
    wanted = [j for j in dict.fromkeys([*(kept or present), *named]) if j not in (target, *dropped, *apart)]
    text = [j for j in dict.fromkeys([*wanted, *categories]) if is_text[j] and j not in dropped]
    wanted = [j for j in wanted if j != label or j in named]
    template = "Left out, as codes (--columns takes them as numbers): {names}."
    notes.about(template, (known[j] for j in wanted if j in codes), client=True)
    template = "Left out, as dates (--columns takes them as numbers): {names}."
    notes.about(template, (known[j] for j in wanted if j in dates), client=True)
    analysed = [j for j in wanted if j not in others and not is_text[j]]
    if not analysed and (target is None or not set(text) - {label}):
        raise DataError("No column of numbers is left to analyse. Check --columns, --drop and --separator.")

    if analysed and not kept:
        if waves := _waves(sample, sorted({*keys, *dates, *apart} - set(dropped)), analysed):
            analysed = _without_waves(analysed, waves, known, target is not None, notes)
            periods += waves
        leading = sample.values[:, analysed[0]]
        if len(leading) > 4 and np.all(np.diff(leading) == 1):
            template = (
                "Column {name} counts the rows, but is analysed (--label {number} makes it their label)."
            )
            notes.add(template, name=quoted(known[analysed[0]]), number=analysed[0] + 1)
    spare = [] if kept else sorted(set(range(width)) - {*present, label, target, *dropped})
    if target is not None:
        analysed.append(target)
        required.add(target)
    return Roles(
        known,
        analysed,
        label,
        target,
        spare,
        required=frozenset(known[j] for j in required),
        text=text,
        categories=categories,
        periods=list(dict.fromkeys([*periods, *([grouping["by"]] if "by" in grouping else [])])),
        keys=grouping,
        is_label_given=options.label is not None,
        uses_categories=uses_categories,
    )
