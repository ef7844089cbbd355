"""Points sorted into balls around pivots, so that the triangle inequality can rule out whole balls."""

import math

from ..._arrays.core import from_host, namespace, to_host
from ..._arrays.indexing import filled, positions, reduce_into, spans, take
from ..._arrays.types import Array
from ..._distance.pairwise import Targets
from ..._distance.search.products import tour
from ..._distance.search.ties import first_minimum
from ..._distance.spaces import Points
from ..._runtime import thresholds
from ..._runtime.threads import joined_map

# More than a tile's distance to a pivot can be off by, as a share of it.
_MARGIN = 1e-5


class Cells:
    """`cell` gives each point's ball. Balls with close numbers tend to be close.

    The distance, or its square root if it is a square, must obey the triangle inequality.
    """

    def __init__(self, points: Points, size: int) -> None:
        self.points = points
        x = points.x
        count = min(points.n // size + 1, thresholds.MOST_CELLS, math.isqrt(points.tile_size) + 1)
        pivots = take(x, positions(count, x) * points.n // count)
        path = tour(to_host(Targets(points.measure, pivots).tile(pivots)))
        self.pivots = Targets(points.measure, take(pivots, from_host(path, x)), rows=points.n)

        def assign(rows: slice) -> tuple[Array, Array]:
            return first_minimum(self._to_pivots(x[rows, :]))

        self.cell, distance = joined_map(assign, spans(points.n, points.tile_size // 4 // count), x)
        self.radius = filled(count, 0, x)
        reduce_into(self.radius, self.cell, distance, "maximum")

    def _to_pivots(self, x: Array) -> Array:
        tile = self.pivots.tile(x)
        return namespace(x).sqrt(tile) if self.points.measure.squared else tile

    def bounds(self, rows: Array) -> Array:
        """For each of `rows` and each ball, a distance that none of the ball's points comes within."""
        gap = self._to_pivots(take(self.points.x, rows)) * (1 - _MARGIN) - self.radius
        if self.points.error is not None:
            gap -= self.points.error[rows][:, None]
        gap = namespace(gap).where(gap > 0, gap, 0.0)
        return gap * gap if self.points.measure.squared else gap
