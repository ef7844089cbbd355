"""Indexing that the array API standard leaves out: writing at indices, reducing into them, and top-k."""

import math
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from .core import device, from_host, is_array, is_cupy, is_tensor, namespace, to_host
from .types import Array

Reduction = Literal["add", "maximum", "minimum"]
_TORCH_REDUCTIONS = {"add": "sum", "maximum": "amax", "minimum": "amin"}


def _assigns_by_index(x: Array) -> bool:
    return isinstance(x, np.ndarray) or is_tensor(x) or is_cupy(x)


def _through_host(write: Callable[..., None], x: Array, *arguments: Any) -> None:
    """For a library with nothing but the standard, which cannot write at indices."""
    copy = to_host(x).copy()
    write(copy, *(to_host(argument) if is_array(argument) else argument for argument in arguments))
    x[...] = from_host(copy, x)


def positions(count: int, like: Array) -> Any:
    """``0, 1, ..., count - 1`` on the device of `like`."""
    return namespace(like).arange(count, device=device(like))


def filled(shape: int | tuple[int, ...], value: float, like: Array) -> Any:
    """An array full of `value`, with the dtype and device of `like`."""
    shape = (shape,) if isinstance(shape, int) else shape
    return namespace(like).full(shape, value, dtype=like.dtype, device=device(like))


def empty(shape: tuple[int, ...], like: Array) -> Any:
    return namespace(like).empty(shape, dtype=like.dtype, device=device(like))


def where_true(mask: Array) -> Any:
    """The indices at which a 1-D `mask` holds. A GPU must report their count to the host."""
    return mask.nonzero()[0] if isinstance(mask, np.ndarray) else namespace(mask).nonzero(mask)[0]


def first_true(mask: Array) -> Any:
    """The first column at which each row of `mask` holds."""
    xp = namespace(mask)
    if is_cupy(mask):  # Its `argmax` takes two seconds to compile, and its `min` none.
        return xp.min(xp.where(mask, positions(mask.shape[1], mask), mask.shape[1] - 1), axis=1)
    return xp.argmax(mask.view(xp.uint8) if hasattr(mask, "view") else xp.astype(mask, xp.uint8), axis=1)


def take(x: Array, index: Any, axis: int = 0) -> Any:
    """The rows (or, with ``axis=1``, the columns) of `x` at `index`, which may have any shape."""
    if isinstance(index, slice):
        return x[:, index] if axis else x[index, ...]
    if isinstance(x, np.ndarray) and x.flags.c_contiguous:
        return x.take(index, axis)  # Faster than indexing, but it would first copy a strided array.
    if _assigns_by_index(x):
        return x[:, index] if axis else x[index]
    xp = namespace(x)
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    return xp.reshape(xp.take(x, xp.reshape(index, (-1,)), axis=axis), shape)


def put(x: Array, index: Array, values: Any, axis: int = 0) -> None:
    """Write `values` to the rows (or, with ``axis=1``, the columns) of `x` at distinct indices."""
    if not _assigns_by_index(x):
        _through_host(put, x, index, values, axis)
    elif is_tensor(x) and not is_array(values):  # Assignment would send the number to the GPU, and wait.
        x.index_fill_(axis, index, values)
    elif axis:
        x[:, index] = values
    else:
        x[index] = values


def put_entries(x: Array, rows: Array, columns: Array, values: Any) -> None:
    """``x[rows, columns] = values``, at distinct positions."""
    if is_tensor(x) and not is_array(values):
        x[rows, columns] = filled((), values, x)
    elif _assigns_by_index(x):
        x[rows, columns] = values
    else:
        _through_host(put_entries, x, rows, columns, values)


def reduce_into(x: Array, index: Array, values: Any, reduction: Reduction) -> None:
    """Fold each of `values` into the 1-D float array `x` at its `index`. Indices may repeat.

    For a maximum or minimum, no value may be negative.
    """
    if isinstance(x, np.ndarray):
        getattr(np, reduction).at(x, index, values)
    elif is_cupy(x):
        if reduction != "add" and x.dtype == np.float64:
            # CuPy would round these to float32. The bits of positive floats have the floats' own order.
            x, values = x.view(np.uint64), abs(values).view(np.uint64)
        getattr(sys.modules["cupy"], reduction).at(x, index, values)
    elif is_tensor(x):
        x.scatter_reduce_(0, index, values, _TORCH_REDUCTIONS[reduction])
    else:
        _through_host(reduce_into, x, index, values, reduction)


def smallest_indices(x: Array, count: int) -> Any:
    """Where the `count` smallest values of each row are, the largest of them last. Ties fall either way."""
    if isinstance(x, np.ndarray):
        return x.argpartition(count - 1, axis=1)[:, :count]
    xp, (n, m) = namespace(x), x.shape
    if m < 64 * count:
        if is_tensor(x):
            return x.topk(count, dim=1, largest=False).indices
        return xp.argsort(x, axis=1)[:, :count]
    # Selection is slow on a GPU, and CuPy's needs several int64 for each entry. So one quick pass first finds
    # the runs of columns with the lowest minima, which hold all that is wanted.
    run = math.isqrt(m // count)
    whole = m - m % run
    runs = smallest_indices(xp.min(xp.reshape(x[:, :whole], (n, whole // run, run)), axis=2), count)
    columns = xp.reshape(runs[:, :, None] * run + positions(run, x), (n, count * run))
    columns = xp.concat([columns, xp.broadcast_to(positions(m - whole, x) + whole, (n, m - whole))], axis=1)
    return pick(columns, smallest_indices(pick(x, columns), count))


def pick(x: Array, columns: Array) -> Any:
    """``x[i, columns[i]]`` for each row i, where `columns` has one or several entries a row."""
    rows = positions(x.shape[0], x)
    return x[rows if columns.ndim == 1 else rows[:, None], columns]


def inverse_permutation(order: Array) -> Any:
    """The place of each index in `order`."""
    if not isinstance(order, np.ndarray):
        return namespace(order).argsort(order, stable=False)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def spans(n: int, step: int) -> list[slice]:
    """Slices of `step` items (at least one) that cover ``range(n)`` and never pass its end."""
    step = max(1, int(step))
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]
