"""What each cluster is like, and which one a new row belongs to."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .._arrays.core import from_host, namespace, to_host
from .._arrays.floats import quiet_overflow
from .._arrays.types import A, ArrayT
from .._distance.metrics import Metric, missing_rule, own_name
from .._distance.spaces import Points
from .._distance.variables import VARIABLE_METRICS
from .._errors import InputError, InputTypeError
from .._input.frames import column_names, row_names
from .._input.missing import Missing
from .._input.names import name_of, require_same_rows
from .._input.stacks import is_stack, map_stacked_rows
from .._input.types import Data, Names
from .._options import require_option
from .._results.base import Result
from .._results.summary import Summary, Table
from .classifier import Classifier, fixed_metric
from .clustered import Clustered
from .labels import read_labels
from .lance_williams import RULES, Method, Rule
from .tree import Tree, require_tree
from .weights import checked_weights, incomplete, open_weighted_space, rows_of


def _rule(method: Method | Literal["medoid"]) -> Rule:
    return RULES["single" if method == "medoid" else method]


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result[ArrayT]):
    """The size, mean and most central row of each of k clusters.

    Attributes
    ----------
    clusters : tuple
        The labels, rising, without -1. The arrays are in this order.
    sizes : array (k,)
        The rows in each cluster, or their total weight.
    means : array (k, p) or None
        Each is over the values that are there. NaN for a column of categories, and None for precomputed
        distances or variables.
    medoids : array of int (k,)
        The position in the input of the member that is nearest to the others; the first in a tie.
    spreads : array (k,)
        The mean distance of the members from the medoid.
    n_noise : int
        How many rows have the label -1.
    method, metric : str
        How `predict` finds the nearest cluster.
    medoid_names, columns : tuple or None
        The names of the medoids and of the columns, if the table had any.
    missing : str
        How missing values were treated, as they are in `predict`.
    dropped : array of int, or None
        The positions of the incomplete rows that were left out.
    """

    clusters: tuple[Any, ...]
    sizes: ArrayT
    means: ArrayT | None
    medoids: ArrayT
    spreads: ArrayT
    n_noise: int
    method: Method | Literal["medoid"]
    metric: str
    medoid_names: Names | None
    columns: Names | None
    missing: Missing
    dropped: ArrayT | None
    _classifier: Classifier = field(repr=False)

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows were left out."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    def predict(self, x: Any) -> Any:
        """The label of the cluster that is nearest to each new row by `method`; the first in a tie.

        Parameters
        ----------
        x : array (..., m, p) or data frame
            Columns are matched by name. For precomputed distances or variables, pass the (m, n) distances
            to all that were profiled.

        Returns
        -------
        array (..., m)
            A NumPy array if the labels are text. Only a row that is dropped gets -1.
        """
        if is_stack(x):
            return map_stacked_rows(self.predict, x, "x")
        metric = "precomputed" if self.means is None else self.metric
        numbers = self._classifier._assign(x, _rule(self.method), metric, self.columns, self.missing)
        labels = np.array(self.clusters)
        if labels.dtype.kind not in "if":
            return np.array([*self.clusters, -1], object)[to_host(numbers)]
        return from_host(np.r_[labels, -1][to_host(numbers)], numbers)

    def _main_table(self) -> Table:
        table = {
            "Cluster": self.clusters,
            "Size": self.sizes,
            "Medoid": self.medoid_names or self.medoids,
            "Spread": self.spreads,
        }
        if self.means is not None:
            for j, means in enumerate(to_host(self.means).T):
                table[f"Mean {name_of(j, self.columns)}"] = means
        return Table("", table)

    def summary(self) -> Summary:
        """The clusters as text, which a notebook shows as a table."""
        parts: list[str | Table] = [self._main_table()]
        if self.n_noise:
            parts.append(f"Rows in no cluster: {self.n_noise}")
        if self.n_dropped:
            parts.append(f"Incomplete rows dropped: {self.n_dropped}")
        return Summary(f"Profile of {len(self.clusters)} clusters ({self.metric})", parts)


def profile(
    x: Data[A],
    labels: Any,
    metric: Metric | Literal["precomputed"] | None = None,
    *,
    tree: Tree | None = None,
    method: Method | Literal["medoid"] | None = None,
    weights: Any = None,
    missing: Missing | None = None,
    **params: Any,
) -> Profile[A]:
    r"""Describe each cluster by its size, mean and medoid, and assign new rows to the clusters.

    Parameters
    ----------
    x : array or data frame (n, p)
        As for `linkage`. The distances are never stored, and a gradient is not followed.
    labels : array or sequence (n,)
        Numbers or text. The label -1 marks noise, which is in no cluster.
    metric : str, optional
        As for `linkage`. By default the tree's, or else ``"euclidean"``.
    tree : Tree, optional
        The tree of `x`. It gives the method, the metric with its parameters, the weights and `missing`.
    method : str, optional
        What `Profile.predict` goes by: a method of `linkage`, or ``"medoid"`` for the nearest medoid.
        By default the tree's, or else ``"medoid"``. ``"weighted"`` and ``"median"`` need the tree.
    weights : array (n,), optional
        As for `linkage`.
    missing : {"raise", "drop", "pairwise"}, optional
        As for `linkage`. The label of a dropped row is not read.
    **params
        The parameters of the metric.

    Returns
    -------
    Profile
        Under single, complete, average and weighted linkage it holds a copy of the clusters' rows.

    Notes
    -----
    The medoid of a cluster $C$ is the member $m$ with the least $\sum_{i \in C} w_i \, d(x_m, x_i)$. A new
    row goes to the cluster that `linkage` would find nearest to it: by the nearest member, the farthest, the
    mean distance, the centroid or Ward's increase. Variances and ranges are those of `x`.

    References
    ----------
    Kaufman, L. and Rousseeuw, P. J. (1990). *Finding Groups in Data*. Wiley.

    Examples
    --------
    >>> import xmsa
    >>> x = [[0], [1], [5], [20], [22]]
    >>> tree = xmsa.linkage(x)
    >>> clusters = xmsa.profile(x, tree.cut(2), tree=tree)
    >>> clusters.means.tolist(), clusters.medoids.tolist(), clusters.predict([[9], [15]]).tolist()
    ([[2.0], [21.0]], [1, 3], [0, 1])
    """
    require_same_rows(labels, "labels", x)
    require_same_rows(weights, "weights", x)
    if tree is None:
        name = own_name(metric or "euclidean")
        missing = missing_rule(missing, name)
        weights = None if weights is None else checked_weights(weights, missing)
        space, table, estimated = open_weighted_space(x, name, params, {}, missing, weights)
        params |= estimated
    else:
        require_tree(tree, "tree")
        if own_name(metric or tree.metric) != tree.metric or weights is not None:
            raise InputTypeError(
                "tree", "The tree gives the metric and the weights. Pass either it, or them."
            )
        tree = tree if missing is None else replace(tree, missing=missing)
        space, table = tree._space(x, params)
        x, kept = tree._metric_arguments(x, params)
        params |= kept
        name, missing, weights = tree.metric, tree.missing, tree._row_weights
    if method is None:
        method = "medoid" if tree is None or tree.method == "unknown" else tree.method
    require_option(method, "method", [*RULES, "medoid"])
    rule = _rule(method)
    if tree is None and not rule.by_size:
        raise InputError(
            "method", f"The {method} method depends on the order of the merges. Pass tree= as well."
        )
    if rule.geometric and not space.euclidean:
        raise InputError(
            "method", f"The {method} method needs Euclidean distances. Use 'average' or 'medoid'."
        )

    labels = read_labels(labels, space, table)
    members = Clustered(space, table, labels, weights)
    with quiet_overflow():
        medoids, spreads = members.medoids()
        means = members.means(members.shares, medoids) if isinstance(space, Points) else None
        fields = {} if means is None else fixed_metric(x, table, name, params, rows_of(space))
        shares = members.shares if tree is None or rule.by_size else members.halved_shares(tree)
        classifier = members.classifier(None if method == "medoid" else rule, shares, medoids, fields)

    columns = tree.names if tree and name in VARIABLE_METRICS else column_names(x)
    if means is not None:
        xp = namespace(means)
        means = xp.astype(
            xp.where(from_host(classifier._categories(columns), means), math.nan, means), table.dtype
        )
    names = columns if name in VARIABLE_METRICS else row_names(x)
    medoids = members.places[medoids]
    dropped = incomplete(space, weights)
    return Profile(
        members.clusters,
        from_host(members.sizes, table, None if weights is None else table.dtype),
        means,
        from_host(medoids, table),
        from_host(spreads, table, table.dtype),
        space.n - len(members.places),
        method,
        name,
        names and tuple(names[i] for i in medoids.tolist()),
        columns,
        missing,
        None if dropped is None else from_host(dropped, table),
        classifier,
    )
