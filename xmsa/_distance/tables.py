"""Tables of distances: `pdist` and `cdist`."""

import contextlib
import functools
from typing import Any, Unpack

import numpy as np

from .._arrays.core import device, from_host, is_array, is_unplaced, namespace, tracks_gradient
from .._arrays.floats import item_size, quiet_overflow
from .._arrays.indexing import spans
from .._arrays.types import A, Array
from .._errors import InputError
from .._input.checks import as_matrix, require_same_place
from .._input.frames import column_names
from .._input.host import through_numpy
from .._input.missing import Missing
from .._input.names import order_beside
from .._input.rounding import judged_together
from .._input.stacks import all_rows, as_partners, is_stack, map_stack, map_stacked_rows
from .._input.types import Data, Names
from .._options import require_option
from .._runtime import thresholds
from .._runtime.kernels import job
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size
from .blocks import map_pieces
from .close_pairs import ClosePairs
from .condensed import Layout, StackLayout
from .gaps import kept_mask, with_blank_rows
from .gower import encode
from .gradients import has_pullback, with_pullback
from .measures import Measure
from .metrics import METRIC_NAMES, Metric, MetricParams, missing_rule, prepare, treats_pairs_alone
from .pairwise import Targets
from .prepared import Prepared
from .stacks import measured_stack


