"""Principal component regression."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._arrays.autograd import detach
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import matmul
from .._arrays.namespace import namespace, widen
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._decomposition.components import PCA
from .._decomposition.n_components import check_request, retain
from .._input.batches import Batch
from .._moments.resolution import resolves
from .._moments.results import Moments
from .._options import require_flag
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.memory import require_memory
from .arithmetic import quotient, squared_gain
from .design import Design, Scatter
from .fitting import (
    Source,
    as_design,
    read,
    warn_if_inaccurate,
    with_source,
)
from .folds import Folds, deal, press_of
from .model import LinearModel, if_known, per_response
from .nested import components_of, nested_fits
from .outline import Outline
from .selection import best_count, corrected_gcv, require_observations, without_repeats
from .solvers.reduction import with_scatter
from .solvers.solve import intercept_of

#: Down to this eigenvalue of the correlations, the products give 4 digits in float32 and 10 in float64.
_LEAST_EIGENVALUE = {"float32": 3e-3, "float64": 1e-5}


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
    gcv : array (r,) or None
        The corrected score of generalised cross-validation, if that made the choice.
    """

    outline: Outline = dataclasses.field(repr=False)
    #: Columns that turn centred rows into orthonormal scores, and the responses' effects on those.
    directions: Array = dataclasses.field(repr=False)
    effects: Array = dataclasses.field(repr=False)
    explained_ratio: Array
    rss: Array
    r2: Array
    press: Array = None
    gcv: Array = None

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
        return per_response(if_known(center[p:] - at_center, self.outline), self.outline)

    def table(self) -> Table:
        def over_responses(values: Array) -> np.ndarray:
            return to_host(values).reshape(values.shape[0], self.effects.shape[1]).sum(axis=1)

        columns = {"Components": self.n_components, "Share of x": self.explained_ratio}
        columns |= {
            "Residual SS": over_responses(self.rss),
            "R²": over_responses(self.r2 / self.effects.shape[1]),
        }
        scores = {"PRESS": self.press, "Corrected GCV": self.gcv}
        return Table("Path", columns | {key: over_responses(a) for key, a in scores.items() if a is not None})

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
    constant : array of bool (p,)
        The constant and dead columns.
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

    def _choice(self) -> str:
        if self.path.press is None and self.path.gcv is None:
            return ""
        rule = "corrected GCV" if self.path.press is None else "cross-validation"
        ends = {1: " (the fewest possible)", self.pca.rank: " (the most possible, which is least squares)"}
        return f", chosen by {rule}{ends.get(self.n_components, '')}"

    def summary(self) -> Summary:
        """The coefficients and the path, as text that a notebook shows as tables."""
        share = to_host(self.pca.explained_ratio)[: self.n_components].sum()
        line = (
            f"Used: {self.n_components} component(s){self._choice()}, with {share:.2%} of the variance of x."
        )
        parts = [line, *self._coefficient_tables(), self.path.table()]
        return Summary(f"Principal component regression on {self._size()}", parts)


def _gcv_scores(rest: Array, outline: Outline) -> Array:
    """The scores of 0, 1, ... components; infinite beyond the counts that ten folds could test."""
    outline = without_repeats(outline, rest.shape[0] - 1, rest[-1, :], True)
    n = require_observations(outline, "n_components")
    parameters = from_host(np.arange(1, rest.shape[0] + 1)[:, None], rest, rest.dtype)
    return namespace(rest).where(parameters > 0.9 * n, math.inf, corrected_gcv(rest, parameters, outline))


def _hides_a_direction(folds: Folds, press: Array) -> bool:
    """Whether no fold could test the last component, for all its rows, as when each holds one period."""
    rank = press.shape[0] - 1
    return 0 < rank < 0.4 * folds.n and bool(namespace(press).all(press[-1, :] == press[-2, :]))


