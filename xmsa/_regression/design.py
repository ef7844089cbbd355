"""A regression's data as a square root of their scatter, which merges without squaring its condition."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._backend import (
    Array,
    Names,
    detach,
    device,
    from_host,
    matmul,
    namespace,
    quiet_overflow,
    require_same_place,
    tracks_gradient,
)
from .._backend.gradients import root
from .._backend.matching import column_order, column_positions
from .._backend.tiling import serial_blas
from .._backend.triangular import column_norms
from .._moments import Batch, Moments
from .._moments.floats import EPS, ROUNDING, Mean, eps_of, precision_of, unit_for
from .._result import Result
from .arithmetic import among_zeros, diagonal_matrix, hypot
from .triangles import TRUSTED, Triangle, by_cholesky, by_householder

#: From this many columns, it is worth trying Cholesky's method before Householder's.
_CHOLESKY_PAYS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Outline(Result):
    """What a regression knows about its columns ``[x | y]`` one by one. Arrays are of the widest float.

    `n` counts the rows of positive weight, and `log_weight` sums the logarithms of those weights. The means
    are ``center + remainder``, and `norms` are the lengths of the centred, weighted columns. The first `p`
    columns are predictors; `vector` says that y was given as a vector.
    """

    n: int | None
    total_weight: Any
    log_weight: Any
    center: Array
    remainder: Array
    norms: Array
    p: int
    vector: bool
    columns: Names | None
    responses: Names | None
    precision: str

    @classmethod
    def of_batch(cls, batch: Batch, center: Array, remainder: Array, norms: Array) -> "Outline":
        xp, n, w = namespace(batch.x), batch.x.shape[0], batch.weights
        total, logs = float(n), 0.0
        if w is not None:
            n, total, logs = int(xp.count_nonzero(w)), xp.sum(w), xp.sum(xp.log(xp.where(w > 0, w, 1.0)))
            if not tracks_gradient(w):
                total, logs = float(total), float(logs)
        layout = batch.x.shape[1], batch.y.ndim == 1, batch.columns, batch.responses, precision_of(batch.x)
        return cls(n, total, logs, center, remainder, norms, *layout)

    @property
    def constant(self) -> Array:
        """The columns of x that vary by no more than the rounding of their values."""
        return self.norms[: self.p] <= self.noise

    @property
    def noise(self) -> Array:
        """For each column of x, the length of the errors that storing its values may have made."""
        xp, total = namespace(self.center), float(detach(self.total_weight))
        length = xp.hypot(detach(self.norms[: self.p]), detach(self.center[: self.p]) * math.sqrt(total))
        return ROUNDING / 2 * EPS[self.precision] * length

    def _mean(self) -> Mean:
        return Mean(self.total_weight, self.center, self.remainder)

    def is_wide(self, intercept: bool) -> bool:
        return self.n is not None and self.n - intercept < self.p


class Scatter(NamedTuple):
    """The centred cross-products of ``[x | y]``: `Moments`, as a regression reads them."""

    matrix: Array
    outline: Outline


@dataclass(frozen=True, eq=False, repr=False)
class Design(Result):
    """A small least-squares problem with the same solutions as the centred, weighted data. ``a + b`` merges.

    ``x.T @ x`` and ``x.T @ y`` are the centred cross-products; `rest` is the length of what `y` omits of each
    response. `error` is the relative error of the products in their weakest direction. `blur` is their error
    relative to their diagonal, for a design that was recovered from Moments and so hides what is smaller.
    """

    outline: Outline
    x: Array
    y: Array
    rest: Array
    error: float = 0.0
    blur: float = 0.0

    @classmethod
    def of_triangle(cls, outline: Outline, triangle: Triangle, error: float, blur: float = 0.0) -> "Design":
        x = among_zeros(triangle.r.T, triangle.kept, outline.p).T
        return cls(outline, x, triangle.effects, triangle.rest, error, blur)

    def uncentred(self) -> "Design":
        """The problem without an intercept."""
        outline = self.outline
        mean = (outline.center * outline.total_weight**0.5)[None, :]
        return self._with_rows(mean[:, : outline.p], mean[:, outline.p :])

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
        norms = xp.concat([column_norms(self.x), hypot(column_norms(self.y), self.rest)])
        if p >= _CHOLESKY_PAYS and unit_for(norms, norms.dtype) is None:
            products = matmul(self.x.T, self.x), matmul(self.x.T, self.y), norms[p:] ** 2
            found = by_cholesky(*products, math.sqrt(eps_of(norms)) * norms)
            # This step is repeated many times, so it must leave room.
            if found and (error := max(found.error, found.rest_error)) < TRUSTED[self.outline.precision] / 10:
                return Design.of_triangle(self.outline, found, max(self.error, error), self.blur)
        return Design(self.outline, *by_householder(self.x, self.y, self.rest), self.error, self.blur)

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
        return Design(dataclasses.replace(theirs, **moved), x, y, rest, other.error, other.blur)

    def __add__(self, other: "Design") -> "Design":
        """Both roots stacked, with one more row for the gap between their means."""
        xp, other = namespace(self.x), self._matched(other)
        a, b = self.outline, other.outline
        (total, center, remainder), gap, weight = a._mean().joined(b._mean())
        row = gap * weight**0.5
        outline = dataclasses.replace(
            a,
            n=(a.n or 0) + (b.n or 0),
            total_weight=total,
            log_weight=a.log_weight + b.log_weight,
            center=center,
            remainder=remainder,
            norms=hypot(hypot(a.norms, b.norms), row),
            precision=min(a.precision, b.precision),
        )
        x = xp.concat([self.x, other.x, row[None, : a.p]])
        y = xp.concat([self.y, other.y, row[None, a.p :]])
        errors = max(self.error, other.error), max(self.blur, other.blur)
        merged = Design(outline, x, y, hypot(self.rest, other.rest), *errors)
        if x.shape[0] <= 4 * a.p + 128:
            return merged
        with serial_blas(a.p, x), quiet_overflow():
            return merged.compressed()

    def without_noise(self) -> "Design":
        """The design with exact zeros for constant columns and responses. Gradients are left as they were."""
        outline, p, xp = self.outline, self.outline.p, namespace(self.x)
        noise = ROUNDING / 2 * eps_of(self.y) * xp.abs(outline.center[p:]) * outline.total_weight**0.5
        flat = xp.concat([outline.constant, outline.norms[p:] <= noise])
        if not bool(xp.any(flat & (outline.norms > 0))):
            return self
        parts = (outline.norms, flat), (self.x, flat[:p]), (self.y, flat[p:]), (self.rest, flat[p:])
        norms, x, y, rest = (values - xp.where(mask, detach(values), 0.0) for values, mask in parts)
        return Design(dataclasses.replace(outline, norms=norms), x, y, rest, self.error, self.blur)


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
    xp, total = namespace(moments.center), moments.total_weight
    logs = 0.0 if moments.n == total else math.nan
    norms = root(xp.linalg.diagonal(moments.scatter))
    layout = p, vector, columns, responses, moments.precision
    return moments, Outline(moments.n, total, logs, moments.center, moments.remainder, norms, *layout)
