"""The QR summary: a square root of the cross-products, which merges without squaring their condition."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.core import detach, from_host, namespace, tracks_gradient
from ..._arrays.floats import quiet_overflow, reciprocal, root
from ..._arrays.indexing import filled
from ..._arrays.linalg import column_norms, hypot, identity, matmul, r_factor, subset
from ..._arrays.types import Array
from ..._input.names import column_order
from ..._moments.floats import EPS, among_zeros, diagonal, eps_of, unit_for, zeroed
from ..._moments.gram_roots import equilibrated_eigh
from ..._moments.results import ColumnMoments
from ..._results.base import Result
from ..._runtime import thresholds
from ..._runtime.threads import serial_blas
from ..variables import Variables
from .cholesky import TRUSTED, cholesky
from .records import Gram, Method, Triangle

#: The rounding errors of a row this many times larger than the others may hide what those show.
DOMINANT = {"float64": 1e5, "float32": 2e2}
#: A bound on the error of cross-products is this many times their likely error.
GRAM_MARGIN = 32


def householder(x: Array, y: Array, residual_norms: Array) -> tuple[Array, Array, Array]:
    """R, ``Q.T @ y``, and the norms with the part of `y` outside the span of Q added, where ``x = Q @ R``."""
    xp, p = namespace(x), x.shape[1]
    if p == 0:
        return x[:0, :], y[:0, :], hypot(residual_norms, column_norms(y))
    if y.shape[1] > 2 * p or tracks_gradient(x, y):
        q, r = xp.linalg.qr(x)
        effects = matmul(q.T, y)
        return r, effects, hypot(residual_norms, column_norms(y - matmul(q, effects)))
    joint = r_factor(xp.concat([x, y], axis=1))
    if joint.shape[0] <= p:
        return joint[:, :p], joint[:, p:], residual_norms
    return joint[:p, :p], joint[:p, p:], hypot(residual_norms, column_norms(joint[p:, p:]))


def gap(a: ColumnMoments, b: ColumnMoments) -> Array:
    """The means of `b` less those of `a`, as a row."""
    return ((b.center - a.center) + (b.remainder - a.remainder))[None, :]


@dataclass(frozen=True, eq=False, repr=False)
class QRSummary(Result):
    """A small least-squares problem with the same solutions as the centred, weighted data. ``a + b`` merges.

    ``x.T @ x`` and ``x.T @ y`` are the centred cross-products. `x` is a triangle once it is `compressed`.
    """

    variables: Variables
    x: Array
    y: Array
    #: The norms of the parts of the responses that `y` omits, which no column can explain.
    residual_norms: Array
    method: Method = "qr"
    #: The relative error of the cross-products in their weakest direction.
    error: float = 0.0
    #: If they were all that was known, a bound on their errors relative to their diagonal.
    gram_error: float = 0.0
    #: If a few rows dominate, by their values or their weights, the same rows scaled to like sizes. They
    #: have the same rank, which the rounding errors of those few would hide here.
    balanced: "QRSummary | None" = None

    @classmethod
    def of_triangle(cls, triangle: Triangle) -> "QRSummary":
        """The summary with a column of zeros for each that `triangle` leaves out."""
        x = among_zeros(triangle.r.T, triangle.kept, triangle.variables.p).T
        error = max(triangle.error, triangle.rss_error)
        return cls(triangle.variables, x, triangle.effects, triangle.residual_norms, triangle.method, error)

    @classmethod
    def of_root(cls, variables: Variables, joint: Array, method: Method) -> "QRSummary":
        """The summary from a square root of the cross-products of ``[x | y]``."""
        xp, p = namespace(joint), variables.p
        joint = xp.where(xp.concat([variables.x.products, variables.y.products]) > 0, joint, 0.0)
        return cls(variables, joint[:, :p], joint[:, p:], xp.zeros_like(variables.y.center), method)

    @classmethod
    def of_gram(cls, gram: Gram) -> "QRSummary":
        """The summary from the eigenvectors of the cross-products, however singular those are."""
        matrix, variables = gram
        if not gram.is_whole:
            return cls._of_partial_gram(gram)
        bound = GRAM_MARGIN * EPS[variables.precision] + 4 * matrix.shape[0] * eps_of(matrix)
        norms = root(diagonal(detach(matrix)))
        values, vectors = equilibrated_eigh(detach(matrix), norms)
        joint = root(values)[:, None] * vectors.T * norms
        if tracks_gradient(matrix):
            # The derivative of a root within its own span, which stays finite at repeated eigenvalues.
            resolved = namespace(values).where(values > bound, values, math.inf)
            inverse = vectors.T / root(resolved)[:, None] * reciprocal(norms)
            change = matmul(inverse, matrix - detach(matrix))
            joint = joint + change - matmul(matmul(change, inverse.T), joint) / 2
        return replace(cls.of_root(variables, joint, "eigh"), gram_error=bound)

    @classmethod
    def _of_partial_gram(cls, gram: Gram) -> "QRSummary":
        """`of_gram` from the eigenvectors of the predictors alone. It has no gradient."""
        matrix, variables = gram
        xp, p = namespace(matrix), variables.p
        bound = GRAM_MARGIN * EPS[variables.precision] + 4 * p * eps_of(matrix)
        norms = root(diagonal(matrix[:, :p]))
        values, vectors = equilibrated_eigh(matrix[:, :p], norms)
        lengths = root(xp.where(values > bound / GRAM_MARGIN, values, 0.0))[:, None]
        y = matmul(vectors.T * reciprocal(norms), matrix[:, p:]) * reciprocal(lengths)
        residual_norms = root(variables.y.products - xp.sum(y * y, axis=0))
        return cls(variables, lengths * vectors.T * norms, y, residual_norms, "eigh", gram_error=bound)

    def with_rows(self, x: Array, y: Array) -> "QRSummary":
        """The problem with these equations added."""
        xp = namespace(x)
        return replace(self, x=xp.concat([x, self.x]), y=xp.concat([y, self.y]))

    def of_columns(self, columns: np.ndarray) -> "QRSummary":
        """The problem with only the predictors at these rising positions."""
        noise = self.variables.storage_noise
        variables = replace(
            self.variables,
            x=self.variables.x._at(columns),
            storage_noise=None if noise is None else subset(noise, columns),
        )
        balanced = self.balanced and self.balanced.of_columns(columns)
        return replace(self, variables=variables, x=subset(self.x, columns, axis=1), balanced=balanced)

    def uncentred(self) -> "QRSummary":
        """The problem without an intercept."""
        self.variables.x._require_mean()
        mean, p = self.variables.mean_row()[None, :], self.variables.p
        return replace(
            self.with_rows(mean[:, :p], mean[:, p:]), balanced=self.balanced and self.balanced.uncentred()
        )

    def penalised(self, penalty: Array) -> "QRSummary":
        """The problem with ``sum(penalty * coef**2)`` added to the squared residuals."""
        p = self.variables.p
        return self.with_rows(identity(p, self.x) * root(penalty), filled((p, self.y.shape[1]), 0.0, self.y))

    def without_dead_columns(self) -> "QRSummary":
        """The same with exact zeros for dead columns. It must not be merged with others afterwards."""
        dead = self.variables.dead()
        return self if dead is None else self._cleared(dead)

    def _cleared(self, dead: Array) -> "QRSummary":
        balanced = self.balanced and self.balanced._cleared(dead)
        return replace(
            self, variables=self.variables.cleared(dead), x=zeroed(self.x, dead), balanced=balanced
        )

    def factored(self) -> "QRSummary":
        """Itself. Other summaries of folds become a QR summary by this method."""
        return self

    def compressed(self) -> "QRSummary":
        """The same problem in no more rows than columns, unless that would endanger a gradient."""
        if tracks_gradient(self.x, self.y):
            return self
        balanced = self.balanced and self.balanced.compressed()
        with quiet_overflow(), serial_blas(self.variables.p, self.x):
            found = self._by_cholesky()
            # This step is repeated many times, so it must leave room.
            if found and found.error < TRUSTED[self.variables.precision] / 10:
                return replace(
                    found, error=max(self.error, found.error), gram_error=self.gram_error, balanced=balanced
                )
            x, y, residual_norms = householder(self.x, self.y, self.residual_norms)
        return replace(self, x=x, y=y, residual_norms=residual_norms, balanced=balanced)

    def _by_cholesky(self) -> "QRSummary | None":
        x, p = self.x, self.variables.p
        if not x.shape[0] > p >= thresholds.STACKED_CHOLESKY_COLUMNS:
            return None
        norms = namespace(x).concat([column_norms(x), hypot(column_norms(self.y), self.residual_norms)])
        if unit_for(norms, norms.dtype) is not None:
            return None
        rounding = math.sqrt(eps_of(norms)) * norms
        triangle = cholesky(matmul(x.T, x), matmul(x.T, self.y), norms[p:] ** 2, rounding, self.variables)
        return None if triangle is None else QRSummary.of_triangle(triangle)

    def __add__(self, other: "QRSummary") -> "QRSummary":
        """The summary of the rows of both."""
        other = other._in_order_of(self.variables)
        with quiet_overflow():
            merged = self._stacked(other)
            balanced = self._balanced_with(other)
        return merged if balanced is None else replace(merged, balanced=balanced)

    def _in_order_of(self, wanted: Variables) -> "QRSummary":
        xp, summary = namespace(self.x), self
        if order := column_order(self.variables.x.columns, wanted.x.columns, "The batches"):
            variables = replace(summary.variables, x=self.variables.x._at(order))
            summary = replace(
                summary, variables=variables, x=xp.take(self.x, from_host(order, self.x), axis=1)
            )
        if order := column_order(self.variables.y.columns, wanted.y.columns, "The batches"):
            variables, index = (
                replace(summary.variables, y=self.variables.y._at(order)),
                from_host(order, self.x),
            )
            y, norms = xp.take(self.y, index, axis=1), xp.take(self.residual_norms, index)
            summary = replace(summary, variables=variables, y=y, residual_norms=norms)
        return (
            summary
            if self.balanced is None
            else replace(summary, balanced=self.balanced._in_order_of(wanted))
        )

    def _stacked(self, other: "QRSummary") -> "QRSummary":
        """Both roots stacked, with one more row for the gap between their means."""
        xp, a, b = namespace(self.x), self.variables, other.variables
        both = a + b
        share = a.total_weight**0.5 * (b.total_weight / both.total_weight) ** 0.5
        x = xp.concat([self.x, other.x, zeroed(gap(a.x, b.x) * share, both.x.products == 0)])
        y = xp.concat([self.y, other.y, zeroed(gap(a.y, b.y) * share, both.y.products == 0)])
        errors = max(self.error, other.error), max(self.gram_error, other.gram_error)
        merged = QRSummary(both, x, y, hypot(self.residual_norms, other.residual_norms), "qr", *errors)
        is_tall = x.shape[0] > thresholds.STACKED_ROWS_PER_COLUMN * a.p + thresholds.STACKED_SPARE_ROWS
        return merged.compressed() if is_tall else merged

    def _row_size(self) -> float:
        """About how large the largest value in a weighted row of x is."""
        return float(namespace(self.x).max(self.variables.stored_norms())) / math.sqrt(self.variables.n or 2)

    def _balanced_with(self, other: "QRSummary") -> "QRSummary | None":
        """The rows of both at like sizes, or None if they have those already."""
        few, many = sorted((self.balanced or self, other.balanced or other), key=lambda s: s.variables.n or 0)
        sizes = few._row_size(), many._row_size()
        alike = min(sizes) == 0 or max(sizes) / min(sizes) < DOMINANT[self.variables.precision]
        if alike and self.balanced is None and other.balanced is None:
            return None
        few, many = few._map_arrays(detach), many._map_arrays(detach)
        return many._stacked(few if alike else few._times(max(sizes[1] / sizes[0], 1e-100)))

    def _times(self, factor: float) -> "QRSummary":
        """The summary with every weighted row multiplied by `factor`."""
        x, y = (
            replace(
                part,
                total_weight=part.total_weight * factor * factor,
                products=part.products * factor * factor,
            )
            for part in (self.variables.x, self.variables.y)
        )
        arrays = self.x * factor, self.y * factor, self.residual_norms * factor
        return QRSummary(replace(self.variables, x=x, y=y), *arrays, "qr", self.error, self.gram_error)
