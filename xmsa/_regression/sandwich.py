"""Covariances that allow errors of unequal variance, in clusters, or correlated along the rows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen
from .._arrays.floats import root
from .._arrays.indexing import filled, reduce_into, spans, take
from .._arrays.linalg import matmul, squared_norms
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.batches import Batch
from .._input.formulas.columns import label_codes
from .._input.names import require_same_rows
from .._messages import Code
from .._options import require_count, require_option
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .._runtime.tiles import row_tiles
from .diagnostics import basis, each_tile, fitted_rows, leverages, precisions_of
from .tables import picked

if TYPE_CHECKING:
    from .inference import Regression

Robust = Literal["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
#: The kinds by their names in lower case.
KINDS: dict[str, Any] = {kind.lower(): kind for kind in get_args(Robust)}


def checked_kind(kind: Any, groups: Any, lags: Any) -> Robust:
    name = KINDS.get(kind.lower(), kind) if isinstance(kind, str) else kind
    require_option(name, "kind", Robust)
    for option, value, owner in (("groups", groups, "cluster"), ("lags", lags, "HAC")):
        if (value is None) == (name == owner):
            raise InputTypeError(option, f"kind={owner!r} and {option} go together. Pass both or neither.")
    return name


def _crossed(scores: Iterable[Array]) -> Array:
    """The cross-products of each response's scores."""
    products = [matmul(score.T, score) for score in scores]
    return namespace(products[0]).stack(products)


def _heteroskedastic(fit: "Regression", batch: Batch, residuals: Array, kind: Robust) -> Array:
    xp, precisions = namespace(residuals), precisions_of(fit, batch)

    def tile(rows: slice) -> Array:
        q, scaled = basis(fit, batch.x[rows, :]), residuals[rows, :]
        if kind in ("HC2", "HC3"):
            weights = None if precisions is None else precisions[rows, :]
            room = 1 - leverages(fit, squared_norms(q)[:, None], weights)
            if batch.weights is not None:
                room = xp.where(batch.weights[rows, None] > 0, room, 1.0)
            if float(xp.min(detach(room))) == 0:
                template = (
                    "Row {row} has leverage 1, so {kind} is undefined. "
                    "Use {other}, or drop that row and the column that singles it out."
                )
                row = int(batch.positions[rows.start + int(xp.argmin(room))])
                raise InputError("x", template, row=row, kind=kind, other=Code("kind", "HC1"))
            scaled = scaled / (room if kind == "HC3" else xp.sqrt(room))
        return _crossed(q * scaled[:, j : j + 1] for j in range(scaled.shape[1]))

    total: Any = sum(each_tile(fit, tile, batch.x))
    return total


def _counted(batch: Batch) -> np.ndarray:
    """The positions in the batch of the rows with a positive weight."""
    return (
        np.arange(batch.x.shape[0]) if batch.weights is None else np.flatnonzero(to_host(batch.weights > 0))
    )


def _cluster_codes(groups: Any, x: Any, batch: Batch) -> tuple[np.ndarray, int]:
    """The number of each row's cluster, and how many clusters have a positive weight."""
    column = groups if isinstance(groups, str) else None
    labels = groups if column is None else picked(x, column, "groups")
    require_same_rows(labels, "groups", x)
    length = batch.x.shape[0] + (0 if batch.dropped is None else batch.dropped.shape[0])
    codes = label_codes(labels, "groups", length)[batch.positions]
    counted = _counted(batch)
    if codes[counted].min() < 0:
        row = int(batch.positions[counted[codes[counted].argmin()]])
        template = "{argument} has a missing value in row {row}. Fill it in, or fit without that row."
        raise InputError("groups", template, row=row, column=column)
    if (count := int(np.count_nonzero(np.bincount(codes[counted])))) < 2:
        template = "{name} has only one cluster, but clustered errors need at least 2. Use finer groups."
        raise InputError("groups", template, name="groups" if column is None else repr(column), column=column)
    return np.maximum(codes, 0), count


