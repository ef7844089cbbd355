"""Nearest neighbours of single points, outside their own group."""

import math

from ..._arrays.indexing import filled, positions, spans
from ..._arrays.namespace import namespace
from ..._arrays.types import Array
from ..._runtime.threads import joined_map
from ..groups import smallest
from ..spaces import Points, Space
from .screen import Query, Screen
from .ties import first_minimum


class Neighbours:
    def __init__(self, space: Space) -> None:
        self.space, self.screen, self.root = space, None, False
        if isinstance(space, Points) and space.formula.plain:
            self.screen = Screen(space.x, space.work, space.tile_size, space.remainder)
            self.root = space.formula.root

    def shortlist(self, rows: Array, count: int, group: Array, reach: Array) -> tuple[Array, Array]:
        """Candidates (-1 for none), and a floor under all the others. Beyond `reach`, none are needed."""
        space, xp = self.space, namespace(rows)
        if self.screen is None:

            def search(piece: slice) -> tuple[Array, Array]:
                tile = space.tile(rows[piece], slice(0, space.n))
                return smallest(tile, count, group[rows[piece]], group, space.work)

            found, floor = joined_map(search, spans(rows.shape[0], space.block_rows()), rows)
            return found, floor
        spread, half = filled(space.n, 0, reach), filled(space.n, 0.5, reach)
        reach = reach * reach if self.root else reach
        found, floor = self.screen.shortlist(
            Query(rows, positions(space.n, rows), count, group, spread, half, reach)
        )
        return found, xp.sqrt(floor) if self.root else floor

    def nearest(self, rows: Array, group: Array, columns: int) -> tuple[Array, Array]:
        """The nearest of the first so many points by the tie rule, and its distance."""
        space, xp = self.space, namespace(rows)

        def search(piece: slice) -> tuple[Array, Array]:
            tile = space.tile(rows[piece], slice(0, columns))
            return first_minimum(xp.where(group[rows[piece]][:, None] == group[:columns], math.inf, tile))

        found, distance = joined_map(search, spans(rows.shape[0], space.block_rows()), rows)
        return found, distance
