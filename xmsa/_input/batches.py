"""Walking over data that comes in batches, for any summary that can be merged."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._arrays.core import detach, from_host, is_array, is_tensor, namespace, tracks_gradient, widen
from .._arrays.indexing import spans
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._runtime import thresholds
from .._runtime.devices import on_their_devices
from .checks import as_like, as_matrix, as_predictors, require_finite, require_same_place
from .dask import is_lazy, reduce_blocks
from .frames import FramePieces, as_frame, column_names
from .host import through_numpy
from .names import column_order, require_same_rows
from .rounding import judged_together
from .types import Names

S = TypeVar("S")


@dataclass(frozen=True)
class Batch:
    """Rows in memory whose shapes and weights are checked. The values of `x` and `y` are not, yet.

    `x` is a matrix in its original dtype; `y` is a float vector or matrix, or None; `weights` is a vector
    of the widest float, or None. `columns` and `responses` are the column names of `x` and `y`.
    """

    x: Array
    y: Array | None = None
    weights: Array | None = None
    columns: Names | None = None
    responses: Names | None = None
    first_row: int = 0

    @classmethod
    def of(cls, x: Any, y: Any = None, weights: Any = None, first_row: int = 0) -> "Batch":
        """The entry check for what a user passes."""
        labelled = not all(part is None or is_array(part) for part in (x, y, weights))
        if labelled:
            _require_same_rows(x, y, weights)
        matrix = as_matrix(x, "x", cast=False) if y is None else as_predictors(x, "x")
        columns, responses = (column_names(x), column_names(y)) if labelled else (None, None)
        if y is not None:
            y = as_like(y, "y", matrix)
            if y.ndim not in (1, 2) or y.shape[0] != matrix.shape[0]:
                raise InputError(
                    "y",
                    f"y has shape {tuple(y.shape)}, but x has {matrix.shape[0]} row(s). "
                    "Give one value, or one row of values, for each.",
                )
        if weights is not None:
            weights = _checked_weights(weights, matrix, first_row)
        return cls(matrix, y, weights, columns, responses, first_row)

    @property
    def blocks(self) -> list[Array]:
        """`x`, and `y` as a matrix if there is one."""
        if self.y is None:
            return [self.x]
        return [self.x, self.y[:, None] if self.y.ndim == 1 else self.y]

    @property
    def arrays(self) -> dict[str, Array]:
        """Those of `x`, `y` and `weights` that are there, by name."""
        return {name: a for name in ("x", "y", "weights") if (a := getattr(self, name)) is not None}

    @property
    def has_gradient(self) -> bool:
        return tracks_gradient(self.x, self.y, self.weights)

    def on_host(self, compute: Callable[..., S], *arguments: Any) -> S:
        """``compute(self, *arguments)``, through NumPy if these are CPU tensors that need no gradient."""
        return (through_numpy(compute) if is_tensor(self.x) else compute)(self, *arguments)

    def require_finite(self, checksum: Array | None = None) -> None:
        """Name the first NaN or infinity, unless `checksum`, to which all values contributed, is finite."""
        for values, name, names in ((self.x, "x", self.columns), (self.y, "y", self.responses)):
            if values is not None and namespace(values).isdtype(values.dtype, "real floating"):
                require_finite(values, name, checksum=checksum, columns=names, first_row=self.first_row)


def _require_same_rows(x: Any, y: Any, weights: Any) -> None:
    require_same_rows(y, "y", x)
    require_same_rows(weights, "weights", x)
    require_same_rows(weights, "weights", y, "y")


def _checked_weights(weights: Any, x: Array, first_row: int) -> Array:
    xp = namespace(x)
    weights = widen(as_like(weights, "weights", x))
    if weights.shape != (x.shape[0],):
        raise InputError(
            "weights",
            f"weights has shape {tuple(weights.shape)}, but x has {x.shape[0]} row(s). Give one for each.",
        )
    require_finite(weights, "weights", first_row=first_row)
    if float(xp.min(detach(weights))) < 0:
        row = first_row + int(xp.nonzero(weights < 0)[0][0])
        raise InputError("weights", "weights is negative in row {row}. Use weights of zero or more.", row=row)
    return weights


def _is_table(x: Any) -> bool:
    return len(getattr(x, "shape", ())) == 2


def is_batched(x: Any) -> bool:
    """Whether `x` is a source of batches, such as an iterator, a list of tables or a Dask collection."""
    if isinstance(x, np.ndarray):
        return False
    if is_lazy(x) or isinstance(x, Iterator):
        return True
    if isinstance(x, list | tuple):
        first = x[0] if x else None
        return _is_table(first[0] if isinstance(first, list | tuple) and first else first)
    if is_array(x) or isinstance(x, str | bytes | Mapping | range) or not isinstance(x, Iterable):
        return False
    return not (hasattr(x, "shape") or hasattr(x, "__array__") or as_frame(x) is not None)


def _unpack(item: Any, paired: bool) -> tuple[Any, Any]:
    """The `x` and `y` of what a source yields. Labels that nobody asked for, as a loader's, are dropped."""
    sequence = isinstance(item, list | tuple) and len(item) > 0
    bundled = sequence and (np.ndim(item[0]) == 2 if type(item[0]) is list else np.shape(item[0]) != ())
    if not paired:
        return item[0] if bundled else item, None
    if not (bundled and len(item) == 2):
        raise InputTypeError("y", "y is missing. Pass y, or let each batch be an (x, y) pair.")
    return item[0], item[1]


