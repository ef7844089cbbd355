"""The plots' arguments as NumPy arrays and labels, and the part of them that is drawn."""

from collections.abc import Iterable, Sequence
from types import UnionType
from typing import Any, TypeAlias

import numpy as np

from .._arrays.core import is_array, to_host
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.types import Names

#: One entry for each row or variable.
Labels: TypeAlias = Iterable[object] | Array


def floats(values: Array) -> np.ndarray:
    return to_host(values).astype(np.float64, copy=False)


def column_of(values: Array, position: int) -> np.ndarray:
    """One response's part of an array that has an axis for the responses only if there are several."""
    return floats(values).reshape(values.shape[0], -1)[:, position]


def require_result(value: object, name: str, kinds: type | UnionType, source: str) -> None:
    if not isinstance(value, kinds):
        raise InputTypeError(name, f"{name} must be the result of {source}, not a {type(value).__name__}.")


def one_each(values: Any, name: str, count: int, what: str) -> Sequence[Any]:
    """An array, series or iterable as a sequence that is indexed by position."""
    if isinstance(values, str) or not (is_array(values) or np.iterable(values)):
        raise InputTypeError(name, f"{name} must hold one entry for each {what}, not be {values!r:.40}.")
    if is_array(values):
        values = to_host(values).tolist()
    entries = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    if len(entries) != count:
        raise InputError(name, f"{name} has {len(entries)} entries, but needs {count}: one for each {what}.")
    return entries


def labels_of_rows(
    labels: Labels | None, names: Names | None, count: int, name: str = "labels"
) -> Sequence[Any]:
    """The `labels` that were given, else the result's own `names`, else positions."""
    return (names or range(count)) if labels is None else one_each(labels, name, count, "row")


def labels_of_variables(
    labels: Labels | None, names: Names | None, count: int, name: str = "labels"
) -> Sequence[Any]:
    if labels is None:
        return names or [f"x{j}" for j in range(count)]
    return one_each(labels, name, count, "variable")


def strongest(strength: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` largest values, in rising order of position."""
    if count >= len(strength):
        return np.arange(len(strength))
    return np.sort(np.argpartition(-strength, count)[:count])


def bin_means(values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The means of at most `bins` equal runs of the rows of a matrix, and the runs' lengths."""
    starts = np.unique(np.arange(bins) * len(values) // bins)
    counts = np.diff(starts, append=len(values))
    return np.add.reduceat(values, starts, dtype=np.float64) / counts[:, None], counts
