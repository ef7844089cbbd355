"""What each cluster is like, and which one a new row belongs to."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .._arrays.core import from_host, namespace, to_host, widen
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import filled, positions, take
from .._arrays.types import A, Array, ArrayT
from .._distance.gower import encode
from .._distance.groups import reduce_groups
from .._distance.metrics import Metric, missing_rule
from .._distance.spaces import Points, Space
from .._errors import InputError, InputTypeError
from .._input.frames import column_names, row_names
from .._input.host import through_numpy
from .._input.missing import Missing
from .._input.names import name_of
from .._input.types import Data, Names
from .._options import require_option
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.tiles import row_tiles
from . import walks
from .classifier import Classifier, category_codes
from .labels import read_labels
from .lance_williams import RULES, Method
from .medoids import first_least, mean_distances
from .tree import Tree, metric_fields
from .weights import ESTIMATED, checked_weights, estimate, open_weighted_space, rows_of

_RULES = {**RULES, "medoid": RULES["single"]}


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
        x : array or data frame (m, p)
            Columns are matched by name. For precomputed distances or variables, pass the (m, n) distances
            to all that were profiled.

        Returns
        -------
        array (m,)
            A NumPy array if the labels are text. Only a row that is dropped gets -1.
        """
        metric = "precomputed" if self.means is None else self.metric
        numbers = self._classifier._assign(x, _RULES[self.method], metric, self.columns, self.missing)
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


@through_numpy
def _means(x: Array, owners: Array, shares: Array, medoids: Array) -> Array:
    """The weighted mean of the values in each cluster, summed as offsets from its medoid to keep digits."""
    xp, p = namespace(x), x.shape[1]
    origins = widen(take(x, medoids))
    origins = xp.where(xp.isnan(origins), 0.0, origins)
    sums, totals = xp.zeros_like(origins), xp.zeros_like(origins)
    columns = positions(p, x), filled(p, 1, origins)
    for rows in row_tiles(x):
        halves = widen(x[rows, :]) / 2 - take(origins, owners[rows]) / 2
        gaps = xp.isnan(halves)
        groups = owners[rows], shares[rows]
        reduce_groups(sums, xp.where(gaps, 0.0, halves), groups, columns, "add")
        reduce_groups(totals, xp.astype(~gaps, sums.dtype), groups, columns, "add")
    return origins + sums / totals + sums / totals


def _shares(weights: np.ndarray, owners: np.ndarray) -> np.ndarray:
    return weights / np.bincount(owners, weights)[owners]


