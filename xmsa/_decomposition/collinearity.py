"""Which variables are, or nearly are, combinations of each other."""

from dataclasses import dataclass

import numpy as np

from .._arrays.core import to_host
from .._input.types import Names
from .._moments.results import Moments
from .spectrum import correlation_spectrum, null_level


@dataclass(frozen=True)
class Dependency:
    """A combination of z-scored variables that hardly varies.

    Attributes
    ----------
    variables : tuple
        Names, or positions if there are none.
    coefficients : tuple of float
        Their entries in the combination, which has length 1.
    variance : float
        The variance of the combination: exactly 0 for a dependency that holds up to rounding.
    """

    variables: Names
    coefficients: tuple[float, ...]
    variance: float

    def __str__(self) -> str:
        labels = [repr(name) if isinstance(name, str) else f"column {name}" for name in self.variables]
        if len(labels) == 1:
            return f"{labels[0]} is constant"
        kind = f"nearly collinear (variance {self.variance:.2g})" if self.variance else "collinear"
        more = f" and {len(labels) - 12} more" if len(labels) > 12 else ""
        return f"{', '.join(labels[:12])}{more} are {kind}"


def _separated(basis: np.ndarray) -> np.ndarray:
    """Unit rows with the span of `basis`, each with a variable that the others lack (Gauss-Jordan).

    Eigenvectors of equal eigenvalues come in any mixture, which would run unrelated dependencies together.
    """
    rows = basis.copy()
    for i in range(len(rows)):
        weight = np.sum(rows[i:] ** 2, axis=0)
        j = np.flatnonzero(weight >= weight.max() * (1 - 1e-4))[-1]
        best = i + int(np.argmax(np.abs(rows[i:, j])))
        rows[[i, best]] = rows[[best, i]]
        pivot = rows[i] / rows[i, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[i] = pivot
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def dependencies(summary: Moments, threshold: float) -> list[Dependency]:
    """One dependency for each eigenvalue of the correlation matrix up to `threshold`, exact ones first."""
    p = summary.center.shape[0]
    names = summary.columns or range(p)
    *eigenpairs, rank = correlation_spectrum(summary)
    values, vectors = (to_host(a).astype(np.float64) for a in eigenpairs)
    level = null_level(values, summary.precision)
    null = np.arange(p) >= rank
    found = []
    for exact, chosen in ((True, null), (False, ~null & (values <= threshold))):
        rows = _separated(vectors[:, chosen].T)
        variances = np.zeros(len(rows)) if exact else (rows @ vectors[:, chosen]) ** 2 @ values[chosen]
        for row, variance in zip(rows, variances.tolist(), strict=True):
            # A variable is named if it adds more to the combination than is left unexplained.
            named = np.flatnonzero(row**2 >= min(max(variance, level), np.max(row**2) / 100))
            coefficients = row[named] * np.sign(row[named[0]])
            found.append((variance, named.tolist(), tuple(coefficients.tolist())))
    return [Dependency(tuple(names[j] for j in js), row, variance) for variance, js, row in sorted(found)]
