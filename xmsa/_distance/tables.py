"""Tables of distances: `cdist`, `pdist`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays.autograd import recomputed, tracks_gradient
from .._arrays.floats import item_size, quiet_overflow
from .._arrays.indexing import spans
from .._arrays.namespace import device, is_array, namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._input.checks import as_matrix, require_same_place
from .._input.frames import column_names
from .._input.names import column_order
from .._input.rounding import judged_together
from .._runtime.kernels import job
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size
from .close_pairs import ClosePairs, Places
from .condensed import condensed_index
from .gradients import has_pullback, with_pullback
from .metrics import prepare
from .pairwise import Targets
from .prepared import Prepared


class _Layout(NamedTuple):
    """A table as `pieces` of rows, which `piece` gives and `write` puts in place."""

    shape: tuple[int, ...]
    pieces: list[slice]
    piece: Callable[[slice], Array]
    write: Callable[[Array, slice], None]


def _filled(
    prepared: Prepared, lay_out: Callable[[Prepared], _Layout], like: Array, close: ClosePairs | None = None
) -> Array:
    """The table of the prepared rows, in the library of `like` and at least in its precision."""
    prepared = prepared.on_host()
    xp, rows, (shape, pieces, piece, write) = namespace(prepared.rows), prepared.rows, lay_out(prepared)
    if tracks_gradient(rows, prepared.measure.weights):
        return xp.concat(list(map(functools.partial(recomputed, piece) if pieces[1:] else piece, pieces)))
    narrow = item_size(like) == 4 and prepared.unit == 1
    out = xp.empty(shape, dtype=xp.float32 if narrow else rows.dtype, device=device(rows))

    def fill(block: slice) -> None:
        write(out, block)
        if close:
            close.inspect(out, block)

    parallel_map(fill, pieces, rows)
    return from_host(out, like) if isinstance(out, np.ndarray) else out


def _table(
    prepared: Prepared, lay_out: Callable[[Prepared], _Layout], places: Places, work: float, like: Array
) -> Array:
    """The metric's distances, as an array `like` the input."""
    measure = prepared.measure
    close = None if prepared.error is None else ClosePairs(prepared, places)
    with quiet_overflow(), job(work):
        if has_pullback(measure, prepared.rows, work):
            out = with_pullback(
                measure, prepared.rows, lambda rows: _filled(Prepared(rows, measure), lay_out, rows)
            )
        else:
            out = _filled(prepared, lay_out, like, close)
        if close and tracks_gradient(out):
            for block in spans(places.height, tile_size(out) // max(places.start(1), 1)):
                close.inspect(out, block)
        out = close.correct(out) if close else out
        return namespace(like).astype(prepared.restore(out), like.dtype, copy=False)


def _pieces(count: int, targets: Targets) -> list[slice]:
    return spans(count, targets.height(tile_size(targets.y)))


def _both(x: Any, y: Any) -> tuple[Array, Array]:
    """`x` and `y` as matrices in one place and dtype, with the same columns. A list goes to the array."""
    with judged_together("x and y"):
        a, b = as_matrix(x, "x"), as_matrix(y, "y")
    if (order := column_order(column_names(y), column_names(x), "The tables")) is not None:
        b = b[:, order]
    if a.shape[1] != b.shape[1]:
        raise ValueError(
            f"x has {a.shape[1]} column(s) and y has {b.shape[1]}. Pass the same columns in both."
        )
    if is_array(x) != is_array(y):
        a, b = (a, from_host(b, a)) if is_array(x) else (from_host(a, b), b)
    require_same_place(b, "y", a, "x")
    xp = namespace(a)
    return xp.astype(a, xp.result_type(a, b), copy=False), xp.astype(b, xp.result_type(a, b), copy=False)


def cdist(x: Any, y: Any, metric: str = "euclidean", **params: Any) -> Array:
    """The distance from each row of `x` to each row of `y`.

    Parameters
    ----------
    x : array or data frame (n, p)
    y : array or data frame (m, p)
        The columns of two data frames are matched by name.
    metric, **params
        As for `pdist`. A default ``V`` or ``VI`` comes from the rows of `x` and `y` together, which count
        once if the two are equal.

    Returns
    -------
    array (n, m)

    Examples
    --------
    >>> import xmsa
    >>> xmsa.cdist([[0, 0], [3, 4]], [[0, 4]], "cityblock").tolist()
    [[4.0], [3.0]]
    """
    columns, (x, y) = column_names(x), _both(x, y)
    xp, n, m = namespace(x), x.shape[0], y.shape[0]
    remedy = "Pass a part of x at a time."
    require_memory(n * m * item_size(x), x, f"A table of {n:,} x {m:,} distances", remedy)
    estimated = metric in ("seuclidean", "mahalanobis") and not tracks_gradient(x, y)
    same = x is y or (estimated and n == m and bool(xp.all(x == y)))
    work = n * m * x.shape[1]

    def lay_out(prepared: Prepared) -> _Layout:
        left, targets = (
            prepared.rows[:n, :],
            Targets(prepared.measure, prepared.rows[0 if same else n :, :], rows=n),
        )
        return _Layout(
            (n, m),
            _pieces(n, targets),
            lambda rows: targets.tile(left[rows, :]),
            lambda out, rows: targets.write(out, left[rows, :], rows),
        )

    places = Places(n, lambda i: i * m, lambda i: 0 if same else n)
    return _table(prepare(metric, params, x, None if same else y, columns), lay_out, places, work, like=x)


def pdist(x: Any, metric: str = "euclidean", **params: Any) -> Array:
    """The distances between all pairs of rows, in the order (0, 1), (0, 2), ..., (1, 2), ...

    Parameters
    ----------
    x : array or data frame (n, p)
    metric : str, default "euclidean"
        ``euclidean``, ``sqeuclidean``, ``seuclidean``, ``cityblock``, ``chebyshev``, ``minkowski``,
        ``mahalanobis``, ``cosine``, ``correlation``, ``canberra``, ``braycurtis``, ``hamming``, ``jaccard``.
    **params
        ``p`` (any positive power) for ``minkowski``; the variances ``V`` for ``seuclidean``; the inverse
        covariance ``VI`` for ``mahalanobis``; column weights ``w`` for all but the last two of these.

    Returns
    -------
    array (n(n - 1)/2,)
        Equal rows are at distance exactly 0, with a zero gradient.

    Raises
    ------
    ValueError
        Where a distance is undefined: a zero row under ``cosine``, a constant row under ``correlation``,
        a singular covariance under ``mahalanobis``.
    MemoryError
        At once, if the result cannot fit.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.pdist([[0, 0], [3, 4], [6, 8]]).tolist()
    [5.0, 10.0, 5.0]
    """
    columns, x = column_names(x), as_matrix(x, "x")
    n, p = x.shape
    size = n * (n - 1) // 2
    remedy = "linkage and silhouette take the rows themselves, and cdist can take a part of them at a time."
    require_memory(size * item_size(x), x, f"The condensed matrix of {n:,} rows", remedy)

    def lay_out(prepared: Prepared) -> _Layout:
        targets = Targets(prepared.measure, prepared.rows, rows=n // 2)
        return _Layout((size,), _pieces(n, targets), targets.upper, targets.write_upper)

    places = Places(n - 1, lambda i: condensed_index(n, i, i + 1), lambda i: i + 1)
    return _table(prepare(metric, params, x, columns=columns), lay_out, places, size * p, like=x)
