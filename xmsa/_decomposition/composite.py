"""Ranking rows by a composite of their principal components, or of their efficacy scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.core import detach, device, from_host, namespace, to_host, widen
from .._arrays.floats import zero_as_one
from .._arrays.indexing import take, where_true
from .._arrays.types import A, Array
from .._errors import InputError, InputTypeError, warn
from .._input.batches import Batch, is_batched
from .._input.checks import as_matrix
from .._input.frames import column_names, row_names
from .._input.host import through_numpy
from .._input.missing import Missing, incomplete_rows, kept_rows, with_gaps, without_rows
from .._input.types import Data
from .._messages import Code, Message
from .._moments.results import Moments
from .._options import require_count, require_option
from .._runtime import thresholds
from .._runtime.memory import require_memory
from .._scaling.kinds import ideals, merit, orient
from .._scaling.methods import scaler
from .components import PCA
from .fragility import fragile_components
from .indicator_weights import Weighting, indicator_weights
from .n_components import Request, check_request
from .pca import Options, decompose
from .ranking import (
    Composite,
    Method,
    component_scores,
    efficacy_scores,
    fragile_message,
    rank,
    weighted_sums,
)

_SHARE = 0.85


def composite(
    x: Data[A],
    n_components: Request = _SHARE,
    *,
    method: Method = "pca",
    kinds: Any = None,
    weights: Weighting | Sequence[float] | Mapping[Any, float] | Array | None = None,
    satisfactory: Any = None,
    unacceptable: Any = None,
    missing: Missing = "raise",
    bootstrap: int = 0,
    seed: int = 0,
) -> Composite[A]:
    r"""Rank the rows of `x` by a weighted sum of their principal components, or of their efficacy scores.

    Parameters
    ----------
    x : array or data frame (n, p)
        The things to rank in rows, and their indicators in columns.
    n_components : int, float, "kaiser", "parallel" or None
        As for `pca`.
    method : {"pca", "efficacy"}
        Weight the components of the oriented z-scores by their shares of the variance, which are not
        renormalised; or take a weighted mean of the `efficacy` scores.
    kinds : sequence or mapping, optional
        For each column, by position or name: ``"max"`` (the default), ``"min"``, the best value, or the best
        interval as a pair.
    weights : "equal", "entropy", sequence or mapping, optional
        For ``"efficacy"``, how much each column counts; by default, equally. They are scaled to sum to 1.
    satisfactory : float, sequence or mapping, optional
        As for `efficacy`.
    unacceptable : float, sequence or mapping, optional
        As for `efficacy`.
    missing : {"raise", "drop", "pairwise"}
        A NaN is an error; or its row gets no score; or the fit uses every value that is there, and a gap
        counts as the average of its oriented column.
    bootstrap : int
        For ``"pca"``, how many resamples of the rows to draw for `rank_intervals` and `sign_flips`.
        1000 is usual.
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
    With the eigenpairs $\lambda_j, v_j$ of the correlations, a row with the z-scores $z$ scores $z^\top w$,
    where the net weights are

    $$w = \sum_{j \le k} \frac{\lambda_j}{\sum_l \lambda_l} \, v_j.$$

    Entropy weights come from the efficacy scores $d_{ij}$, scaled by their range to $y_{ij}$ from 0 to 1:

    $$p_{ij} = \frac{y_{ij}}{\sum_i y_{ij}}, \qquad e_j = -\frac{\sum_i p_{ij} \ln p_{ij}}{\ln n}, \qquad
    w_j = \frac{1 - e_j}{\sum_l (1 - e_l)}.$$

    A constant column gets the weight 0.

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
    >>> result = xmsa.composite(quality_and_price, method="efficacy", kinds=["max", "min"], weights=[3, 1])
    >>> result.scores.round(2).tolist(), result.transform([[8, 40]]).round(2).tolist()
    ([85.5, 100.0, 60.0, 75.75], [89.0])
    """
    if isinstance(x, Moments) or is_batched(x):
        raise InputTypeError(
            "x", "composite ranks rows, so it needs them all at once. Pass an array or a data frame."
        )
    require_option(method, "method", Method)
    require_option(missing, "missing", Missing)
    resamples = require_count(bootstrap, "bootstrap", 0)
    check_request(n_components)
    bounds = {"satisfactory": satisfactory, "unacceptable": unacceptable}
    if method == "pca":
        unused = [name for name, value in {"weights": weights, **bounds}.items() if value is not None]
    else:
        changed = {"n_components": n_components != _SHARE, "bootstrap": resamples > 0}
        unused = [name for name in changed if changed[name]]
    if unused:
        raise InputError(
            unused[0],
            "{argument} has no meaning with {option}. Leave it out, or choose the other method.",
            option=Code("method", method),
        )

    batch = Batch(as_matrix(x, "x"), columns=column_names(x))
    ideal = from_host(ideals(kinds, batch.x.shape[1], batch.columns), batch.x)
    if method == "efficacy":
        weights = "equal" if weights is None else weights
        result = _by_efficacy(batch, ideal, missing, weights, kinds=kinds, **bounds)
    else:
        options = Options(n_components, standardize=True, seed=seed, missing=missing)
        result = _by_components(batch, orient(batch.x, kinds, batch.columns), ideal, options, resamples)
    return replace(result, rows=row_names(x))


def _average_values(x: Array, ideal: Array) -> Array:
    """For each column of `x`, a value with the mean `merit` of those that are present."""
    xp, present = namespace(x), ~namespace(x).isnan(x)
    merits = xp.where(present, merit(widen(xp.where(present, x, 0.0)), ideal), 0.0)
    mean = xp.sum(merits / zero_as_one(xp.sum(xp.astype(present, merits.dtype), axis=0)), axis=0)
    low, high = ideal[0, :], ideal[1, :]
    outside = xp.where(xp.isfinite(low), low + mean, high - mean)
    return xp.where(low == xp.inf, mean, xp.where(high == -xp.inf, -mean, outside))


def _scorable(x: Array, missing: Missing, fill: Any) -> tuple[Array, np.ndarray]:
    """The rows that get a score, with any gaps filled, and the positions of the others."""
    if missing != "pairwise":
        dropped = incomplete_rows(x if missing == "drop" else None)
        return without_rows(x, dropped), dropped
    xp = namespace(x)
    gaps = xp.isnan(x)
    dropped = to_host(where_true(xp.all(gaps, axis=1)))
    return without_rows(xp.where(gaps, xp.astype(fill, x.dtype), x), dropped), dropped


def _lined_up(result: Composite, dropped: np.ndarray) -> Composite:
    """`result`, which is for the rows that have a score, with a place for each row of the input."""
    if not len(dropped):
        return result
    kept = from_host(kept_rows(result.order.shape[0] + len(dropped), dropped), result.order)
    intervals = result.rank_intervals
    return replace(
        result,
        scores=with_gaps(result.scores, dropped),
        ranks=with_gaps(result.ranks, dropped, -1),
        order=take(kept, result.order),
        rank_intervals=None if intervals is None else with_gaps(intervals, dropped, -1),
        dropped=from_host(dropped, kept),
    )


@through_numpy
def _by_components(
    batch: Batch, oriented: Array, ideal: Array, options: Options, resamples: int
) -> Composite:
    missing = options.missing
    if resamples and missing == "pairwise" and len(incomplete_rows(oriented)):
        raise InputError(
            "bootstrap", "{argument} needs complete rows. Pass {option}.", option=Code("missing", "drop")
        )
    fit, spectrum = decompose(replace(batch, x=oriented), options)
    rows, dropped = _scorable(oriented, missing, fit.moments.center)
    scores = component_scores(fit, rows)
    ranks, order = rank(detach(scores))
    if fragile := fragile_components(fit, spectrum, detach(rows), order):
        message = fragile_message(fragile)
        warn(message.template, **message.values)
    intervals, flips = _bootstrap(fit, detach(rows), resamples, options.seed) if resamples else (None, None)
    result = Composite(
        scores=namespace(scores).astype(scores, rows.dtype, copy=False),
        ranks=ranks,
        order=order,
        weights=fit.explained_ratio[: fit.n_components],
        pca=fit,
        fragile=fragile,
        rank_intervals=intervals,
        sign_flips=flips,
        missing=missing,
        ideal=ideal,
        fill=_average_values(batch.x, ideal) if missing == "pairwise" else None,
    )
    return _lined_up(result, dropped)


def _by_efficacy(batch: Any, ideal: Array, missing: Missing, weights: Any, **options: Any) -> Composite:
    x, xp = batch.x, namespace(batch.x)
    fit = scaler(batch, "efficacy", missing=missing, **options)
    fill = _average_values(x, ideal) if missing == "pairwise" else None
    rows, dropped = _scorable(x, missing, fill)
    table = efficacy_scores(fit, rows)
    shares = indicator_weights(weights, table, without_rows(~xp.isnan(x), dropped), fit)
    scores = weighted_sums(table, shares)
    ranks, order = rank(detach(scores))
    result: Composite = Composite(
        scores=xp.astype(scores, x.dtype, copy=False),
        ranks=ranks,
        order=order,
        weights=xp.astype(shares, x.dtype, copy=False),
        scaler=fit,
        missing=missing,
        ideal=ideal,
        fill=fill,
    )
    return _lined_up(result, dropped)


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
        ranks[i, :] = xp.astype(rank(component_scores(again, x))[0], xp.int32)
        flips += xp.astype(xp.sum(again.components * components, axis=1) < 0, flips.dtype)
    ranks = xp.sort(ranks, axis=0, stable=False)
    tail = resamples // 40
    return xp.astype(xp.stack([ranks[tail, :], ranks[-1 - tail, :]], axis=1), xp.int64), flips / resamples
