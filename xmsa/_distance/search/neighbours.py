"""Nearest neighbours of single points, outside their own group."""

import math
from collections.abc import Callable

from ..._arrays.core import namespace
from ..._arrays.indexing import filled, positions, spans
from ..._arrays.types import Array
from ..._runtime.ranks import split
from ..._runtime.threads import joined_map
from ..groups import smallest
from ..spaces import Points, Space
from .screen import Query, Screen
from .ties import first_minimum


class Neighbours:
    """Searches a space: through a `Screen` if it is Euclidean, and otherwise a tile at a time."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.screen = None
        if isinstance(space, Points) and space.measure.plain:
            self.screen = Screen(space.x, space.tile_size, space.remainder)

    def shortlist(self, rows: Array, length: int, group: Array, reach: Array) -> tuple[Array, ...]:
        """Candidates (-1 for none), and a floor under all the others. Beyond `reach`, none are needed."""
        space = self.space

        def search(some: Array) -> tuple[Array, Array]:
            return smallest(space.tile(some, slice(0, space.n)), length, (group[some], group))

        if self.screen is None:
            return self._in_blocks(search, rows)
        reach = reach * reach if space.euclidean else reach  # The screen's distances are squared.
        spread, divisor = filled(space.n, 0, reach), filled(space.n, 0.5, reach)
        query = Query(rows, positions(space.n, rows), length, group, spread, divisor, reach)
        found, floor = self.screen.shortlist(query)
        return found, namespace(rows).sqrt(floor) if space.euclidean else floor

    def nearest(self, rows: Array, group: Array, columns: int) -> tuple[Array, ...]:
        """The nearest of the first so many points by the tie rule, and its distance."""

        def search(some: Array) -> tuple[Array, Array]:
            tile = self.space.tile(some, slice(0, columns))
            together = group[some][:, None] == group[:columns]
            return first_minimum(namespace(rows).where(together, math.inf, tile))

        return self._in_blocks(search, rows)

    def _in_blocks(self, search: Callable[[Array], tuple[Array, ...]], rows: Array) -> tuple[Array, ...]:
        def share(own: Array) -> tuple[Array, ...]:
            blocks = spans(own.shape[0], self.space.block_rows())
            return joined_map(lambda block: search(own[block]), blocks, own)

        return split(share, rows)
