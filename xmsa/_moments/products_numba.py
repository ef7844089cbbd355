"""The tuned form of `products.shifted_products`.

A few rows at a time are copied into *panels* of 128 bytes' width, whatever the layout of the input, and are
shifted there. Blocks of the upper triangle are then summed in registers, while the next rows are fetched.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.indexing import spans
from .._runtime import thresholds
from .._runtime.jit import frozen, inline, kernel
from .._runtime.simd import (
    REGISTER_BYTES,
    STRIP_BYTES,
    accumulate,
    aligned_zeros,
    fma,
    full_half,
    full_register,
    item_bytes,
    load_half,
    load_item,
    load_register,
    prefetch,
    store,
    transpose,
)
from .._runtime.threads import interruptible

_PANEL_BYTES = 128
#: Rows in a panel, and so the longest sum in the input's precision.
_DEPTH = 128


def _block_multiplier(load: Any, full: Any) -> Any:
    def multiply(panels: Any, a: int, b: int, count: int, out: Any, at: int, stride: int) -> None:
        """Add the products of eight columns at `a` with a vector of columns at `b` to `out`."""
        c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = full(panels, 0)
        width = _PANEL_BYTES // item_bytes(panels)
        for t in range(0, count * width, width):
            v = load(panels, b + t)
            c0 = fma(v, load_item(panels, a + t), c0)
            c1 = fma(v, load_item(panels, a + t + 1), c1)
            c2 = fma(v, load_item(panels, a + t + 2), c2)
            c3 = fma(v, load_item(panels, a + t + 3), c3)
            c4 = fma(v, load_item(panels, a + t + 4), c4)
            c5 = fma(v, load_item(panels, a + t + 5), c5)
            c6 = fma(v, load_item(panels, a + t + 6), c6)
            c7 = fma(v, load_item(panels, a + t + 7), c7)
        accumulate(out, at, c0)
        accumulate(out, at + stride, c1)
        accumulate(out, at + 2 * stride, c2)
        accumulate(out, at + 3 * stride, c3)
        accumulate(out, at + 4 * stride, c4)
        accumulate(out, at + 5 * stride, c5)
        accumulate(out, at + 6 * stride, c6)
        accumulate(out, at + 7 * stride, c7)

    return inline(multiply)


_multiply_wide = _block_multiplier(load_half, full_half)
_multiply_narrow = _block_multiplier(load_register, full_register)


@inline
def _place(panels: Any, column: int) -> int:
    """Where the first row of `column` is among the panels."""
    width = _PANEL_BYTES // item_bytes(panels)
    return column // width * width * (_DEPTH + 1) + column % width


@inline
def _copy_items(source: Any, first: int, start: int, count: int, column: int, panels: Any) -> None:
    """Copy rows `start` to `count` of the tile that begins at row `first`, to `column` onwards."""
    data, _, p, down, across = source
    width = _PANEL_BYTES // item_bytes(panels)
    for j in range(p):
        at = _place(panels, column + j)
        for t in range(start, count):
            panels[np.uint64(at + t * width)] = load_item(data, (first + t) * down + j * across)


@inline
def _copy_vectors(source: Any, first: int, count: int, panels: Any) -> int:
    """Copy as many rows as the layout lets us by whole registers, and return how many.

    The lanes past the last column get other values of the input, whose products are never read.
    """
    data, n, p, down, across = source
    lanes, width = REGISTER_BYTES // item_bytes(panels), _PANEL_BYTES // item_bytes(panels)
    if across == 1 and down > 0:
        count = min(count, n - first - (-p % lanes + down - 1) // down)
        for j in range(0, p, lanes):
            at = _place(panels, j)
            for t in range(count):
                store(panels, at + t * width, load_register(data, (first + t) * down + j))
        return max(count, 0)
    if down == 1:
        count -= count % lanes
        for j in range(0, p, lanes):
            at = _place(panels, j)
            for t in range(0, count, lanes):
                transpose(data, first + t + j * across, across, p - j, panels, at + t * width, width)
        return count
    return 0


@inline
def _shift(panels: Any, p: int, count: int, shift: Any, roots: Any, first: int, sums: Any) -> None:
    """Subtract `shift`, multiply by the roots of the weights if there are any, and add to the `sums`."""
    width = _PANEL_BYTES // item_bytes(panels)
    for j in range(0, p, REGISTER_BYTES // item_bytes(panels)):
        start, origin, total = _place(panels, j), load_register(shift, j), full_register(panels, 0)
        for t in range(count):
            d = load_register(panels, start + t * width) - origin
            if roots.size:
                root = load_item(roots, first + t)
                d = d * root
                total = fma(d, root, total)
            else:
                total = total + d
            store(panels, start + t * width, d)
        accumulate(sums, j, total)


@kernel
def _sum_products(x: Any, y: Any, shift: Any, roots: Any, panels: Any, sums: Any, products: Any) -> None:
    data, n, columns, down, across = x
    size = item_bytes(panels)
    lanes, wide, line = REGISTER_BYTES // size, STRIP_BYTES // 2 // size, 64 // size
    p, stride = columns + y[2], products.shape[1]
    blocks = 0
    for j in range(0, p, wide):
        blocks += (min(j + wide, p) + 7) // 8
    # The next tile is `runs` stretches of memory, `gap` apart. Each block asks for its share of their lines.
    runs, length, gap = _DEPTH, columns, down
    if down == 1:
        runs, length, gap = columns, _DEPTH, across
    elif down <= columns + line:
        runs, length = 1, _DEPTH * down
    share = (runs * ((length + line - 1) // line) + blocks - 1) // blocks

    for first in range(0, n, _DEPTH):
        count = min(_DEPTH, n - first)
        _copy_items(x, first, _copy_vectors(x, first, count, panels), count, 0, panels)
        _copy_items(y, first, 0, count, columns, panels)
        _shift(panels, p, count, shift, roots, first, sums)
        run = along = 0
        for j in range(0, p, wide):
            stop = min(j + wide, p)
            for i in range(0, stop, 8):
                for _ in range(share):
                    if run < runs:
                        prefetch(data, (first + _DEPTH) * down + run * gap + along)
                        along += line
                        if along >= length:
                            run, along = run + 1, 0
                start = max(j, i - i % lanes)
                a, at = _place(panels, i), i * stride
                if stop - start > lanes:
                    _multiply_wide(panels, a, _place(panels, j), count, products, at + j, stride)
                else:
                    _multiply_narrow(panels, a, _place(panels, start), count, products, at + start, stride)


def _source(block: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, int, int, int, int]:
    """A matrix of any layout as its first item, shape and strides, so that one compiled kernel serves all."""
    block = np.require(block, dtype, ["A"])
    down, across = (stride // block.itemsize for stride in block.strides)
    return frozen(block[0, :1]), block.shape[0], block.shape[1], down, across


def row_tiles(blocks: Sequence[np.ndarray], shift: np.ndarray) -> list[slice]:
    """The rows of each call of the kernel: fewer if they must first be converted."""
    n, p = blocks[0].shape[0], shift.shape[0]
    ready = blocks[0].dtype == shift.dtype and blocks[0].flags.aligned
    least, most = thresholds.GRAM_KERNEL_ENTRIES if ready else thresholds.GRAM_KERNEL_CONVERTED_ENTRIES
    return spans(n, max(1, max(least // p, min(n // 16, most // p)) // _DEPTH) * _DEPTH)


def sum_products(
    blocks: Sequence[np.ndarray], shift: np.ndarray, weights: np.ndarray | None, tiles: Sequence[slice]
) -> tuple[np.ndarray, np.ndarray]:
    """`shifted_products` over the rows in `tiles`."""
    p, dtype, width = shift.shape[0], shift.dtype, _PANEL_BYTES // shift.itemsize
    padded = -(-p // width) * width
    origin = np.zeros(padded, dtype)
    origin[:p] = shift
    panels = aligned_zeros((padded * (_DEPTH + 1),), dtype)
    # The spare columns keep the rows of a block from sharing one set of the cache.
    sums, products = np.zeros(padded), aligned_zeros((padded, padded + 8), np.float64)
    for rows in interruptible(tiles):
        x = _source(blocks[0][rows], dtype)
        y = _source(blocks[1][rows], dtype) if len(blocks) > 1 else (x[0], 0, 0, 0, 0)
        roots = np.empty(0, dtype) if weights is None else np.sqrt(weights[rows]).astype(dtype, copy=False)
        _sum_products(x, y, origin, roots, panels, sums, products)
    _mirror(products, p)
    return sums[:p], products[:p, :p]


@kernel
def _mirror(products: Any, p: int) -> None:
    for start in range(0, p, 8):
        for i in range(start, p):
            for j in range(start, min(start + 8, i)):
                products[i, j] = products[j, i]
