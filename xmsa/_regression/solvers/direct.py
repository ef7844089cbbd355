"""Ridge regression of a small table that needs no special care, in the fewest steps.

Such fits are made in the inner loops of training, where each step costs more than its arithmetic.
"""

from typing import Any

import numpy as np

from ..._arrays.core import detach, namespace, to_host, widest_float
from ..._arrays.floats import precision_of
from ..._arrays.linalg import identity, matmul
from ..._arrays.types import Array
from ..._input.batches import Batch
from ..._moments.results import ColumnMoments
from ..._runtime import thresholds
from ..variables import Variables
from .cholesky import TRUSTED
from .records import Specification

#: Spreads in this range, within `_UNEQUAL` of each other, are neither dead nor near overflow or underflow.
_MODERATE = (1e-8, 1e8)
_UNEQUAL = 1e5
#: A column whose mean is within this many spreads of zero is not constant, and is centred in one pass.
_OFFSET = 100


def _is_plain(means: np.ndarray, spreads: np.ndarray, p: int) -> bool:
    """Whether all columns of ``[x | y]`` are finite and clearly vary."""
    return bool(
        _MODERATE[0] < spreads.min() <= spreads.max() < _MODERATE[1]
        and spreads[:p].max() < _UNEQUAL * spreads[:p].min()
        and (np.abs(means) < _OFFSET * spreads).all()
    )


def _fit_in(dtype: Any, rows: Batch, spec: Specification) -> tuple[Array, ...] | None:
    """The means and squares of x and y, the slopes, the residual norms and the trace, if `dtype` suffices."""
    xp, (n, p) = namespace(rows.x), rows.x.shape
    x, y = (xp.astype(block, dtype, copy=False) for block in rows.blocks)
    x_mean, y_mean = xp.mean(x, axis=0), xp.mean(y, axis=0)
    x, y = x - x_mean, y - y_mean
    xx = matmul(x.T, x)
    x_squares, y_squares = xp.linalg.diagonal(xx), xp.sum(y * y, axis=0)
    means, squares = to_host(xp.concat([x_mean, y_mean, x_squares, y_squares])).reshape(2, -1)
    spreads, eps = np.sqrt(squares / n), np.finfo(squares.dtype).eps
    # The penalty must outweigh the rounding of the products, or they might be singular.
    least = 4 * p * eps * (n if spec.standardize else squares[:p].max())
    if not (_is_plain(means, spreads, p) and least < float(detach(spec.alpha)) < _MODERATE[1] ** 2):
        return None

    penalty = spec.alpha * x_squares / n if spec.standardize else spec.alpha
    inverse = xp.linalg.inv(xx + identity(p, xx) * penalty)
    variances = xp.linalg.diagonal(inverse)
    slopes = matmul(inverse, matmul(x.T, y))
    residual_norms = xp.linalg.vector_norm(y - matmul(x, slopes), axis=0)
    checks = to_host(xp.concat([variances, residual_norms]))
    # The trace bounds the largest eigenvalue, and an intercept magnifies the errors of the slopes.
    offset = 1 + np.abs(means / spreads).max()
    condition = max(squares[:p] @ np.abs(checks[:p]), (np.sqrt(squares[p:]) / checks[p:]).max())
    if not eps * offset * condition <= TRUSTED[precision_of(rows.x)]:
        return None
    trace = p - xp.sum(penalty * variances, keepdims=True)
    return x_mean, y_mean, x_squares, y_squares, slopes, residual_norms, trace


def direct_ridge(rows: Batch, spec: Specification) -> tuple[Variables, Array, Array, Array, Array] | None:
    """The variables, slopes, intercepts, residual norms and trace; None if more care is needed."""
    xp, (n, p) = namespace(rows.x), rows.x.shape
    m = rows.blocks[1].shape[1]
    is_small = n > p >= m and n * (p + m) <= thresholds.DIRECT_RIDGE_ENTRIES
    if not (is_small and spec.intercept and rows.weights is None):
        return None
    found, widest = None, widest_float(rows.x)
    if n * p > thresholds.SMALL_TABLE and rows.x.dtype == rows.blocks[1].dtype == xp.float32:
        found = _fit_in(xp.float32, rows, spec)
    if (found := found or _fit_in(widest, rows, spec)) is None:
        return None
    x_mean, y_mean, x_squares, y_squares, slopes, norms, trace = (
        xp.astype(a, widest, copy=False) for a in found
    )
    precision = precision_of(rows.x)
    x = ColumnMoments(n, float(n), x_mean, xp.zeros_like(x_mean), x_squares, None, rows.columns, precision)
    y = ColumnMoments(
        n, float(n), y_mean, xp.zeros_like(y_mean), y_squares, None, rows.responses, precision_of(y_mean)
    )
    variables = Variables(x, y, rows.y is not None and rows.y.ndim == 1, precision)
    return variables, slopes, y_mean - matmul(x_mean, slopes), norms, trace
