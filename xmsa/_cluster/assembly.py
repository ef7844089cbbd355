"""From merges between rows, in any order, to the numbered merges of a tree. O(n) work on the host."""

from typing import Any

import numpy as np

from .._backend import namespace, to_host, tuned
from .._backend.ties import rounded
from .rounds import Merges


def _number(a: Any, b: Any, top: Any, size: Any, left: Any, right: Any) -> None:
    """Find the clusters that hold rows `a` and `b` at each step, by union-find with path halving."""
    n = len(top) - len(a)
    for step in range(len(a)):
        i, j = a[step], b[step]
        while top[i] != i:
            top[i] = top[top[i]]
            i = top[i]
        while top[j] != j:
            top[j] = top[top[j]]
            j = top[j]
        top[i] = top[j] = n + step
        size[n + step] = size[i] + size[j]
        left[step], right[step] = min(i, j), max(i, j)


def assemble(n: int, rounds: list[Merges], sort: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The merges, heights and sizes of the tree over `n` rows. `sort` puts them in order of height."""
    if not rounds:
        return np.empty((0, 2), np.int64), np.empty(0), np.empty(0, np.int64)
    a, b, heights = (to_host(namespace(parts[0]).concat(parts)) for parts in zip(*rounds, strict=True))
    if sort:
        keys = rounded(heights)
        order = np.argsort(keys)
        if np.any(keys[order[1:]] == keys[order[:-1]]):
            order = np.lexsort((a * n + b, keys))
        # Within a tie the last bits may fall.
        a, b, heights = a[order], b[order], np.maximum.accumulate(heights[order])
    count = len(a)
    arrays = [a, b, np.arange(n + count), np.ones(n + count, np.int64), np.empty_like(a), np.empty_like(a)]
    if cpu := tuned("loops", 1000 * count, heights, "number"):
        cpu.compiled(_number)(*arrays)
    else:
        arrays = [array.tolist() for array in arrays]  # Python indexes lists far faster.
        _number(*arrays)
    size, left, right = (np.asarray(array, np.int64) for array in arrays[3:])
    return np.stack([left, right], axis=1), heights, size[n:]
