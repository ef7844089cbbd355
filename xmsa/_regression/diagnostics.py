"""What needs a regression's rows again: residuals, leverage and influence."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen
from .._arrays.floats import quotient, root
from .._arrays.linalg import column_norms, matmul, squared_norms
from .._arrays.types import Array
from .._errors import InputError, InputTypeError, MissingValueError
from .._input.batches import Batch
from .._input.formulas.columns import named_table
from .._input.frames import row_names
from .._input.missing import with_gaps, without_rows
from .._input.names import column_order, require_same_rows
from .._moments.floats import EPS, eps_of
from .._results.affine import affine
from .._results.new_rows import new_rows
from .._runtime.threads import parallel_map
from .._runtime.tiles import row_tiles
from .coding import complete_rows, variables_of
from .model import LinearModel
from .reports import Diagnostics
from .tables import picked

if TYPE_CHECKING:
    from .inference import Regression


def each_tile(fit: "Regression", function: Callable[[slice], Any], x: Array) -> list[Any]:
    return parallel_map(function, row_tiles(x, least=2 * fit.rank), x)


def basis(fit: "Regression", rows: Array) -> Array:
    """`rows` in coordinates in which the weighted design, intercept first, is orthonormal."""
    if not fit.has_intercept:
        return affine(rows, fit.whitener)
    matrix = fit._whitener_about(fit.variables.x.remainder)
    return affine(rows, matrix[1:, :], subtract=fit.variables.x.center, add=matrix[0, :])


def mean_variances(fit: "Regression", x: Array, effect_cov: Array | None = None) -> Array:
    """The variance of each row's fitted mean: per unit of error variance, or under a robust `effect_cov`."""
    xp = namespace(x)

    def tile(rows: slice) -> Array:
        q = basis(fit, x[rows, :])
        return squared_norms(q)[:, None] if effect_cov is None else xp.vecdot(matmul(q, effect_cov), q).T

    return xp.concat(each_tile(fit, tile, x))


def leverages(fit: "Regression", squares: Array, weights: Array | None) -> Array:
    """Leverages from the squared norms of the `basis`, with those that round to 1 made exactly 1."""
    leverage = squares if weights is None else squares * weights
    return namespace(squares).where(leverage > 1 - EPS[fit.variables.precision] ** (2 / 3), 1.0, leverage)


def precisions_of(fit: "Regression", batch: Batch) -> Array | None:
    """The weights as a column, unless they count repeated rows: each repeat then has the weight 1."""
    return None if batch.weights is None or fit.variables.frequency_weights else batch.weights[:, None]


def _require_fitted_rows(fit: "Regression", residuals: Array, weights: Array | None) -> None:
    xp, variables = namespace(residuals), fit.variables
    n: int = residuals.shape[0]
    total = float(n)
    if weights is not None:
        n, total = int(xp.count_nonzero(weights)), float(xp.sum(detach(weights)))
        residuals = residuals * xp.sqrt(weights)[:, None]
    as_many = (
        math.isclose(total, variables.count or 0, rel_tol=1e-5) if variables.frequency_weights else n == fit.n
    )
    terms = (variables.y.magnitude() + matmul(variables.x.magnitude(), xp.abs(fit.slopes))) * total**0.5
    rounding = math.sqrt(EPS[variables.precision]) * variables.y_norms() + 128 * eps_of(terms) * terms
    differences = xp.abs(column_norms(residuals) - fit.residual_norms)
    if not as_many or not bool(xp.all(differences <= 1e-3 * fit.residual_norms + rounding)):
        raise InputError(
            "x",
            f"These {n} rows do not have the residuals of the {fit.n} that were fitted. "
            "Pass the same x, y and weights as to ols().",
        )


def observed(fit: LinearModel, x: Any, y: Any, dropped: np.ndarray | None = None) -> Any:
    """`y`, which may name columns of `x`. If it is None, the fit's responses in `x`."""
    if y is not None:
        return picked(x, y, "y")
    frame = named_table(x)
    if frame is not None and fit.coding is not None and fit.coding.responses:
        kept = complete_rows(frame, variables_of(fit.coding.responses), fit.missing)
        if dropped is not None:
            kept[dropped] = False
        return from_host(fit.coding.response(frame, kept), fit.slopes)
    if frame is None or fit.responses is None or not set(fit.responses) <= set(frame.columns):
        raise InputTypeError("y", "y is missing. Pass the x and y of the fit.")
    return frame[:, [frame.columns.index(name) for name in fit.responses]].to_native()


