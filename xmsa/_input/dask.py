"""Dask arrays and data frames, as sequences of row blocks."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays.core import is_array
from .._arrays.indexing import spans
from .._arrays.types import Array
from .._errors import InputError
from .._runtime import thresholds
from .._runtime.calls import guarded
from .._runtime.devices import on_device_of, use_device_of
from .checks import as_array
from .rounding import Pool, judge, merged, unjudged


def is_lazy(x: object) -> bool:
    """Whether `x` is a Dask array, data frame or series."""
    return "dask" in sys.modules and hasattr(type(x), "__dask_graph__") and hasattr(x, "to_delayed")


def known_lengths(x: Any) -> tuple[int, ...] | None:
    """The number of rows in each block of `x`, if that is known without computing."""
    return x.chunks[0] if is_array(x) and not any(map(math.isnan, x.chunks[0])) else None


def row_blocks(x: Any, name: str, *, optimize: bool = True) -> list[Any]:
    """One delayed table for each block of rows. Optimising may join blocks, so that two inputs fall apart."""
    if not is_array(x):
        return list(x.to_delayed(optimize_graph=optimize))
    if x.ndim not in (1, 2):
        raise InputError(name, f"{name} has shape {x.shape}. Reshape it to (rows, columns).")
    whole_rows = x if x.ndim == 1 or x.numblocks[1] == 1 else x.rechunk({1: -1})
    return list(whole_rows.to_delayed(optimize_graph=optimize).ravel())


def matching_blocks(values: Any, name: str, x: Any) -> list[Any]:
    """The part of `values`, lazy or not, that belongs to each of the unoptimised `row_blocks` of `x`."""
    import dask

    if is_lazy(values) and not known_lengths(values):
        blocks = row_blocks(values, name, optimize=False)
        count = x.numblocks[0] if is_array(x) else x.npartitions
        if len(blocks) != count:
            raise InputError(
                name, f"{name} has {len(blocks)} partition(s), but x has {count}. Partition them alike."
            )
        return blocks
    lengths = known_lengths(x) or dask.compute(*map(dask.delayed(len), row_blocks(x, "x", optimize=False)))
    values = values if is_array(values) or hasattr(values, "iloc") else as_array(values, name, cast=False)
    if values.shape[:1] != (sum(lengths),):
        raise InputError(
            name, f"{name} has shape {values.shape}, but x has {sum(lengths)} row(s). Give one for each."
        )
    if is_lazy(values):
        return row_blocks(values.rechunk({0: lengths}), name, optimize=False)
    rows, ends = getattr(values, "iloc", values), np.cumsum(lengths).tolist()
    return [dask.delayed(rows[end - n : end], traverse=False) for n, end in zip(lengths, ends, strict=True)]


@guarded
def _in_partition(function: Callable[..., Any], index: int | None, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except InputError as error:
        if index is None:
            raise
        template = "In partition {index}, counting rows from its start: {cause}"
        raise type(error)(
            error.argument, template, index=index, cause=error.message, row=error.row, column=error.column
        ) from None


def _tasks(function: Callable[..., Any], x: Any, *blocks: Sequence[Any]) -> list[Any]:
    """``function(first_row, *block)`` for each block of `x`, delayed. The row is 0 where it is unknown."""
    import dask

    lengths = known_lengths(x)
    starts = np.cumsum([0, *lengths]).tolist() if lengths else [0] * len(blocks[0])
    call = dask.delayed(functools.partial(_in_partition, function), pure=False)
    return [
        call(None if lengths else index, starts[index], *block)
        for index, block in enumerate(zip(*blocks, strict=True))
    ]


def _summarised(summarise: Callable[..., Any], *block: Any) -> tuple[Any, Pool]:
    with unjudged() as pool:
        return summarise(*block), pool


def _combined(combine: Callable[..., Any], *parts: tuple[Any, Pool]) -> tuple[Any, Pool]:
    summaries, pools = zip(*parts, strict=True)
    return guarded(combine)(*summaries), merged(pools)


def reduce_blocks(
    summarise: Callable[..., Any], combine: Callable[..., Any], x: Any, **alongside: Any
) -> Any:
    """Compute ``summarise(first_row, x, *alongside)`` for each block, and ``combine(*parts)`` up a tree."""
    import dask

    blocks = row_blocks(x, "x", optimize=all(values is None for values in alongside.values()))
    others = [
        [None] * len(blocks) if values is None else matching_blocks(values, name, x)
        for name, values in alongside.items()
    ]
    level = _tasks(functools.partial(_summarised, summarise), x, blocks, *others)
    join = dask.delayed(functools.partial(_combined, combine), pure=False)
    while len(level) > 1:
        level = [join(*level[span]) for span in spans(len(level), thresholds.DASK_FAN_IN)]
    total, pool = level[0].compute()
    judge(pool)
    use_device_of([total])
    return total


def sample_row(x: Any) -> Any:
    """A row of zeros in memory, with the columns and types of `x`."""
    if is_array(x):
        return np.zeros_like(x._meta, shape=(1, *x.shape[1:]))
    from dask.dataframe.utils import meta_nonempty

    return meta_nonempty(x._meta)


def map_blocks(function: Callable[[int, Any], Array], x: Any, name: str, like: Array) -> Any:
    """A Dask array of ``function(first_row, block)``, whose rows are `like` those of the given result."""
    import dask.array as da

    empty = like[:0, ...]

    def apply(first_row: int, block: Any) -> Array:
        with on_device_of(empty):
            return function(first_row, block) if len(block) else empty

    tasks = _tasks(apply, x, row_blocks(x, name))
    lengths = known_lengths(x) or [math.nan] * len(tasks)
    pieces = [
        da.from_delayed(task, (n, *like.shape[1:]), meta=empty)
        for task, n in zip(tasks, lengths, strict=True)
    ]
    return da.concatenate(pieces)
