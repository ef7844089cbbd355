"""Finding, without measuring all pairs, the rows so close to another that their rounding would show."""

import math

import numpy as np

from .._arrays.indexing import positions, put, spans, take, where_true
from .._arrays.linalg import matmul
from .._arrays.namespace import namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_items
from .measures import Measure, Summand
from .pairwise import Targets

#: A grid has this many axes, and its cells are this many times as wide as the radius of the search.
_AXES, _CELL = 8, 32
#: So few rows are compared pair by pair.
_FEW = 128


def _may_have_neighbour(x: Array, rows: Array, radius: float, rng: "np.random.Generator") -> Array:
    """A mask of the `rows` of `x` that share a cell of a random grid, or lie near a cell's wall.

    Projection lengthens no distance, so two rows within `radius` of each other are both among these.
    """
    xp, axes = namespace(x), rng.normal(size=(_AXES, x.shape[1]))
    axes = from_host(axes / np.linalg.norm(axes, axis=1, keepdims=True), x, x.dtype)
    offsets = from_host(rng.random((_AXES, 1)), x, x.dtype)
    multipliers = from_host(rng.integers(2**40, size=(_AXES, 1)), x)

    def locate(piece: slice) -> tuple[Array, Array]:
        block = take(x, piece if rows.shape[0] == x.shape[0] else rows[piece])
        place = matmul(axes, block.T) / (_CELL * radius) + offsets
        cell = xp.round(place)
        near_wall = xp.max(xp.abs(place - cell), axis=0) >= 0.5 - 1 / _CELL
        return xp.sum(xp.astype(cell, xp.int64) * multipliers, axis=0), near_wall

    pieces = spans(rows.shape[0], tile_items(x) // max(x.shape[1], 8 * _AXES))
    hashes, suspect = map(xp.concat, zip(*parallel_map(locate, pieces, x), strict=True))
    order = xp.argsort(hashes, stable=False)
    hashes = hashes[order]
    shared = where_true(hashes[1:] == hashes[:-1])
    put(suspect, order[xp.concat([shared, shared + 1])], True)
    return suspect


def crowded_rows(x: Array, error: float, first: Array | None) -> Array:
    """The rows of `x` whose distance to some other an `error` would spoil, and perhaps a few more.

    The other rows' distances keep twelve digits in float64. Rows with the same `first` copy count as one.
    """
    xp, rows = namespace(x), positions(x.shape[0], x)
    radius = error * (2.0**16 if x.dtype == xp.float32 else 2.0**40)
    if not radius < float(xp.finfo(x.dtype).max) ** 0.25:  # Squares could overflow.
        return rows
    if first is not None:
        rows = where_true(first == rows)
    rng, before = np.random.default_rng(0), math.inf
    while _FEW < rows.shape[0] < 0.9 * before:
        before = rows.shape[0]
        rows = rows[where_true(_may_have_neighbour(x, rows, radius, rng))]
    if 0 < rows.shape[0] <= _FEW:
        few = take(x, rows)
        squares = Targets(Measure(Summand.SQUARE), few).tile(few)
        rows = rows[where_true(xp.count_nonzero(squares <= radius**2, axis=1) > 1)]
    if first is None:
        return rows
    crowded = xp.zeros_like(first, dtype=xp.bool)
    put(crowded, rows, True)
    return where_true(crowded[first])
