"""Hierarchical clustering of columns."""

import dataclasses
from typing import Any

from .._arrays.namespace import namespace
from .._distance.variables import VARIABLE_METRICS, variable_distances
from .._options import require_option
from .linkage import METHODS, linkage
from .tree import Tree


def cluster_variables(
    x: Any, method: str = "average", *, similarity: str = "correlation", absolute: bool = True
) -> Tree:
    """Cluster the columns (R-type clustering), at distance 1 - |r| or 1 - r.

    Parameters
    ----------
    x : array, data frame, batches or Moments
        For a correlation matrix or its lower triangle, pass ``Moments.from_matrix(m)``.
    method : str, default "average"
        As for `linkage`.
    similarity : {"correlation", "cosine"}
    absolute : bool, default True
        Whether columns that move in opposite directions count as alike.

    Returns
    -------
    Tree
        Its leaves are the columns.

    Examples
    --------
    >>> import xmsa
    >>> r = xmsa.Moments.from_matrix([[1], [0.1, 1], [-0.9, 0.2, 1]])
    >>> xmsa.cluster_variables(r).groups(2)
    [[0, 2], [1]]
    """
    require_option(method, "method", METHODS)
    require_option(similarity, "similarity", ("correlation", "cosine"))
    metric = next(name for name, kind in VARIABLE_METRICS.items() if kind == (similarity, bool(absolute)))
    d, names, dtype = variable_distances(x, metric)
    tree = linkage(d, method, "precomputed")
    return dataclasses.replace(
        tree, heights=namespace(d).astype(tree.heights, dtype), metric=metric, names=names
    )