class _Alongside:
    """Hands out the part of `y` or `weights` that belongs to each batch of `x`."""

    def __init__(self, values: Any, name: str) -> None:
        if is_lazy(values):
            raise InputTypeError(name, f"{name} is a Dask collection, but x is not. Pass {name}.compute().")
        listed = isinstance(values, list | tuple) and len(values) > 0
        parted = is_batched(values) or (listed and len(getattr(values[0], "shape", ())) > 0)
        self.parts = iter(values) if parted else None
        self.values = values
        self.name = name

    def take(self, start: int, count: int) -> Any:
        if self.values is None:
            return None
        if self.parts is not None:
            part = next(self.parts, None)
        else:
            part = _rows_of(self.values, start, count) if start + count <= _length(self.values) else None
        if part is None:
            raise InputError(
                self.name, f"{self.name} ends before x does, in the batch that starts at row {start}."
            )
        return part

    def require_end(self, total: int) -> None:
        if self.values is not None and (
            _length(self.values) > total if self.parts is None else next(self.parts, None) is not None
        ):
            raise InputError(
                self.name, f"{self.name} goes on after the {total} row(s) of x. Give one for each row."
            )


def _length(x: Any) -> int:
    shape = getattr(x, "shape", None)
    return shape[0] if shape else len(x) if isinstance(x, list | tuple | range) else 1


def _rows_of(x: Any, start: int, count: int) -> Any:
    rows = slice(start, start + count)
    return x[rows, ...] if is_array(x) else getattr(x, "iloc", x)[rows]


def addable(first: Array, names: Names | None, second: Array, second_names: Names | None) -> list[int] | None:
    """Check that two summaries, each with a vector over its columns, can be added.

    Returns the order in which to take the columns of the second, or None if they are in order.
    """
    require_same_place(second, "The second summary", first, "the first")
    order = column_order(second_names, names, "The summaries")
    if (p := first.shape[0]) != (q := second.shape[0]):
        raise InputError(
            None, f"Summaries of {p} and of {q} columns cannot be added. Select the same columns."
        )
    return order


def _conform(batch: Batch, first: Batch) -> Batch:
    """`batch` with its columns in the order of the `first` one."""
    where = f"The batch that starts at row {batch.first_row}"
    require_same_place(batch.x, where, first.x, "the first batch")
    changes: dict[str, Any] = {}
    for name, names in (("x", "columns"), ("y", "responses")):
        if (values := getattr(batch, name)) is None:
            continue
        order = column_order(getattr(batch, names), getattr(first, names), "The batches")
        if order is not None:
            changes[name] = namespace(values).take(values, from_host(order, values), axis=1)
        elif values.shape[1:] != (shape := getattr(first, name).shape[1:]):
            raise InputError(
                name,
                f"{where} has {name} rows of shape {tuple(values.shape[1:])}, but the first batch has "
                f"{tuple(shape)}. Give every batch the same columns.",
            )
        if getattr(first, names) not in (None, getattr(batch, names)):
            changes[names] = getattr(first, names)
    return dataclasses.replace(batch, **changes) if changes else batch


