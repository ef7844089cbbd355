"""Distance matrices in their square and condensed forms."""

import math
from typing import Any, NamedTuple

from .._arrays.core import detach, device, namespace, to_host, tracks_gradient
from .._arrays.floats import item_size, quiet_overflow
from .._arrays.indexing import empty, positions, spans, take
from .._arrays.types import A, Array, Mask
from .._errors import InputError, MissingValueError
from .._input.checks import as_array, require_finite
from .._input.host import through_numpy
from .._input.types import Data
from .._runtime import thresholds
from .._runtime.kernels import load_numba
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size


def condensed_index(n: int, i: Any, j: Any) -> Any:
    """Where the pair ``i < j`` of `n` rows is in a condensed matrix. For ints and int64 arrays."""
    return i * (2 * n - 3 - i) // 2 + j - 1


class Layout(NamedTuple):
    """How a table lists its entries: row after row, and if `condensed`, only those right of the diagonal."""

    height: int
    width: int
    condensed: bool = False

    @property
    def size(self) -> int:
        return self.width * (self.width - 1) // 2 if self.condensed else self.height * self.width

    def offset(self, i: Any) -> Any:
        """What to add to a column of row `i` to get that entry's place in the list."""
        return condensed_index(self.width, i, 0) if self.condensed else i * self.width

    def start(self, i: Any) -> Any:
        """The place of the first entry of row `i`."""
        return condensed_index(self.width, i, i + 1) if self.condensed else i * self.width

    def span(self, rows: slice) -> slice:
        return slice(self.start(rows.start), self.start(rows.stop))

    def columns(self, rows: slice) -> slice:
        """The columns of the tile that holds `rows`. If condensed, it starts on the diagonal."""
        return slice(rows.start if self.condensed else 0, self.width)

    def partner(self, i: Any, at: Any, total: int) -> Any:
        """Which of a `total` of rows, whose last are the targets, is paired with row `i` `at` a place."""
        return at - self.offset(i) + (total - self.width)


class StackLayout(NamedTuple):
    """So many tables, one after the other, `each` with rows and targets of its own."""

    each: Layout
    tables: int

    @property
    def height(self) -> int:
        return self.tables * self.each.height

    @property
    def width(self) -> int:
        return self.each.width

    @property
    def size(self) -> int:
        return self.tables * self.each.size

    def matrices(self, rows: Array) -> tuple[Any, Any]:
        """The first `rows` and the last, which are the targets, as two stacks."""
        xp, (total, p) = namespace(rows), rows.shape
        x, y = rows[: self.height, :], rows[total - self.tables * self.width :, :]
        return xp.reshape(x, (self.tables, -1, p)), xp.reshape(y, (self.tables, -1, p))

    def start(self, i: Any) -> Any:
        return i // self.each.height * self.each.size + self.each.start(i % self.each.height)

    def span(self, rows: slice) -> slice:
        return slice(self.start(rows.start), self.start(rows.stop))

    def partner(self, i: Any, at: Any, total: int) -> Any:
        table, row = i // self.each.height, i % self.each.height
        return (
            self.each.partner(row, at - table * self.each.size, total)
            - (self.tables - 1 - table) * self.width
        )


def above_diagonal(tile: Array) -> Mask:
    return positions(tile.shape[0], tile)[:, None] < positions(tile.shape[1], tile)


def listed_pairs(layout: Layout, chosen: Mask) -> Mask:
    """Which entries of a flat table, of the first rows against the last, are between two `chosen` rows."""
    both = chosen[: layout.height, None] & chosen[chosen.shape[0] - layout.width :]
    return both[above_diagonal(both)] if layout.condensed else namespace(both).reshape(both, (-1,))


def condensed_entries(d: Array, n: int, i: Array, j: Array) -> Array:
    """The entries `i`, `j` (which broadcast) of the square matrix that `d` condenses."""
    xp = namespace(d)
    index = condensed_index(n, xp.minimum(i, j), xp.maximum(i, j))
    return xp.where(i == j, 0.0, take(d, xp.where(i == j, 0, index)))


