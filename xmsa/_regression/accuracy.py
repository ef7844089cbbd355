"""How far predictions are from the truth."""

import math
from typing import Any

from .._arrays.core import detach, float_dtype, from_host, is_array, is_unplaced, namespace, widest_float
from .._arrays.floats import quiet_overflow
from .._arrays.types import A, Array
from .._errors import InputError
from .._input.checks import as_array, as_like, require_finite
from .._input.frames import as_frame, column_names
from .._input.names import order_beside, require_same_rows
from .._input.types import Data
from .._runtime.tiles import map_tiles, row_tiles


def relative_l1_error(y_true: Data[A], y_pred: Data[A]) -> A:
    r"""The total absolute error over the total absolute value.

    Parameters
    ----------
    y_true : array
    y_pred : array
        Of the same shape, except that a vector may be compared with a single column.

    Returns
    -------
    0-d array

    Notes
    -----
    $$\sum_i |\hat y_i - y_i| \Big/ \sum_i |y_i|$$

    Forecasters call it the weighted absolute percentage error.

    References
    ----------
    Kolassa, S. and Schütz, W. (2007). Advantages of the MAD/mean ratio over the MAPE. *Foresight* 6, 40-43.

    Examples
    --------
    >>> import xmsa
    >>> float(xmsa.relative_l1_error([10, -10], [11, -7]))
    0.2
    """
    require_same_rows(y_pred, "y_pred", y_true, "y_true")
    has_several = len(column_names(y_true) or column_names(y_pred) or ()) > 1
    if has_several and (order := order_beside(y_pred, y_true)):
        table: Any = y_pred if is_array(y_pred) else as_frame(y_pred)
        y_pred = table[:, order]
    if (is_array(y_pred) and not is_array(y_true)) or (is_unplaced(y_true) and not is_unplaced(y_pred)):
        predicted = as_array(y_pred, "y_pred")
        true = from_host(as_array(y_true, "y_true"), predicted)
        dtype = float_dtype(predicted)
    else:
        true = as_array(y_true, "y_true")
        predicted = as_like(y_pred, "y_pred", true, "y_true")
        dtype = namespace(true).result_type(true, predicted) if is_array(y_pred) else true.dtype
    xp = namespace(true)
    shapes = f"y_true has shape {tuple(true.shape)} and y_pred {tuple(predicted.shape)}"
    true, predicted = (xp.reshape(a, (-1,)) if a.shape[1:] in ((), (1,)) else a for a in (true, predicted))
    if true.shape != predicted.shape or true.ndim > 2:
        raise InputError("y_pred", f"{shapes}. Pass equal vectors or tables.")

    def sums(rows: slice) -> Array:
        parts = true[rows, ...], predicted[rows, ...] - true[rows, ...]
        return xp.stack([xp.sum(xp.abs(part), dtype=widest_float(part)) for part in parts])

    with quiet_overflow():
        both: Any = sum(map_tiles(sums, row_tiles(true, 2 * math.prod(true.shape[1:])), true))
    total, error = both[0], both[1]
    require_finite(true, "y_true", checksum=total, columns=column_names(y_true))
    require_finite(predicted, "y_pred", checksum=error, columns=column_names(y_pred))
    if float(detach(total)) == 0:
        raise InputError("y_true", "y_true is all zero, so there is nothing for the error to be relative to.")
    return xp.astype(error / total, dtype)
