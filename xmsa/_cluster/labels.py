"""The labels that a user gives to rows."""

from typing import Any

import numpy as np

from .._arrays.core import is_array, to_host
from .._arrays.types import Array
from .._distance.spaces import Space
from .._errors import InputError
from .._input.checks import require_same_place, require_unmasked
from .._input.missing import kept_rows


def read_labels(labels: Any, space: Space, like: Array) -> np.ndarray:
    """The checked labels of the rows in `space`, on the host. Those of dropped rows are not read."""
    dropped = np.empty(0, np.int64) if space.dropped is None else space.dropped
    n = space.n + len(dropped)
    if is_array(labels) and not isinstance(labels, np.ndarray):
        require_same_place(labels, "labels", like, "x")
    require_unmasked(labels, "labels")
    labels = to_host(labels) if is_array(labels) else np.asarray(labels)
    if labels.shape != (n,):
        template = "{argument} must hold one label for each of {n} rows, but has shape {shape}."
        raise InputError("labels", template, n=n, shape=labels.shape)
    rows = kept_rows(n, dropped)
    labels = labels[rows]
    if labels.dtype.kind in "fO":
        for i, label in zip(rows.tolist(), labels.tolist(), strict=True):
            if label is None or str(label) in ("nan", "<NA>"):
                template = "{argument} is missing in row {row}. Drop that row or give it a label."
                raise InputError("labels", template, row=i)
    if labels.dtype.kind != "O":
        return labels
    return labels.astype(np.int64 if all(type(label) is int for label in labels) else str)
