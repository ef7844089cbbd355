"""The entry check: what users pass becomes a float array, or an error that says what to change."""

import contextlib
import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import array_api_compat as compat
import numpy as np

from .._arrays.core import (
    detach,
    device,
    float_dtype,
    from_host,
    is_cupy,
    is_tensor,
    is_unplaced,
    library_name,
    namespace,
    refuse_jax,
    require_recent_cupy,
    to_host,
    tracks_gradient,
)
from .._arrays.floats import quiet_overflow
from .._arrays.types import Array
from .._errors import InputError, InputTypeError, MissingValueError
from .._messages import Message
from .._runtime.tiles import row_tiles
from .frames import as_frame, frame_values
from .names import name_of
from .rounding import EXACT_UP_TO, has_huge_values, require_in_range, require_resolved
from .types import Names

#: `float` would take these too.
_NOT_REAL = (str, bytes, bytearray, memoryview, np.complexfloating, np.datetime64, np.timedelta64)


def _from_objects(x: np.ndarray, name: str) -> np.ndarray:
    """Numbers held as Python objects become floats. Text is refused, even if it looks like a number."""
    if set(map(type, x.flat)) <= {float, int, bool}:
        with contextlib.suppress(OverflowError):
            return x.astype(np.float64)
    values = np.empty(x.shape)
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    for position, value in np.ndenumerate(x):
        try:
            if isinstance(value, _NOT_REAL) or (
                isinstance(value, np.ndarray) and value.dtype.kind not in "biuf"
            ):
                raise TypeError
            values[position] = np.nan if value is None or value is pandas_na else float(value)
        except OverflowError:
            values[position] = np.inf
        except (TypeError, ValueError):
            kind = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            where = f" at {list(position)}" if position else ""
            row, column, *_ = (*position, None, None)
            raise InputTypeError(
                name,
                "{argument} must hold real numbers, but has {found}. "
                "Pass an array, a data frame or a nested list of numbers.",
                found=f"{kind}{where}: {value!r:.40}",
                row=row,
                column=column,
            ) from None
    return values


def _is_nested(kind: type) -> bool:
    return issubclass(kind, Sequence) and not issubclass(kind, str | bytes | memoryview | range)


def _has_masked(x: Any) -> bool:
    """Whether `x` has masked entries, itself or in its rows or cells, whose masks NumPy would drop."""
    if "numpy.ma" not in sys.modules:
        return False
    if hasattr(x, "mask") and np.ma.is_masked(x):
        return True
    of_objects = isinstance(x, np.ndarray) and x.dtype == object
    if not (of_objects or _is_nested(type(x))):
        return False
    rows = x.ravel() if of_objects else x
    kinds = set(map(type, rows))
    if kinds <= {list, tuple}:
        # A mask spreads to any sum, and adding plain numbers is several times faster than inspecting them.
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError), quiet_overflow():
            if type(sum(chain.from_iterable(rows), 0.0)) is float:
                return False
    nested = set(filter(_is_nested, kinds))
    cells = list(chain.from_iterable(row for row in rows if type(row) in nested)) if nested else []
    suspect = any(hasattr(kind, "mask") for kind in kinds.union(map(type, cells)))
    return suspect and any(map(np.ma.is_masked, chain(rows, cells)))


def require_unmasked(x: Any, name: str) -> None:
    if _has_masked(x):
        raise InputError(name, f"{name} has masked (missing) entries. Drop those rows or fill them in.")


def _checked_rounding(exact: np.ndarray, rounded: np.ndarray, name: str) -> np.ndarray:
    """The `rounded` values of objects or long doubles, unless they have lost too much."""
    if exact.size:
        table, floats = np.atleast_1d(exact, rounded)
        require_in_range(table, floats, name)
        if np.isfinite(floats).all():
            require_resolved(table, name)
    return rounded


def _to_numpy(x: Any, name: str) -> np.ndarray:
    if type(x) is not np.ndarray:
        if (frame := as_frame(x)) is not None:
            return frame_values(frame, name)
        if hasattr(x, "toarray"):
            raise InputTypeError(
                name,
                f"{name} is a sparse matrix, but dense data is needed. Pass {name}.toarray(). If that is "
                "too large, reduce the columns first, for instance with scikit-learn's TruncatedSVD.",
            )
        require_unmasked(x, name)
        try:
            converted = np.asanyarray(x)
        except ValueError:
            raise InputError(
                name, f"{name} has rows of different lengths. Make them all equally long."
            ) from None
        require_unmasked(converted, name)  # A variable in a file may give a masked array.
        converted = np.asarray(converted)
        if (
            isinstance(x, Sequence)
            and converted.dtype == np.float64
            and converted.size
            and has_huge_values(converted)
        ):
            # NumPy turns every integer into a float if one cell is a float.
            return _checked_rounding(np.asarray(x, dtype=object), converted, name)
        # It also turns every cell into text if one is: keep the objects, to name the right cell.
        x = np.asarray(x, dtype=object) if converted.dtype.kind in "US" else converted
    if x.dtype.kind in "OUST":
        require_unmasked(x, name)
        return _checked_rounding(x, _from_objects(x.astype(object), name), name)
    if x.dtype.kind == "f" and x.dtype.itemsize > 8:
        with quiet_overflow():
            return _checked_rounding(x, x.astype(np.float64), name)
    return x


def _require_exact_integers(x: Array, name: str) -> None:
    xp = namespace(x)
    precision = "float64" if float_dtype(x) == xp.float64 else "float32"
    if x.ndim and xp.iinfo(x.dtype).max > EXACT_UP_TO[precision] and has_huge_values(x, precision):
        require_resolved(x, name, precision=precision)