def weights_of(fit: LinearModel, x: Any, weights: Any) -> Any:
    """`weights`, which may name a column of `x`. If it is None, the column that the fit's coding names."""
    return picked(x, fit.coding.weight_column if weights is None and fit.coding else weights, "weights")


def _dropped_from(fit: "Regression", x: Any) -> np.ndarray | None:
    """The rows of `x` that the fit left out. There are none if the user has already taken them away."""
    length = x.shape[0] if getattr(x, "shape", ()) else len(x) if isinstance(x, list | tuple) else 0
    if fit.dropped is None or length < (fit.n or 0) + fit.n_dropped:
        return None
    return dropped if (dropped := to_host(fit.dropped))[-1] < length else None


def _kept_batch(fit: "Regression", x: Any, y: Any, weights: Any) -> Batch:
    dropped = _dropped_from(fit, x)
    y, weights = observed(fit, x, y, dropped), weights_of(fit, x, weights)
    require_same_rows(y, "y", x)
    require_same_rows(weights, "weights", x)
    design = fit._design(x, dropped)
    matrix = new_rows(design, "x", like=fit.slopes, width=fit.variables.p or 1, columns=fit.columns or None)
    batch = Batch.of(matrix, y, weights, gaps=dropped is not None)
    batch = replace(batch, x=batch.x[:, : fit.variables.p])
    if dropped is None:
        return batch
    kept = {name: without_rows(values, dropped) for name, values in batch.arrays.items()}
    return replace(batch, **kept, dropped=from_host(dropped, matrix))


def fitted_rows(fit: "Regression", x: Any, y: Any, weights: Any) -> tuple[Batch, Array, Array]:
    """The checked rows, their fitted values and their residuals. They must be the fit's own."""
    fit.variables.x._require_mean()
    batch = _kept_batch(fit, x, y, weights)
    xp, matrix = namespace(batch.x), batch.x
    responses = batch.blocks[1]
    if order := column_order(batch.responses, fit.responses, "y and the fitted responses"):
        responses = xp.take(responses, from_host(order, matrix), axis=1)
    if responses.shape[1] != (m := fit.slopes.shape[1]):
        raise InputError("y", f"y has {responses.shape[1]} column(s), but the fit has {m}. Pass the same y.")
    fitted = xp.concat(each_tile(fit, lambda rows: fit._predict(widen(matrix[rows, :]))[0], matrix))
    residuals = widen(responses) - fitted
    try:
        batch.require_finite(xp.sum(residuals))
    except MissingValueError as error:
        if fit.dropped is None:
            raise
        raise InputError(
            "x", "These rows have gaps in other places than the fitted ones. Pass those, in the same order."
        ) from error
    _require_fitted_rows(fit, residuals, batch.weights)
    return batch, fitted, residuals


def diagnose(fit: "Regression", x: Any, y: Any, weights: Any) -> Diagnostics:
    df = fit.df_resid
    batch, fitted, residuals = fitted_rows(fit, x, y, weights)
    xp, w = namespace(fitted), precisions_of(fit, batch)
    if df == 0:
        leverage = xp.ones_like(fitted[:, :1]) if w is None else xp.astype(w > 0, fitted.dtype)
    else:
        leverage = leverages(fit, mean_variances(fit, batch.x), w)
    errors = fit.residual_norms / math.sqrt(df or 1) * root(1 - leverage)
    standardized = xp.where(
        errors == 0, math.nan, quotient(residuals if w is None else residuals * root(w), errors)
    )
    squares = standardized * standardized
    studentized = quotient(standardized, root((df - squares) / (df - 1)) if df > 1 else squares * math.nan)
    cooks = quotient(squares * leverage, fit.rank * (1 - leverage))
    shown = fit.variables.per_response
    arrays = shown(fitted), shown(residuals), fit.variables.rounded(leverage[:, 0])
    arrays_of_influence = shown(standardized), shown(studentized), shown(cooks)
    names: Any = row_names(x), tuple(fit._response_names())
    lined_up: Any = [with_gaps(values, batch.dropped) for values in (*arrays, *arrays_of_influence)]
    return Diagnostics(*lined_up, *names)
