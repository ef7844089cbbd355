"""The distances between listed pairs of rows."""

from typing import Any

from .._arrays.indexing import spans, take
from .._arrays.types import Array
from .._runtime.kernels import load_numba, load_triton
from .._runtime.tiles import tile_size
from .blocks import map_pieces
from .measures import Measure


def paired(
    measure: Measure, x: Array, i: Array, j: Array, work: Any = None, offsets: Array | None = None
) -> Array:
    """The distances between rows `i` and `j` of ``x + offsets``, a sum that is never rounded."""
    if measure.plain and (kernels := load_numba(__name__, x) or load_triton(__name__, x)):
        return measure.finish(kernels.paired_squares(x, offsets, i, j))

    def distances(piece: slice) -> Array:
        a, b = take(x, i[piece]), take(x, j[piece])
        if offsets is not None:
            a, b = a - b, take(offsets, j[piece]) - take(offsets, i[piece])
        return measure(a.T, b.T)

    return map_pieces(distances, spans(i.shape[0], tile_size(x, arrays=8) // x.shape[1]) or [slice(0, 0)], x)
