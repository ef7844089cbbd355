"""A fitted scaling, and applying it to rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays.autograd import detach
from .._arrays.floats import quiet_overflow
from .._arrays.namespace import float_dtype, namespace, widen
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._input.names import name_of, names_where
from .._input.types import Names
from .._moments.reductions import Step, columnwise
from .._results.base import Result
from .._results.new_rows import apply_to_rows, in_tiles
from .._results.summary import Summary, Table
from .kinds import merit


@dataclass(frozen=True, eq=False, repr=False)
class Scaler(Result):
    """A scaling of each column: ``low + span * (x - center) / scale``.

    Attributes
    ----------
    method : str
        "zscore", "minmax" or "efficacy".
    center : array (p,)
        The mean, the minimum or the unacceptable value, in the device's widest float.
    scale : array (p,)
        The standard deviation, the range, or satisfactory minus unacceptable. It is 1 for a constant column.
    low, span : float
        0 and 1 for z-scores, the start and length of `feature_range`, or 60 and 40.
    constant : array of bool (p,)
        The columns whose values differed by no more than rounding: their own, or that of the other columns.
    columns : tuple or None
        The names of the columns of a data frame.
    precision : str
        The float dtype of the fitted data.
    """

    method: str
    center: Array
    constant: Array
    columns: Names | None
    precision: str
    #: `scale`, divided by `unit` unless that is None, so that the widest range still fits.
    spread: Array = field(repr=False)
    unit: Array = field(repr=False)
    #: What rounding took from `center`, if anything.
    remainder: Array = field(default=None, repr=False)
    #: Differences from `center` below this are the rounding noise of a constant column.
    noise: Array = field(default=None, repr=False)
    #: If some column is best at a value or in an interval, the argument of `merit`, which comes first.
    ideal: Array = field(default=None, repr=False)
    low: float = 0.0
    span: float = 1.0

    @property
    def scale(self) -> Array:
        with quiet_overflow():
            scale = self.spread if self.unit is None else self.spread * self.unit
            return namespace(scale).astype(scale, self._dtype(None))

    def _dtype(self, rows: Array) -> Any:
        """The precision of the arithmetic: the wider of the fit's and the rows'."""
        xp = namespace(self.center)
        single = self.precision == "float32" and (rows is None or float_dtype(rows) == xp.float32)
        return xp.float32 if single else self.center.dtype

    def _steps(self, rows: Array) -> list[Step]:
        xp, dtype = namespace(self.center), self._dtype(rows)

        def scaled(values: Array) -> Array:
            return values if values is None or self.unit is None else values / self.unit

        center, remainder = scaled(self.center), scaled(self.remainder)
        origin = xp.astype(center, dtype, copy=False)
        if remainder is not None or self.method == "efficacy":
            remainder = detach(center - widen(origin)) + (0.0 if remainder is None else remainder)
        vectors = [
            ("divide", self.unit),
            ("subtract", origin),
            ("subtract", remainder),
            ("flush", scaled(self.noise)),
            ("divide", self.spread),
        ]
        steps = [(name, xp.astype(v, dtype, copy=False)) for name, v in vectors if v is not None]
        return steps + [("multiply", self.span)] * (self.span != 1) + [("add", self.low)] * (self.low != 0)

    def _forward(self, rows: Array, checksum: bool = True) -> tuple[Array, Array]:
        steps = self._steps(rows)
        if self.ideal is None:
            return columnwise(rows, steps, checksum=checksum)
        return in_tiles(lambda tile: columnwise(merit(tile, self.ideal), steps)[0], rows)

    def _backward(self, rows: Array) -> tuple[Array, Array]:
        undo = {"add": "subtract", "subtract": "add", "multiply": "divide", "divide": "multiply"}
        steps = [(undo[name], value) for name, value in reversed(self._steps(rows)) if name in undo]
        return columnwise(rows, steps, checksum=True)

    def transform(self, x: Any) -> Array:
        """The rows of `x` on the fitted scale, without clipping.

        Parameters
        ----------
        x : array, data frame or Dask collection (n, p)
            Named columns are matched by name. A Dask collection gives a lazy Dask array.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.scaler([[0], [10]], "minmax").transform([[5], [20]]).tolist()
        [[0.5], [2.0]]
        """
        width = self.center.shape[0]
        return apply_to_rows(self._forward, x, "x", like=self.center, width=width, columns=self.columns)

    def inverse_transform(self, x: Any) -> Array:
        """The scaled rows `x` in their original units.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.scaler([[0], [10]], "minmax").inverse_transform([[0.5]]).tolist()
        [[5.0]]
        """
        if self.ideal is not None:
            column = name_of(int(np.argmax(to_host(self.ideal).min(axis=0) < np.inf)), self.columns)
            raise ValueError(
                f"Column {column} is best at a value or in an interval, so different values share a score "
                "and the scaling cannot be undone. Keep the original rows."
            )
        width = self.center.shape[0]
        return apply_to_rows(self._backward, x, "x", like=self.center, width=width, columns=self.columns)

    def summary(self) -> Summary:
        """The result as text, which a notebook shows as tables."""
        labels = self.columns or range(self.center.shape[0])
        formula = "(x - center) / scale"
        if (self.low, self.span) != (0, 1):
            formula = f"{self.low:g} + {self.span:g} {formula}"
        table = {"Column": labels, "Center": self.center, "Scale": self.scale}
        if self.ideal is not None:
            formula += ", where x is minus the distance from the best values, if those are given"
            table["Best"] = ["" if a == np.inf else f"{a:g} to {b:g}" for a, b in to_host(self.ideal).T]
        parts: list[str | Table] = [formula, Table("", table)]
        if constant := names_where(self.constant, self.columns):
            parts.append(f"Constant: {constant}")
        return Summary(f"Scaler ({self.method}) of {len(labels)} columns", parts)
