"""Walking over data that comes in batches, for any summary that can be merged."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from .._arrays.core import detach, from_host, is_array, is_tensor, namespace, to_host, tracks_gradient, widen
from .._arrays.indexing import spans
from .._arrays.types import Array
from .._errors import InputError, InputTypeError, MissingValueError
from .._options import require_option
from .._runtime import thresholds
from .._runtime.devices import on_their_devices
from .checks import as_like, as_matrix, as_predictors, require_finite, require_same_place
from .dask import is_lazy, reduce_blocks
from .frames import FramePieces, as_frame, column_names
from .host import through_numpy
from .missing import Listwise, Missing, incomplete_rows, kept_rows, with_gaps, without_rows
from .named import NamedArray
from .names import column_order, name_of, require_same_rows
from .rounding import judged_together
from .types import Names

S = TypeVar("S")

#: So many rows are looked at before a batch is summarised in the hope that it is complete.
_GLANCE = 32


@dataclass(frozen=True)
class Batch:
    """Rows in memory whose shapes and weights are checked. The values of `x` and `y` are not, yet.

    `x` is a matrix in its original dtype; `y` is a float vector or matrix, or None; `weights` is a vector
    of the widest float, or None. `columns` and `responses` are the column names of `x` and `y`.
    `dropped` holds the positions, counted from `first_row`, of the incomplete rows that were taken out.
    """

    x: Array
    y: Array | None = None
    weights: Array | None = None
    columns: Names | None = None
    responses: Names | None = None
    first_row: int = 0
    dropped: Array | None = None

    @classmethod
    def of(
        cls, x: Any, y: Any = None, weights: Any = None, first_row: int = 0, *, gaps: bool = False
    ) -> "Batch":
        """The entry check for what a user passes. With `gaps` a weight may be NaN, until `complete`."""
        labelled = not all(
            part is None or (is_array(part) and not isinstance(part, NamedArray)) for part in (x, y, weights)
        )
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
            weights = _checked_weights(weights, matrix, first_row, gaps)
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

    def complete(self) -> "Batch":
        """The rows that have no NaN in `x`, `y` or `weights`, which may be none."""
        if not len(dropped := incomplete_rows(*self.arrays.values())):
            return self
        kept = {name: without_rows(values, dropped) for name, values in self.arrays.items()}
        return dataclasses.replace(self, **kept, dropped=from_host(dropped, self.x))

    @property
    def positions(self) -> np.ndarray:
        """Where each row is in the input."""
        n = self.x.shape[0]
        kept = np.arange(n) if self.dropped is None else kept_rows(n + self.dropped.shape[0], self.dropped)
        return self.first_row + kept

    def _looks_complete(self) -> bool:
        step = -(-self.x.shape[0] // _GLANCE)
        xp = namespace(self.x)
        return not any(bool(xp.any(xp.isnan(block[::step, :]))) for block in self.blocks)

    def _empty_columns(self) -> frozenset[tuple[str, Any]]:
        found = set()
        for name, values in self.arrays.items():
            xp, names = namespace(values), self.columns if name == "x" else self.responses
            for j in np.flatnonzero(to_host(xp.all(xp.isnan(values), axis=0))).tolist():
                found.add((name, name_of(j, names) if values.ndim == 2 else None))
        return frozenset(found)

    def on_host(self, compute: Callable[..., S], *arguments: Any) -> S:
        """``compute(self, *arguments)``, through NumPy if these are CPU tensors that need no gradient."""
        return (through_numpy(compute) if is_tensor(self.x) else compute)(self, *arguments)

    def require_finite(self, checksum: Array | None = None) -> None:
        """Name the first NaN or infinity, unless `checksum`, to which all values contributed, is finite."""
        if checksum is not None and bool(namespace(checksum).all(namespace(checksum).isfinite(checksum))):
            return
        for values, name, names in ((self.x, "x", self.columns), (self.y, "y", self.responses)):
            if values is not None and namespace(values).isdtype(values.dtype, "real floating"):
                in_place = values if self.dropped is None else with_gaps(values, self.dropped, 0)
                require_finite(in_place, name, checksum=checksum, columns=names, first_row=self.first_row)


def _require_same_rows(x: Any, y: Any, weights: Any) -> None:
    require_same_rows(y, "y", x)
    require_same_rows(weights, "weights", x)
    require_same_rows(weights, "weights", y, "y")


def _checked_weights(weights: Any, x: Array, first_row: int, gaps: bool) -> Array:
    xp = namespace(x)
    weights = widen(as_like(weights, "weights", x))
    if weights.shape != (x.shape[0],):
        raise InputError(
            "weights",
            f"weights has shape {tuple(weights.shape)}, but x has {x.shape[0]} row(s). Give one for each.",
        )
    present = xp.where(xp.isnan(weights), 0.0, weights) if gaps else weights
    require_finite(present, "weights", first_row=first_row)
    if float(xp.min(detach(present))) < 0:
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
    if isinstance(item, Mapping):
        raise InputTypeError(
            "x", "The batches of x are dicts. Pick from each, as in (batch[key] for batch in x)."
        )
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


def _batches(source: Iterable[Any], y: Any, weights: Any, paired: bool, gaps: bool) -> Iterator[Batch]:
    responses, shares = _Alongside(y, "y"), _Alongside(weights, "weights")
    first = None
    start = 0
    for item in on_their_devices(source):
        rows, response = _unpack(item, paired and y is None)
        count = _length(rows)
        response = response if y is None else responses.take(start, count)
        share = shares.take(start, count)
        if count:
            batch = Batch.of(rows, response, share, start, gaps=gaps)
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


def _gathered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """`batches` with the small ones joined, since a summary costs much the same for few rows as for many."""
    held: list[Batch] = []
    entries = 0
    for batch in batches:
        n, p = batch.x.shape[0], sum(block.shape[1] for block in batch.blocks)
        least, most = thresholds.GATHERED_ENTRIES
        enough = min(max(least, thresholds.GATHERED_ROWS_PER_COLUMN * p * p), most)
        small = 2 * n * p < enough and _counts(batch)
        if held and not (small and entries < enough and _layout(batch) == _layout(held[0])):
            yield _drained(held)
            entries = 0
        if small:  # Its source may go on to overwrite it.
            copies = {name: namespace(a).astype(a, a.dtype, copy=True) for name, a in batch.arrays.items()}
            held.append(dataclasses.replace(batch, **copies))
            entries += n * p
        else:
            yield batch
    if held:
        yield _drained(held)


def _layout(batch: Batch) -> tuple[Any, ...]:
    return batch.columns, batch.responses, [values.dtype for values in batch.arrays.values()]


def _drained(batches: list[Batch]) -> Batch:
    """The `batches` as one. The list is emptied, to release their memory."""
    first, xp = batches[0], namespace(batches[0].x)
    joined = {name: xp.concat([getattr(batch, name) for batch in batches]) for name in first.arrays}
    batches.clear()
    return dataclasses.replace(first, **joined)


def _no_rows(x: Array | None) -> Any:
    return None if x is None else from_host(np.empty((0, *x.shape[1:])), x)


class _Tally(NamedTuple):
    """The `summary` of `length` rows, if any of them count, and the positions of the `dropped` ones.

    `empty` holds the argument and name of each column that has no value. It is None if there are no rows.
    """

    summary: Any = None
    length: int = 0
    dropped: np.ndarray = np.empty(0, np.int64)
    empty: frozenset[tuple[str, Any]] | None = None


def _tally(
    summarise: Callable[[Batch], Any], of_gaps: Any, missing: Missing, finds_gaps: bool, batch: Batch
) -> _Tally:
    length = batch.x.shape[0]
    if missing == "raise":
        return _Tally(summarise(batch) if _counts(batch) else None, length, empty=frozenset())
    # A missing weight is found by no summary, and a batch that does not count gets none.
    weighed = batch.weights is None or (_counts(batch) and bool(namespace(batch.x).all(batch.weights >= 0)))
    if finds_gaps and weighed and batch._looks_complete():
        with contextlib.suppress(MissingValueError):
            return _Tally(summarise(batch), length, empty=frozenset())
    if missing == "pairwise":
        return _Tally(of_gaps(batch) if _counts(batch) else None, length, empty=frozenset())
    kept = batch.complete()
    summary = summarise(kept) if _counts(kept) else None
    tally = _Tally(summary, length, empty=frozenset() if kept.x.shape[0] else batch._empty_columns())
    return tally if kept.dropped is None else tally._replace(dropped=to_host(kept.dropped))


def _joined(combine: Callable[[Any, Any], Any], *parts: _Tally) -> _Tally:
    summaries = [part.summary for part in parts if part.summary is not None]
    starts = np.cumsum([0, *(part.length for part in parts)]).tolist()
    empty = [part.empty for part in parts if part.empty is not None]
    return _Tally(
        functools.reduce(combine, summaries) if summaries else None,
        starts[-1],
        np.concat([part.dropped + start for part, start in zip(parts, starts, strict=False)]),
        frozenset.intersection(*empty) if empty else None,
    )


def reduce_batches(
    x: Any,
    summarise: Callable[[Batch], S],
    combine: Callable[[S, S], S],
    y: Any = None,
    weights: Any = None,
    *,
    paired: bool = False,
    extend: Callable[[S, Batch], S] | None = None,
    missing: Missing = "raise",
    finds_gaps: bool = False,
    of_gaps: Callable[[Batch], S] | None = None,
    record: Callable[[S, np.ndarray | None, int], S] | None = None,
) -> S:
    """``summarise`` each `Batch` of `x` and ``combine`` the summaries, in row order and in one pass.

    A table in memory is one batch. With `paired`, there must be a `y`: given apart, or in ``(x, y)``
    batches. A `y` or `weights` given apart covers all rows, or is itself a source of matching batches.
    Batches that are empty, or whose weights are all zero, are skipped. Where they come one by one, small ones
    are joined, and ``extend(total, batch)`` may stand in for summarising and combining each later one.

    With ``missing="drop"``, only complete rows are summarised. Each batch is searched for gaps first, unless
    `summarise` `finds_gaps` by itself and raises `MissingValueError`. The result is
    ``record(total, dropped, length)``, with the positions that were dropped, or None, among `length` rows.
    ``missing="pairwise"`` needs `of_gaps`, which summarises a batch that may have NaN in `x`.
    """
    if missing != "raise":
        require_option(missing, "missing", Listwise if of_gaps is None else Missing)
    if paired and y is None and (is_lazy(x) or not is_batched(x)):
        raise InputTypeError("y", "y is missing. Pass y, or let x give (x, y) batches.")
    if isinstance(x, FramePieces):
        _require_same_rows(x.source, y, weights)
    if isinstance(x, np.memmap) and x.ndim == 2 and x.nbytes > thresholds.MAPPED_BYTES:
        x = [x[rows] for rows in spans(x.shape[0], thresholds.MAPPED_BYTES // x[0].nbytes)]
    gaps = missing == "drop"
    tally_of = functools.partial(_tally, summarise, of_gaps, missing, finds_gaps)
    if not is_batched(x):
        tally = tally_of(x if isinstance(x, Batch) else Batch.of(x, y, weights, gaps=gaps))
    elif is_lazy(x):
        of_block = functools.partial(_block_tally, tally_of, gaps)
        tally = reduce_blocks(of_block, functools.partial(_joined, combine), x, y=y, weights=weights)
    else:
        total: Any = None

        def add(batch: Batch) -> S:
            if total is None:
                return summarise(batch)
            return combine(total, summarise(batch)) if extend is None else extend(total, batch)

        def add_gaps(batch: Batch) -> S:
            part = cast(Callable[[Batch], S], of_gaps)(batch)
            return part if total is None else combine(total, part)

        parts = [_Tally()]
        with judged_together():
            batches = _batches(x, y, weights, paired, gaps)
            for batch in batches if isinstance(x, FramePieces) else _gathered(batches):
                part = _tally(add, add_gaps, missing, finds_gaps, batch)
                total = total if part.summary is None else part.summary
                parts.append(part._replace(summary=None))
        tally = _joined(combine, *parts)._replace(summary=total)
    if tally.summary is None:
        raise _nothing_to_summarise(tally, weighted=weights is not None)
    if record is None:
        return tally.summary
    return record(tally.summary, tally.dropped if len(tally.dropped) else None, tally.length)


def joint_dropped(first: Array | None, length: int, second: Array | None) -> Any:
    """The positions dropped from two tables, one after the other, the `first` of `length` rows."""
    if second is None:
        return first
    return second + length if first is None else namespace(first).concat([first, second + length])


def no_values(argument: str, column: Any) -> InputError:
    """The error for a `column` that is wholly missing. A vector has the column None."""
    if column is None:
        return InputError(argument, "{argument} has no values: all are missing.")
    template = "Column {column!r} of {argument} has no values: all are missing. Leave that column out."
    return InputError(argument, template, column=column)


def _nothing_to_summarise(tally: _Tally, weighted: bool) -> InputError:
    if tally.empty:
        return no_values(*min(tally.empty, key=str))
    if 0 < len(tally.dropped) == tally.length:
        return InputError(
            "x", "Every row of {argument} has a missing value. Leave out the columns with the most gaps."
        )
    if weighted:
        return InputError(
            "weights", "weights are all zero, or x gave no rows. Give at least one row a positive weight."
        )
    return InputError(
        "x", "x gave no rows. If it is an iterator, it can be read only once: pass a fresh one."
    )


def _counts(batch: Batch) -> bool:
    return batch.x.shape[0] > 0 if batch.weights is None else bool(namespace(batch.x).any(batch.weights > 0))


def _block_tally(
    tally_of: Callable[[Batch], _Tally], gaps: bool, first_row: int, x: Any, y: Any, weights: Any
) -> _Tally:
    return tally_of(Batch.of(x, y, weights, first_row, gaps=gaps)) if len(x) else _Tally()
