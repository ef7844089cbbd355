"""Which new rows a fit with aliased columns can estimate: those in the span of the rows that it has seen."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.core import detach, namespace, to_host, tracks_gradient, widen
from .._arrays.floats import bounded
from .._arrays.linalg import matmul, squared_norms, subset
from .._arrays.types import Array
from .._errors import warn
from .._input.names import names_where
from .._messages import Message
from .._moments.floats import EPS, ROUNDING, eps_of
from .._results.affine import affine
from .._runtime.tiles import row_tiles
from .diagnostics import basis, each_tile

if TYPE_CHECKING:
    from .inference import Regression

#: A constant column may move by this share of the least spread of the others (up to 10), as dead ones do.
_NEGLIGIBLE_MOVE = 1e-4
#: A row may miss a dependence by this many times the rounding error of a typical one.
_SLACK = 8


class RowSpace:
    """The span of the rows of a fit of deficient rank, about `origin`."""

    def __init__(self, fit: "Regression") -> None:
        self.fit = fit = fit._map_arrays(detach) if tracks_gradient(fit.slopes) else fit
        variables = fit.variables
        center = detach(variables.x.center)
        self.origin = center if fit.has_intercept else namespace(center).zeros_like(center)
        self.constant = np.flatnonzero(~to_host(variables.used(fit.has_intercept)))
        # A few heavy rows must not shrink the spreads.
        weight = min(float(variables.total_weight), (variables.n or 2) * variables.typical_weight)
        self.spreads = variables.x_norms(centred=fit.has_intercept) / math.sqrt(weight)
        self.typical_gap = _SLACK / math.sqrt(weight)

    @property
    def is_known(self) -> bool:
        """False for a saved fit that does not know how its columns depend on each other."""
        fit = self.fit
        collinear = len(self.constant) < fit._deficiency()
        return not collinear or fit.null_space is not None or fit.variables.is_wide(fit.has_intercept)

    def _epsilon(self, rows: Array) -> float:
        return ROUNDING * max(eps_of(rows), EPS[self.fit.variables.precision])

    def _moves_a_constant(self, rows: Array) -> Any:
        xp = namespace(rows)
        if not len(self.constant):
            return xp.zeros_like(rows[:, 0], dtype=xp.bool)
        origin = subset(self.origin, self.constant)
        least = xp.min(xp.where(self.spreads > 0, self.spreads, xp.max(self.spreads)))
        allowed = 2 * self._epsilon(rows) * xp.abs(origin) + _NEGLIGIBLE_MOVE * bounded(least, 0.0, 10.0)
        return xp.any(xp.abs(widen(subset(rows, self.constant, axis=1)) - origin) > allowed, axis=1)

    def _breaks_a_dependence(self, rows: Array, null_space: Array) -> Any:
        xp = namespace(rows)
        gaps = xp.abs(affine(rows, null_space, subtract=self.origin))
        # The dependence itself is uncertain, the more so the further a row is from the fitted ones.
        distance = xp.sqrt(squared_norms(basis(self.fit, rows)))
        rounding = self._epsilon(rows) * matmul(xp.abs(widen(rows)), xp.abs(null_space))
        return xp.any(gaps > self.typical_gap + 2 * distance[:, None] + rounding, axis=1)

    def _outside_tall(self, rows: Array) -> Any:
        xp, null_space = namespace(rows), self.fit.null_space
        found = self._moves_a_constant(rows)
        if null_space is None or null_space.shape[1] == 0:
            return found
        # A quick test first. The gaps allow for the rounding of uncentred values, so it needs no centring.
        gaps = affine(rows, null_space, add=-matmul(self.origin, null_space))
        if not bool(xp.any(xp.abs(gaps) > self.typical_gap)):
            return found
        broken = each_tile(self.fit, lambda span: self._breaks_a_dependence(rows[span, :], null_space), rows)
        return found | xp.concat(broken)

    def _outside_wide(self, x: Array) -> Any:
        xp, whitener = namespace(x), self.fit.whitener  # It spans the rows.
        unit = xp.where(self.spreads > 0, self.spreads, math.inf)
        q = xp.linalg.qr(whitener / unit[:, None])[0] if whitener.shape[1] else whitener

        def tile(span: slice) -> Array:
            rows = x[span, :]
            z = (widen(rows) - self.origin) / unit
            left = squared_norms(z - matmul(matmul(z, q), q.T))
            rounding = (_SLACK * self._epsilon(rows)) ** 2 * squared_norms(widen(rows) / unit)
            return self._moves_a_constant(rows) | (left > eps_of(q) * (squared_norms(z) + 1) + rounding)

        return xp.concat(each_tile(self.fit, tile, x))

    def outside(self, x: Array) -> Array:
        """The mask of the rows of `x` that cannot be estimated."""
        fit, x = self.fit, detach(x)
        if fit.variables.is_wide(fit.has_intercept):
            return self._outside_wide(x)
        # Only one value for each aliased column is held, so these tiles can be tall.
        return namespace(x).concat(
            [self._outside_tall(x[span, :]) for span in row_tiles(x, fit._deficiency())]
        )

    def warn_of(self, outside: Array, consequence: str) -> None:
        if rows := names_where(outside, None):
            template = (
                "Row(s) {rows} of {argument} cannot be estimated: they break a dependence that column(s) "
                "{columns} had in all fitted rows. {consequence}"
            )
            warn(
                template,
                argument="x",
                rows=rows,
                columns=self.fit._aliased_names(),
                consequence=Message(consequence),
            )
