"""The optimal order of a tree's leaves, by the dynamic programme of Bar-Joseph, Gifford and Jaakkola (2001).

The leaves are numbered as the dendrogram has them, so every cluster is a slice. One matrix on the host holds
the distances below its diagonal. Above it, entry (i, j) becomes the length of the shortest path from i to j
through the least cluster that has both.
"""

import numpy as np

from .._arrays.core import from_host, to_host
from .._arrays.indexing import inverse_permutation
from .._arrays.types import Array
from .._distance.search.ties import first_minimum_of_row
from .._distance.spaces import Space
from .._runtime.kernels import job
from .._runtime.memory import require_memory
from .._runtime.progress import advance, progress
from .min_plus import min_plus
from .walks import left_edges


class _Paths:
    def __init__(self, table: np.ndarray, merges: np.ndarray, edges: np.ndarray, sizes: np.ndarray) -> None:
        self.n = len(table)
        self.table = table
        self.merges = merges.tolist()
        self.spans = list(map(slice, edges.tolist(), (edges + sizes).tolist()))

    def _ends(self, node: int) -> list[tuple[slice, slice, np.ndarray]]:
        """Where a path through a cluster may start, where it then ends, and its lengths."""
        if node < self.n:
            return [(self.spans[node], self.spans[node], np.zeros((1, 1)))]
        left, right = (self.spans[part] for part in self.merges[node - self.n])
        return [(left, right, self.table[left, right]), (right, left, self.table[left, right].T)]

    def join(self, a: int, b: int) -> None:
        """Find the shortest paths through cluster `a` and then `b`."""
        table, in_a, in_b = self.table, self.spans[a], self.spans[b]
        for start, end, lengths in self._ends(a):  # As far as the first leaf of b.
            table[start, in_b] = min_plus(lengths, table[in_b, end].T)
        whole = [(end, min_plus(table[in_a, start], lengths)) for start, end, lengths in self._ends(b)]
        for end, lengths in whole:
            table[in_a, end] = lengths

    def _from(self, leaf: int, node: int) -> tuple[slice, np.ndarray]:
        """Where the paths from a `leaf` through a cluster end, and their lengths."""
        start, end, lengths = next(way for way in self._ends(node) if way[0].start <= leaf < way[0].stop)
        return end, lengths[leaf - start.start]

    def flips(self) -> np.ndarray:
        """The merges at which the shortest path of all goes through the right cluster first."""
        flipped = np.zeros(self.n - 1, bool)
        root = 2 * self.n - 2
        left, right, lengths = self._ends(root)[0]
        pending = [(root, *_least(lengths, left, right))]
        while pending:
            node, first, last = pending.pop()
            if node < self.n:
                continue
            a, b = self.merges[node - self.n]
            flipped[node - self.n] = first > last
            end_a, through_a = self._from(min(first, last), a)
            end_b, through_b = self._from(max(first, last), b)
            i, j = _least(through_a[:, None] + self.table[end_b, end_a].T + through_b, end_a, end_b)
            pending += [(a, first, i), (b, j, last)] if first < last else [(b, first, j), (a, i, last)]
        return flipped


def _least(block: np.ndarray, rows: slice, columns: slice) -> tuple[int, int]:
    i, j = divmod(first_minimum_of_row(block.ravel())[1], block.shape[1])
    return rows.start + i, columns.start + j


def require_room(n: int, like: Array) -> None:
    remedy = "Order a tree of fewer rows, such as the medoids of a cut."
    require_memory(14 * n * n, like, f"The optimal order of {n:,} leaves", remedy)


def optimal_merges(space: Space, merges: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The `merges` of a whole tree, turned so that the distances between neighbours have the least sum."""
    n = space.n
    if n < 3:
        return merges
    require_room(n, space.like)
    edges = left_edges(merges, sizes)
    with job(space.kernel_saving):
        table = to_host(space.take(from_host(inverse_permutation(edges[:n]), space.like)).matrix())
    sizes = np.r_[np.ones(n, np.int64), sizes]
    paths = _Paths(table.astype(np.float64, copy=False), merges, edges, sizes)
    pairs = np.r_[np.zeros(n), np.prod(sizes[merges], axis=1)]
    terms = 2 * np.sum(pairs[merges] * sizes[merges[:, ::-1]], axis=1)
    with job(terms.sum()), progress("leaf order", int(terms.sum()), "terms"):
        for (a, b), count in zip(paths.merges, terms.tolist(), strict=True):
            paths.join(a, b)
            advance(int(count))
    return np.where(paths.flips()[:, None], merges[:, ::-1], merges)
