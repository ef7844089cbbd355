"""The moments of a table: its cross-products and, where those are not enough, their square root."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._arrays.autograd import detach, root, with_gradient
from .._arrays.floats import bounded, quiet_overflow, reciprocal
from .._arrays.linalg import r_factor
from .._arrays.namespace import device, namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._input.names import name_of
from .._options import require_count
from .._results.summary import Table
from .._runtime.threads import serial_blas
from .floats import EPS, diagonal, rescale, unit_for, zero_out
from .gram_roots import gram_root
from .matrices import read_scale, read_symmetric, read_vector
from .resolution import RESOLVED, STORAGE, joint_noise, resolves, warn_of_huge_part
from .variances import ColumnMoments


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

    #: If `products` cannot resolve the weakest directions, R with ``R.T @ R`` the correlations, which can.
    corr_root: Array = field(default=None, repr=False)
    #: With `corr_root`, the `storage_noise` of the rows.
    noise: Array = field(default=None, repr=False)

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

    def _at(self, positions: Sequence[int] | np.ndarray) -> Self:
        xp, chosen = namespace(self.center), super()._at(positions)
        if self.corr_root is None:
            return chosen
        index = from_host(np.array(positions, dtype=np.int64), self.center)
        noise = xp.take(self.noise, index)
        return dataclasses.replace(chosen, corr_root=xp.take(self.corr_root, index, axis=1), noise=noise)

    def __add__(self, other: Self) -> Self:
        """The moments of the rows of both."""
        if type(other) is not type(self):
            return NotImplemented
        other = self._aligned(other)
        total = self._merged(other)
        if total._stays_resolved(self) or total._stays_resolved(other) or total._is_resolved():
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

    def _with_root(self) -> Self:
        """The same with a `corr_root`, which is no better than the products if it must come from them."""
        if self.corr_root is not None:
            return self
        xp, products = namespace(self.center), detach(self.products)
        norms, total = root(diagonal(products)), float(detach(self.total_weight))
        # Columns that vary here are in no dependency, so a heavy weight among them need not count.
        error = STORAGE[self.precision] * detach(self.magnitude())
        noise = xp.where(norms > 0, error * min(total, self.n or 2) ** 0.5, error * total**0.5)
        if self.n == 1:
            return dataclasses.replace(self, corr_root=products[:0, :], noise=noise)
        # A sum may have drifted a little under the level. Only a matrix, with no rows, lies far under it.
        if not self._is_resolved(drift=30):
            noise = xp.maximum(noise, 8 * EPS[self.precision] ** 0.5 * detach(self._norms()))
        with serial_blas(norms.shape[0], norms):
            corr_root = gram_root(products, norms) * reciprocal(norms)
        return dataclasses.replace(self, corr_root=corr_root, noise=noise)

    def _with_roots_of(self, first: Self, second: Self) -> Self:
        """This sum of two parts, with their roots stacked on a row for the gap between their means."""
        xp, rows, means = namespace(self.center), [], []
        few, most = sorted((first._with_root(), second._with_root()), key=lambda part: part.n or 0)
        for part in (few, most):
            with quiet_overflow():
                mean, products = part._in_units(self.unit)
            rows.append(part.corr_root * root(detach(diagonal(products))))
            means.append(mean)
        _, gap, weight = means[0].joined(means[1])
        rows.append(detach(gap * weight**0.5)[None, :])
        corr_root = xp.concat(rows) * reciprocal(root(detach(diagonal(self.products))))
        if 4 * (few.n or 0) <= (self.n or 0):
            warn_of_huge_part(few, most)
            with quiet_overflow():
                growth = detach(few.magnitude()) * reciprocal(detach(most.magnitude()))
                noise = joint_noise(most.noise, few.noise, growth, detach(most._norms()))
        else:
            noise = xp.hypot(most.noise, few.noise)
        return dataclasses.replace(self, corr_root=corr_root, noise=noise)

    def _compressed(self) -> Self:
        """The same with a triangular `corr_root`, which tells no more of single rows than `products` do."""
        if self.corr_root is None:
            return self
        with serial_blas(self.center.shape[0], self.center):
            return dataclasses.replace(self, corr_root=r_factor(self.corr_root))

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
