"""Refusing numbers that floats would spoil: huge integers, long doubles, decimals and fractions.

Rounding does no harm while it is small beside the differences within a column, as for nanosecond timestamps
that span a minute. Each column is judged by its extremes and a sample of its rows.
"""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from fractions import Fraction
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import from_host, namespace, on_cpu, to_host
from .._arrays.floats import quiet_overflow
from .._arrays.types import Array
from .._context import holding
from .._errors import InputError
from .._messages import Message

#: The rounding that a column may have, as a share of its range.
_TOLERANCE = {"float64": 1e-6, "float32": 1e-3}
#: The share by which rounding may change a gap between neighbouring values.
_GAP_TOLERANCE = 0.1
#: Where the sampled rows lie. Multiples of the golden ratio follow no period that the data might have.
_POSITIONS = np.sort(np.arange(64) * (5**0.5 - 1) / 2 % 1)
_MOST_POOLED = 1024
#: Floats hold every integer up to here.
EXACT_UP_TO = {"float64": 2**53, "float32": 2**24}


class Sample(NamedTuple):
    """Some values of each column, as ``rounded + 1j * error``: complex numbers sort by both in turn.

    A sample cut down to its extremes is not `representative`: its gaps say nothing of the column's.
    """

    values: np.ndarray
    precision: str
    representative: bool = True

    def joined(self, other: "Sample") -> "Sample":
        values = np.concatenate([self.values, other.values])
        if self.representative and other.representative and len(values) <= _MOST_POOLED:
            return Sample(values, self.precision)
        rows = [pick(key, axis=0) for key in (values, values.imag) for pick in (np.argmin, np.argmax)]
        return Sample(
            np.take_along_axis(values, np.stack(rows), axis=0), self.precision, representative=False
        )

    def unresolved(self) -> np.ndarray:
        """For each column, whether rounding shows beside its range, or spoils half of its gaps."""
        with quiet_overflow():
            steps = np.diff(np.sort(self.values, axis=0), axis=0)
            gaps = steps.real + steps.imag
            coarse = np.ptp(self.values.imag, axis=0) > _TOLERANCE[self.precision] * gaps.sum(axis=0)
            changed = np.count_nonzero(np.abs(steps.imag) > _GAP_TOLERANCE * gaps, axis=0)
        return coarse | (
            self.representative & (changed > 0) & (2 * changed >= np.count_nonzero(gaps, axis=0))
        )


#: The name of the argument, the label of a frame's column, and the shape of a row.
Key = tuple[str, Any, tuple[int, ...]]
Pool = dict[Key, Sample]
_pool: contextvars.ContextVar[Pool | None] = contextvars.ContextVar("xmsa.rounding", default=None)


def _refusal(key: Key, flagged: Any, problem: Message) -> InputError:
    """The error for the first column that is `flagged`."""
    name, label, row_shape = key
    if label is None and len(row_shape) != 1:
        return InputError(name, "{argument} {problem}", problem=problem)
    column = int(np.argmax(flagged)) if label is None else label
    return InputError(name, "Column {column!r} of {argument} {problem}", column=column, problem=problem)


def judge(samples: Pool) -> None:
    """Refuse the first unresolved column, or add the samples to the pool if one is being collected."""
    pool = _pool.get()
    for key, sample in samples.items():
        if pool is not None:
            pool[key] = pool[key].joined(sample) if key in pool else sample
        elif (unresolved := sample.unresolved()).any():
            size = np.abs(sample.values.real[:, np.argmax(unresolved)]).max()
            template = (
                "has values near {size:.3g} that lie too close together for {precision}, which would round "
                "off their differences. Subtract an offset first, such as the least value, or convert to "
                "{precision} yourself to accept the rounding."
            )
            raise _refusal(key, unresolved, Message(template, size=size, precision=sample.precision))


@contextlib.contextmanager
def unjudged() -> Iterator[Pool]:
    """A context that only collects samples. New rows need no check: their fit has set the scale."""
    pool: Pool = {}
    with holding(_pool, pool):
        yield pool


