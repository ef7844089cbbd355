"""The moments of a table, and how they merge."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._arrays.autograd import with_gradient
from .._arrays.core import detach, device, from_host, is_array, namespace, to_host
from .._arrays.floats import bounded, quiet_overflow, reciprocal, root
from .._arrays.linalg import r_factor
from .._arrays.types import A, Array, ArrayT
from .._errors import InputError
from .._input.batches import addable, joint_dropped
from .._input.missing import Missing
from .._input.names import column_positions, name_of, names_where
from .._input.types import Data, Names
from .._options import require_count
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.loading import cached_property
from .._runtime.threads import serial_blas
from .floats import (
    EPS,
    Mean,
    constant_columns,
    diagonal,
    indistinct,
    outer,
    rescale,
    resolves,
    unit_for,
    zero_out,
)
from .gram_roots import gram_root
from .matrices import read_scale, read_symmetric, read_vector
from .pairs import Pairs
from .resolution import RESOLVED, STORAGE, joint_noise, swamps, warn_of_swamping


def require_mean(has_mean: bool) -> None:
    if not has_mean:
        raise InputError(
            "mean",
            "The Moments come from a matrix, so the means are unknown. Give them, with the standard "
            "deviations if it holds correlations: Moments.from_matrix(m, mean=..., std=...). "
            "For centred rows, that is mean=0; for z-scores, mean=0, std=1.",
        )


@dataclass(frozen=True, eq=False, repr=False)
class ColumnMoments(Result[ArrayT]):
    """The count, means and variances of columns: `Moments` whose `products` are only the diagonal."""

    n: int | None
    total_weight: Any = field(repr=False)  # A float, or a 0-d array if it carries a gradient.
    center: ArrayT
    #: What rounding took from `center`. Without it, merging data with a large mean would lose digits.
    remainder: Array = field(repr=False)
    #: Centred cross-products, of the columns divided by `unit` if squaring them would leave the range.
    products: ArrayT = field(repr=False)
    unit: Array | None = field(repr=False)
    columns: Names | None
    precision: str
    has_mean: bool = field(default=True, repr=False)
    weighted: bool = field(default=False, repr=False)
    dropped: ArrayT | None = field(default=None, repr=False, kw_only=True)
    #: The rows of the input that are not among the `n`: the dropped ones, and those with no weight.
    n_unused: int = field(default=0, repr=False, kw_only=True)
    #: If the rows had gaps, the moments of each pair, from which the other fields are derived.
    pairs: Pairs | None = field(default=None, repr=False, kw_only=True)

    @classmethod
    def _of_pairs(
        cls, pairs: Pairs, n: int, total: Any, unit: Array | None, *rest: Any, **named: Any
    ) -> Self:
        """The moments whose means and covariances are those of the `pairs`."""
        center, remainder = (
            diagonal(a) * (1.0 if unit is None else unit) for a in (pairs.center, pairs.remainder)
        )
        products = pairs.products * pairs._inflation(total)
        return cls(n, total, center, remainder, products, unit, *rest, pairs=pairs, **named)

    def _pairs_in(self, unit: Array | None) -> Pairs:
        """`pairs`, also for complete rows, of the columns divided by `unit`."""
        if self.pairs is None:
            return Pairs._of_complete(self.n or 0, *self._in_units(unit))
        if unit is None and self.unit is None:
            return self.pairs
        return self.pairs._scaled((1.0 if self.unit is None else self.unit) / (1.0 if unit is None else unit))

    @property
    def n_dropped(self) -> int:
        """The number of incomplete rows that were left out."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    def _missing_in_fit(self, requested: Missing) -> Missing:
        """How a fit to these moments treats the gaps of new rows: as its own were, if there were any."""
        if self.pairs is not None:
            return "pairwise"
        return "drop" if requested == "raise" and self.n_dropped else requested

    def _of_input(self, dropped: np.ndarray | None, length: int) -> Self:
        """The same, knowing that the input had `length` rows, and which were `dropped`."""
        if length == self.n:
            return self
        positions = None if dropped is None else from_host(dropped, self.center)
        return dataclasses.replace(self, dropped=positions, n_unused=length - (self.n or 0))

    def _left_out(self, other: "ColumnMoments") -> dict[str, Any]:
        """`dropped` and `n_unused` for our rows followed by those of `other`."""
        dropped = joint_dropped(self.dropped, (self.n or 0) + self.n_unused, other.dropped)
        return {"dropped": dropped, "n_unused": self.n_unused + other.n_unused}

    @property
    def dtype(self) -> Any:
        """The dtype of `mean`, `std`, `cov` and `corr`."""
        return namespace(self.center).float32 if self.precision == "float32" else self.center.dtype

    def _rounded(self, values: Array) -> Any:
        """A fresh array in the dtype of results."""
        with quiet_overflow():
            return namespace(values).astype(values, self.dtype)

    def divisor(self, correction: float = 1) -> Any:
        """The total weight less `correction`, which must leave something."""
        total = float(detach(self.total_weight))
        if total == self.n and total <= correction:
            template = "{argument} has {n} row(s), but a variance needs more than {correction:g}. Add rows."
            raise InputError("x", template, n=self.n, correction=correction)
        if total != self.n and total <= correction * (1 + 1e-6):
            template = (
                "The weights count repeated rows, and sum to {total:.6g}, but a variance needs more than "
                "{correction:g}. Scale them to sum to the number of observations."
            )
            raise InputError("weights", template, total=total, correction=correction)
        return self.total_weight - correction

    def _variance_divisor(self, correction: float) -> Any:
        """What turns the squares among `products` into variances. With gaps, each column has its own."""
        if self.pairs is None:
            return self.divisor(correction)
        alone = self.pairs._map_arrays(diagonal)
        alone._require_rows(correction, self.columns)
        return (alone.weights - correction) * alone._inflation(self.total_weight)

    def _require_mean(self) -> None:
        require_mean(self.has_mean)

    @property
    def mean(self) -> ArrayT:
        """The mean of each column, shape (p,)."""
        self._require_mean()
        return self._rounded(self.center)

    def _norms(self, divisor: Any = 1) -> Array:
        """The lengths of the centred columns, dead or not, over the square root of `divisor`."""
        norms = root(diagonal(self.products) / divisor)
        return norms if self.unit is None else norms * self.unit

    @cached_property
    def constant(self) -> Any:
        """The mask of the columns that vary only by rounding: their own, or that of the other columns."""
        # A heavy weight would shrink every spread, so the rows are counted instead.
        count = min(float(detach(self.total_weight)), self.n or 2)
        with quiet_overflow():
            return constant_columns(self._norms(count), self.precision)

    def spread(self, correction: float = 1) -> ArrayT:
        """The standard deviations in the widest float, dividing by the total weight less `correction`."""
        spread = self._norms(self._variance_divisor(correction))
        return namespace(spread).where(self.constant, 0.0, spread)

    @property
    def std(self) -> ArrayT:
        """The standard deviations, with the divisor ``total_weight - 1``, shape (p,)."""
        return self._rounded(self.spread())

    def select(self, indices: Sequence[int | str] | Array) -> Self:
        """The moments of some columns, given by position, by name or as a mask, in that order."""
        p = self.center.shape[0]
        given: Any = indices
        keys = to_host(given).tolist() if is_array(given) else list(given)
        if len(keys) == p and all(isinstance(key, bool | np.bool_) for key in keys):
            return self._at(np.flatnonzero(keys))
        return self._at(column_positions(keys, self.columns, p, "The selection"))

    def _at(self, positions: Sequence[int] | np.ndarray) -> Self:
        xp, index = namespace(self.center), from_host(np.array(positions, dtype=np.int64), self.center)

        def chosen(values: Array) -> Any:
            rows = xp.take(values, index, axis=0)
            return rows if rows.ndim == 1 else xp.take(rows, index, axis=1)

        return dataclasses.replace(
            self,
            center=chosen(self.center),
            remainder=chosen(self.remainder),
            products=chosen(self.products),
            unit=None if self.unit is None else chosen(self.unit),
            pairs=self.pairs and self.pairs._map_arrays(chosen),
            columns=self.columns and tuple(self.columns[j] for j in positions),
        )

    def _without_cross_products(self) -> "ColumnMoments":
        shared = {part.name: getattr(self, part.name) for part in dataclasses.fields(ColumnMoments)}
        shared["pairs"] = self.pairs and self.pairs._map_arrays(diagonal)
        return ColumnMoments(**shared | {"products": diagonal(self.products)})

    def magnitude(self) -> ArrayT:
        """About how large the values of each column are."""
        xp = namespace(self.center)
        return xp.maximum(xp.abs(self.center), self._norms(self.total_weight))

    def _in_units(self, unit: Array | None) -> tuple[Mean, Array]:
        """The mean and the `products` of the columns divided by `unit`, which may be None."""
        if unit is None and self.unit is None:
            return Mean(self.total_weight, self.center, self.remainder), self.products
        xp, new = namespace(self.center), 1.0 if unit is None else unit
        old: Any = 1.0 if self.unit is None else self.unit
        factor = xp.where(diagonal(self.products) == 0, 1.0, old / new)
        mean = Mean(self.total_weight, self.center / new, self.remainder / new)
        return mean, rescale(self.products, factor)

    def __add__(self, other: Self) -> Self:
        """The moments of the rows of both."""
        return self._merged(self._aligned(other)) if type(other) is type(self) else NotImplemented

    def _aligned(self, other: Self) -> Self:
        """`other` with its columns in our order, if it can be added."""
        if not (self.has_mean and other.has_mean and self.n and other.n):
            raise InputError(
                None,
                "Moments with no means or no count cannot be added. "
                "Give both: Moments.from_matrix(m, n=..., mean=...).",
            )
        order = addable(self.center, self.columns, other.center, other.columns)
        return other if order is None else other._at(order)

    def _merged(self, other: Self) -> Self:
        """Chan, Golub and LeVeque's update."""
        xp = namespace(self.center)
        precision = max(self.precision, other.precision)
        n = (self.n or 0) + (other.n or 0)
        columns = self.columns or other.columns
        rest = {"weighted": self.weighted or other.weighted, **self._left_out(other)}
        unit = None
        with quiet_overflow():
            if self.unit is not None or other.unit is not None:
                unit = unit_for(xp.maximum(self.magnitude(), other.magnitude()), self.center.dtype)
            if self.pairs or other.pairs:
                pairs = self._pairs_in(unit)._joined(other._pairs_in(unit), EPS[precision])
                total = self.total_weight + other.total_weight
                return self._of_pairs(pairs, n, total, unit, columns, precision, **rest)
            a, products_a = self._in_units(unit)
            b, products_b = other._in_units(unit)
        (total, center, remainder), gap, weight = a.joined(b)
        products = products_a + products_b + outer(gap, gap, products_a) * weight
        flat = (diagonal(self.products) == 0) & (diagonal(other.products) == 0)
        if bool(xp.any(flat)):
            products = zero_out(products, flat & indistinct(a.center, b.center, EPS[precision]))
        if unit is not None:
            center, remainder = center * unit, remainder * unit
        return type(self)(n, total, center, remainder, products, unit, columns, precision, **rest)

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
        if self.n_dropped:
            parts.append(f"Incomplete rows dropped: {self.n_dropped}")
        if self.pairs:
            parts.append(self.pairs.summary().heading)
            table["Count"] = diagonal(self.pairs.counts)
        parts.append(Table("", table))
        if constant := names_where(self.constant, self.columns):
            parts.append(f"Constant: {constant}")
        return parts

    def summary(self) -> Summary:
        """The result as text, which a notebook shows as tables."""
        rows = "" if self.n is None else f"{self.n} rows and "
        return Summary(f"Moments of {rows}{self.center.shape[0]} columns", self._summary_parts())


