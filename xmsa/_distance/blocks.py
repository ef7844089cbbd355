"""Work on rows a block at a time, so that no intermediate result is as large as the table."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from .._arrays.autograd import recomputed
from .._arrays.core import namespace, tracks_gradient
from .._arrays.indexing import empty, spans
from .._arrays.types import Array
from .._runtime import thresholds
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_items


def block_height(x: Array) -> int:
    height = tile_items(x) // x.shape[1]
    if isinstance(x, np.ndarray):  # A dozen intermediate results must fit the cache, and a memory limit.
        height = max(height // 8, min(height, thresholds.LEAST_BLOCK_ROWS))
    return max(1, height)


def equal_spans(n: int, height: int) -> list[slice]:
    """`spans` of one height, of which the last overlaps the one before.

    A library may sum a block of another shape in another order, which would tell equal rows apart.
    """
    return [*spans(n, height)[:-1], slice(max(0, n - height), n)]


def map_rows(function: Callable[..., Sequence[Array]], x: Array, *others: Array) -> Sequence[Array]:
    """The arrays of ``function(x, *others)``, for a function that treats each row by itself."""
    blocks = equal_spans(x.shape[0], block_height(x))
    if len(blocks) == 1:
        return function(x, *others)

    def results(rows: slice) -> Sequence[Array]:
        return function(*(array[rows, ...] for array in (x, *others)))

    def write(rows: slice, parts: Sequence[Array]) -> None:
        for out, part in zip(outputs, parts, strict=True):
            out[rows, ...] = part

    first = results(blocks[0])
    outputs = [empty((x.shape[0], *part.shape[1:]), part) for part in first]
    write(blocks[0], first)
    parallel_map(lambda rows: write(rows, results(rows)), blocks[1:], x)
    return outputs


def map_pieces(
    function: Callable[[slice], Array], pieces: list[slice], like: Array, *others: Array | None
) -> Array:
    """`function` of each piece, joined. If any array has a gradient, no piece's intermediates are kept."""
    if len(pieces) == 1:
        return function(pieces[0])
    if tracks_gradient(like, *others):
        function = functools.partial(recomputed, function)
    return namespace(like).concat(parallel_map(function, pieces, like))
