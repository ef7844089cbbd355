"""Shortlists for rows that need not be among the indexed ones: from products, or from a k-d tree."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.core import device, namespace, widen, widest_float
from ..._arrays.floats import largest_magnitude, quiet_overflow
from ..._arrays.indexing import inverse_permutation, pick, spans
from ..._arrays.linalg import matmul, squared_norms
from ..._arrays.types import Array
from ..._runtime import thresholds
from ..._runtime.kernels import load_numba
from ..._runtime.loading import cached_property
from ..._runtime.threads import joined_map
from ..._runtime.tiles import row_tiles
from ..blocks import map_rows
from ..groups import smallest
from .kdtree import COORDINATES, DIVISOR, GROUP, KDTree
from .precision import float32_quantizer, slack, true_floor
from .products import Products

#: The squared norm beyond which a scaled query could overflow float32.
_LARGEST_SQUARE = 2.0**110
#: Underflow moves a product of scaled rows by less than this.
_LOST_PRODUCT = 1e-6
#: In int16, a query may be so many times longer than the longest target, or shorter for an inner product.
_HEADROOM, _SHORTER = 1.25, 4


class Shortlist(NamedTuple):
    """Each row's candidates (-1 for none), their distances, and a floor under those of all others.

    With no floor, these are the nearest rows by the tie rule, in order.
    """

    found: Array
    distances: Array
    floor: Array | None


class Bounds(NamedTuple):
    """Lower bounds from queries to targets: their ``tile(rows, columns)``, plus each row's `term`."""

    tile: Callable[[slice, slice], Array]
    term: Array


def whole_kernels(points: Array, m: int) -> Any:
    """The kernels for products in int16, if they repay the wait on these `points` and `m` targets."""
    saving = thresholds.SAVED_PER_WHOLE_TERM * 2 * m * math.prod(points.shape)
    kernels = load_numba(Products.__module__, points, operations=saving)
    return kernels if kernels and kernels.BEATS_BLAS else None


