"""Choosing the number of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.core import from_host, is_array, to_host
from ..._arrays.floats import quiet_overflow
from ..._arrays.types import A, ArrayT
from ..._distance.spaces import Points
from ..._errors import InputError, InputTypeError, warn
from ..._input.missing import Missing
from ..._input.types import Rows
from ..._messages import Code, Message
from ..._moments.results import Moments
from ..._options import require_count
from ..._results.base import Result
from ..._results.summary import Summary, Table
from ..._runtime.kernels import job
from ..cuts import large_counts
from ..tree import Tree, require_tree
from .centroid_indices import NestedCentroids
from .silhouettes import silhouettes

# Silhouettes that agree to so many decimals are tied.
_DECIMALS = 12


@dataclass(frozen=True, eq=False, repr=False)
class KChoice(Result[ArrayT]):
    """Three measures of each cut of a tree.

    Attributes
    ----------
    ks : tuple of int
    best : int
        The k with the highest silhouette; the lowest such k in a tie.
    silhouette : array
        The mean silhouette under the tree's metric. Higher is better.
    calinski_harabasz, davies_bouldin : array or None
        Both compare Euclidean centroids, so they are None for precomputed distances, variables, rows with
        gaps, ``gower`` and ``jensenshannon``. The first is better when higher, the second when lower.
        Centroids are taken in the metric's own space: of weighted, standardized or whitened columns, or of
        unit vectors for ``cosine`` and ``correlation``. Under any other metric they are those of the rows,
        with the columns scaled by any weights.
    at_edge : bool
        Whether `best` is the first or last of `ks`, so that a better k may not have been tried. Neither 2
        nor one less than the number of leaves counts as an edge.
    dropped : array of int, or None
        The incomplete rows that the tree left out.
    coverage : array or None
        With `min_size`, the share of the rows that each cut puts in clusters. Only those are scored.
    """

    ks: tuple[int, ...]
    best: int
    silhouette: ArrayT
    calinski_harabasz: ArrayT | None
    davies_bouldin: ArrayT | None
    at_edge: bool = False
    dropped: ArrayT | None = None
    coverage: ArrayT | None = None

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows were left out."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    def _verdict(self) -> Message:
        if not self.at_edge:
            return Message("The silhouette is highest at k = {k}.", k=self.best)
        end = Message("largest" if self.best == self.ks[-1] else "smallest")
        template = "The silhouette is highest at k = {k}, the {end} tried, so a better k may lie beyond."
        return Message(template, k=self.best, end=end)

    def summary(self) -> Summary:
        """The measures as text, which a notebook shows as a table."""
        table = {"k": self.ks, "Silhouette": self.silhouette}
        if self.calinski_harabasz is not None:
            table |= {"Calinski-Harabasz": self.calinski_harabasz, "Davies-Bouldin": self.davies_bouldin}
        if self.coverage is not None:
            table["Coverage"] = self.coverage
        parts: list[str | Table] = [Table("", table), self._verdict()]
        if self.n_dropped:
            parts.append(f"Incomplete rows dropped: {self.n_dropped}")
        return Summary("Number of clusters", parts)


def _centroid_indices(points: Points, cuts: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Both indices of each cut, as two rows."""
    if all(labels.min() >= 0 for labels in cuts):
        return np.array(list(map(NestedCentroids(points, cuts[-1], weights).indices, cuts))).T.copy()
    table = []
    for labels in cuts:  # Each has other rows.
        kept = np.flatnonzero(labels >= 0)
        centroids = NestedCentroids(points.take(from_host(kept, points.like)), labels[kept], weights[kept])
        table.append(centroids.indices(labels[kept]))
    return np.array(table).T.copy()


