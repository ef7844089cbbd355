"""Reading the linkage matrices of SciPy and fastcluster."""

import numpy as np

from .._arrays.indexing import inverse_permutation
from .._errors import InputError
from .walks import has_inversions

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]


def _require(sound: np.ndarray, problem: str) -> None:
    if not sound.all():
        template = "Row {row} of {argument} {problem}. Pass what scipy.cluster.hierarchy.linkage gives."
        raise InputError("z", template, row=int(np.argwhere(~sound)[0, 0]), problem=problem)


def _by_height(merges: np.ndarray, heights: np.ndarray, sizes: np.ndarray) -> Parts:
    """The merges from the lowest up, as cuts expect. With inversions, their order is part of the tree."""
    n = len(merges) + 1
    if has_inversions(merges, heights):
        return merges, heights, sizes
    order = np.argsort(heights, stable=True)
    numbers = np.r_[np.arange(n), n + inverse_permutation(order)]
    return numbers[merges[order]], heights[order], sizes[order]


def read_linkage_matrix(z: np.ndarray) -> Parts:
    """The checked merges, heights and sizes, as copies."""
    if z.ndim != 2 or z.shape[1] != 4:
        raise InputError("z", f"z must be a linkage matrix, with 4 columns, but has shape {z.shape}.")
    n = len(z) + 1
    pairs, heights = z[:, :2], z[:, 2].copy()
    formed = n + np.arange(n - 1)[:, None]
    _require(
        (pairs >= 0) & (pairs < formed) & (pairs == np.floor(pairs)), "names a cluster that does not exist"
    )
    merges = pairs.astype(np.int64)
    first_use = np.zeros(merges.size, bool)
    first_use[np.unique(merges, return_index=True)[1]] = True
    _require(first_use.reshape(-1, 2), "merges a cluster for the second time")
    _require(heights >= 0, "has a height that is negative or NaN")
    _require(np.isinf(heights) == np.maximum.accumulate(np.isinf(heights)), "follows an infinite height")
    _require(np.r_[np.ones(n), z[:, 3]][merges].sum(axis=1) == z[:, 3], "has the wrong size")
    return _by_height(merges, heights, z[:, 3].astype(np.int64))
