"""Principal component regression, and its cross-validation."""

import dataclasses
import functools
import itertools
import operator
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
    require_count,
    require_flag,
    to_host,
    widen,
)
from .._backend.triangular import column_norms, invert_upper
from .._decomposition import PCA, pca
from .._decomposition.retention import check_request, retain
from .._moments import Batch, Moments, fold
from .._moments.floats import root, unit_for
from .._result import Result
from .._summary import Summary, Table
from .design import Design, Outline
from .factors import TRUSTED, by_householder, squared_gain
from .fitting import (
    Scatter,
    Source,
    as_design,
    read,
    warn_if_inaccurate,
    with_source,
)
from .model import LinearModel, per_response, quotient, rounded
from .reduction import by_second_pass, design_of, has_gradient, measured
from .solvers import intercept_of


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


def _components(design: Design, standardize: bool) -> PCA:
    """All principal components of the predictors, with the weights scaled to a mean of 1."""
    outline, xp, (rows, p) = design.outline, namespace(design.x), design.x.shape
    n, center, remainder = outline.n, outline.center[:p], outline.remainder[:p]
    if n == 1:
        raise ValueError("x has 1 row, but components need at least 2. Add rows.")
    count = float(n or 2)
    x = design.x if outline.total_weight == count else design.x * (count / outline.total_weight) ** 0.5
    if rows + 1 == n and n < p:
        # Undoing the reflection that removed the mean gives a table with these moments.
        total = xp.sum(x, axis=0) / count**0.5
        table = xp.concat([-total[None, :], x - total / (1 + count**0.5)]) + center
        fit = pca(xp.astype(table, rounded(center, outline).dtype, copy=False), standardize=standardize)
        return dataclasses.replace(fit, moments=dataclasses.replace(fit.moments, columns=outline.columns))
    unit = unit_for(outline.norms[:p], x.dtype)
    x = x if unit is None else x / unit
    moments = Moments(n, count, center, remainder, matmul(x.T, x), unit, outline.columns, outline.precision)
    return pca(moments, standardize=standardize)


def _nested_fits(design: Design, fit: PCA) -> tuple[Array, Array, Array]:
    """Directions with orthonormal scores, their effects, and the residual lengths after 0, 1, ... of them.

    The scores are orthogonal only as far as the eigenvectors are accurate, which QR makes up for.
    """
    xp, axes = namespace(design.x), widen(fit.weights)
    r, effects, rest = by_householder(matmul(design.x, axes), design.y, design.rest)
    unit = xp.where((total := detach(design.outline.norms[design.outline.p :])) > 0, total, 1.0)
    squares = xp.concat([effects / unit, (rest / unit)[None, :]]) ** 2
    left = root(xp.flip(xp.cumulative_sum(xp.flip(squares, axis=0), axis=0), axis=0)) * unit
    return matmul(axes, invert_upper(r)), effects, left


@dataclass(frozen=True)
class Folds:
    """The designs of rows dealt in turn to `count` folds, or to a fold each if that is None."""

    count: int | None
    n: int
    designs: dict[int, Design]

    @classmethod
    def of(cls, batch: Batch, count: int | None) -> "Folds":
        xp, arrays = namespace(batch.x), {"x": batch.x, "y": batch.y, "weights": batch.weights}
        if batch.weights is not None and not bool(xp.all(batch.weights > 0)):
            batch.require_finite()
            rows = xp.nonzero(batch.weights > 0)[0]
            arrays = {name: xp.take(values, rows, axis=0) for name, values in arrays.items()}
        n = arrays["x"].shape[0]
        step = min(n, count or n)

        def design(first: int) -> Design:
            part = {name: a[first::step, ...] for name, a in arrays.items() if a is not None}
            return design_of(dataclasses.replace(batch, **part))

        try:
            return cls(count, n, {first: design(first) for first in range(step)})
        except ValueError:  # The message counts the rows of a fold.
            batch.require_finite()
            raise

    def __add__(self, other: "Folds") -> "Folds":
        designs = dict(self.designs)
        for first, design in other.designs.items():
            key = self.n + first if self.count is None else (self.n + first) % self.count
            designs[key] = designs[key] + design if key in designs else design
        return Folds(self.count, self.n + other.n, designs)


