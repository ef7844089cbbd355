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
from ..._moments.floats import EPS
from ..._moments.results import ColumnMoments
from .. import thresholds_pls as tuning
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


def direct_ridge(
    rows: Batch, spec: Specification
) -> tuple[tuple[Variables, Array, Array, Array], Array] | None:
    """The first fields of a `LinearModel`, and the hat matrix's trace; None if more care is needed."""
    n, p = rows.x.shape
    m = rows.blocks[1].shape[1]
    is_small = n > p and n * (p + m) <= tuning.DIRECT_RIDGE_ENTRIES and m <= p
    if not (is_small and spec.intercept and rows.weights is None):
        return None
    xp, dtype = namespace(rows.x), widest_float(rows.x)
    precision = precision_of(rows.x)
    widest = "float64" if dtype == xp.float64 else "float32"
    x, y = (xp.astype(block, dtype, copy=False) for block in rows.blocks)
    x_mean, y_mean = xp.mean(x, axis=0), xp.mean(y, axis=0)
    x, y = x - x_mean, y - y_mean
    xx = matmul(x.T, x)
    x_squares, y_squares = xp.linalg.diagonal(xx), xp.sum(y * y, axis=0)
    means, squares = to_host(xp.concat([x_mean, y_mean, x_squares, y_squares])).reshape(2, -1)
    spreads = np.sqrt(squares / n)
    if not _is_plain(means, spreads, p):
        return None

    penalty: Any = spec.alpha * x_squares / n if spec.standardize else spec.alpha
    # The penalty must outweigh the rounding of the products, or they might be singular.
    eps, alpha = EPS[widest], float(detach(spec.alpha))
    if not 100 * p * eps * (n if spec.standardize else squares[:p].max()) < alpha < _MODERATE[1] ** 2:
        return None
    inverse = xp.linalg.inv(xx + identity(p, xx) * penalty)
    variances = xp.linalg.diagonal(inverse)
    # The trace bounds the largest eigenvalue, and an intercept magnifies the errors of the slopes.
    offset = 1 + np.abs(means[:p] / spreads[:p]).max()
    error = float(eps * offset * (squares[:p] @ to_host(variances)))
    if not error <= TRUSTED[precision]:
        return None

    slopes = matmul(inverse, matmul(x.T, y))
    residual_norms = xp.linalg.vector_norm(y - matmul(x, slopes), axis=0)
    variables = Variables(
        ColumnMoments(n, float(n), x_mean, xp.zeros_like(x_mean), x_squares, None, rows.columns, precision),
        ColumnMoments(n, float(n), y_mean, xp.zeros_like(y_mean), y_squares, None, rows.responses, widest),
        rows.y is not None and rows.y.ndim == 1,
        precision,
    )
    model = variables, slopes, y_mean - matmul(x_mean, slopes), residual_norms
    return model, p - xp.sum(penalty * variances, keepdims=True)
