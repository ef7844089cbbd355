"""The distances between listed pairs of rows."""

from .._arrays.indexing import spans, take
from .._arrays.types import Array
from .._runtime.kernels import load_numba, load_triton
from .measures import Measure
from .pairwise import _cube_size, _in_pieces


def paired(
    measure: Measure, x: Array, i: Array, j: Array, work: float | None = None, offsets: Array = None
) -> Array:
    """The distances between rows `i` and `j` of ``x + offsets``, a sum that is never rounded."""
    count, p = i.shape[0], x.shape[1]
    if measure.plain and (cpu := load_numba(__name__, x, operations=work)):
        pieces = spans(count, 2**20 // (p + 16))
        return measure.finish(cpu.paired_squares(x, offsets, i, j, pieces))
    if measure.plain and (gpu := load_triton(__name__, x)):
        return measure.finish(gpu.paired_squares(x, offsets, i, j))

    def compute(piece: slice) -> Array:
        a, b = take(x, i[piece]), take(x, j[piece])
        if offsets is not None:
            a, b = a - b, take(offsets, j[piece]) - take(offsets, i[piece])
        return measure(a.T, b.T)

    return _in_pieces(compute, spans(count, _cube_size(x) // p) or [slice(0, 0)], x)
