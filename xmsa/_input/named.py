"""The NumPy array that a scaling or a transform of a data frame gives, which remembers its names."""

from typing import Any, NamedTuple

import numpy as np

from .types import Names

#: Odd, and with no pattern in its bits: 2**64 over the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Labels(NamedTuple):
    """A pandas index for the `rows`, and names for the `columns`. Either may be None."""

    rows: Any = None
    columns: Names | None = None


def _fingerprint(values: np.ndarray) -> tuple[Any, ...]:
    """What changes if rows or columns change places. Sums of the bits are exact, and take NaN as it comes."""
    if values.ndim != 2:
        return ()
    bits = values.view(f"u{values.itemsize}")
    factors = np.cumprod(np.full(max(bits.shape), _MIXER))
    sums = np.einsum("ij,j->i", bits, factors[: bits.shape[1]].astype(bits.dtype))
    mixed = (sums ^ (sums >> 4 * values.itemsize)).astype(np.uint64)
    return values.shape, values.dtype, int(mixed @ factors[: len(mixed)])


class NamedArray(np.ndarray):
    """An array whose names hold while it is unchanged. Nothing that is derived from it has them."""

    _labels = Labels()
    _fingerprint: tuple[Any, ...] | None = None

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def with_labels(values: Any, labels: Labels) -> Any:
    """A fresh result as a `NamedArray`, if it is a NumPy matrix and there is any name to keep."""
    if (labels.rows is None and labels.columns is None) or type(values) is not np.ndarray or values.ndim != 2:
        return values
    named = values.view(NamedArray)
    named._labels = labels
    named._fingerprint = _fingerprint(values)
    return named


def labels_of(x: NamedArray) -> Labels:
    """The names of `x`, unless it has been written to: through any view, that may have reordered it."""
    unchanged = x._fingerprint is not None and x._fingerprint == _fingerprint(np.asarray(x))
    return x._labels if unchanged else Labels()
