"""Choosing sources and drivers, so that a run is fast and stays within its memory."""

import collections
import functools
from collections.abc import Iterator

from .._arrays.namespace import on_cpu
from .._arrays.types import Array
from .._distance.spaces import Points, Space
from .._runtime.memory import format_bytes
from .drivers.rounds import Merges, merge_in_rounds
from .drivers.rows import compiled_kernels
from .drivers.sequential import merge_in_order
from .drivers.windows import merge_in_windows
from .lance_williams import Rule
from .memory import GRACE
from .sources.base import Source
from .sources.centroids import Centroids
from .sources.matrix import Matrix
from .sources.streamed import Streamed

_PER_ENTRY = 100  # The cost of a stored distance, in the units of a space's `work` for a pair.

#: Up to this many clusters, storing their matrix is faster than any search.
FEW_CLUSTERS = 2500
#: A GPU's rounds cost more to launch and its matrix less to read, so its matrices are this much wider.
GPU_FACTOR = 8
#: Up to this many columns, a CPU measures centroids as fast as it reads stored distances.
FEW_COLUMNS = 40
#: The host merges this many clusters sooner than a GPU can launch their rounds.
HOST_CLUSTERS = 1024
#: Launching a round takes as long as so many merges of one pair at a time.
FEW_MERGES = 8
#: Whether rounds have stalled is judged over so many of them.
PATIENCE = 12
_ROWS_PER_MERGE = 8  # What windows measure, in rows of the matrix.


class _Stall:
    """Notices when round after round achieves so little that merging one pair at a time is faster."""

    def __init__(self) -> None:
        self.recent: collections.deque[float] = collections.deque(maxlen=PATIENCE)

    def count(self, merges: int, rows: float = 0) -> None:
        """A round made so many `merges`, and measured as much as so many `rows` of the matrix."""
        self.recent.append(merges - FEW_MERGES - rows / _ROWS_PER_MERGE)

    def __bool__(self) -> bool:
        return len(self.recent) == PATIENCE and sum(self.recent) < 0


class Stages:
    """Rounds over shortlists while there are many clusters, then rounds over a matrix, and last the host."""

    def __init__(self, space: Space, rule: Rule, room: float, ceiling: float) -> None:
        self.space, self.rule, self.room, self.ceiling = space, rule, room, ceiling
        self.by_centroids = (
            isinstance(space, Points) and space.formula.plain and not (space.formula.root or rule.farthest)
        )
        self.narrow = isinstance(space, Points) and space.x.shape[1] <= FEW_COLUMNS
        self.on_gpu, self.stalled = not on_cpu(space.like), _Stall()
        self.factor = GPU_FACTOR if self.on_gpu else 1
        # Asked once, since each question counts as a job towards loading the kernels.
        self.compiled = functools.cache(lambda layout: compiled_kernels(layout, space.work) is not None)

    def _fits(self, clusters: int) -> bool:
        return 8 * clusters**2 <= max(self.room, GRACE // 8)

    def _keeps_centroids(self, clusters: int) -> bool:
        """Whether to merge one pair at a time from the centroids, with no matrix."""
        if not self.by_centroids or (self._fits(clusters) and not self.narrow):
            return False
        if self.on_gpu and self.rule.reducible and not self.stalled:
            return False
        if self.stalled and not self._fits(clusters):
            return True
        return self.compiled("centroids")

    def _rounds_are_over(self, source: Source, merges: int) -> bool:
        clusters = source.live.shape[0]
        slow, rows = merges < clusters // 40, 0.0
        if isinstance(source, Streamed):
            share, source.measured = source.measured / self.space.n**2, 0
            # A round's searches must cost less than the entries that it takes off the matrix.
            slow = (
                slow or share * (6 * self.space.n**2 + self.space.work) > _PER_ENTRY * 2 * clusters * merges
            )
            rows = 0.0 if self.on_gpu else share * clusters  # A GPU measures faster than the host merges.
        self.stalled.count(merges, rows)
        return bool(self.stalled) or (
            (slow or clusters <= self.factor * FEW_CLUSTERS)
            and (self._fits(clusters) or self._keeps_centroids(clusters))
        )

    def _first_source(self, first_row: Array, size: Array) -> Matrix | Centroids | Streamed:
        space, rule, n = self.space, self.rule, self.space.n
        stored = not isinstance(space, Points) or (rule.shrinks and not self.by_centroids)
        wanted = stored or n <= self.factor * FEW_CLUSTERS or not rule.reducible
        if self._fits(n) and wanted and not self._keeps_centroids(n):
            return Matrix(space.matrix(), rule, first_row, size, space.work, space.tile_size)
        if isinstance(space, Points) and self.by_centroids:
            return Centroids(space, rule, first_row, size, self.ceiling)
        if rule.shrinks:
            raise MemoryError(
                f"This method needs a copy of the distances, {format_bytes(8 * n * n)}, but there "
                f"is room for {format_bytes(max(self.room, 0))}. Pass the observations, or allow more memory."
            )
        return Streamed(space, rule, first_row, size, self.ceiling)

    def run(self, first_row: Array, size: Array) -> Iterator[Merges]:
        source, reducible = self._first_source(first_row, size), self.rule.reducible
        if reducible and not isinstance(source, Matrix) and not self._rounds_are_over(source, self.space.n):
            gap = yield from merge_in_rounds(source, self.ceiling, self._rounds_are_over)
            if isinstance(source, Streamed):
                yield from merge_in_windows(source, gap, self.ceiling, self._window_size(), self._fits)
        if (clusters := source.live.shape[0]) < 2:
            return
        if isinstance(source, Streamed) or (
            isinstance(source, Centroids) and self._fits(clusters) and not self._keeps_centroids(clusters)
        ):
            source = Matrix.of(source)
        while isinstance(source, Matrix) and self._suits_rounds(source):
            if self._is_half_dead(source):
                source = Matrix.of(source)
            yield from merge_in_rounds(source, self.ceiling, self._pauses)
        if source.live.shape[0] > 1:
            source = source.on_host()
            yield merge_in_order(source, self.ceiling)

    def _window_size(self) -> int:
        """A window also has the room of the searches' copies of the rows."""
        values = self.space.n * self.space.x.shape[1] if isinstance(self.space, Points) else 0
        return int(max(self.room, 0)) // 8 + self.space.block_size + 2 * values

    def _suits_rounds(self, matrix: Source) -> bool:
        """Whether rounds are faster than merging one pair at a time."""
        clusters = matrix.live.shape[0]
        if self.stalled or not self.rule.reducible:
            return False
        if self.on_gpu:
            return clusters > HOST_CLUSTERS
        return clusters > 40 and not self.compiled("matrix")

    def _pauses(self, matrix: Source, merges: int) -> bool:
        self.stalled.count(merges)
        return self._is_half_dead(matrix) or not self._suits_rounds(matrix)

    def _is_half_dead(self, matrix: Source) -> bool:
        """Dead rows and columns cost time, so a matrix is cut down when there is room to do it."""
        slots = matrix.size.shape[0]
        worthwhile = slots > 100 * self.factor and 2 * matrix.live.shape[0] <= slots
        return worthwhile and self._fits(int(1.35 * slots))
