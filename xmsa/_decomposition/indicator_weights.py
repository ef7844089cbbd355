"""How much each indicator counts in a mean of efficacy scores."""

import math
from numbers import Real
from typing import Any, Literal

import numpy as np

from .._arrays.core import detach, from_host, namespace, tracks_gradient, widen
from .._arrays.floats import bounded, zero_as_one
from .._arrays.types import Array
from .._errors import InputError
from .._input.checks import as_like
from .._input.names import name_of
from .._input.types import Names
from .._moments.floats import EPS, indistinct
from .._options import require_option
from .._scaling.fitted import Scaler
from .._scaling.kinds import per_column

Weighting = Literal["equal", "entropy"]


def _given(weights: Any, like: Array, columns: Names | None) -> Array:
    entries = per_column(detach(weights), "weights", like.shape[0], columns)
    for j, entry in enumerate(entries):
        if not (isinstance(entry, Real) and 0 <= float(entry) < math.inf):
            raise InputError(
                "weights",
                "{argument} has {entry!r} for column {column!r}. Give each column a weight of zero or more.",
                entry=entry,
                column=name_of(j, columns),
            )
    if not any(entries):
        raise InputError("weights", "{argument} are all zero. Give at least one column a positive weight.")
    if tracks_gradient(weights):
        return widen(as_like(weights, "weights", like)) + namespace(like).zeros_like(like)
    return from_host(np.array(entries, float) / float(max(entries)), like)


def _divergences(scores: Array, present: Array, scaler: Scaler) -> Array:
    """One less the relative entropy of each column of `scores`, as shares of their excess over its least."""
    xp = namespace(scores)
    low = xp.min(xp.where(present, scores, math.inf), axis=0)
    high = xp.max(xp.where(present, scores, -math.inf), axis=0)
    flat = scaler.constant | indistinct(low, high, EPS[scaler.precision])
    if bool(xp.all(flat)):
        raise InputError(
            "x",
            "Every column of {argument} is constant, so none has an entropy weight. Pass columns that vary.",
        )
    excess = xp.where(present, scores - low, 0.0)
    shares = excess / zero_as_one(xp.sum(excess, axis=0))
    counts = xp.sum(xp.astype(present, scores.dtype), axis=0)
    entropy = -xp.sum(shares * xp.log(zero_as_one(shares)), axis=0) / xp.log(bounded(counts, 2.0, math.inf))
    return xp.where(flat, 0.0, 1 - entropy)


def indicator_weights(weights: Any, scores: Array, present: Array, scaler: Scaler) -> Array:
    """The `weights` that were asked for, summing to 1. Only the `present` among the `scores` count."""
    xp = namespace(scores)
    if isinstance(weights, str):
        require_option(weights, "weights", Weighting)
        sizes = _divergences(scores, present, scaler) if weights == "entropy" else xp.ones_like(scores[0, :])
    else:
        sizes = _given(weights, scaler.center, scaler.columns)
    return sizes / xp.sum(sizes)