def _batches(source: Iterable[Any], y: Any, weights: Any, paired: bool) -> Iterator[Batch]:
    responses, shares = _Alongside(y, "y"), _Alongside(weights, "weights")
    first = None
    start = 0
    for item in on_their_devices(source):
        rows, response = _unpack(item, paired and y is None)
        count = _length(rows)
        response = response if y is None else responses.take(start, count)
        share = shares.take(start, count)
        if count:
            batch = Batch.of(rows, response, share, start)
            if isinstance(source, FramePieces):
                batch = dataclasses.replace(batch, columns=source.columns)
            if first is None:
                # Only its layout is kept, so that its memory can be released.
                first = dataclasses.replace(batch, x=_no_rows(batch.x), y=_no_rows(batch.y), weights=None)
            batch = _conform(batch, first)
            # The first names that appear hold for all later batches.
            if batch.columns or batch.responses:
                first = dataclasses.replace(first, columns=batch.columns, responses=batch.responses)
            yield batch
        start += count
    if first is not None:
        responses.require_end(start)
        shares.require_end(start)


def _no_rows(x: Array | None) -> Any:
    return None if x is None else from_host(np.empty((0, *x.shape[1:])), x)


def reduce_batches(
    x: Any,
    summarise: Callable[[Batch], S],
    combine: Callable[[S, S], S],
    y: Any = None,
    weights: Any = None,
    *,
    paired: bool = False,
    extend: Callable[[S, Batch], S] | None = None,
) -> S:
    """``summarise`` each `Batch` of `x` and ``combine`` the summaries, in row order and in one pass.

    A table in memory is one batch. With `paired`, there must be a `y`: given apart, or in ``(x, y)``
    batches. A `y` or `weights` given apart covers all rows, or is itself a source of matching batches.
    Batches that are empty, or whose weights are all zero, are skipped. Where they come one by one,
    ``extend(total, batch)`` may stand in for summarising and combining each after the first.
    """
    merge = functools.partial(_merged, combine)
    if paired and y is None and (is_lazy(x) or not is_batched(x)):
        raise InputTypeError("y", "y is missing. Pass y, or let x give (x, y) batches.")
    if isinstance(x, FramePieces):
        _require_same_rows(x.source, y, weights)
    if isinstance(x, np.memmap) and x.ndim == 2 and x.nbytes > thresholds.MAPPED_BYTES:
        x = [x[rows] for rows in spans(x.shape[0], thresholds.MAPPED_BYTES // x[0].nbytes)]
    if not is_batched(x):
        batch = x if isinstance(x, Batch) else Batch.of(x, y, weights)
        total = summarise(batch) if _counts(batch) else None
    elif is_lazy(x):
        total = reduce_blocks(functools.partial(_block_summary, summarise), merge, x, y=y, weights=weights)
    else:
        total = None
        with judged_together():
            for batch in filter(_counts, _batches(x, y, weights, paired)):
                if total is None or extend is None:
                    total = merge(total, summarise(batch))
                else:
                    total = extend(total, batch)
    if total is None:
        if weights is None:
            raise InputError(
                "x", "x gave no rows. If it is an iterator, it can be read only once: pass a fresh one."
            )
        raise InputError(
            "weights", "weights are all zero, or x gave no rows. Give at least one row a positive weight."
        )
    return total


def _counts(batch: Batch) -> bool:
    return batch.weights is None or bool(namespace(batch.x).any(batch.weights > 0))


def _block_summary(summarise: Callable[[Batch], S], first_row: int, x: Any, y: Any, weights: Any) -> S | None:
    batch = Batch.of(x, y, weights, first_row) if len(x) else None
    return summarise(batch) if batch and _counts(batch) else None


def _merged(combine: Callable[[S, S], S], *parts: S | None) -> S | None:
    present = [part for part in parts if part is not None]
    return functools.reduce(combine, present) if present else None
