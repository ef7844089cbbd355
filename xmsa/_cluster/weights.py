"""Rows that count as several, or as none."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.core import detach, from_host, is_array, namespace, to_host, widen
from .._arrays.floats import zero_as_one
from .._arrays.indexing import take
from .._arrays.linalg import matmul
from .._arrays.types import Array
from .._distance.spaces import Space, open_space
from .._errors import InputError
from .._input.checks import as_array, as_matrix, require_finite
from .._input.frames import as_frame
from .._input.missing import Missing, kept_rows
from .._moments.tables import column_moments

#: The parameter that each of these metrics estimates from the rows, unless it is given.
ESTIMATED = {"seuclidean": "V", "mahalanobis": "VI"}
# Searches hold the reciprocals of the weights, and their products, in float32.
_WIDEST_RATIO = 1e18


def checked_weights(weights: Any, missing: Missing) -> np.ndarray:
    """A float64 copy on the host. Where `missing` allows, NaN stays, and marks an incomplete row."""
    weights = to_host(as_array(weights, "weights")).astype(np.float64)
    if weights.ndim != 1:
        raise InputError("weights", f"weights must hold one number for each row, not {weights.shape}.")
    known = weights if missing == "raise" else np.where(np.isnan(weights), 0, weights)
    require_finite(known, "weights")
    if known.min() < 0:
        template = "{argument} is negative in row {row}. Give that row a weight of 0 or more."
        raise InputError("weights", template, row=int(np.argmax(known < 0)))
    if known.max() == 0:
        raise InputError("weights", "weights are all 0. Give at least one row a positive weight.")
    if (slight := (known > 0) & (known < known.max() / _WIDEST_RATIO)).any():
        template = "{argument} is below 1e-18 of the largest in row {row}. Set such weights to 0."
        raise InputError("weights", template, row=int(np.argmax(slight)))
    return weights


def incomplete(space: Space, weights: np.ndarray | None) -> np.ndarray | None:
    """The rows that `space` dropped for their gaps, not for a weight of 0; None if there are none."""
    dropped = space.dropped
    if dropped is not None and weights is not None:
        dropped = dropped[weights[dropped] != 0]
    return dropped if dropped is not None and len(dropped) else None


def rows_of(space: Space) -> np.ndarray:
    """The position in the input of each row of `space`."""
    return (
        np.arange(space.n)
        if space.dropped is None
        else kept_rows(space.n + len(space.dropped), space.dropped)
    )


def estimate(metric: str, x: Array, weights: np.ndarray | None) -> Array:
    """The variances of the rows `x`, which may have gaps; or their inverse covariance."""
    xp, x = namespace(x), widen(detach(x))
    counts = np.ones(x.shape[0]) if weights is None else weights
    if weights is not None and not weights.sum() > 1:
        template = "{argument} sum to 1 or less, which leaves no variance. Pass counts, or give {name}."
        raise InputError("weights", template, name=ESTIMATED[metric])
    spread = column_moments(x, weights=from_host(counts, x), missing="pairwise").spread()
    limit = float(xp.finfo(x.dtype).max) ** 0.45
    if bool(xp.any((spread > limit) | ((spread > 0) & (spread < 1 / limit)))):
        raise InputError("x", "x has a column whose variance is too large or small to keep. Rescale it.")
    if metric == "seuclidean":
        return xp.where(spread > 0, spread * spread, 1.0)
    shares = from_host(counts / counts.sum(), x, x.dtype)
    x = x - x[0, :]
    x = (x - matmul(shares[None, :], x)) * xp.sqrt(shares)[:, None]
    units = zero_as_one(xp.max(xp.abs(x), axis=0))
    whitening = xp.linalg.inv(xp.linalg.qr(x / units)[1]) / units[:, None]
    return matmul(whitening, whitening.T) * float(1 - 1 / counts.sum())


def _require_length(weights: np.ndarray, n: int) -> None:
    if len(weights) != n:
        template = "{argument} must hold one number for each of {n} rows, but has {given}."
        raise InputError("weights", template, n=n, given=len(weights))


def _without_weightless_values(x: Any, weights: np.ndarray) -> Any:
    """`x` with a row that counts in place of each that does not, so that their values do not matter."""
    counted = np.flatnonzero(weights > 0)
    source = counted[np.maximum(np.cumsum(weights > 0) - 1, 0)]
    if not is_array(x) and hasattr(frame := as_frame(x), "columns"):
        _require_length(weights, frame.shape[0])
        return frame[source.tolist(), :].to_native()
    x = as_matrix(x, "x")
    _require_length(weights, x.shape[0])
    return take(x, from_host(source, x))


def open_weighted_space(
    x: Any,
    metric: str,
    params: Mapping[str, Any],
    kept: Mapping[str, Any],
    missing: Missing | None,
    weights: np.ndarray | None,
) -> tuple[Space, Array, dict[str, Any]]:
    """`open_space` as for the repeated rows, and any parameter that was estimated from them.

    Rows of no weight are among those that the space has `dropped`.
    """
    if weights is None:
        return *open_space(x, metric, params, kept, missing), {}
    if metric != "precomputed" and not np.all(weights > 0):
        x = _without_weightless_values(x, weights)
    space, like = open_space(x, metric, params, kept, missing)
    rows = rows_of(space)
    n = space.n + (0 if space.dropped is None else len(space.dropped))
    _require_length(weights, n)
    counted = rows[weights[rows] > 0]
    if len(counted) == 0:
        raise InputError("weights", "weights are 0 in all the complete rows. Give one a positive weight.")
    estimated = {}
    if metric in ESTIMATED and {**kept, **params}.get(ESTIMATED[metric]) is None:
        table = take(like, from_host(counted, like))
        estimated = {ESTIMATED[metric]: estimate(metric, table, weights[counted])}
        space, _ = open_space(x, metric, {**params, **estimated}, kept, missing)
    if len(counted) == len(rows):
        return space, like, estimated
    space = space.take(from_host(rows.searchsorted(counted), space.like))
    return replace(space, dropped=np.setdiff1d(np.arange(n), counted)), like, estimated
