"""A fast search in low precision that shortlists neighbours, with a true bound on all that it leaves out."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.core import device, namespace
from ..._arrays.indexing import put, spans, take, where_true
from ..._arrays.linalg import matmul, squared_norms
from ..._arrays.types import Array
from ..._runtime import thresholds
from ..._runtime.kernels import load_numba, load_triton
from ..._runtime.ranks import of_each, split
from ..._runtime.threads import joined_map, parallel_map
from ..groups import smallest
from .precision import (
    ErrorBound,
    Quantizer,
    float32_quantizer,
    resolving_quantizer,
    slack,
    true_floor,
    widened,
)
from .products import Findings, Products


class Query(NamedTuple):
    """A search for the `length` nearest of `among` to each of `rows`, outside the row's own group.

    The distance is ``(|a - b|² + spread[a] + spread[b]) / (divisor[a] + divisor[b])``. `rows` are some of
    `among`. What is farther than a row's `reach` may be left out.
    """

    rows: Array
    among: Array
    length: int
    group: Array
    spread: Array
    divisor: Array
    reach: Array

    @property
    def mutual(self) -> bool:
        """Whether so many rows search that each pair is best measured once, for both its ends."""
        return 2 * self.rows.shape[0] > self.among.shape[0]


class Screen:
    """Low-precision copies of the rows of ``x + offsets``, which `move` may replace by points among them."""

    def __init__(self, x: Array, tile_size: int, offsets: Array | None = None) -> None:
        n, p = x.shape
        self.tile_size = tile_size
        self.cpu: Any = None
        self.order: Any = None
        self.gpu: Any = load_triton(__name__, x) if n < thresholds.TRITON_SCREEN_ROWS else None
        self.products: Products | None = None
        self.findings: Findings | None = None
        if isinstance(x, np.ndarray):
            self._choose_host_search(x, offsets)
        else:
            quantizer = float32_quantizer(x, offsets)
            cancels = not self.gpu and p <= thresholds.SCREEN_FEW_COLUMNS
            self._encode(x, offsets, quantizer._replace(dtype=x.dtype) if cancels else quantizer)

    def _choose_host_search(self, x: Array, offsets: Array | None) -> None:
        """The kernel, if it is at hand and can prune or products would cancel. Otherwise products."""
        n, p = x.shape
        kernel_quantizer = functools.cache(lambda: resolving_quantizer(x, offsets))

        @functools.cache
        def kernel() -> Any:
            blurred = self.findings and not self.findings.resolved
            saving = thresholds.SAVED_PER_BLURRED_TERM * p if blurred else thresholds.SAVED_PER_SCREENED_PAIR
            points = np.empty(0, kernel_quantizer().dtype)  # It is compiled for their dtype, not that of x.
            return n < thresholds.NUMBA_SCREEN_ROWS and load_numba(
                __name__, points, operations=saving * n * n
            )

        if p > thresholds.PRODUCT_SCREEN_COLUMNS or not kernel():
            self._encode(x, offsets, float32_quantizer(x, offsets))
            products = Products(self.points, self.quantizer.error_bound(), self.tile_size)
            self.findings = products.probe()
            if (self.findings.resolved and not self.findings.clumped) or not kernel():
                if not self.findings.resolved:
                    self._encode(x, offsets, self.quantizer._replace(dtype=np.float64))
                    products = Products(self.points, self.quantizer.error_bound(), self.tile_size)
                elif self.findings.resolved_whole and p > thresholds.PRODUCT_SCREEN_COLUMNS:
                    products.round_to_whole()
                self.products = products
                self.order = products.sort_into_balls()
                return
        self.cpu = kernel()
        quantizer = kernel_quantizer()
        if self.findings is None or quantizer.dtype != np.float32:
            self._encode(x, offsets, quantizer)
        self.order = self.cpu.spatial_order(self.points)

    def _encode(self, x: Array, offsets: Array | None, quantizer: Quantizer) -> None:
        self.quantizer = quantizer
        self.points = namespace(x).empty(x.shape, dtype=quantizer.dtype, device=device(x))

        def encode(rows: slice) -> None:
            self.points[rows, :] = quantizer.encode(x[rows, :], None if offsets is None else offsets[rows, :])

        parallel_map(encode, spans(x.shape[0], self.tile_size // 8 // x.shape[1]), x)

    def move(self, rows: Any, anchors: Array, offsets: Array) -> None:
        """Replace `rows` by ``anchors + offsets``."""
        put(self.points, rows, self.quantizer.encode(anchors, offsets))
        if self.products:
            self.products.place(rows)

    def shortlist(self, query: Query) -> tuple[Array, Array]:
        """Each row's candidates (-1 for none), and a lower bound on its distance to all others."""
        if query.mutual and self.shares_tiles():
            return self._shortlist(query)  # Splitting the rows would measure each pair twice.

        def share(rows: Array, reach: Array) -> tuple[Array, Array]:
            return self._shortlist(query._replace(rows=rows, reach=reach))

        return split(share, query.rows, query.reach)

    def shares_tiles(self) -> bool:
        """Whether all ranks search by products, and in one dtype, so that they can pool their hits."""
        dtypes = set(of_each(self.products and self.points.dtype.name))
        return len(dtypes) == 1 and None not in dtypes

    def _shortlist(self, query: Query) -> tuple[Array, Array]:
        xp = namespace(self.points)
        _, scale, dtype = self.quantizer
        error = self.quantizer.error_bound()
        norms = xp.sqrt(xp.astype(squared_norms(take(self.points, query.rows)), query.divisor.dtype))
        margin = slack(error, norms, query.divisor[query.rows])
        # From here on, all is in the units and the dtype of the points.
        query = query._replace(
            spread=xp.astype(query.spread * scale**2, dtype), divisor=xp.astype(query.divisor, dtype)
        )
        if self.gpu:
            found, floor = self._on_tensor_cores(query, error, norms)
            return found, floor * floor / scale**2
        if self.products or self.cpu:
            cutoff = widened(error, xp.sqrt(query.reach) * scale, margin) ** 2
            search = (
                self.products.search
                if self.products
                else functools.partial(self.cpu.search, self.points, self.order)
            )
            found, bound = search(query, cutoff)
        else:
            found, bound = self._by_products(query, error)
        floor = true_floor(error, bound, margin)
        return found, floor * floor / scale**2

    def lower_bounds(self, rows: Array, found: Array, spread: Array, divisor: Array) -> Array | None:
        """Of the distances, as in a `Query`, from each of `rows` to its `found`, if they save time."""
        if not self.products or self.points.shape[1] <= thresholds.PRODUCT_SCREEN_COLUMNS:
            return None
        squares = self.true_floor(self.products.listed(rows, found), self.products.squares[rows][:, None])
        return (squares + (spread[rows][:, None] + spread[found])) / (divisor[rows][:, None] + divisor[found])

    def true_floor(self, bounds: Any, squares: Any) -> Any:
        """The least that squared distances can be, given their `bounds` from points of these `squares`."""
        error = self.quantizer.error_bound()
        margin = slack(error, np.sqrt(squares, dtype=float), 1.0)
        return (true_floor(error, bounds, margin) / self.quantizer.scale) ** 2

    def _on_tensor_cores(self, query: Query, error: ErrorBound, norms: Array) -> tuple[Array, Array]:
        """Products in float16 first, then float32 differences for the rows that need them."""
        p = self.points.shape[1]
        in_float16 = p > thresholds.SCREEN_FEW_COLUMNS
        coarse = ErrorBound(*map(operator.add, error, self.gpu.float16_error(p))) if in_float16 else error
        found, least, bound = self.gpu.search(self.points, query, self.tile_size, in_float16=in_float16)
        margin = slack(coarse, norms, query.divisor[query.rows])
        floor = true_floor(coarse, bound, margin)
        if not in_float16:
            return found, floor
        nearest = widened(coarse, widened(coarse, true_floor(coarse, least, margin), margin), margin)
        reach = namespace(norms).sqrt(query.reach) * self.quantizer.scale
        if (some := where_true((floor <= nearest) & (floor < math.inf) & (floor <= reach))).shape[0]:
            query = query._replace(rows=query.rows[some])
            better, _, bound = self.gpu.search(self.points, query, self.tile_size, in_float16=False)
            put(found, some, better)
            put(floor, some, true_floor(error, bound, slack(error, norms[some], query.divisor[query.rows])))
        return found, floor

    def _by_products(self, query: Query, error: ErrorBound) -> tuple[Array, ...]:
        """Rank by |a|² + |b|² - 2a·b less its greatest rounding error, which makes it a lower bound."""
        rows, among, length, group, spread, divisor, _ = query
        points, targets = take(self.points, rows), take(self.points, among)
        norms = squared_norms(points) * (1 - error.relative) + spread[rows]
        target_norms = squared_norms(targets) * (1 - error.relative) + spread[among]
        target_divisor, target_group = divisor[among], group[among]

        def search(piece: slice) -> tuple[Array, Array]:
            tile = matmul(-2 * points[piece, :], targets.T)
            tile += target_norms
            tile += norms[piece][:, None]
            tile /= divisor[rows[piece]][:, None] + target_divisor
            columns, bound = smallest(tile, length, (group[rows[piece]], target_group))
            return namespace(tile).where(columns < 0, -1, take(among, columns % among.shape[0])), bound

        return joined_map(search, spans(rows.shape[0], self.tile_size // among.shape[0]), points)
