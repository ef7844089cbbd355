"""Searching the same rows again and again, without going over them for each query."""

import functools

from .._arrays.core import (
    contiguous,
    from_host,
    namespace,
    to_host,
    widen,
    widest_float,
)
from .._arrays.indexing import positions, take
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.loading import cached_property
from .._runtime.tiles import tile_size
from .comparison import Comparison
from .metrics import prepare
from .ranges import extent_of
from .search.exact import by_screen, by_tiles, by_tree, measured, require_room
from .search.kdtree import suits_tree
from .search.queries import QueryScreen, QueryTree, Shortlist
from .search.selection import Selection, Within, scaled_by

_ANGULAR = "cosine", "correlation"
_EUCLIDEAN = "euclidean", "sqeuclidean"


def is_moderate(x: Array) -> bool:
    """Whether `x` is finite, and its differences from any other such array can be squared as they are."""
    smallest, largest = extent_of(x)
    ceiling = float(namespace(x).finfo(widest_float(x)).max) ** 0.25
    return largest < ceiling and smallest > 1 / ceiling


def can_prepare(y: Array, comparison: Comparison) -> bool:
    """Whether the metric treats each row by itself, and a screen can serve it."""
    unweighted = comparison.metric in (*_EUCLIDEAN, "inner_product") and not comparison.params
    return (unweighted or comparison.metric in _ANGULAR) and is_moderate(y)


class PreparedSearch:
    """What can be kept between searches of the `plain` rows `y`: a screen, or a k-d tree."""

    def __init__(self, y: Array, comparison: Comparison) -> None:
        self.y = y
        self.comparison = comparison
        self.metric = comparison.metric
        self.tree: QueryTree | None = None

    def _points(self, x: Array) -> Array:
        if self.metric not in _ANGULAR:
            return x
        params = {name: from_host(to_host(v), x) for name, v in self.comparison.params.items()}
        return prepare(self.metric, params, widen(x)).rows

    @cached_property
    def screen(self) -> QueryScreen:
        return QueryScreen(self._points(self.y), tile_size(self.y), inner=self.metric == "inner_product")

    def _floor(self, floor: Array) -> Array:
        """In the user's units, from the screen's."""
        xp = namespace(floor)
        if self.metric not in _ANGULAR:
            return xp.sqrt(floor) if self.metric == "euclidean" else floor
        chord = xp.sqrt(floor) - (self.y.shape[1] + 16) * float(xp.finfo(floor.dtype).eps)
        return xp.where(chord > 0, chord * chord / 2, 0.0)

    def _suits_tree(self, x: Array) -> bool:
        if self.metric not in _EUCLIDEAN or x.shape[1] > thresholds.TREE_COLUMNS:
            return False
        return bool(suits_tree(self.comparison.space(x[:1, :], None), thresholds.TREE_COLUMNS))

    def search(self, x: Array, wanted: Selection) -> None:
        xp = namespace(x)
        whole = functools.cache(lambda: self.comparison.space(x, xp.astype(self.y, x.dtype, copy=False)))
        points = self._points(x)

        def shortlist(rows: Array, length: int) -> Shortlist:
            found, floor = self.screen.shortlist(take(points, rows), None, length)
            n, count = rows.shape[0], rows.shape[0] * length
            if count < self.y.shape[0]:  # Only the candidates need to be prepared.
                candidates = xp.astype(take(self.y, xp.reshape(found, (-1,))), x.dtype, copy=False)
                space = self.comparison.space(take(x, rows), candidates)
                d = measured(space, positions(n, x), xp.reshape(positions(count, x), found.shape), n)
            else:
                space = whole()
                d = measured(space, rows, found, x.shape[0])
            return Shortlist(found, scaled_by(d, space.factors), self._floor(floor))

        if isinstance(wanted, Within) and not wanted.has_room(x.shape[0] * self.y.shape[0]):
            require_room(whole(), positions(x.shape[0], x), x.shape[0], wanted)
        if self._suits_tree(x):
            self.tree = self.tree or QueryTree(
                contiguous(widen(self.y)), None, root=self.metric == "euclidean"
            )
            rows = by_tree(self.tree, contiguous(widen(x)), None, wanted, ())
        else:
            rows = by_screen(shortlist, wanted.rows, self.y.shape[0], wanted, ())
        if rows.shape[0]:
            by_tiles(whole(), rows, x.shape[0], wanted)
