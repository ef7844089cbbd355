"""Choosing sources and drivers, so that a run is fast and stays within its memory."""

from collections.abc import Iterator
from dataclasses import replace

from .._backend import Array, format_bytes, free_memory, on_cpu, thread_count
from .._distance.spaces import Points, Space
from .centroids import Centroids
from .in_order import compiled_kernels, merge_in_order
from .matrix import Matrix
from .rounds import Merges, merge_in_rounds
from .rules import Rule
from .source import Source
from .streamed import Streamed

_GRACE = 2**20  # Bytes that are never refused.
_PER_ROW = 700  # Bytes for a row's shortlist, its bookkeeping, and a round's temporary arrays.
_PER_ENTRY = 100  # The cost of a stored distance, in the units of a space's `work` for a pair.
_TILES = 6  # Tiles that a thread holds at once.
_SMALL_MATRIX = 2**26  # Bytes that need no look at the free memory.

#: Up to this many clusters, storing their matrix is faster than any search.
FEW_CLUSTERS = 2500
#: A GPU's rounds cost more to launch and its matrix less to read, so its matrices are this much wider.
GPU_FACTOR = 8
#: Up to this many columns, a CPU measures centroids as fast as it reads stored distances.
FEW_COLUMNS = 40


def within_memory(space: Space, limit: float | None) -> tuple[Space, float]:
    """`space` with tiles that fit in `limit`, and the bytes that are then left for a matrix."""
    n, p = space.n, space.x.shape[1] if isinstance(space, Points) else 0
    least = n * (_PER_ROW + 28 * p)
    if limit is None and least + 16 * n * n < _SMALL_MATRIX:
        return space, _SMALL_MATRIX
    room = 0.8 * free_memory(space.like) if limit is None else limit
    if least > room + _GRACE:
        has = f"{format_bytes(room)} is free" if limit is None else f"memory_limit is {format_bytes(room)}"
        raise MemoryError(
            f"Clustering {n:,} rows needs at least {format_bytes(least)}, but {has}. "
            "Allow more memory, or pass fewer rows or columns."
        )
    per_entry = 8 * _TILES * (thread_count() if on_cpu(space.like) else 1)
    tile_size = int(min(space.tile_size, max(2**12, (room - least) / 4 / per_entry)))
    return replace(space, tile_size=tile_size), room - least - tile_size * per_entry


class Stages:
    """Rounds over shortlists while there are many clusters; then a matrix, or compiled merges in order."""

    def __init__(self, space: Space, rule: Rule, room: float, ceiling: float) -> None:
        self.space, self.rule, self.room, self.ceiling = space, rule, room, ceiling
        self.by_centroids = (
            isinstance(space, Points) and space.formula.plain and not (space.formula.root or rule.farthest)
        )
        self.narrow = isinstance(space, Points) and space.x.shape[1] <= FEW_COLUMNS
        self.factor = 1 if on_cpu(space.like) else GPU_FACTOR

    def _fits(self, clusters: int) -> bool:
        return 8 * clusters**2 <= max(self.room, _GRACE // 32)

    def _compiled(self, kind: type[Source]) -> bool:
        return compiled_kernels(kind, self.space.work, self.space.like) is not None

    def _keeps_centroids(self, clusters: int) -> bool:
        """Whether merging in order should do without a matrix."""
        return self.by_centroids and (self.narrow or not self._fits(clusters)) and self._compiled(Centroids)

    def _rounds_are_over(self, source: Source, merges: int) -> bool:
        clusters = source.live.shape[0]
        slow = merges < clusters // 40
        if isinstance(source, Streamed):
            # A round's searches must cost less than the entries that it takes off the matrix.
            searched, source.measured = source.measured * (6 + self.space.work / self.space.n**2), 0
            slow = slow or searched > _PER_ENTRY * 2 * clusters * merges
        return (slow or clusters <= self.factor * FEW_CLUSTERS) and (
            self._fits(clusters) or self._keeps_centroids(clusters)
        )

    def _first_source(self, first_row: Array, size: Array) -> Source:
        space, rule, n = self.space, self.rule, self.space.n
        stored = not isinstance(space, Points)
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
        if reducible and not isinstance(source, Matrix):
            if not self._rounds_are_over(source, self.space.n):
                yield from merge_in_rounds(source, self.ceiling, self._rounds_are_over)
            if (clusters := source.live.shape[0]) < 2:
                return
            if not self._keeps_centroids(clusters):
                source = Matrix.of(source)
        if not reducible or self._compiled(type(source)):
            yield merge_in_order(source, self.ceiling)
            return
        while True:
            yield from merge_in_rounds(source, self.ceiling, self._is_half_dead)
            if source.live.shape[0] < 2:
                return
            source = Matrix.of(source)

    def _is_half_dead(self, source: Source, merges: int) -> bool:
        """Dead rows and columns cost time, so a matrix is cut down when there is room to do it."""
        slots = source.size.shape[0]
        worthwhile = slots > 100 * self.factor and 2 * source.live.shape[0] <= slots
        return worthwhile and self._fits(int(1.35 * slots))
