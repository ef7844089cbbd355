"""How well clusters fit the data, and how many to keep."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.double_words import two_sum
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import filled, pick, positions, put_entries, spans, take
from .._arrays.linalg import matmul, squared_norms
from .._arrays.namespace import is_array, namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._distance.blocks import map_rows
from .._distance.formulas import Term
from .._distance.groups import reduce_groups
from .._distance.metrics import prepare
from .._distance.spaces import Points, Space, open_space
from .._errors import warn
from .._input.checks import require_same_place, require_unmasked
from .._options import require_count
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.progress import advance, progress
from .._runtime.threads import joined_map
from .tree import Tree

_FEW = 48  # Up to this many clusters, a product with their indicators is the fastest way to sum by cluster.


class _Partition:
    """Labels from 0 to ``k - 1``, for summing the columns of tiles by cluster."""

    def __init__(self, labels: np.ndarray, like: Array, work: float) -> None:
        self.k, self.work, self.labels = int(labels.max()) + 1, work, from_host(labels, like)
        self.ones = filled(len(labels), 1, like)
        if self.k <= _FEW:
            self.indicators = namespace(like).astype(
                self.labels[:, None] == positions(self.k, like), like.dtype
            )

    def add(self, out: Array, tile: Array, columns: slice) -> None:
        if self.k <= _FEW:
            out += matmul(tile, self.indicators[columns, :])
        else:
            rows = positions(tile.shape[0], tile), filled(tile.shape[0], 1, tile)
            reduce_groups(out, tile, rows, (self.labels[columns], self.ones[columns]), "add", self.work)

    def sums(self, tile: Array) -> Array:
        out = filled((tile.shape[0], self.k), 0, tile)
        self.add(out, tile, slice(0, tile.shape[1]))
        return out


def _silhouettes(space: Space, cuts: list[np.ndarray]) -> tuple[Array, ...]:
    """Each row's silhouette under each of the nested `cuts`, from one pass over the distances."""
    xp, like, finest = namespace(space.like), space.like, max(cuts, key=np.max)
    fine, leaders = _Partition(finest, like, space.work), np.unique(finest, return_index=True)[1]
    coarser = [_Partition(labels[leaders], like, space.work) for labels in cuts]
    sizes = [from_host(np.bincount(labels), like, like.dtype) for labels in cuts]
    everything = positions(space.n, like)

    def measure(rows: slice) -> tuple[Array, ...]:
        totals, scores = filled((rows.stop - rows.start, fine.k), 0, like), []
        for columns, tile in space.tiles(everything[rows], slice(0, space.n)):
            fine.add(totals, tile, columns)
        for partition, size in zip(coarser, sizes, strict=True):
            sums, own = partition.sums(totals), partition.labels[fine.labels[rows]]
            within, means = pick(sums, own) / (size[own] - 1), sums / size
            put_entries(means, positions(own.shape[0], own), own, math.inf)
            nearest = xp.min(means, axis=1)
            larger = xp.maximum(within, nearest)
            scores.append(xp.where((size[own] > 1) & (larger > 0), (nearest - within) / larger, 0.0))
        advance(rows.stop - rows.start)
        return tuple(scores)

    # Long rows make much work of a small table, which the threads must share.
    height = min(4 * space.block_rows(), max(64, int(32 * space.tile_size * space.n / space.work)))
    with quiet_overflow(), progress("silhouette", space.n, "rows"):
        return joined_map(measure, spans(space.n, height), like)


def _like(values: Array, like: Array) -> Array:
    values = from_host(values, like) if isinstance(values, np.ndarray | np.generic) else values
    return namespace(like).astype(values, like.dtype)


def _numbered(labels: Any, n: int, like: Array) -> np.ndarray:
    if is_array(labels) and not isinstance(labels, np.ndarray):
        require_same_place(labels, "labels", like, "x")
    require_unmasked(labels, "labels")
    labels = to_host(labels) if is_array(labels) else np.asarray(labels)
    if labels.shape != (n,):
        raise ValueError(f"labels must hold one label for each of {n} rows, but has shape {labels.shape}.")
    if labels.dtype.kind in "fO":
        for i, label in enumerate(labels.tolist()):
            if label is None or str(label) in ("nan", "<NA>"):
                raise ValueError(f"labels is missing in row {i}. Drop that row or give it a label.")
        labels = labels.astype(str) if labels.dtype.kind == "O" else labels
    names, numbers = np.unique(labels, return_inverse=True)
    if not 2 <= len(names) < n:
        raise ValueError(f"labels has {len(names)} cluster(s), but a silhouette needs from 2 to {n - 1}.")
    return numbers