def _fit(design: Design, request: Any, standardize: bool, folds: Folds | None = None) -> tuple[PCR, float]:
    """The fit, and an estimate of its relative error."""
    xp, outline, p = namespace(design.x), design.outline, design.outline.p
    require_memory(
        24 * p * design.y.shape[1], design.x, f"The coefficients of {p} columns", "Use fewer responses."
    )
    fit = components_of(design, standardize)
    directions, effects, rest = nested_fits(design, fit)
    press = gcv = None
    errors: Array = None if folds is None else press_of(folds.parts, standardize, fit.rank)
    if folds is not None and (request == "cv" or not _hides_a_direction(folds, errors)):
        k, press = best_count(errors, outline.precision), per_response(errors[1:, :], outline)
    elif request == "auto":
        errors = _gcv_scores(rest, outline)
        k, gcv = best_count(errors, outline.precision), per_response(errors[1:, :], outline)
    else:
        values, std = widen(detach(fit.eigenvalues))[: fit.rank], detach(fit._analysed_std())
        k = min(fit.rank, retain(request, values, std, fit.moments._map_arrays(detach), 0)[0])
    unexplained = xp.where(rest[0, :] == 0, np.nan, quotient(rest[1:, :], rest[:1, :]) ** 2)
    share = xp.cumulative_sum(fit.explained_ratio[: fit.rank])
    rss, r2 = per_response(rest[1:, :] ** 2, outline), per_response(1 - unexplained, outline)
    path = PCRPath(outline, directions, effects, share, rss, r2, press, gcv)
    coef = matmul(directions[:, :k], effects[:k, :])
    error = design.blur and design.blur / 32 * squared_gain(outline.norms[:p, None] * directions[:, :k])
    return PCR(outline, coef, intercept_of(outline, coef, True), rest[k, :], True, k, fit, path), error


def _is_enough(scatter: Scatter) -> bool:
    """Whether `scatter` gives every component, and the fit on it, with no second pass over the rows."""
    p, precision = scatter.outline.p, scatter.outline.precision
    return resolves(scatter.matrix[:p, :p], _LEAST_EIGENVALUE[precision])


def _check_request(n_components: Any) -> None:
    try:
        check_request(n_components)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("'kaiser'", "'auto', 'cv', 'kaiser'")) from None


def pcr(
    x: Any,
    y: Any = None,
    n_components: int | float | str | None = "auto",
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
    n_components : "auto", "cv", int, float, "kaiser", "parallel" or None
        ``"cv"`` takes the count with the least cross-validated error. So does ``"auto"``, except from
        Moments, which have no rows to hold out: there it takes the least corrected GCV, as it does if every
        fold holds a whole dummy column. The rest are as for `pca`, and do not look at `y`.
    standardize : bool
        Take the components of the correlations, not of the covariances.
    folds : int or "loo"
        Row i goes to fold ``i % folds``, or to its own. Each fold is centred, scaled and decomposed afresh,
        from the summaries of the others, so the data are still read once. In a wide table, the repeats of a
        row go with it.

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
    automatic = isinstance(n_components, str) and n_components in ("auto", "cv")
    if automatic and not isinstance(x, Moments | Design | Scatter):
        dealt = x if isinstance(x, Folds) else deal(x, y, weights, folds)
        if n_components == "cv" and not dealt.can_validate:
            raise ValueError(f"x has {dealt.n} row(s), too few to leave 2 in every fit. Add rows or folds.")
        with quiet_overflow():
            design = as_design(dealt.merged())
            return _fit(design, n_components, standardize, dealt if dealt.can_validate else None)[0]
    if not automatic:
        _check_request(n_components)
    elif n_components == "cv":
        raise TypeError(
            "Cross-validation needs rows to hold out. Pass rows or batches, or n_components='auto'."
        )

    def compute(source: Source) -> PCR:
        summary = source
        if isinstance(source, Batch) and not source.has_gradient:
            rows = with_scatter(source)
            summary = rows.first if rows.first and _is_enough(rows.first) else rows
        fit, error = _fit(as_design(summary), n_components, standardize)
        warn_if_inaccurate(error, "the coefficients", source, fit.outline.precision)
        return fit

    return with_source(read(x, y, weights), compute)
