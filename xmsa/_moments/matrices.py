"""Reading a covariance or correlation matrix as books and spreadsheets give it."""

from typing import Any

import numpy as np

from .._arrays.core import detach, namespace, widen
from .._arrays.floats import precision_of, quiet_overflow
from .._arrays.types import Array
from .._errors import InputError
from .._input.checks import as_array, as_like, require_finite
from .._input.frames import column_names, row_names
from .._input.names import column_order, name_of
from .._input.types import Names
from .._messages import Message


def _padded(m: Any) -> Any:
    """Rows of 1, 2, ..., p values as a square, with NaN above the diagonal."""
    if isinstance(m, list | tuple) and all(
        isinstance(row, list | tuple | np.ndarray) and np.shape(row) == (i + 1,) for i, row in enumerate(m)
    ):
        return [[*row, *[np.nan] * (len(m) - len(row))] for row in m]
    return m


def read_symmetric(m: Any) -> tuple[Array, Names | None, str]:
    """`m` as an exactly symmetric matrix of the widest float, its names, and the precision that it had."""
    names, labels = column_names(m), row_names(m)
    m = as_array(_padded(m), "m")
    if m.ndim != 2 or m.shape[0] != m.shape[1]:
        raise InputError(
            "m",
            f"m must be a square covariance or correlation matrix, but has shape {tuple(m.shape)}. "
            "For observations, use moments(x).",
        )
    if names is not None and labels is not None and names != labels and set(names) == set(labels):
        m = m[[labels.index(name) for name in names], :]
    xp, precision = namespace(m), precision_of(m)
    m = widen(m)
    if not bool(xp.any(xp.triu((m != 0) & ~xp.isnan(m), k=1))):
        m = xp.tril(m) + xp.tril(m, k=-1).T
    require_finite(m, "m", columns=names)

    variances = detach(xp.linalg.diagonal(m))
    if bool(xp.any(variances < 0)):
        column = name_of(int(xp.argmin(variances)), names)
        raise InputError(
            "m",
            "{argument} has a negative variance for column {column!r}. Check the diagonal.",
            column=column,
        )
    scale = xp.sqrt(variances)[:, None] * xp.sqrt(variances)
    # Float32 rounding is allowed in any dtype, since such a matrix is often widened or printed afterwards.
    problems = {
        "is not symmetric: it differs from its transpose": xp.abs(m - m.T) > 1e-5 * scale,
        "is no covariance or correlation matrix: it implies a correlation beyond 1": (
            xp.abs(m) > (1 + 1e-3) * scale
        ),
    }
    for problem, where in problems.items():
        rows, columns = xp.nonzero(where)
        if rows.shape[0]:
            raise InputError(
                "m",
                "{argument} {problem} in row {label!r}, column {column!r}. Pass the full matrix, or its "
                "lower triangle with the diagonal.",
                problem=Message(problem),
                row=int(rows[0]),
                label=name_of(int(rows[0]), names),
                column=name_of(int(columns[0]), names),
            )
    return xp.where(m == m.T, m, m / 2 + m.T / 2), names, precision


def read_vector(values: Any, name: str, m: Array, names: Names | None) -> Array:
    """A finite value for each column of `m`, from one number, a sequence, or a mapping by name."""
    xp, p = namespace(m), m.shape[0]
    if hasattr(values, "items"):
        keys, entries = zip(*values.items(), strict=True)
        labelled = names is not None or set(keys) == set(range(p))
        order = column_order(keys, names or tuple(range(p)), f"{name} and m") if labelled else None
        values = [entries[j] for j in order or range(len(entries))]
    vector = widen(as_like(values, name, m, "m"))
    if tuple(vector.shape) not in ((), (p,)):
        raise InputError(
            name, f"{name} has shape {tuple(vector.shape)}, but m has {p} columns. Give one for each."
        )
    vector = vector + xp.zeros_like(m[0, :])
    require_finite(vector[None, :], name, columns=names)
    return vector


def read_scale(std: Any, m: Array, names: Names | None, *, required: bool) -> Array:
    """What turns `m` into covariances: `std`, which may be `required` if `m` holds correlations, or ones."""
    if std is None and required and _has_unit_diagonal(m):
        raise InputError(
            "std",
            "m holds correlations, so mean alone does not say how the rows are scaled. "
            "Give their standard deviations too, or std=1 for z-scores.",
        )
    if std is not None and not _has_unit_diagonal(m):
        raise InputError(
            "std", "std is for a correlation matrix, but the diagonal of m is not 1. Leave std out."
        )
    scale = read_vector(1 if std is None else std, "std", m, names)
    if not bool(namespace(m).all(scale > 0)):
        column = name_of(int(namespace(m).argmin(scale)), names)
        raise InputError(
            "std",
            "std is not positive for column {column!r}. Give a standard deviation above 0.",
            column=column,
        )
    return scale


def _has_unit_diagonal(m: Array) -> bool:
    xp = namespace(m)
    return bool(xp.all(xp.abs(xp.linalg.diagonal(m) - 1) < 1e-5))


def looks_like_matrix(x: Array) -> bool:
    """Whether the square `x` seems to hold covariances or correlations, or their lower triangle."""
    xp, m = namespace(x), widen(detach(x))
    variances = xp.linalg.diagonal(m)
    if m.shape[0] < 3 or not bool(xp.all(variances > 0)):
        return False
    with quiet_overflow():
        corr = m / xp.sqrt(variances) / xp.sqrt(variances)[:, None]
        lower, upper = xp.tril(corr, k=-1), xp.triu(corr, k=1)
        symmetric = bool(xp.all(xp.abs(lower - upper.T) < 1e-5))
    triangle = bool(xp.all(upper == 0)) and _has_unit_diagonal(m)
    return (symmetric or triangle) and 0 < float(xp.max(xp.abs(lower))) < 1 - 1e-5
