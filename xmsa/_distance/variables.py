"""Distances between columns: one less their similarity."""

from typing import Any

from .._backend import (
    Array,
    Names,
    as_matrix,
    detach,
    name_of,
    namespace,
    warn,
)
from .._backend.indexing import positions, put_entries, where_true
from .._moments import Moments, is_batched, moments

#: What a tree of variables calls its metric, for each similarity and whether its sign is dropped.
VARIABLE_METRICS = {
    "1 - |correlation|": ("correlation", True),
    "1 - correlation": ("correlation", False),
    "1 - |cosine|": ("cosine", True),
    "1 - cosine": ("cosine", False),
}


def _warn_of_correlations(x: Array) -> None:
    xp = namespace(x)
    if x.shape[0] == x.shape[1] > 2 and bool(xp.all(xp.abs(xp.linalg.diagonal(x) - 1) < 1e-5)):
        upper = xp.triu(x, k=1)
        if bool(xp.all(upper == 0)) or bool(xp.all(xp.abs(upper - xp.tril(x, k=-1).T) < 1e-5)):
            warn(
                "x looks like a correlation matrix, but it was taken as observations. If it is one, pass "
                "xmsa.Moments.from_matrix(x)."
            )


def _cosines(summary: Moments) -> tuple[Array, Array]:
    """The cosines between the columns, from the shares of each one's length in its spread and in its mean."""
    xp, spread = namespace(summary.center), summary.spread(0)
    length = xp.hypot(spread, summary.center)
    varying, level = (part / xp.where(length > 0, length, 1.0) for part in (spread, summary.center))
    return summary.wide_corr * (varying[:, None] * varying) + level[:, None] * level, length == 0


def variable_distances(x: Any, metric: str) -> tuple[Array, Names | None, Any]:
    """The distances between the columns of `x` in the widest float, their names, and the dtype of results."""
    similarity, absolute = VARIABLE_METRICS[metric]
    summary = moments(x)._map_arrays(detach)
    if not isinstance(x, Moments) and not is_batched(x) and summary.n == summary.center.shape[0]:
        _warn_of_correlations(detach(as_matrix(x, "x")))
    xp = namespace(summary.center)
    r, undefined = (summary.wide_corr, summary.constant) if similarity == "correlation" else _cosines(summary)
    if bool(xp.any(undefined)):
        column = name_of(int(where_true(undefined)[0]), summary.columns)
        cause = "constant" if similarity == "correlation" else "all zeros"
        raise ValueError(f"Column {column} of x is {cause}, so its {similarity} is undefined. Drop it.")
    d = 1 - xp.clip(xp.abs(r) if absolute else r, -1.0, 1.0)
    put_entries(d, positions(d.shape[0], d), positions(d.shape[0], d), 0.0)
    return xp.minimum(d, d.T), summary.columns, summary.dtype
