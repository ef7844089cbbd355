"""The first rows of a file as numbers, words and gaps, and the decimal mark that they call for."""

import functools
import itertools
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..messages import DataError, quoted
from .cells import are_missing, as_numbers, in_ascii, missing_codes, parse
from .formats import RawTable
from .settings import Reading

_JOINED = re.compile(r"[-+]?[\d.,]*\d([ \t;|]+[-+]?[\d.,]*\d)+")
_BOUND = re.compile(r"[<>≤≥]=? ?[\d.,]+")
_ANSWERS = r"^([1-9]|1[0-9])(,([1-9]|1[0-9]))+$"


@dataclass(frozen=True)
class Grid:
    """Some rows of a file: their `cells`, their `values` (NaN for no number) and a mask of `words`.

    The `marked` numbers have letters, a footnote or brackets.
    """

    cells: np.ndarray
    values: np.ndarray
    words: np.ndarray
    marked: np.ndarray

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @functools.cached_property
    def numeric(self) -> np.ndarray:
        """A mask of the columns that are mostly numbers, or whose words, such as <0.5, stand in for some."""
        numeric = self.numbers.sum(axis=0) >= np.maximum(1, self.words.sum(axis=0))
        for j in np.flatnonzero(self.numbers.any(axis=0) & ~numeric):
            numbers, words = (set(self.cells[mask[:, j], j]) for mask in (self.numbers, self.words))
            numeric[j] = len(numbers) > 2 * sum(not _BOUND.fullmatch(word) for word in words)
        return numeric

    @functools.cached_property
    def whole(self) -> np.ndarray:
        """A mask of the columns of whole numbers."""
        return self.numeric & ~np.any(self.values % 1 > 0, axis=0)

    @property
    def textual(self) -> np.ndarray:
        return self.words.any(axis=0) & ~self.numeric

    def __getitem__(self, rows: np.ndarray) -> "Grid":
        return Grid(self.cells[rows], self.values[rows], self.words[rows], self.marked[rows])


def _answers(cells: pl.Series, shape: tuple[int, int], separator: str | None) -> np.ndarray:
    """A mask of the cells such as 1,3 whose columns could hold the answers that people ticked."""
    if not cells.str.contains(",", literal=True).any():
        return np.zeros(len(cells), bool)
    lists, commas, singles = (
        cells.str.contains(pattern).to_numpy().reshape(shape)
        for pattern in (_ANSWERS, "^[^a-zA-Z]*[0-9],[0-9]", "^1?[0-9]$")
    )
    doubtful = np.zeros(shape, bool)
    for j in np.flatnonzero(lists.any(axis=0) & (lists == commas).all(axis=0)):
        texts = cells.gather(np.flatnonzero(lists[:, j]) * shape[1] + j)
        ticked = [list(map(int, text.split(","))) for text in texts]
        if separator in (",", None):  # Where a decimal comma is the exception.
            plausible = all(len(set(row)) == len(row) for row in ticked)
        else:
            ordered = all(row == sorted(set(row)) for row in ticked)
            plausible = ordered and any(singles[:, j]) and any(row[1:] != [5] for row in ticked)
        doubtful[:, j] = lists[:, j] & plausible
    return doubtful.ravel()


def require_decimals(cells: np.ndarray, name: str) -> None:
    """Refuse a column that looks far more like ticked answers than decimals, whatever the others hold."""
    lists = [cell for cell in cells if "," in cell]
    singles = [int(cell) for cell in cells if re.fullmatch("[1-9]", cell)]
    pairs = [(int(cell[0]), int(cell[2])) for cell in lists if re.fullmatch("[1-9],[1-9]", cell)]
    if not 3 <= len(pairs) == len(lists) <= 2 * len(singles):
        return
    if all(a < b <= max(singles) for a, b in pairs) and len({b for _, b in pairs}) > 1:
        template = (
            "In column {name}, {cell} could be a decimal or a list of answers. Pass --decimal comma, or "
            "--drop for the column."
        )
        raise DataError(template, name=quoted(name), cell=quoted(lists[0]))


def _is_evident(mark: str, cells: pl.Series) -> bool:
    """Whether some cell can only have this decimal mark, and none could have the other. A quick test."""
    other = "," if mark == "." else "."
    against = f"[0-9][{other}]|[{other}][0-9]|[{mark}][0-9]+[{mark} '’][0-9]"
    decimal = f"^-?[0-9]{{1,20}}[{mark}]([0-9]{{1,2}}|[0-9]{{4,}})$"
    return cells.str.contains(decimal).any() and not cells.str.contains(against).any()


