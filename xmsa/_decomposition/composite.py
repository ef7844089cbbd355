"""Ranking rows by a composite of their principal components."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._arrays.core import detach, device, from_host, namespace, to_host, widen
from .._arrays.indexing import inverse_permutation
from .._arrays.linalg import matmul
from .._arrays.types import A, Array, ArrayT
from .._errors import InputTypeError, warn
from .._input.batches import is_batched
from .._input.checks import as_matrix, require_finite
from .._input.frames import column_names, row_names
from .._input.host import through_numpy
from .._input.types import Data, Names
from .._messages import Code, Message
from .._moments.floats import eps_of
from .._moments.results import Moments
from .._options import require_count
from .._results.affine import affine
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime import thresholds
from .._runtime.memory import require_memory
from .._scaling.kinds import orient
from .components import PCA
from .fragility import fragile_components
from .n_components import Request, check_request
from .pca import Options, decompose


@dataclass(frozen=True, eq=False, repr=False)
class Composite(Result[ArrayT]):
    """The scores and ranks of n rows, from k principal components.

    Attributes
    ----------
    scores : array (n,)
        The weighted sums of the component scores.
    ranks : array of int (n,)
        1 is best. Scores that are equal up to rounding share the best rank among them, as in 1, 2, 2, 4.
    order : array of int (n,)
        The positions of the rows, best first. Tied rows keep their order.
    weights : array (k,)
        Each kept component's share of the total variance.
    pca : PCA
        The correlation PCA of the oriented columns.
    fragile : tuple of int
        The kept components, counted from 0, whose sign or direction is within sampling error of another.
    rank_intervals : array of int (n, 2) or None
        With `bootstrap`, the best and worst rank of each row in the central 95% of the resamples.
    sign_flips : array (k,) or None
        With `bootstrap`, the share of the resamples in which each component pointed the other way.
    rows : tuple or None
        The index of a pandas table. `ranking` has it best first.
    """

    scores: ArrayT
    ranks: ArrayT
    order: ArrayT
    weights: ArrayT
    pca: PCA[ArrayT]
    fragile: tuple[int, ...]
    rank_intervals: ArrayT | None
    sign_flips: ArrayT | None = field(repr=False)
    rows: Names | None

    @property
    def ranking(self) -> Names:
        """The rows best first: by name if they have names, else by position."""
        order = to_host(self.order).tolist()
        return tuple(order if self.rows is None else (self.rows[i] for i in order))

    def summary(self) -> Summary:
        """The ranking and the weights, as text that a notebook shows as tables."""
        order = to_host(self.order)
        weights = to_host(self.weights)
        ranking = {
            "Row": order if self.rows is None else self.ranking,
            "Rank": to_host(self.ranks)[order],
            "Score": to_host(self.scores)[order],
        }
        components = {
            "Component": [f"PC{j + 1}" for j in range(len(weights))],
            "Eigenvalue": self.pca.eigenvalues[: len(weights)],
            "Weight": weights,
        }
        if self.rank_intervals is not None:
            ranking["Best (2.5%)"], ranking["Worst (97.5%)"] = to_host(self.rank_intervals)[order].T
            components["Sign flips"] = self.sign_flips
        parts: list[str | Table] = [
            f"From {len(weights)} component(s), with {weights.sum():.2%} of the variance.",
            *([f"Note: {_fragile_message(self.fragile)}"] if self.fragile else []),
            Table("Ranking", ranking),
            Table("Components", components),
        ]
        return Summary(f"Composite scores of {len(order)} rows and {self.pca.scale.shape[0]} columns", parts)


def _fragile_message(fragile: tuple[int, ...]) -> Message:
    names = [f"PC{j + 1}" for j in fragile]
    return Message(
        "The sign of {components} is fragile: within sampling error, its entries sum to zero or its variance "
        "is tied. Another sample of rows could flip it and change the ranks. Keep fewer components, or pass "
        "{option} to see how far the ranks move.",
        components=", ".join(names if len(names) <= 10 else [*names[:10], "..."]),
        option=Code("bootstrap", 1000),
    )


def _scores(fit: PCA, x: Array) -> Array:
    """In the widest float, so that float32 does not tie rows that differ."""
    combined = matmul(widen(fit.weights), widen(fit.explained_ratio[: fit.n_components])[:, None])
    return affine(x, combined, subtract=fit.moments.center)[:, 0]


@through_numpy
def _rank(scores: Array) -> tuple[Array, Array]:
    """The competition ranks of `scores`, and the positions from best to worst."""
    xp = namespace(scores)
    n = scores.shape[0]
    order = xp.argsort(-scores, stable=False)
    ordered = xp.take(scores, order)
    rounding = 64 * eps_of(scores) * max(float(ordered[0]), -float(ordered[-1]))
    drops = ordered[:-1] - ordered[1:] > rounding
    places = inverse_permutation(order)
    if bool(xp.all(drops)):
        return places + 1, order
    tier = xp.cumulative_sum(xp.astype(drops, order.dtype), include_initial=True)
    ranks = xp.take(xp.searchsorted(tier, tier), places) + 1
    return ranks, xp.argsort(ranks * n + xp.arange(n, device=device(ranks)), stable=False)


def _bootstrap(fit: PCA, x: Array, resamples: int, seed: int) -> tuple[Array, Array]:
    """Fit again to rows drawn with replacement, and rank the original rows by each of those fits."""
    if not isinstance(x, np.ndarray) and x.shape[0] * x.shape[1] <= thresholds.HOST_BOOTSTRAP_CELLS:
        intervals, flips = _bootstrap(fit.to("numpy"), to_host(x), resamples, seed)
        return from_host(intervals, x), from_host(flips, x)
    xp = namespace(x)
    n = x.shape[0]
    what = Message("Keeping {count} rankings of {n} rows", count=resamples, n=n)
    require_memory(12 * n * resamples, x, what, Message("Lower {option}.", option=Code("bootstrap")))
    generator = np.random.default_rng(require_count(seed, "seed", 0))
    components = detach(fit.components)
    ranks = xp.empty((resamples, n), dtype=xp.int32, device=device(x))
    flips = xp.zeros_like(components[:, 0])
    for i in range(resamples):
        resample = xp.take(x, from_host(generator.integers(n, size=n), x), axis=0)
        again, _ = decompose(resample, Options(fit.n_components, standardize=True))
        ranks[i, :] = xp.astype(_rank(_scores(again, x))[0], xp.int32)
        flips += xp.astype(xp.sum(again.components * components, axis=1) < 0, flips.dtype)
    ranks = xp.sort(ranks, axis=0, stable=False)
    tail = resamples // 40
    return xp.astype(xp.stack([ranks[tail, :], ranks[-1 - tail, :]], axis=1), xp.int64), flips / resamples


def composite(
    x: Data[A], n_components: Request = 0.85, *, kinds: Any = None, bootstrap: int = 0, seed: int = 0
) -> Composite[A]:
    r"""Rank the rows of `x` by their principal components, each weighted by its share of the variance.

    The columns are oriented so that larger is better, and z-scored. The weights are not renormalised.

    Parameters
    ----------
    x : array or data frame (n, p)
        The things to rank in rows, and their indicators in columns.
    n_components : int, float, "kaiser", "parallel" or None
        As for `pca`.
    kinds : sequence or mapping, optional
        For each column, by position or name: ``"max"`` (the default), ``"min"``, the best value, or the best
        interval as a pair.
    bootstrap : int
        How many resamples of the rows to draw for `rank_intervals` and `sign_flips`. 1000 is usual.
    seed : int
        For the resamples, and for parallel analysis.

    Returns
    -------
    Composite

    Warns
    -----
    StatisticalWarning
        If the sign of a kept component is fragile, or a rule keeps a component that it did not choose.

    Notes
    -----
    With the eigenpairs $\lambda_j, v_j$ of the correlations, a row with the z-scores $z$ scores

    $$\sum_{j \le k} \frac{\lambda_j}{\sum_l \lambda_l} \, z^\top v_j.$$

    References
    ----------
    OECD and JRC (2008). *Handbook on Constructing Composite Indicators*. OECD Publishing.

    Examples
    --------
    >>> import xmsa
    >>> quality_and_price = [[7, 30], [9, 20], [4, 60], [6, 45]]
    >>> result = xmsa.composite(quality_and_price, kinds=["max", "min"])
    >>> result.ranks.tolist(), result.scores.round(2).tolist()
    ([2, 1, 4, 3], [0.52, 1.59, -1.69, -0.42])
    """
    if isinstance(x, Moments) or is_batched(x):
        raise InputTypeError(
            "x", "composite ranks rows, so it needs them all at once. Pass an array or a data frame."
        )
    resamples = require_count(bootstrap, "bootstrap", 0)
    check_request(n_components)
    columns = column_names(x)
    matrix = as_matrix(x, "x")
    if kinds is not None or columns is not None:
        require_finite(matrix, "x", columns=columns)
    options = Options(n_components, standardize=True, seed=seed)
    return _composite(orient(matrix, kinds, columns), options, resamples, columns, row_names(x))


@through_numpy
def _composite(
    matrix: Array, options: Options, resamples: int, columns: Names | None, rows: Names | None
) -> Composite:
    fit, spectrum = decompose(matrix, options)
    fit = replace(fit, moments=replace(fit.moments, columns=columns))
    scores = _scores(fit, matrix)
    ranks, order = _rank(detach(scores))
    if fragile := fragile_components(fit, spectrum, detach(matrix), order):
        message = _fragile_message(fragile)
        warn(message.template, **message.values)
    intervals, flips = _bootstrap(fit, detach(matrix), resamples, options.seed) if resamples else (None, None)
    scores = namespace(scores).astype(scores, matrix.dtype, copy=False)
    weights = fit.explained_ratio[: fit.n_components]
    return Composite(scores, ranks, order, weights, fit, fragile, intervals, flips, rows)
