"""Least squares and ridge with more columns than rows, solved in the space of the rows (the dual form)."""

import math
from typing import Any

from ..._arrays.core import detach, device, namespace
from ..._arrays.floats import largest, zero_as_one
from ..._arrays.indexing import empty
from ..._arrays.linalg import (
    column_norms,
    hypot,
    identity,
    invert_upper,
    matmul,
    r_factor,
    squared_spectral_norm,
    upper_cholesky,
)
from ..._arrays.types import Array
from ..._moments.floats import eps_of
from ..._moments.products import long_product
from ..._runtime.memory import require_memory
from .qr import QRSummary
from .rank import column_noise, shortest
from .records import Method, Solution, Specification


def _by_cholesky(x: Array, y: Array, alpha: Any, noise: Array) -> tuple[Array, Array] | None:
    """The slopes and the inverse triangle from ``x @ x.T``, if that is well conditioned."""
    xp = namespace(x)
    rows, p = x.shape
    gram = long_product(x, x.T)
    if alpha is not None:
        gram = gram + alpha * identity(rows, x)
    squares = detach(xp.linalg.diagonal(gram))
    if not 1e-100 < float(xp.min(squares)) <= largest(squares) < 1e100 or (r := upper_cholesky(gram)) is None:
        return None
    inverse = invert_upper(r)
    error = eps_of(x) * squared_spectral_norm(xp.sqrt(squares)[:, None] * inverse)
    floor = 0.0 if alpha is not None else largest(noise) * (1 + math.sqrt(p / rows))
    if error > eps_of(x) ** 0.55 or floor * floor * squared_spectral_norm(inverse) > 1:
        return None
    dual = matmul(inverse, matmul(inverse.T, y))
    slopes = matmul(x.T, dual)
    if error > 100 * eps_of(x):
        residual = y - matmul(x, slopes) - (0.0 if alpha is None else alpha * dual)
        slopes = slopes + matmul(x.T, matmul(inverse, matmul(inverse.T, residual)))
    return slopes, inverse


def _row_rank(x: Array, noise: Array) -> tuple[int, Array]:
    """How many combinations of the rows of `x` stand above the `noise`, and all of them, those first."""
    xp = namespace(x)
    u, values, _ = xp.linalg.svd(r_factor((detach(x) / zero_as_one(noise)).T).T)
    return int(xp.count_nonzero(values > 1 + math.sqrt(x.shape[1] / x.shape[0]) / 4)), u


def _independent_rows(x: Array, noise: Array, summary: QRSummary) -> tuple[Array, Array, Array]:
    """`x`, and the responses and residual norms of its `summary`, less the rows that are only `noise`."""
    if x.shape[0] == 0:
        return x, summary.y, summary.residual_norms
    rank, u = _row_rank(x, noise)
    if (balanced := summary.balanced) is not None:
        rank = min(rank, _row_rank(balanced.x, column_noise(balanced, column_norms(balanced.x)))[0])
    if rank == x.shape[0]:
        return x, summary.y, summary.residual_norms
    y = matmul(u.T, summary.y)
    return matmul(u[:, :rank].T, x), y[:rank, :], hypot(summary.residual_norms, column_norms(y[rank:, :]))


def solve_wide(summary: QRSummary, spec: Specification) -> Solution:
    """The solution of least norm, or that of ridge: by Cholesky's method if that is accurate, else by QR."""
    variables, x, y, residual_norms = summary.variables, summary.x, summary.y, summary.residual_norms
    xp, p, alpha = namespace(x), variables.p, spec.alpha
    require_memory(24 * p * y.shape[1], x, f"The coefficients of {p} columns", "Use fewer responses.")
    noise = column_noise(summary, variables.x_norms() if spec.intercept else column_norms(detach(x)))
    if (scale := spec.scale(variables)) is not None:
        x, noise = x / scale, noise / detach(scale)

    whitener = empty((p, 0), x)
    method: Method = "dual-cholesky"
    is_plain = x.shape[0] > 0 and not summary.gram_error and (summary.balanced is None or alpha is not None)
    if spec.solver in ("auto", "normal") and is_plain and (found := _by_cholesky(x, y, alpha, noise)):
        slopes, inverse = found
    else:
        method = "dual-qr"
        x, y, residual_norms = _independent_rows(x, noise, summary)
        slopes, q, inverse = shortest(x, y, alpha) if x.shape[0] else (matmul(x.T, y), x.T, matmul(x, x.T))
        if alpha is None and x.shape[0] + spec.intercept < (variables.count or 0):
            whitener = matmul(q, inverse.T)

    rank = df = x.shape[0]
    if alpha is not None:
        df = rank - alpha * xp.sum(inverse * inverse)
        residual_norms = hypot(residual_norms, alpha * column_norms(matmul(inverse, matmul(inverse.T, y))))
    if scale is not None:
        slopes = slopes / scale[:, None]
    aliased = xp.ones(p + 1, dtype=xp.bool, device=device(x))
    model = variables, slopes, variables.intercepts(slopes, spec.intercept), residual_norms, spec.intercept
    return Solution(*model, method, rank, whitener, y, aliased, df)
