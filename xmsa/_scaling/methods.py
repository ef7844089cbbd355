"""Fitting the three scalings, each from a summary of the columns that can be added."""

import functools
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, cast

import numpy as np

from .._arrays.core import contiguous, detach, from_host, is_tensor, namespace, tracks_gradient, widen
from .._arrays.floats import precision_of, quiet_overflow, root
from .._arrays.types import A, Array
from .._errors import InputError, InputTypeError
from .._input.batches import Batch, is_batched, no_values
from .._input.checks import as_array, as_like, as_matrix, require_no_gradient
from .._input.dask import is_lazy
from .._input.frames import row_index
from .._input.host import through_numpy
from .._input.missing import Missing
from .._input.named import Labels, with_labels
from .._input.names import name_of, names_where
from .._input.stacks import is_stack, map_stack
from .._input.types import Data, Lazy, Rows
from .._moments.extremes import Extremes, column_extremes
from .._moments.floats import (
    EPS,
    ROUNDING,
    clearly_vary,
    diagonal,
    eps_of,
    indistinct,
    may_have_dead,
    unit_for,
)
from .._moments.results import ColumnMoments
from .._moments.tables import column_moments
from .._options import require_option
from .._runtime import thresholds
from .fitted import Method, Scaler, scale_rows
from .kinds import ideals, is_monotone, merit, per_column


def _noise(center: Array, deviation: Array, flat: Array, precision: str) -> Array | None:
    """How far from `center` the values of the `flat` columns may be; None if nowhere.

    `deviation` bounds what was measured of them, which is 0 except in a dead column.
    """
    xp = namespace(center)
    rounding = ROUNDING * EPS[precision] * xp.abs(detach(center))
    noise = xp.where(flat, 2 * xp.maximum(rounding, detach(deviation)), 0.0)
    return noise if bool(xp.any(noise > 0)) else None


def _require_correction(correction: Any) -> None:
    is_number = isinstance(correction, Real) and not isinstance(correction, bool)
    if not (is_number and 0 <= correction < math.inf):
        raise InputError(
            "correction", f"correction must be a number of at least 0, not {correction!r}. Use 1 or 0."
        )


def _fit_zscore(x: Any, missing: Missing, *, correction: float = 1, weights: Any = None) -> Scaler:
    _require_correction(correction)
    moments = column_moments(x, weights=weights, missing=missing)
    moments._require_mean()
    xp, constant = namespace(moments.center), moments.constant
    unit = unit_for(xp.where(constant, 1.0, moments.magnitude()), moments.dtype)
    squares = diagonal(moments._in_units(unit)[1])
    spread = xp.where(constant, 1.0, root(squares / moments._variance_divisor(float(correction))))
    noise = _noise(moments.center, moments._norms(), constant, moments.precision)
    center, remainder = moments.center, moments.remainder
    return Scaler(
        "zscore",
        center,
        constant,
        moments.columns,
        moments.precision,
        spread,
        unit,
        remainder,
        noise,
        missing=moments._missing_in_fit(missing),
        dropped=moments.dropped,
    )


def _extremes_of(x: Any, method: str, missing: Missing) -> Extremes:
    if isinstance(x, ColumnMoments):
        raise InputTypeError(
            "x", f"{method} needs each column's least and greatest value, which Moments lack. Pass the rows."
        )
    extremes = column_extremes(x, missing=missing)
    if missing == "pairwise" and (empty := names_where(extremes.low > extremes.high, extremes.columns)):
        raise no_values("x", empty[0])
    return extremes


def _between(
    method: Method, extremes: Extremes, start: Array, end: Array, flat: Array, **rest: Any
) -> Scaler:
    """The scaler that takes `start` to 0 and `end` to 1, and only shifts the `flat` columns."""
    xp, dtype = namespace(start), extremes.low.dtype
    unit = unit_for(xp.where(flat, 1.0, xp.maximum(xp.abs(start), xp.abs(end))), dtype)
    spread = xp.where(flat, 1.0, end - start if unit is None else end / unit - start / unit)
    precision = precision_of(extremes.low)
    noise = _noise(start, xp.abs(end - start), flat, precision)
    return Scaler(
        method,
        start,
        extremes.constant,
        extremes.columns,
        precision,
        spread,
        unit,
        noise=noise,
        dropped=extremes.dropped,
        **rest,
    )