def silhouette(
    x: Any, labels: Any, metric: str = "euclidean", *, per_row: bool = False, **params: Any
) -> Array:
    """The mean silhouette: from -1 to 1, and high if rows are nearer their own cluster than any other.

    Parameters
    ----------
    x, metric, **params
        As for `linkage`. The distances are never stored.
    labels : array or sequence (n,)
        Numbers or text.
    per_row : bool, default False
        Return each row's (b - a) / max(a, b), where a is its mean distance to the rest of its cluster and b
        that to the nearest other cluster. A row that is alone has 0.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.silhouette([[0], [1], [4]], ["a", "a", "b"], per_row=True).round(3).tolist()
    [0.75, 0.667, 0.0]
    """
    space, like = open_space(x, metric, params)
    (scores,) = _silhouettes(space, [_numbered(labels, space.n, like)])
    return _like(scores, like) if per_row else _like(namespace(scores).mean(scores), like)[()]


def _euclidean_points(points: Points) -> Points:
    """The Euclidean space of the metric; if it has none, that of the rows, with the same weights."""
    formula, w = points.formula, points.formula.weights
    if formula.term == Term.SQUARE:
        return replace(points, formula=replace(formula, root=True))
    if points.euclidean:
        return points
    if w is not None:
        powers = {Term.ABSOLUTE: 1.0, Term.LARGEST: math.inf, Term.POWER: formula.power}
        w = (w / namespace(w).max(w)) ** (2 / powers.get(formula.term, 2.0))
    prepared = prepare("euclidean", {"w": w}, points.x, precise=True)
    return replace(points, x=prepared.rows, formula=prepared.formula)


