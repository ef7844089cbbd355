"""Which new rows a fit with aliased columns can estimate: those in the span of the rows that it has seen."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.floats import bounded
from .._arrays.indexing import spans
from .._arrays.linalg import matmul, squared_norms
from .._arrays.namespace import device, namespace, widen
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._errors import warn
from .._input.names import names_where
from .._moments.floats import EPS, ROUNDING, eps_of
from .._results.affine import affine
from .._runtime.tiles import tile_items
from .arithmetic import subset
from .influence import Hat

if TYPE_CHECKING:
    from .inference import Regression

#: A constant column may move by this share of the least spread of the others (up to 10), as dead ones do.
_NEGLIGIBLE_MOVE = 1e-4
#: A row may miss a dependence by this many times the rounding error of a typical one.
_SLACK = 8


@dataclass(frozen=True)
class RowSpace:
    """The span of the fitted rows about `origin`. `flat` are the columns in which they never leave it."""

    fit: "Regression"
    origin: Array
    flat: np.ndarray

    @classmethod
    def of(cls, fit: "Regression") -> "RowSpace | None":
        """None if the span holds every row."""
        outline = fit.outline
        if fit.rank == outline.p + fit.has_intercept:
            return None
        origin = detach(outline.center[: outline.p]) * float(fit.has_intercept)
        flat = np.flatnonzero(~to_host(outline._used(fit.has_intercept)))
        return cls(fit._map_arrays(detach) if tracks_gradient(fit.slopes) else fit, origin, flat)

    @property
    def is_complete(self) -> bool:
        """False for a saved fit that does not know how its columns depend on each other."""
        fit, outline = self.fit, self.fit.outline
        collinear = fit.rank + len(self.flat) < outline.p + fit.has_intercept
        return not collinear or fit.null is not None or outline.is_wide(fit.has_intercept)

    def _weight(self) -> float:
        """The total weight, but for what a few heavy rows add."""
        outline = self.fit.outline
        return min(float(outline.total_weight), (outline.n or 2) * outline._typical_weight())

    def _spreads(self) -> Array:
        return self.fit._lengths(self.fit.has_intercept)[: self.fit.outline.p] / math.sqrt(self._weight())

    def _epsilon(self, rows: Array) -> float:
        return ROUNDING * max(eps_of(rows), EPS[self.fit.outline.precision])

    def _moves_a_constant(self, rows: Array) -> Array:
        xp = namespace(rows)
        if not len(self.flat):
            return xp.zeros(rows.shape[0], dtype=xp.bool, device=device(rows))
        spreads, origin = self._spreads(), subset(self.origin, self.flat)
        least = xp.min(xp.where(spreads > 0, spreads, xp.max(spreads)))
        allowed = 2 * self._epsilon(rows) * xp.abs(origin) + _NEGLIGIBLE_MOVE * bounded(least, 0.0, 10.0)
        return xp.any(xp.abs(widen(subset(rows, self.flat, axis=1)) - origin) > allowed, axis=1)

    def _typical_gap(self) -> float:
        """By how much any row may miss a dependence."""
        return _SLACK / math.sqrt(self._weight())

    def _breaks_a_dependence(self, rows: Array, hat: Hat) -> Array:
        xp, null = namespace(rows), self.fit.null
        gaps = xp.abs(affine(rows, null, subtract=self.origin))
        # The dependence itself is uncertain, the more so the further a row is from the fitted ones.
        distance = xp.sqrt(squared_norms(hat.basis(rows)))
        rounding = self._epsilon(rows) * matmul(xp.abs(widen(rows)), xp.abs(null))
        return xp.any(gaps > self._typical_gap() + 2 * distance[:, None] + rounding, axis=1)

    def _may_break_a_dependence(self, rows: Array) -> bool:
        """A quick test. The gaps allow for the rounding of uncentred values, so it needs no centring."""
        xp, null = namespace(rows), self.fit.null
        if null is None or null.shape[1] == 0:
            return False
        gaps = affine(rows, null, add=-matmul(self.origin, null))
        return bool(xp.any(xp.abs(gaps) > self._typical_gap()))

    def _leaves_a_wide_span(self, rows: Array, basis: Array, unit: Array) -> Array:
        z = (widen(rows) - self.origin) / unit
        left = squared_norms(z - matmul(matmul(z, basis), basis.T))
        rounding = self._epsilon(rows) ** 2 * squared_norms(widen(rows) / unit)
        return left > eps_of(basis) * (squared_norms(z) + 1) + _SLACK**2 * rounding

    def outside(self, x: Array) -> Array:
        """The mask of the rows of `x` that cannot be estimated."""
        xp, fit, x = namespace(x), self.fit, detach(x)
        hat = Hat(fit, fit.whitener, fit.rank, 0)
        if fit.outline.is_wide(fit.has_intercept):  # Its whitener spans the rows.
            spreads = self._spreads()
            unit = xp.where(spreads > 0, spreads, math.inf)
            basis = xp.linalg.qr(fit.whitener / unit[:, None])[0] if fit.whitener.shape[1] else fit.whitener

            def tile(span: slice) -> Array:
                return self._moves_a_constant(x[span, :]) | self._leaves_a_wide_span(x[span, :], basis, unit)

            return xp.concat(hat.each_tile(tile, x))

        def among(rows: Array) -> Array:
            found = self._moves_a_constant(rows)
            if not self._may_break_a_dependence(rows):
                return found
            broken = hat.each_tile(lambda span: self._breaks_a_dependence(rows[span, :], hat), rows)
            return found | xp.concat(broken)

        # Only one value for each aliased column is held, so these tiles can be tall.
        aliased = x.shape[1] + fit.has_intercept - fit.rank
        return xp.concat([among(x[span, :]) for span in spans(x.shape[0], 8 * tile_items(x) // aliased)])

    def warn_of(self, outside: Array, consequence: str) -> None:
        if rows := names_where(outside, None):
            warn(
                f"Row(s) {rows} of x cannot be estimated: they break a dependence that column(s) "
                f"{self.fit._aliased_names()} had in all fitted rows. {consequence}"
            )