def _fit_minmax(x: Any, missing: Missing, *, feature_range: Any = (0, 1)) -> Scaler:
    require_no_gradient(feature_range, "feature_range")
    try:
        low, high = (float(end) for end in feature_range if not isinstance(end, str))
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise InputError(
            "feature_range", f"feature_range must be a finite pair with low < high, not {feature_range!r}."
        )
    extremes = _extremes_of(x, "minmax", missing)
    # The span is rounded down if the greatest value would otherwise land beyond the range.
    number = np.dtype(precision_of(extremes.low)).type
    span = number(high) - number(low)
    span = np.nextafter(span, number(0)) if span + number(low) > number(high) else span
    start, end = widen(extremes.low), widen(extremes.high)
    return _between(
        "minmax", extremes, start, end, extremes.constant, low=low, span=float(span), missing=missing
    )


def _bound(value: Any, name: str, extremes: Extremes) -> Array:
    """One bound for each column, with NaN where it is left to the data."""
    like, p = widen(extremes.low), extremes.low.shape[0]
    if tracks_gradient(value) and tuple(value.shape) in ((), (p,)):
        return widen(as_like(value, name, like)) + namespace(like).zeros_like(like)
    entries = per_column(value, name, p, extremes.columns)
    for j, entry in enumerate(entries):
        if entry is not None and not (isinstance(entry, Real) and math.isfinite(entry)):
            raise InputError(
                name,
                "{argument} has {entry!r} for column {column!r}. "
                "Give a finite number, or None for the default.",
                entry=entry,
                column=name_of(j, extremes.columns),
            )
    return from_host([math.nan if entry is None else float(entry) for entry in entries], like)


def _fit_efficacy(
    x: Any, missing: Missing, *, kinds: Any = None, satisfactory: Any = None, unacceptable: Any = None
) -> Scaler:
    extremes = _extremes_of(x, "efficacy", missing)
    low, high = widen(extremes.low), widen(extremes.high)
    xp, columns = namespace(low), extremes.columns
    p = low.shape[0]
    ideal = ideals(kinds, p, columns)
    one_sided = is_monotone(ideal)
    falling, targeted = from_host(ideal[1] == -np.inf, low), from_host(~one_sided, low)
    best, worst = xp.where(falling, low, high), xp.where(falling, high, low)
    given = [_bound(satisfactory, "satisfactory", extremes), _bound(unacceptable, "unacceptable", extremes)]
    no_best, no_worst = map(xp.isnan, given)
    flat = extremes.constant & no_best & no_worst

    measured = None
    if not one_sided.all():
        # These columns are scaled by their merit: minus the distance from the best values.
        measured = from_host(np.where(one_sided, np.inf, ideal), low)
        merits = merit(xp.stack([low, high, *given]), measured)
        given = [merits[2, :], merits[3, :]]
        farthest = xp.minimum(merits[0, :], merits[1, :])
        eps = eps_of(extremes.low)
        all_best = indistinct(low, low + farthest, eps) & indistinct(high, high + farthest, eps)
        all_best = all_best | (extremes.constant & (-farthest <= high - low))
        best = xp.where(targeted, 0.0, best)
        # With no distance to go by, any scale that dwarfs rounding gives every row the full score.
        worst = xp.where(targeted, xp.where(all_best, -1 - xp.abs(low), farthest), worst)
        flat = flat & ~targeted
    best, worst = xp.where(no_best, best, given[0]), xp.where(no_worst, worst, given[1])

    # Two bounds decide the direction by themselves, unless a kind says otherwise.
    unstated = from_host(np.array([kind is None for kind in per_column(kinds, "kinds", p, columns)]), low)
    ordered = xp.where(falling, best < worst, best > worst)
    valid = flat | ordered | (unstated & ~no_best & ~no_worst & (best != worst))
    if not bool(xp.all(valid)):
        raise InputError(
            "satisfactory",
            "In column {column!r}, the satisfactory value is no better than the unacceptable one. "
            "Check its kind and both bounds, which default to its best and worst value.",
            column=name_of(int(xp.nonzero(~valid)[0][0]), columns),
        )
    return _between(
        "efficacy", extremes, worst, best, flat, ideal=measured, low=60.0, span=40.0, missing=missing
    )


_FITS: dict[str, Callable[..., Scaler]] = {
    "zscore": _fit_zscore,
    "minmax": _fit_minmax,
    "efficacy": _fit_efficacy,
}