def choose_k(
    x: Rows[A] | Moments[A],
    tree: Tree,
    ks: Iterable[int] = range(2, 11),
    *,
    min_size: float | None = None,
    missing: Missing | None = None,
    **params: Any,
) -> KChoice[A]:
    r"""Score several cuts of a tree, in one pass over the distances.

    Parameters
    ----------
    x : array, data frame, batches or Moments
        What was passed to `linkage` or `cluster_variables`.
    tree : Tree
        The tree to cut. Each row counts as often as its weight in the tree says.
    ks : iterable of int, default 2 to 10
        Those that are not below the number of leaves are left out. If the best is at an edge of the
        range, a `StatisticalWarning` says so.
    min_size : int, optional
        As for `Tree.cut`. Rows with the label -1 are not scored, and a k that no cut gives is left out.
    missing : {"raise", "drop", "pairwise"}, optional
        By default as for the tree. Any other choice must leave the same rows.
    **params
        Parameters of the metric, in place of the tree's own.

    Returns
    -------
    KChoice

    Notes
    -----
    The best cut has the highest mean `silhouette`. With $B$ and $W$ the sums of squares between and within
    the $k$ clusters of $n$ rows, and $s_i$ the mean distance of cluster $i$ from its centroid $c_i$,

    $$\mathrm{CH} = \frac{B / (k - 1)}{W / (n - k)}, \qquad
    \mathrm{DB} = \frac{1}{k} \sum_i \max_{j \ne i} \frac{s_i + s_j}{\lVert c_i - c_j \rVert}.$$

    References
    ----------
    Caliński, T. and Harabasz, J. (1974). A dendrite method for cluster analysis. *Communications in
    Statistics* 3(1), 1-27.

    Davies, D. L. and Bouldin, D. W. (1979). A cluster separation measure. *IEEE Transactions on Pattern
    Analysis and Machine Intelligence* 1(2), 224-227.

    Examples
    --------
    >>> import xmsa
    >>> x = [[0], [1], [10], [11], [20], [21]]
    >>> xmsa.choose_k(x, xmsa.linkage(x)).best
    3
    """
    require_tree(tree, "tree")
    if not isinstance(ks, Iterable):
        raise InputTypeError("ks", f"ks must list numbers of clusters, as range(2, 11) does, not {ks!r}.")
    counts = [require_count(k, "Each of ks", 2) for k in (to_host(ks).tolist() if is_array(ks) else ks)]
    if not (ks := tuple(sorted({k for k in counts if k < tree.n}))):
        template = "{argument} has no count from 2 to {most}, for a tree of {n} leaves."
        raise InputError("ks", template, most=tree.n - 1, n=tree.n)
    most = tree.n - 1
    if (large := tree._large(min_size)) is not None:
        most = min(most, int(large_counts(to_host(tree.merges), large).max()))
        ks = tuple(k for k in ks if k <= most) or ks  # If none is left, the cut says why.
    cuts = [tree._labels(k, None, large) for k in ks]
    weights = tree._mass()[: tree.n]
    space, like = (tree if missing is None else replace(tree, missing=missing))._space(x, params)
    indices: list[Any] = [None, None]
    with quiet_overflow(), job(space.kernel_saving):
        scores = zip(map(to_host, silhouettes(space, cuts, weights)), cuts, strict=True)
        means = np.array([np.average(each[cut >= 0], weights=weights[cut >= 0]) for each, cut in scores])
        if isinstance(space, Points) and tree.metric != "gower" and not space.measure.has_suffix:
            indices = [from_host(row, like, like.dtype) for row in _centroid_indices(space, cuts, weights)]
    best = ks[int(np.argmax(means.round(_DECIMALS)))]
    at_edge = len(ks) > 1 and best in (ks[0], ks[-1]) and 2 < best < most
    dropped = None if tree.dropped is None else from_host(to_host(tree.dropped), like)
    choice = KChoice(ks, best, from_host(means, like, like.dtype), indices[0], indices[1], at_edge, dropped)
    if large is not None:
        coverage = [np.average(labels >= 0, weights=weights) for labels in cuts]
        choice = replace(choice, coverage=from_host(coverage, like, like.dtype))
    if at_edge:
        warn("{verdict} Pass a wider range as {option}.", verdict=choice._verdict(), option=Code("ks"))
    return choice
