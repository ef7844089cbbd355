"""Ridge regression, its path, and generalised cross-validation."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import column_norms, invert_upper, matmul
from .._arrays.namespace import namespace, widen
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._decomposition.eigenpairs import graded_svd
from .._input.batches import Batch
from .._input.checks import as_array, require_same_place
from .._moments.floats import among_zeros, eps_of
from .._moments.products import long_product
from .._options import require_flag
from .._results.base import Result
from .._results.summary import Summary, Table, format_value
from .._runtime.memory import require_memory
from .arithmetic import largest, subset
from .design import Design
from .fitting import (
    Problem,
    Source,
    as_design,
    for_origin,
    read,
    solve,
    solve_design,
    spans_constant,
    warn_if_inaccurate,
    with_source,
)
from .model import LinearModel, if_known, per_response, rounded
from .outline import Outline
from .selection import best_penalty, corrected_gcv, gcv, require_observations, without_repeats
from .solvers.solve import Solution, column_noise
from .solvers.triangles import by_householder

_GRID = 100
#: With more than this many columns for each row, GCV needs its correction.
_CROWDED = 2 / 3


@dataclass(frozen=True, eq=False, repr=False)
class RidgePath(Result):
    """Ridge fits for a sequence of penalties. With m responses, all but `alphas` and `df` get an axis of m.

    Attributes
    ----------
    alphas, df : array (a,)
        The penalties, and the effective number of slopes at each.
    coef : array (a, p)
    intercept, rss, gcv : array (a,)
    corrected_gcv : array (a,) or None
        What made the choice in place of `gcv`, if there are more than two columns for every three rows.
    """

    alphas: Array
    coef: Array
    intercept: Array
    df: Array
    rss: Array
    gcv: Array
    corrected_gcv: Array = None

    def table(self) -> Table:
        sums = {"Residual SS": self.rss, "GCV": self.gcv, "Corrected GCV": self.corrected_gcv}
        totals = {k: to_host(a).reshape(a.shape[0], -1).sum(axis=1) for k, a in sums.items() if a is not None}
        return Table("Path", {"Alpha": self.alphas, "df": self.df, **totals})

    def summary(self) -> Summary:
        """The path as text, which a notebook shows as a table."""
        return Summary(f"Ridge path of {self.alphas.shape[0]} penalties", [self.table()])


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(LinearModel):
    """A ridge fit of p columns. With m responses, arrays other than `df` get one more axis of length m.

    Attributes
    ----------
    coef : array (p,)
        In the original units.
    intercept : 0-d array
    params : array (p + 1,)
        Intercept first, or shape (p,) without one.
    standardized_coef : array (p,)
        The coefficients for z-scored columns and responses.
    constant : array of bool (p,)
        The constant and dead columns.
    alpha : float
        The penalty that was given, or that was chosen.
    df : 0-d array
        The effective number of slopes: the trace of the hat matrix, without the intercept.
    rss, r2, gcv : 0-d array
    path : RidgePath or None
        All candidates, if there were several.
    n : int
    columns, responses : tuple or None
        The names of the columns of data frames.
    """

    alpha: float
    trace: Array
    path: RidgePath | None

    _shown: ClassVar[tuple[str, ...]] = ("alpha",)

    @property
    def df(self) -> Array:
        return rounded(self.trace, self.outline)[0]

    @property
    def gcv(self) -> Array:
        return per_response(gcv(self.rest, self.trace + int(self.has_intercept), self.outline), self.outline)

    def _choice(self) -> str:
        if self.path is None:
            return ""
        alphas, rule = (
            to_host(self.path.alphas),
            "GCV" if self.path.corrected_gcv is None else "corrected GCV",
        )
        ends = {alphas.min(): " (the smallest tried)", alphas.max(): " (the largest tried)"}
        return f", the best of {len(alphas)} by {rule}{ends.get(alphas.dtype.type(self.alpha), '')}"

    def summary(self) -> Summary:
        """The coefficients and the fit, as text that a notebook shows as tables."""
        df = format_value(float(detach(self.df)))
        line = f"Alpha: {self.alpha:.6g}{self._choice()}. Effective slopes: {df}."
        return Summary(f"Ridge regression on {self._size()}", [line, *self._coefficient_tables()])


def _trace(solution: Solution) -> Array:
    one = namespace(solution.rest).ones_like(solution.rest[:1])
    return one * (solution.rank if solution.df is None else solution.df)


def _at(problem: Problem, alpha: Any) -> Problem:
    """`problem` with the penalty `alpha`, where 0 means least squares."""
    return dataclasses.replace(problem, alpha=alpha if tracks_gradient(alpha) or alpha > 0 else None)


class _Axes(NamedTuple):
    """A thin SVD: `effects` is y in the left vectors, and `expand` multiplies by the right ones."""

    values: Array
    effects: Array
    rest: Array
    expand: Callable[[Array], Array]


def _principal_axes(x: Array, y: Array, rest: Array, noise: Array) -> _Axes:
    """The SVD of `x`, without the directions that are only `noise`."""
    xp, (rows, p) = namespace(x), x.shape
    if rows > p:
        return _principal_axes(*by_householder(x, y, rest), noise)
    if rows == 0:
        return _Axes(column_norms(x.T), y, rest, functools.partial(matmul, x.T))
    gram = long_product(x, x.T)
    if 1e-100 < largest(gram) < 1e100:
        squares, left = xp.linalg.eigh(gram)
        floor = largest(noise) * (1 + math.sqrt(p / rows))
        if float(squares[0]) > max(eps_of(x) ** 0.25 * float(squares[-1]), floor * floor):
            values = xp.sqrt(squares)
            return _Axes(values, matmul(left.T, y), rest, lambda z: matmul(matmul(left / values, z).T, x).T)
    values, right = graded_svd(x)
    right = subset(right, np.flatnonzero(to_host(values > column_norms(noise[:, None] * right))), axis=1)
    # Householder clears the short columns of what rounding has left in them of the long ones.
    r, effects, rest = by_householder(matmul(x, right), y, rest)
    values = xp.linalg.diagonal(r)
    right = matmul(right, invert_upper(r) * values)
    return _Axes(
        xp.abs(values),
        xp.where(values[:, None] < 0, -effects, effects),
        rest,
        functools.partial(matmul, right),
    )


def _grid(values: Array) -> np.ndarray:
    """Penalties from one that changes next to nothing to one that leaves next to nothing."""
    if values.shape[0] == 0:
        return np.ones(1)
    logs = 2 * np.log10(to_host(values).astype(np.float64))
    return np.logspace(max(logs.min() - 6, -300), min(logs.max() + 3, 300), _GRID)


def _decomposed_path(
    design: Design, problem: Problem, alphas: Array
) -> tuple[Array, Array, Array, Array, Outline]:
    """The penalties, coefficients (a, p, m), degrees of freedom and residual lengths, from one SVD.

    Last comes the outline `without_repeats`.
    """
    design = design if problem.intercept else design.uncentred()
    xp, x, scale = namespace(design.x), design.x, problem.scale(design.outline)
    lengths = column_norms(x)
    noise = column_noise(design, lengths, stored=alphas is None or float(xp.min(alphas)) == 0)
    if scale is not None:
        x, noise = x / scale, noise / scale
    live = np.flatnonzero(to_host(lengths))
    values, effects, rest, expand = _principal_axes(
        subset(x, live, 1), design.y, design.rest, subset(noise, live)
    )
    alphas = from_host(_grid(values), x, x.dtype) if alphas is None else alphas
    count, p, (rank, m) = alphas.shape[0], design.outline.p, effects.shape
    require_memory(24 * count * p * m, x, f"A path of {count} penalties", "Pass fewer.")
    gain = 1 / (values[:, None] + alphas / values[:, None])
    shrunk = xp.reshape(gain[:, :, None] * effects[:, None, :], (rank, count * m))
    coef = xp.permute_dims(xp.reshape(among_zeros(expand(shrunk), live, p), (p, count, m)), (1, 0, 2))
    left_over = xp.reshape(shrunk, (rank, count, m)) * (alphas / values[:, None])[:, :, None]
    left_over = xp.reshape(column_norms(xp.reshape(left_over, (rank, count * m))), (count, m))
    coef = coef if scale is None else coef / scale[:, None]
    distinct = without_repeats(design.outline, rank, rest, problem.intercept)
    return alphas, coef, xp.sum(gain * values[:, None], axis=0), xp.hypot(rest, left_over), distinct


def _path(design: Design, problem: Problem, alphas: Array) -> tuple[RidgePath, Any]:
    """The path, and the penalty on it with the least GCV."""
    xp, outline, p = namespace(design.x), design.outline, design.outline.p
    require_observations(outline, "one alpha")
    differentiable = tracks_gradient(design.x, design.y, alphas)
    tried, coef, df, rest, distinct = _decomposed_path(design._map_arrays(detach), problem, detach(alphas))
    alphas = tried if alphas is None else alphas
    if differentiable:  # An SVD has no finite gradient at repeated singular values.
        fits = [solve_design(design, _at(problem, alphas[i])) for i in range(alphas.shape[0])]
        coef, rest = xp.stack([fit.coef for fit in fits]), xp.stack([fit.rest for fit in fits])
        df = xp.concat([_trace(fit) for fit in fits])
    level = (outline.center[p:] - matmul(outline.center[:p], coef)) * float(problem.intercept)
    parameters = df[:, None] + int(problem.intercept)
    scores = [gcv(rest, parameters, outline)]
    if p > _CROWDED * (distinct.count or 0):
        scores.append(corrected_gcv(rest, parameters, distinct))
    best = alphas[best_penalty(alphas, scores[-1])]
    coef, level, *errors = (
        per_response(a, outline) for a in (coef, if_known(level, outline), rest * rest, *scores)
    )
    return RidgePath(rounded(alphas, outline), coef, level, rounded(df, outline), *errors), best


def _checked_alpha(alpha: Any) -> Array:
    """The penalties as a 0-d or 1-d array, on the host unless they carry a gradient; None for ``"gcv"``."""
    choices = "a number of zero or more, a sequence of such numbers, or 'gcv'"
    if isinstance(alpha, str) and alpha == "gcv":
        return None
    if alpha is None or isinstance(alpha, str | bool):
        raise ValueError(f"alpha must be {choices}, not {alpha!r}.")
    alphas = widen(as_array(alpha, "alpha"))
    values = to_host(alphas)
    if values.ndim > 1 or not np.all((values >= 0) & np.isfinite(values)):
        raise ValueError(f"alpha must be {choices}, not {alpha!r:.60}.")
    return alphas if tracks_gradient(alphas) else values


def ridge(
    x: Any,
    y: Any = None,
    alpha: Any = 1.0,
    *,
    intercept: bool = True,
    weights: Any = None,
    standardize: bool = False,
) -> Ridge:
    """Minimise ``sum(weights * residuals**2) + alpha * sum(coef**2)``, as scikit-learn's Ridge does.

    Parameters
    ----------
    x, y, intercept, weights
        As for `ols`. The intercept is not penalised.
    alpha : float, sequence of float or "gcv"
        The penalty. Of several, the best by generalised cross-validation is taken, and `path` has them all,
        from one decomposition. ``"gcv"`` tries 100 that span the squared singular values of `x`. With more
        than two columns for every three rows, the score is corrected so as not to favour interpolation. A
        warning says if the best is the largest tried, or the smallest and not 0.
    standardize : bool
        Penalise the coefficients of columns scaled to unit variance. The divisor is n, so that `alpha` is
        the ``lambda`` of R's ``MASS::lm.ridge``. `coef` is still in the original units.

    Returns
    -------
    Ridge

    Examples
    --------
    >>> import xmsa
    >>> x, y = [[1, 1], [2, 2], [3, 3], [4, 4]], [2, 4, 7, 8]
    >>> xmsa.ridge(x, y, 0.5).coef.round(4).tolist()
    [1.0, 1.0]
    >>> xmsa.ridge(x, y, [0.01, 0.1, 1, 10]).alpha
    0.1
    """
    alphas = _checked_alpha(alpha)
    problem = Problem(
        require_flag(intercept, "intercept"), standardize=require_flag(standardize, "standardize")
    )

    def compute(source: Source) -> Ridge:
        source, path = source if problem.intercept else for_origin(source), None
        if alphas is not None and alphas.ndim == 0:
            best = alphas if tracks_gradient(alphas) else float(alphas)
            found = solve(source, _at(problem, best))
        else:
            design = as_design(source)
            placed = from_host(alphas, design.x, design.x.dtype) if isinstance(alphas, np.ndarray) else alphas
            path, best = _path(design, problem, placed)
            found = solve_design(design, _at(problem, best), source if isinstance(source, Batch) else None)
            warn_if_inaccurate(found.error, "the coefficients", source, design.outline.precision)
        outline = found.outline
        if not problem.intercept:
            outline = dataclasses.replace(outline, spans_constant=spans_constant(source, outline))
        model = outline, found.coef, found.intercept, found.rest, problem.intercept
        return Ridge(*model, float(detach(best)), _trace(found), path)

    source = read(x, y, weights)
    if not tracks_gradient(alphas):
        return with_source(source, compute)
    require_same_place(alphas, "alpha", source.x if isinstance(source, Batch) else source.outline.center, "x")
    with quiet_overflow():
        return compute(source)