def _decimal_mark(cells: pl.Series, shape: tuple[int, int], separator: str | None) -> str | None:
    """The mark that some cells call for and none rules out; None if the cells read the same with both."""
    for mark in ".,":
        if _is_evident(mark, cells):
            return mark
    for letters in (False, True):  # Cells such as 1.5 kg count only if no others decide.
        point, comma = as_numbers(cells, ".", letters), as_numbers(cells, ",", letters)
        points = cells.filter(np.isnan(comma) & ~np.isnan(point))
        commas = cells.filter(np.isnan(point) & ~np.isnan(comma))
        if len(points) and len(commas) and not letters:
            template = (
                "Both {point} and {comma} occur as numbers. Write all with the same decimal mark, or pass "
                "--decimal point or --decimal comma."
            )
            raise DataError(template, point=quoted(points[0]), comma=quoted(commas[0]))
        if len(points) or len(commas):
            return "," if len(commas) > len(points) else "."
    # In a column of 980 and 1.250, the point is more likely to set off thousands.
    dotted, whole = (np.where(same, point, 0).reshape(shape) for same in (point < comma, point == comma))
    uneven = (whole.max(axis=0) > np.maximum(99, dotted.max(axis=0))) & (whole.max(axis=0) < 1000)
    doubtful = (uneven & (dotted > 0)).ravel()
    if separator != ",":
        doubtful |= (np.abs(point - comma) > 0) & ((separator == ";") | cells.str.contains(",").to_numpy())
    if doubtful.any():
        template = (
            "In {cell}, the mark could set off decimals or thousands. Pass --decimal point or --decimal "
            "comma."
        )
        raise DataError(template, cell=quoted(cells.filter(doubtful)[0]))
    return "." if separator == "," else None


def _are_names(values: np.ndarray, letters: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """A mask of the numbers with letters that are names, such as 1st or 2023年, and not measurements.

    A column of measurements repeats its unit. Whole numbers with several different endings are names.
    """
    is_name = letters != ""
    for j in np.flatnonzero(is_name.sum(axis=0) > 1):
        endings, which, counts = np.unique(letters[:, j], return_inverse=True, return_counts=True)
        repeated = (counts > 1) & (endings != "")
        kept = ~np.isnan(values[:, j]) & (repeated[which] | ~is_name[:, j])
        if 2 * kept.sum() > filled[:, j].sum() and (repeated.sum() == 1 or np.any(values[kept, j] % 1)):
            is_name[kept, j] = False
    return is_name


def _require_split(grid: Grid) -> None:
    """Refuse a mistaken separator: cells with several numbers, with no row of names to confirm it."""
    joined = grid.words.copy()
    joined[grid.words] = [bool(_JOINED.fullmatch(cell)) for cell in grid.cells[grid.words]]
    used = (grid.numbers | joined).any(axis=0)
    if used.sum() > 1 and (grid.words & ~joined)[:, used].all(axis=1).any():
        return
    if joined[:, grid.numbers.any(axis=0)].any() or 5 * joined.sum() > (grid.cells != "").sum():
        template = "The cell {cell} seems to hold several numbers. Pass --separator."
        raise DataError(template, cell=quoted(grid.cells[joined][0]))


def read_grid(raw: RawTable, options: Reading) -> tuple[Grid, str | None]:
    """The first rows, and their decimal mark."""
    nothing = "No numbers were found in the first rows. Check the file, --separator and --skip-rows."
    shape = len(raw.head), max(map(len, raw.head), default=0)
    if not all(shape):
        raise DataError(nothing)
    padded = itertools.chain.from_iterable(row + [""] * (shape[1] - len(row)) for row in raw.head)
    cells = pl.Series(list(padded), dtype=pl.String).str.strip_chars()
    plain = in_ascii(cells)
    answers = _answers(plain, shape, raw.separator)
    evidence = plain.zip_with(pl.Series(~answers) & ~cells.is_in(options.na), pl.Series([""]))
    decimal = options.decimal or raw.decimal or _decimal_mark(evidence, shape, raw.separator)

    found = parse(cells, decimal)
    missing = are_missing(cells, list(missing_codes(options.na, decimal)))
    values = found["value"].to_numpy(writable=True)
    # As numbers they are asked about, and as text they would be lost.
    values[answers & np.isnan(values)] = 0.5
    letters = found["letters"].to_numpy().reshape(shape)
    values[_are_names(values.reshape(shape), letters, ~missing.reshape(shape)).ravel()] = np.nan
    marked = (found["flagged"] | found["bracketed"] | (found["letters"] != "")).to_numpy()
    arrays = cells.to_numpy(), values, np.isnan(values) & ~missing, marked
    grid = Grid(*(array.reshape(shape) for array in arrays))
    if raw.separator is not None and options.separator is None:
        _require_split(grid)
    if not grid.numbers.any():
        raise DataError(nothing)
    return grid, decimal
