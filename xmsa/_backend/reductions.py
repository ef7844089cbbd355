"""Reductions over the rows of a table, tile by tile: sums of products, and extremes."""

import functools
import operator
from collections.abc import Sequence

from .arrays import Array, float_dtype, matmul, namespace, on_cpu, widen
from .tiling import spans


def shifted_sums(
    blocks: Sequence[Array], shift: Array, weights: Array, unit: Array = None, *, diagonal: bool = False
) -> tuple[Array, Array]:
    """The weighted sums of ``d`` and ``d d'`` over the rows ``d = row / unit - shift``, in the widest float.

    The rows run across `blocks`, which stand side by side. Products have the dtype of `shift`. With
    `diagonal`, only the squares are summed.
    """
    xp, n = namespace(shift), blocks[0].shape[0]

    def tile(rows: slice) -> tuple[Array, Array]:
        d = xp.concat([xp.astype(block[rows, :], shift.dtype, copy=False) for block in blocks], axis=1)
        d = widen((d if unit is None else d / unit) - shift)
        weighted = d if weights is None else d * weights[rows][:, None]
        return xp.sum(weighted, axis=0), xp.sum(weighted * d, axis=0) if diagonal else matmul(weighted.T, d)

    tiles = map(tile, spans(n, max(2048, (2**16 if on_cpu(shift) else 2**25) // shift.shape[0])))
    return functools.reduce(lambda a, b: tuple(map(operator.add, a, b)), tiles)


def extremes(x: Array) -> tuple[Array, Array]:
    """The least and greatest value of each column, as floats. A NaN reaches at least one of them."""
    xp = namespace(x)
    x = xp.astype(x, float_dtype(x), copy=False)
    return xp.min(x, axis=0), xp.max(x, axis=0)
