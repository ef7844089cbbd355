"""The leaf primitives of distances: all pairs of two sets of rows, and listed pairs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays.autograd import detach, recomputed, tracks_gradient
from .._arrays.columns import column_medians
from .._arrays.indexing import empty, positions, put_entries, spans, take
from .._arrays.linalg import matmul, squared_norms
from .._arrays.namespace import namespace, on_cpu, widen
from .._arrays.types import Array
from .._runtime.kernels import load_numba, load_triton
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size
from .condensed import condensed_index
from .measures import Measure, Summand

#: A matrix product cannot be interrupted, so on a CPU none has more terms than this.
_PRODUCT_TERMS = 2**31


def _cube_size(like: Array) -> int:
    """The entries in a block of broadcast differences: a CPU's cache, or enough to keep a GPU busy."""
    if on_cpu(like):
        return 2**16 if isinstance(like, np.ndarray) else 2**20
    return max(2**16, tile_size(like) // 4)


def _joined(parts: list[Array], axis: int = 0) -> Array:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=axis)


def _in_pieces(function: Callable[[slice], Array], pieces: list[slice], like: Array) -> Array:
    """`function` of each piece, joined. A gradient keeps no piece's intermediate results."""
    if tracks_gradient(like) and len(pieces) > 1:
        function = functools.partial(recomputed, function)
    return _joined(parallel_map(function, pieces, like))


class Targets:
    """The rows `y`, laid out for measuring other rows against them.

    About so many `rows` will be measured: by default, as many as `y` has.
    """

    def __init__(
        self, measure: Measure, y: Array, work: float | None = None, *, rows: int | None = None
    ) -> None:
        self.measure, self.y, self.count = measure, y, y.shape[0]
        self.kernels: Any = None
        self.by_product = False
        terms = (rows or self.count) * self.count * y.shape[1]
        if measure.transform is None:
            gpu = load_triton(__name__, y, measure.weights)
            self.kernels = (
                gpu
                if gpu and gpu.suits(measure, y)
                else load_numba(__name__, y, measure.plain, operations=work)
            )
            self.by_product = measure.summand == Summand.SQUARE and y.shape[1] > 4 and terms > 2**15
        # A backward pass must cut a tile as the forward pass did, whatever memory is free by then.
        self.cube = _cube_size(y)
        if self.kernels:
            self.panels = self.kernels.Panels(measure, y)
        elif self.by_product:
            self.centre = widen(column_medians(detach(y)))
            self.centred, self.norms = self._centred(y)
        else:
            self.variables = np.ascontiguousarray(y.T) if isinstance(y, np.ndarray) else y.T

    def height(self, tile_size: int) -> int:
        """How many rows to write at a time."""
        rows = tile_size // self.count
        if not self.kernels:
            return rows
        if on_cpu(self.y):  # Long rows make much work of a small table, which the threads must share.
            rows = min(rows, 32 * tile_size // (self.count * self.y.shape[1]))
        # A kernel needs no room for a tile, but many rows to pay for reading the targets.
        return max(rows, 64) // 4 * 4

    def tile(self, x: Array, columns: slice | None = None) -> Array:
        """The distances from each row of `x` to the targets in `columns`, as a new array."""
        columns = columns or slice(0, self.count)
        if self.kernels:
            out = empty((x.shape[0], columns.stop - columns.start), x)
            self.panels.fill(out, positions(x.shape[0], x) * out.shape[1] - columns.start, x, columns)
            return out
        if not self.by_product:
            return self._from_differences(x, columns)
        terms = (columns.stop - columns.start) * x.shape[1]
        pieces = spans(x.shape[0], _PRODUCT_TERMS // terms if on_cpu(x) else x.shape[0])
        return _joined(parallel_map(lambda rows: self._from_products(x[rows, :], columns), pieces, x))

    def write(self, out: Array, x: Array, rows: slice) -> None:
        """Put `tile` of `x` in the `rows` of the C-ordered matrix `out`."""
        if self.kernels and out.dtype == x.dtype:
            self.panels.fill(
                out, (positions(x.shape[0], x) + rows.start) * self.count, x, slice(0, self.count)
            )
        else:
            out[rows, :] = namespace(x).astype(self.tile(x), out.dtype, copy=False)

    def upper(self, rows: slice) -> Array:
        """The distances from the targets in `rows` to each later target, row after row."""
        tile = self.tile(self.y[rows, :], slice(rows.start, self.count))
        return tile[positions(tile.shape[0], tile)[:, None] < positions(tile.shape[1], tile)]

    def write_upper(self, out: Array, rows: slice) -> None:
        """Put `upper` in its place in the condensed matrix `out`."""
        n = self.count
        if self.kernels and out.dtype == self.y.dtype:
            starts = condensed_index(n, positions(rows.stop - rows.start, out) + rows.start, 0)
            self.panels.fill(out, starts, self.y[rows], slice(rows.start + 1, n), slope=1)
        else:
            first, last = (condensed_index(n, i, i + 1) for i in (rows.start, rows.stop))
            out[first:last] = namespace(out).astype(self.upper(rows), out.dtype, copy=False)

    def _from_differences(self, x: Array, columns: slice) -> Array:
        variables, pairs = self.variables[:, columns], max(1, self.cube // x.shape[1])
        pieces = spans(variables.shape[1], pairs)

        def compute(rows: slice) -> Array:
            a = x[rows, :].T[:, :, None]
            return _joined([self.measure(a, variables[:, piece][:, None, :]) for piece in pieces], axis=1)

        like = x if tracks_gradient(x) else self.y
        return _in_pieces(compute, spans(x.shape[0], pairs // variables.shape[1]), like)

    def _centred(self, x: Array) -> tuple[Array, Array]:
        xp, centred = namespace(x), widen(x) - self.centre
        if self.measure.weights is not None:
            centred = centred * xp.sqrt(widen(self.measure.weights))
        return centred, squared_norms(centred)

    def _from_products(self, x: Array, columns: slice) -> Array:
        """Squares as |a|² + |b|² - 2a·b in the widest float, but from differences wherever that cancels."""
        xp, (centred, norms) = namespace(x), self._centred(x)
        squares = matmul(-2 * centred, self.centred[columns, :].T)
        squares += norms[:, None]
        squares += self.norms[columns]
        # Cancellation needs |b| close to |a|, so the norm of `a` alone tells where it can happen.
        digits_to_spare = 2.0**-6 if centred.dtype == x.dtype else 2.0**-24
        close = xp.nonzero(xp.reshape(squares <= digits_to_spare * norms[:, None], (-1,)))[0]
        squares = xp.astype(squares, x.dtype, copy=False)
        if close.shape[0]:
            exact, y = Measure(Summand.SQUARE, self.measure.weights), self.y[columns, :]
            i, j = close // y.shape[0], close % y.shape[0]

            def compute(piece: slice) -> Array:
                return exact(take(x, i[piece]).T, take(y, j[piece]).T)

            pieces = spans(i.shape[0], self.cube // x.shape[1])
            put_entries(squares, i, j, _in_pieces(compute, pieces, squares))
        return self.measure.finish(squares)
