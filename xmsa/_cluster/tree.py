"""The result of hierarchical clustering."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from .._arrays.core import from_host, is_array, namespace, to_host
from .._arrays.floats import item_size
from .._arrays.indexing import inverse_permutation
from .._arrays.types import A, Array, ArrayT
from .._distance.condensed import Layout
from .._distance.gaps import kept_mask, with_blank_rows
from .._distance.gower import picked_columns
from .._distance.metrics import METRIC_NAMES, Metric, own_name
from .._distance.spaces import Space, open_space
from .._distance.variables import VARIABLE_METRICS, variable_distances
from .._errors import InputError, InputTypeError
from .._input.checks import as_array
from .._input.frames import as_frame, column_names, row_names
from .._input.missing import Missing, kept_rows, with_gaps
from .._input.names import column_order
from .._input.types import Data, Names
from .._messages import Code
from .._options import require_count, require_option
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.kernels import job
from .._runtime.memory import require_memory
from . import cuts, walks
from .cophenetic import Cophenetic, TreeDistances
from .lance_williams import Method
from .linkage_matrix import read_linkage_matrix
from .ordering import optimal_merges, require_room
from .rand_index import adjusted_rand
from .weights import open_weighted_space

_COLUMN_VALUES = ("w", "V", "VI")
_COLUMN_LISTS = ("categorical", "asymmetric")
_COLUMN_PARAMETERS = _COLUMN_VALUES + _COLUMN_LISTS


def metric_fields(x: Any, params: dict[str, Any], like: Array) -> dict[str, Any]:
    """The fields in which a tree of `x` keeps the checked `params`, as copies that live where `like` does."""
    fields: dict[str, Any] = {"p": float(params["p"])} if "p" in params else {}
    for name in _COLUMN_PARAMETERS:
        if (value := params.get(name)) is None:
            continue
        if name in _COLUMN_VALUES:
            fields[name] = from_host(to_host(as_array(value, name)).copy(), like)
        else:
            fields[name] = tuple(int(k) if isinstance(k, Integral) else str(k) for k in picked_columns(value))
        fields["columns"] = column_names(x)
    return fields


def _several(value: Any) -> list[Any] | None:
    """The items of a sequence or a vector; None for anything else."""
    if is_array(value):
        return to_host(value).tolist() if value.ndim else None
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else None


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Result[ArrayT]):
    """A hierarchy over `n` leaves, numbered from 0. Merge i makes cluster ``n + i``, as in SciPy.

    Rows that were dropped are no leaves. `merges` and `to_scipy` number the leaves alone, and `leaves` gives
    their rows. Everything else goes by the rows of the input.

    Attributes
    ----------
    merges : array of int (n - 1, 2)
        The left and the right cluster of each merge: from `linkage`, the lower number first. There are fewer
        merges under `max_height`.
    heights : array (n - 1,)
        They never fall, except at the inversions of centroid and median linkage.
    sizes : array of int (n - 1,)
        The leaves in each new cluster, whatever their weights.
    n : int
    method, metric : str
        The method is ``"unknown"`` if `from_scipy` was not told it.
    names : tuple or None
        A pandas index for rows, with any that were dropped; the column names for variables.
    max_height : float or None
        Where merging was stopped.
    w, p, V, VI : array, float or None
        The parameters that the metric was given. Whatever measures the rows again uses them.
    columns : tuple or None
        The names of the columns that the metric's parameters belong to.
    algorithm : str or None
        What made the merges, in order, such as ``"rounds on centroids, chains on matrix"``. It may differ
        between runs that give the same tree. None in a tree that an earlier version saved.
    categorical, asymmetric : tuple or None
        The columns that were marked so for ``gower``.
    missing : str
        How missing values were treated, as they are when the rows are measured again.
    dropped : array of int, or None
        The positions in the input of the incomplete rows that were left out.
    weights : array or None
        The weight of each row of the input. Rows of weight 0 are no leaves.
    """

    merges: ArrayT
    heights: ArrayT
    sizes: ArrayT
    n: int
    method: Method | Literal["unknown"]
    metric: str
    names: Names | None = None
    max_height: float | None = None
    w: ArrayT | None = None
    p: float | None = None
    V: ArrayT | None = None
    VI: ArrayT | None = None
    columns: Names | None = None
    algorithm: str | None = None
    categorical: Names | None = None
    asymmetric: Names | None = None
    missing: Missing = "raise"
    dropped: ArrayT | None = None
    weights: ArrayT | None = None

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows were left out."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    @property
    def _not_leaves(self) -> np.ndarray:
        """The positions in the input that no leaf has. A tree of variables drops rows, but no column."""
        whole = self.dropped is None or self.metric in VARIABLE_METRICS
        dropped = np.empty(0, np.int64) if whole else to_host(self.dropped)
        weights = self._row_weights
        return dropped if weights is None else np.union1d(dropped, np.flatnonzero(weights == 0))

    @property
    def _row_weights(self) -> np.ndarray | None:
        return None if self.weights is None else to_host(self.weights).astype(np.float64)

    @property
    def _n_given(self) -> int:
        return self.n + len(self._not_leaves)

    @property
    def _places(self) -> np.ndarray:
        return kept_rows(self._n_given, self._not_leaves)

    @property
    def leaves(self) -> ArrayT:
        """The position in the input of each leaf, which is its number unless rows were dropped."""
        return from_host(self._places, self.merges)

    def _shown_names(self) -> list[str]:
        return [name for name in super()._shown_names() if (name, self.missing) != ("missing", "raise")]

    def _merges_up_to(self, height: float) -> int:
        heights = to_host(self.heights)
        with np.errstate(over="ignore"):
            above = heights > heights.dtype.type(height * cuts.ON_BOUNDARY)
        return int(above.argmax()) if above.any() else len(heights)

    def _up_to(self, height: float) -> Self:
        kept = slice(0, self._merges_up_to(height))
        parts = {name: getattr(self, name)[kept, ...] for name in ("merges", "heights", "sizes")}
        return dataclasses.replace(self, max_height=height, **parts)

    def _mass(self) -> np.ndarray:
        """The rows that each leaf and each cluster counts as."""
        if (weights := self._row_weights) is None:
            return np.r_[np.ones(self.n), to_host(self.sizes)]
        return walks.totals(to_host(self.merges), weights[self._places])

    def _checked_size(self, min_size: Any) -> float:
        """A count of rows; or with weights, any positive number."""
        if self.weights is not None and isinstance(min_size, float | np.floating) and min_size > 0:
            return float(min_size)
        return require_count(min_size, "min_size", 1)

    def _large(self, min_size: float | None) -> np.ndarray | None:
        """Which leaves and clusters have `min_size` rows."""
        return None if min_size is None else cuts.is_large(self._mass(), self._checked_size(min_size))

    def _beyond_the_top(self, argument: str, value: float) -> InputError:
        return InputError(
            argument,
            "{argument} is {value}, but the tree stops at {stop}, with {left} clusters. "
            "Build it with a higher one, or none.",
            value=value,
            stop=Code("max_height", self.max_height),
            left=self.n - self.heights.shape[0],
        )

    def _merges_below(self, height: Any) -> int:
        height = float(height) if is_array(height) and height.ndim == 0 else height
        if not isinstance(height, Real) or math.isnan(height):
            raise InputError("height", "{argument} must be a number, not {value!r}.", value=height)
        if self.heights.shape[0] < self.n - 1 and float(height) > (self.max_height or 0):
            raise self._beyond_the_top("height", float(height))
        return self._merges_up_to(float(height))

    def _merges_leaving(self, k: Any, large: np.ndarray | None) -> int:
        """The most merges that leave `k` clusters; or, if some are marked as `large`, `k` of those."""
        if large is None:
            count = self.n - require_count(k, "k", 1, self.n)
            if count > self.heights.shape[0]:
                raise self._beyond_the_top("k", k)
            return count
        counts = cuts.large_counts(to_host(self.merges), large)
        if require_count(k, "k") > counts.max():
            template = "{argument} is {k}, but no cut has more than {most} cluster(s) of {option} rows."
            raise InputError("k", template, k=k, most=int(counts.max()), option=Code("min_size"))
        if k < counts[-1]:
            raise self._beyond_the_top("k", k)
        return int(np.flatnonzero(counts == k)[-1])

    def _labels(self, k: Any, height: Any, large: np.ndarray | None = None) -> np.ndarray:
        if (k is None) == (height is None):
            raise InputTypeError("k", "Give either k, the number of clusters, or height=, but not both.")
        count = self._merges_below(height) if k is None else self._merges_leaving(k, large)
        return cuts.large_labels(to_host(self.merges)[:count], self.n, large)

    def _by_row(self, labels: np.ndarray) -> ArrayT:
        return from_host(with_gaps(labels, self._not_leaves, -1), self.merges)

    def cut(
        self,
        k: int | Iterable[int] | None = None,
        *,
        height: float | Iterable[float] | None = None,
        min_size: float | None = None,
    ) -> ArrayT:
        """The cluster of each leaf, counted from 0 in order of first appearance. A dropped row has -1.

        Parameters
        ----------
        k : int or sequence of int, optional
            Exactly this many clusters, ties and inversions notwithstanding: the last k - 1 merges are undone.
        height : float or sequence of float, optional
            Instead, keep the merges before the first one above this height.
        min_size : int, optional
            Clusters of fewer rows, or of less weight, get -1. They do not count towards `k`: the cut is the
            highest that has `k` others.

        Returns
        -------
        array of int (n,) or (n, cuts)
            With a column for each value, if `k` or `height` is a sequence.

        Examples
        --------
        >>> import xmsa
        >>> tree = xmsa.linkage([[0], [1], [5], [7], [40]], "single")
        >>> tree.cut(2).tolist(), tree.cut(2, min_size=2).tolist()
        ([0, 0, 0, 0, 1], [0, 0, 1, 1, -1])
        >>> tree.cut(height=[1, 4]).T.tolist()
        [[0, 0, 1, 2, 3], [0, 0, 0, 0, 1]]
        """
        large = self._large(min_size)
        if (ks := _several(k)) is not None:
            columns = [self._labels(each, height, large) for each in ks]
        elif (heights := _several(height)) is not None:
            columns = [self._labels(k, each, large) for each in heights]
        else:
            return self._by_row(self._labels(k, height, large))
        if not columns:
            raise InputError("k", "The sequence of cuts is empty. Give at least one k or height.")
        return self._by_row(np.column_stack(columns))

    def groups(
        self, k: int | None = None, *, height: float | None = None, min_size: float | None = None
    ) -> list[list[Any]]:
        """The members of each cluster of one `cut`: by name if the leaves have names, else by position."""
        labels = self._labels(k, height, self._large(min_size))
        members = self._places[np.argsort(labels, kind="stable")].tolist()
        members = members if self.names is None else [self.names[i] for i in members]
        ends = np.cumsum(np.bincount(labels + 1)).tolist()
        return [members[start:end] for start, end in itertools.pairwise(ends)]

    def _require_whole(self) -> None:
        if self.heights.shape[0] < self.n - 1:
            template = "The tree stops at {stop}, so some leaves never meet. Build all of it."
            raise InputError(None, template, stop=Code("max_height"))

    def stable_clusters(self, min_size: float) -> ArrayT:
        r"""The clusters that last longest, each at its own height: HDBSCAN's selection by excess of mass.

        Parameters
        ----------
        min_size : int
            The fewest rows, or the least weight, of a cluster.

        Returns
        -------
        array of int (n,)
            Counted as by `cut`, with -1 for noise. The whole table is never a cluster, so all is noise if
            no merge joins two clusters of `min_size`.

        Notes
        -----
        With $\lambda = 1 / \text{height}$, the stability of a cluster that splits off at $\lambda_0$ is
        $\sum_i (\lambda_i - \lambda_0)$, where row $i$ leaves it at $\lambda_i$. The disjoint clusters with
        the greatest total are chosen. From single linkage, this is HDBSCAN with ``min_samples=1``.

        References
        ----------
        Campello, R. J. G. B., Moulavi, D. and Sander, J. (2013). Density-based clustering based on
        hierarchical density estimates. *PAKDD 2013*, 160-172.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.linkage([[0], [1], [5], [7], [40]], "single").stable_clusters(2).tolist()
        [0, 0, 1, 1, -1]
        """
        min_size = self._checked_size(min_size)
        self._require_whole()
        merges, heights = to_host(self.merges), to_host(self.heights)
        if walks.has_inversions(merges, heights):
            template = (
                "The tree has a merge that is lower than one within it. Use 'ward' or 'average' linkage."
            )
            raise InputError(None, template)
        return self._by_row(cuts.stable_labels(merges, heights, self._mass(), min_size))

    def _whole(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Merges, heights and sizes on the host, with what `max_height` left apart joined at infinity."""
        return walks.completed(to_host(self.merges), to_host(self.heights), to_host(self.sizes), self.n)

    @property
    def leaf_order(self) -> ArrayT:
        """The leaves from left to right in the dendrogram, by their positions in the input."""
        merges, _, sizes = self._whole()
        order = inverse_permutation(walks.left_edges(merges, sizes)[: self.n])
        return from_host(self._places[order], self.merges)

    def cophenetic(self) -> ArrayT:
        """The height at which each pair of leaves first shares a cluster, in the layout of `pdist`."""
        n = self._n_given
        layout = Layout(n, n, condensed=True)
        size = layout.size * item_size(self.heights) * (1 if n == self.n else 3)
        what = f"The matrix of {self.n:,} leaves"
        for place in (self.heights, to_host(self.heights)):
            require_memory(size, place, what, "cophenetic_correlation does without it.")
        table: Array = Cophenetic(*self._whole()).condensed()
        if n > self.n:
            table = with_blank_rows(table, layout, kept_mask(n, self._not_leaves, table))
        return from_host(table, self.heights)

    def _metric_arguments(self, x: Any, params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The tree's parameters that `params` does not replace, and `x` with its columns in their order."""
        kept = {name: getattr(self, name) for name in ("p", *_COLUMN_PARAMETERS) if name not in params}
        kept = {name: value for name, value in kept.items() if value is not None}
        if self.columns is not None and kept.keys() & _COLUMN_PARAMETERS:
            order = column_order(column_names(x), self.columns, "x and the tree")
            if order is not None:
                x = x[:, order] if is_array(x) else as_frame(x)[:, order].to_native()
        return x, kept

    def _space(self, x: Any, params: dict[str, Any]) -> tuple[Space, Array]:
        """The distances that the tree was built from, and an array that results should be like."""
        if self.metric in VARIABLE_METRICS:
            d, summary = variable_distances(x, self.metric, self.missing)
            names = summary.columns
            space, _ = open_space(d, "precomputed", params)
            like = namespace(d).astype(d[0, :], summary.dtype)
        else:
            names = row_names(x)
            x, kept = self._metric_arguments(x, params)
            space, like, _ = open_weighted_space(
                x, self.metric, params, kept, self.missing, self._row_weights
            )
        if space.n != self.n:
            template = "{argument} gives {given} leaves, but the tree has {n}. Pass the tree's own data."
            raise InputError("x", template, given=space.n, n=self.n)
        if not np.array_equal(() if space.dropped is None else space.dropped, self._not_leaves):
            raise InputError("x", "x has gaps in other rows than the tree dropped. Pass the tree's own data.")
        if names and self.names and names != self.names:
            problem = "x names its leaves otherwise than the tree, or in another order."
            raise InputError("x", f"{problem} Pass the tree's own data.")
        return space, like

    def _require_same_leaves(self, other: "Tree", name: str) -> None:
        same_names = not (self.names and other.names) or self.names == other.names
        if not (same_names and np.array_equal(self._places, other._places)):
            raise InputError(
                name, f"{name} is a tree of other leaves. Build both from the same rows, in one order."
            )

    def cophenetic_correlation(self, x: Any, **params: Any) -> float:
        """How well the tree keeps the distances: their correlation with `cophenetic`, neither being stored.

        A row of weight w counts as w rows, at distance 0 from each other.

        Parameters
        ----------
        x : array, data frame or Tree
            What was passed to `linkage` or `cluster_variables`. Or another tree of the same leaves, whose
            cophenetic distances are then taken.
        **params
            Parameters of the metric, in place of the tree's own.
        """
        self._require_whole()
        if isinstance(x, Tree):
            if params:
                raise InputTypeError(
                    next(iter(params)), "Two trees are compared without a metric's parameters."
                )
            self._require_same_leaves(x, "x")
            x._require_whole()
            space: Space = TreeDistances.of(Cophenetic(*x._whole()))
        else:
            space, _ = self._space(x, params)
        weights = None if self._row_weights is None else self._row_weights[self._places]
        with job(space.kernel_saving):
            return Cophenetic(*self._whole()).correlation(space, weights)

    def adjusted_rand_index(self, other: "Tree", k: int, *, min_size: float | None = None) -> float:
        r"""How far the cuts of two trees agree: 1 if they are the same, and about 0 by chance.

        Parameters
        ----------
        other : Tree
            A tree of the same leaves.
        k : int
            As for `cut`.
        min_size : int, optional
            As for `cut`. The leaves with the label -1 count as one more cluster.

        Notes
        -----
        Of all $N$ pairs of leaves, whatever their weights, let $a$ and $b$ share a cluster in either cut, and
        $c$ in both. The index is $(c - ab / N) / ((a + b) / 2 - ab / N)$.

        References
        ----------
        Hubert, L. and Arabie, P. (1985). Comparing partitions. *Journal of Classification* 2, 193-218.

        Examples
        --------
        >>> import xmsa
        >>> x = [[0], [1], [5], [7]]
        >>> xmsa.linkage(x, "single").adjusted_rand_index(xmsa.linkage(x, "ward"), 2)
        1.0
        """
        self._require_same_leaves(require_tree(other, "other"), "other")
        return adjusted_rand(*(tree._labels(k, None, tree._large(min_size)) for tree in (self, other)))

    def reordered(self, x: Any, **params: Any) -> Self:
        """The same tree with its branches turned, so that neighbouring leaves are as near as they can be.

        Parameters
        ----------
        x : array or data frame
            What was passed to `linkage` or `cluster_variables`.
        **params
            Parameters of the metric, in place of the tree's own.

        Returns
        -------
        Tree
            Its `leaf_order` has the least sum of distances between neighbours. Cuts are unchanged.

        Raises
        ------
        MemoryError
            At once, if 14 bytes for each of the n² pairs do not fit. Time is O(n³).

        References
        ----------
        Bar-Joseph, Z., Gifford, D. K. and Jaakkola, T. S. (2001). Fast optimal leaf ordering for hierarchical
        clustering. *Bioinformatics* 17(suppl. 1), S22-S29.

        Examples
        --------
        >>> import xmsa
        >>> x = [[1], [0], [7], [5]]
        >>> xmsa.linkage(x).reordered(x).leaf_order.tolist()
        [1, 0, 3, 2]
        """
        self._require_whole()
        merges, _, sizes = self._whole()
        require_room(self.n, merges)
        merges = optimal_merges(self._space(x, params)[0], merges, sizes)
        return dataclasses.replace(self, merges=from_host(merges, self.merges))

    def to_scipy(self) -> np.ndarray:
        """The linkage matrix that ``scipy.cluster.hierarchy`` takes, as a float64 NumPy array."""
        return np.column_stack(self._whole()).astype(np.float64)

    @staticmethod
    def from_scipy(
        z: Data[A], method: Method | None = None, metric: Metric | Literal["precomputed"] = "euclidean"
    ) -> "Tree[A]":
        """The tree of a linkage matrix, with its leaves in the same order.

        Parameters
        ----------
        z : array (n - 1, 4)
            From SciPy, fastcluster or `to_scipy`. The tree stops before any merges at an infinite height.
            Merges are sorted by height, unless there are inversions.
        method : str, optional
            The method that made it, which `profile` then follows.
        metric : str, default "euclidean"
            The metric that made it, for whatever measures the rows again.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.Tree.from_scipy([[0, 2, 1.0, 2], [1, 3, 4.0, 3]]).groups(2)
        [[0, 2], [1]]
        """
        if method is not None:
            require_option(method, "method", Method)
        require_option(metric, "metric", [*METRIC_NAMES, "precomputed"])
        matrix: Any = z if getattr(z, "shape", None) == (0, 4) else as_array(z, "z")
        merges, heights, sizes = (from_host(part, matrix) for part in read_linkage_matrix(to_host(matrix)))
        tree = Tree(merges, heights, sizes, matrix.shape[0] + 1, method or "unknown", own_name(metric))
        finite = to_host(heights)[np.isfinite(to_host(heights))]
        return tree if len(finite) == tree.n - 1 else tree._up_to(float(finite.max(initial=0)))

    def _describe(self, nodes: np.ndarray) -> list[str]:
        sizes, places = to_host(self.sizes), self._places

        def describe(node: int) -> str:
            if node >= self.n:
                return f"{sizes[node - self.n]} leaves"
            return f"leaf {places[node]}" if self.names is None else str(self.names[places[node]])

        return list(map(describe, nodes.tolist()))

    def _main_table(self) -> Table:
        merges, made = to_host(self.merges), self.heights.shape[0]
        table = {
            "Cluster": range(self.n, self.n + made),
            "Left": merges[:, 0],
            "Right": merges[:, 1],
            "Height": self.heights,
            "Size": self.sizes,
            "Clusters left": range(self.n - 1, self.n - 1 - made, -1),
            "Joins": self._describe(merges[:, 0]),
            "With": self._describe(merges[:, 1]),
        }
        return Table("Merges", table)

    def summary(self) -> Summary:
        """The last merges, as text that a notebook shows as a table."""
        made = self.heights.shape[0]
        last = slice(max(0, made - 10), made)
        merges = to_host(self.merges)[last]
        table = {
            "Clusters left": range(self.n - 1 - last.start, self.n - 1 - made, -1),
            "Height": self.heights[last],
            "Joins": self._describe(merges[:, 0]),
            "With": self._describe(merges[:, 1]),
        }
        parts: list[str | Table] = [Table("Last merges", table)] if made else []
        if self.max_height is not None:
            parts.append(f"Stopped at height {self.max_height:g}, with {self.n - made} clusters.")
        if self.n_dropped:
            parts.append(f"Incomplete rows dropped: {self.n_dropped}")
        metric = [self.metric] if self.p is None else [self.metric, f"p = {self.p:g}"]
        metric += [f"given {name}" for name in _COLUMN_VALUES if getattr(self, name) is not None]
        if self.missing == "pairwise" and self.metric != "gower":
            metric.append("pairwise")
        if (weights := self._row_weights) is not None:
            parts.append(f"Total weight: {weights[self._places].sum():g}")
        kind = f"{self.method.capitalize()} linkage" if self.method != "unknown" else "Tree"
        return Summary(f"{kind} of {self.n} leaves ({', '.join(metric)})", parts)


def require_tree(tree: object, name: str) -> Tree:
    if not isinstance(tree, Tree):
        raise InputTypeError(
            name, f"{name} must be the Tree that linkage gives, not a {type(tree).__name__}."
        )
    return tree
