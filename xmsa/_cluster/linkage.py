"""Hierarchical clustering of rows."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.floats import quiet_overflow
from .._arrays.indexing import empty, filled, positions, reduce_into, where_true
from .._arrays.namespace import namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._distance.duplicates import first_copies
from .._distance.spaces import Points, Space, open_space
from .._input.frames import row_names
from .._options import require_option
from .._runtime.progress import progress
from .._runtime.tiles import holding_tile_size
from .assembly import assemble
from .drivers.boruvka import spanning_edges
from .drivers.rounds import Merges
from .lance_williams import RULES
from .memory import refuse_early, within_memory
from .plan import Stages
from .tree import Tree, metric_fields

METHODS = ("single", *RULES)


def _distinct(space: Space) -> tuple[Space, Array, Array, list[Merges]]:
    """The space of the distinct rows, their first rows and counts, and the merges of their copies.

    Equal rows would take a round each, so they are merged beforehand.
    """
    xp, first_row, size = (
        namespace(space.like),
        positions(space.n, space.like),
        filled(space.n, 1, space.like),
    )
    if not isinstance(space, Points) or (first := first_copies(space.x, space.remainder)) is None:
        return space, first_row, size, []
    copies, counts = where_true(first != first_row), xp.zeros_like(size)
    copies = copies[xp.argsort(first[copies], stable=True)]
    merges = first[copies], copies, counts[copies]
    reduce_into(counts, first, size, "add")
    first_row = where_true(first == first_row)
    return replace(space.take(first_row), like=size), first_row, counts[first_row], [merges]


def _merges(
    space: Space, method: str, first_row: Array, size: Array, room: float, ceiling: float
) -> list[Merges]:
    """The merges between first rows, in the space's own units."""
    if space.n == 1:
        return []
    if method == "single":
        return [(first_row[i], first_row[j], d) for i, j, d in spanning_edges(space, ceiling)]
    return list(Stages(space, RULES[method], room, ceiling).run(first_row, size))


def _require_amount(value: Any, name: str, meaning: str) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0
    ):
        raise ValueError(f"{name} must be {meaning} that is not negative, or None, not {value!r}.")


def linkage(
    x: Any,
    method: str = "average",
    metric: str = "euclidean",
    *,
    memory_limit: float | None = None,
    max_height: float | None = None,
    **params: Any,
) -> Tree:
    """Cluster rows hierarchically and exactly, without storing all their distances.

    Parameters
    ----------
    x : array or data frame (n, p)
        With ``metric="precomputed"``, a square or condensed matrix of distances. A gradient is not followed.
    method : str, default "average"
        ``single``, ``complete``, ``average``, ``weighted``, ``ward``, ``centroid`` or ``median``, with
        SciPy's heights. The last three need a Euclidean metric, as ``seuclidean`` and ``mahalanobis`` are.
    metric, **params
        As for `pdist`, or ``"precomputed"``.
    memory_limit : float, optional
        The most working memory, in bytes. By default, 80% of what is free on the device of `x`. It changes
        the speed, never the tree.
    max_height : float, optional
        Stop before the first merge above this height, which is much faster if that is early.

    Returns
    -------
    Tree

    Raises
    ------
    MemoryError
        At once, if even the O(np) working arrays do not fit.

    Notes
    -----
    Distances that agree to 11 digits are tied. Of tied pairs of clusters, that with the lowest first row
    merges first, then that whose other cluster has the lowest first row. Single linkage applies the same
    order to the two rows that link the clusters.

    Examples
    --------
    >>> import xmsa
    >>> tree = xmsa.linkage([[0], [1], [5], [7]])
    >>> tree.heights.tolist(), tree.cut(2).tolist()
    ([1.0, 2.0, 5.5], [0, 0, 1, 1])
    """
    require_option(method, "method", METHODS)
    _require_amount(memory_limit, "memory_limit", "a number of bytes")
    _require_amount(max_height, "max_height", "a distance")
    if metric != "precomputed":
        refuse_early(x, memory_limit)
    space, like = open_space(x, metric, params)
    n, like = space.n, empty((1,), like)  # A converted copy of x is not kept for its dtype's sake.
    if squared := method != "single" and RULES[method].shrinks:
        if not space.euclidean:
            raise ValueError(
                f"The {method} method needs Euclidean distances, not metric={metric!r}. Use 'average', "
                "or transform the rows (for cosine, to unit length) and leave the metric out."
            )
        space = space.squared()
    with quiet_overflow():
        space, first_row, size, rounds = _distinct(space)
    space, room = within_memory(space, x, n, memory_limit)

    # Merging goes a little past max_height, and the finished heights decide.
    ceiling = math.inf if max_height is None else float(max_height) * (1 + 1e-6)
    for factor in space.factors:
        ceiling /= factor
    with quiet_overflow(), holding_tile_size(space.tile_size), progress("linkage", space.n - 1, "merges"):
        rounds += _merges(space, method, first_row, size, room, ceiling * ceiling if squared else ceiling)
        rising = method == "single" or RULES[method].reducible
        merges, heights, sizes = assemble(n, rounds, sort=rising, whole=ceiling == math.inf)
        heights = np.sqrt(np.maximum(heights, 0)) if squared else heights
        for factor in space.factors:
            heights = heights * factor
        arrays = from_host(merges, like), from_host(heights, like, like.dtype), from_host(sizes, like)
    parameters = metric_fields(x, params, like)
    tree = Tree(*arrays, n=n, method=method, metric=metric, names=row_names(x), **parameters)
    return tree if max_height is None else tree._up_to(float(max_height))
