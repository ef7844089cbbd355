"""The moments of each column by itself, and how moments merge."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._arrays.autograd import detach, root
from .._arrays.floats import quiet_overflow
from .._arrays.namespace import is_array, namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._input.batches import addable
from .._input.names import column_positions, names_where
from .._input.types import Names
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.loading import cached_property
from .constants import constant_columns
from .floats import EPS, Mean, diagonal, indistinct, outer, rescale, unit_for, zero_out


def require_mean(has_mean: bool) -> None:
    if not has_mean:
        raise ValueError(
            "The Moments come from a matrix, so the means are unknown. Give them, with the standard "
            "deviations if it holds correlations: Moments.from_matrix(m, mean=..., std=...). "
            "For centred rows, that is mean=0; for z-scores, mean=0, std=1."
        )


@dataclass(frozen=True, eq=False, repr=False)
class ColumnMoments(Result):
    """The count, means and variances of columns: `Moments` whose `products` are only the diagonal."""

    n: int | None
    total_weight: Any = field(repr=False)  # A float, or a 0-d array if it carries a gradient.
    center: Array
    #: What rounding took from `center`. Without it, merging data with a large mean would lose digits.
    remainder: Array = field(repr=False)
    #: Centred cross-products, of the columns divided by `unit` if squaring them would leave the range.
    products: Array = field(repr=False)
    unit: Array = field(repr=False)
    columns: Names | None
    precision: str
    has_mean: bool = field(default=True, repr=False)
    weighted: bool = field(default=False, repr=False)

    @property
    def dtype(self) -> Any:
        return namespace(self.center).float32 if self.precision == "float32" else self.center.dtype

    def _rounded(self, values: Array) -> Array:
        """A fresh array in the dtype of results."""
        with quiet_overflow():
            return namespace(values).astype(values, self.dtype)

    def divisor(self, correction: float = 1) -> Any:
        """The total weight less `correction`, which must leave something."""
        total = float(detach(self.total_weight))
        if total <= correction * (1 + 1e-6 * (total != self.n)):
            if total == self.n:
                problem, remedy = f"x has {self.n} row(s)", "Add rows"
            else:
                problem = f"The weights count repeated rows, and sum to {total:.6g}"
                remedy = "Scale them to sum to the number of observations"
            raise ValueError(f"{problem}, but a variance needs more than {correction:g}. {remedy}.")
        return self.total_weight - correction

    def _require_mean(self) -> None:
        require_mean(self.has_mean)

    @property
    def mean(self) -> Array:
        self._require_mean()
        return self._rounded(self.center)

    @property
    def _flat(self) -> Array:
        """The columns that vary only by the rounding of their own values."""
        return diagonal(self.products) == 0

    def _norms(self, divisor: Any = 1) -> Array:
        """The lengths of the centred columns, dead or not, over the square root of `divisor`."""
        norms = root(diagonal(self.products) / divisor)
        return norms if self.unit is None else norms * self.unit

    @cached_property
    def constant(self) -> Array:
        # A heavy weight would shrink every spread, so the rows are counted instead.
        count = min(float(detach(self.total_weight)), self.n or 2)
        with quiet_overflow():
            return constant_columns(self._norms(count), self.precision)

    def spread(self, correction: float = 1) -> Array:
        """The standard deviations in the widest float, dividing by the total weight less `correction`."""
        spread = self._norms(self.divisor(correction))
        return namespace(spread).where(self.constant, 0.0, spread)

    @property
    def std(self) -> Array:
        return self._rounded(self.spread())

    def select(self, indices: Sequence[int | str] | Array) -> Self:
        """The moments of some columns, given by position, by name or as a mask, in that order."""
        p = self.center.shape[0]
        keys: list[Any] = to_host(indices).tolist() if is_array(indices) else list(indices)
        if len(keys) == p and all(isinstance(key, bool | np.bool_) for key in keys):
            return self._at(np.flatnonzero(keys))
        return self._at(column_positions(keys, self.columns, p, "The selection"))

    def _at(self, positions: Sequence[int] | np.ndarray) -> Self:
        xp, index = namespace(self.center), from_host(np.array(positions, dtype=np.int64), self.center)
        products = xp.take(self.products, index, axis=0)
        return dataclasses.replace(
            self,
            center=xp.take(self.center, index),
            remainder=xp.take(self.remainder, index),
            products=products if products.ndim == 1 else xp.take(products, index, axis=1),
            unit=None if self.unit is None else xp.take(self.unit, index),
            columns=self.columns and tuple(self.columns[j] for j in positions),
        )

    def _without_cross_products(self) -> "ColumnMoments":
        shared = {part.name: getattr(self, part.name) for part in dataclasses.fields(ColumnMoments)}
        return ColumnMoments(**shared | {"products": diagonal(self.products)})

    def magnitude(self) -> Array:
        """About how large the values of each column are."""
        xp = namespace(self.center)
        return xp.maximum(xp.abs(self.center), self._norms(self.total_weight))

    def _in_units(self, unit: Array) -> tuple[Mean, Array]:
        """The mean and the `products` of the columns divided by `unit`, which may be None."""
        if unit is None and self.unit is None:
            return Mean(self.total_weight, self.center, self.remainder), self.products
        unit = 1.0 if unit is None else unit
        factor = (1.0 if self.unit is None else self.unit) / unit
        factor = namespace(factor).where(self._flat, 1.0, factor)
        mean = Mean(self.total_weight, self.center / unit, self.remainder / unit)
        return mean, rescale(self.products, factor)

    def __add__(self, other: Self) -> Self:
        """The moments of the rows of both."""
        return self._merged(self._aligned(other)) if type(other) is type(self) else NotImplemented

    def _aligned(self, other: Self) -> Self:
        """`other` with its columns in our order, if it can be added."""
        if not (self.has_mean and other.has_mean and self.n and other.n):
            raise ValueError(
                "Moments with no means or no count cannot be added. "
                "Give both: Moments.from_matrix(m, n=..., mean=...)."
            )
        order = addable(self.center, self.columns, other.center, other.columns)
        return other if order is None else other._at(order)

    def _merged(self, other: Self) -> Self:
        """Chan, Golub and LeVeque's update."""
        xp = namespace(self.center)
        precision = max(self.precision, other.precision)
        unit = None
        with quiet_overflow():
            if self.unit is not None or other.unit is not None:
                unit = unit_for(xp.maximum(self.magnitude(), other.magnitude()), self.center.dtype)
            (a, products_a), (b, products_b) = self._in_units(unit), other._in_units(unit)
        (total, center, remainder), gap, weight = a.joined(b)
        products = products_a + products_b + outer(gap, gap, products_a) * weight
        if bool(xp.any(flat := self._flat & other._flat)):
            products = zero_out(products, flat & indistinct(a.center, b.center, EPS[precision]))
        if unit is not None:
            center, remainder = center * unit, remainder * unit
        n, columns = (self.n or 0) + (other.n or 0), self.columns or other.columns
        weighted = self.weighted or other.weighted
        return type(self)(n, total, center, remainder, products, unit, columns, precision, weighted=weighted)

    def __radd__(self, other: int) -> Self:
        """Lets `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _summary_parts(self) -> list[str | Table]:
        p = self.center.shape[0]
        table: dict[str, Any] = {"Column": self.columns or range(p)}
        if self.has_mean:
            table["Mean"] = self.mean
        total = float(detach(self.total_weight))
        if total > 1 + 1e-6:
            table["Std"] = self.std
        parts: list[str | Table] = [] if self.n in (None, total) else [f"Total weight: {total:.6g}"]
        parts.append(Table("", table))
        if constant := names_where(self.constant, self.columns):
            parts.append(f"Constant: {constant}")
        return parts

    def summary(self) -> Summary:
        """The result as text, which a notebook shows as tables."""
        rows = "" if self.n is None else f"{self.n} rows and "
        return Summary(f"Moments of {rows}{self.center.shape[0]} columns", self._summary_parts())