def _clustered(fit: "Regression", x: Array, residuals: Array, codes: np.ndarray) -> Array:
    """The scores are summed by cluster first, so that only those sums need be turned into the `basis`."""
    xp, center = namespace(x), fit.variables.x.center
    index, size = from_host(codes, x), int(codes.max()) + 1
    whitener = fit._whitener_about(fit.variables.x.remainder)

    def by_cluster(values: Array) -> Array:
        sums = filled(size, 0, residuals)
        reduce_into(sums, index, values, "add")
        return sums

    def scores(errors: Array) -> Array:
        def of_column(j: int) -> Array:
            column = widen(x[:, j])
            return by_cluster((column - center[j] if fit.has_intercept else column) * errors)

        sums = parallel_map(of_column, range(x.shape[1]), x)
        return matmul(xp.stack([by_cluster(errors), *sums] if fit.has_intercept else sums, axis=1), whitener)

    return _crossed(scores(residuals[:, j]) for j in range(residuals.shape[1]))


def _newey_west(fit: "Regression", batch: Batch, residuals: Array, lags: int) -> Array:
    """Bartlett's weights count the windows of ``lags + 1`` rows that hold both rows of a pair.

    So the whole sum is that of the squares of the windows' scores, whatever the number of lags.
    """
    xp, counted = namespace(residuals), _counted(batch)
    n = len(counted)

    def tile(span: slice) -> Array:
        last = np.arange(span.start, span.stop)
        first, stop = np.maximum(last - lags, 0), np.minimum(last + 1, n)
        rows = from_host(counted[first[0] : stop[-1]], residuals)
        lower, upper = (from_host(ends - first[0], residuals) for ends in (first, stop))
        q, errors = basis(fit, take(batch.x, rows)), take(residuals, rows)

        def windows(j: int) -> Array:
            running = xp.cumulative_sum(q * errors[:, j : j + 1], axis=0, include_initial=True)
            return take(running, upper) - take(running, lower)

        return _crossed(map(windows, range(errors.shape[1])))

    height = row_tiles(batch.x, least=2 * max(fit.rank, lags))[0].stop
    total: Any = sum(parallel_map(tile, spans(n + lags, height), batch.x))
    return total / (lags + 1)


def robust_fields(
    fit: "Regression", x: Any, y: Any, weights: Any, kind: Robust, groups: Any, lags: Any
) -> dict[str, Any]:
    """The fields of the robust fit. For each response, `effect_cov` is the covariance in the `basis`."""
    batch, _, residuals = fitted_rows(fit, x, y, weights)
    m, n = residuals.shape[1], fit.df_resid + fit.rank
    require_memory(32 * m * fit.rank**2, residuals, "The robust covariances", "Use fewer responses.")
    repeats = fit.variables.frequency_weights and batch.weights is not None
    if batch.weights is not None:  # Repeats of a row are independent, unless they share a cluster.
        factors = root(batch.weights) if repeats and kind != "cluster" else batch.weights
        residuals = residuals * factors[:, None]

    count = None
    if kind == "cluster":
        codes, count = _cluster_codes(groups, x, batch)
        cov = _clustered(fit, batch.x, residuals, codes) * (count / (count - 1) * (n - 1) / fit.df_resid)
    elif kind == "HAC":
        if repeats:
            raise InputError("weights", "Repeated rows have no order in time. Fit the rows themselves.")
        lags = require_count(lags, "lags", 0, round(n) - 1)
        cov = _newey_west(fit, batch, residuals, lags) * (n / fit.df_resid)
    else:
        cov = _heteroskedastic(fit, batch, residuals, kind)
        cov = cov * (n / fit.df_resid) if kind == "HC1" else cov
    return {"covariance": kind, "effect_cov": cov, "n_clusters": count, "lags": lags}
