"""Partial least squares regression."""

import contextlib
import operator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays.core import float_dtype, namespace, to_host
from .._arrays.floats import quiet_overflow, ratio, root, zero_as_one
from .._arrays.linalg import column_norms, matmul, squared_spectral_norm
from .._arrays.types import A, Array, ArrayT
from .._errors import warn
from .._input.batches import Batch, is_batched
from .._input.missing import Listwise
from .._input.types import Data, Lazy, Rows
from .._messages import Code
from .._moments.results import Moments
from .._options import require_count, require_flag, require_option
from .._results.affine import affine_and_sum
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.memory import require_memory
from .components import require_centring, require_rows, variance_total
from .data import Sample, fit_sample, on_host, summarise_batch, warn_if_inaccurate
from .folds import Folds, Summarise, folds_to_validate
from .model import LinearModel
from .paths import ComponentPath, NestedFits
from .pls_components import Components, pls_components
from .pls_products import NeedsQR, Products, require_resolved
from .selection import least_count
from .solvers.choose import qr_summary
from .solvers.qr import GRAM_MARGIN, QRSummary
from .solvers.records import TrainingData
from .validation import RULE_NAMES, Rule, Validation, validate

#: So many components are tried at first, and twice as many while the best is past this share of them.
_FIRST_TRY = 32
_LATE = 0.75


@dataclass(frozen=True, eq=False, repr=False)
class PLSPath(ComponentPath[ArrayT], Result[ArrayT]):
    """The fits with each of `n_components` 1, 2, ..., r: their `coef`, their `intercept`, and their errors.

    With m responses, all but `n_components` and `explained_ratio` get an axis of m.

    Attributes
    ----------
    explained_ratio : array (r,)
        The share of the variance of x that so many components hold.
    rss : array (r,)
    r2 : array (r,)
    press : array (r,) or None
        The cross-validated sum of squared errors.
    press_stderr : array (r,) or None
        Its standard error, from the spread between the folds.
    """


@dataclass(frozen=True, eq=False, repr=False)
class PLS(LinearModel[ArrayT]):
    """A regression on k partial least squares components of p columns, for one or m responses.

    Like every linear model it has `coef`, `intercept`, `params`, `standardized_coef`, `constant`, `rss`, `r2`
    and `n`. Its own are `x_weights`, `x_loadings`, `y_loadings`, `vip`, the scores from `transform`, and:

    Attributes
    ----------
    n_components : int
        How many components were used: never more than it takes to reach least squares.
    path : PLSPath
        The fits with every number of components that was tried.
    rule : {"min", "one-se"}
        How cross-validation chose, if it did.
    standardize : bool
        Whether the columns of x were scaled to unit variance.
    solver : str or None
        The method that factored the data, before the components were taken: see `ols`.
    """

    n_components: int
    path: PLSPath[ArrayT]
    rule: Rule
    standardize: bool
    #: (p, k), in the widest float: those of the `Components` that were used.
    weight_vectors: ArrayT
    loading_vectors: ArrayT

    _shown: ClassVar[tuple[str, ...]] = ("n_components",)

    def _score_norms(self) -> Array:
        """The lengths of the weighted scores, if the longest scaled column has the length 1."""
        return namespace(self.slopes).sum(self.weight_vectors * self.loading_vectors, axis=0)

    def _score_factors(self) -> Array:
        """What turns orthonormal scores into those of unit weights."""
        variables = self.variables
        if not self.standardize:
            return self._score_norms() * namespace(self.slopes).max(variables.x_norms())
        total = variance_total(variables)
        return self._score_norms() * (variables.total_weight * (total - 1) / total) ** 0.5

    @property
    def x_weights(self) -> ArrayT:
        """The orthonormal weights $W$, shape (p, k). Each applies to x deflated by the earlier scores."""
        return self.variables.rounded(self.weight_vectors)

    @property
    def x_loadings(self) -> ArrayT:
        """The slopes $P$ of the centred, and perhaps scaled, columns on the scores, shape (p, k)."""
        return self.variables.rounded(self.loading_vectors / self._score_norms())

    @property
    def y_loadings(self) -> ArrayT:
        """The slopes of the responses on the scores, shape (k,) or (k, m)."""
        effects = self.path.effects[: self.n_components, :]
        return self.variables.per_response(effects / self._score_factors()[:, None])

    @property
    def vip(self) -> ArrayT:
        r"""The variable importance in projection, shape (p,): $\sqrt{p \sum_a s_a w_{ja}^2 / \sum_a s_a}$.

        $s_a$ is the sum of squares that component $a$ explains of all responses. The mean square of the
        importances is 1.
        """
        sizes = column_norms(self.path.effects[: self.n_components, :].T)
        shares = ratio(sizes, column_norms(sizes[:, None])) ** 2
        return self.variables.rounded(root(self.variables.p * matmul(self.weight_vectors**2, shares)))

    def _rotation(self) -> Array:
        """What maps centred rows to their scores."""
        return self.path.directions[:, : self.n_components] * self._score_factors()

    def transform(self, x: Data[ArrayT] | Lazy) -> ArrayT:
        """The scores of the rows of `x`, shape (n, k). Those of the fitted rows are uncorrelated."""
        rotation = self._rotation()
        center = self.variables.x.center
        excess = -matmul(self.variables.x.remainder, rotation)

        def scores(rows: Array) -> tuple[Array, Array]:
            cast = namespace(rows).astype(rotation, float_dtype(rows), copy=False)
            return affine_and_sum(rows, cast, center, excess)

        return self._apply(scores, x)

    def summary(self) -> Summary:
        """The coefficients, the importances and the path, as text that a notebook shows as tables."""
        choice = "" if self.path.press is None else f", chosen by {RULE_NAMES[self.rule]}"
        share = to_host(self.path.explained_ratio)[: self.n_components].max(initial=0)
        line = f"Used: {self.n_components} component(s){choice}, with {share:.2%} of the variance of x."
        importances = Table("Importance", {"Term": self._terms()[1:], "VIP": self.vip})
        parts = [line, *self._coefficient_tables(), importances, self.path.table()]
        return Summary(f"Partial least squares on {self._size()}", parts)


