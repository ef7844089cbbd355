"""Merging one pair at a time, on the host: for rules that are not reducible, and for the last clusters."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays.core import to_host
from ..._arrays.indexing import spans, take
from ..._arrays.types import Array
from ..._distance.search.ties import tie_keys
from ..._runtime import thresholds
from ..._runtime.progress import advance
from ..sources.centroids import Centroids
from ..sources.matrix import Matrix
from .chains import follow_chains
from .layouts import CentroidLayout, MatrixLayout, layout_kernels
from .queue import follow_queue
from .rounds import Merges


class MergeState(NamedTuple):
    """What is known of each cluster, and the merges so far. Time is counted in merges."""

    key: np.ndarray  # Of the `gap`, by the tie rule.
    partner: np.ndarray  # The nearest cluster at the time of the last search.
    gap: np.ndarray
    searched: np.ndarray
    changed: np.ndarray
    pairs: np.ndarray
    heights: np.ndarray

    @classmethod
    def start(cls, partner: np.ndarray, gap: np.ndarray, searched: int = 0) -> "MergeState":
        m = len(gap)
        times = np.full(m, searched, np.int64), np.zeros(m, np.int64)
        return cls(tie_keys(gap), partner, gap, *times, np.empty((m - 1, 2), np.int64), np.empty(m - 1))


def host_floats(x: Array) -> np.ndarray:
    return to_host(x).astype(float, copy=False)


def _lay_out(source: Centroids | Matrix) -> tuple[Any, Any, int]:
    """The layout of the live clusters, its kernels if any, and the numbers that a search reads."""
    m = source.live.shape[0]
    whole = m == source.size.shape[0]
    size = host_floats(source.size[source.live])
    if isinstance(source, Matrix):
        d = host_floats(source.d if whole else source.matrix())
        cpu = layout_kernels("matrix", m * m)
        return (cpu.matrix_layout if cpu else MatrixLayout)(source.rule, size, d, np.arange(m)), cpu, 4 * m
    vars(source).pop("screen", None)  # Its memory is needed for the copies.
    parts = source.anchors, source.offsets, source.spread
    arrays = [host_floats(part if whole else take(part, source.live)) for part in parts]
    cpu = layout_kernels("centroids", m * arrays[0].size)
    return (cpu.centroid_layout if cpu else CentroidLayout)(source.rule, size, *arrays), cpu, arrays[0].size


def merge_in_order(source: Centroids | Matrix) -> Merges:
    """All the merges that are left, up to the ceiling."""
    m = source.live.shape[0]
    clusters, cpu, cost = _lay_out(source)
    nearest = cpu.survey(clusters, thresholds.SEARCH_CALL_NUMBERS // cost) if cpu else clusters.survey()
    state = MergeState.start(*nearest)
    by_chains = "chains" in source.plan.drivers
    driver: Any = follow_chains if by_chains else follow_queue
    driver = cpu.compiled(driver) if cpu else driver
    done = 0
    for piece in spans(
        m - 1, 1 + thresholds.MERGE_CALL_NUMBERS // cost if cpu else thresholds.PYTHON_CALL_MERGES
    ):
        if by_chains:
            done, _ = driver(
                clusters, state, done, piece.stop, source.plan.ceiling, np.arange(m), np.ones(m, bool)
            )
        else:
            done = driver(clusters, state, done, piece.stop, source.plan.ceiling)
        advance(done - piece.start)
        if done < piece.stop:
            break
    a, b = to_host(source.first_row[source.live])[state.pairs[:done].T]
    return a, b, state.heights[:done]
