"""The fits with 1, 2, ... components, which principal component regression and PLS have in common."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host
from .._arrays.floats import quotient, root, zero_as_one
from .._arrays.linalg import matmul
from .._arrays.types import Array, ArrayT
from .._results.summary import Summary, Table
from .variables import Variables


class NestedFits(NamedTuple):
    """The regressions on the first 0, 1, ..., r of some components."""

    #: (p, r): they turn centred rows into orthonormal scores.
    directions: Array
    #: (r, m): the responses in that basis.
    effects: Array
    #: (r + 1, m).
    residual_norms: Array

    @classmethod
    def of(cls, directions: Array, effects: Array, last_norms: Array, variables: Variables) -> "NestedFits":
        """The fits whose last one leaves residuals of the norms `last_norms`."""
        xp, unit = namespace(effects), zero_as_one(detach(variables.y_norms()))
        squares = (xp.concat([effects, last_norms[None, :]]) / unit) ** 2
        left = xp.flip(xp.cumulative_sum(xp.flip(squares, axis=0), axis=0), axis=0)
        return cls(directions, effects, root(left) * unit)

    def model(self, k: int, variables: Variables) -> tuple[Variables, Array, Array, Array, bool]:
        """The first fields of the `LinearModel` with `k` components."""
        slopes = matmul(self.directions[:, :k], self.effects[:k, :])
        return variables, slopes, variables.intercepts(slopes), self.residual_norms[k, :], True


@dataclass(frozen=True, eq=False, repr=False)
class ComponentPath(Generic[ArrayT]):
    """The fits with 1, 2, ..., r components, and their errors."""

    variables: Variables = field(repr=False)
    #: Columns that turn centred rows into orthonormal scores, and the responses' effects on those.
    directions: ArrayT = field(repr=False)
    effects: ArrayT = field(repr=False)
    explained_ratio: ArrayT
    rss: ArrayT
    r2: ArrayT
    press: ArrayT | None = None
    press_stderr: ArrayT | None = None

    #: The errors that a table shows, by heading.
    _errors: ClassVar[dict[str, str]] = {"PRESS": "press"}

    @classmethod
    def _of(cls, variables: Variables, fits: NestedFits, shares: Array, **errors: Array) -> Self:
        """The path of components with these `shares` of the variance. The `errors` start at none of them."""
        xp, norms = namespace(shares), fits.residual_norms
        unexplained = xp.where(norms[0, :] == 0, math.nan, quotient(norms, norms[:1, :]) ** 2)
        errors |= {"rss": norms**2, "r2": 1 - unexplained}
        given = {name: variables.per_response(values[1:, :]) for name, values in errors.items()}
        given |= {"directions": fits.directions, "effects": fits.effects}
        return cls(variables, explained_ratio=xp.cumulative_sum(shares), **given)

    @property
    def n_components(self) -> ArrayT:
        """The counts 1, 2, ..., r."""
        return from_host(np.arange(1, self.effects.shape[0] + 1), self.effects)

    def _running(self, directions: Array) -> Array:
        terms = directions.T[:, :, None] * self.effects[:, None, :]
        return namespace(terms).cumulative_sum(terms, axis=0)

    @property
    def coef(self) -> ArrayT:
        """The slopes in the original units, shape (r, p)."""
        return self.variables.per_response(self._running(self.directions))

    @property
    def intercept(self) -> ArrayT:
        """The intercepts, shape (r,); NaN if the means are unknown."""
        variables = self.variables
        at_center = self._running(matmul(variables.x.center[None, :], self.directions))[:, 0, :]
        return variables.per_response(variables.if_means_known(variables.y.center - at_center))

    def table(self) -> Table:
        """The path as a table, with its errors summed over the responses."""
        count, m = self.effects.shape
        sums: dict[str, Any] = {"Residual SS": self.rss, "R²": self.r2 / m}
        sums |= {heading: getattr(self, name) for heading, name in self._errors.items()}
        if m == 1:  # Standard errors do not add up.
            sums["Std. error"] = self.press_stderr
        totals = {key: to_host(a).reshape(count, m).sum(axis=1) for key, a in sums.items() if a is not None}
        return Table("Path", {"Components": self.n_components, "Share of x": self.explained_ratio, **totals})

    def summary(self) -> Summary:
        """The path as text, which a notebook shows as a table."""
        return Summary(f"Regressions on up to {self.effects.shape[0]} components", [self.table()])
