"""Distances between rows, always from differences."""

import itertools
import math
from typing import Any

import numpy as np

from .._arrays.indexing import spans
from .._runtime import thresholds
from .._runtime.jit import borrowing, frozen, kernel
from .._runtime.simd import (
    REGISTER_BYTES,
    aligned_zeros,
    fma,
    full_register,
    full_strip,
    item_bytes,
    lanes,
    lanes_of,
    less,
    load_item,
    load_register,
    load_strip,
    maximum,
    minimum,
    sqrt,
    store,
    store_item,
    total,
    where_less,
)
from .._runtime.threads import parallel_map, thread_count
from .condensed import Layout
from .elementary_numba import log1p, power
from .measures import COMPARED, Measure, Summand, quotient_of_counts


def pack(y: np.ndarray) -> np.ndarray:
    """`y` as panels, ``[panel, variable, lane]``: a strip holds a variable of many rows, or padding zeros."""
    (n, p), width = y.shape, lanes(y.dtype)
    panels = aligned_zeros((-(-n // width), p, width), y.dtype)
    whole = n // width
    panels[:whole] = y[: whole * width].reshape(whole, width, p).transpose(0, 2, 1)
    if whole < len(panels):
        panels[whole, :, : n % width] = y[whole * width :].T
    return panels


@borrowing
def four_squares(x: Any, rows: Any, panels: Any, at: int, width: int, enough: float) -> Any:
    """The squared distances from four `rows` of `x` to the panel that starts `at` an offset.

    Four rows share each load, which keeps the arithmetic units busy. The sums may be left unfinished once
    none is below `enough`.
    """
    (i, j, k, m), p = rows, x.shape[1]
    a = b = c = d = full_strip(panels, 0)
    first, step = 0, 48 if enough < np.inf else p
    while first < p and (first == 0 or less(minimum(minimum(a, b), minimum(c, d)), enough)):
        for variable in range(first, min(first + step, p)):
            target = load_strip(panels, at + variable * width)
            gap = target - load_item(x, i * p + variable)
            a = fma(gap, gap, a)
            gap = target - load_item(x, j * p + variable)
            b = fma(gap, gap, b)
            gap = target - load_item(x, k * p + variable)
            c = fma(gap, gap, c)
            gap = target - load_item(x, m * p + variable)
            d = fma(gap, gap, d)
        first += step
    return a, b, c, d


@borrowing
def _ratio(part: Any, whole: Any) -> Any:
    return part / where_less(0.0, whole, whole, 1.0)


@borrowing
def _compared(row: Any, panels: Any, at: int, k: int, shares: Any) -> Any:
    """1 in the lanes whose target is compared with `row` on column `k`, and 0 in the others."""
    if shares is None:
        return full_strip(panels, 1)
    state = shares.size + k
    return where_less(COMPARED - row[state], load_strip(panels, at + state * lanes_of(panels)), 1.0, 0.0)


@borrowing
def _values(row: Any, panels: Any, at: int, k: int, shares: Any) -> Any:
    """Column `k` of the targets and of `row`; both are 0 where they are not compared."""
    target = load_strip(panels, at + k * lanes_of(panels))
    compared = _compared(row, panels, at, k, shares)
    return target * compared, compared * row[k]


@borrowing
def _gap(row: Any, panels: Any, at: int, k: int, shares: Any) -> Any:
    return abs(load_strip(panels, at + k * lanes_of(panels)) - row[k]) * _compared(row, panels, at, k, shares)


@borrowing
def _scaled_up(value: Any, row: Any, panels: Any, at: int, shares: Any) -> Any:
    if shares is None:
        return value
    found = whole = full_strip(panels, 0)
    for k in range(shares.size):
        found = fma(_compared(row, panels, at, k, shares), shares[k], found)
        whole += shares[k]
    return value * _ratio(whole, found)


_quotient_of_counts = borrowing(quotient_of_counts)


@borrowing
def _from_whole_counts(summand: int, row: Any, panels: Any, at: int) -> Any:
    """Without weights or gaps, the margins give the other three counts exactly."""
    both = in_target = full_strip(panels, 0)
    in_row = 0.0
    for k in range(row.size):
        target = load_strip(panels, at + k * lanes_of(panels))
        both = fma(target, row[k], both)
        in_target += target
        in_row += row[k]
    second = in_target - both
    part, whole = _quotient_of_counts(summand, both, in_row - both, second, (row.size - in_row) - second)
    return _ratio(part, whole)


@borrowing
def _from_counts(summand: int, row: Any, panels: Any, at: int, weights: Any, shares: Any) -> Any:
    both = first = second = neither = full_strip(panels, 0)
    for k in range(weights.size):
        compared = _compared(row, panels, at, k, shares)
        target, own = _values(row, panels, at, k, shares)
        true = own * weights[k]
        false = (compared - own) * weights[k]
        both = fma(target, true, both)
        first = fma(compared - target, true, first)
        second = fma(target, false, second)
        neither = fma(compared - target, false, neither)
    part, whole = _quotient_of_counts(summand, both, first, second, neither)
    return _ratio(part, whole)


@borrowing
def _divergence(row: Any, panels: Any, at: int) -> Any:
    p, width = row.size // 2, lanes_of(panels)
    value = full_strip(panels, 0)
    for k in range(p):
        target = load_strip(panels, at + k * width)
        gap = abs((target - row[k]) + (load_strip(panels, at + (p + k) * width) - row[p + k]))
        smaller = minimum(target, row[k])
        r = _ratio(gap, fma(smaller, 2.0, gap))
        value += fma(gap, log1p(r), smaller * log1p(r * r * (np.finfo(panels.dtype).eps - 1)))
    return value


@borrowing
def _minkowski(row: Any, panels: Any, at: int, weights: Any, exponent: float, shares: Any) -> Any:
    value = largest = full_strip(panels, 0)
    for k in range(weights.size):
        largest = maximum(_gap(row, panels, at, k, shares), largest)
    if exponent == np.inf:
        return largest
    repeats = int(exponent) if exponent <= 16 and exponent == int(exponent) else 0
    # A product is cheaper than a quotient, but a large power would magnify its rounding.
    inverse = _ratio(full_strip(panels, 1), maximum(largest, np.finfo(panels.dtype).tiny))
    for k in range(weights.size):
        gap = _gap(row, panels, at, k, shares)
        if repeats:
            raised = share = gap * inverse
            for _ in range(repeats - 1):
                raised *= share
        else:
            raised = power(_ratio(gap, largest), exponent)
        value = fma(raised, weights[k], value)
    return largest * power(_scaled_up(value, row, panels, at, shares), 1 / exponent)


@borrowing
def _strip(summand: int, row: Any, panels: Any, at: int, weights: Any, exponent: float, shares: Any) -> Any:
    """The unfinished distances from `row` to the targets of the panel that starts `at` an offset."""
    p = weights.size
    value = whole = full_strip(panels, 0)
    if summand == Summand.SQUARE.value:
        for k in range(p):
            gap = _gap(row, panels, at, k, shares)
            value = fma(gap * weights[k], gap, value)
    elif summand == Summand.ABSOLUTE.value:
        for k in range(p):
            value = fma(_gap(row, panels, at, k, shares), weights[k], value)
    elif summand == Summand.CAPPED.value:
        for k in range(p):
            value = fma(minimum(_gap(row, panels, at, k, shares), 1.0), weights[k], value)
    elif summand == Summand.UNEQUAL.value:
        for k in range(p):
            value += where_less(0.0, _gap(row, panels, at, k, shares), weights[k], 0.0)
    elif summand == Summand.CANBERRA.value:
        for k in range(p):
            target, own = _values(row, panels, at, k, shares)
            value = fma(_ratio(abs(target - own), abs(target) + abs(own)), weights[k], value)
    elif summand in (Summand.BRAY_CURTIS.value, Summand.JACCARD.value):
        for k in range(p):
            target, own = _values(row, panels, at, k, shares)
            value = fma(abs(target - own), weights[k], value)
            both = maximum(target, own) if summand == Summand.JACCARD.value else abs(target + own)
            whole = fma(both, weights[k], whole)
        return _ratio(value, whole)
    elif summand == Summand.DIVERGENCE.value:
        return _divergence(row, panels, at)
    elif summand >= Summand.DICE.value:
        return _from_counts(summand, row, panels, at, weights, shares)
    else:
        return _minkowski(row, panels, at, weights, exponent, shares)
    return _scaled_up(value, row, panels, at, shares)


@borrowing
def _emit(
    value: Any, out: Any, start: int, column: int, first: int, last: int, finish: Any, edge: Any
) -> None:
    """Write the part of a strip, whose first lane is `column`, that lies from `first` to before `last`."""
    root, divisor = finish
    if root:
        value = sqrt(value)
    if divisor != 1:
        value /= divisor
    if first <= column and column + edge.size <= last:
        store(out, start + column, value)
    else:
        store(edge, 0, value)
        for j in range(max(first, column), min(last, column + edge.size)):
            out[start + j] = edge[j - column]


@kernel
def _fill_squares(out: Any, starts: Any, x: Any, panels: Any, columns: Any, chunks: Any, finish: Any) -> None:
    (rows, p), width = x.shape, panels.shape[2]
    first, last, slope = columns
    begin, end, step = chunks
    edge = np.empty(width, out.dtype)
    for chunk in range(begin, end, step):
        for i in range(0, rows, 4):
            j, k, m = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
            for panel in range(max(chunk, (first + slope * i) // width), min(chunk + step, end)):
                a, b, c, d = four_squares(x, (i, j, k, m), panels, panel * p * width, width, np.inf)
                column = panel * width
                _emit(a, out, starts[i], column, first + slope * i, last, finish, edge)
                _emit(b, out, starts[j], column, first + slope * j, last, finish, edge)
                _emit(c, out, starts[k], column, first + slope * k, last, finish, edge)
                _emit(d, out, starts[m], column, first + slope * m, last, finish, edge)


@kernel
def _fill(
    out: Any, starts: Any, x: Any, panels: Any, columns: Any, chunks: Any, finish: Any, terms: Any
) -> None:
    (rows, p), width = x.shape, lanes_of(x)
    summand, weights, exponent, shares, whole_counts = terms
    first, last, slope = columns
    begin, end, step = chunks
    edge = np.empty(width, out.dtype)
    for chunk in range(begin, end, step):
        for i in range(rows):
            row = x[i]
            for panel in range(max(chunk, (first + slope * i) // width), min(chunk + step, end)):
                if whole_counts:
                    value = _from_whole_counts(summand, row, panels, panel * p * width)
                else:
                    value = _strip(summand, row, panels, panel * p * width, weights, exponent, shares)
                _emit(value, out, starts[i], panel * width, first + slope * i, last, finish, edge)


@borrowing
def _repack(y: Any, panels: Any) -> None:
    """Write `y` over the `panels` of a matrix of its shape, which so stay in the cache."""
    (n, p), width = y.shape, lanes_of(y)
    for i in range(n):
        at = i // width * p * width + i % width
        for k in range(p):
            store_item(panels, at + k * width, load_item(y, i * p + k))


@kernel
def _fill_squares_of_each(out: Any, starts: Any, x: Any, y: Any, panels: Any, *options: Any) -> None:
    for k in range(len(x)):
        _repack(y[k], panels)
        _fill_squares(out[k], starts, x[k], panels, *options)


@kernel
def _fill_each(out: Any, starts: Any, x: Any, y: Any, panels: Any, *options: Any) -> None:
    for k in range(len(x)):
        _repack(y[k], panels)
        _fill(out[k], starts, x[k], panels, *options)


class Panels:
    """The compiled form of `Targets`."""

    def __init__(self, measure: Measure, y: np.ndarray) -> None:
        self.panels = pack(y)
        self.step = max(1, thresholds.CACHED_TARGET_BYTES // (y.shape[1] * lanes(y.dtype) * y.itemsize))
        self.finish = measure.root, float(measure.divisor)
        slow = measure.summand in (Summand.POWER, Summand.DIVERGENCE)
        self.most_terms = thresholds.LONGEST_PAIRWISE // (8 if slow else 1)
        self.terms: tuple[Any, ...] = ()
        if not measure.plain:
            p = y.shape[1] // 2 if measure.has_suffix else y.shape[1]
            weights = np.ones(p, y.dtype) if measure.weights is None else np.asarray(measure.weights)
            exponent = np.inf if measure.summand == Summand.LARGEST else float(measure.power)
            shares = None if measure.shares is None else frozen(np.asarray(measure.shares))
            whole_counts = measure.counts and measure.weights is None and shares is None
            self.terms = ((int(measure.summand), frozen(weights), exponent, shares, whole_counts),)

    def fill(
        self, out: np.ndarray, starts: np.ndarray, x: np.ndarray, columns: slice, slope: int = 0
    ) -> None:
        """Set item ``starts[i] + j`` of `out`, for each j in `columns` but the first ``slope * i``."""
        flat, x = out.reshape(-1), frozen(x)
        _, p, width = self.panels.shape
        fill = _fill if self.terms else _fill_squares
        begin, end = columns.start // width, -(-columns.stop // width)
        height = min(len(x), max(4, self.most_terms // (p * width) // 4 * 4))

        def fill_piece(piece: tuple[slice, slice]) -> None:
            rows, panels = piece
            wanted = columns.start + slope * rows.start, columns.stop, slope
            chunks = begin + panels.start, begin + panels.stop, self.step
            fill(flat, starts[rows], x[rows], self.panels, wanted, chunks, self.finish, *self.terms)

        across = spans(end - begin, self.most_terms // (height * p * width))
        parallel_map(fill_piece, list(itertools.product(spans(len(x), height), across)), x)


def stacked_tables(measure: Measure, x: np.ndarray, y: np.ndarray, layout: Layout) -> np.ndarray:
    """The flat table of each matrix of `x` against the same one of `y`."""
    (count, n, p), m = x.shape, y.shape[1]
    out, starts = np.empty((count, layout.size), x.dtype), layout.offset(np.arange(n))
    slope = int(layout.condensed)

    def fill_piece(piece: slice) -> None:
        own = Panels(measure, y[piece.start])
        fill = _fill_each if own.terms else _fill_squares_of_each
        options = (slope, m, slope), (0, len(own.panels), own.step), own.finish, *own.terms
        fill(out[piece], starts, frozen(x[piece]), frozen(y[piece]), own.panels, *options)

    pieces = math.ceil(count * max(n, 16) * max(m, lanes(x.dtype)) * p / thresholds.STACKED_TERMS)
    if pieces > 1:  # So that the threads finish together.
        pieces += -pieces % thread_count()
    parallel_map(fill_piece, spans(count, math.ceil(count / pieces)), x)
    return out.reshape(-1)


@borrowing
def squared_gap(x: Any, offsets: Any, i: int, j: int) -> Any:
    """The squared distance between two rows of ``x + offsets``, where `offsets` may have no rows."""
    p, value = x.shape[1], 0.0
    width, wide = REGISTER_BYTES // item_bytes(x), lanes_of(x)
    strips, whole = p // wide * wide, p // width * width
    if strips:
        sums = full_strip(x, 0)
        for k in range(0, strips, wide):
            many = load_strip(x, i * p + k) - load_strip(x, j * p + k)
            if offsets.shape[0]:
                many += load_strip(offsets, i * p + k) - load_strip(offsets, j * p + k)
            sums = fma(many, many, sums)
        value += total(sums)
    squares = full_register(x, 0)
    for k in range(strips, whole, width):
        gaps = load_register(x, i * p + k) - load_register(x, j * p + k)
        if offsets.shape[0]:
            gaps += load_register(offsets, i * p + k) - load_register(offsets, j * p + k)
        squares = fma(gaps, gaps, squares)
    if strips < whole:
        value += total(squares)
    for k in range(whole, p):
        gap = load_item(x, i * p + k) - load_item(x, j * p + k)
        if offsets.shape[0]:
            gap += load_item(offsets, i * p + k) - load_item(offsets, j * p + k)
        value += gap * gap
    return value


@kernel
def _paired(out: Any, x: Any, offsets: Any, i: Any, j: Any) -> None:
    for k in range(out.size):
        out[k] = 0.0 if i[k] == j[k] else squared_gap(x, offsets, i[k], j[k])


def paired_squares(x: np.ndarray, offsets: Any, i: np.ndarray, j: np.ndarray) -> Any:
    out = np.empty(i.size, x.dtype)
    x, offsets, i, j = map(frozen, (x, x[:0] if offsets is None else offsets, i, j))
    pieces = spans(i.size, thresholds.LONGEST_PAIRED // (x.shape[1] + 16))
    parallel_map(lambda piece: _paired(out[piece], x, offsets, i[piece], j[piece]), pieces, x)
    return out
