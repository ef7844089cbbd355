"""Which cells are numbers, as people write them, and which say that a value is missing."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

_MISSING = (
    r"(?i)^([-.…:?/·_ ]*|: ?[a-z@]{1,4}|n[./]?a\.?|nan|<na>|null|none|\[[a-z]\]|\((na|[dsx])\)"
    r"|#(n/a|div/0!|value!|ref!|num!|name\?|null!))$"
)
#: What may stand between thousands, for each decimal mark. With none in sight, a comma could be either.
GROUPING = {".": "[, '’]", ",": "[. '’]", None: "[ '’]"}

# Full-width forms, the digits of other scripts, typeset dashes and spaces, and marks that print nothing.
_ASCII = {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_ASCII |= {c: str(unicodedata.decimal(c)) for c in map(chr, range(0x660, 0x1100)) if c.isdecimal()}
_ASCII |= dict.fromkeys("−–—‐‑‒", "-") | dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ")
_ASCII |= dict.fromkeys("\u200b\u200e\u200f\u202a\u202c\ufeff", "") | {"￥": "¥"}
_ASCII |= {"\u066b": ".", "\u066c": "'"}  # The Arabic marks for decimals and thousands.
_RAISED = dict(zip("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", strict=True))

MONEY = r"[A-Z]{0,3}[$£¥฿₠-₿]|EUR|USD|GBP|CHF|CNY|RMB|JPY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč|元|円"
#: The minus signs of Japanese tables, and the margin of error in 12 ± 3.
TRIANGLE, MARGIN = "^[△▲]", r" ?(±|\+/-) ?[0-9.,]*[0-9]"
_FLAG = r"(?!bn)[b-finprsuz]{1,3}|[EPR]"
_FOOTNOTE = re.compile(
    rf"( ?[*†‡①-⑳]+|(?<![^\W\d]) ?[¹²³⁰-⁹⁽⁾ᵃ-ᶻ]+| ?\(({_FLAG}|[A-Z])\)| ?\[([Nn]ote )?\w{{1,3}}\]"
    rf"| \d\)| ({_FLAG}))$"
)
_FORMAT = re.compile(
    rf"'?(?P<a>[-+( ]*)(?P<before>{MONEY})?(?P<b>[-+( ]*)0(?P<c>[-) ]*)"
    rf"((?P<after>{MONEY}|[%‰]|[千万亿]+元?)|(?P<letters>([^\W\d]|[°℃㎡/]){{1,8}}))?(?P<d>[-) ]*)"
)
_SIGNS = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}


class Format(NamedTuple):
    """What surrounds the digits of a number. One with `letters`, such as 12 kg or 3b, could be a name."""

    sign: float | None = None
    unit: str = ""
    letters: str = ""
    flagged: bool = False
    bracketed: bool = False

    @classmethod
    def of(cls, pattern: str) -> "Format":
        """The format of `pattern`, which has 0 for the digits, as in ``($0)``. Text has no sign."""
        pattern, footnotes = _FOOTNOTE.subn("", pattern)
        # Excel keeps ="12" as text. That is a mark too, since codes are often written so.
        pattern, formulas = re.subn('^="(.*)"$', r"\1", pattern)
        if not (found := _FORMAT.fullmatch(pattern)):
            return cls()
        part = found.groupdict("")
        signs = "".join(part[name] for name in "abcd").replace(" ", "")
        letters = part["letters"]
        if signs not in _SIGNS or (letters and "-" in part["c"] + part["d"]):
            return cls()
        is_flag = bool(re.fullmatch(_FLAG, letters))
        unit = part["before"] + part["after"] + ("" if is_flag else letters)
        return cls(_SIGNS[signs], unit, letters, is_flag or footnotes + formulas > 0, signs == "()")


def in_ascii(cells: pl.Series) -> pl.Series:
    is_ascii = cells.str.len_bytes().sum() == cells.str.len_chars().sum()
    return (cells if is_ascii else cells.str.replace_many(_ASCII)).fill_null("").str.strip_chars()


def are_missing(cells: pl.Series, codes: Sequence[str] = ()) -> np.ndarray:
    """A mask of the cells with one of the usual marks of a gap, or one of the user's `codes`."""
    return (in_ascii(cells).str.contains(_MISSING) | cells.is_in(list(codes))).to_numpy()


