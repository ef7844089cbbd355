"""Distances on demand, between points or out of a matrix, for methods that never store them."""

import functools
import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._arrays.core import (
    contiguous,
    detach,
    device,
    from_host,
    is_array,
    map_arrays,
    namespace,
    on_cpu,
    to_host,
    widen,
    widest_float,
)
from .._arrays.floats import largest_magnitude, quiet_overflow
from .._arrays.indexing import Reduction, empty, filled, positions, spans, take, where_true
from .._arrays.types import Array
from .._errors import InputError, InputTypeError, MissingValueError, warn
from .._input.checks import as_array, as_matrix
from .._input.frames import column_names
from .._input.host import host_view
from .._input.missing import Missing
from .._messages import Code
from .._options import require_option
from .._runtime import thresholds
from .._runtime.kernels import load_numba
from .._runtime.loading import cached_property
from .._runtime.threads import parallel_map
from .._runtime.tiles import tile_size
from .close_pairs import correct_tile, rounding_error
from .condensed import (
    Layout,
    asymmetry,
    condensed_entries,
    condensed_rows,
    order_of,
    require_symmetric,
    rounding_allowance,
    value_range,
    without_blanks,
)
from .gower import encode
from .groups import Members, linked
from .mahalanobis import scaled
from .measures import Measure, Summand
from .metrics import METRIC_NAMES, missing_rule, prepare
from .pairwise import Targets, paired
from .prepared import Prepared, squares_at_limit
from .ranges import extent_of, too_wide, unit_below, unit_for_squares, unit_for_sums


