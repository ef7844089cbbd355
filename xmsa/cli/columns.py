"""Which columns are analysed, which one labels the rows, and which are left out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .layout import Layout
from .messages import listed, names, quoted, say
from .settings import Reading

_CODE = re.compile(
    r"(?i:(^|[\W_])(id|code|zip|zipcode|fips|postcode))$|[a-z](ID|Id)$|(编号|序号|代码|编码|学号|工号|邮编)$"
)
_INDEX = re.compile(r"(?i)|#|no\.?|nr\.?|index|row|rownames|obs|year|年份|年度|unnamed: 0|__index_level_0__")


@dataclass(frozen=True)
class Roles:
    """Positions in the file. The `spare` columns have no name and seem to hold nothing."""

    names: list[str]
    analysed: list[int]
    label: int | None
    target: int | None
    spare: list[int]


def positions(keys: Iterable[str], known: Sequence[str], option: str) -> list[int]:
    """The columns that `keys` mean: names, numbers from 1 and ranges such as 2-5, or lists of those."""
    found: list[int] = []
    for key in (
        part.strip() for text in keys for part in ([text] if text in known else re.split("[,，]", text))
    ):
        span = re.fullmatch(r"#?([0-9]+)(?:(-)([0-9]*))?", key)
        low, high = (int(span[1]), int((span[3] or len(known)) if span[2] else span[1])) if span else (0, 0)
        numbered = 1 <= low <= high <= len(known)
        if key in known and numbered and (low, high) != (known.index(key) + 1,) * 2:
            raise ValueError(
                f"{option} {key} could be the name of column {known.index(key) + 1} or a number. "
                f"Write '#{known.index(key) + 1}' or '#{key}'."
            )
        if key not in known and not numbered:
            raise ValueError(
                f"{option}: there is no column {key!r}. Choose among {listed(map(quoted, known), 30)}, "
                f"or numbers from 1 to {len(known)}."
            )
        found += [known.index(key)] if key in known else range(low - 1, high)
    return list(dict.fromkeys(found))


def _position(key: str | None, known: list[str], option: str) -> int | None:
    if key is None:
        return None
    if len(found := positions([key], known, option)) > 1:
        raise ValueError(f"{option} takes one column, but {key!r} means {len(found)}. Name one.")
    return found[0]


def _distinct(headings: list[str], notes: list[str]) -> list[str]:
    given, distinct = set(headings), dict[str, None]()
    for j, heading in enumerate(headings):
        name = heading or f"x{j + 1}"
        while name in distinct or (name != heading and name in given):
            name += f" ({j + 1})"
        distinct[name] = None
    if renamed := [
        name for name, heading in zip(distinct, headings, strict=True) if heading and name != heading
    ]:
        notes.append(say("Repeated column names got their column's number: {names}.", names=names(renamed)))
    return list(distinct)


def _codes(layout: Layout, first: int) -> list[int]:
    """The columns of whole numbers that name things: they have leading zeros, or a heading such as ID."""
    cells, values = layout.sample.cells, layout.sample.values
    whole = layout.sample.numeric & ~np.any(values % 1 > 0, axis=0)

    def is_code(j: int) -> bool:
        index = j == first and any(layout.headings) and len(set(cells[:, j])) == len(cells)
        return bool(
            _CODE.search(layout.headings[j])
            or (index and _INDEX.fullmatch(layout.headings[j]))
            or any(re.fullmatch("0[0-9]+", cell) for cell in cells[:, j])
        )

    return list(filter(is_code, np.flatnonzero(whole).tolist()))


def _table_columns(layout: Layout) -> np.ndarray:
    """A mask of the columns that have a name or cells, less those at the end that only a few rows reach."""
    filled, named = layout.sample.cells != "", np.array(list(map(bool, layout.headings)))
    used = named | filled.any(axis=0)
    is_triangle = len(set(filled.sum(axis=1).tolist())) == len(filled)
    if not is_triangle and len(usual := np.flatnonzero(named | (filled.mean(axis=0) >= 0.5))):
        used[usual[-1] + 1 :] = False
    return used


def assign_roles(layout: Layout, width: int, options: Reading, notes: list[str]) -> Roles:
    """The roles of a file's columns, of which there are `width` with those that `layout` has not seen."""
    sample, used = layout.sample, _table_columns(layout)
    filled = sample.cells != ""
    last = np.flatnonzero(used | filled.any(axis=0))[-1]
    known = _distinct(layout.headings[: last + 1], notes)
    label, target = _position(options.label, known, "--label"), _position(options.target, known, "--target")
    kept, dropped = positions(options.columns, known, "--columns"), positions(options.drop, known, "--drop")
    is_text = sample.textual
    if target is not None and (target == label or is_text[target]):
        raise ValueError(
            f"The target {quoted(known[target])} holds text or labels. Choose a column of numbers."
        )

    present = np.flatnonzero(used).tolist()
    codes = [j for j in _codes(layout, present[0]) if j not in kept and j != target]
    others = [j for j in present if (is_text[j] or j in codes) and j not in dropped]
    if label is None and others:
        label = max(
            others, key=lambda j: (len(set(sample.cells[:, j]) - {""}) / len(filled) > 0.9, is_text[j])
        )
        notes.append(say("Column {name} labels the rows (--label picks another).", name=quoted(known[label])))
    unused = {label, target, *dropped}
    wanted = [j for j in kept or present if j not in unused]
    if text := [known[j] for j in wanted if is_text[j]]:
        notes.append(say("Left out, as text: {names}.", names=names(text)))
    if coded := [known[j] for j in wanted if j in codes]:
        notes.append(
            say("Left out, as codes (--columns takes them as numbers): {names}.", names=names(coded))
        )
    if not (analysed := [j for j in wanted if not is_text[j] and j not in codes]):
        raise ValueError("No column of numbers is left to analyse. Check --columns, --drop and --separator.")

    leading = sample.values[:, analysed[0]]
    if not kept and len(leading) > 4 and np.all(np.diff(leading) == 1):
        message = "Column {name} counts the rows, but is analysed (--label {number} makes it their label)."
        notes.append(say(message, name=quoted(known[analysed[0]]), number=analysed[0] + 1))
    spare = [] if kept else sorted(set(range(width)) - {*present, *unused})
    return Roles(known, analysed if target is None else [*analysed, target], label, target, spare)
