"""The result of hierarchical clustering."""

import dataclasses
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.floats import item_size
from .._arrays.indexing import inverse_permutation
from .._arrays.namespace import is_array, namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._distance.spaces import Space, open_space
from .._distance.variables import VARIABLE_METRICS, variable_distances
from .._input.checks import as_array, as_matrix
from .._input.frames import column_names, row_names
from .._input.names import column_order
from .._input.types import Names
from .._options import require_count
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.memory import require_memory
from . import walks
from .cophenetic import Meetings

_COLUMN_PARAMETERS = ("w", "V", "VI")


def metric_fields(x: Any, params: dict[str, Any], like: Array) -> dict[str, Any]:
    """The fields in which a tree of `x` keeps the checked `params`, as copies that live where `like` does."""
    fields: dict[str, Any] = {"p": float(params["p"])} if "p" in params else {}
    for name in _COLUMN_PARAMETERS:
        if (value := params.get(name)) is not None:
            fields[name] = from_host(to_host(as_array(value, name)).copy(), like)
            fields["columns"] = column_names(x)
    return fields


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Result):
    """A hierarchy over `n` leaves, numbered from 0. Merge i makes cluster ``n + i``, as in SciPy.

    Attributes
    ----------
    merges : array of int (n - 1, 2)
        The two clusters of each merge, the lower number first. There are fewer under `max_height`.
    heights : array (n - 1,)
        They never fall, except at the inversions of centroid and median linkage.
    sizes : array of int (n - 1,)
        The leaves in each new cluster.
    n : int
    method, metric : str
    names : tuple or None
        The leaves' names: a pandas index for rows, the column names for variables.
    max_height : float or None
        Where merging was stopped.
    w, p, V, VI : array, float or None
        The parameters that the metric was given. Whatever measures the rows again uses them.
    columns : tuple or None
        The names of the columns that `w`, `V` or `VI` belong to.
    """

    merges: Array
    heights: Array
    sizes: Array
    n: int
    method: str
    metric: str
    names: Names | None = None
    max_height: float | None = None
    w: Array = None
    p: float | None = None
    V: Array = None
    VI: Array = None
    columns: Names | None = None

    def _merges_up_to(self, height: float) -> int:
        heights = to_host(self.heights)
        with np.errstate(over="ignore"):
            # Rounding must not push a merge that is on the boundary over it.
            above = heights > heights.dtype.type(height * (1 + 2.0**-40))
        return int(above.argmax()) if above.any() else len(heights)

    def _up_to(self, height: float) -> "Tree":
        kept = slice(0, self._merges_up_to(height))
        parts = {name: getattr(self, name)[kept, ...] for name in ("merges", "heights", "sizes")}
        return dataclasses.replace(self, max_height=height, **parts)

    def _labels(self, k: int | None, height: Any) -> np.ndarray:
        if (k is None) == (height is None):
            raise TypeError("Give either k, the number of clusters, or height=, but not both.")
        remedy = f"but the tree stops at max_height={self.max_height}. Build it with a higher one, or none."
        made = self.heights.shape[0]
        if k is None:
            height = float(height) if is_array(height) and height.ndim == 0 else height
            if not isinstance(height, Real) or math.isnan(height):
                raise ValueError(f"height must be a number, not {height!r}.")
            if made < self.n - 1 and float(height) > (self.max_height or 0):
                raise ValueError(f"height is {height}, {remedy}")
            count = self._merges_up_to(float(height))
        elif (count := self.n - require_count(k, "k", 1, self.n)) > made:
            raise ValueError(f"k is {k}, below the {self.n - made} clusters that are left, {remedy}")
        return walks.flat_labels(to_host(self.merges)[:count], self.n)

    def cut(self, k: int | None = None, *, height: float | None = None) -> Array:
        """The cluster of each leaf, counted from 0 in order of first appearance.

        Parameters
        ----------
        k : int, optional
            Exactly this many clusters, ties and inversions notwithstanding: the last k - 1 merges are undone.
        height : float, optional
            Instead, keep the merges before the first one above this height.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.linkage([[0], [1], [5], [7]], "single").cut(height=1).tolist()
        [0, 0, 1, 2]
        """
        return from_host(self._labels(k, height), self.merges)

    def groups(self, k: int | None = None, *, height: float | None = None) -> list[list[Any]]:
        """The members of each cluster of `cut`: by name if the leaves have names, else by number."""
        labels = self._labels(k, height)
        members = np.argsort(labels, kind="stable").tolist()
        members = members if self.names is None else [self.names[i] for i in members]
        ends = np.cumsum(np.bincount(labels)).tolist()
        return [members[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _whole(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Merges, heights and sizes on the host, with what `max_height` left apart joined at infinity."""
        return walks.completed(to_host(self.merges), to_host(self.heights), to_host(self.sizes), self.n)

    @property
    def leaf_order(self) -> Array:
        """The leaves from left to right in the dendrogram."""
        merges, _, sizes = self._whole()
        return from_host(inverse_permutation(walks.left_edges(merges, sizes)[: self.n]), self.merges)

    def cophenetic(self) -> Array:
        """The height at which each pair of leaves first shares a cluster, in the layout of `pdist`."""
        size, what = self.n * (self.n - 1) // 2 * item_size(self.heights), f"The matrix of {self.n:,} leaves"
        for place in (self.heights, to_host(self.heights)):
            require_memory(size, place, what, "cophenetic_correlation does without it.")
        return from_host(Meetings(*self._whole()).condensed(), self.heights)

    def _space(self, x: Any, params: dict[str, Any]) -> tuple[Space, Array]:
        """The distances that the tree was built from, and an array that results should be like."""
        if self.metric in VARIABLE_METRICS:
            d, names, dtype = variable_distances(x, self.metric)
            space, like = open_space(d, "precomputed", params)[0], namespace(d).astype(d[0, :], dtype)
        else:
            names = row_names(x)
            kept = {name: getattr(self, name) for name in ("p", *_COLUMN_PARAMETERS) if name not in params}
            kept = {name: value for name, value in kept.items() if value is not None}
            if self.columns is not None and kept.keys() & _COLUMN_PARAMETERS:
                order = column_order(column_names(x), self.columns, "x and the tree")
                x = x if order is None else as_matrix(x, "x")[:, order]
            space, like = open_space(x, self.metric, params, kept)
        if space.n != self.n:
            raise ValueError(
                f"x gives {space.n} leaves, but the tree has {self.n}. Pass the tree's own data."
            )
        if names and self.names and names != self.names:
            raise ValueError(
                "x names its leaves otherwise than the tree, or in another order. Pass the tree's own data."
            )
        return space, like

    def cophenetic_correlation(self, x: Any, **params: Any) -> float:
        """How well the tree keeps the distances: their correlation with `cophenetic`, neither being stored.

        Parameters
        ----------
        x
            What was passed to `linkage` or `cluster_variables`.
        **params
            Parameters of the metric, in place of the tree's own.
        """
        if self.heights.shape[0] < self.n - 1:
            raise ValueError("The tree stops at max_height, so some leaves never meet. Build all of it.")
        return Meetings(*self._whole()).correlation(self._space(x, params)[0])

    def to_scipy(self) -> np.ndarray:
        """The linkage matrix that ``scipy.cluster.hierarchy`` takes, as a float64 NumPy array."""
        return np.column_stack(self._whole()).astype(np.float64)

    def summary(self) -> Summary:
        """The last merges, as text that a notebook shows as a table."""
        made = self.heights.shape[0]
        last = slice(max(0, made - 10), made)
        merges, sizes = to_host(self.merges)[last], np.r_[np.ones(self.n, np.int64), to_host(self.sizes)]

        def describe(node: int) -> str:
            if node >= self.n:
                return f"{sizes[node]} leaves"
            return f"leaf {node}" if self.names is None else str(self.names[node])

        table = {
            "Clusters left": range(self.n - 1 - last.start, self.n - 1 - made, -1),
            "Height": self.heights[last],
            "Joins": [describe(node) for node in merges[:, 0].tolist()],
            "With": [describe(node) for node in merges[:, 1].tolist()],
        }
        parts: list[str | Table] = [Table("Last merges", table)] if made else []
        if self.max_height is not None:
            parts.append(f"Stopped at height {self.max_height:g}, with {self.n - made} clusters.")
        metric = [self.metric] if self.p is None else [self.metric, f"p = {self.p:g}"]
        metric += [f"given {name}" for name in _COLUMN_PARAMETERS if getattr(self, name) is not None]
        return Summary(f"{self.method.capitalize()} linkage of {self.n} leaves ({', '.join(metric)})", parts)
