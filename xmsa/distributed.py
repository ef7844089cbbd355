"""Moments, trees and neighbours of the rows of all the processes of ``torch.distributed``."""

from typing import Any, Literal, Unpack

from ._arrays.core import is_array
from ._arrays.types import A
from ._cluster.lance_williams import Method
from ._cluster.linkage import linkage as _linkage
from ._cluster.tree import Tree
from ._distance.metrics import Metric, MetricParams
from ._distance.neighbor_lists import Neighbors
from ._distance.neighbors import neighbors as _neighbors
from ._errors import InputTypeError
from ._input.checks import require_no_gradient
from ._input.missing import Missing
from ._input.ranks import on_host_if_cpu, require_same_options, rows_of_all, weights_of_all
from ._input.types import Data
from ._moments.ranks import has_no_rows, sum_over_ranks
from ._moments.results import Moments
from ._runtime.calls import guarded, refuse_tracing, refuse_transforms
from ._runtime.ranks import agreed, of_each, together

__all__ = ["all_reduce", "linkage", "neighbors"]


def all_reduce(moments: Moments[A] | A | None, group: Any = None) -> Moments[A]:
    """The moments of the rows of all ranks. Every rank of the group must call it.

    The ranks' moments are added in rank order, so ranks on the same back end get identical results.

    Parameters
    ----------
    moments : Moments, tensor (0, p) or None
        This rank's moments, whose library and device the result keeps. A rank with no rows passes its empty
        tensor, which keeps it in the backward pass. Or it passes None, and gets NumPy arrays.
    group : ProcessGroup, optional
        The default group if not given.

    Returns
    -------
    Moments

    Notes
    -----
    As with ``SyncBatchNorm``, each rank's rows get the gradient of the sum of all ranks' losses. So if any
    rank's moments carry a gradient, every rank that gets tensors must run a backward pass through them, or
    none may.

    Examples
    --------
    On every rank, once the process group is set up:

    >>> total = xmsa.distributed.all_reduce(xmsa.moments(local_rows))  # doctest: +SKIP
    """
    from ._arrays.collectives import rank_in

    refuse_tracing("all_reduce", getattr(moments, "center", moments))
    refuse_transforms("all_reduce")
    rank = rank_in(group)
    if moments is None or isinstance(moments, Moments) or has_no_rows(moments):
        return sum_over_ranks(moments, group)
    kind = type(moments).__name__
    advice = "Pass xmsa.moments(x), or with no rows an empty tensor or None."
    return sum_over_ranks(
        InputTypeError("moments", f"Rank {rank} passed a {kind} to all_reduce. {advice}"), group
    )


def _beside(result: Any, *tables: Any) -> Any:
    """`result` in the library and on the device of the first of `tables` that is an array."""
    return result.to(next(filter(is_array, tables), "numpy"))


@guarded
def linkage(
    x: Data[A] | None,
    method: Method = "average",
    metric: Metric | Literal["precomputed"] = "euclidean",
    group: Any = None,
    *,
    weights: Data[Any] | None = None,
    memory_limit: float | None = None,
    max_height: float | None = None,
    missing: Missing | None = None,
    **params: Any,
) -> Tree[A]:
    """`xmsa.linkage` of the rows of all ranks, in rank order. Every rank of the group must call it.

    The ranks share their rows once, so each needs room for all of them. They then split each round's
    searches, and exchange the results.

    Parameters
    ----------
    x : array or data frame (n, p), or None
        This rank's rows. A rank with none passes an empty array; or None, if the others' are in main memory.
        With ``metric="precomputed"``, its rows of the square matrix.
    method, metric : str
        As for `xmsa.linkage`, and the same on all ranks.
    group : ProcessGroup, optional
        The default group if not given.
    weights : array (n,), optional
        Of this rank's rows.
    memory_limit : float, optional
        For this rank, beside the table of all rows. By default, the ranks of one machine share 80% of its
        free memory, or each takes 80% of its GPU's.
    max_height, missing, **params
        As for `xmsa.linkage`, and the same on all ranks.

    Returns
    -------
    Tree
        The same on every rank, in the library and on the device of its `x`. It has the merges that one
        process makes of all the rows, and its heights up to rounding.

    Raises
    ------
    InputError
        On all ranks, if the input of one is bad, or if they differ in options, columns or dtype. Rows are
        counted through all the ranks.
    RuntimeError
        If a rank is lost.

    Examples
    --------
    On every rank, once the process group is set up:

    >>> tree = xmsa.distributed.linkage(local_rows, "average", "cosine")  # doctest: +SKIP
    """
    options: dict[str, Any] = {
        "method": method,
        "metric": metric,
        "max_height": max_height,
        "missing": missing,
    }
    options |= {name: on_host_if_cpu(value) for name, value in params.items()}
    with together(group) as team:
        require_same_options(team, options)
        rows = rows_of_all(team, x, "x")
        tree = _linkage(rows, weights=weights_of_all(team, weights, x), memory_limit=memory_limit, **options)
        # Each rank has made the last merges by itself, with its own rounding.
        return _beside(agreed(tree.to("numpy")), x)


@guarded
def neighbors(
    x: Data[A] | None,
    y: Data[A] | None = None,
    *,
    k: int | None = None,
    radius: float | None = None,
    metric: Metric | Literal["inner_product", "precomputed"] = "euclidean",
    group: Any = None,
    missing: Missing | None = None,
    **params: Unpack[MetricParams],
) -> Neighbors[A]:
    """`xmsa.neighbors` of the rows of all ranks, in rank order. Every rank of the group must call it.

    The ranks share their rows once, so each needs room for all of them. They then split the search.

    Parameters
    ----------
    x : array or data frame (n, p), or None
        This rank's rows, as for `linkage`. No gradient is followed, so a tensor that needs one is refused.
    y : array or data frame (m, p), optional
        This rank's part of the rows to search. If all ranks leave it out, the rows of `x` search each other.
    k, radius, metric
        As for `xmsa.neighbors`, and the same on all ranks.
    group : ProcessGroup, optional
        The default group if not given.
    missing, **params
        As for `xmsa.neighbors`, and the same on all ranks.

    Returns
    -------
    Neighbors
        Of all the rows, and the same on every rank, in the library and on the device of its `x`. It has the
        indices that one process finds, and its distances up to rounding.

    Raises
    ------
    InputError, RuntimeError
        As for `linkage`.

    Examples
    --------
    On every rank, once the process group is set up:

    >>> found = xmsa.distributed.neighbors(local_rows, k=10, metric="cosine")  # doctest: +SKIP
    """
    options: dict[str, Any] = {"k": k, "radius": radius, "metric": metric, "missing": missing}
    with together(group) as team:
        for name, value in {"x": x, "y": y, **params}.items():
            if is_array(value):
                require_no_gradient(value, name)
        options |= {name: on_host_if_cpu(value) for name, value in params.items()}
        require_same_options(team, options)
        queries = rows_of_all(team, x, "x")
        searched = rows_of_all(team, y, "y") if any(of_each(y is not None)) else None
        return _beside(_neighbors(queries, searched, **options), x, y)