@dataclass(frozen=True, eq=False, repr=False)
class Moments(ColumnMoments[ArrayT]):
    r"""All that linear methods need to know about a table. ``a + b`` gives the moments of the rows of both.

    Attributes
    ----------
    n : int or None
        The number of rows with a positive weight; None if it was not given with a matrix.
    total_weight : float
        The sum of the weights: `n` without weights. If `n` is unknown it is 2, so that `scatter` is `cov`.
    center : array (p,)
        The means in the device's widest float.
    has_mean : bool
        False for `from_matrix` without `mean`: `center` is then zero, and `mean` raises an error.
    weighted : bool
        Whether the rows had weights other than 1.
    dropped : integer array or None
        The positions in the input of the rows that ``missing="drop"`` left out, if there were any.
        In ``a + b``, the rows of `b` follow those of `a`.
    columns : tuple or None
        The names of the columns of a data frame.
    precision : str
        The name of `dtype`, which `mean`, `std`, `cov` and `corr` have.

    Notes
    -----
    Parts with total weights $W_a$ and $W_b$, whose means differ by $\delta$, have the joint `scatter`

    $$S = S_a + S_b + \frac{W_a W_b}{W_a + W_b} \delta \delta^\top.$$

    References
    ----------
    Chan, T. F., Golub, G. H. and LeVeque, R. J. (1983). Algorithms for computing the sample variance:
    analysis and recommendations. *The American Statistician* 37, 242-247.
    """

    #: If `products` cannot resolve the weakest directions, R with ``R.T @ R`` the correlations, which can.
    corr_root: Array | None = field(default=None, repr=False)
    #: With `corr_root`, the `storage_noise` of the rows.
    noise: Array | None = field(default=None, repr=False)
    #: With `corr_root`, the positions of rows whose rounding swamps the rest; empty if only they are unknown.
    huge_rows: tuple[int, ...] | None = field(default=None, repr=False)

    @classmethod
    def from_matrix(
        cls, m: Data[A], *, n: int | None = None, mean: Any = None, std: Any = None
    ) -> "Moments[A]":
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
        center: Any = zeros if mean is None else read_vector(mean, "mean", matrix, names)
        scale = read_scale(std, matrix, names, required=mean is not None)
        unit = unit_for(root(diagonal(matrix)) * scale, matrix.dtype)
        products = rescale(matrix, scale if unit is None else scale / unit) * (total - 1)
        products = products / 2 + products.T / 2
        return Moments(n, total, center, zeros, products, unit, names, precision, has_mean=mean is not None)

    def _at(self, positions: Sequence[int] | np.ndarray) -> Self:
        xp, chosen = namespace(self.center), super()._at(positions)
        if self.corr_root is None:
            return chosen
        index = from_host(np.array(positions, dtype=np.int64), self.center)
        noise = xp.take(self.noise, index)
        corr_root = xp.take(self.corr_root, index, axis=1)
        # Rows are huge by their values in two columns or more, which a selection may leave behind.
        huge = self.huge_rows if len(set(positions)) == self.center.shape[0] else None
        return dataclasses.replace(chosen, corr_root=corr_root, noise=noise, huge_rows=huge)

    def __add__(self, other: Self) -> Self:
        """The moments of the rows of both."""
        if type(other) is not type(self):
            return NotImplemented
        if other.huge_rows:
            length = (self.n or 0) + self.n_unused
            other = dataclasses.replace(other, huge_rows=tuple(length + row for row in other.huge_rows))
        total = self._plus(other)
        if self.huge_rows is None and other.huge_rows is None:
            warn_of_swamping(total.huge_rows)
        return total

    def _plus(self, other: Self) -> Self:
        """The sum of two parts of one input."""
        other = self._aligned(other)
        total = self._merged(other)
        if total.pairs or total._stays_resolved(self) or total._stays_resolved(other) or total._is_resolved():
            return total
        return total._with_roots_of(self, other)._compressed()

    def _is_resolved(self, drift: float = 1) -> bool:
        """Whether `products` resolve every direction among the columns that are not constant or dead."""
        varying = int(namespace(self.center).count_nonzero(~self.constant))
        if varying == 0 or (self.n is not None and self.n <= varying):
            return varying == 0
        products = (
            self.products if varying == self.center.shape[0] else zero_out(self.products, self.constant)
        )
        return resolves(products, RESOLVED[self.precision] / drift)

    def _stays_resolved(self, part: Self) -> bool:
        """Whether this sum has grown so little beyond its resolved `part` that it need not be tested again.

        The least eigenvalue of the correlations falls by no more than the squares of a column grow. A test
        is due when the squared count passes a power of two, or the norm of a column that outgrows it does.
        """
        now, before = (self.n or 2) ** 2, (part.n or 2) ** 2
        if part.corr_root is not None or now.bit_length() > before.bit_length():
            return False
        xp = namespace(self.center)
        with quiet_overflow():
            norms, earlier = detach(self._norms()), detach(part._norms())
            steady = norms <= earlier * (now / before)
            return bool(xp.all(steady | (xp.floor(xp.log2(norms)) == xp.floor(xp.log2(earlier)))))

    def _root_and_noise(self) -> tuple[Array, Array]:
        """`corr_root` and `noise`, or else what the products can give in their place."""
        if self.corr_root is None or self.noise is None:
            return self._from_products
        return self.corr_root, self.noise

    @cached_property
    def _from_products(self) -> tuple[Array, Array]:
        xp, products = namespace(self.center), detach(self.products)
        norms = root(diagonal(products))
        total = float(detach(self.total_weight))
        # Columns that vary here are in no dependency, so a heavy weight among them need not count.
        error = STORAGE[self.precision] * detach(self.magnitude())
        noise = xp.where(norms > 0, error * min(total, self.n or 2) ** 0.5, error * total**0.5)
        if self.n == 1:
            return products[:0, :], noise
        # A sum may have drifted a little under the level. Only a matrix, with no rows, lies far under it.
        if not self._is_resolved(drift=30):
            noise = xp.maximum(noise, 8 * EPS[self.precision] ** 0.5 * detach(self._norms()))
        with serial_blas(norms.shape[0], norms):
            return gram_root(products, norms) * reciprocal(norms), noise

    def _with_roots_of(self, first: Self, second: Self) -> Self:
        """This sum of two parts, with their roots stacked on a row for the gap between their means."""
        xp = namespace(self.center)
        small, large = sorted((first, second), key=lambda part: part.n or 0)
        rows, means, noises = [], [], []
        with quiet_overflow():
            for part in (small, large):
                mean, products = part._in_units(self.unit)
                corr_root, noise = part._root_and_noise()
                rows.append(corr_root * root(detach(diagonal(products))))
                means.append(mean)
                noises.append(noise)
            _, gap, weight = means[0].joined(means[1])
            rows.append(detach(gap * weight**0.5)[None, :])
            corr_root = xp.concat(rows) * reciprocal(root(detach(diagonal(self.products))))
            found = [part.huge_rows for part in (first, second) if part.huge_rows is not None]
            huge = sum(found, ()) if found else None
            if 4 * (small.n or 0) > (self.n or 0):
                return dataclasses.replace(self, corr_root=corr_root, noise=xp.hypot(*noises), huge_rows=huge)
            if huge is None and large._is_swamped_by(small):
                huge = ()
            growth = detach(small.magnitude()) * reciprocal(detach(large.magnitude()))
            noise = joint_noise(noises[1], noises[0], growth, detach(large._norms()))
        return dataclasses.replace(self, corr_root=corr_root, noise=noise, huge_rows=huge)

    def _is_swamped_by(self, part: Self) -> bool:
        """Whether an added `part`, too short for any row to stand out within it, has huge rows."""
        xp, spread = namespace(self.center), detach(self._norms(self.total_weight))
        distances = xp.abs(detach(part.center - self.center))
        return (part.n or 0) < 4 and bool(swamps(distances, spread, xp.max(spread)))

    def _compressed(self) -> Self:
        """The same with a triangular `corr_root`, which tells no more of single rows than `products` do."""
        if self.corr_root is None:
            return self
        with serial_blas(self.center.shape[0], self.center):
            return dataclasses.replace(self, corr_root=r_factor(self.corr_root))

    def _in_range(self, matrix: Any) -> Any:
        xp, squares = namespace(matrix), detach(diagonal(matrix))
        fits = xp.isfinite(squares) & (self.constant | (squares >= xp.finfo(matrix.dtype).smallest_normal))
        if not bool(xp.all(fits)):
            raise InputError(
                "x",
                "The variance of column {column!r} is too large or too small for {dtype}. "
                "Change its unit, or work with correlations.",
                column=name_of(int(xp.nonzero(~fits)[0][0]), self.columns),
                dtype=str(matrix.dtype),
            )
        return matrix

    @property
    def scatter(self) -> ArrayT:
        """The centred cross-products, shape (p, p), in the device's widest float."""
        if self.unit is None:
            return self.products
        with quiet_overflow():
            return self._in_range(rescale(self.products, self.unit))

    @property
    def wide_cov(self) -> ArrayT:
        """`cov` in the device's widest float."""
        return zero_out(self.scatter, self.constant) / self.divisor()

    @property
    def wide_corr(self) -> ArrayT:
        """`corr` in the device's widest float."""
        if self.n == 1:
            raise InputError("x", "{argument} has 1 row, but a correlation needs at least 2. Add rows.")
        xp, constant = namespace(self.center), self.constant
        if self.pairs is None:
            norm = xp.sqrt(xp.where(constant, 1.0, diagonal(self.products)))
            corr = zero_out(self.products, constant) / (norm[:, None] * norm)
        else:
            corr = zero_out(self.pairs._correlations(), constant)
        # Rounding must neither pass 1 nor move the diagonal, and clipping must not cut the gradient.
        exact = bounded(detach(corr), -1.0, 1.0)
        on_diagonal = xp.eye(corr.shape[0], dtype=xp.bool, device=device(corr)) & ~constant
        return with_gradient(xp.where(on_diagonal, 1.0, exact), corr)

    @property
    def cov(self) -> ArrayT:
        """The covariances, with the divisor ``total_weight - 1``, shape (p, p). A constant column's are 0."""
        return self._in_range(self._rounded(self.wide_cov))

    @property
    def corr(self) -> ArrayT:
        """The correlations, shape (p, p). A constant column has 0 with all, itself included."""
        return self._rounded(self.wide_corr)

    @property
    def counts(self) -> ArrayT | None:
        """The number of rows that have both of each pair of columns, shape (p, p); None if `n` is."""
        if self.pairs is not None:
            return namespace(self.center).asarray(self.pairs.counts, copy=True)
        return None if self.n is None else from_host(np.full(self.products.shape, self.n), self.center)

    @property
    def effective_n(self) -> int | None:
        """The sample size for tests: `n`, or with gaps the harmonic mean of the `counts` of the pairs."""
        return self.n if self.pairs is None else self.pairs.harmonic_count()

    def _summary_parts(self) -> list[str | Table]:
        parts = super()._summary_parts()
        if self.n != 1:
            labels, corr = self.columns or range(self.center.shape[0]), to_host(self.corr)
            columns = {str(label): values for label, values in zip(labels, corr, strict=True)}
            parts.append(Table("Correlations", {"": labels, **columns}))
        return parts
