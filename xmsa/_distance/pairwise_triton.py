"""Distances from differences, which stay in registers until they are finished."""

import triton
import triton.language as tl

from .._arrays.core import from_host
from .._arrays.floats import item_size
from .._arrays.indexing import empty
from .._arrays.types import Array
from .._runtime.triton_launch import launch, panels
from .measures import Measure, Summand

WIDTH = 512  # Targets in a panel: four for each thread, which measures them against every row of a block.
_ENTRIES = 512  # In a block of listed pairs by columns.

_SQUARE, _LARGEST, _POWER, _CANBERRA, _BRAY_CURTIS, _UNEQUAL, _JACCARD, _CAPPED = (
    tl.constexpr(int(Summand[name]))
    for name in ("SQUARE", "LARGEST", "POWER", "CANBERRA", "BRAY_CURTIS", "UNEQUAL", "JACCARD", "CAPPED")
)


@triton.jit
def _ratio(part, whole):
    whole = tl.where(whole == 0, 1.0, whole)
    return tl.div_rn(part, whole) if part.dtype == tl.float32 else part / whole


@triton.jit
def _power(base, exponent):
    return tl.exp2(exponent * tl.log2(base))


@triton.jit
def fold_terms(
    x, y, weights, p, largest, power, TERM: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """The sum (or the largest) of the terms between two panels, and the sum that divides it, if any."""
    x, y = x + tl.arange(0, ROWS)[:, None], y + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), x.dtype.element_ty)
    whole = tl.zeros((ROWS, COLUMNS), x.dtype.element_ty)
    for k in range(p):
        a, b = tl.load(x + k * ROWS), tl.load(y + k * COLUMNS)
        term = (a - b) * (a - b) if TERM == _SQUARE else tl.abs(a - b)
        if TERM == _POWER:
            term = _power(_ratio(term, largest), power)
        elif TERM == _CANBERRA:
            term = _ratio(term, tl.abs(a) + tl.abs(b))
        elif TERM == _UNEQUAL:
            term = (a != b).to(total.dtype)
        elif TERM == _CAPPED:
            term = tl.minimum(term, 1.0)
        weight = 1.0 if weights is None else tl.load(weights + k)
        total = tl.maximum(total, term) if TERM == _LARGEST else total + weight * term
        if TERM == _BRAY_CURTIS:
            whole += weight * tl.abs(a + b)
        elif TERM == _JACCARD:
            whole += weight * tl.maximum(a, b)
    return total, whole


@triton.jit(
    do_not_specialize=["n", "p", "first", "stop", "slope"], do_not_specialize_on_alignment=["out", "starts"]
)
def _fill(
    out, starts, x, y, weights, numbers, n, p, first, stop, slope,
    TERM: tl.constexpr, ROOT: tl.constexpr, DIVIDED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    blocks = tl.cdiv(n, ROWS)
    block, panel = tl.program_id(0) % blocks, tl.program_id(0) // blocks + first // COLUMNS
    if (panel + 1) * COLUMNS > first + slope * block * ROWS:
        x, y = x + block.to(tl.int64) * p * ROWS, y + panel.to(tl.int64) * p * COLUMNS
        if TERM == _POWER:
            largest, _ = fold_terms(x, y, None, p, None, None, _LARGEST, ROWS, COLUMNS)
            power = tl.load(numbers)
            total, _ = fold_terms(x, y, weights, p, largest, power, TERM, ROWS, COLUMNS)
            total = largest * _power(total, 1 / power)
        else:
            total, whole = fold_terms(x, y, weights, p, None, None, TERM, ROWS, COLUMNS)
            if TERM == _BRAY_CURTIS or TERM == _JACCARD:
                total = _ratio(total, whole)
        if ROOT:
            total = tl.sqrt_rn(total) if total.dtype == tl.float32 else tl.sqrt(total)
        if DIVIDED:
            total = _ratio(total, tl.load(numbers + 1))
        i, j = block * ROWS + tl.arange(0, ROWS)[:, None], panel * COLUMNS + tl.arange(0, COLUMNS)[None, :]
        wanted = (i < n) & (j >= first + slope * i) & (j < stop)
        tl.store(out + tl.load(starts + i, mask=i < n, other=0) + j, total, mask=wanted)


def suits(measure: Measure, y: Array) -> bool:
    """A panel is mostly padding for a few very long rows, and long squares are faster as matrix products."""
    if measure.has_suffix or measure.counts:
        return False
    return y.shape[1] <= (2048 // item_size(y) if measure.summand == Summand.SQUARE else 2**14)


class Panels:
    """The fused form of `Targets`."""

    def __init__(self, measure: Measure, y: Array) -> None:
        self.measure, self.panels = measure, panels(y, WIDTH)
        # Triton would round a Python float to float32.
        self.numbers = from_host([measure.power, measure.divisor], y, y.dtype)
        simple = measure.summand in (Summand.SQUARE, Summand.ABSOLUTE, Summand.LARGEST, Summand.UNEQUAL)
        self.rows = (128 if simple else 32) // item_size(y)  # As many as a thread's registers hold.

    def fill(self, out: Array, starts: Array, x: Array, columns: slice, slope: int = 0) -> None:
        """Set item ``starts[i] + j`` of `out`, for each j in `columns` but the first ``slope * i``."""
        measure, (n, p) = self.measure, x.shape
        programs = triton.cdiv(n, self.rows) * (triton.cdiv(columns.stop, WIDTH) - columns.start // WIDTH)
        arrays = out, starts, panels(x, self.rows), self.panels, measure.weights, self.numbers
        sizes = n, p, columns.start, columns.stop, slope
        kind = {"TERM": int(measure.summand), "ROOT": measure.root, "DIVIDED": measure.divisor != 1}
        launch(_fill, programs, *arrays, *sizes, **kind, ROWS=self.rows, COLUMNS=WIDTH)


@triton.jit(do_not_specialize=["count", "p"], do_not_specialize_on_alignment=["i", "j"])
def _squares(out, x, offsets, i, j, count, p, PAIRS: tl.constexpr, COLUMNS: tl.constexpr):
    pair = tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS)
    a = tl.load(i + pair, mask=pair < count, other=0).to(tl.int64)[:, None] * p
    b = tl.load(j + pair, mask=pair < count, other=0).to(tl.int64)[:, None] * p
    total = tl.zeros((PAIRS, COLUMNS), x.dtype.element_ty)
    for start in range(0, p, COLUMNS):
        k = start + tl.arange(0, COLUMNS)[None, :]
        gap = tl.load(x + a + k, mask=k < p, other=0) - tl.load(x + b + k, mask=k < p, other=0)
        if offsets is not None:
            gap += tl.load(offsets + a + k, mask=k < p, other=0) - tl.load(
                offsets + b + k, mask=k < p, other=0
            )
        total += gap * gap
    tl.store(out + pair, tl.sum(total, axis=1), mask=pair < count)


def paired_squares(x: Array, offsets: Array | None, i: Array, j: Array) -> Array:
    """Squared distances between listed pairs of rows, which are never gathered into memory."""
    count, p = i.shape[0], x.shape[1]
    out = empty((count,), x)
    columns = 4 if p <= 8 else 32
    pairs = _ENTRIES // columns
    launch(_squares, triton.cdiv(count, pairs), out, x, offsets, i, j, count, p, PAIRS=pairs, COLUMNS=columns)
    return out