def _in_usual_notation(cells: pl.Series) -> pl.Series:
    """`cells` with 0 for ``$ -``, 12,00 for ``12,--``, -12 for ``△12``, 2e3 for ``2×10³``, and no margins."""
    if not cells.str.contains("-($|[^0-9])|[/△▲±^¹²³⁰-⁹]").any():
        return cells  # One search is quicker than all of those below.
    cells = cells.str.replace(f"^(({MONEY}) *-+|-+ *({MONEY}))$", "0")
    cells = cells.str.replace("([0-9][.,])--?($|[^-0-9])", "${1}00${2}")
    cells = cells.str.replace(TRIANGLE, "-").str.replace(MARGIN, "")
    # A raised digit after 10 is a power, and no footnote.
    cells = cells.str.replace("(^|[×x*·] ?)10([⁻¹²³⁰⁴-⁹])", "${1}10^${2}")
    if (powers := cells.str.contains("10^", literal=True)).any():
        lowered = cells.str.replace_many(_RAISED).str.replace(r" ?[×x*·] ?10\^([-+]?[0-9])", "e${1}")
        cells = lowered.zip_with(powers, cells)
    return cells


def parse(cells: pl.Series, decimal: str | None) -> pl.DataFrame:
    """For each cell, its `value` (NaN for no number) and the fields of its `Format`."""
    mark = decimal or "."
    group = GROUPING[decimal]
    indian = "[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}|" if decimal == "." else ""
    whole = f"[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|{indian}[0-9]+"
    digits = f"(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    cells = in_ascii(cells)
    # Most cells are plain, and are spared the slow expressions.
    plain = cells.str.contains(f"^-?[0-9]+([{mark}][0-9]+)?$")
    others = _in_usual_notation(cells.zip_with(~plain, pl.Series([None], dtype=pl.String)))
    bare = cells.zip_with(plain, others.str.extract(digits, 0).str.replace_all(f"[^-+0-9eE{mark}]", ""))
    size = bare.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    patterns = others.str.replace(digits, "0").fill_null("0").alias("pattern")
    known = patterns.unique()
    known = known.filter(known.str.contains(r"^[^0-9]{0,20}0[^0-9]{0,20}([0-9]+[)\]])?$"))
    formats = pl.DataFrame(list(map(Format.of, known)), Format.__annotations__, orient="row").with_columns(
        known
    )
    found = patterns.to_frame().join(formats, "pattern", "left", maintain_order="left")
    value = pl.col("sign") * size
    return found.select(
        pl.when(value.is_finite()).then(value).otherwise(np.nan).alias("value"),
        pl.col("unit", "letters").fill_null(""),
        pl.col("flagged", "bracketed").fill_null(False),
    )


def as_numbers(cells: pl.Series, decimal: str | None, letters: bool = False) -> np.ndarray:
    """The value of each cell, or NaN for no number. One such as 12 kg counts only with `letters`."""
    found = parse(cells, decimal)
    return found["value"].to_numpy() if letters else np.where(found["letters"] == "", found["value"], np.nan)


def are_years(values: np.ndarray) -> np.ndarray:
    return (values >= 1800) & (values <= 2200) & (values == np.round(values))


def missing_codes(given: Sequence[str], decimal: str | None) -> dict[str, float]:
    """The values of ``--na``, with commas or not, and the number that each is (NaN for none)."""
    if not given:
        return {}
    numbers = as_numbers(pl.Series(given, dtype=pl.String), decimal)
    parts = [text.split(",") if np.isnan(numbers[i]) else [text] for i, text in enumerate(given)]
    codes = pl.Series([code.strip() for part in parts for code in part], dtype=pl.String)
    either = np.where(np.isnan(read := as_numbers(codes, decimal)), as_numbers(codes, "."), read)
    return dict(zip(codes, either.tolist(), strict=True))
