"""How well clusters fit the data, and how many to keep."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend import (
    Array,
    as_matrix,
    detach,
    from_host,
    host_view,
    is_array,
    matmul,
    namespace,
    quiet_overflow,
    require_count,
    require_same_place,
    spans,
    squared_norms,
    to_host,
    widen,
)
from .._backend.budget import tile_size
from .._backend.groups import reduce_groups
from .._backend.indexing import filled, pick, positions, put_entries, take
from .._backend.progress import advance, progress
from .._backend.tiling import joined_map
from .._distance import cdist
from .._distance.metrics import largest_magnitude, safe_unit
from .._distance.spaces import Points, Space, open_space
from .._result import Result
from .._summary import Summary, Table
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


def _centroid_indices(x: Array, labels: np.ndarray) -> tuple[float, float]:
    """Calinski and Harabasz's index, and Davies and Bouldin's, of the centred rows `x`."""
    xp, n, partition = namespace(x), x.shape[0], _Partition(labels, x, 0)
    k, size = partition.k, from_host(np.bincount(labels), x, x.dtype)
    centroids = (partition.sums(x.T) / size).T

    def squared_residuals(rows: slice) -> tuple[Array]:
        residuals = x[rows, :] - take(centroids, partition.labels[rows])
        return (squared_norms(residuals),)

    (squares,) = joined_map(squared_residuals, spans(n, tile_size(x) // 2 // x.shape[1]), x)
    between, within = float(xp.sum(size * squared_norms(centroids))), float(xp.sum(squares))
    ratio = between * (n - k) / (within * (k - 1)) if within else math.inf if between else math.nan
    radius = partition.sums(xp.sqrt(squares)[None, :])[0, :] / size
    overlap = (radius[:, None] + radius) / cdist(centroids, centroids)
    put_entries(overlap, positions(k, x), positions(k, x), 0.0)
    return ratio, float(xp.mean(xp.max(xp.where(xp.isnan(overlap), 0.0, overlap), axis=1)))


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
        first is better when higher, the second when lower.
    """

    ks: tuple[int, ...]
    best: int
    silhouette: Array
    calinski_harabasz: Array
    davies_bouldin: Array

    def summary(self) -> Summary:
        """The measures as text, which a notebook shows as a table."""
        table = {"k": self.ks, "Silhouette": self.silhouette}
        if self.calinski_harabasz is not None:
            table |= {"Calinski-Harabasz": self.calinski_harabasz, "Davies-Bouldin": self.davies_bouldin}
        return Summary(
            "Number of clusters", [Table("", table), f"The silhouette is highest at k = {self.best}."]
        )


def choose_k(x: Any, tree: Tree, ks: Iterable[int] = range(2, 11), **params: Any) -> KChoice:
    """Score several cuts of a tree, in one pass over the distances.

    Parameters
    ----------
    x, **params
        What was passed to `linkage` or `cluster_variables`.
    tree : Tree
    ks : iterable of int, default 2 to 10
        Those that are not below the number of leaves are left out.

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
        rows = detach(as_matrix(x, "x"))
        rows = widen(rows if (view := host_view(rows)) is None else view)
        rows = rows / safe_unit(largest_magnitude(rows), rows)
        rows -= xp.mean(rows, axis=0)
        with quiet_overflow():
            table = np.array([_centroid_indices(rows, labels) for labels in cuts])
        indices = [_like(column, like) for column in table.T]
    return KChoice(ks, ks[int(np.argmax(means.round(12)))], _like(means, like), *indices)
