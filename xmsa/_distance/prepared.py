"""What a metric is given, and what it makes of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .._arrays.autograd import tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import take, where_true
from .._arrays.namespace import namespace, widen
from .._arrays.types import Array
from .._input.checks import as_like, require_finite
from .._input.host import host_view
from .._input.types import Names
from .extent import Extent
from .measures import Measure
from .paired import paired


@dataclass(frozen=True, eq=False)
class Observations:
    """All the rows to be compared, and what messages call them. Rows from `split` on are those of y."""

    x: Array
    extent: Extent
    split: int
    columns: Names | None
    #: Whether the prepared rows must be in the widest float, and give every distance with no second look.
    precise: bool

    def row(self, i: Any) -> str:
        return f"row {int(i)} of x" if int(i) < self.split else f"row {int(i) - self.split} of y"

    def per_column(self, values: Any, name: str) -> Array:
        values, p = as_like(values, name, self.x), self.x.shape[1]
        if tuple(values.shape) != (p,):
            raise ValueError(
                f"{name} must hold one value for each of {p} columns, not {tuple(values.shape)}."
            )
        require_finite(values, name)
        return widen(values)

    def weighted(self, w: Any, *, relative: bool = False) -> tuple[Array, Array]:
        """The columns that have a positive weight, and those weights; if `relative`, over the largest."""
        if w is None:
            return self.x, None
        xp, w = namespace(self.x), self.per_column(w, "w")
        kept = where_true(w > 0)
        if bool(xp.any(w < 0)) or kept.shape[0] == 0:
            raise ValueError("w must have no negative weight and at least one positive weight.")
        w = w / xp.max(w) if relative else w
        return (self.x, w) if kept.shape[0] == w.shape[0] else (take(self.x, kept, axis=1), w[kept])


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows whose distances under `measure`, once passed through `restore`, are those of the metric.

    Transforming a row rounds it, which spoils its distances to rows very near. So transformed rows come with
    their `remainder`, or else with their rounding `error` and a `precise` form for close pairs.

    Attributes
    ----------
    remainder : array like `rows`, or None
        What rounding took from the rows; None, or zero, where no row is near enough for that to show.
    error : array (n,) or None
        The most that rounding may have moved an unsquared distance from each row to one near it.
    precise : callable or None
        From the numbers of some rows, those rows in a form that keeps all their distances.
    """

    rows: Array
    measure: Measure
    unit: float = 1.0
    remainder: Array = None
    error: Array = None
    precise: Callable[[Array], "Prepared"] | None = None

    @property
    def formula(self) -> Measure:
        return self.measure

    def on_host(self) -> "Prepared":
        """NumPy views of what is in main memory and needs no gradient, to reach the CPU's kernels."""
        measure = self.measure
        arrays = self.rows, self.remainder, self.error, measure.weights, measure.transform
        if (view := host_view(self.rows)) is None or view is self.rows or tracks_gradient(*arrays):
            return self
        rows, remainder, error, weights, transform = (None if a is None else host_view(a) for a in arrays)
        measure = replace(measure, weights=weights, transform=transform)
        return replace(self, rows=rows, measure=measure, remainder=remainder, error=error)

    def take(self, index: Array) -> "Prepared":
        remainder = None if self.remainder is None else take(self.remainder, index)
        return Prepared(take(self.rows, index), self.measure, self.unit, remainder)

    def paired(self, i: Array, j: Array) -> Array:
        return paired(self.measure, self.rows, i, j, offsets=self.remainder)

    def restore(self, distances: Array) -> Array:
        if self.unit == 1:
            return distances
        with quiet_overflow():
            return distances * self.unit * self.unit if self.measure.squared else distances * self.unit


def close_limit(error: Array, measure: Measure, like: Array) -> Array:
    """The distances up to which a rounding `error` would show in an array `like` the given one."""
    xp = namespace(error)
    reach = error * (2.0**16 if like.dtype == xp.float32 else 2.0**42)
    return xp.astype(reach * reach / measure.divisor if measure.squared else reach, like.dtype, copy=False)
