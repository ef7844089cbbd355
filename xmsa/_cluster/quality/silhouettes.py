"""Silhouettes, from one pass over the distances."""

import math
from typing import Any, Literal

import numpy as np

from ..._arrays.core import from_host, namespace
from ..._arrays.floats import quiet_overflow
from ..._arrays.indexing import filled, pick, positions, put_entries, spans
from ..._arrays.types import A, Array
from ..._distance.metrics import Metric
from ..._distance.spaces import Space, open_space
from ..._errors import InputError
from ..._input.missing import Missing, with_gaps
from ..._input.names import require_same_rows
from ..._input.types import Data
from ..._runtime.kernels import job
from ..._runtime.progress import advance, progress
from ..._runtime.threads import joined_map
from ..labels import read_labels
from .partition import Partition


def silhouettes(space: Space, cuts: list[np.ndarray], weights: np.ndarray | None = None) -> tuple[Array, ...]:
    """Each row's silhouette under each of `cuts`, from one pass over the distances.

    The label -1 is no cluster, and the scores of its rows mean nothing.
    """
    like = space.like
    xp = namespace(like)
    finest = np.zeros(space.n, np.int64)
    for labels in cuts:
        _, leaders, finest = np.unique(
            finest * (space.n + 1) + labels + 1, return_index=True, return_inverse=True
        )
    fine = Partition(finest, like, weights)
    coarser = [Partition(labels[leaders] + 1, like) for labels in cuts]
    sizes = [partition.sums(fine.sizes[None, :])[0, :] for partition in coarser]
    everything = positions(space.n, like)

    def measure(rows: slice) -> tuple[Array, ...]:
        scores = []
        totals = filled((rows.stop - rows.start, fine.k), 0, like)
        for columns, tile in space.tiles(everything[rows], slice(0, space.n)):
            fine.add(totals, tile, columns)
        to_itself = space.to_itself(everything[rows])
        for partition, size in zip(coarser, sizes, strict=True):
            sums = partition.sums(totals)
            own = partition.labels[fine.labels[rows]]
            within = (pick(sums, own) - to_itself) / (size[own] - 1)
            means = sums / size
            put_entries(means, positions(own.shape[0], own), own, math.inf)
            nearest = xp.min(means[:, 1:], axis=1)
            larger = xp.maximum(within, nearest)
            scores.append(xp.where((size[own] > 1) & (larger > 0), (nearest - within) / larger, 0.0))
        advance(rows.stop - rows.start)
        return tuple(scores)

    # Long rows make much work of a small table, which the threads must share.
    height = min(4 * space.block_rows(), max(64, int(32 * space.tile_size * space.n / space.operations)))
    with quiet_overflow(), progress("silhouette", space.n, "rows"):
        return joined_map(measure, spans(space.n, height), like)


def _numbered(labels: Any, space: Space, like: Array) -> np.ndarray:
    """The labels of the rows in `space`, from 0."""
    names, numbers = np.unique(read_labels(labels, space, like), return_inverse=True)
    if not 2 <= len(names) < space.n:
        template = "{argument} has {k} cluster(s), but a silhouette needs from 2 to {most}."
        raise InputError("labels", template, k=len(names), most=space.n - 1)
    return numbers


def silhouette(
    x: Data[A],
    labels: Any,
    metric: Metric | Literal["precomputed"] = "euclidean",
    *,
    per_row: bool = False,
    missing: Missing | None = None,
    **params: Any,
) -> A:
    r"""The mean silhouette: from -1 to 1, and high if rows are nearer their own cluster than any other.

    Parameters
    ----------
    x : array or data frame (n, p)
        As for `linkage`. The distances are never stored.
    labels : array or sequence (n,)
        Numbers or text.
    metric : str, default "euclidean"
        As for `linkage`.
    per_row : bool, default False
        Return each row's silhouette, in place of their mean.
    missing : {"raise", "drop", "pairwise"}, optional
        As for `pdist`. A dropped row has the silhouette NaN, whatever its label, and is not in the mean.
    **params
        The parameters of the metric.

    Returns
    -------
    array () or (n,)

    Notes
    -----
    The silhouette of a row is $(b - a) / \max(a, b)$, where $a$ is its mean distance to the rest of its
    cluster and $b$ that to the nearest other cluster. A row that is alone has 0.

    References
    ----------
    Rousseeuw, P. J. (1987). Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis. *Journal of Computational and Applied Mathematics* 20, 53-65.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.silhouette([[0], [1], [4]], ["a", "a", "b"], per_row=True).round(3).tolist()
    [0.75, 0.667, 0.0]
    """
    require_same_rows(labels, "labels", x)
    space, like = open_space(x, metric, params, missing=missing)
    with job(space.kernel_saving):
        (scores,) = silhouettes(space, [_numbered(labels, space, like)])
    scores = with_gaps(scores, space.dropped) if per_row else namespace(scores).mean(scores)
    scores = from_host(scores, like) if namespace(scores) is np else scores
    return namespace(like).astype(scores, like.dtype)[... if per_row else ()]
