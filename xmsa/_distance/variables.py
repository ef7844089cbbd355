"""Distances between columns: one less their similarity."""

from typing import Any

from .._arrays.core import detach, namespace, widen
from .._arrays.floats import bounded, zero_as_one
from .._arrays.indexing import positions, put_entries, take, where_true
from .._arrays.types import Array
from .._errors import InputError
from .._input.batches import is_batched
from .._input.checks import as_matrix
from .._input.missing import Missing, incomplete_rows, without_rows
from .._input.names import name_of
from .._messages import Code
from .._moments.results import Moments
from .._moments.tables import variable_moments
from .metrics import Metric
from .tables import cdist

#: What a tree of variables calls its metric, for each similarity and whether its sign is dropped.
VARIABLE_METRICS: dict[str, tuple[Metric, bool]] = {
    "1 - |correlation|": ("correlation", True),
    "1 - correlation": ("correlation", False),
    "1 - |cosine|": ("cosine", True),
    "1 - cosine": ("cosine", False),
}
_UNDEFINED = {
    "correlation": "Column {column!r} of {argument} is constant, so its correlation is undefined. Drop it.",
    "cosine": "Column {column!r} of {argument} is all zeros, so its cosine is undefined. Drop it.",
}
#: Below this, 1 - r has lost six digits.
_CLOSE = 2.0**-20


def _cosines(summary: Moments) -> tuple[Array, Array]:
    """The cosines between the columns, from the shares of each one's length in its spread and in its mean."""
    xp, spread = namespace(summary.center), summary.spread(0)
    length = xp.hypot(spread, summary.center)
    varying, level = spread / zero_as_one(length), summary.center / zero_as_one(length)
    return summary.wide_corr * (varying[:, None] * varying) + level[:, None] * level, length == 0


def _measure_close_columns(d: Array, r: Array, x: Any, similarity: Metric, pairwise: bool) -> None:
    """Replace the distances in `d` that are near 0 by those between the columns themselves."""
    xp, p = namespace(d), d.shape[0]
    close = where_true(xp.reshape(d < _CLOSE, (-1,)))
    close = close[close // p != close % p]
    if close.shape[0] == 0:
        return
    i, j = close // p, close % p
    chosen = xp.sort(xp.unique_values(i))
    table = detach(as_matrix(x, "x"))
    if pairwise and len(incomplete_rows(table)):  # No one set of rows serves every pair.
        return
    columns = widen(take(table, chosen, axis=1)).T
    columns = without_rows(columns.T, incomplete_rows(table)).T
    places = xp.searchsorted(chosen, i), xp.searchsorted(chosen, j)
    found = cdist(columns, columns, similarity)[places]
    if float(xp.min(r[i, j])) < 0:
        found = xp.minimum(found, cdist(columns, -columns, similarity)[places])
    put_entries(d, i, j, found)


def variable_distances(x: Any, metric: str, missing: Missing = "raise") -> tuple[Array, Moments]:
    """The distances between the columns of `x` in the widest float, and the summary that they come from."""
    similarity, absolute = VARIABLE_METRICS[metric]
    if missing == "pairwise" and similarity == "cosine":
        template = "{option} has no meaning for {metric}, which needs whole rows. Pass {remedy}."
        options = {"option": Code("missing", missing), "remedy": Code("missing", "drop")}
        raise InputError("missing", template, metric=Code("similarity", similarity), **options)
    summary = variable_moments(x, missing=missing)._map_arrays(detach)
    xp = namespace(summary.center)
    r, undefined = (summary.wide_corr, summary.constant) if similarity == "correlation" else _cosines(summary)
    if bool(xp.any(undefined)):
        column = name_of(int(where_true(undefined)[0]), summary.columns)
        raise InputError("x", _UNDEFINED[similarity], column=column)
    d = 1 - bounded(xp.abs(r) if absolute else r, -1.0, 1.0)
    put_entries(d, positions(d.shape[0], d), positions(d.shape[0], d), 0.0)
    d = xp.minimum(d, d.T)
    if not (isinstance(x, Moments) or is_batched(x)):
        _measure_close_columns(d, r, x, similarity, missing == "pairwise")
    return d, summary
