"""The screen's search, which writes no distance to memory.

Targets are dealt into buckets, and each row keeps only the two least distances of each bucket. That takes no
exchange between threads. The best buckets' winners are the shortlist, and whatever it leaves out is no nearer
than the next winner or than any runner-up.

A distance is kept as a key: its float32 bits, of which the last few give way to its rank in the bucket. Keys
order as integers, and cutting the rank off again only lowers a positive distance.
"""

import math
from typing import Any

import triton
import triton.language as tl

from ..._arrays.core import device, namespace
from ..._arrays.indexing import positions, spans, take
from ..._arrays.linalg import squared_norms
from ..._arrays.types import Array
from ..._runtime.threads import joined_map
from ..._runtime.triton_launch import launch, padded, panels
from ..measures import Summand
from ..pairwise_triton import fold_terms
from .precision import ErrorBound
from .screen import Query

_SQUARE = tl.constexpr(int(Summand.SQUARE))
_NONE = tl.constexpr(0x7F800000)  # The bits of infinity.
_PRIME = 2**31 - 1
_SHRINK = 2.0**-15  # Brings the screen's points into the range of float16.
_BUCKETS = (256, 1024, 4096)
_DEPTH = 2**12  # Targets in a bucket. More would leave a key too few bits for the distance.
_BUSY = 512  # Programs that fill a large GPU.


@triton.jit
def _products(x, y, P: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr):
    STEP: tl.constexpr = 64 if P % 64 == 0 else 32
    x += tl.arange(0, ROWS)[:, None] * P + tl.arange(0, STEP)[None, :]
    y += tl.arange(0, LANES)[None, :] * P + tl.arange(0, STEP)[:, None]
    total = tl.zeros((ROWS, LANES), tl.float32)
    for k in range(0, P, STEP):
        total = tl.dot(tl.load(x + k), tl.load(y + k), total)
    return total


