"""Hierarchical clustering as a clusterer."""

import copy
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import cluster
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted, check_memory

from .._arrays.core import detach, to_host
from .._cluster.lance_williams import Method
from .._cluster.linkage import linkage
from .._cluster.tree import Tree
from .._errors import InputError
from .._input.frames import column_names
from .._input.missing import Missing
from ._base import Estimator, as_table


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Cluster rows hierarchically, and cut the tree.

    Parameters
    ----------
    n_clusters : int or None
        None if `distance_threshold` is given.
    metric : str or callable
        One of `xmsa.pdist`, ``"l1"``, ``"l2"``, ``"manhattan"`` or ``"precomputed"``; or a function that
        gives the matrix of distances for `X`.
    memory : str or joblib.Memory, optional
        Where to cache trees.
    connectivity : None
        Constraints are not supported.
    compute_full_tree : "auto" or bool
        Unless this or `compute_distances` is True, `fit` stops at `distance_threshold`, and keeps a copy
        of `X` for the whole tree. That is built on reading `tree_`, `children_` or `distances_`, or on
        pickling. Precomputed distances always give the whole tree at once.
    linkage : str
        Any method of `xmsa.linkage`.
    distance_threshold : float, optional
        Clusters at this distance or more stay apart.
    compute_distances : bool
        `distances_` are there either way.
    missing : {"raise", "drop", "pairwise"}, optional
        As for `xmsa.linkage`. A dropped row has the label -1.
    metric_params : dict, optional
        The parameters of a named metric, such as ``w`` or ``asymmetric``.

    Attributes
    ----------
    labels_ : array of int (n,)
        Counted from 0 in order of first appearance.
    n_clusters_, n_leaves_, n_connected_components_ : int
    children_ : array of int (n - 1, 2)
    distances_ : array (n - 1,)
    tree_ : Tree
        For other cuts, and for plots.

    Examples
    --------
    >>> from xmsa.estimators import AgglomerativeClustering
    >>> model = AgglomerativeClustering().fit([[0], [1], [5], [7]])
    >>> model.labels_.tolist(), model.tree_.groups(3)
    ([0, 0, 1, 1], [[0, 1], [2], [3]])
    """

    _parameter_constraints: ClassVar = cluster.AgglomerativeClustering._parameter_constraints | {
        "metric": [str, callable],
        "linkage": [str],
        "missing": [str, None],
        "metric_params": [dict, None],
    }
    _fixed: ClassVar = {"connectivity": (None, "any two clusters may merge")}

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: None = None,
        compute_full_tree: str | bool = "auto",
        linkage: Method = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        missing: Missing | None = None,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.missing = missing
        self.metric_params = metric_params

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`. A gradient is not followed."""
        self._check_params()
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InputError(
                "n_clusters", "Set exactly one of n_clusters and distance_threshold, and the other to None."
            )
        X = as_table(X)
        build = check_memory(self.memory).cache(linkage)
        metric = "precomputed" if callable(self.metric) else self.metric
        rows = self.metric(X) if callable(self.metric) else X
        options = {"missing": self.missing, **(self.metric_params or {})}
        # Distances are too large to keep a copy of.
        whole = self.compute_full_tree is True or self.compute_distances or metric == "precomputed"
        stop = {} if whole or self.distance_threshold is None else {"max_height": self.distance_threshold}
        tree = build(rows, self.linkage, metric, **stop | options)
        self.n_clusters_ = self._count(tree)
        self.labels_ = tree.cut(self.n_clusters_)
        self._tree: Tree | Callable[[], Tree] = tree
        if stop:
            rows, options = copy.deepcopy(
                (detach(rows), {name: detach(value) for name, value in options.items()})
            )
            self._tree = functools.partial(build, rows, self.linkage, metric, **options)
        self.n_leaves_ = tree.n
        self.n_connected_components_ = 1
        self._note_columns(X.shape[-1], column_names(X))
        return self

    @property
    def tree_(self) -> Tree:
        """The whole tree."""
        check_is_fitted(self)
        if not isinstance(self._tree, Tree):
            self._tree = self._tree()
        return self._tree

    @property
    def children_(self) -> Any:
        """The two clusters of each merge."""
        return self.tree_.merges

    @property
    def distances_(self) -> Any:
        """The height of each merge."""
        return self.tree_.heights

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_tree": self.tree_} if "_tree" in state else state  # No pickle holds the rows.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_tree" if name == "tree_" else name: value for name, value in state.items()})

    def _count(self, tree: Tree) -> int:
        if self.n_clusters is None:
            highest = np.maximum.accumulate(to_host(tree.heights))
            return tree.n - int(np.count_nonzero(highest < self.distance_threshold))
        if self.n_clusters > tree.n:
            template = "{argument} is {k}, but X has {n} sample(s). Lower it."
            raise InputError("n_clusters", template, k=self.n_clusters, n=tree.n)
        return self.n_clusters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        default = "pairwise" if self.metric == "gower" else "raise"
        tags.input_tags.allow_nan = (self.missing or default) != "raise"
        return tags
