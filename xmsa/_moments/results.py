"""Moments, and how they merge."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._backend import (
    Array,
    Names,
    detach,
    device,
    from_host,
    is_array,
    name_of,
    names_where,
    namespace,
    quiet_overflow,
    require_count,
    to_host,
)
from .._backend.gradients import root, with_gradient
from .._backend.matching import column_positions
from .._result import Result
from .._summary import Summary, Table
from .batches import addable
from .constants import constant_columns
from .floats import EPS, Mean, bounded, diagonal, indistinct, outer, rescale, unit_for, zero_out
from .matrices import read_scale, read_symmetric, read_vector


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
        if not self.has_mean:
            raise ValueError(
                "The Moments come from a matrix, so the means are unknown. Give them, with the standard "
                "deviations if it holds correlations: Moments.from_matrix(m, mean=..., std=...). "
                "For centred rows, that is mean=0; for z-scores, mean=0, std=1."
            )

    @property
    def mean(self) -> Array:
        self._require_mean()
        return self._rounded(self.center)

    @property
    def _flat(self) -> Array:
        """The columns that vary only by the rounding of their own values."""
        return diagonal(self.products) == 0

    def _root_mean_square(self, divisor: Any) -> Array:
        """The root of each column's centred squares over `divisor`, dead or not."""
        spread = root(diagonal(self.products) / divisor)
        return spread if self.unit is None else spread * self.unit

    @property
    def constant(self) -> Array:
        # A heavy weight would shrink every spread, so the rows are counted instead.
        count = min(float(detach(self.total_weight)), self.n or 2)
        with quiet_overflow():
            return constant_columns(self._root_mean_square(count), self.precision)

    def spread(self, correction: float = 1) -> Array:
        """The standard deviations in the widest float, dividing by the total weight less `correction`."""
        spread = self._root_mean_square(self.divisor(correction))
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
        return xp.maximum(xp.abs(self.center), self._root_mean_square(self.total_weight))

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
        """The moments of the rows of both (Chan, Golub and LeVeque's update)."""
        if type(other) is not type(self):
            return NotImplemented
        if not (self.has_mean and other.has_mean and self.n and other.n):
            raise ValueError(
                "Moments with no means or no count cannot be added. "
                "Give both: Moments.from_matrix(m, n=..., mean=...)."
            )
        xp, order = namespace(self.center), addable(self.center, self.columns, other.center, other.columns)
        other = other if order is None else other._at(order)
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


@dataclass(frozen=True, eq=False, repr=False)
class Moments(ColumnMoments):
    """All that linear methods need to know about a table. ``a + b`` gives the moments of the rows of both.

    Attributes
    ----------
    n : int or None
        The number of rows with a positive weight; None if it was not given with a matrix.
    total_weight : float
        The sum of the weights: `n` without weights. If `n` is unknown it is 2, so that `scatter` is `cov`.
    mean, std : array (p,)
        Means, and standard deviations with the divisor ``total_weight - 1``.
    cov, corr : array (p, p)
        Covariances and correlations. A constant column has correlation 0 with all, itself included.
    constant : array of bool (p,)
        The columns whose values differ by no more than rounding at their own magnitude, and the dead
        ones, which are lost in the rounding of the others. Their variances and covariances are 0.
    center, scatter, wide_cov, wide_corr : array
        Means, centred cross-products, covariances and correlations in the device's widest float.
    has_mean : bool
        False for `from_matrix` without `mean`: `center` is then zero, and `mean` raises an error.
    weighted : bool
        Whether the rows had weights other than 1.
    columns : tuple or None
        The names of the columns of a data frame.
    precision : str
        The name of `dtype`, which `mean`, `std`, `cov` and `corr` have.
    """

    @classmethod
    def from_matrix(cls, m: Any, *, n: int | None = None, mean: Any = None, std: Any = None) -> "Moments":
        """Moments from a covariance or correlation matrix.

        Parameters
        ----------
        m : array, data frame or nested list (p, p)
            The whole matrix, or its lower triangle with the diagonal: as rows of rising length, or with
            zeros or NaN above. It need not be positive semi-definite.
        n : int, optional
            The number of observations behind it, which tests of significance need.
        mean : float, sequence or mapping, optional
            The means of the columns. Without them, a fit cannot transform or predict rows. 0 says that the
            rows will be centred.
        std : float, sequence or mapping, optional
            For a correlation matrix, the standard deviations, which turn it into covariances. They must be
            given with `mean`. 1 says that the rows will be scaled.

        Examples
        --------
        >>> import xmsa
        >>> xmsa.Moments.from_matrix([[4], [3, 9]], n=50).corr.tolist()
        [[1.0, 0.5], [0.5, 1.0]]
        >>> xmsa.Moments.from_matrix([[1], [0.5, 1]], mean=[10, 20], std=[2, 3]).cov.tolist()
        [[4.0, 3.0], [3.0, 9.0]]
        """
        matrix, names, precision = read_symmetric(m)
        n = None if n is None else require_count(n, "n", 2)
        total = float(n or 2)
        zeros = namespace(matrix).zeros_like(matrix[0, :])
        center = zeros if mean is None else read_vector(mean, "mean", matrix, names)
        scale = read_scale(std, matrix, names, required=mean is not None)
        unit = unit_for(root(diagonal(matrix)) * scale, matrix.dtype)
        products = rescale(matrix, scale if unit is None else scale / unit) * (total - 1)
        products = products / 2 + products.T / 2
        return cls(n, total, center, zeros, products, unit, names, precision, has_mean=mean is not None)

    def _in_range(self, matrix: Array) -> Array:
        xp, squares = namespace(matrix), detach(diagonal(matrix))
        fits = xp.isfinite(squares) & (self.constant | (squares >= xp.finfo(matrix.dtype).smallest_normal))
        if not bool(xp.all(fits)):
            column = name_of(int(xp.nonzero(~fits)[0][0]), self.columns)
            raise ValueError(
                f"The variance of column {column} is too large or too small for {matrix.dtype}. "
                "Change its unit, or work with correlations."
            )
        return matrix

    @property
    def scatter(self) -> Array:
        if self.unit is None:
            return self.products
        with quiet_overflow():
            return self._in_range(rescale(self.products, self.unit))

    @property
    def wide_cov(self) -> Array:
        return zero_out(self.scatter, self.constant) / self.divisor()

    @property
    def wide_corr(self) -> Array:
        if self.n == 1:
            raise ValueError("x has 1 row, but a correlation needs at least 2. Add rows.")
        xp, constant = namespace(self.center), self.constant
        norm = xp.sqrt(xp.where(constant, 1.0, diagonal(self.products)))
        corr = zero_out(self.products, constant) / (norm[:, None] * norm)
        # Rounding must neither pass 1 nor move the diagonal, and clipping must not cut the gradient.
        exact = bounded(detach(corr), -1.0, 1.0)
        on_diagonal = xp.eye(corr.shape[0], dtype=xp.bool, device=device(corr)) & ~constant
        return with_gradient(xp.where(on_diagonal, 1.0, exact), corr)

    @property
    def cov(self) -> Array:
        return self._in_range(self._rounded(self.wide_cov))

    @property
    def corr(self) -> Array:
        return self._rounded(self.wide_corr)

    def _summary_parts(self) -> list[str | Table]:
        parts = super()._summary_parts()
        if self.n != 1:
            labels, corr = self.columns or range(self.center.shape[0]), to_host(self.corr)
            columns = {str(label): values for label, values in zip(labels, corr, strict=True)}
            parts.append(Table("Correlations", {"": labels, **columns}))
        return parts