def scaler(
    x: Rows[A] | ColumnMoments[A], method: Method = "zscore", *, missing: Missing = "raise", **params: Any
) -> Scaler[A]:
    """Fit a scaling of the columns of `x`, to apply to other rows or to undo. It reads `x` once.

    Parameters
    ----------
    x : array, data frame, iterable of batches or Dask collection
        Observations in rows. For "zscore", also `Moments`.
    method : {"zscore", "minmax", "efficacy"}
        The scaling.
    missing : {"raise", "drop", "pairwise"}
        A NaN is an error; or its row is left out of the fit, and comes out as NaN; or it stays a gap, and
        each column is scaled by the values that it has. The scaler treats new rows likewise.
    **params
        Those of the function of that name. "zscore" also takes `weights`, as `moments` does.

    Returns
    -------
    Scaler

    Notes
    -----
    Each method is $z = a + b (x - c) / s$, with the `low`, `span`, `center` and `scale` of the result.
    See `zscore`, `minmax` and `efficacy` for their values and references.

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.scaler([[1, 7], [3, 7], [5, 7]])
    >>> fit.transform([[7, 7]]).tolist(), fit.constant.tolist()
    ([[2.0, 0.0]], [False, True])
    """
    require_option(method, "method", _FITS)
    require_option(missing, "missing", Missing)
    known = _FITS[method].__kwdefaults__ or {}
    if unknown := params.keys() - known.keys():
        name = min(unknown)
        raise InputTypeError(name, f"{method} has no parameter {name!r}. It takes: {', '.join(known)}.")
    with quiet_overflow():
        return _FITS[method](x, missing, **params)


def _side_by_side(method: Method, params: dict[str, Any], x: Array) -> tuple[Array, Array]:
    """The scaled stack `x`, as one wide table, and which of its matrices get what they would get alone.

    Columns are scaled by themselves, except that one is dead beside the others of its own matrix.
    """
    xp, (count, n, p) = namespace(x), x.shape
    batch = Batch.of(xp.reshape(xp.permute_dims(x, (1, 0, 2)), (n, count * p)))
    if method == "efficacy":
        params = {name: per_column(value, name, p, None) * count for name, value in params.items()}
    summary = column_moments(batch) if method == "zscore" else column_extremes(batch)
    fit = _FITS[method](summary, "raise", **params)
    spreads = xp.reshape(summary._ranges() if isinstance(summary, Extremes) else summary._norms(), (count, p))
    certain = xp.all(xp.reshape(fit.constant, (count, p)) == (spreads == 0), axis=1) & ~may_have_dead(spreads)
    scaled = xp.reshape(fit._map(scale_rows, batch.x, summed=False)[0], (n, count, p))
    return contiguous(xp.permute_dims(scaled, (1, 0, 2))), certain


def _scaled(x: Any, method: Method, missing: Missing, **params: Any) -> Any:
    if is_stack(x):
        require_option(missing, "missing", Missing)
        each = functools.partial(_scaled, method=method, missing=missing, **params)
        route = through_numpy(functools.partial(_side_by_side, method, params))
        return map_stack(each, {"x": x}, tuple(x.shape[-2:]), route)
    if is_lazy(x):
        return scaler(x, method, missing=missing, **params).transform(x)
    if is_batched(x) or isinstance(x, ColumnMoments):
        raise InputTypeError(
            "x",
            f"{method} needs the rows of x in one table. For batches or Moments, "
            f"fit scaler(x, {method!r}) and call its transform on each batch. To scale matrices apart, "
            "stack them into one array.",
        )
    batch = Batch.of(x)
    with quiet_overflow():
        fit = _FITS[method](batch, missing, **params)
        if fit.dropped is not None or (missing == "pairwise" and batch.has_gradient):
            scaled = fit.transform(batch.x)
        else:
            scaled = fit._map(scale_rows, batch.x, summed=False)[0]
    return with_labels(scaled, Labels(row_index(x), batch.columns))


def _is_small_tensor(x: Any) -> bool:
    """Whether `x` is a tensor of floats that has some matrices, all of them small."""
    has_floats = is_tensor(x) and x.is_floating_point() and x.numel() > 0
    return has_floats and math.prod(x.shape[-2:]) <= thresholds.SMALL_TENSOR_ENTRIES


def _small_zscores(x: Array, correction: float) -> Array | None:
    """The z-scores of a small tensor, or a stack of them, in few steps; unless a column needs more care."""
    xp, n = namespace(x), x.shape[-2]
    shift = xp.mean(detach(x), axis=-2, keepdims=True)
    d = x - shift
    d -= xp.mean(d, axis=-2, keepdims=True)
    squares = xp.sum(d * d, axis=-2, keepdims=True)
    if n <= correction or not clearly_vary(shift, squares / n):
        return None
    return d * (squares / (n - correction)) ** -0.5