def _halved_shares(tree: Tree, members: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The shares of weighted and median linkage, which halve at each merge."""
    depths = walks.depths(tree._whole()[0])[members]
    least = np.minimum.reduceat(depths, np.flatnonzero(np.diff(owners, prepend=-1)))
    return _shares(0.5 ** (depths - least[owners]), owners)


def _metric_state(x: Any, table: Array, metric: str, params: dict[str, Any], space: Space) -> dict[str, Any]:
    """The fields of a `Classifier` that fix the metric, so that new rows cannot change it."""
    ranges = codes = None
    estimated = metric in ESTIMATED and params.get(ESTIMATED[metric]) is None
    if estimated or metric in ("gower", "seuclidean"):
        xp, rows = namespace(table), take(table, from_host(rows_of(space), table))
        if estimated:
            params = params | {ESTIMATED[metric]: estimate(metric, rows, None)}
        if metric == "gower" or (estimated and metric == "seuclidean"):
            low = xp.min(xp.where(xp.isnan(rows), math.inf, rows), axis=0)
            ranges = xp.stack([low, xp.max(xp.where(xp.isnan(rows), -math.inf, rows), axis=0)])
    if metric == "gower" and (coded := encode(params, x=x))[0][0] is not x:
        params = coded[1]
        codes = category_codes(x, coded[0][0])
    fields = metric_fields(x, params, table)
    fields.pop("columns", None)
    return fields | {"ranges": ranges, "codes": codes if codes and set(codes) != {"{}"} else None}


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
        Numbers or text. The number -1 marks noise, which is in no cluster.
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
    if tree is None:
        metric = metric or "euclidean"
        missing = missing_rule(missing, metric)
        weights = None if weights is None else checked_weights(weights, missing)
        space, table, estimated = open_weighted_space(x, metric, params, {}, missing, weights)
        params |= estimated
    else:
        if not isinstance(tree, Tree):
            raise InputTypeError(
                "tree", f"tree must be the Tree that linkage gives, not a {type(tree).__name__}."
            )
        if metric not in (None, tree.metric) or weights is not None:
            raise InputTypeError(
                "tree", "The tree gives the metric and the weights. Pass either it, or them."
            )
        tree = tree if missing is None else replace(tree, missing=missing)
        space, table = tree._space(x, params)
        x, kept = tree._metric_arguments(x, params)
        params |= kept
        metric, missing, weights = tree.metric, tree.missing, tree._row_weights
    method = method or ("medoid" if tree is None else tree.method)
    require_option(method, "method", _RULES)
    rule = _RULES[method]
    if tree is None and not rule.by_size:
        raise InputError(
            "method", f"The {method} method depends on the order of the merges. Pass tree= as well."
        )
    if rule.geometric and not space.euclidean:
        raise InputError(
            "method", f"The {method} method needs Euclidean distances. Use 'average' or 'medoid'."
        )

    labels = read_labels(labels, space, table)
    members = np.flatnonzero(labels != -1) if labels.dtype.kind in "if" else np.arange(space.n)
    if len(members) == 0:
        raise InputError("labels", "Every row has the label -1, so there is no cluster to describe.")
    clusters, owners = np.unique(labels[members], return_inverse=True)
    clusters = clusters.astype(np.int64) if clusters.dtype.kind == "u" else clusters
    order = np.argsort(owners, stable=True)
    members, owners = members[order], owners[order]
    places = rows_of(space)[members]
    sizes = np.bincount(owners, None if weights is None else weights[places])
    shares = _shares(np.ones(len(places)) if weights is None else weights[places], owners)
    rule_shares = shares if tree is None or rule.by_size else _halved_shares(tree, members, owners)

    def placed(values: np.ndarray) -> Array:
        return from_host(values, table)

    with quiet_overflow():
        grouped = space.take(from_host(members, space.like))
        distances = mean_distances(grouped, owners, shares)
        medoids = first_least(distances, owners)
        spreads = math.prod(space.factors, start=distances[medoids])
        each = np.arange(len(clusters))
        factors = np.sqrt(2 / (1 + 1 / sizes)) if rule.ward else np.ones(len(clusters))
        means, state = None, {}
        if isinstance(space, Points):
            rows = take(table, placed(places))
            means = _means(rows, placed(owners), placed(shares), placed(medoids))
            state = _metric_state(x, table, metric, params, space)
            state["width"] = table.shape[1]
        else:
            rows = placed(places)
            state["width"] = space.n + (0 if space.dropped is None else len(space.dropped))
        if method == "medoid":
            known = take(rows, placed(medoids)), placed(each), placed(np.ones(len(each)))
        elif rule.geometric and means is not None:
            centroids = (
                means if rule.by_size else _means(rows, placed(owners), placed(rule_shares), placed(medoids))
            )
            known = centroids, placed(each), placed(np.ones(len(each)))
        else:
            known = rows, placed(owners), placed(np.ones(len(owners)) if rule.farthest else rule_shares)
            if rule.geometric:
                squares = grouped.squared()
                variances = (
                    np.bincount(owners, rule_shares * mean_distances(squares, owners, rule_shares)) / 2
                )
                state["variances"] = placed(math.prod(squares.factors * 2, start=variances))
        classifier = Classifier(*known, placed(factors), **state)

    columns = None if means is None else column_names(x)
    if means is not None:
        xp = namespace(means)
        coded = [text != "{}" for text in classifier.codes or ["{}"] * table.shape[1]]
        nominal = classifier._marked("categorical", columns)
        unordered = placed(np.array([is_coded or j in nominal for j, is_coded in enumerate(coded)]))
        means = xp.astype(xp.where(unordered, math.nan, means), table.dtype)
    names = row_names(x) if tree is None else tree.names
    dropped = space.dropped
    if dropped is not None and weights is not None:
        dropped = dropped[weights[dropped] != 0]
    return Profile(
        tuple(clusters.tolist()),
        placed(sizes) if weights is None else from_host(sizes, table, table.dtype),
        means,
        placed(places[medoids]),
        from_host(spreads, table, table.dtype),
        space.n - len(members),
        method,
        metric,
        names and tuple(names[i] for i in places[medoids].tolist()),
        columns,
        missing,
        placed(dropped) if dropped is not None and len(dropped) else None,
        classifier,
    )
