"""From merges between rows, in any order, to the numbered merges of a tree. O(n) work on the host."""

import itertools
from typing import Any

import numpy as np

from .._arrays.core import namespace, to_host
from .._distance.search.ties import tie_keys
from .._runtime import thresholds
from .._runtime.kernels import load_numba
from .drivers.rounds import Merges


def _number(a: Any, b: Any, top: Any, size: Any, merges: Any) -> None:
    """Find the clusters that hold rows `a` and `b` at each step, by union-find with path halving.

    The root of a cluster is its first row, and holds the cluster's number as a complement in `top`.
    """
    n = len(top)
    for step in range(len(a)):
        i, j = a[step], b[step]
        while top[i] >= 0:
            top[i] = top[i] if top[top[i]] < 0 else top[top[i]]
            i = top[i]
        while top[j] >= 0:
            top[j] = top[j] if top[top[j]] < 0 else top[top[j]]
            j = top[j]
        merges[2 * step] = ~max(top[i], top[j])
        merges[2 * step + 1] = ~min(top[i], top[j])
        top[max(i, j)] = min(i, j)
        top[min(i, j)] = ~(n + step)
    for step in range(len(a)):  # In a loop of their own, these reads do not hold up the finding.
        size[n + step] = size[merges[2 * step]] + size[merges[2 * step + 1]]


def _collect(rounds: list[Merges]) -> list[np.ndarray]:
    """All the rounds as one, on the host. Those on a device are joined there, to come in one transfer."""
    joined = [[np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)]]
    for xp, run in itertools.groupby(rounds, key=lambda merges: namespace(merges[0])):
        joined.append([to_host(xp.concat(parts)) for parts in zip(*run, strict=True)])
    return [np.concat(parts) for parts in zip(*joined, strict=True)]


def _in_order(keys: np.ndarray, a: np.ndarray, b: np.ndarray, n: int) -> np.ndarray:
    """The order of merges by their `keys`, then by `a`, then by `b`.

    Sorting is much faster than finding an order, so each merge's index takes the place of its key's last
    bits. Only the merges that this leaves tied are then compared in full.
    """
    bits = len(keys).bit_length()
    packed = np.where(keys > 0, keys, 0).astype(float, copy=False).view(np.int64) >> bits << bits
    packed |= np.arange(len(keys))
    packed.sort()
    order = packed & (2**bits - 1)
    tied = np.zeros(len(keys) + 1, bool)
    tied[1:-1] = (packed[1:] ^ packed[:-1]) < 2**bits
    places = np.flatnonzero(tied[1:] | tied[:-1])
    some = order[places]
    some = some[np.argsort(a[some] * n + b[some])]
    order[places] = some[np.argsort(keys[some], stable=True)]
    return order


def _require_sound(sound: bool, problem: str) -> None:
    if not sound:
        raise RuntimeError(
            f"Clustering went wrong: {problem}. This is a fault in xmsa or in the array library, not in "
            "the data. Please report it; meanwhile, try the rows as a NumPy array."
        )


def assemble(
    n: int, rounds: list[Merges], *, sort: bool, whole: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The merges, heights and sizes of the tree over `n` rows, checked. `sort` puts them in order of height.

    Unless the tree must be `whole`, it may stop early.
    """
    a, b, heights = _collect(rounds)
    count = len(a)
    _require_sound(count == n - 1 if whole else count < n, f"{n} rows gave {count} merges")
    _require_sound(bool(np.all((a >= 0) & (a < b) & (b < n))), "a merge names no pair of rows")
    _require_sound(bool(np.all(np.isfinite(heights))), "a height is not finite")
    if sort:
        order = _in_order(tie_keys(heights), a, b, n)
        a, b = a[order], b[order]
        heights = np.maximum.accumulate(heights[order])  # Within a tie the last bits may fall.
    arrays = [a, b, ~np.arange(n), np.ones(n + count, np.int64), np.empty(2 * count, np.int64)]
    if cpu := load_numba(__name__, heights, operations=thresholds.NUMBERING_WORTH * count):
        cpu.number(*arrays)
    else:
        arrays = [array.tolist() for array in arrays]  # Python indexes lists far faster.
        _number(*arrays)
    size = np.asarray(arrays[3], np.int64)
    merges = np.asarray(arrays[4], np.int64).reshape(count, 2)
    _require_sound(bool(np.all(merges[:, 0] < merges[:, 1])), "a cluster was merged with itself")
    return merges, heights, size[n:]