def _measured(
    measure: Measure, rows: Array, layout: Layout, dtype: Any = None, close: ClosePairs | None = None
) -> Array:
    """The flat table of the first `rows` against the last. Without a gradient, it is written in `dtype`."""
    xp, (count, p) = namespace(rows), rows.shape
    with job(layout.size * measure.kernel_saving(p)):
        targets = Targets(measure, rows[count - layout.width :, :], rows=layout.size // layout.width)
    blocks = spans(layout.height, targets.height(tile_size(rows)))
    if tracks_gradient(rows, measure.weights):
        return map_pieces(lambda block: targets.entries(rows, block, layout), blocks, rows, measure.weights)
    out = xp.empty((layout.size,), dtype=rows.dtype if dtype is None else dtype, device=device(rows))

    def fill(block: slice) -> None:
        targets.write(out, rows, block, layout)
        if close:
            close.inspect(out, block)

    parallel_map(fill, blocks, rows)
    return out


def _finished(table: Array, prepared: Prepared, close: ClosePairs | None, dtype: Any) -> Array:
    """The metric's distances, from a `table` of the prepared rows."""
    table = close.correct(table) if close else table
    for factor in prepared.factors:
        table = table * factor
    return namespace(table).astype(table, dtype, copy=False)


@through_numpy
def _table(
    x: Array,
    y: Array | None,
    columns: Names | None,
    whole: Layout,
    metric: str,
    missing: Missing | None,
    /,
    **params: Any,
) -> Any:
    """The flat table of the metric's distances from `x` to `y`, or to `x` itself."""
    prepared = prepare(metric, params, x, y, columns, missing=missing)
    measure, rows, layout = prepared.measure, prepared.rows, whole
    if prepared.dropped is not None:
        height = whole.height - int(prepared.dropped.searchsorted(whole.height))
        layout = Layout(height, height if y is None else rows.shape[0] - height, whole.condensed)
        size = (layout.size + whole.size) * item_size(x) + 2 * whole.height * whole.width
        require_memory(size, x, "A table with dropped rows", "Drop them beforehand.")
    close = None if prepared.error is None else ClosePairs(prepared, prepared.error, layout)
    with quiet_overflow():
        if has_pullback(measure, rows, layout):
            out = with_pullback(measure, rows, layout, through_numpy(_measured))
        else:
            out = _measured(measure, rows, layout, None if prepared.factors else x.dtype, close)
        if close and tracks_gradient(out):
            close.inspect_all(out)
        out = _finished(out, prepared, close, x.dtype)
    if prepared.dropped is None:
        return out
    return with_blank_rows(out, whole, kept_mask(rows.shape[0] + len(prepared.dropped), prepared.dropped, x))


def _require_same_width(x: Array, y: Array) -> None:
    if x.shape[-1] != y.shape[-1]:
        raise InputError(
            "y", f"x has {x.shape[-1]} column(s) and y has {y.shape[-1]}. Pass the same columns."
        )


def _both(x: Any, y: Any) -> tuple[Array, Array]:
    """`x` and `y` as matrices in one place and dtype, with the same columns. A list goes to the array."""
    with judged_together("x and y"):
        a, b = as_matrix(x, "x"), as_matrix(y, "y")
    if (order := order_beside(y, x)) is not None:
        b = b[:, order]
    _require_same_width(a, b)
    if is_unplaced(y):
        b = from_host(b, a)
    elif not is_array(x):
        a = from_host(a, b)
    require_same_place(b, "y", a, "x")
    xp = namespace(a)
    return xp.astype(a, xp.result_type(a, b), copy=False), xp.astype(b, xp.result_type(a, b), copy=False)


@through_numpy
def _tables(each: Layout, metric: str, params: dict[str, Any], x: Array, y: Array | None = None) -> Any:
    """The tables of stacks, all of which are certain: rows that are prepared together suit any pair."""
    layout = StackLayout(each, x.shape[0])
    a, b = (as_matrix(all_rows(x), "x"), None) if y is None else _both(all_rows(x), all_rows(y))
    prepared = prepare(metric, params, a, b)
    if has_pullback(prepared.measure, prepared.rows, layout):
        table = with_pullback(prepared.measure, prepared.rows, layout, through_numpy(measured_stack))
    else:
        table = measured_stack(prepared.measure, prepared.rows, layout)
    if close := None if prepared.error is None else ClosePairs(prepared, prepared.error, layout):
        close.inspect_all(table)
    return _finished(table, prepared, close, a.dtype), from_host(np.ones(x.shape[0], bool), x)


def _of_stacks(
    stacks: dict[str, Any], each: Layout, metric: Metric, missing: Missing | None, params: Any
) -> Any:
    """`pdist` of the stack x if `each` table is condensed; else its `cdist` to y, or to itself."""
    require_option(metric, "metric", METRIC_NAMES)
    missing_rule(missing, metric)

    def table(x: Array, y: Array | None = None) -> Array:
        if each.condensed:
            return pdist(x, metric, missing=missing, **params)
        return cdist(x, x if y is None else y, metric, missing=missing, **params)

    is_small = 0 < each.size * stacks["x"].shape[-1] <= thresholds.LONGEST_PAIRWISE
    together = is_small and treats_pairs_alone(metric, params)
    route = functools.partial(_tables, each, metric, params) if together else None
    return map_stack(table, stacks, (each.size,) if each.condensed else (each.height, each.width), route)


def _cdist_of_stacks(x: Any, y: Any, metric: Metric, missing: Missing | None, params: Any) -> Any:
    same = x is y
    x, y = as_partners(x=x, y=y)
    xp = namespace(x)
    _require_same_width(x, y)
    # Whether a conversion to floats spoils the values is judged within each matrix.
    can_pool = y.ndim == 2 and 0 not in x.shape and x.dtype in (xp.float32, xp.float64)
    if can_pool and missing in (None, "raise") and treats_pairs_alone(metric, params):
        with contextlib.suppress(InputError):  # Below, an error gets the name of its matrix.
            return map_stacked_rows(lambda rows: cdist(rows, y, metric, **params), x, "x")
    stacks = {"x": x} if same else {"x": x, "y": y}
    return _of_stacks(stacks, Layout(x.shape[-2], y.shape[-2]), metric, missing, params)


def cdist(
    x: Data[A],
    y: Data[A],
    metric: Metric = "euclidean",
    *,
    missing: Missing | None = None,
    **params: Unpack[MetricParams],
) -> A:
    """The distance from each row of `x` to each row of `y`.

    Parameters
    ----------
    x : array (..., n, p) or data frame
    y : array (..., m, p) or data frame
        The columns of two data frames are matched by name. The leading dimensions of
        [stacks](conventions.md#stacks-of-matrices) broadcast, and each pair of matrices gets its own table.
    metric : str, default "euclidean"
        As for `pdist`, which gives the formulas.
    missing : {"raise", "drop", "pairwise"}, optional
        As for `pdist`.
    **params
        As for `pdist`. A default ``V`` or ``VI``, and the ranges for ``gower``, come from the rows of `x` and
        `y` together, which count once if the two are equal.

    Returns
    -------
    array (..., n, m)

    Notes
    -----
    Entry $(i, j)$ is $d(x_i, y_j)$.

    References
    ----------
    Deza, M. M. and Deza, E. (2009). *Encyclopedia of Distances*. Springer.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.cdist([[0, 0], [3, 4]], [[0, 4]], "cityblock").tolist()
    [[4.0], [3.0]]
    """
    if is_stack(x) or is_stack(y):
        return _cdist_of_stacks(x, y, metric, missing, params)
    columns = column_names(x)
    options: dict[str, Any] = dict(params)
    if metric == "gower":
        with judged_together("x and y"):
            (x, y), options = encode(params, x=x, y=y)
    a, b = _both(x, y)
    xp, n, m = namespace(a), a.shape[0], b.shape[0]
    remedy = "Pass a part of x at a time."
    require_memory(n * m * item_size(a), a, f"A table of {n:,} x {m:,} distances", remedy)
    estimated = metric in ("seuclidean", "mahalanobis") and not tracks_gradient(a, b)
    same = x is y or (estimated and n == m and bool(xp.all((a == b) | xp.isnan(a) & xp.isnan(b))))
    table = _table(a, None if same else b, columns, Layout(n, m), metric, missing, **options)
    return xp.reshape(table, (n, m))


def pdist(
    x: Data[A],
    metric: Metric = "euclidean",
    *,
    missing: Missing | None = None,
    **params: Unpack[MetricParams],
) -> A:
    r"""The distances between all pairs of rows, in the order (0, 1), (0, 2), ..., (1, 2), ...

    Parameters
    ----------
    x : array (..., n, p) or data frame
        Each matrix of a [stack](conventions.md#stacks-of-matrices) gets its own distances.
    metric : str, default "euclidean"
        One of those in the notes.
    missing : {"raise", "drop", "pairwise"}, optional
        What a NaN does. By default it is an error, but ``gower`` takes it as ``"pairwise"``. With ``"drop"``,
        all the distances of an incomplete row are NaN, and it adds to no variance or range. ``"pairwise"``
        compares two rows on the columns that both have, and scales a sum up to all columns, as R's ``dist``.
    **params
        ``p`` (any positive power) for ``minkowski``; the variances ``V`` for ``seuclidean``; the inverse
        covariance ``VI`` for ``mahalanobis``; column weights ``w`` for all but the last two of these and
        ``jensenshannon``. For ``gower``, ``categorical`` and ``asymmetric`` list columns by name or position.

    Returns
    -------
    array (..., n(n - 1)/2)
        Equal rows are at distance exactly 0 (but under ``russellrao``), with a zero gradient.

    Raises
    ------
    InputError
        Where a distance is undefined: a zero row under ``cosine``, a constant row under ``correlation``,
        a singular covariance under ``mahalanobis``, opposite rows under ``braycurtis``, a zero row or a
        negative value under ``jensenshannon``, two rows with no column in common.
    MemoryError
        At once, if the result cannot fit.

    Notes
    -----
    For rows $u$ and $v$, with weights $w_k$ that are 1 by default, and with $0/0 = 0$:

    - ``euclidean``: $\sqrt{\sum_k w_k (u_k - v_k)^2}$, and ``sqeuclidean``: its square
    - ``seuclidean``: $\sqrt{\sum_k (u_k - v_k)^2 / V_k}$, by default with the sample variances
    - ``mahalanobis``: $\sqrt{(u - v)^\top \mathrm{VI} (u - v)}$, by default with the sample covariance
    - ``cityblock``: $\sum_k w_k |u_k - v_k|$
    - ``chebyshev``: $\max_k |u_k - v_k|$, over the columns with a positive weight
    - ``minkowski``: $(\sum_k w_k |u_k - v_k|^p)^{1/p}$
    - ``cosine``: $1 - \sum_k w_k u_k v_k / \sqrt{\sum_k w_k u_k^2 \sum_k w_k v_k^2}$
    - ``correlation``: the same, once each row has had its weighted mean subtracted
    - ``canberra``: $\sum_k w_k |u_k - v_k| / (|u_k| + |v_k|)$
    - ``braycurtis``: $\sum_k w_k |u_k - v_k| / \sum_k w_k |u_k + v_k|$
    - ``hamming``: $\sum_k w_k [u_k \ne v_k] / \sum_k w_k$
    - ``jaccard``: $\sum_k w_k [a_k \ne b_k] / \sum_k w_k [a_k \lor b_k]$, where $a_k$ says that
      $u_k \ne 0$ and $b_k$ that $v_k \ne 0$
    - ``jensenshannon``: $\sqrt{\sum_k (p_k \ln(p_k / m_k) + q_k \ln(q_k / m_k)) / 2}$, where $p$ and $q$ are
      the rows over their sums, and $m = (p + q) / 2$
    - ``gower``: $\sum_k w_k d_k / \sum_k w_k$ over the columns that are compared, as R's ``daisy``. For
      numbers and the codes of ordered categories, $d_k$ is $|u_k - v_k|$ over the column's range. For text,
      other categories and ``categorical`` columns, it is $[u_k \ne v_k]$. So it is for a frame's booleans and
      for ``asymmetric`` columns, but those are not compared where both rows are false.

    With $a$, $b$, $c$ and $d$ the weights of the columns where both rows, only $u$, only $v$ and neither are
    not zero:

    - ``dice``: $(b + c) / (2a + b + c)$
    - ``rogerstanimoto``: $2(b + c) / (a + d + 2(b + c))$
    - ``russellrao``: $(b + c + d) / (a + b + c + d)$
    - ``sokalsneath``: $2(b + c) / (a + 2(b + c))$
    - ``yule``: $2bc / (ad + bc)$

    References
    ----------
    Deza, M. M. and Deza, E. (2009). *Encyclopedia of Distances*. Springer.

    Gower, J. C. (1971). A general coefficient of similarity and some of its properties. *Biometrics* 27(4),
    857-871.

    Legendre, P. and Legendre, L. (2012). *Numerical Ecology*, 3rd English edition, chapter 7. Elsevier.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.pdist([[0, 0], [3, 4], [6, 8]]).tolist()
    [5.0, 10.0, 5.0]
    """
    if is_stack(x):
        return _of_stacks({"x": x}, Layout(x.shape[-2], x.shape[-2], condensed=True), metric, missing, params)
    columns = column_names(x)
    options: dict[str, Any] = dict(params)
    if metric == "gower":
        (x,), options = encode(params, x=x)
    rows = as_matrix(x, "x")
    n = rows.shape[0]
    layout = Layout(n, n, condensed=True)
    remedy = "linkage and silhouette take the rows themselves, and cdist can take a part of them at a time."
    require_memory(layout.size * item_size(rows), rows, f"The condensed matrix of {n:,} rows", remedy)
    return _table(rows, None, columns, layout, metric, missing, **options)
