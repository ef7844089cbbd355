"""Least squares and ridge with more columns than rows, solved in the space of the rows."""

import math

from ..._arrays.autograd import detach
from ..._arrays.indexing import empty
from ..._arrays.linalg import column_norms, invert_upper, matmul, r_factor, upper_cholesky
from ..._arrays.namespace import device, namespace
from ..._arrays.types import Array
from ..._moments.floats import eps_of
from ..._moments.products import long_product
from ..._runtime.memory import require_memory
from ..arithmetic import hypot, largest, squared_gain
from ..design import Design
from .solve import Solution, column_noise, intercept_of, shortest


def _by_row_products(x: Array, y: Array, alpha: Array, noise: Array) -> tuple[Array, Array] | None:
    """The coefficients and the inverse triangle from ``x @ x.T``, if that is well conditioned."""
    xp, (rows, p) = namespace(x), x.shape
    gram = long_product(x, x.T)
    if alpha is not None:
        gram = gram + alpha * xp.eye(rows, dtype=x.dtype, device=device(x))
    squares = detach(xp.linalg.diagonal(gram))
    if not 1e-100 < float(xp.min(squares)) <= largest(squares) < 1e100 or (r := upper_cholesky(gram)) is None:
        return None
    inverse = invert_upper(r)
    error = eps_of(x) * squared_gain(xp.sqrt(squares)[:, None] * inverse)
    floor = 0.0 if alpha is not None else largest(noise) * (1 + math.sqrt(p / rows))
    if error > eps_of(x) ** 0.55 or floor * floor * squared_gain(inverse) > 1:
        return None
    dual = matmul(inverse, matmul(inverse.T, y))
    coef = matmul(x.T, dual)
    if error > 100 * eps_of(x):
        residual = y - matmul(x, coef) - (0.0 if alpha is None else alpha * dual)
        coef = coef + matmul(x.T, matmul(inverse, matmul(inverse.T, residual)))
    return coef, inverse


def _row_rank(x: Array, noise: Array) -> tuple[int, Array]:
    """How many combinations of the rows of `x` stand above the `noise`, and all of them, those first."""
    xp, (rows, p) = namespace(x), x.shape
    u, values, _ = xp.linalg.svd(r_factor((detach(x) / xp.where(noise > 0, noise, 1.0)).T).T)
    return int(xp.count_nonzero(values > 1 + math.sqrt(p / rows) / 4)), u


def _independent_rows(
    x: Array, y: Array, rest: Array, noise: Array, balanced: Design | None
) -> tuple[Array, Array, Array]:
    """The same problem without the combinations of rows that are only `noise`."""
    if (rows := x.shape[0]) == 0:
        return x, y, rest
    rank, u = _row_rank(x, noise)
    if balanced is not None:
        rank = min(rank, _row_rank(balanced.x, column_noise(balanced, column_norms(balanced.x)))[0])
    if rank == rows:
        return x, y, rest
    y = matmul(u.T, y)
    return matmul(u[:, :rank].T, x), y[:rank, :], hypot(rest, column_norms(y[rank:, :]))


def solve_wide(design: Design, intercept: bool, solver: str, alpha: Array, scale: Array) -> Solution:
    """The solution of least norm, or with `alpha` that of ridge on the columns divided by `scale`."""
    outline, x, y, rest = design.outline, design.x, design.y, design.rest
    xp, p = namespace(x), outline.p
    require_memory(24 * p * y.shape[1], x, f"The coefficients of {p} columns", "Use fewer responses.")
    noise = column_noise(design, outline.norms[:p] if intercept else column_norms(detach(x)))
    if scale is not None:
        x, noise = x / scale, noise / detach(scale)
    whitener = empty((p, 0), x)
    quick = solver in ("auto", "normal") and x.shape[0] > 0 and not design.blur
    quick = quick and (design.balanced is None or alpha is not None)
    if quick and (found := _by_row_products(x, y, alpha, noise)):
        coef, inverse = found
    else:
        x, y, rest = _independent_rows(x, y, rest, noise, design.balanced)
        coef, q, inverse = shortest(x, y, alpha) if x.shape[0] else (matmul(x.T, y), x.T, matmul(x, x.T))
        if alpha is None and x.shape[0] + intercept < (outline.count or 0):
            whitener = matmul(q, inverse.T)
    rank, df = x.shape[0], None
    if alpha is not None:
        df = rank - alpha * xp.sum(inverse * inverse)
        rest = hypot(rest, alpha * column_norms(matmul(inverse, matmul(inverse.T, y))))
    if scale is not None:
        coef = coef / scale[:, None]
    aliased = xp.ones(p + 1, dtype=xp.bool, device=device(x))
    level = intercept_of(outline, coef, intercept)
    return Solution(outline, coef, level, rank, whitener, y, rest, df, aliased, 0.0, 0.0)
