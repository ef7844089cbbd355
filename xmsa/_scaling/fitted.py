"""A fitted scaling, and applying it to rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from .._arrays.columns import columnwise, difference
from .._arrays.core import detach, float_dtype, namespace, to_host, widen
from .._arrays.floats import quiet_overflow
from .._arrays.types import Array, ArrayT
from .._errors import InputError
from .._input.missing import Missing
from .._input.names import name_of, names_where
from .._input.types import Data, Lazy, Names
from .._results.affine import in_tiles
from .._results.base import Result
from .._results.new_rows import apply_to_rows
from .._results.summary import Summary, Table
from .kinds import merit

Method: TypeAlias = Literal["zscore", "minmax", "efficacy"]


def scale_rows(x: Array, out: Any, *operands: Any) -> Array:
    """``low + span * (x / unit - center - remainder) / spread``, less the steps that would change nothing."""
    ideal, unit, center, remainder, noise, spread, low, span = operands
    xp, dtype = namespace(x), float_dtype(x)
    if ideal is not None:
        x = merit(xp.astype(x, dtype, copy=False), ideal)
    z = difference(x if unit is None else xp.astype(x, unit.dtype, copy=False) / unit, out, center)
    if remainder is not None:
        z -= remainder
    if noise is not None:
        z = xp.where(xp.abs(z) < noise, 0.0, z)
    z /= spread
    if (low, span) != (0, 1):
        z *= span
        z += low
    return xp.astype(z, dtype, copy=False)


def unscale_rows(z: Any, out: Any, *operands: Any) -> Array:
    """The inverse of `scale_rows`."""
    _, unit, center, remainder, _, spread, low, span = operands
    xp, dtype = namespace(z), float_dtype(z)
    z = xp.astype(z, center.dtype, copy=False)
    z = z if (low, span) == (0, 1) else (z - low) / span
    x = z * spread if out is None or dtype != z.dtype else np.multiply(z, spread, out=out)
    if remainder is not None:
        x += remainder
    x += center
    return xp.astype(x if unit is None else x * unit, dtype, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class Scaler(Result[ArrayT]):
    """A scaling of each column: ``low + span * (x - center) / scale``.

    Attributes
    ----------
    method : str
        "zscore", "minmax" or "efficacy".
    center : array (p,)
        The mean, the minimum or the unacceptable value, in the device's widest float.
    low, span : float
        0 and 1 for z-scores, the start and length of `feature_range`, or 60 and 40.
    constant : array of bool (p,)
        The columns whose values differed by no more than rounding: their own, or that of the other columns.
    columns : tuple or None
        The names of the columns of a data frame.
    precision : str
        The float dtype of the fitted data.
    missing : str
        How the fit treated missing values, and how `transform` does.
    dropped : integer array or None
        The positions of the rows that ``missing="drop"`` left out of the fit, if there were any.
    """

    method: Method
    center: ArrayT
    constant: ArrayT
    columns: Names | None
    precision: str
    #: `scale`, divided by `unit` unless that is None, so that the widest range still fits.
    spread: Array = field(repr=False)
    unit: Array | None = field(repr=False)
    #: What rounding took from `center`, if anything.
    remainder: Array | None = field(default=None, repr=False)
    #: Differences from `center` below this are the rounding noise of a constant column.
    noise: Array | None = field(default=None, repr=False)
    #: If some column is best at a value or in an interval, the argument of `merit`, which comes first.
    ideal: Array | None = field(default=None, repr=False)
    low: float = 0.0
    span: float = 1.0
    missing: Missing = field(default="raise", repr=False)
    dropped: ArrayT | None = field(default=None, repr=False)

    @property
    def n_dropped(self) -> int:
        """The number of incomplete rows that were left out of the fit."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    @property
    def scale(self) -> ArrayT:
        """The standard deviations, the ranges, or satisfactory less unacceptable; 1 for a constant column."""
        with quiet_overflow():
            scale = self.spread if self.unit is None else self.spread * self.unit
            return namespace(scale).astype(scale, self._dtype)

    @property
    def _dtype(self) -> Any:
        return namespace(self.center).float32 if self.precision == "float32" else self.center.dtype

    def _map(self, formula: Callable[..., Array], rows: Array, summed: bool = True) -> tuple[Any, Any]:
        """A `formula` of `rows` in the wider of their precision and the fit's, and its sum."""
        xp = namespace(rows)
        dtype = self._dtype if float_dtype(rows) == xp.float32 else self.center.dtype
        stored: tuple[Any, ...] = (self.center, self.remainder, self.noise)
        center, remainder, noise = (a if a is None or self.unit is None else a / self.unit for a in stored)
        if remainder is not None or self.method == "efficacy":
            rounding = detach(center - widen(xp.astype(center, dtype, copy=False)))
            remainder = rounding if remainder is None else rounding + remainder
        vectors = (self.unit, center, remainder, noise, self.spread)
        cast = [None if vector is None else xp.astype(vector, dtype, copy=False) for vector in vectors]
        return in_tiles(columnwise, rows, formula, self.ideal, *cast, self.low, self.span, summed=summed)

    def _apply(self, formula: Callable[..., Array], x: Any, missing: Missing | None) -> ArrayT:
        compute, width = functools.partial(self._map, formula), self.center.shape[0]
        return apply_to_rows(
            compute,
            x,
            "x",
            like=self.center,
            width=width,
            columns=self.columns,
            missing=self.missing if missing is None else missing,
            keeps_columns=True,
        )

    def transform(self, x: Data[Any] | Lazy, *, missing: Missing | None = None) -> ArrayT:
        """The rows of `x` on the fitted scale, without clipping.

        Parameters
        ----------
        x : array (..., n, p), or data frame or Dask collection (n, p)
            Named columns are matched by name. A Dask collection gives a lazy Dask array.
        missing : {"raise", "drop", "pairwise"}, optional
            A NaN is an error, or makes its whole row NaN, or stays in its place. By default, as in the fit.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.scaler([[0], [10]], "minmax").transform([[5], [20]]).tolist()
        [[0.5], [2.0]]
        """
        return self._apply(scale_rows, x, missing)

    def inverse_transform(self, x: Data[Any] | Lazy, *, missing: Missing | None = None) -> ArrayT:
        """The scaled rows `x` in their original units.

        Parameters
        ----------
        x : array (..., n, p), or data frame or Dask collection (n, p)
        missing : {"raise", "drop", "pairwise"}, optional
            As for `transform`.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.scaler([[0], [10]], "minmax").inverse_transform([[0.5]]).tolist()
        [[5.0]]
        """
        if self.ideal is not None:
            column = name_of(int(np.argmax(to_host(self.ideal).min(axis=0) < np.inf)), self.columns)
            raise InputError(
                "kinds",
                "Column {column!r} is best at a value or in an interval, so different values share a score "
                "and the scaling cannot be undone. Keep the original rows.",
                column=column,
            )
        return self._apply(unscale_rows, x, missing)

    def summary(self) -> Summary:
        """The result as text, which a notebook shows as tables."""
        labels = self.columns or range(self.center.shape[0])
        formula = "(x - center) / scale"
        if (self.low, self.span) != (0, 1):
            formula = f"{self.low:g} + {self.span:g} {formula}"
        table: dict[str, Any] = {"Column": labels, "Center": self.center, "Scale": self.scale}
        if self.ideal is not None:
            formula += ", where x is minus the distance from the best values, if those are given"
            table["Best"] = ["" if a == np.inf else f"{a:g} to {b:g}" for a, b in to_host(self.ideal).T]
        parts: list[str | Table] = [formula, Table("", table)]
        if self.n_dropped:
            parts.append(f"Incomplete rows dropped: {self.n_dropped}")
        if constant := names_where(self.constant, self.columns):
            parts.append(f"Constant: {constant}")
        return Summary(f"Scaler ({self.method}) of {len(labels)} columns", parts)