@dataclass(frozen=True, eq=False)
class Space:
    """Distances in the widest float between `n` rows. Times each of `factors`, they are the user's."""

    n: int
    like: Array  # An array of the distances' dtype and device.
    operations: float  # What all the distances take: in element-wise steps.
    tile_size: int
    factors: tuple[float, ...]
    block_size: int = field(default=2**22, kw_only=True)  # The most entries in a block of whole rows.
    dropped: np.ndarray | None = field(default=None, kw_only=True)  # Incomplete rows of the input.

    @property
    def euclidean(self) -> bool:
        """Whether the distances are Euclidean, or must be taken to be."""
        return True

    @property
    def kernel_saving(self) -> float:
        """About the nanoseconds that kernels save on one pass over all the distances."""
        return self.operations

    def to_itself(self, rows: Array) -> Array:
        """The distance from each of `rows` to a copy of itself, which no other distance from it is below."""
        return filled(rows.shape[0], 0, self.like)

    def tiles(self, rows: Array, columns: slice) -> Iterator[tuple[slice, Array]]:
        """The distances from `rows` to `columns`, in parts from left to right."""
        yield columns, self.tile(rows, columns)

    def tile(self, rows: Array, columns: slice) -> Array:
        """The distances from `rows` to `columns`, as a new array."""
        raise NotImplementedError

    def paired(self, i: Array, j: Array) -> Array:
        """The distance from each of `i` to its partner in `j`."""
        raise NotImplementedError

    def linked(self, members: Members, a: Array, b: Array, reduction: Reduction) -> Array:
        """The weighted sum, or the maximum, of the distances between the members of clusters `a` and `b`."""
        return linked(self.paired, members, a, b, reduction, self.tile_size // 8)

    def take(self, index: Array) -> "Space":
        """The space of some of the rows, in a new order."""
        raise NotImplementedError

    def squared(self) -> "Space":
        """The squares of `euclidean` distances. The `factors` still apply to their roots."""
        raise NotImplementedError

    def diameter(self) -> float:
        """About the largest distance."""
        return largest_magnitude(self.tile(positions(1, self.like), slice(0, self.n)))

    def _write(self, out: Array, rows: slice) -> None:
        raise NotImplementedError

    def matrix(self) -> Array:
        """All the distances, as a new square matrix."""
        return self._matrix(self.block_rows())

    def _matrix(self, height: int) -> Array:
        out = empty((self.n, self.n), self.like)
        parallel_map(functools.partial(self._write, out), spans(self.n, height), out)
        return out

    def block_rows(self) -> int:
        """How many whole rows of distances to handle at a time."""
        return max(1, self.tile_size // self.n, min(thresholds.LEAST_BLOCK_ROWS, self.block_size // self.n))


@dataclass(frozen=True, eq=False)
class Points(Space):
    """The distances under `measure` between the rows of `x`, to which any `remainder` is added unrounded."""

    x: Array
    measure: Measure
    remainder: Array | None = None

    @property
    def euclidean(self) -> bool:
        if self.measure.summand == Summand.POWER:
            return self.measure.power == 2 and self.measure.shares is None
        return self.measure.sums_squares and self.measure.root

    @property
    def kernel_saving(self) -> float:
        return self.n**2 * self.measure.kernel_saving(self.x.shape[1]) / 2

    def to_itself(self, rows: Array) -> Array:
        positive = self.measure.summand == Summand.RUSSELL_RAO
        return self.paired(rows, rows) if positive else super().to_itself(rows)

    @cached_property
    def error(self) -> Array | None:
        """For each row, the most that leaving out the remainders moves an unsquared distance; or None."""
        return None if self.remainder is None else rounding_error(self.x)

    def _with_close_pairs(self, tile: Array, rows: Array, first_column: int) -> Array:
        """`tile`, which was measured without the remainders, with them where they matter."""
        if self.error is not None:
            correct_tile(
                tile, self.error[rows], self.measure, lambda i, j: self.paired(rows[i], j + first_column)
            )
        return tile

    @property
    def _targets(self) -> Targets:
        state = vars(self)
        with state.setdefault("lock", threading.Lock()):  # Or each thread would lay out its own copy.
            if "targets" not in state:
                state["targets"] = Targets(self.measure, self.x)
        return state["targets"]

    def tiles(self, rows: Array, columns: slice) -> Iterator[tuple[slice, Array]]:
        x = take(self.x, rows)
        step = max(64, self.tile_size // rows.shape[0] // 64 * 64)  # Whole panels of a kernel.
        for start in range(columns.start, columns.stop, step):
            part = slice(start, min(start + step, columns.stop))
            yield part, self._with_close_pairs(self._targets.tile(x, part), rows, start)

    def tile(self, rows: Array, columns: slice) -> Array:
        return self._with_close_pairs(self._targets.tile(take(self.x, rows), columns), rows, columns.start)

    def paired(self, i: Array, j: Array) -> Array:
        return paired(self.measure, self.x, i, j, offsets=self.remainder)

    def linked(self, members: Members, a: Array, b: Array, reduction: Reduction) -> Array:
        if self.measure.plain and (cpu := load_numba(linked.__module__, self.x, "linked")):
            farthest = reduction == "maximum"
            return cpu.linked_squares(self.x, self.remainder, members, a, b, self.measure.root, farthest)
        return super().linked(members, a, b, reduction)

    def take(self, index: Array) -> "Points":
        remainder = None if self.remainder is None else take(self.remainder, index)
        return replace(self, n=index.shape[0], x=take(self.x, index), remainder=remainder)

    def squared(self) -> "Points":
        """Squared Euclidean distances, with any weights taken into the points."""
        x, remainder = self.x, self.remainder
        factors = self.factors
        measure = Measure(Summand.SQUARE, transform=self.measure.transform)
        with quiet_overflow():
            if self.measure.summand != Summand.SQUARE:
                prepared = squares_at_limit(x, measure, largest_magnitude(x))
                x = prepared.rows
                factors += (prepared.unit,)
                remainder = None if remainder is None else remainder / prepared.unit
            if self.measure.weights is not None:
                x, remainder = scaled(x, namespace(x).sqrt(self.measure.weights))
        return replace(self, x=x, measure=measure, remainder=remainder, factors=factors)

    def with_measure(self, measure: Measure, x: Array | None = None) -> "Points":
        """The same points, or the rows `x` in their place, under another measure."""
        return replace(self, measure=measure, x=self.x if x is None else x)

    def matrix(self) -> Array:
        return self._matrix(self._targets.height(self.tile_size))

    def _write(self, out: Array, rows: slice) -> None:
        self._targets.write(namespace(out).reshape(out, (-1,)), self.x, rows, Layout(self.n, self.n))
        if self.remainder is not None:
            self._with_close_pairs(out[rows, :], positions(self.n, out)[rows], 0)


@dataclass(frozen=True, eq=False)
class Precomputed(Space):
    """The entries of a square or condensed matrix `d`, over `unit` and to a `power`."""

    d: Array
    order: int  # Of `d`.
    index: Array | None  # The rows of `d` that this space holds; None for all.
    exact: bool  # Whether `d` is exactly symmetric and never negative.
    largest: float  # Of `d`.
    unit: float
    power: int = 1

    def _finish(self, d: Array) -> Array:
        if not self.exact:
            d[...] = namespace(d).where(d > 0, d, 0.0)
        if self.unit != 1:
            d /= self.unit
        if self.power == 2:
            d *= d
        return d

    def _rows(self, rows: Array | slice, out: Array) -> Array:
        if self.d.ndim == 1:
            condensed_rows(self.d, self.order, take(positions(self.order, out), rows), out)
        elif self.exact:
            out[...] = widen(take(self.d, rows))
        else:
            out[...] = widen(take(self.d, rows)) / 2 + widen(take(self.d, rows, axis=1).T) / 2
        return self._finish(out)

    def tile(self, rows: Array, columns: slice) -> Array:
        out = empty((rows.shape[0], self.order), self.like)
        if self.index is None:
            return self._rows(rows, out)[:, columns]
        return take(self._rows(self.index[rows], out), self.index[columns], axis=1)

    def paired(self, i: Array, j: Array) -> Array:
        if self.index is not None:
            i, j = self.index[i], self.index[j]
        if self.d.ndim == 1:
            return self._finish(widen(condensed_entries(self.d, self.order, i, j)))
        d = widen(self.d[i, j])
        return self._finish(d if self.exact else d / 2 + widen(self.d[j, i]) / 2)

    def take(self, index: Array) -> "Precomputed":
        return replace(self, n=index.shape[0], index=index if self.index is None else self.index[index])

    def squared(self) -> "Precomputed":
        info = namespace(self.like).finfo(self.like.dtype)
        # The larger the squares are made, the more room there is below them.
        unit = unit_below(self.largest, float(info.max) ** 0.4, info)
        if unit > 1:
            unit = unit_for_squares(self.largest, self.order, info)
            smallest = extent_of(self.d).smallest
            if unit > 1 and smallest / unit < math.sqrt(float(info.smallest_normal)):
                raise too_wide()
        return replace(self, power=2, unit=unit, factors=(unit,))

    def diameter(self) -> float:
        return (self.largest / self.unit) ** self.power

    def _write(self, out: Array, rows: slice) -> None:
        if self.index is None:
            self._rows(rows, out[rows, :])
        else:
            out[rows, :] = self.tile(positions(self.n, out)[rows], slice(0, self.n))


def _precomputed(d: Array) -> Precomputed:
    xp, n = namespace(d), order_of(d, "x")
    low, high = value_range(d, "x")
    allowance = rounding_allowance(d, high)
    if low < -allowance:
        template = "{argument} has a negative distance, {value:.6g}. Pass distances, such as 1 - similarity."
        raise InputError("x", template, value=low)
    exact = (d.ndim == 1 or require_symmetric(d, "x", allowance)) and low >= 0
    like = xp.zeros(1, dtype=widest_float(d), device=device(d))
    unit = unit_for_sums(high, xp.finfo(like.dtype))
    return Precomputed(n, like, 6.0 * n * n, tile_size(d), (unit,), d, n, None, exact, high, unit)


def _precomputed_with_blanks(d: Array) -> Precomputed:
    """The space of the rows that have distances in `d`."""
    try:
        return _precomputed(d)
    except MissingValueError:
        if (found := without_blanks(d, order_of(d, "x"))) is None:
            template = "{argument} has NaN for some distances of a row, but not for all. Drop that row."
            raise InputError("x", template) from None
    d, kept = found
    return replace(_precomputed(d).take(where_true(kept)), dropped=to_host(where_true(~kept)))


def _warn_of_distances(x: Array) -> None:
    """Distances taken for observations would give a wrong result that looks right."""
    xp, n = namespace(x), x.shape[0]
    if x.shape[1] != n or n < 3 or not (largest := float(xp.max(x[0, :]))) > 0:
        return
    allowance = rounding_allowance(x, largest)
    zero_diagonal = float(xp.max(xp.abs(xp.linalg.diagonal(x)))) <= allowance
    if zero_diagonal and float(xp.min(x)) >= -allowance and asymmetry(x)[0] <= allowance:
        warn(
            "{argument} is symmetric with a zero diagonal, so it looks like distances, but it was taken as "
            "observations. If it holds distances, pass {option}.",
            argument="x",
            option=Code("metric", "precomputed"),
        )


def open_space(
    x: Any,
    metric: str,
    params: Mapping[str, Any],
    kept: Mapping[str, Any] | None = None,
    missing: Missing | None = None,
) -> tuple[Space, Array]:
    """The checked space of `x`, and an array whose library, device and dtype results should have.

    The parameters that a result has `kept` serve where `params` has none. They are moved to where `x` is.
    """
    require_option(metric, "metric", [*METRIC_NAMES, "precomputed"])
    missing = missing_rule(missing, metric)
    columns = column_names(x)
    if metric == "gower":
        marked = {name: value for name, value in (kept or {}).items() if not is_array(value)}
        (x,), params = encode({**marked, **params}, x=x)
    given = detach(as_array(x, "x"))
    x = given if (view := host_view(given)) is None else view
    if metric == "precomputed":
        if params:
            name = next(iter(params))
            raise InputTypeError(name, f"Precomputed distances take no parameter {name!r}. Leave it out.")
        return _precomputed_with_blanks(x) if missing == "drop" else _precomputed(x), given
    if x.ndim == 1:
        raise InputError(
            "x",
            f"x has shape {tuple(x.shape)}. For condensed distances, pass metric='precomputed'; "
            "for one variable, reshape it to (-1, 1).",
        )
    as_matrix(x, "x")
    if view is not None:
        params = {name: to_host(v) if is_array(v) and on_cpu(v) else v for name, v in params.items()}
    moved = {name: from_host(to_host(v), x) if is_array(v) else v for name, v in (kept or {}).items()}
    prepared = prepare(metric, {**moved, **params}, x, columns=columns, precise=True, missing=missing)
    _warn_of_distances(x)
    return points_of(prepared, x.shape[1]), given


def points_of(prepared: Prepared, p: int) -> Points:
    """The space of rows of `p` columns that were `prepared` precisely."""
    measure, factors = map_arrays(detach, prepared.measure), prepared.factors
    if measure.squared:  # Then the square root of a distance is Euclidean.
        factors += (1 / measure.divisor,)
        measure = replace(measure, divisor=1.0)
    rows = contiguous(detach(prepared.rows))
    remainder = None if prepared.remainder is None else contiguous(prepared.remainder)
    n = rows.shape[0]
    operations = n * n * (6 + (p / 8 if measure.sums_squares else p))
    parts = n, rows[0, :1], operations, tile_size(rows), factors, rows, measure, remainder
    return Points(*parts, dropped=prepared.dropped)
