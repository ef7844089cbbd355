"""The member of each cluster that is nearest to the others."""

import numpy as np

from .._arrays.core import from_host, namespace, to_host
from .._arrays.indexing import filled, positions, spans, take
from .._arrays.linalg import matmul, squared_norms
from .._arrays.types import Array
from .._distance.groups import reduce_groups
from .._distance.search.ties import tie_keys
from .._distance.spaces import Points, Space
from .._runtime import thresholds
from .._runtime.kernels import job
from .._runtime.progress import advance, progress
from .._runtime.threads import joined_map


def _mean_squares(points: Points, owners: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`mean_distances` for squares: a row's own from the centroid, plus the mean of those. O(np) time."""
    x, remainder = points.x, points.remainder
    leaders = from_host(owners.searchsorted(owners), x)
    gaps = x - take(x, leaders)
    if remainder is not None:
        gaps += remainder - take(remainder, leaders)
    labels, p = from_host(owners, x), x.shape[1]
    centroids = filled((int(owners[-1]) + 1, p), 0, x)
    reduce_groups(
        centroids, gaps, (labels, from_host(shares, x, x.dtype)), (positions(p, x), filled(p, 1, x)), "add"
    )
    gaps -= take(centroids, labels)
    squares = to_host(squared_norms(gaps))
    return squares + np.bincount(owners, shares * squares)[owners]


def mean_distances(space: Space, owners: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each row's mean distance to its cluster, whose rows are adjacent and have `shares` that sum to 1."""
    if isinstance(space, Points) and space.measure.plain and space.measure.squared:
        return _mean_squares(space, owners, shares)
    like = space.like
    xp = namespace(like)
    sizes = np.bincount(owners)
    ends = np.cumsum(sizes)
    labels, weights, rows = (
        from_host(owners, like),
        from_host(shares, like, like.dtype),
        positions(space.n, like),
    )

    def measure(block: slice) -> tuple[Array]:
        first, last = owners[block.start], owners[block.stop - 1]
        start = int(ends[first] - sizes[first]) // 64 * 64  # Whole panels of a kernel.
        means = filled((block.stop - block.start, 1), 0, like)
        for part, tile in space.tiles(rows[block], slice(start, int(ends[last]))):
            if first != last or owners[part.start] != first:
                tile = xp.where(labels[block][:, None] == labels[part], tile, 0.0)
            means += matmul(tile, weights[part][:, None])
        advance(block.stop - block.start)
        return (means[:, 0],)

    height = (
        min(thresholds.LEAST_BLOCK_ROWS, space.block_rows())
        if isinstance(like, np.ndarray)
        else space.block_rows()
    )
    share = float(np.sum((sizes / space.n) ** 2))
    with job(space.kernel_saving * share), progress("medoids", space.n, "rows"):
        return to_host(joined_map(measure, spans(space.n, height), like)[0])


def first_least(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Where each cluster has its least value, by the tie rule. `owners` rises."""
    return np.lexsort((tie_keys(values), owners))[np.flatnonzero(np.diff(owners, prepend=-1))]
