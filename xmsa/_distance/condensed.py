"""Symmetric matrices that are given by one triangle."""

from .._arrays.indexing import positions, spans, take
from .._arrays.namespace import namespace, on_cpu
from .._arrays.types import Array
from .._runtime.kernels import load_numba
from .._runtime.threads import parallel_map


def condensed_entries(d: Array, n: int, i: Array, j: Array) -> Array:
    """The entries `i`, `j` (which broadcast) of the square matrix that `d` condenses."""
    xp = namespace(d)
    index = condensed_index(n, xp.minimum(i, j), xp.maximum(i, j))
    return xp.where(i == j, 0.0, take(d, xp.where(i == j, 0, index)))


def condensed_rows(d: Array, n: int, rows: Array, out: Array) -> None:
    """Write some `rows` of that square matrix to `out`, which is C-ordered."""
    if cpu := load_numba(__name__, d, out.dtype, operations=12 * n * n):
        cpu.unfold(d, rows, out)
    else:
        entries = condensed_entries(d, n, rows[:, None], positions(n, d))
        out[...] = namespace(d).astype(entries, out.dtype, copy=False)


def mirror(d: Array) -> None:
    """Copy the upper triangle of the C-ordered square matrix `d` to its lower one."""
    xp, n, cpu = namespace(d), d.shape[0], load_numba(__name__, d, "mirror", operations=d.shape[0] ** 2)

    def copy(rows: slice) -> None:
        if cpu:
            return cpu.mirror_rows(d, rows.start, rows.stop)
        d[rows, : rows.start] = d[: rows.start, rows].T
        d[rows, rows] = xp.triu(d[rows, rows]) + xp.triu(d[rows, rows], k=1).T
        return None

    parallel_map(copy, spans(n, 64 if on_cpu(d) else 4096)[::-1], d)


def condensed_index(n: int, i: Array, j: Array) -> Array:
    """Where the pair ``i < j`` of `n` rows is in a condensed matrix. For ints and int64 arrays."""
    return i * (2 * n - 3 - i) // 2 + j - 1
