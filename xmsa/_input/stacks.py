"""Stacks: arrays with dimensions in front of their rows and columns, whose matrices are treated apart."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from .._arrays.core import (
    device,
    float_dtype,
    from_host,
    is_array,
    namespace,
    on_cpu,
    to_host,
    tracks_gradient,
)
from .._arrays.floats import largest_magnitude, precision_of, quiet_overflow
from .._arrays.indexing import spans
from .._arrays.linalg import subset
from .._arrays.types import Array
from .._context import holding
from .._errors import InputError, InputTypeError, matrix_at_hand
from .._runtime import thresholds
from .._runtime.memory import require_memory
from .checks import as_array, as_like, as_matrix, require_same_place, require_unmasked
from .dask import is_lazy
from .rounding import EXACT_UP_TO, unjudged

Shape: TypeAlias = tuple[int, ...]
#: From 3-D stacks of one length: the results for all their matrices, then a mask of those that are certain.
Route: TypeAlias = Callable[..., Sequence[Array]]


class _Part(NamedTuple):
    """The `results` for the matrices at some rising `positions`."""

    positions: np.ndarray
    results: Sequence[Array]


def is_stack(x: Any) -> TypeGuard[Any]:
    """Whether `x` is an array of over two dimensions. A list of matrices is batches of rows instead."""
    return getattr(x, "ndim", 0) > 2 and is_array(x) and not is_lazy(x)


def _is_plain(x: Array) -> bool:
    """Whether the dtype is one of numbers, and no wider than float64."""
    return not isinstance(x, np.ndarray) or (x.dtype.kind in "biuf" and x.dtype.itemsize <= 8)


def _checked(x: Any, name: str) -> Any:
    """As much of the entry check as does not depend on the values, which are judged a matrix at a time."""
    if isinstance(x, np.ndarray):
        require_unmasked(x, name)
        x = np.asarray(x)
    if 0 in x.shape[-2:] or (0 not in x.shape and _is_plain(x)):
        with unjudged():
            return as_array(x, name, cast=False)
    return x


def as_partners(**given: Any) -> tuple[Any, Any]:
    """Two arguments, of which one is a stack and the other may be a matrix, in one library and place."""

    def checked(name: str, value: Any) -> Any:
        if is_stack(value):
            return _checked(value, name)
        with unjudged() if is_array(value) else contextlib.nullcontext():
            return as_matrix(value, name, cast=not is_array(value))

    (name, x), (other, y) = ((name, checked(name, value)) for name, value in given.items())
    if not is_array(given[name]):
        x = from_host(x, y)
    elif isinstance(y, np.ndarray) and not isinstance(x, np.ndarray):
        y = from_host(y, x) if _is_plain(y) and y.dtype.isnative else as_like(y, other, x, name)
    require_same_place(y, other, x, name)
    return x, y


def _leading_shape(stacks: dict[str, Array]) -> Shape:
    try:
        return np.broadcast_shapes(*(tuple(x.shape[:-2]) for x in stacks.values()))
    except ValueError:
        (name, x), (other, y) = stacks.items()
        raise InputError(
            other,
            f"{name} is a stack of {tuple(x.shape[:-2])} matrices and {other} of {tuple(y.shape[:-2])}, "
            "which do not broadcast. Give them the same leading dimensions, or 1 where a matrix is shared.",
        ) from None


def _flat(x: Array, leading: Shape) -> Any:
    """`x` with one leading dimension, which stands for all of `leading`."""
    xp, matrix = namespace(x), tuple(x.shape[-2:])
    if tuple(x.shape[:-2]) != leading:
        x = xp.broadcast_to(x, leading + matrix)
    return x if x.ndim == 3 else xp.reshape(x, (-1, *matrix))


def all_rows(x: Array) -> Any:
    """The rows of a stack as one matrix."""
    return namespace(x).reshape(x, (-1, x.shape[-1]))


@contextlib.contextmanager
def _naming(position: int, leading: Shape, stacks: dict[str, Array]) -> Iterator[None]:
    """A context whose errors and warnings name the matrix at a flat `position`."""
    index = tuple(map(int, np.unravel_index(position, leading)))
    try:
        with holding(matrix_at_hand, index):
            yield
    except (InputError, InputTypeError) as error:
        argument = stacks.get(error.argument or "")
        if argument is not None and (own := argument.shape[:-2]):
            error._place_in(tuple(i % size for i, size in zip(index[-len(own) :], own, strict=True)))
        elif position or (argument is None and error.column is not None):
            error._place_in(index)  # Otherwise the fault is in an option, or in a matrix that all share.
        raise


def _floats(x: Array) -> Any:
    return namespace(x).astype(x, float_dtype(x), copy=False)


def _converts_exactly(x: Array) -> bool:
    if _is_plain(x) and namespace(x).isdtype(x.dtype, "integral"):
        return largest_magnitude(_floats(x)) < EXACT_UP_TO[precision_of(x)]
    return _is_plain(x)


def _are_finite(stacks: list[Array]) -> np.ndarray:
    xp = namespace(stacks[0])
    return np.all([to_host(xp.all(xp.isfinite(_floats(x)), axis=(1, 2))) for x in stacks], axis=0)


def _certain_part(route: Route, stacks: list[Array]) -> _Part | None:
    """What `route` can answer. It runs again without the other matrices, which could spoil a gradient."""
    positions = np.arange(stacks[0].shape[0])
    while len(positions):
        chosen = [subset(x, positions) for x in stacks]
        try:
            with quiet_overflow():
                *results, mask = route(*chosen)
        except (InputError, InputTypeError):
            if (certain := _are_finite(chosen)).all():
                break
        else:
            if (certain := to_host(mask)).all():
                return _Part(positions, results)
        positions = positions[certain]
    return None


def _certain_parts(route: Route, stacks: list[Array]) -> Iterator[_Part]:
    entries = sum(math.prod(x.shape[1:]) for x in stacks)
    if (on_cpu(stacks[0]) and entries > thresholds.STACKED_MATRIX) or not all(map(_converts_exactly, stacks)):
        return
    pieces = spans(stacks[0].shape[0], thresholds.STACKED_ENTRIES // entries)
    for piece in pieces:
        if part := _certain_part(route, stacks if len(pieces) == 1 else [x[piece, ...] for x in stacks]):
            yield part._replace(positions=part.positions + piece.start)


def _matrices(x: Array, positions: list[int]) -> Iterator[Array]:
    if tracks_gradient(x):  # Going backward, each slice would cost as much as the whole.
        return map(namespace(x).unstack(x).__getitem__, positions)
    return (x[k, ...] for k in positions)


def _joined(parts: list[_Part], shapes: Sequence[Shape], leading: Shape) -> list[Any]:
    positions = np.concat([part.positions for part in parts])
    joined = []
    for pieces, shape in zip(zip(*(part.results for part in parts), strict=True), shapes, strict=True):
        xp = namespace(pieces[0])
        whole = pieces[0]
        if len(parts) > 1:
            sizes = ((len(part.positions), *shape) for part in parts)
            whole = xp.concat(list(map(xp.reshape, pieces, sizes)))
        if np.any(np.diff(positions) < 0):
            whole = xp.take(whole, from_host(np.argsort(positions), whole), axis=0)
        joined.append(xp.reshape(whole, leading + shape))
    return joined


def _no_results(stacks: list[Array], shapes: Sequence[Shape], leading: Shape) -> list[Any]:
    """Empty arrays, through which a gradient still reaches the `stacks`."""
    xp = namespace(stacks[0])
    zero: Any = sum(xp.sum(_floats(x[..., :0, :])) for x in stacks)
    return [xp.zeros(leading + shape, dtype=zero.dtype, device=device(zero)) + zero for shape in shapes]


def map_stacks(
    function: Callable[..., Sequence[Array]],
    stacks: dict[str, Any],
    shapes: Sequence[Shape],
    route: Route | None = None,
) -> list[Any]:
    """The arrays, of these `shapes`, that `function` gives for each matrix of one or two named `stacks`.

    Two come from `as_partners`, and broadcast. A `route` takes many small matrices at once, and leaves to
    `function` those of which it is not certain. If it raises an error, `function` finds the matrix at fault.
    """
    stacks = {name: _checked(x, name) for name, x in stacks.items()}
    first, leading = next(iter(stacks.values())), _leading_shape(stacks)
    if not (count := math.prod(leading)):
        return _no_results(list(stacks.values()), shapes, leading)
    size = count * sum(map(math.prod, shapes)) * (4 if precision_of(first) == "float32" else 8)
    require_memory(2 * size, first, f"The result for {count:,} matrices", "Pass a part of them at a time.")

    flat = [_flat(x, leading) for x in stacks.values()]
    parts = list(_certain_parts(route, flat)) if route else []
    pending = np.ones(count, bool)
    for part in parts:
        pending[part.positions] = False
    if left := np.flatnonzero(pending).tolist():
        for k, *matrices in zip(left, *(_matrices(x, left) for x in flat), strict=True):
            with _naming(k, leading, stacks):
                parts.append(_Part(np.array([k]), function(*matrices)))
    return _joined(parts, shapes, leading)


def map_stack(
    function: Callable[..., Array], stacks: dict[str, Any], shape: Shape, route: Route | None = None
) -> Any:
    """`map_stacks` for a `function` that gives one array."""
    return map_stacks(lambda *matrices: [function(*matrices)], stacks, [shape], route)[0]


def map_stacked_rows(function: Callable[[Array], Array], x: Any, name: str) -> Any:
    """`function` of each matrix of the stack `x` in one call, if it treats each row by itself."""
    x = _checked(x, name)
    xp, leading, rows = namespace(x), tuple(x.shape[:-2]), all_rows(x)
    if is_empty := 0 in leading:  # A row shows the shape of the result. Every metric accepts this one.
        rows = xp.concat([rows, xp.eye(1, x.shape[-1], dtype=x.dtype, device=device(x))])
    try:
        result = function(rows)
    except (InputError, InputTypeError) as error:
        if error.row is None or error.argument != name:
            raise
        failure, k = error, error.row // x.shape[-2]
    else:
        result = result[:0, ...] if is_empty else result
        return namespace(result).reshape(result, (*x.shape[:-1], *result.shape[1:]))
    with _naming(k, leading, {name: x}):  # The same error, with the row's place in its own matrix.
        function(_flat(x, leading)[k, ...])
    raise failure
