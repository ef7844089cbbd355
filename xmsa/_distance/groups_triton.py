"""Reducing a tile of distances by group, with one atomic update for each column and run of rows."""

import triton
import triton.language as tl

from .._arrays.types import Array
from .._runtime.triton_launch import launch
from .groups import Grouping

_ROWS, _COLUMNS = 64, 512


@triton.jit(
    do_not_specialize=["n", "m", "width"],
    do_not_specialize_on_alignment=[
        "out",
        "tile",
        "row_group",
        "row_weight",
        "column_group",
        "column_weight",
    ],
)
def _reduce(
    out, tile, row_group, row_weight, column_group, column_weight, n, m, width,
    MAXIMUM: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    strips = tl.cdiv(m, COLUMNS)
    first = (tl.program_id(0) // strips).to(tl.int64) * ROWS
    stop, j = tl.minimum(first + ROWS, n), tl.program_id(0) % strips * COLUMNS + tl.arange(0, COLUMNS)
    columns, weights = tl.load(column_group + j, mask=j < m), tl.load(column_weight + j, mask=j < m)
    folded = tl.zeros((COLUMNS,), tile.dtype.element_ty)
    for i in range(first, stop):
        row = tl.load(tile + i * m + j, mask=j < m) * tl.load(row_weight + i)
        folded = tl.maximum(folded, row) if MAXIMUM else folded + row
        group = tl.load(row_group + i)
        if group != tl.load(row_group + i + 1, mask=i + 1 < stop, other=-1):
            if MAXIMUM:
                tl.atomic_max(out + group * width + columns, folded * weights, mask=j < m, sem="relaxed")
            else:
                tl.atomic_add(out + group * width + columns, folded * weights, mask=j < m, sem="relaxed")
            folded = tl.zeros_like(folded)


def reduce_groups(out: Array, tile: Array, rows: Grouping, columns: Grouping, maximum: bool) -> None:
    n, m = tile.shape
    programs = triton.cdiv(n, _ROWS) * triton.cdiv(m, _COLUMNS)
    arguments = out, tile, *rows, *columns, n, m, out.shape[1]
    launch(_reduce, programs, *arguments, MAXIMUM=maximum, ROWS=_ROWS, COLUMNS=_COLUMNS)