class WholeScreen:
    """The points of `products` in int16, in steps that leave room for somewhat longer queries."""

    def __init__(self, products: Products, *, inner: bool) -> None:
        m, p = products.points.shape
        self.inner = inner
        self.rounding = products.rounding
        self.unit = _HEADROOM * products.unit
        self.grain = 0.51 * self.unit * math.sqrt(p)  # The farthest that rounding moves a point.
        self.longest = _HEADROOM**2 * float(products.squares.max())
        whole, traits = self._rounded(products.points, products.squares)
        kernels = whole_kernels(products.points, m)
        self.targets = kernels.WholeTargets(whole, self.unit, np.arange(m), traits, products.tile_size)
        self.targets.points = None  # Its panels hold them.

    def _rounded(self, points: Any, squares: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
        """The points in int16, and the traits that make a tile a lower bound of |a - b|², or of -a·b."""
        n, p = points.shape
        whole = np.zeros((n, p + p % 2), np.int16)
        for rows in row_tiles(points):
            whole[rows, :p] = np.rint(points[rows] / self.unit)
        error = self.rounding * squares + self.grain * (2 * np.sqrt(squares) + self.grain)
        divisor = np.full(n, 1.0 if self.inner else 0.5)
        return whole, (-error if self.inner else squares - error, divisor, divisor)

    def holds(self, points: Any, squares: Any) -> bool:
        """Whether int16 has room for these queries, and digits enough for their inner products."""
        short = self.inner and squares.min() < self.longest / _SHORTER**2
        return not short and squares.max() <= self.longest and np.abs(points).max() < 32_767 * self.unit

    def bounds(self, points: Any, squares: Any) -> Bounds:
        targets = copy.copy(self.targets)  # With the queries as its rows.
        whole, targets.traits = self._rounded(points, squares)
        targets.points = whole.view(np.int32)
        slots = np.arange(len(points))
        return Bounds(lambda rows, columns: targets.bounds(slots[rows], columns), np.zeros_like(squares))


class QueryScreen:
    """The rows ``y + offsets`` in low precision, which bound squared distances or negated `inner` products.

    A last column holds what the bound needs of each row's norm, so that a tile is one matrix product.
    """

    def __init__(
        self, y: Array, tile_size: int, offsets: Array | None = None, *, inner: bool = False
    ) -> None:
        xp = namespace(y)
        self.inner = inner
        self.tile_size = tile_size
        if inner:  # Products change with the origin, so it must stay.
            ends = xp.asarray([[-1.0], [0.0], [1.0]], dtype=y.dtype, device=device(y)) * largest_magnitude(y)
            quantizer = float32_quantizer(xp.broadcast_to(ends, (3, y.shape[1])))
        else:
            quantizer = float32_quantizer(y, offsets)
        dtype = widest_float(y) if y.shape[1] <= thresholds.SCREEN_FEW_COLUMNS else quantizer.dtype
        self.quantizer = quantizer._replace(centre=widen(quantizer.centre), dtype=dtype)
        self.error = self.quantizer.error_bound()

        def extended(*parts: Array) -> tuple[Array]:
            points = self.quantizer.encode(*parts)
            squares = squared_norms(points)
            term = xp.sqrt(squares) if inner else squares * (1 - 2 * self.error.relative)
            return (xp.concat([points, term[:, None]], axis=1),)

        (self.targets,) = map_rows(extended, y, *([] if offsets is None else [offsets]))

    def shortlist(self, x: Array, offsets: Array | None, length: int) -> tuple[Array, Array]:
        """Candidates for each row of ``x + offsets``, and a floor under all the others."""
        xp, error, scale = namespace(x), self.error, self.quantizer.scale
        with quiet_overflow():
            points = self.quantizer.encode(x, offsets)
            squares = squared_norms(points)
        in_range = squares < _LARGEST_SQUARE
        points = xp.where(in_range[:, None], points, 0.0)
        squares = xp.where(in_range, squares, 0.0)
        found, bound = self._least(self._bounds(points, squares), x.shape[0], length)
        if self.inner:
            floor = (widen(bound) - _LOST_PRODUCT) / scale / scale
        else:
            floor = (true_floor(error, bound, slack(error, xp.sqrt(widen(squares)), 1.0)) / scale) ** 2
        return found, xp.where(in_range, floor, -math.inf if self.inner else 0.0)

    @cached_property
    def _whole(self) -> "WholeScreen | None":
        products = Products(self.targets[:, :-1], self.error, self.tile_size)
        return WholeScreen(products, inner=self.inner) if products.probe().resolved_whole else None

    def _bounds(self, points: Array, squares: Array) -> Bounds:
        xp, relative = namespace(points), self.error.relative
        compiled = points.shape[1] > thresholds.PRODUCT_SCREEN_COLUMNS and whole_kernels(
            points, self.targets.shape[0]
        )
        if compiled and self._whole and self._whole.holds(points, squares):
            return self._whole.bounds(points, squares)
        if self.inner:
            factors = [-points, -2 * relative * xp.sqrt(squares)[:, None]]
        else:
            factors = [-2 * points, xp.ones_like(squares[:, None])]
        extended = xp.concat(factors, axis=1)
        term = xp.zeros_like(squares) if self.inner else squares * (1 - 2 * relative)
        return Bounds(lambda rows, columns: matmul(extended[rows, :], self.targets[columns, :].T), term)

    def _least(self, bounds: Bounds, n: int, length: int) -> tuple[Array, Array]:
        """Where the least bounds of each of `n` rows are, and the largest of those."""
        xp, m = namespace(self.targets), self.targets.shape[0]
        width = min(m, max(thresholds.QUERY_TILE_COLUMNS, length))

        def search(rows: slice) -> tuple[Array, Array]:
            if width == m:
                return smallest(bounds.tile(rows, slice(0, m)), length)
            found, values = [], []
            for part in spans(m, width):
                tile = bounds.tile(rows, part)
                columns, _ = smallest(tile, min(length, tile.shape[1]))
                found.append(columns + part.start)
                values.append(pick(tile, columns))
            best, last = smallest(xp.concat(values, axis=1), length)
            return pick(xp.concat(found, axis=1), best), last

        height = max(thresholds.QUERY_TILE_ROWS, self.tile_size // width)
        found, last = joined_map(search, spans(n, height), self.targets)
        return found, last + bounds.term


class QueryTree:
    """A `KDTree` of the rows ``y + offsets``, for distances or, without `root`, for their squares."""

    def __init__(self, y: Any, offsets: Any, *, root: bool) -> None:
        self.tree = KDTree(y, offsets, root=root)
        self.tree.refit()

    def order(self, x: Array | None) -> np.ndarray:
        """The rows of `x`, or else its own, so that those which are close in space come together."""
        return self.tree.order if x is None else self.tree.cpu.spatial_order(x)

    def shortlist(self, x: Any, offsets: Any, length: int, reach: float, own: Any = None) -> Shortlist:
        """The nearest to each row of ``x + offsets`` within `reach`, other than the row that is its `own`.

        Spare places have a distance beyond `reach`.
        """
        tree, (n, p) = self.tree, x.shape
        guests = np.zeros((COORDINATES + 2 * p, n))
        guests[GROUP] = -2 if own is None else self.places[own]
        guests[DIVISOR] = 0.5
        guests[COORDINATES : COORDINATES + p] = x.T
        if offsets is not None:
            guests[COORDINATES + p :] = offsets.T
        found, distances = np.zeros((n, length), np.int64), np.zeros((n, length))
        tree.search(np.arange(n), found, distances, np.full(n, reach), guests=guests)
        return Shortlist(tree.order.take(found, mode="clip"), distances, None)

    @cached_property
    def places(self) -> np.ndarray:
        return inverse_permutation(self.tree.order)