@triton.jit(do_not_specialize=["p", "blocks", "depth", "rank_bits"])
def _search(
    winners, runners_up, x, x_base, x_divisor, x_group, y, y_base, y_divisor, y_group,
    p, blocks, strips, depth, rank_bits, P: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """A block of rows against a strip of buckets: by products of `P` columns, or if 0 by differences."""
    first = (tl.program_id(0) % blocks).to(tl.int64) * ROWS
    strip = tl.program_id(0) // blocks
    i = first + tl.arange(0, ROWS)[:, None]
    base, divisor, group = tl.load(x_base + i), tl.load(x_divisor + i), tl.load(x_group + i)
    best = tl.full((ROWS, LANES), _NONE, tl.int32)
    second = tl.full((ROWS, LANES), _NONE, tl.int32)
    for rank in range(depth):
        start = (rank * strips + strip).to(tl.int64) * LANES
        j = start + tl.arange(0, LANES)[None, :]
        if P:
            squares = -2 * _products(x + first * P, y + start * P, P, ROWS, LANES)
        else:
            squares, _ = fold_terms(x + first * p, y + start * p, None, p, None, None, _SQUARE, ROWS, LANES)
        weight = tl.rsqrt(divisor + tl.load(y_divisor + j))
        distance = (squares + (base + tl.load(y_base + j))) * weight * weight
        key = (distance.to(tl.int32, bitcast=True) & ~rank_bits) | rank
        key = tl.where(group == tl.load(y_group + j), _NONE, key)
        second = tl.minimum(second, tl.maximum(best, key))
        best = tl.minimum(best, key)
    at = (i * strips + strip) * LANES + tl.arange(0, LANES)[None, :]
    tl.store(winners + at, best)
    tl.store(runners_up + at, second)


@triton.jit(do_not_specialize=["count", "rank_bits"])
def _choose(
    found, least, floor, winners, runners_up, count, rank_bits, ROWS: tl.constexpr, BUCKETS: tl.constexpr
):
    i = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    buckets = tl.arange(0, BUCKETS)[None, :]
    keys = tl.load(winners + i[:, None] * BUCKETS + buckets)
    tl.store(least + i, (tl.min(keys, axis=1) & ~rank_bits).to(tl.float32, bitcast=True))
    for k in range(count):
        key, bucket = tl.min(keys, axis=1, return_indices=True)
        tl.store(found + i * count + k, tl.where(key < _NONE, (key & rank_bits) * BUCKETS + bucket, -1))
        keys = tl.where(buckets == bucket[:, None], _NONE, keys)
    keys = tl.minimum(keys, tl.load(runners_up + i[:, None] * BUCKETS + buckets))
    tl.store(floor + i, (tl.min(keys, axis=1) & ~rank_bits).to(tl.float32, bitcast=True))


def float16_error(p: int) -> ErrorBound:
    """What float16 does to the screen's points, even where its subnormal numbers are flushed to zero."""
    unit = 2.0**-11 * 1.01
    return ErrorBound(relative=unit, point=unit, absolute=2 * math.sqrt(p) * 2.0**-14 / _SHRINK)


def _shuffled(among: Array) -> Array:
    """A fixed disorder, lest the neighbours in a regular grid all share a bucket."""
    mixed = among * 48271 % _PRIME
    return among[namespace(among).argsort(mixed * mixed % _PRIME, stable=False)]


def _bucket_count(targets: int, programs_per_bucket: float) -> int:
    """The fewest that are not too deep, and that keep the GPU busy if there are targets enough."""
    for buckets in _BUCKETS:
        if targets <= buckets * (_DEPTH if buckets * programs_per_bucket >= _BUSY else 4):
            break
    return buckets


def search(points: Array, query: Query, tile_size: int, *, in_float16: bool) -> tuple[Array, Array, Array]:
    """Each row's candidates (-1 for none), and floors under the nearest distance and under all unlisted ones.

    The distances are those between the `points`, or with `in_float16` between their roundings to float16.
    """
    xp = namespace(points)
    p = points.shape[1]
    unit = _SHRINK**2 if in_float16 else 1.0
    rows, lanes = (128, 64) if in_float16 else (32, 256)

    def packed(slots: Array, multiple: int, panel: int) -> tuple[Array, ...]:
        x = take(points, slots)
        base = query.spread[slots] * unit
        if in_float16:
            # Products of float16 are exact. Tensor cores may truncate their sum, which doubles its error.
            x = xp.astype(x * _SHRINK, xp.float16)
            base += squared_norms(xp.astype(x, xp.float32)) * (1 - 2 * (p + 16) * 2.0**-23)
        x = padded(padded(x, multiple), 32, axis=1) if in_float16 else panels(padded(x, multiple), panel)
        group = xp.astype(query.group[slots], xp.int32)
        return (
            x,
            padded(base, multiple, math.inf),
            padded(query.divisor[slots], multiple, 1),
            padded(group, multiple),
        )

    among = _shuffled(query.among)
    buckets = _bucket_count(among.shape[0], triton.cdiv(query.rows.shape[0], rows) / lanes)
    targets = packed(among, buckets, lanes)
    depth = triton.cdiv(among.shape[0], buckets)
    strips = buckets // lanes
    rank_bits = triton.next_power_of_2(depth) - 1
    shape: dict[str, Any] = {"P": targets[0].shape[1] if in_float16 else 0, "ROWS": rows, "LANES": lanes}
    lookup = xp.concat([among, positions(1, among) - 1])
    chosen_together = _BUCKETS[-1] // buckets

    def new(dtype: Any, *shape: int) -> Array:
        return xp.empty(shape, dtype=dtype, device=device(points))

    def run(piece: slice) -> tuple[Array, Array, Array]:
        n = piece.stop - piece.start
        blocks = triton.cdiv(n, rows)
        own = packed(query.rows[piece], rows, rows)
        keys = [new(xp.int32, blocks * rows, buckets) for _ in range(2)]
        counts = p, blocks, strips, depth, rank_bits
        launch(_search, blocks * strips, *keys, *own, *targets, *counts, **shape, num_warps=8)
        found = new(xp.int64, blocks * rows, query.length)
        least, floor = (new(xp.float32, blocks * rows) for _ in range(2))
        arguments = found, least, floor, *keys, query.length, rank_bits
        launch(_choose, triton.cdiv(n, chosen_together), *arguments, ROWS=chosen_together, BUCKETS=buckets)
        return take(lookup, found[:n, :]), least[:n] / unit, floor[:n] / unit

    found, least, floor = joined_map(run, spans(query.rows.shape[0], max(rows, tile_size // buckets)), points)
    return found, least, floor
