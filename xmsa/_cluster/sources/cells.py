"""Points sorted into balls around pivots, so that the triangle inequality can rule out whole balls."""

import math

import numpy as np

from ..._arrays.indexing import filled, positions, reduce_into, spans, take
from ..._arrays.namespace import namespace
from ..._arrays.transfer import from_host, to_host
from ..._arrays.types import Array
from ..._distance.formulas import Term
from ..._distance.pairwise import Targets
from ..._distance.search.ties import first_minimum
from ..._distance.spaces import Points, Space
from ..._runtime.threads import joined_map

CELL_SIZE = 128
MOST_CELLS = 1024


def _tour(d: np.ndarray) -> np.ndarray:
    """A path through all the pivots that always goes on to the nearest, so that neighbours stay together."""
    path, visited = [0], np.zeros(len(d))
    for _ in range(len(d) - 1):
        visited[path[-1]] = math.inf
        path.append(int(np.argmin(d[path[-1]] + visited)))
    return np.array(path)


class Cells:
    """`cell` gives each point's ball. Balls with close numbers tend to be close."""

    def __init__(self, points: Points) -> None:
        x, formula = points.x, points.formula
        self.x, self.squared, self.error = x, formula.squared, points.error
        count = min(points.n // CELL_SIZE + 1, MOST_CELLS, math.isqrt(points.tile_size) + 1)
        pivots = take(x, positions(count, x) * points.n // count)
        path = _tour(to_host(Targets(formula, pivots, points.work).tile(pivots)))
        self.pivots = Targets(formula, take(pivots, from_host(path, x)), points.work)

        def assign(rows: slice) -> tuple[Array, Array]:
            return first_minimum(self._to_pivots(x[rows, :]))

        self.cell, distance = joined_map(assign, spans(points.n, points.tile_size // 4 // count), x)
        self.radius = filled(count, 0, x)
        reduce_into(self.radius, self.cell, distance, "maximum")

    @classmethod
    def of(cls, space: Space) -> "Cells | None":
        """Cells, if the distance or its square root is known to be a metric."""
        if isinstance(space, Points) and space.formula.term != Term.BRAY_CURTIS and space.formula.power >= 1:
            return cls(space)
        return None

    def _to_pivots(self, x: Array) -> Array:
        tile = self.pivots.tile(x)
        return namespace(x).sqrt(tile) if self.squared else tile

    def bounds(self, rows: Array) -> Array:
        """For each of `rows` and each ball, a distance that none of the ball's points comes within."""
        gap = self._to_pivots(take(self.x, rows)) * (1 - 1e-5) - self.radius
        if self.error is not None:
            gap -= self.error[rows][:, None]
        gap = namespace(gap).where(gap > 0, gap, 0.0)
        return gap * gap if self.squared else gap
