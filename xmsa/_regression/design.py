"""A regression's data as a square root of their scatter, which merges without squaring its condition."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.autograd import detach, root, tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import column_norms, matmul
from .._arrays.namespace import device, namespace
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._input.checks import require_same_place
from .._input.names import column_order, column_positions
from .._moments.floats import among_zeros, eps_of, indistinct, unit_for, zero_out, zeroed
from .._moments.results import Moments
from .._results.base import Result
from .._runtime.threads import serial_blas
from .arithmetic import diagonal_matrix, hypot
from .outline import Outline
from .solvers.triangles import TRUSTED, Triangle, by_cholesky, by_householder

#: From this many columns, it is worth trying Cholesky's method before Householder's.
_CHOLESKY_PAYS = 64
#: The rounding errors of a row this many times larger than the others may hide what those show.
DOMINANT = {"float64": 1e5, "float32": 2e2}


class Scatter(NamedTuple):
    """The centred cross-products of ``[x | y]``: `Moments`, as a regression reads them."""

    matrix: Array
    outline: Outline

    def without_noise(self) -> "Scatter":
        """The scatter with exact zeros for dead columns. It must not be merged with others afterwards."""
        if (dead := self.outline._dead()) is None:
            return self
        outline = dataclasses.replace(self.outline, norms=zeroed(self.outline.norms, dead))
        return Scatter(zero_out(self.matrix, dead), outline)


@dataclass(frozen=True, eq=False, repr=False)
class Design(Result):
    """A small least-squares problem with the same solutions as the centred, weighted data. ``a + b`` merges.

    ``x.T @ x`` and ``x.T @ y`` are the centred cross-products; `rest` holds the norms of the residuals that
    `y` omits. `error` is the relative error of the products in their weakest direction. `blur` is their error
    relative to their diagonal, for a design that was recovered from Moments and so hides what is smaller.

    If a few rows dominate, by their values or their weights, `balanced` holds the same rows scaled to like
    sizes. It has the same rank, which the rounding errors of those few would hide here.
    """

    outline: Outline
    x: Array
    y: Array
    rest: Array
    error: float = 0.0
    blur: float = 0.0
    balanced: "Design | None" = None

    @classmethod
    def of_triangle(cls, outline: Outline, triangle: Triangle, error: float, blur: float = 0.0) -> "Design":
        x = among_zeros(triangle.r.T, triangle.kept, outline.p).T
        return cls(outline, x, triangle.effects, triangle.rest, error, blur)

    def uncentred(self) -> "Design":
        """The problem without an intercept."""
        mean, p = self.outline._mean_row()[None, :], self.outline.p
        balanced = self.balanced and self.balanced.uncentred()
        return dataclasses.replace(self._with_rows(mean[:, :p], mean[:, p:]), balanced=balanced)

    def penalised(self, penalty: Array) -> "Design":
        """The problem with ``sum(penalty * coef**2)`` added to the squared residuals."""
        xp = namespace(self.x)
        zeros = xp.zeros((self.outline.p, self.y.shape[1]), dtype=self.y.dtype, device=device(self.y))
        return self._with_rows(diagonal_matrix(root(penalty)), zeros)

    def _with_rows(self, x: Array, y: Array) -> "Design":
        xp = namespace(x)
        return dataclasses.replace(self, x=xp.concat([x, self.x]), y=xp.concat([y, self.y]))

    def compressed(self) -> "Design":
        """The same problem in no more rows than columns, unless that would endanger a gradient."""
        xp, p = namespace(self.x), self.outline.p
        if tracks_gradient(self.x, self.y):
            return self
        balanced = self.balanced and self.balanced.compressed()
        norms = xp.concat([column_norms(self.x), hypot(column_norms(self.y), self.rest)])
        if self.x.shape[0] > p >= _CHOLESKY_PAYS and unit_for(norms, norms.dtype) is None:
            products = matmul(self.x.T, self.x), matmul(self.x.T, self.y), norms[p:] ** 2
            found = by_cholesky(*products, math.sqrt(eps_of(norms)) * norms)
            # This step is repeated many times, so it must leave room.
            if found and (error := max(found.error, found.rest_error)) < TRUSTED[self.outline.precision] / 10:
                design = Design.of_triangle(self.outline, found, max(self.error, error), self.blur)
                return dataclasses.replace(design, balanced=balanced)
        x, y, rest = by_householder(self.x, self.y, self.rest)
        return dataclasses.replace(self, x=x, y=y, rest=rest, balanced=balanced)

    def _matched(self, other: "Design") -> "Design":
        """`other` with its columns in our order."""
        ours, theirs, xp = self.outline, other.outline, namespace(self.x)
        require_same_place(other.x, "The new batch", self.x, "the earlier data")
        p, m = ours.p, self.y.shape[1]
        x_order = column_order(theirs.columns, ours.columns, "The batches")
        y_order = column_order(theirs.responses, ours.responses, "The batches")
        if (theirs.p, other.y.shape[1]) != (p, m):
            raise ValueError(
                f"The new batch has {theirs.p} column(s) and {other.y.shape[1]} response(s), but the earlier "
                f"data had {p} and {m}. Give every batch the same columns."
            )
        if x_order is None and y_order is None:
            return other
        order = from_host([*(x_order or range(p)), *(p + j for j in y_order or range(m))], self.x)
        moved = {name: xp.take(getattr(theirs, name), order) for name in ("center", "remainder", "norms")}
        x, y = xp.take(other.x, order[:p], axis=1), xp.take(other.y, order[p:] - p, axis=1)
        rest = xp.take(other.rest, order[p:] - p)
        outline = dataclasses.replace(theirs, columns=ours.columns, responses=ours.responses, **moved)
        balanced = other.balanced and self._matched(other.balanced)
        return dataclasses.replace(other, outline=outline, x=x, y=y, rest=rest, balanced=balanced)

    def __add__(self, other: "Design") -> "Design":
        self.outline._require_mean()
        other.outline._require_mean()
        other = self._matched(other)
        with quiet_overflow():
            merged, balanced = self._stacked(other), self._balanced_with(other)
        return merged if balanced is None else dataclasses.replace(merged, balanced=balanced)

    def _balanced_with(self, other: "Design") -> "Design | None":
        """The rows of both at like sizes, or None if they have those already."""
        few, many = sorted((self.balanced or self, other.balanced or other), key=lambda d: d.outline.n or 0)
        sizes = few.outline._row_size(), many.outline._row_size()
        alike = min(sizes) == 0 or max(sizes) / min(sizes) < DOMINANT[self.outline.precision]
        if alike and self.balanced is None and other.balanced is None:
            return None
        few, many = few._map_arrays(detach), many._map_arrays(detach)
        return many._stacked(few if alike else few._times(max(sizes[1] / sizes[0], 1e-100)))

    def _times(self, factor: float) -> "Design":
        """The design with every weighted row multiplied by `factor`."""
        total, norms = self.outline.total_weight * factor * factor, self.outline.norms * factor
        outline = dataclasses.replace(self.outline, total_weight=total, norms=norms)
        return Design(outline, self.x * factor, self.y * factor, self.rest * factor, self.error, self.blur)

    def _stacked(self, other: "Design") -> "Design":
        """Both roots stacked, with one more row for the gap between their means."""
        xp, a, b = namespace(self.x), self.outline, other.outline
        (total, center, remainder), gap, weight = a._mean().joined(b._mean())
        precision = min(a.precision, b.precision)
        row, norms = gap * weight**0.5, hypot(a.norms, b.norms)
        if bool(xp.any(flat := norms == 0)):
            row = zeroed(row, flat & indistinct(a.center, b.center, a._epsilons(precision)))
        outline = dataclasses.replace(
            a,
            n=(a.n or 0) + (b.n or 0),
            total_weight=total,
            log_weight=a.log_weight + b.log_weight,
            center=center,
            remainder=remainder,
            norms=hypot(norms, row),
            precision=precision,
            repeated=a.repeated or b.repeated,
            rounding=None,
        )
        x = xp.concat([self.x, other.x, row[None, : a.p]])
        y = xp.concat([self.y, other.y, row[None, a.p :]])
        errors = max(self.error, other.error), max(self.blur, other.blur)
        merged = Design(outline, x, y, hypot(self.rest, other.rest), *errors)
        if x.shape[0] <= 4 * a.p + 128:
            return merged
        with serial_blas(a.p, x):
            return merged.compressed()

    def without_noise(self) -> "Design":
        """The design with exact zeros for dead columns. It must not be merged with others afterwards."""
        dead = self.outline._dead()
        return self if dead is None else self._cleared(dead)

    def _cleared(self, flat: Array) -> "Design":
        """The design with exact zeros for the `flat` columns of ``[x | y]``."""
        p, outline = self.outline.p, dataclasses.replace(self.outline, norms=zeroed(self.outline.norms, flat))
        x, y, rest = zeroed(self.x, flat[:p]), zeroed(self.y, flat[p:]), zeroed(self.rest, flat[p:])
        balanced = self.balanced and self.balanced._cleared(flat)
        return dataclasses.replace(self, outline=outline, x=x, y=y, rest=rest, balanced=balanced)


def split_moments(moments: Moments, y: Any) -> tuple[Moments, Outline]:
    """`moments` with the responses `y` (names or positions; the last column if None) moved to the end."""
    width = moments.center.shape[0]
    vector = not isinstance(y, list | tuple)
    keys = [-1 if y is None else y] if vector else list(y)
    if not keys or not all(isinstance(key, str | int | np.integer) for key in keys):
        raise TypeError(
            "With Moments, y picks the responses among their columns. Give a name, a position or a list of "
            "them, or leave y out for the last column."
        )
    chosen = column_positions(keys, moments.columns, width, "y")
    if not (others := [j for j in range(width) if j not in chosen]):
        raise ValueError(
            "The Moments have no column left as a predictor. Take the moments of x and y together."
        )
    moments, p = moments._at(others + chosen), len(others)
    columns, responses = (moments.columns[:p], moments.columns[p:]) if moments.columns else (None, None)
    norms = root(namespace(moments.center).linalg.diagonal(moments.scatter))
    summary = moments.n, moments.total_weight, 0.0, moments.center, moments.remainder, norms
    layout = p, vector, columns, responses, moments.precision
    rounding = None if moments.noise is None else moments.noise[:p]
    return moments, Outline(*summary, *layout, repeated=True, has_mean=moments.has_mean, rounding=rounding)
