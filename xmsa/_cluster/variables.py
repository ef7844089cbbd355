"""Hierarchical clustering of columns."""

import dataclasses
from typing import Literal

from .._arrays.core import namespace
from .._arrays.types import A
from .._distance.variables import VARIABLE_METRICS, variable_distances
from .._input.missing import Missing
from .._input.types import Rows
from .._moments.results import Moments
from .._options import require_option
from .lance_williams import Method
from .linkage import linkage
from .tree import Tree

Similarity = Literal["correlation", "cosine"]


def cluster_variables(
    x: Rows[A] | Moments[A],
    method: Method = "average",
    *,
    similarity: Similarity = "correlation",
    absolute: bool = True,
    missing: Missing = "raise",
) -> Tree[A]:
    r"""Cluster the columns (R-type clustering), at distance 1 - |r| or 1 - r.

    Parameters
    ----------
    x : array, data frame, batches or Moments
        For a correlation matrix or its lower triangle, pass ``Moments.from_matrix(m)``.
    method : str, default "average"
        As for `linkage`.
    similarity : {"correlation", "cosine"}
        The cosine leaves the means in.
    absolute : bool, default True
        Whether columns that move in opposite directions count as alike.
    missing : {"raise", "drop", "pairwise"}, default "raise"
        As for `moments`. The cosine cannot be taken pairwise.

    Returns
    -------
    Tree
        Its leaves are the columns.

    Notes
    -----
    The distance between columns $j$ and $k$ is $1 - \lvert r_{jk} \rvert$, or $1 - r_{jk}$, where
    $r_{jk} = x_j^\top x_k / (\lVert x_j \rVert \lVert x_k \rVert)$. Correlation centres the columns.

    References
    ----------
    Anderberg, M. R. (1973). *Cluster Analysis for Applications*. Academic Press.

    Examples
    --------
    >>> import xmsa
    >>> r = xmsa.Moments.from_matrix([[1], [0.1, 1], [-0.9, 0.2, 1]])
    >>> xmsa.cluster_variables(r).groups(2)
    [[0, 2], [1]]
    """
    require_option(method, "method", Method)
    require_option(similarity, "similarity", Similarity)
    metric = next(name for name, kind in VARIABLE_METRICS.items() if kind == (similarity, bool(absolute)))
    d, summary = variable_distances(x, metric, missing)
    tree: Tree = linkage(d, method, "precomputed")
    heights = namespace(d).astype(tree.heights, summary.dtype)
    return dataclasses.replace(
        tree, heights=heights, metric=metric, names=summary.columns, missing=missing, dropped=summary.dropped
    )
