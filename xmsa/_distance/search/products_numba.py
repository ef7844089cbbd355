"""Products of points rounded to int16, of which a CPU makes twice as many at a time as of float32."""

from typing import Any

import numpy as np

from ..._arrays.indexing import spans
from ..._runtime.jit import borrowing, kernel
from ..._runtime.simd import (
    MULTIPLIES_PAIRS,
    add_pair_products,
    aligned_zeros,
    fma,
    full_strip,
    lanes,
    lanes_of,
    less,
    load_item,
    load_strip,
    lowest_bit,
    maximum,
    store,
    to_float,
    without_lowest_bit,
)
from ..._runtime.threads import parallel_map

BEATS_BLAS = MULTIPLIES_PAIRS
WIDTH = lanes(np.int32)
# What is known of each point, in the rows of a `traits` array.
TERM, DIVISOR, LIMIT, GROUP = range(4)


@borrowing
def _emit(dots: Any, i: int, at: int, mine: Any, theirs: Any, frame: Any, out: Any, count: int) -> int:
    """The bounds from row `i` to the panel `at` a column: all of them in a tile, or those below a limit."""
    factor, first, last, dense = frame
    rows, columns, values = out
    size = theirs.shape[1]
    bounds = fma(to_float(dots), factor, load_strip(theirs, TERM * size + at) + mine[TERM, i])
    bounds /= load_strip(theirs, DIVISOR * size + at) + mine[DIVISOR, i]
    if dense:
        store(values, i * (last - first) + at - first, bounds)
        return count
    hits = less(bounds, maximum(load_strip(theirs, LIMIT * size + at), mine[LIMIT, i]))
    start = count
    if hits:
        store(values, start, bounds)
    while hits:
        lane = lowest_bit(hits)
        hits = without_lowest_bit(hits)
        if first <= at + lane < last and theirs[GROUP, at + lane] != mine[GROUP, i]:
            rows[count], columns[count], values[count] = i, at + lane, values[start + lane]
            count += 1
    return count


@kernel
def _bounds(x: Any, panels: Any, mine: Any, theirs: Any, frame: Any, out: Any) -> int:
    height, pairs = x.shape
    width = lanes_of(panels)
    _, first, last, _ = frame
    count = 0
    for at in range(first // width * width, last, width):
        for i in range(0, height, 4):
            a = b = c = d = full_strip(panels, 0)
            for k in range(pairs):
                targets = load_strip(panels, at * pairs + k * width)
                a = add_pair_products(targets, load_item(x, i * pairs + k), a)
                b = add_pair_products(targets, load_item(x, (i + 1) * pairs + k), b)
                c = add_pair_products(targets, load_item(x, (i + 2) * pairs + k), c)
                d = add_pair_products(targets, load_item(x, (i + 3) * pairs + k), d)
            for row, dots in enumerate((a, b, c, d)):
                if i + row < mine.shape[1]:
                    count = _emit(dots, i + row, at, mine, theirs, frame, out, count)
    return count


def _padded(slots: np.ndarray, multiple: int) -> np.ndarray:
    return np.append(slots, np.full(-len(slots) % multiple, slots[-1]))


class WholeTargets:
    """`FloatTargets`, for `whole` points in steps of `unit`. An int32 holds two of their columns."""

    def __init__(
        self, whole: np.ndarray, unit: float, slots: np.ndarray, traits: Any, tile_size: int
    ) -> None:
        self.points = whole.view(np.int32)
        self.factor = np.float32(-2 * unit**2)
        self.traits = traits
        self.slots = slots = _padded(slots, WIDTH)
        self.theirs = self._traits_of(slots)
        pairs = self.points.shape[1]
        self.panels = aligned_zeros((len(slots) // WIDTH, pairs, WIDTH), np.int32)

        def pack(piece: slice) -> None:
            self.panels[piece] = self.points.take(slots.reshape(-1, WIDTH)[piece], 0).transpose(0, 2, 1)

        parallel_map(pack, spans(len(self.panels), tile_size // 4 // (WIDTH * pairs)), whole)

    def _traits_of(self, slots: np.ndarray) -> np.ndarray:
        term, divisor, group = (trait[slots] for trait in self.traits)
        return np.array([term, divisor, term, group], np.float32)

    def _run(self, rows: np.ndarray, mine: Any, columns: slice, out: Any, *, dense: bool) -> int:
        x = self.points.take(_padded(rows, 4), 0)
        return _bounds(
            x, self.panels, mine, self.theirs, (self.factor, columns.start, columns.stop, dense), out
        )

    def bounds(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        whole = slice(columns.start // WIDTH * WIDTH, -(-columns.stop // WIDTH) * WIDTH)
        tile = np.empty((len(rows), whole.stop - whole.start), np.float32)
        unused = np.empty(0, np.int32)
        self._run(rows, self._traits_of(rows), whole, (unused, unused, tile.ravel()), dense=True)
        return tile[:, columns.start - whole.start : columns.stop - whole.start]

    def set_limits(self, limit: np.ndarray) -> None:
        self.theirs[LIMIT, : len(limit)] = limit

    def below(self, rows: np.ndarray, limit: np.ndarray, columns: slice) -> tuple[Any, Any, Any]:
        mine = self._traits_of(rows)
        mine[LIMIT] = limit
        size = len(rows) * (columns.stop - columns.start) + WIDTH
        i, j, values = out = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
        count = self._run(rows, mine, columns, out, dense=False)
        return i[:count], j[:count].astype(np.int64), values[:count]
