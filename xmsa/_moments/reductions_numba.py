"""The tuned forms of the primitives in `columns`, for one tile.

A tile is seen as *lines* of contiguous memory along which the columns repeat with a short *period*: one line
for a row-major tile, and one for each column otherwise. One loop, as long as the period, then serves both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtime.jit import frozen, inline, kernel

_OPERATIONS = ("add", "subtract", "multiply", "divide", "flush")
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE = range(4)


class _Lines:
    def __init__(self, tile: np.ndarray, dtype: np.dtype, row_major: bool) -> None:
        (n, self.width), self.row_major = tile.shape, row_major
        self.values = frozen(self.of(tile.astype(dtype, copy=False)))
        period = self.width * min(n, -(-256 // self.width)) if row_major else min(n, 32 if n < 1024 else 256)
        self.shape = len(self.values), period

    def of(self, tile: np.ndarray) -> np.ndarray:
        return tile.reshape(1, -1) if self.row_major else tile.T

    def by_column(self, periods: np.ndarray) -> np.ndarray:
        """A view of one period of each line, with the columns along its second axis."""
        return periods.reshape(-1, self.width) if self.row_major else periods.T

    def spread(self, operands: Sequence[Any]) -> np.ndarray:
        """One period of each line, for each of some vectors over the columns."""
        periods = np.empty((len(operands), *self.shape), self.values.dtype)
        for period, operand in zip(periods, operands, strict=True):
            self.by_column(period)[...] = operand
        return periods


@kernel
def _sum_squares(lines: Any, shift: Any, sums: Any, squares: Any) -> None:
    period = shift.shape[1]
    for k in range(lines.shape[0]):
        for start in range(0, lines.shape[1], period):
            values = lines[k, start : start + period]
            for j in range(values.size):
                d = np.float64(values[j]) - np.float64(shift[k, j])
                sums[k, j] += d
                squares[k, j] += d * d


def shifted_squares(tile: np.ndarray, shift: np.ndarray, row_major: bool) -> list[np.ndarray]:
    lines = _Lines(tile, shift.dtype, row_major)
    totals = np.zeros((2, *lines.shape))
    _sum_squares(lines.values, *lines.spread([shift]), *totals)
    return [lines.by_column(total).sum(axis=0) for total in totals]


@kernel
def _widen_ends(lines: Any, low: Any, high: Any) -> None:
    period = low.shape[1]
    for k in range(lines.shape[0]):
        for start in range(0, lines.shape[1], period):
            values = lines[k, start : start + period]
            for j in range(values.size):
                value, least, most = values[j], low[k, j], high[k, j]
                low[k, j] = value if (value < least) | (value != value) else least
                high[k, j] = value if (value > most) | (value != value) else most


def extremes(tile: np.ndarray, dtype: np.dtype, row_major: bool) -> list[np.ndarray]:
    lines = _Lines(tile, dtype, row_major)
    low, high = lines.spread([np.inf, -np.inf])
    _widen_ends(lines.values, low, high)
    return [lines.by_column(low).min(axis=0), lines.by_column(high).max(axis=0)]


@inline
def _operate(code: int, values: Any, operand: Any) -> None:
    for j in range(values.size):  # The compiler moves the choice out of the loop.
        a, b = values[j], operand[j]
        if code == _ADD:
            values[j] = a + b
        elif code == _SUBTRACT:
            values[j] = a - b
        elif code == _MULTIPLY:
            values[j] = a * b
        elif code == _DIVIDE:
            values[j] = a / b
        else:
            values[j] = 0 if abs(a) < b else a


@kernel
def _take_steps(lines: Any, codes: Any, operands: Any, out: Any, sums: Any) -> None:
    period = operands.shape[2]
    for k in range(lines.shape[0]):
        for start in range(0, lines.shape[1], period):
            given, values = lines[k, start : start + period], out[k, start : start + period]
            for j in range(values.size):
                values[j] = given[j]
                sums[j] += given[j]
            for step in range(codes.size):
                _operate(codes[step], values, operands[step, k])


def columnwise(tile: np.ndarray, steps: Sequence[tuple[str, Any]], out: np.ndarray, row_major: bool) -> float:
    """Fill `out`, which is contiguous, and return the sum of `tile`."""
    lines = _Lines(tile, out.dtype, row_major)
    codes = np.array([_OPERATIONS.index(name) for name, _ in steps])
    sums = np.zeros(lines.shape[1], out.dtype)
    _take_steps(lines.values, codes, lines.spread([operand for _, operand in steps]), lines.of(out), sums)
    return sums.sum()