def condensed_rows(d: Array, n: int, rows: Array, out: Array) -> None:
    """Write some `rows` of that square matrix to `out`, which is C-ordered."""
    if cpu := load_numba(__name__, d, out.dtype, operations=4 * n * out.shape[0]):
        cpu.unfold(d, rows, out)
    else:
        entries = condensed_entries(d, n, rows[:, None], positions(n, d))
        out[...] = namespace(d).astype(entries, out.dtype, copy=False)


def _upper_blocks(d: Array) -> list[tuple[slice, slice]]:
    """Blocks that cover the upper triangle of a square matrix, small enough to transpose in the cache."""
    edges = spans(d.shape[0], math.isqrt(tile_size(d) // 8))
    return [(rows, columns) for k, rows in enumerate(edges) for columns in edges[k:]]


def mirror(d: Array) -> None:
    """Copy the upper triangle of the square matrix `d` to its lower one."""

    def copy(block: tuple[slice, slice]) -> None:
        rows, columns = block
        tile = d[block]
        if rows == columns:
            tile = namespace(d).where(above_diagonal(tile), tile, tile.T)
        d[columns, rows] = tile.T

    parallel_map(copy, _upper_blocks(d), d)


def order_of(d: Array, name: str) -> int:
    """The number of rows between which a square or condensed matrix gives distances."""
    if d.ndim == 1:
        n = (1 + math.isqrt(1 + 8 * d.shape[0])) // 2
        if n * (n - 1) // 2 != d.shape[0]:
            raise InputError(
                name,
                f"{name} has {d.shape[0]} values, but a condensed matrix has n(n - 1)/2, such as "
                f"{n * (n - 1) // 2} or {n * (n + 1) // 2}. Pass the result of pdist, or a square matrix.",
            )
        return n
    if d.ndim != 2 or d.shape[0] != d.shape[1]:
        template = "{argument} must be a square or condensed matrix, but has shape {shape}."
        raise InputError(name, template, shape=tuple(d.shape))
    return int(d.shape[0])


def value_range(d: Array, name: str) -> tuple[float, float]:
    """The least and the greatest entry, all of which must be finite."""
    xp, d = namespace(d), detach(d)
    pieces = spans(d.shape[0], tile_size(d) // math.prod(d.shape[1:]))
    ends = xp.stack(
        parallel_map(lambda rows: xp.stack([xp.min(d[rows, ...]), xp.max(d[rows, ...])]), pieces, d)
    )
    require_finite(d, name, checksum=ends)
    return float(xp.min(ends)), float(xp.max(ends))


def without_blanks(d: Array, n: int) -> tuple[Array, Mask] | None:
    """`d` with 0 for NaN, and the rows that have distances; None unless all NaN belong to the other rows."""
    xp, rows = namespace(d), positions(n, d)
    known = ~xp.isnan(d)
    pairs = known if d.ndim == 1 else known[above_diagonal(d)]
    if not bool(xp.any(pairs)):
        return None
    layout = Layout(n, n, condensed=True)
    first = xp.count_nonzero(layout.start(rows) <= xp.argmax(xp.astype(pairs, xp.int8))) - 1
    kept = (rows == first) | take(pairs, condensed_index(n, first, xp.maximum(rows, first + 1))) & (
        rows > first
    )
    sound = xp.all(pairs == listed_pairs(layout, kept))
    if d.ndim == 2:
        sound &= xp.all(known == known.T) & xp.all(xp.linalg.diagonal(xp.astype(known, d.dtype))[kept] == 1)
    return (xp.where(known, d, 0.0), kept) if bool(sound) else None


def rounding_allowance(d: Array, largest: float) -> float:
    """How far rounding may have moved an entry, as in ``1 - corr``, from symmetry or from zero."""
    return (1e-5 if item_size(d) == 4 else 1e-7) * largest


def _gaps(d: Array, block: tuple[slice, slice]) -> Array:
    with quiet_overflow():
        return namespace(d).abs(d[block] - d[block[::-1]].T)


def asymmetry(d: Array) -> tuple[float, tuple[slice, slice]]:
    """The largest gap between a square matrix and its transpose, and the block that has it."""
    xp, blocks = namespace(d), _upper_blocks(d)
    largest = to_host(xp.stack(parallel_map(lambda block: xp.max(_gaps(d, block)), blocks, d)))
    return float(largest.max()), blocks[largest.argmax()]


def require_symmetric(d: Array, name: str, allowance: float) -> bool:
    """Refuse a square matrix that is not symmetric with a zero diagonal. Returns whether it is exactly so."""
    xp, d = namespace(d), detach(d)
    diagonal = xp.abs(xp.linalg.diagonal(d))
    if (worst := float(xp.max(diagonal))) > allowance:
        i = int(xp.argmax(diagonal))
        template = (
            "{argument} has {value:.6g} on its diagonal, in row {row}, not 0. "
            "Pass distances, not similarities or observations."
        )
        raise InputError(name, template, value=float(d[i, i]), row=i, column=i)
    gap, block = asymmetry(d)
    if gap > allowance:
        rows, columns = block
        i, j = divmod(int(xp.argmax(_gaps(d, block))), columns.stop - columns.start)
        i, j = rows.start + i, columns.start + j
        template = (
            "{argument} is not symmetric: entry [{row}, {column}] is {upper:.9g}, but [{column}, {row}] is "
            "{lower:.9g}. Pass distances, not similarities or observations, or average it with its transpose."
        )
        raise InputError(name, template, row=i, column=j, upper=float(d[i, j]), lower=float(d[j, i]))
    return gap == worst == 0


def _to_square(d: Array, n: int) -> Array:
    everything = positions(n, d)
    if tracks_gradient(d):
        return condensed_entries(d, n, everything[:, None], everything)
    out = empty((n, n), d)
    pieces = spans(n, max(thresholds.LEAST_BLOCK_ROWS, tile_size(d) // n))
    parallel_map(lambda rows: condensed_rows(d, n, everything[rows], out[rows, :]), pieces, d)
    return out


def _to_condensed(d: Array, n: int) -> Array:
    if tracks_gradient(d):
        return d[above_diagonal(d)]
    layout = Layout(n, n, condensed=True)
    out = empty((layout.size,), d)

    def write(rows: slice) -> None:
        tile = d[rows, layout.columns(rows)]
        out[layout.span(rows)] = tile[above_diagonal(tile)]

    parallel_map(write, spans(n, tile_size(d) // n), d)
    return out


@through_numpy
def _other_form(d: Array) -> Any:
    n = order_of(d, "d")
    size = n * n if d.ndim == 1 else n * n // 2
    remedy = "Keep the present form: linkage takes either."
    require_memory(size * item_size(d), d, f"The other form of {n:,} rows' distances", remedy)
    try:
        checked, (low, high) = d, value_range(d, "d")
    except MissingValueError:
        if (found := without_blanks(d, n)) is None:
            raise
        checked, (low, high) = found[0], value_range(found[0], "d")
    if d.ndim == 1:
        return _to_square(d, n)
    require_symmetric(checked, "d", rounding_allowance(d, max(high, -low)))
    return _to_condensed(d, n)


def squareform(d: Data[A]) -> A:
    r"""A condensed distance matrix as a square one, or the other way round.

    Parameters
    ----------
    d : array (n(n - 1)/2,) or (n, n)
        A square matrix must be symmetric with a zero diagonal, up to rounding. Its upper triangle is kept.
        NaN may stand only for all the distances of a row, as ``missing="drop"`` leaves it.

    Returns
    -------
    array (n, n) or (n(n - 1)/2,)

    Notes
    -----
    Counting from 0, entry $(i, j)$ with $i < j$ is at $i(2n - 3 - i)/2 + j - 1$ in the condensed form.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.squareform([1, 2, 3]).tolist()
    [[0.0, 1.0, 2.0], [1.0, 0.0, 3.0], [2.0, 3.0, 0.0]]
    """
    given: Any = d
    if getattr(given, "shape", None) == (0,):  # What pdist gives for a single row.
        return namespace(given).zeros((1, 1), dtype=given.dtype, device=device(given))
    table = as_array(d, "d")
    if table.ndim > 1 and table.shape != (table.shape[0],) * 2:
        raise InputError(
            "d",
            f"d must be a square or condensed matrix, but has shape {tuple(table.shape)}. "
            "If it is a stack of them, pass one at a time.",
        )
    return _other_form(table)