def _prepared(summary: QRSummary) -> QRSummary:
    require_rows(summary)
    what = f"The coefficients of {summary.variables.p} columns"
    require_memory(24 * summary.variables.p * summary.y.shape[1], summary.x, what, "Use fewer responses.")
    return summary.without_dead_columns()


def _result(
    summary: QRSummary,
    components: Components,
    standardize: bool,
    validation: Validation | None = None,
    rule: Rule = "min",
) -> PLS:
    """The fit with all the `components`, or with those that `validation` chooses."""
    variables, (fits, weights, loadings) = summary.variables, components
    xp, norms = namespace(loadings), variables.x_norms()
    k = weights.shape[1] if validation is None else validation.choose(rule, variables.precision)
    scaled = norms / zero_as_one(norms if standardize else xp.max(norms))
    shares = xp.sum(loadings * loadings, axis=0) / xp.sum(scaled * scaled)
    path = PLSPath._of(
        variables, fits, variables.rounded(shares), **({} if validation is None else validation.errors)
    )
    return PLS(
        *fits.model(k, variables), summary.method, k, path, rule, standardize, weights[:, :k], loadings[:, :k]
    )


def _components(summary: QRSummary, most: int, standardize: bool, of_products: bool) -> Components:
    components = pls_components(summary, standardize, most)
    if of_products:
        require_resolved(summary, components.fits)
    return components


@on_host
def _fit_count(data: TrainingData, count: int | None, standardize: bool) -> PLS:
    if data.rows is not None and count is not None:
        with contextlib.suppress(NeedsQR):
            summary = _prepared(Products.of(data.rows).factored())
            return _result(summary, _components(summary, count, standardize, True), standardize)
    summary = _prepared(qr_summary(data))
    fit = _result(summary, pls_components(summary, standardize, count or summary.variables.p), standardize)
    if summary.gram_error:
        directions = fit.variables.x_norms()[:, None] * fit.path.directions
        error = summary.gram_error / GRAM_MARGIN * squared_spectral_norm(directions)
        warn_if_inaccurate(error, data, fit.variables.precision)
    return fit


def _cross_validated(folds: Folds, limit: int | None, standardize: bool, rule: Rule) -> PLS:
    total = folds.totals()
    summary = _prepared(total(range(len(folds.summaries))).factored())
    of_products = isinstance(folds.parts[0], Products)
    most = limit or _FIRST_TRY

    def fits(part: QRSummary) -> NestedFits:
        return _components(part, count, standardize, of_products).fits

    while True:
        components = _components(summary, most, standardize, of_products)
        count = components.weights.shape[1]
        if count == 0 and bool(namespace(summary.x).any(summary.variables.used(True))):
            return _result(summary, components, standardize)
        validation = validate(folds, total, fits, count)
        best = least_count(validation.press, summary.variables.precision)
        may_be_more = count == most < min(summary.variables.p, folds.n - 1)
        if limit is not None or not may_be_more or best <= _LATE * most:
            break
        most *= 2
    if may_be_more and best == limit:
        template = "The best number of components, {count}, is the largest of those tried. Raise {option}."
        warn(template, argument="max_components", count=best, option=Code("max_components"))
    return _result(summary, components, standardize, validation, rule)


