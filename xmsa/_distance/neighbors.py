"""Exact nearest neighbours: `neighbors`, and `NeighborIndex` for rows that are searched again and again."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, Self, Unpack

import numpy as np

from .._arrays.autograd import with_gradient
from .._arrays.core import (
    contiguous,
    detach,
    from_host,
    is_array,
    is_unplaced,
    map_arrays,
    namespace,
    to_host,
    tracks_gradient,
    widen,
)
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import positions, take
from .._arrays.types import A, Array, ArrayT
from .._errors import InputError, InputTypeError
from .._input.checks import as_array, as_like, as_matrix, require_no_gradient, require_same_place
from .._input.frames import column_names, row_names
from .._input.missing import Missing, kept_rows, with_gaps
from .._input.types import Data, Names
from .._options import require_count, require_option
from .._results.base import Result
from .._results.new_rows import new_rows
from .._results.summary import Summary, Table
from .._runtime import thresholds
from .._runtime.calls import guarded
from .._runtime.kernels import job
from .._runtime.loading import cached_property
from .comparison import Comparison, plain
from .gower import categories_of, encode, encode_like, picked_columns
from .metrics import METRIC_NAMES, PARAMETERS, Metric, MetricParams, missing_rule, own_name
from .neighbor_lists import Neighbors
from .prepared_search import PreparedSearch, can_prepare, is_moderate
from .search.exact import search
from .search.selection import Nearest, Selection, Within, owners
from .spaces import Space, open_space


def _checked_request(k: Any, radius: Any, metric: str) -> tuple[int | None, float | None]:
    if (k is None) == (radius is None):
        raise InputError("k", "Pass either k, the number of neighbours, or a radius, but not both.")
    if radius is None:
        return require_count(k, "k"), None
    require_no_gradient(radius, "radius")
    radius = radius.item() if is_array(radius) and radius.ndim == 0 else radius
    if isinstance(radius, bool) or not isinstance(radius, Real):
        raise InputTypeError("radius", f"radius must be a number, not {radius!r:.40}.")
    if not math.isfinite(radius) or (radius < 0 and metric != "inner_product"):
        raise InputError("radius", f"radius must be a finite distance, not {radius!r}.")
    return None, float(radius)


def _reach(radius: float | None, x: Array) -> float | None:
    """The largest distance that is reported as `radius` in the dtype of `x`."""
    if radius is None or x.dtype != namespace(x).float32:
        return radius
    with quiet_overflow():
        rounded = np.float32(radius)
        return (float(rounded) + float(np.nextafter(rounded, np.float32(math.inf)))) / 2


def _selection(k: int | None, radius: Any, n: int, available: int, like: Array) -> Selection:
    """For `n` rows, each with so many `available` to be its neighbours."""
    if k is None:
        return Within(n, radius, like)
    if k > available:
        template = "{argument} is {k:,}, but there are only {available:,} row(s) to choose from. Lower it."
        raise InputError("k", template, k=k, available=available)
    return Nearest(n, k, like)


def _searched(space: Space, queries: int | None, k: int | None, radius: float | None) -> Selection:
    """For the first so many `queries` among the other rows; if None, for all rows among themselves."""
    n = space.n if queries is None else queries
    m = space.n - (queries or 0)
    wanted = _selection(k, radius, n, m - 1 if queries is None else m, space.like)
    if n:
        with job(space.kernel_saving * 2 * n * m / space.n**2):
            search(space, queries or 0, wanted)
    return wanted


def _lists(
    wanted: Selection, comparison: Comparison, x: Array, y: Array | None, dropped: np.ndarray | None
) -> dict[str, Any]:
    """The arrays of `Neighbors`, beside `x`. The `dropped` rows count through `x` and then `y`."""
    xp = namespace(x)
    indices, distances, offsets = map_arrays(
        lambda array: array if namespace(array) is xp else from_host(array, x), wanted.result()
    )
    n = indices.shape[0] if offsets is None else offsets.shape[0] - 1
    with quiet_overflow():
        distances = xp.astype(distances, x.dtype, copy=False)
    if n and tracks_gradient(x, y, *comparison.params.values()):
        j = xp.reshape(indices, (-1,))
        i = positions(j.shape[0], x) // indices.shape[1] if offsets is None else owners(offsets)
        carrier = comparison.with_gradient(x, y, i, j if y is None else j + n)
        distances = with_gradient(distances, xp.reshape(xp.astype(carrier, x.dtype), distances.shape))
    lists = {"indices": indices, "distances": distances, "offsets": offsets, "dropped": None}
    if dropped is None:
        return lists
    from_x = dropped if y is None else dropped[dropped < x.shape[0]]
    from_y = dropped if y is None else dropped[len(from_x) :] - x.shape[0]
    searched = kept_rows(n + len(dropped) if y is None else y.shape[0], from_y)
    indices = take(from_host(searched, x), indices)
    lists["dropped"] = from_host(from_x, x) if len(from_x) else None
    if offsets is None:
        return lists | {"indices": with_gaps(indices, from_x, -1), "distances": with_gaps(distances, from_x)}
    counts = with_gaps(offsets[1:] - offsets[:-1], from_x, 0)
    return lists | {"indices": indices, "offsets": xp.cumulative_sum(counts, include_initial=True)}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class NeighborIndex(Result[ArrayT]):
    """Rows that are prepared once, to be searched by `query` many times.

    It holds a copy of the rows. Under ``euclidean`` and ``sqeuclidean`` without weights, ``cosine``,
    ``correlation`` and ``inner_product``, the first query adds a float32 copy or a k-d tree for the later
    ones. Other metrics go over all the rows in each query, so pass those many rows at a time.

    Parameters
    ----------
    y : array or data frame (m, p)
    metric : str, default "euclidean"
        As for `neighbors`, but not ``"precomputed"``.
    missing : {"raise", "drop", "pairwise"}, optional
        As for `neighbors`. It holds for the queries too.
    **params
        As for `pdist`. A default ``V`` or ``VI``, and the ranges for ``gower``, come from `y` alone.

    Attributes
    ----------
    rows : array (m, p)
        Those of `y`, with codes for any categories.
    metric : str
    names, columns : tuple or None
        Of the rows and the columns.

    Examples
    --------
    >>> import xmsa
    >>> index = xmsa.NeighborIndex([[1, 0], [1, 1], [0, 1]], "cosine")
    >>> index.query([[5, 1]], k=2).indices.tolist()
    [[0, 1]]
    """

    rows: ArrayT
    metric: str
    missing: Missing = field(repr=False)
    names: Names | None
    columns: Names | None
    w: Array | None
    p: float | None
    V: Array | None
    VI: Array | None
    categorical: tuple[Any, ...] | None
    asymmetric: tuple[Any, ...] | None
    categories: tuple[Any, ...] | None = field(repr=False)

    @guarded
    def __init__(
        self,
        y: Data[ArrayT],
        metric: Metric | Literal["inner_product"] = "euclidean",
        *,
        missing: Missing | None = None,
        **params: Unpack[MetricParams],
    ) -> None:
        require_option(metric, "metric", [*METRIC_NAMES, "inner_product"])
        options: dict[str, Any] = {name: value for name, value in params.items() if value is not None}
        table: Any = y
        categories = None
        if metric == "gower":
            (table,), options = encode(options, y=y)
            categories = categories_of(y, options)
        rows = contiguous(as_matrix(table, "y") + 0)  # A copy, which any number of gradients can pass.
        for name in options.keys() & {"w", "V", "VI"}:
            options[name] = as_like(options[name], name, rows, "y") + 0
        for name in options.keys() & {"categorical", "asymmetric"}:
            keys = picked_columns(options[name])
            options[name] = tuple(key.item() if isinstance(key, np.generic) else key for key in keys)
        described = {"metric": own_name(metric), "missing": missing_rule(missing, metric)}
        described |= {"rows": rows, "names": row_names(y), "columns": column_names(y)}
        comparison = Comparison(described["metric"], options, described["columns"], described["missing"])
        comparison.space(plain(rows)[:0, :], plain(rows))  # Bad rows and parameters are refused now.
        if "p" in options:
            options["p"] = float(options["p"])
        vars(self).update(dict.fromkeys(PARAMETERS) | options | described, categories=categories)

    @classmethod
    def _from_fields(cls, **fields: Any) -> Self:
        index = object.__new__(cls)
        vars(index).update(fields)
        return index

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in dataclasses.fields(self)}

    def _map_arrays(self, convert: Callable[[Any], Any]) -> Self:
        return self._from_fields(**{name: map_arrays(convert, v) for name, v in self.__getstate__().items()})

    @property
    def _comparison(self) -> Comparison:
        params = {name: value for name in PARAMETERS if (value := getattr(self, name)) is not None}
        return Comparison(self.metric, params, self.columns, self.missing)

    @cached_property
    def _prepared(self) -> PreparedSearch | None:
        y = plain(self.rows)
        return PreparedSearch(y, self._comparison) if can_prepare(y, self._comparison) else None

    def query(
        self, x: Data[ArrayT], *, k: int | None = None, radius: float | None = None
    ) -> Neighbors[ArrayT]:
        """The indexed rows that are nearest to each row of `x`.

        Parameters
        ----------
        x : array or data frame (n, p)
            A vector is one row. The columns of two data frames are matched by name.
        k : int, optional
            How many neighbours to find.
        radius : float, optional
            In place of `k`: find all that are no farther than this.

        Returns
        -------
        Neighbors
        """
        k, radius = _checked_request(k, radius, self.metric)
        comparison, (m, p) = self._comparison, self.rows.shape
        table, columns = x, self.columns
        if self.metric == "gower":
            table = encode_like(x, p, columns, self.categories, comparison.params)
        rows = as_array(new_rows(table, "x", like=self.rows, width=p, columns=columns), "x")
        xp, n = namespace(rows), rows.shape[0]
        rows = xp.astype(rows, xp.result_type(rows, self.rows), copy=False)
        reach = _reach(radius, rows)
        prepared, dropped = self._prepared, None
        queries = to_host(rows) if prepared and isinstance(prepared.y, np.ndarray) else detach(rows)
        if prepared and n * m * p > thresholds.UNSCREENED_TERMS and is_moderate(queries):
            wanted = _selection(k, reach, n, m, widen(queries[0, :1]))
            with job(thresholds.TREE_SAVED_PER_PAIR * n * m):
                prepared.search(queries, wanted)
        else:
            space = comparison.space(plain(rows), plain(xp.astype(self.rows, rows.dtype, copy=False)))
            dropped = space.dropped
            wanted = _searched(space, n if dropped is None else n - int(dropped.searchsorted(n)), k, reach)
        lists = _lists(wanted, comparison, rows, self.rows, dropped)
        names = row_names(x) if len(getattr(x, "shape", ())) != 1 or p == 1 else None
        return Neighbors(
            metric=self.metric, k=k, radius=radius, names=names, indexed_names=self.names, **lists
        )

    def summary(self) -> Summary:
        """The size of the index, its metric and its columns."""
        m, p = self.rows.shape
        columns = Table("", {"column": self.columns or range(p)})
        return Summary(f"Index of {m:,} rows", [f"{p:,} columns, compared by {self.metric}.", columns])


def neighbors(
    x: Data[A],
    y: Data[A] | None = None,
    *,
    k: int | None = None,
    radius: float | None = None,
    metric: Metric | Literal["inner_product", "precomputed"] = "euclidean",
    missing: Missing | None = None,
    **params: Unpack[MetricParams],
) -> Neighbors[A]:
    r"""The rows of `y` that are nearest to each row of `x`, exactly, and with no table of all distances.

    Parameters
    ----------
    x : array or data frame (n, p)
    y : array or data frame (m, p), optional
        By default, each row's neighbours are among the other rows of `x`.
    k : int, optional
        How many neighbours to find.
    radius : float, optional
        In place of `k`: find all that are no farther than this.
    metric : str, default "euclidean"
        Any of `pdist`; ``"inner_product"``; or, with no `y`, ``"precomputed"`` for a square or condensed
        matrix of distances.
    missing : {"raise", "drop", "pairwise"}, optional
        As for `pdist`. A row that is dropped has no neighbours, and is none.
    **params
        As for `pdist`. A default ``V`` or ``VI``, and the ranges for ``gower``, come from the searched rows.

    Returns
    -------
    Neighbors
        With `indices` and `distances`, the nearest first. The distances are differentiable.

    Raises
    ------
    InputError
        If `k` is more than the rows to choose from, or where a distance is undefined.
    MemoryError
        If the pairs will not fit. For a radius, a sample of the rows tells that early.

    Notes
    -----
    The neighbours of $x_i$ are the $k$ rows with the least $d(x_i, y_j)$, or all with $d(x_i, y_j) \le r$.
    Under ``inner_product``, $d(u, v) = -u^\top v$, so the largest products come first, and ``radius=-t``
    finds those of at least $t$. As in `linkage`, distances that agree to about 11 digits tie, and the row
    that comes first wins.

    References
    ----------
    Friedman, J. H., Bentley, J. L. and Finkel, R. A. (1977). An algorithm for finding best matches in
    logarithmic expected time. *ACM Transactions on Mathematical Software* 3(3), 209-226.

    Examples
    --------
    >>> import xmsa
    >>> found = xmsa.neighbors([[0], [1], [3], [7]], k=2)
    >>> found.indices.tolist()
    [[1, 2], [0, 2], [1, 0], [2, 1]]
    >>> xmsa.neighbors([[0], [1], [3], [7]], radius=2).counts.tolist()
    [1, 2, 1, 0]
    """
    require_option(metric, "metric", [*METRIC_NAMES, "inner_product", "precomputed"])
    k, radius = _checked_request(k, radius, metric)
    if y is not None:
        if metric == "precomputed":
            template = "Precomputed distances are those among the rows of x. Leave out {argument}."
            raise InputError("y", template)
        if is_array(x) and not is_unplaced(y):
            require_same_place(as_array(y, "y", cast=False), "y", as_array(x, "x", cast=False), "x")
        index: Any = NeighborIndex(y, metric, missing=missing, **params)
        return (index.to(x) if is_array(x) and is_unplaced(y) else index).query(x, k=k, radius=radius)
    options: dict[str, Any] = dict(params)
    table: Any = x
    if metric == "gower":
        (table,), options = encode(params, x=x)
    comparison = Comparison(metric, options, column_names(x), missing_rule(missing, metric))
    if metric == "precomputed":
        rows = as_array(x, "x")
        space = open_space(rows, metric, options, missing=missing)[0]
    else:
        rows = as_matrix(table, "x")
        space = comparison.space(plain(rows), None)
    lists = _lists(_searched(space, None, k, _reach(radius, rows)), comparison, rows, None, space.dropped)
    names = row_names(x) if rows.ndim == 2 else None
    return Neighbors(metric=own_name(metric), k=k, radius=radius, names=names, indexed_names=names, **lists)
