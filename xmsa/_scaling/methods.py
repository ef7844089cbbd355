"""Fitting the three scalings, each from a summary of the columns that can be added."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.autograd import detach, root, tracks_gradient
from .._arrays.floats import precision_of, quiet_overflow
from .._arrays.namespace import namespace, widen
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._input.batches import Batch, is_batched
from .._input.checks import as_like, require_no_gradient
from .._input.dask import is_lazy
from .._input.names import name_of
from .._moments.extremes import Extremes, column_extremes
from .._moments.floats import EPS, ROUNDING, diagonal, eps_of, indistinct, unit_for
from .._moments.results import ColumnMoments
from .._moments.tables import column_moments
from .._options import require_option
from .fitted import Scaler
from .kinds import ideals, merit, per_column


def _noise(center: Array, deviation: Array, flat: Array, precision: str) -> Array:
    """How far from `center` the values of the `flat` columns may be; None if nowhere.

    `deviation` bounds what was measured of them, which is 0 except in a dead column.
    """
    xp = namespace(center)
    rounding = ROUNDING * EPS[precision] * xp.abs(detach(center))
    noise = xp.where(flat, 2 * xp.maximum(rounding, detach(deviation)), 0.0)
    return noise if bool(xp.any(noise > 0)) else None


def _fit_zscore(x: Any, *, correction: float = 1, weights: Any = None) -> Scaler:
    if isinstance(correction, bool) or not (
        isinstance(correction, Real) and 0 <= float(correction) < math.inf
    ):
        raise ValueError(f"correction must be a number of at least 0, not {correction!r}. Use 1 or 0.")
    moments = column_moments(x, weights=weights)
    moments._require_mean()
    xp, constant = namespace(moments.center), moments.constant
    unit = unit_for(xp.where(constant, 1.0, moments.magnitude()), moments.dtype)
    squares = diagonal(moments._in_units(unit)[1])
    spread = xp.where(constant, 1.0, root(squares / moments.divisor(float(correction))))
    noise = _noise(moments.center, moments._norms(), constant, moments.precision)
    return Scaler(
        "zscore",
        moments.center,
        constant,
        moments.columns,
        moments.precision,
        spread,
        unit,
        moments.remainder,
        noise,
    )


def _extremes_of(x: Any, method: str) -> Extremes:
    if isinstance(x, ColumnMoments):
        raise TypeError(
            f"{method} needs each column's least and greatest value, which Moments lack. Pass the rows."
        )
    return column_extremes(x)


def _between(method: str, extremes: Extremes, start: Array, end: Array, flat: Array, **rest: Any) -> Scaler:
    """The scaler that takes `start` to 0 and `end` to 1, and only shifts the `flat` columns."""
    xp, dtype = namespace(start), extremes.low.dtype
    unit = unit_for(xp.where(flat, 1.0, xp.maximum(xp.abs(start), xp.abs(end))), dtype)
    spread = xp.where(flat, 1.0, end - start if unit is None else end / unit - start / unit)
    precision = precision_of(extremes.low)
    noise = _noise(start, xp.abs(end - start), flat, precision)
    return Scaler(
        method, start, extremes.constant, extremes.columns, precision, spread, unit, noise=noise, **rest
    )


def _fit_minmax(x: Any, *, feature_range: Any = (0, 1)) -> Scaler:
    require_no_gradient(feature_range, "feature_range")
    try:
        low, high = (float(end) for end in feature_range if not isinstance(end, str))
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise ValueError(f"feature_range must be a finite pair with low < high, not {feature_range!r}.")
    extremes = _extremes_of(x, "minmax")
    # The span is rounded down if the greatest value would otherwise land beyond the range.
    number = np.dtype(precision_of(extremes.low)).type
    span = number(high) - number(low)
    span = np.nextafter(span, number(0)) if span + number(low) > number(high) else span
    start, end = widen(extremes.low), widen(extremes.high)
    return _between("minmax", extremes, start, end, extremes.constant, low=low, span=float(span))


def _bound(value: Any, name: str, extremes: Extremes) -> Array:
    """One bound for each column, with NaN where it is left to the data."""
    like, p = widen(extremes.low), extremes.low.shape[0]
    if tracks_gradient(value) and tuple(value.shape) in ((), (p,)):
        return widen(as_like(value, name, like)) + namespace(like).zeros_like(like)
    entries = per_column(value, name, p, extremes.columns)
    for j, entry in enumerate(entries):
        if entry is not None and not (isinstance(entry, Real) and math.isfinite(entry)):
            raise ValueError(
                f"{name} has {entry!r} for column {name_of(j, extremes.columns)!r}. "
                "Give a finite number, or None for the default."
            )
    return from_host([math.nan if entry is None else float(entry) for entry in entries], like)


def _fit_efficacy(x: Any, *, kinds: Any = None, satisfactory: Any = None, unacceptable: Any = None) -> Scaler:
    extremes = _extremes_of(x, "efficacy")
    low, high, columns = widen(extremes.low), widen(extremes.high), extremes.columns
    xp, p = namespace(low), low.shape[0]
    ideal = ideals(kinds, p, columns)
    one_sided = np.isinf(ideal[0]) & (ideal[0] == ideal[1])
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
        column = name_of(int(xp.nonzero(~valid)[0][0]), columns)
        raise ValueError(
            f"In column {column}, the satisfactory value is no better than the unacceptable one. "
            "Check its kind and both bounds, which default to its best and worst value."
        )
    return _between("efficacy", extremes, worst, best, flat, ideal=measured, low=60.0, span=40.0)


_FITS: dict[str, Callable[..., Scaler]] = {
    "zscore": _fit_zscore,
    "minmax": _fit_minmax,
    "efficacy": _fit_efficacy,
}


def scaler(x: Any, method: str = "zscore", **params: Any) -> Scaler:
    """Fit a scaling of the columns of `x`, to apply to other rows or to undo. It reads `x` once.

    Parameters
    ----------
    x : array, data frame, iterable of batches or Dask collection
        Observations in rows. For "zscore", also `Moments`.
    method : {"zscore", "minmax", "efficacy"}
    **params
        Those of the function of that name. "zscore" also takes `weights`, as `moments` does.

    Returns
    -------
    Scaler

    Examples
    --------
    >>> import xmsa
    >>> fit = xmsa.scaler([[1, 7], [3, 7], [5, 7]])
    >>> fit.transform([[7, 7]]).tolist(), fit.constant.tolist()
    ([[2.0, 0.0]], [False, True])
    """
    require_option(method, "method", _FITS)
    known = _FITS[method].__kwdefaults__ or {}
    if unknown := params.keys() - known.keys():
        raise TypeError(f"{method} has no parameter {min(unknown)!r}. It takes: {', '.join(known)}.")
    with quiet_overflow():
        return _FITS[method](x, **params)


def _scaled(x: Any, method: str, **params: Any) -> Array:
    if is_lazy(x):
        return scaler(x, method, **params).transform(x)
    if is_batched(x) or isinstance(x, ColumnMoments):
        raise TypeError(
            f"{method} needs the rows of x in one table. For batches or Moments, "
            f"fit scaler(x, {method!r}) and call its transform on each batch."
        )
    batch = Batch.of(x)
    fit = scaler(batch, method, **params)
    with quiet_overflow():
        return fit._forward(batch.x, checksum=False)[0]


def zscore(x: Any, *, correction: float = 1) -> Array:
    """Centre each column and divide it by its standard deviation. A constant column becomes exactly 0.

    Parameters
    ----------
    x : array, data frame or Dask collection (n, p)
        Observations in rows.
    correction : float, default 1
        The variance divides by ``n - correction``.

    Returns
    -------
    array (n, p)

    Examples
    --------
    >>> import xmsa
    >>> xmsa.zscore([[1, 0.1], [3, 0.1], [5, 0.1]]).tolist()
    [[-1.0, 0.0], [0.0, 0.0], [1.0, 0.0]]
    """
    return _scaled(x, "zscore", correction=correction)


def minmax(x: Any, *, feature_range: tuple[float, float] = (0, 1)) -> Array:
    """Map each column's range onto `feature_range`. A constant column goes to the low end.

    Parameters
    ----------
    x : array, data frame or Dask collection (n, p)
        Observations in rows.
    feature_range : (float, float), default (0, 1)
        Where the least and the greatest value go.

    Returns
    -------
    array (n, p)

    Examples
    --------
    >>> import xmsa
    >>> xmsa.minmax([[1, 7], [2, 7], [5, 7]]).tolist()
    [[0.0, 0.0], [0.25, 0.0], [1.0, 0.0]]
    """
    return _scaled(x, "minmax", feature_range=feature_range)


def efficacy(x: Any, *, kinds: Any = None, satisfactory: Any = None, unacceptable: Any = None) -> Array:
    """The efficacy coefficient ``60 + 40 (x - unacceptable) / (satisfactory - unacceptable)``, not clipped.

    Parameters
    ----------
    x : array, data frame or Dask collection (n, p)
        Observations in rows.
    kinds : sequence or mapping, optional
        For each column "max" (larger is better, the default), "min", a number (best at that value) or a
        pair (best inside that interval). The last two score ``100 - 40 distance / largest distance``.
        A mapping is by column name or position, and a single kind serves all columns.
    satisfactory, unacceptable : float, sequence or mapping, optional
        The values that score 100 and 60, in each column's own units. None stands for the best and the
        worst value.

    Returns
    -------
    array (n, p)

    Examples
    --------
    >>> import xmsa
    >>> xmsa.efficacy([[1, 1, 5], [2, 2, 7], [5, 5, 8]], kinds=["max", "min", 7]).tolist()
    [[60.0, 100.0, 60.0], [70.0, 90.0, 100.0], [100.0, 60.0, 80.0]]
    """
    return _scaled(x, "efficacy", kinds=kinds, satisfactory=satisfactory, unacceptable=unacceptable)
