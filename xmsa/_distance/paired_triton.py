"""Squared distances between listed pairs of rows, which are never gathered into memory."""

import triton
import triton.language as tl

from .._arrays.indexing import empty
from .._arrays.types import Array
from .._runtime.triton_launch import launch

_ENTRIES = 512  # In a block of pairs by columns.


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


def paired_squares(x: Array, offsets: Array, i: Array, j: Array) -> Array:
    count, p = i.shape[0], x.shape[1]
    out, columns = empty((count,), x), 4 if p <= 8 else 32
    pairs = _ENTRIES // columns
    launch(_squares, triton.cdiv(count, pairs), out, x, offsets, i, j, count, p, PAIRS=pairs, COLUMNS=columns)
    return out