def _can_read_again(sample: Sample) -> bool:
    return not (is_batched(sample.x) or isinstance(sample.x, Folds))


def _dealt(sample: Sample, folds: Any, summarise: Summarise) -> Folds:
    """The folds, shuffled if rows dealt in turn would put each period of a panel in a fold of its own."""
    dealt = folds_to_validate(sample, folds, Code("n_components", 2), summarise)
    if not dealt.follows_a_column:
        return dealt
    count = len(dealt.summaries)

    def shuffled(batch: Batch) -> Folds:
        labels = np.random.default_rng(0).permutation(batch.x.shape[0]) % count
        return Folds.of_labels(batch, labels, summarise)

    if _can_read_again(sample):
        return sample.reduce(shuffled, operator.add)
    template = (
        "A column of {argument} repeats every {count} rows, so each fold holds out values that the others "
        "lack. Pass another number of {option}, or labels."
    )
    warn(template, argument="x", count=count, option=Code("folds"))
    return dealt


def pls(
    x: Rows[A] | Moments[A] | str,
    y: Any = None,
    n_components: int | Literal["cv"] | None = "cv",
    *,
    standardize: bool = True,
    weights: Any = None,
    folds: int | str | Data[Any] = 10,
    rule: Rule = "min",
    max_components: int | None = None,
    data: Any = None,
    missing: Listwise = "raise",
) -> PLS[A]:
    r"""Regress `y` on the combinations of the columns of `x` that covary most with it.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection, Moments or formula
        As for `ols`.
    y : array (n,) or (n, m)
        As for `ols`. Several responses share their components, and are not scaled.
    n_components : "cv", int or None
        ``"cv"`` chooses by cross-validation, which Moments do not allow. None takes all, which gives least
        squares.
    standardize : bool
        Scale the columns of `x` to unit variance first. `coef` is still in the original units.
    weights : array (n,), optional
        As for `ols`. They also enter the components.
    folds : int, "loo", labels (n,) or column name
        As for `pcr`. Rows in memory are shuffled if a column would otherwise be constant within each fold.
    rule : {"min", "one-se"}
        As for `pcr`.
    max_components : int, optional
        The most that cross-validation tries. By default 32, doubled while the best is in the last quarter.
    data : data frame, optional
        As for `ols`.
    missing : {"raise", "drop"}
        As for `ols`.

    Returns
    -------
    PLS

    Notes
    -----
    Let $Z_1$ be the centred, scaled and weighted `x`. The weight $w_a$ is the first left singular vector of
    $Z_a^\top Y$, and

    $$t_a = Z_a w_a, \qquad p_a = Z_a^\top t_a / t_a^\top t_a, \qquad Z_{a+1} = Z_a - t_a p_a^\top.$$

    $Y$ is regressed on the scores $t_1, \dots, t_k$. This is the model of NIPALS and of the kernel algorithm,
    the default of R's ``plsr``. Each component has the sign that makes its largest y loading positive.

    References
    ----------
    Wold, S., Sjöström, M. and Eriksson, L. (2001). PLS-regression: a basic tool of chemometrics.
    *Chemometrics and Intelligent Laboratory Systems* 58, 109-130.

    Examples
    --------
    >>> import xmsa
    >>> x, y = [[1, 10], [2, 21], [3, 29], [4, 40], [5, 50]], [3, 5, 7, 9, 11]
    >>> fit = xmsa.pls(x, y, 1)
    >>> fit.coef.round(3).tolist(), fit.transform(x).shape
    ([1.0, 0.101], (5, 1))
    """
    standardize = require_flag(standardize, "standardize")
    require_option(rule, "rule", Rule)
    limit = None if max_components is None else require_count(max_components, "max_components")
    if isinstance(n_components, str):
        require_option(n_components, "n_components", ["cv"])
    elif n_components is not None:
        n_components = require_count(n_components, "n_components")

    def fit(sample: Sample) -> PLS:
        require_centring(sample.intercept)
        if not isinstance(n_components, str):
            return _fit_count(sample.training_data(), n_components, standardize)
        with quiet_overflow():
            if _can_read_again(sample):
                with contextlib.suppress(NeedsQR):
                    return _cross_validated(_dealt(sample, folds, Products.of), limit, standardize, rule)
            return _cross_validated(_dealt(sample, folds, summarise_batch), limit, standardize, rule)

    return fit_sample(fit, x, y, weights, data=data, missing=missing, folds=folds)
