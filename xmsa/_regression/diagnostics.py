"""What needs a regression's rows again: leverage, influence, and robust covariances."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from .._arrays.core import detach, from_host, namespace, widen
from .._arrays.floats import quotient, root
from .._arrays.linalg import column_norms, matmul, squared_norms
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.batches import Batch
from .._input.frames import row_names
from .._input.names import column_order, require_same_rows
from .._messages import Code
from .._moments.floats import EPS, eps_of
from .._results.affine import affine
from .._results.new_rows import new_rows
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .._runtime.tiles import row_tiles
from .reports import Diagnostics

if TYPE_CHECKING:
    from .inference import Regression

Robust = Literal["HC0", "HC1", "HC2", "HC3"]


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


def _leverage(fit: "Regression", squares: Array, weights: Array | None) -> Array:
    """Leverages from the squared norms of the `basis`, with those that round to 1 made exactly 1."""
    leverage = squares if weights is None else squares * weights
    return namespace(squares).where(leverage > 1 - EPS[fit.variables.precision] ** (2 / 3), 1.0, leverage)


def _precisions(fit: "Regression", batch: Batch) -> Array | None:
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


def _fitted_rows(fit: "Regression", x: Any, y: Any, weights: Any) -> tuple[Batch, Array, Array]:
    """The checked rows, their fitted values and their residuals. They must be the fit's own."""
    fit.variables.x._require_mean()
    require_same_rows(y, "y", x)
    require_same_rows(weights, "weights", x)
    matrix = new_rows(x, "x", like=fit.slopes, width=fit.variables.p, columns=fit.columns)
    if y is None:
        raise InputTypeError("y", "y is missing. Pass the x and y of the fit.")
    xp, batch = namespace(matrix), Batch.of(matrix, y, weights)
    responses = batch.blocks[1]
    if order := column_order(batch.responses, fit.responses, "y and the fitted responses"):
        responses = xp.take(responses, from_host(order, matrix), axis=1)
    if responses.shape[1] != (m := fit.slopes.shape[1]):
        raise InputError("y", f"y has {responses.shape[1]} column(s), but the fit has {m}. Pass the same y.")
    fitted = xp.concat(each_tile(fit, lambda rows: fit._predict(widen(matrix[rows, :]))[0], matrix))
    residuals = widen(responses) - fitted
    batch.require_finite(xp.sum(residuals))
    _require_fitted_rows(fit, residuals, batch.weights)
    return batch, fitted, residuals


def diagnose(fit: "Regression", x: Any, y: Any, weights: Any) -> Diagnostics:
    df = fit.df_resid
    batch, fitted, residuals = _fitted_rows(fit, x, y, weights)
    xp, w = namespace(fitted), _precisions(fit, batch)
    if df == 0:
        leverage = xp.ones_like(fitted[:, :1]) if w is None else xp.astype(w > 0, fitted.dtype)
    else:
        leverage = _leverage(fit, mean_variances(fit, batch.x), w)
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
    return Diagnostics(*arrays, *arrays_of_influence, row_names(x), tuple(fit._response_names()))


def robust_effect_cov(fit: "Regression", x: Any, y: Any, weights: Any, kind: Robust) -> Array:
    """For each response, the sandwich covariance of the effects in the `basis`: shape (m, rank, rank)."""
    batch, _, residuals = _fitted_rows(fit, x, y, weights)
    xp, m, precisions = namespace(residuals), residuals.shape[1], _precisions(fit, batch)
    require_memory(32 * m * fit.rank**2, residuals, "The robust covariances", "Use fewer responses.")
    if precisions is not None:
        residuals = residuals * precisions
    elif batch.weights is not None:
        residuals = residuals * root(batch.weights[:, None])

    def tile(rows: slice) -> Array:
        q, scaled = basis(fit, batch.x[rows, :]), residuals[rows, :]
        if kind in ("HC2", "HC3"):
            room = 1 - _leverage(
                fit, squared_norms(q)[:, None], None if precisions is None else precisions[rows, :]
            )
            if batch.weights is not None:
                room = xp.where(batch.weights[rows, None] > 0, room, 1.0)
            if float(xp.min(detach(room))) == 0:
                template = (
                    "Row {row} has leverage 1, so {kind} is undefined. "
                    "Use {other}, or drop that row and the column that singles it out."
                )
                row = rows.start + int(xp.argmin(room))
                raise InputError("x", template, row=row, kind=kind, other=Code("kind", "HC1"))
            scaled = scaled / (room if kind == "HC3" else xp.sqrt(room))
        scores = (q * scaled[:, j : j + 1] for j in range(m))
        return xp.stack([matmul(score.T, score) for score in scores])

    cov: Any = sum(each_tile(fit, tile, batch.x))
    return cov * ((fit.df_resid + fit.rank) / fit.df_resid) if kind == "HC1" else cov