def _held_out_errors(held: Design, others: Design, standardize: bool, most: int) -> Array:
    """The squared errors on `held` of the fits to `others` with 1, ..., `most` components."""
    xp, p, others = namespace(held.x), held.outline.p, others.without_noise()
    gap = (held.outline.center - others.outline.center) + (held.outline.remainder - others.outline.remainder)
    gap = (gap * held.outline.total_weight**0.5)[None, :]
    x, y = xp.concat([held.x, gap[:, :p]]), xp.concat([held.y, gap[:, p:]])
    errors = [column_norms(y)[None, :] ** 2]
    if bool(xp.any(others.outline.norms[:p] > 0)):
        directions, effects, _ = _nested_fits(others, _components(others, standardize))
        scores = matmul(x, directions)
        each = (
            y[:, j : j + 1] - xp.cumulative_sum(scores * effects[:, j], axis=1) for j in range(y.shape[1])
        )
        errors.append(xp.stack([xp.sum(residuals * residuals, axis=0) for residuals in each], axis=1))
    table = xp.concat(errors) + held.rest**2
    return xp.take(table, from_host(np.minimum(np.arange(1, most + 1), table.shape[0] - 1), table), axis=0)


def _press(designs: list[Design], others: Design | None, standardize: bool, most: int) -> Array:
    """The sum of each fold's errors when the other `designs` and `others` are fitted, by halving."""
    if len(designs) == 1 and others is not None:
        return _held_out_errors(designs[0], others, standardize, most)
    halves = designs[: len(designs) // 2], designs[len(designs) // 2 :]
    return sum(
        _press(
            held,
            functools.reduce(operator.add, rest if others is None else [others, *rest]),
            standardize,
            most,
        )
        for held, rest in itertools.permutations(halves)
    )


def _fit(design: Design, request: Any, standardize: bool, folds: list[Design] | None) -> tuple[PCR, float]:
    """The fit, and an estimate of its relative error."""
    xp, outline, p = namespace(design.x), design.outline, design.outline.p
    fit = _components(design, standardize)
    directions, effects, rest = _nested_fits(design, fit)
    press = None
    if folds is None:
        values, std = (
            widen(detach(fit.eigenvalues))[: fit.rank],
            detach(fit.moments.spread() / widen(fit.scale)),
        )
        k = min(fit.rank, retain(request, values, std, fit.moments._map_arrays(detach), 0)[0])
    else:
        press = _press(folds, None, standardize, fit.rank)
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


def _cross_validated(x: Any, y: Any, weights: Any, standardize: bool, folds: Any) -> PCR:
    if isinstance(x, Moments | Design):
        raise TypeError("Cross-validation needs rows to hold out. Pass rows or batches, or a count or share.")
    count = None if isinstance(folds, str) and folds == "loo" else require_count(folds, "folds", 2)
    dealt = fold(x, functools.partial(Folds.of, count=count), operator.add, y, weights, paired=True)
    if dealt.n < 3 or dealt.n - -(-dealt.n // len(dealt.designs)) < 2:
        raise ValueError(f"x has {dealt.n} row(s), too few to leave 2 in every fit. Add rows or folds.")
    designs = [dealt.designs[key] for key in sorted(dealt.designs)]
    with quiet_overflow():
        return _fit(functools.reduce(operator.add, designs).without_noise(), "cv", standardize, designs)[0]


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
        return _cross_validated(x, y, weights, standardize, folds)
    try:
        check_request(n_components)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("'kaiser'", "'cv', 'kaiser'")) from None

    def compute(source: Source) -> PCR:
        tall = (
            isinstance(source, Batch) and source.x.shape[0] > source.x.shape[1] and not has_gradient(source)
        )
        if isinstance(source, Batch) and tall and (first := measured(source)):
            # Collinear columns need no second pass, unless their weakest components are wanted.
            fit, error = _fit(as_design(Scatter(*first)), n_components, standardize, None)
            if error <= TRUSTED[fit.outline.precision]:
                return fit
            return _fit(by_second_pass(source, first).without_noise(), n_components, standardize, None)[0]
        fit, error = _fit(as_design(source), n_components, standardize, None)
        warn_if_inaccurate(error, "the coefficients", source, fit.outline.precision)
        return fit

    return with_source(read(x, y, weights), compute)
