"""Distance matrices in their square and condensed forms."""

import math
from typing import Any

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.floats import item_size, quiet_overflow
from .._arrays.indexing import empty, positions, spans
from .._arrays.namespace import device, namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._input.checks import as_array, require_finite
from .._input.host import host_view
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size
from .condensed import condensed_entries, condensed_index, condensed_rows


def order_of(d: Array, name: str) -> int:
    """The number of rows between which a square or condensed matrix gives distances."""
    if d.ndim == 1:
        n = (1 + math.isqrt(1 + 8 * d.shape[0])) // 2
        if n * (n - 1) // 2 != d.shape[0]:
            raise ValueError(
                f"{name} has {d.shape[0]} values, but a condensed matrix has n(n - 1)/2, such as "
                f"{n * (n - 1) // 2} or {n * (n + 1) // 2}. Pass the result of pdist, or a square matrix."
            )
        return n
    if d.ndim != 2 or d.shape[0] != d.shape[1]:
        raise ValueError(f"{name} must be a square or condensed matrix, but has shape {tuple(d.shape)}.")
    return int(d.shape[0])


def value_range(d: Array, name: str) -> tuple[float, float]:
    """The least and the greatest entry, all of which must be finite."""
    xp, d = namespace(d), detach(d)

    def ends(piece: slice) -> Array:
        return xp.stack([xp.min(d[piece, ...]), xp.max(d[piece, ...])])

    found = xp.stack(parallel_map(ends, spans(d.shape[0], tile_size(d) // math.prod(d.shape[1:])), d))
    require_finite(d, name, checksum=found)
    return float(xp.min(found)), float(xp.max(found))


def rounding_allowance(d: Array, largest: float) -> float:
    """How far rounding may have moved an entry, as in ``1 - corr``, from symmetry or from zero."""
    return (1e-5 if item_size(d) == 4 else 1e-7) * largest


def asymmetry(d: Array) -> tuple[float, tuple[slice, slice]]:
    """The largest gap between a square matrix and its transpose, and the block that has it."""
    xp = namespace(d)
    edges = spans(d.shape[0], math.isqrt(tile_size(d) // 8))
    blocks = [(rows, columns) for k, rows in enumerate(edges) for columns in edges[k:]]
    with quiet_overflow():
        gaps = parallel_map(lambda block: xp.max(xp.abs(d[block] - d[block[::-1]].T)), blocks, d)
    found = to_host(xp.stack(gaps))
    return float(found.max()), blocks[found.argmax()]


def require_symmetric(d: Array, name: str, allowance: float) -> bool:
    """Refuse a square matrix that is not symmetric with a zero diagonal. Returns whether it is exactly so."""
    xp, d = namespace(d), detach(d)
    remedy = "Pass distances, not similarities or observations."
    diagonal = xp.abs(xp.linalg.diagonal(d))
    if (worst := float(xp.max(diagonal))) > allowance:
        i = int(xp.argmax(diagonal))
        raise ValueError(f"{name} has {float(d[i, i]):.6g} on its diagonal, in row {i}, not 0. {remedy}")
    gap, (rows, columns) = asymmetry(d)
    if gap > allowance:
        with quiet_overflow():
            at = int(xp.argmax(xp.abs(d[rows, columns] - d[columns, rows].T)))
        i, j = divmod(at, columns.stop - columns.start)
        i, j = i + rows.start, j + columns.start
        raise ValueError(
            f"{name} is not symmetric: entry [{i}, {j}] is {float(d[i, j]):.9g}, but [{j}, {i}] is "
            f"{float(d[j, i]):.9g}. {remedy} To even it out, pass ({name} + {name}.T) / 2."
        )
    return gap == worst == 0


def _to_square(d: Array, n: int) -> Array:
    everything = positions(n, d)
    if tracks_gradient(d):
        return condensed_entries(d, n, everything[:, None], everything)
    out = empty((n, n), d)
    pieces = spans(n, max(64, tile_size(d) // n))
    parallel_map(lambda rows: condensed_rows(d, n, everything[rows], out[rows, :]), pieces, d)
    return out


def _to_condensed(d: Array, n: int) -> Array:
    everything = positions(n, d)
    if tracks_gradient(d):
        return d[everything[:, None] < everything]
    out = empty((n * (n - 1) // 2,), d)

    def write(rows: slice) -> None:
        first, last = (condensed_index(n, i, i + 1) for i in (rows.start, rows.stop))
        later = slice(rows.start, n)
        out[first:last] = d[rows, later][everything[rows][:, None] < everything[later]]

    parallel_map(write, spans(n, tile_size(d) // n), d)
    return out


def squareform(d: Any) -> Array:
    """A condensed distance matrix as a square one, or the other way round.

    Parameters
    ----------
    d : array (n(n - 1)/2,) or (n, n)
        A square matrix must be symmetric with a zero diagonal, up to rounding. Its upper triangle is kept.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.squareform([1, 2, 3]).tolist()
    [[0.0, 1.0, 2.0], [1.0, 0.0, 3.0], [2.0, 3.0, 0.0]]
    """
    if getattr(d, "shape", None) == (0,):  # What pdist gives for a single row.
        return namespace(d).zeros((1, 1), dtype=d.dtype, device=device(d))
    given = as_array(d, "d")
    d = given if (view := host_view(given)) is None else view
    n = order_of(d, "d")
    size = n * n if d.ndim == 1 else n * n // 2
    remedy = "Keep the present form: linkage takes either."
    require_memory(size * item_size(d), d, f"The other form of {n:,} rows' distances", remedy)
    low, high = value_range(d, "d")
    if d.ndim == 2:
        require_symmetric(d, "d", rounding_allowance(d, max(high, -low)))
    out = _to_square(d, n) if d.ndim == 1 else _to_condensed(d, n)
    return out if view is None else from_host(out, given)