def zscore(x: Data[A] | Lazy, *, correction: float = 1, missing: Missing = "raise") -> A:
    r"""Centre each column and divide it by its standard deviation. A constant column becomes exactly 0.

    Parameters
    ----------
    x : array (..., n, p), or data frame or Dask collection (n, p)
        Observations in rows. Each matrix of a [stack](conventions.md#stacks-of-matrices) is scaled by itself.
    correction : float, default 1
        The variance divides by ``n - correction``.
    missing : {"raise", "drop", "pairwise"}
        A NaN is an error; or its row is left out of the fit, and comes out as NaN; or it stays a gap, and
        each column is scaled by the values that it has.

    Returns
    -------
    array (..., n, p)

    Notes
    -----
    With the `correction` $c$,

    $$z_{ij} = \frac{x_{ij} - \bar x_j}{s_j}, \qquad s_j^2 = \frac{\sum_i (x_{ij} - \bar x_j)^2}{n - c}.$$

    References
    ----------
    OECD (2008). *Handbook on Constructing Composite Indicators: Methodology and User Guide*.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.zscore([[1, 0.1], [3, 0.1], [5, 0.1]]).tolist()
    [[-1.0, 0.0], [0.0, 0.0], [1.0, 0.0]]
    """
    if _is_small_tensor(x) and missing == "raise" and (tracks_gradient(x) or is_stack(x)):
        _require_correction(correction)
        floats = as_array(x, "x") if is_stack(x) else as_matrix(x, "x")
        if (scores := _small_zscores(floats, correction)) is not None:
            return cast(A, scores)
    return _scaled(x, "zscore", missing, correction=correction)


def minmax(
    x: Data[A] | Lazy, *, feature_range: tuple[float, float] = (0, 1), missing: Missing = "raise"
) -> A:
    r"""Map each column's range onto `feature_range`. A constant column goes to the low end.

    Parameters
    ----------
    x : array (..., n, p), or data frame or Dask collection (n, p)
        Observations in rows. Each matrix of a [stack](conventions.md#stacks-of-matrices) is scaled by itself.
    feature_range : (float, float), default (0, 1)
        Where the least and the greatest value go.
    missing : {"raise", "drop", "pairwise"}
        A NaN is an error; or its row is left out of the fit, and comes out as NaN; or it stays a gap, and
        each column is scaled by the values that it has.

    Returns
    -------
    array (..., n, p)

    Notes
    -----
    For the `feature_range` $(a, b)$,

    $$z_{ij} = a + (b - a) \frac{x_{ij} - \min_k x_{kj}}{\max_k x_{kj} - \min_k x_{kj}}.$$

    References
    ----------
    OECD (2008). *Handbook on Constructing Composite Indicators: Methodology and User Guide*.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.minmax([[1, 7], [2, 7], [5, 7]]).tolist()
    [[0.0, 0.0], [0.25, 0.0], [1.0, 0.0]]
    """
    return _scaled(x, "minmax", missing, feature_range=feature_range)


def efficacy(
    x: Data[A] | Lazy,
    *,
    kinds: Any = None,
    satisfactory: Any = None,
    unacceptable: Any = None,
    missing: Missing = "raise",
) -> A:
    r"""The efficacy coefficient: a score from 60 at an unacceptable value to 100 at a satisfactory one.

    Parameters
    ----------
    x : array (..., n, p), or data frame or Dask collection (n, p)
        Observations in rows. Each matrix of a [stack](conventions.md#stacks-of-matrices) is scaled by itself.
    kinds : sequence or mapping, optional
        For each column "max" (larger is better, the default), "min", a number (best at that value) or a
        pair (best inside that interval). The last two score ``100 - 40 distance / largest distance``.
        A mapping is by column name or position, and a single kind serves all columns.
    satisfactory : float, sequence or mapping, optional
        The values that score 100, in each column's own units. None stands for the best value.
    unacceptable : float, sequence or mapping, optional
        Those that score 60. None stands for the worst value.
    missing : {"raise", "drop", "pairwise"}
        A NaN is an error; or its row is left out of the fit, and comes out as NaN; or it stays a gap, and
        each column is scaled by the values that it has.

    Returns
    -------
    array (..., n, p)

    Notes
    -----
    With the `satisfactory` value $s_j$ and the `unacceptable` one $u_j$,

    $$d_{ij} = 60 + 40 \frac{x_{ij} - u_j}{s_j - u_j}.$$

    It is a linear desirability function on a scale of marks, but is not clipped.

    References
    ----------
    Derringer, G. and Suich, R. (1980). Simultaneous optimization of several response variables.
    *Journal of Quality Technology* 12, 214-219.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.efficacy([[1, 1, 5], [2, 2, 7], [5, 5, 8]], kinds=["max", "min", 7]).tolist()
    [[60.0, 100.0, 60.0], [70.0, 90.0, 100.0], [100.0, 60.0, 80.0]]
    """
    return _scaled(x, "efficacy", missing, kinds=kinds, satisfactory=satisfactory, unacceptable=unacceptable)