def _require_plain_tensor(x: Any, name: str) -> None:
    if "strided" not in str(x.layout):
        raise InputTypeError(
            name,
            f"{name} is a sparse tensor, but dense data is needed. Pass {name}.to_dense(). If that is "
            "too large, reduce the columns first, for instance with torch.svd_lowrank.",
        )
    if hasattr(x, "get_mask"):
        raise InputTypeError(
            name, f"{name} is a masked tensor. Drop or fill in what is masked, and pass a plain tensor."
        )


def as_array(x: Any, name: str, *, cast: bool = True) -> Any:
    """`x` as a non-empty float array of any shape. Lists and tables become NumPy arrays.

    The result may be `x` itself, so never write to it. With ``cast=False`` the dtype is left alone, for
    callers that convert one tile at a time to `float_dtype`. Either way, what floats would spoil is refused.
    NaN and infinity are not looked for: see `require_finite`.
    """
    refuse_jax(x, name)
    if is_unplaced(x):
        x = _to_numpy(x, name)
    elif compat.is_dask_array(x):
        raise InputTypeError(
            name, f"{name} is a Dask array, but this needs the data in memory. Pass {name}.compute()."
        )
    elif is_tensor(x):
        _require_plain_tensor(x, name)
    elif is_cupy(x):
        require_recent_cupy()
    xp = namespace(x)
    ready = x.dtype == xp.float64 or x.dtype == xp.float32
    if not ready and not xp.isdtype(x.dtype, ("bool", "integral", "real floating")):
        raise InputTypeError(name, f"{name} must hold real numbers, not {x.dtype}. Convert it first.")
    if 0 in x.shape:
        raise InputError(
            name, f"{name} is empty, with shape {tuple(x.shape)}. Pass at least one row and column."
        )
    if not ready and xp.isdtype(x.dtype, "integral"):
        _require_exact_integers(x, name)
    return x if ready or not cast else xp.astype(x, float_dtype(x))


def as_matrix(x: Any, name: str, *, cast: bool = True) -> Any:
    """`as_array`, for observations in rows and variables in columns."""
    x = as_array(x, name, cast=cast)
    if x.ndim != 2:
        remedy = "Reshape it to (-1, 1) for one variable, or to (1, -1) for one observation."
        if x.ndim > 2:
            remedy = (
                f"Pass one matrix at a time, or reshape it to (-1, {x.shape[-1]}) to pool their rows. "
                "cdist, pdist, zscore, minmax, efficacy, lstsq and a result's transform and predict take a "
                "stack of matrices, if it is in memory as one array and not a list."
            )
        raise InputError(
            name, f"{name} must be 2-D, with observations in rows, but has shape {tuple(x.shape)}. {remedy}"
        )
    return x


def as_predictors(x: Any, name: str) -> Any:
    """`as_matrix` in the original dtype, where a vector can only be a single column."""
    x = as_array(x, name, cast=False)
    return x[:, None] if x.ndim == 1 else as_matrix(x, name, cast=False)


def require_same_place(x: Array, name: str, other: Array, other_name: str) -> None:
    """Refuse arrays from different libraries or devices: a silent copy could be huge."""
    if namespace(x) is not namespace(other):
        raise InputTypeError(
            name,
            f"{name} is a {library_name(x)} array, but {other_name} uses {library_name(other)}. "
            "Convert one of them, so that both come from the same library.",
        )
    if device(x) != device(other):
        raise InputError(
            name,
            f"{name} is on device {device(x)}, but {other_name} is on {device(other)}. "
            "Move one of them, so that both are on the same device.",
        )


def as_like(value: Any, name: str, like: Array, like_name: str = "x") -> Any:
    """`as_array` for a second argument. NumPy arrays, lists, numbers and series are placed beside `like`.

    Any other array must be there already. An array keeps its own precision; the rest get the widest float.
    """
    result = as_array(value, name)
    if is_unplaced(value):
        return from_host(result, like)
    require_same_place(result, name, like, like_name)
    return result


def require_finite(
    x: Array, name: str, *, checksum: Array | None = None, columns: Names | None = None, first_row: int = 0
) -> None:
    """Name the first NaN or infinity in the 1-D or 2-D array `x`, whose rows count from `first_row`.

    `checksum` is any small result to which every entry of `x` contributed, such as the column sums. If it is
    finite, `x` is not read at all. If it merely overflowed, this returns too.
    """
    xp, x = namespace(x), detach(x)
    with quiet_overflow():
        checksum = xp.sum(x) if checksum is None else checksum
    if bool(namespace(checksum).all(namespace(checksum).isfinite(checksum))):
        return
    table = xp.reshape(x, (-1, 1)) if x.ndim < 2 else x
    for rows in row_tiles(table):
        bad_rows, bad_columns = xp.nonzero(~xp.isfinite(table[rows, :]))
        if bad_rows.shape[0]:
            i, j = rows.start + int(bad_rows[0]), int(bad_columns[0])
            value = to_host(xp.astype(table[i : i + 1, j], xp.float32))[0]
            place = {"row": first_row + i, "column": name_of(j, columns) if x.ndim == 2 else None}
            raise (MissingValueError if np.isnan(value) else InputError)(
                name,
                "{argument} has {what} in {where}. Drop that row or fill in the value.",
                what=Message("NaN (a missing value)" if np.isnan(value) else "infinity"),
                where=Message("row {row}, column {column!r}" if x.ndim == 2 else "row {row}", **place),
                **place,
            )


def require_no_gradient(value: object, name: str) -> None:
    """Refuse a tensor whose gradient would be lost, since it is read as plain numbers."""
    if tracks_gradient(*(value if isinstance(value, list | tuple) else [value])):
        raise InputTypeError(name, f"No gradient can flow to {name}. Detach it, or pass plain numbers.")
