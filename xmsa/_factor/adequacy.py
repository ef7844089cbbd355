"""Whether variables share enough to be worth factoring."""

from dataclasses import dataclass
from typing import Any

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.namespace import device, namespace
from .._arrays.transfer import move
from .._arrays.types import Array
from .._decomposition.n_components import sample_size
from .._input.types import Names
from .._results.base import Result
from .._results.summary import Summary, Table
from .._runtime.loading import load
from .correlations import Correlations

_VERDICTS = (
    (0.9, "marvellous"),
    (0.8, "meritorious"),
    (0.7, "middling"),
    (0.6, "mediocre"),
    (0.5, "miserable"),
)


def chi_square_tail(statistic: float, dof: int) -> float:
    return float(load("scipy.special").chdtrc(dof, statistic))


@dataclass(frozen=True, eq=False, repr=False)
class KMO(Result):
    """The Kaiser-Meyer-Olkin measure of sampling adequacy, from 0 to 1.

    Attributes
    ----------
    overall : float
    per_variable : array (p,)
    columns : tuple or None
        The names of the variables.
    """

    overall: float
    per_variable: Array
    columns: Names | None

    def summary(self) -> Summary:
        """The measures with Kaiser's verdict, as text that a notebook shows as a table."""
        verdict = next((word for least, word in _VERDICTS if self.overall >= least), "unacceptable")
        table = {"Variable": self.columns or range(self.per_variable.shape[0]), "KMO": self.per_variable}
        return Summary(
            "Kaiser-Meyer-Olkin sampling adequacy",
            [f"Overall: {self.overall:.4f} ({verdict})", Table("", table)],
        )


@dataclass(frozen=True, eq=False, repr=False)
class Sphericity(Result):
    """Bartlett's test that the variables are uncorrelated.

    Attributes
    ----------
    chi_square : float
    dof : int
    pvalue : float
    """

    chi_square: float
    dof: int
    pvalue: float

    def summary(self) -> Summary:
        """The test as text."""
        line = f"Chi-square {self.chi_square:.4f} on {self.dof} degrees of freedom, p = {self.pvalue:.4g}"
        return Summary("Bartlett's test of sphericity", [line])


def kmo(x: Any) -> KMO:
    """The Kaiser-Meyer-Olkin measure: squared correlations over themselves plus the squared partial ones.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows.

    Returns
    -------
    KMO
        A variable that is uncorrelated with all others gets 0.5, the limit for weak correlations.

    Examples
    --------
    >>> import xmsa
    >>> equal = xmsa.Moments.from_matrix([[1], [0.5, 1], [0.5, 0.5, 1]])
    >>> round(xmsa.kmo(equal).overall, 4)
    0.6923
    """
    correlations = Correlations.of_full_rank(x, "KMO")
    summary, corr = correlations.summary, correlations.summary.wide_corr
    xp = namespace(corr)
    # The eigenpairs give the more accurate inverse, but carry no gradient.
    inverse = xp.linalg.inv(corr) if tracks_gradient(corr) else move(correlations.inverse(), xp, device(corr))
    norm = xp.sqrt(xp.linalg.diagonal(inverse))
    others = 1 - xp.eye(corr.shape[0], dtype=corr.dtype, device=device(corr))
    plain = xp.sum((corr * others) ** 2, axis=0)
    both = plain + xp.sum((inverse * others / norm / norm[:, None]) ** 2, axis=0)
    each = xp.where(both > 0, plain / xp.where(both > 0, both, 1.0), 0.5)
    total = float(xp.sum(detach(both)))
    overall = float(xp.sum(detach(plain))) / total if total else 0.5
    return KMO(overall, xp.astype(each, summary.dtype), summary.columns)


def too_little_weight(test: str, total: float, p: int) -> str:
    return (
        f"{test} needs more observations than the {p} columns, but the weights count repeated rows, and sum "
        f"to {total:.6g}. Scale them to sum to the number of observations."
    )


def independence_statistic(correlations: Correlations, n: float) -> float:
    p = correlations.matrix.shape[0]
    return max(0.0, -(n - 1 - (2 * p + 5) / 6) * correlations.log_determinant())


def sphericity(x: Any) -> Sphericity:
    """Bartlett's test of the hypothesis that the correlation matrix is the identity.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows. A matrix needs its count: ``Moments.from_matrix(m, n=...)``.

    Returns
    -------
    Sphericity

    Examples
    --------
    >>> import xmsa
    >>> test = xmsa.sphericity(xmsa.Moments.from_matrix([[1], [0.5, 1], [0.5, 0.5, 1]], n=20))
    >>> round(test.chi_square, 3), test.dof, round(test.pvalue, 4)
    (11.899, 3, 0.0077)
    """
    correlations = Correlations.of_full_rank(x, "Bartlett's test")
    n, p = sample_size(correlations.summary, "Bartlett's test"), correlations.matrix.shape[0]
    if n <= p:
        raise ValueError(too_little_weight("Bartlett's test", n, p))
    statistic, dof = independence_statistic(correlations, n), p * (p - 1) // 2
    return Sphericity(statistic, dof, chi_square_tail(statistic, dof))
