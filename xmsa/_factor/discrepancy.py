"""How far the common factor model R = L L' + Psi is from the correlations, as a function of Psi alone.

For given uniquenesses the best loadings come from an eigendecomposition: of R - Psi for least squares, and
of Psi^-1/2 R Psi^-1/2 for maximum likelihood. The discrepancy is a function of the eigenvalues left over,
so its derivatives follow from the same decomposition (Jennrich and Robinson, 1969; Clarke, 1970).
"""

import math

from .._arrays.core import device, namespace
from .._arrays.types import Array
from .._decomposition.spectrum import eigh


class Point:
    """The model at one `position`: the uniquenesses, or for maximum likelihood their logarithms.

    `excess` has the eigenvalues of R - Psi, scaled for maximum likelihood. The first `used` make factors.
    """

    def __init__(self, corr: Array, k: int, likelihood: bool, position: Array) -> None:
        xp = namespace(corr)
        self.position = position
        self.likelihood = likelihood
        self.eye = xp.eye(corr.shape[0], dtype=corr.dtype, device=device(corr))
        self.uniquenesses = xp.exp(position) if likelihood else position
        root = xp.sqrt(self.uniquenesses) if likelihood else xp.ones_like(position)
        self.excess, self.vectors = eigh((corr - self.eye * self.uniquenesses) / root / root[:, None])
        common = xp.where(self.excess[:k] > 1e-12, self.excess[:k], 0.0)
        self.used = int(xp.count_nonzero(common))
        self.loadings = self.vectors[:, :k] * xp.sqrt(common) * root[:, None]
        self.gradient = (xp.sum(self.loadings**2, axis=1) + self.uniquenesses - 1) / root**2
        if likelihood:  # Up to a constant, and without the logarithms of small, inaccurate eigenvalues.
            self.value = float(xp.sum(1 / self.uniquenesses + position) - xp.sum(common - xp.log1p(common)))
        else:
            self.value = float(xp.sum(self.excess[self.used :] ** 2)) / 2
        self.rounding = 1e-14 * (1 + abs(self.value)) * (1 + float(xp.abs(self.excess[0])))

    def expected_hessian(self) -> Array:
        """What the Hessian would be if the model fitted exactly. It is cheap, and never indefinite."""
        kept = self.vectors[:, : self.used]
        return (self.eye - kept @ kept.T) ** 2

    def hessian(self) -> Array:
        xp = namespace(self.excess)
        k = self.used
        rate = self.excess + 1 if self.likelihood else xp.ones_like(self.excess)
        left_over, trailing = self.excess[k:], self.vectors[:, k:]
        hessian = ((trailing * rate[k:]) @ trailing.T) * (trailing @ trailing.T)
        for j in range(k):
            weights = left_over * (rate[k:] + rate[j]) / (left_over - self.excess[j] - 1e-12)
            mixed = trailing * self.vectors[:, j : j + 1]
            hessian += (mixed * weights) @ mixed.T
        return hessian

    def fits_exactly(self) -> bool:
        xp = namespace(self.excess)
        return bool(xp.all(xp.abs(self.excess[self.used :]) < 1e-6))

    def is_surely_convex(self) -> bool:
        """Whether a bound shows the Hessian to be positive definite, without forming it.

        With P the projection on the vectors left over and h the greatest leverage on those kept, the
        elementwise products P * P and P * (I - P) have eigenvalues of at least 1 - 2h and at most h.
        """
        xp = namespace(self.excess)
        k = self.used
        leverage = float(xp.max(xp.sum(self.vectors[:, :k] ** 2, axis=1)))
        if k == 0 or leverage >= 0.5:
            return False
        weakest = float(self.excess[k - 1])
        unused = max(0.0, float(self.excess[k]))
        least_rate = float(self.excess[-1]) + 1 if self.likelihood else 1.0
        rates = weakest + unused + 2 if self.likelihood else 2.0
        return least_rate * (1 - 2 * leverage) * (weakest - unused) > leverage * rates * unused

    def gains(self) -> Array:
        """About how much each factor lowers the discrepancy."""
        xp = namespace(self.excess)
        squares = self.loadings**2
        if not self.likelihood:
            return (xp.sum(squares, axis=0) ** 2 - xp.sum(squares**2, axis=0)) / 2
        ratios = squares / self.uniquenesses[:, None]
        return xp.sum(xp.log1p(ratios), axis=0) - xp.log1p(xp.sum(ratios, axis=0))

    def next_gain(self) -> float:
        """About how much one more factor would: the terms of the two extreme eigenvalues left over."""
        extremes = float(self.excess[self.used]), float(self.excess[-1])
        if not self.likelihood:
            return sum(excess**2 for excess in extremes) / 2
        return sum(excess - math.log1p(excess) if excess > -1 else math.inf for excess in extremes)