@contextlib.contextmanager
def judged_together(name: str | None = None) -> Iterator[None]:
    """A context in which tables are parts of one: the batches of each argument, or all under one `name`."""
    with unjudged() as pool:
        yield
    if pool:
        judge(merged({(name or key[0], *key[1:]): sample} for key, sample in pool.items()))


def merged(pools: Iterable[Pool]) -> Pool:
    with unjudged() as total:
        for pool in pools:
            judge(pool)
    return total


def _sampled_rows(x: Array) -> np.ndarray:
    if (n := x.shape[0]) <= len(_POSITIONS):
        return to_host(x)
    rows = (n * _POSITIONS).astype(np.int64)
    return to_host(x)[rows] if on_cpu(x) else to_host(namespace(x).take(x, from_host(rows, x), axis=0))


def has_huge_values(x: Array, precision: str = "float64") -> bool:
    """Whether `x` reaches the integers that floats cannot all hold. A few such values do no harm."""
    rows, limit = _sampled_rows(x), EXACT_UP_TO[precision]
    return bool(rows.max() >= limit or rows.min() <= -limit)


def _exactly(value: Any) -> int | float | Fraction:
    """A number of any type as one that Python compares and subtracts without rounding."""
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float) or not hasattr(value, "as_integer_ratio"):
        return float(value)
    return Fraction(*value.as_integer_ratio())


def _error(value: Any, rounded: float) -> float:
    value = _exactly(value)
    return float(value - type(value)(rounded))


def _errors(exact: np.ndarray, rounded: np.ndarray) -> np.ndarray:
    if exact.dtype.kind in "iu":
        low = exact % 2**11  # The rest has at most 53 bits.
        return (exact - low).astype(np.float64) - rounded + low
    if exact.dtype.kind == "O":
        return np.vectorize(_error, otypes=[np.float64])(exact, rounded)
    return (exact - rounded).astype(np.float64)


def require_resolved(x: Array, name: str, label: Any = None, precision: str = "float64") -> None:
    """Refuse `x` if rounding would spoil a column. `label` names `x` if it is a column of a frame."""
    row_shape = tuple(x.shape[1:])
    table = namespace(x).reshape(x, (x.shape[0], -1))
    rows = _sampled_rows(table)
    rounded = rows.astype(precision)
    size = np.abs(rounded).max(axis=0)
    with quiet_overflow():
        narrow = np.spacing(size) > _TOLERANCE[precision] * np.ptp(rounded, axis=0)
        if rows.dtype.kind in "iu":
            narrow &= size >= EXACT_UP_TO[precision]
        if narrow.any():  # The other rows may widen the range, or be the only ones that differ.
            columns = to_host(table)[:, narrow]
            columns = np.frompyfunc(_exactly, 1, 1)(columns) if columns.dtype == object else columns
            rows = np.concatenate([rows[:1], rows[:1], rows])
            rows[:2, narrow] = columns.min(axis=0), columns.max(axis=0)
            rounded = rows.astype(precision)
        values = rounded + 1j * _errors(rows, rounded)
    judge({(name, label, row_shape): Sample(values, precision)})


def require_in_range(x: np.ndarray, rounded: np.ndarray, name: str) -> None:
    """Refuse finite values that overflow float64, and columns that underflow as a whole."""
    vanishing = np.abs(rounded).max(axis=0) < np.finfo(np.float64).smallest_normal
    for suspect, fault in ((np.isinf(rounded), "large"), (np.broadcast_to(vanishing, x.shape), "small")):
        lost = np.zeros(x.shape, bool)
        lost[suspect] = x[suspect] != rounded[suspect]
        if lost.any():
            problem = Message(f"has values too {fault} for float64. Rescale them, or take logarithms.")
            raise _refusal((name, None, x.shape[1:]), lost.any(axis=0), problem)
