"""Which cells are numbers, as people write them, and which say that a value is missing."""

import numpy as np
import polars as pl

from .messages import quoted

_MISSING = [
    *(
        "",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "<na>",
        "null",
        "none",
        "-",
        "--",
        "–",
        "—",
        "——",
        ".",
        "..",
        "...",
        "…",
    ),
    *("?", "/", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
]
CURRENCY = "$€£¥￥"
#: What may stand between thousands, for each decimal mark. With none in sight, a comma could be either.
GROUPING = {mark: f"[{other} '’\u00a0\u202f]" for mark, other in ((".", ","), (",", "."), (None, ""))}


def are_missing(cells: pl.Series) -> np.ndarray:
    return cells.fill_null("").str.strip_chars().str.to_lowercase().is_in(_MISSING).to_numpy()


def as_numbers(cells: pl.Series, decimal: str | None) -> np.ndarray:
    """The value of each cell without its thousands separators and its % or currency sign, or else NaN."""
    mark = decimal or "."
    whole = f"([1-9][0-9]{{0,2}}({GROUPING[decimal]}[0-9]{{3}})+|[0-9]+)"
    digits = f"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    pattern = rf"^\s*([-+]?([{CURRENCY}]\s?)?|[{CURRENCY}]-){digits}\s?[%％{CURRENCY}]?\s*$"
    cells = cells.str.replace("−", "-", literal=True)
    bare = cells.str.replace_all(f"[^-+0-9eE{mark}]", "").str.replace(",", ".", literal=True)
    values = bare.cast(pl.Float64, strict=False).to_numpy()
    return np.where(
        cells.str.contains(pattern).fill_null(False).to_numpy() & np.isfinite(values), values, np.nan
    )


def decimal_mark(cells: pl.Series, separator: str | None) -> str | None:
    """The mark that some cells call for and none rules out; None if the cells read the same with both."""
    point, comma = as_numbers(cells, "."), as_numbers(cells, ",")
    points, commas = (
        cells.filter(np.isnan(comma) > np.isnan(point)),
        cells.filter(np.isnan(point) > np.isnan(comma)),
    )
    remedy = "--decimal point or --decimal comma"
    if len(points) and len(commas):
        raise ValueError(
            f"Both {quoted(points[0])} and {quoted(commas[0])} occur as numbers. Write all with the same "
            f"decimal mark, or pass {remedy}."
        )
    if len(points) or len(commas) or separator == ",":
        return "," if len(commas) else "."
    either = cells.filter(np.abs(point - comma) > 0)
    if len(doubtful := either if separator == ";" else either.filter(either.str.contains(","))):
        raise ValueError(
            f"In {quoted(doubtful[0])}, the mark could set off decimals or thousands. Pass {remedy}."
        )
    return None