class _Centroids:
    """The centroids of nested cuts, each as an offset from a member: so tight clusters keep their digits."""

    def __init__(self, points: Points, finest: np.ndarray) -> None:
        like = points.like
        self.points, self.fine = points, _Partition(finest, like, 0)
        self.leaders = np.unique(finest, return_index=True)[1]
        self.blocks = spans(points.n, points.tile_size // 8 // points.x.shape[1])
        rows, leaders = positions(points.n, like), from_host(self.leaders[finest], like)
        (self.gaps,) = map_rows(lambda _, i, j: (self._differences(i, j),), points.x, rows, leaders)
        self.totals = self.fine.sums(self.gaps.T).T
        self.sizes = from_host(np.bincount(finest), like, like.dtype)

    def _differences(self, i: Array, j: Array) -> Array:
        x, remainder = self.points.x, self.points.remainder
        gaps = take(x, i) - take(x, j)
        return gaps if remainder is None else gaps + (take(remainder, i) - take(remainder, j))

    def _distances(self, anchors: Array, offsets: Array) -> Array:
        """The distances between the rows `anchors`, each moved by its offset."""
        members = self.points.take(anchors)
        x, remainder = two_sum(
            members.x, offsets if members.remainder is None else offsets + members.remainder
        )
        return replace(members, x=x, remainder=remainder).matrix()

    def _lengths(self, centres: Array) -> Array:
        """Each row's distance from a centre, given for each finest cluster as an offset from its leader."""
        xp, formula = namespace(centres), self.points.formula

        def measure(rows: slice) -> tuple[Array]:
            gaps, own = self.gaps[rows, :], take(centres, self.fine.labels[rows])
            return (xp.sqrt(squared_norms(gaps - own)) if formula.plain else formula(gaps.T, own.T),)

        return joined_map(measure, self.blocks, centres)[0]

    def indices(self, labels: np.ndarray) -> tuple[float, float]:
        """Calinski and Harabasz's index of a cut, and Davies and Bouldin's."""
        like, n = self.points.like, self.points.n
        xp, coarse = namespace(like), _Partition(labels[self.leaders], like, 0)
        k, size = coarse.k, from_host(np.bincount(labels), like, like.dtype)
        anchors = from_host(np.unique(labels, return_index=True)[1], like)
        shifts = self._differences(from_host(self.leaders, like), anchors[coarse.labels])
        offsets = (coarse.sums((self.totals + shifts * self.sizes[:, None]).T) / size).T
        lengths = self._lengths(take(offsets, coarse.labels) - shifts)
        apart = self._distances(anchors, offsets)

        unit = xp.maximum(xp.max(apart), xp.max(lengths))  # In it, no square overflows.
        between = xp.sum(size[:, None] * size * (apart / unit) ** 2) / (2 * n)
        within = xp.sum((lengths / unit) ** 2)
        radius = coarse.sums(self.fine.sums(lengths[None, :]))[0, :] / size
        overlap = (radius[:, None] + radius) / apart
        put_entries(overlap, positions(k, like), positions(k, like), 0.0)
        worst = xp.max(xp.where(xp.isnan(overlap), 0.0, overlap), axis=1)
        return float(between * (n - k) / (within * (k - 1))), float(xp.mean(worst))


@dataclass(frozen=True, eq=False, repr=False)
class KChoice(Result):
    """Three measures of each cut of a tree.

    Attributes
    ----------
    ks : tuple of int
    best : int
        The k with the highest silhouette; the lowest such k in a tie.
    silhouette : array
        The mean silhouette under the tree's metric. Higher is better.
    calinski_harabasz, davies_bouldin : array or None
        Both compare Euclidean centroids, so they are None for precomputed distances and for variables. The
        first is better when higher, the second when lower. Centroids are taken in the metric's own space:
        of weighted, standardized or whitened columns, or of unit vectors for ``cosine`` and ``correlation``.
        Under any other metric they are those of the rows, with the columns scaled by any weights.
    at_edge : bool
        Whether `best` is the first or last of `ks`, so that a better k may not have been tried. Neither 2
        nor one less than the number of leaves counts as an edge.
    """

    ks: tuple[int, ...]
    best: int
    silhouette: Array
    calinski_harabasz: Array
    davies_bouldin: Array
    at_edge: bool = False

    def _verdict(self) -> str:
        verdict = f"The silhouette is highest at k = {self.best}"
        if not self.at_edge:
            return f"{verdict}."
        end = "largest" if self.best == self.ks[-1] else "smallest"
        return f"{verdict}, the {end} tried, so a better k may lie beyond."

    def summary(self) -> Summary:
        """The measures as text, which a notebook shows as a table."""
        table = {"k": self.ks, "Silhouette": self.silhouette}
        if self.calinski_harabasz is not None:
            table |= {"Calinski-Harabasz": self.calinski_harabasz, "Davies-Bouldin": self.davies_bouldin}
        return Summary("Number of clusters", [Table("", table), self._verdict()])


def choose_k(x: Any, tree: Tree, ks: Iterable[int] = range(2, 11), **params: Any) -> KChoice:
    """Score several cuts of a tree, in one pass over the distances.

    Parameters
    ----------
    x
        What was passed to `linkage` or `cluster_variables`.
    tree : Tree
    ks : iterable of int, default 2 to 10
        Those that are not below the number of leaves are left out. If the best is at an edge of the
        range, a `StatisticalWarning` says so.
    **params
        Parameters of the metric, in place of the tree's own.

    Examples
    --------
    >>> import xmsa
    >>> x = [[0], [1], [10], [11], [20], [21]]
    >>> xmsa.choose_k(x, xmsa.linkage(x)).best
    3
    """
    if not isinstance(tree, Tree):
        raise TypeError(f"tree must be the Tree that linkage gives, not a {type(tree).__name__}.")
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must list numbers of clusters, as range(2, 11) does, not {ks!r}.")
    counts = [require_count(k, "Each of ks", 2) for k in (to_host(ks).tolist() if is_array(ks) else ks)]
    if not (ks := tuple(sorted({k for k in counts if k < tree.n}))):
        raise ValueError(f"ks has no count from 2 to {tree.n - 1}, for a tree of {tree.n} leaves.")
    cuts = [to_host(tree.cut(k)) for k in ks]
    space, like = tree._space(x, params)
    xp = namespace(space.like)
    means = to_host(xp.stack([xp.mean(scores) for scores in _silhouettes(space, cuts)]))
    indices = [None, None]
    if isinstance(space, Points):
        with quiet_overflow():
            centroids = _Centroids(_euclidean_points(space), cuts[-1])
            table = np.array([centroids.indices(labels) for labels in cuts])
            indices = [_like(column, like) for column in table.T]
    best = ks[int(np.argmax(means.round(12)))]
    at_edge = len(ks) > 1 and best in (ks[0], ks[-1]) and 2 < best < tree.n - 1
    choice = KChoice(ks, best, _like(means, like), indices[0], indices[1], at_edge)
    if at_edge:
        warn(f"{choice._verdict()} Pass a wider range as ks.")
    return choice
