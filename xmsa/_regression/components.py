"""Principal component regression."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._backend import (
    Array,
    detach,
    from_host,
    matmul,
    namespace,
    quiet_overflow,
    require_flag,
    to_host,
    widen,
)
from .._decomposition import PCA
from .._decomposition.retention import check_request, retain
from .._moments import Batch
from .._result import Result
from .._summary import Summary, Table
from .arithmetic import quotient, squared_gain
from .design import Design, Outline
from .fitting import (
    Source,
    as_design,
    read,
    warn_if_inaccurate,
    with_source,
)
from .folds import deal, press_of
from .model import LinearModel, per_response
from .nested import components_of, nested_fits
from .reduction import by_second_pass, measured
from .solvers import intercept_of
from .triangles import TRUSTED


@dataclass(frozen=True, eq=False, repr=False)
class PCRPath(Result):
    """The fits with 1, 2, ..., r components. With m responses, all but the first two get an axis of m.

    Attributes
    ----------
    n_components : array of int (r,)
    explained_ratio : array (r,)
        The share of the variance of x that so many components hold.
    coef : array (r, p)
        In the original units.
    intercept, rss, r2 : array (r,)
    press : array (r,) or None
        The cross-validated sum of squared errors.
    """

    outline: Outline = dataclasses.field(repr=False)
    #: Columns that turn centred rows into orthonormal scores, and the responses' effects on those.
    directions: Array = dataclasses.field(repr=False)
    effects: Array = dataclasses.field(repr=False)
    explained_ratio: Array
    rss: Array
    r2: Array
    press: Array = None

    @property
    def n_components(self) -> Array:
        return from_host(np.arange(1, self.effects.shape[0] + 1), self.effects)

    def _running(self, directions: Array) -> Array:
        return namespace(directions).cumulative_sum(
            directions.T[:, :, None] * self.effects[:, None, :], axis=0
        )

    @property
    def coef(self) -> Array:
        return per_response(self._running(self.directions), self.outline)

    @property
    def intercept(self) -> Array:
        p, center = self.outline.p, self.outline.center
        at_center = self._running(matmul(center[None, :p], self.directions))[:, 0, :]
        return per_response(center[p:] - at_center, self.outline)

    def table(self) -> Table:
        def over_responses(values: Array) -> np.ndarray:
            return to_host(values).reshape(values.shape[0], self.effects.shape[1]).sum(axis=1)

        columns = {"Components": self.n_components, "Share of x": self.explained_ratio}
        columns |= {
            "Residual SS": over_responses(self.rss),
            "R²": over_responses(self.r2 / self.effects.shape[1]),
        }
        return Table("Path", columns | ({} if self.press is None else {"PRESS": over_responses(self.press)}))

    def summary(self) -> Summary:
        """The path as text, which a notebook shows as a table."""
        return Summary(f"Regressions on up to {self.effects.shape[0]} components", [self.table()])


@dataclass(frozen=True, eq=False, repr=False)
class PCR(LinearModel):
    """A regression on the principal components of p columns. With m responses, arrays get an axis of m.

    Attributes
    ----------
    coef : array (p,)
        In the original units.
    intercept : 0-d array
    params : array (p + 1,)
        Intercept first.
    standardized_coef : array (p,)
        The coefficients for z-scored columns and responses.
    n_components : int
        How many components were used: never more than have any variance.
    rss, r2 : 0-d array
    pca : PCA
        All components of x. The first `n_components` were used.
    path : PCRPath
        The fits with every number of components.
    n : int
    columns, responses : tuple or None
        The names of the columns of data frames.
    """

    n_components: int
    pca: PCA
    path: PCRPath

    _shown: ClassVar[tuple[str, ...]] = ("n_components",)

    def summary(self) -> Summary:
        """The coefficients and the path, as text that a notebook shows as tables."""
        share = to_host(self.pca.explained_ratio)[: self.n_components].sum()
        choice = "" if self.path.press is None else ", chosen by cross-validation"
        line = f"Used: {self.n_components} component(s){choice}, with {share:.2%} of the variance of x."
        parts = [line, *self._coefficient_tables(), self.path.table()]
        return Summary(f"Principal component regression on {self._size()}", parts)


def _fit(design: Design, request: Any, standardize: bool, folds: Sequence[Design] = ()) -> tuple[PCR, float]:
    """The fit, and an estimate of its relative error."""
    xp, outline, p = namespace(design.x), design.outline, design.outline.p
    fit = components_of(design, standardize)
    directions, effects, rest = nested_fits(design, fit)
    press = None
    if not folds:
        values, std = widen(detach(fit.eigenvalues))[: fit.rank], detach(fit._analysed_std())
        k = min(fit.rank, retain(request, values, std, fit.moments._map_arrays(detach), 0)[0])
    else:
        press = press_of(folds, standardize, fit.rank)
        total = xp.sum(detach(press), axis=1)
        k = 1 + int(xp.nonzero(total <= xp.min(total) * (1 + TRUSTED[outline.precision]))[0][0])
        press = per_response(press, outline)
    unexplained = xp.where(rest[0, :] == 0, np.nan, quotient(rest[1:, :], rest[:1, :]) ** 2)
    share = xp.cumulative_sum(fit.explained_ratio[: fit.rank])
    rss, r2 = per_response(rest[1:, :] ** 2, outline), per_response(1 - unexplained, outline)
    path = PCRPath(outline, directions, effects, share, rss, r2, press)
    coef = matmul(directions[:, :k], effects[:k, :])
    error = design.blur and design.blur / 32 * squared_gain(outline.norms[:p, None] * directions[:, :k])
    return PCR(outline, coef, intercept_of(outline, coef, True), rest[k, :], True, k, fit, path), error


def pcr(
    x: Any,
    y: Any = None,
    n_components: int | float | str | None = 0.85,
    *,
    standardize: bool = True,
    weights: Any = None,
    folds: int | str = 10,
) -> PCR:
    """Regress `y` on the leading principal components of `x`, and transform back (Massy).

    Parameters
    ----------
    x, y, weights
        As for `ols`. The weights also enter the components.
    n_components : int, float, "cv", "kaiser", "parallel" or None
        As for `pca`, or ``"cv"`` for the count with the least cross-validated error.
    standardize : bool
        Take the components of the correlations, not of the covariances.
    folds : int or "loo"
        For ``"cv"``. Row i goes to fold ``i % folds``, or to its own. Each fold is centred, scaled and
        decomposed afresh, from the summaries of the others, so the data are still read once.

    Returns
    -------
    PCR

    Examples
    --------
    >>> import xmsa
    >>> x, y = [[1, 10], [2, 21], [3, 29], [4, 40], [5, 50]], [3, 5, 7, 9, 11]
    >>> fit = xmsa.pcr(x, y, 0.85)
    >>> fit.n_components, fit.coef.round(3).tolist()
    (1, [1.0, 0.101])
    """
    standardize = require_flag(standardize, "standardize")
    if isinstance(n_components, str) and n_components == "cv":
        designs = deal(x, y, weights, folds)
        with quiet_overflow():
            return _fit(as_design(functools.reduce(operator.add, designs)), "cv", standardize, designs)[0]
    try:
        check_request(n_components)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("'kaiser'", "'cv', 'kaiser'")) from None

    def compute(source: Source) -> PCR:
        rows = source if isinstance(source, Batch) and not source.has_gradient else None
        first = measured(rows) if rows and rows.x.shape[0] > rows.x.shape[1] else None
        fit, error = _fit(as_design(first or source), n_components, standardize)
        # Collinear columns need a second pass only if their weakest components are wanted.
        if rows and first and error > TRUSTED[fit.outline.precision]:
            fit, error = _fit(as_design(by_second_pass(rows, first)), n_components, standardize)
        warn_if_inaccurate(error, "the coefficients", source, fit.outline.precision)
        return fit

    return with_source(read(x, y, weights), compute)
