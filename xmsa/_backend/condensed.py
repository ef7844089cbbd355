"""Reading rows out of a condensed distance matrix."""

from .arrays import Array, namespace
from .dispatch import tuned
from .indexing import positions, take
from .pairwise import condensed_index


def condensed_entries(d: Array, n: int, i: Array, j: Array) -> Array:
    """The entries `i`, `j` (which broadcast) of the square matrix that `d` condenses."""
    xp = namespace(d)
    index = condensed_index(n, xp.minimum(i, j), xp.maximum(i, j))
    return xp.where(i == j, 0.0, take(d, xp.where(i == j, 0, index)))


def condensed_rows(d: Array, n: int, rows: Array, out: Array) -> None:
    """Write some `rows` of that square matrix to `out`, which is C-ordered."""
    if cpu := tuned("condensed", 12 * n * n, d, out.dtype):
        cpu.unfold(d, rows, out)
    else:
        entries = condensed_entries(d, n, rows[:, None], positions(n, d))
        out[...] = namespace(d).astype(entries, out.dtype, copy=False)
