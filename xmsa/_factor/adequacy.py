"""Whether variables share enough to be worth factoring."""

import math
from dataclasses import dataclass

from .._arrays.core import detach, device, move, namespace, tracks_gradient
from .._arrays.floats import zero_as_one
from .._arrays.linalg import matmul
from .._arrays.types import A, ArrayT
from .._decomposition.n_components import sample_size
from .._errors import InputError
from .._input.missing import Missing
from .._input.types import Names, Rows
from .._messages import Message
from .._moments.results import Moments
from .._results.base import Result
from .._results.summary import Summary, Table
from .correlations import Correlations, FromRows
from .fit_indices import chi_square_tail

_VERDICTS = (
    (0.9, "marvellous"),
    (0.8, "meritorious"),
    (0.7, "middling"),
    (0.6, "mediocre"),
    (0.5, "miserable"),
)


@dataclass(frozen=True, eq=False, repr=False)
class KMO(FromRows[ArrayT], Result[ArrayT]):
    """The Kaiser-Meyer-Olkin measure of sampling adequacy, from 0 to 1.

    Attributes
    ----------
    overall : float
        The measure over all pairs of variables.
    per_variable : array (p,)
        The measure over the pairs that hold each variable.
    columns : tuple or None
        The names of the variables.
    dropped : integer array or None
        The positions of the `n_dropped` incomplete rows that were left out, if there were any.
    """

    overall: float
    per_variable: ArrayT
    columns: Names | None

    def summary(self) -> Summary:
        """The measures with Kaiser's verdict, as text that a notebook shows as a table."""
        verdict = next((word for least, word in _VERDICTS if self.overall >= least), "unacceptable")
        table = {"Variable": self.columns or range(self.per_variable.shape[0]), "KMO": self.per_variable}
        return Summary(
            "Kaiser-Meyer-Olkin sampling adequacy",
            [f"Overall: {self.overall:.4f} ({verdict})", *self._gap_notes(), Table("", table)],
        )


@dataclass(frozen=True, eq=False, repr=False)
class Sphericity(FromRows[ArrayT], Result[ArrayT]):
    """Bartlett's test that the variables are uncorrelated.

    Attributes
    ----------
    chi_square : float
        The test statistic.
    dof : int
        Its degrees of freedom.
    pvalue : float
        The chance of so large a statistic from uncorrelated normal variables.
    dropped : integer array or None
        The positions of the `n_dropped` incomplete rows that were left out, if there were any.
    """

    chi_square: float
    dof: int
    pvalue: float

    def _main_table(self) -> Table:
        test = {"Chi-square": [self.chi_square], "df": [self.dof], "p": [self.pvalue]}
        return Table("", {"Test": ["Sphericity"], **test})

    def summary(self) -> Summary:
        """The test as text."""
        line = f"Chi-square {self.chi_square:.4f} on {self.dof} degrees of freedom, p = {self.pvalue:.4g}"
        return Summary("Bartlett's test of sphericity", [line, *self._gap_notes()])


def kmo(x: Rows[A] | Moments[A], *, missing: Missing = "raise") -> KMO[A]:
    r"""The Kaiser-Meyer-Olkin measure: squared correlations over themselves plus the squared partial ones.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows.
    missing : {"raise", "drop", "pairwise"}
        Refuse a NaN, leave out the rows that have one, or correlate each pair over the rows that have both.

    Returns
    -------
    KMO
        A variable that is uncorrelated with all others gets 0.5, the limit for weak correlations.

    Notes
    -----
    With the correlations $r_{ij}$, and the partial correlations $q_{ij}$ given all other variables,

    $$\mathrm{KMO} = \frac{\sum_{i \ne j} r_{ij}^2}{\sum_{i \ne j} r_{ij}^2 + \sum_{i \ne j} q_{ij}^2}.$$

    References
    ----------
    Kaiser, H. F. and Rice, J. (1974). Little Jiffy, Mark IV. *Educational and Psychological Measurement* 34.

    Examples
    --------
    >>> import xmsa
    >>> equal = xmsa.Moments.from_matrix([[1], [0.5, 1], [0.5, 0.5, 1]])
    >>> round(xmsa.kmo(equal).overall, 4)
    0.6923
    """
    correlations = Correlations.of_full_rank(x, "KMO", missing)
    summary = correlations.summary
    corr = summary.wide_corr
    xp = namespace(corr)
    if tracks_gradient(corr):
        inverse = xp.linalg.inv(corr)
    else:  # The eigenpairs give the more accurate inverse, but carry no gradient.
        inverse = move(
            matmul(correlations.vectors / correlations.values, correlations.vectors.T), xp, device(corr)
        )
    norm = xp.sqrt(xp.linalg.diagonal(inverse))
    off_diagonal = 1 - xp.eye(corr.shape[0], dtype=corr.dtype, device=device(corr))
    squares = xp.sum((corr * off_diagonal) ** 2, axis=0)
    with_partial = squares + xp.sum((inverse * off_diagonal / norm / norm[:, None]) ** 2, axis=0)
    each = xp.where(with_partial > 0, squares / zero_as_one(with_partial), 0.5)
    total = float(xp.sum(detach(with_partial)))
    overall = float(xp.sum(detach(squares))) / total if total else 0.5
    return KMO(overall, xp.astype(each, summary.dtype), summary.columns, dropped=summary.dropped)


#: The template for a test that weighted rows cannot have.
TOO_LITTLE_WEIGHT = (
    "{test} needs more observations than the {p} columns, but the weights count repeated rows, and sum "
    "to {total:.6g}. Scale them to sum to the number of observations."
)


def independence_statistic(correlations: Correlations, n: float) -> float:
    p = correlations.matrix.shape[0]
    return max(0.0, -(n - 1 - (2 * p + 5) / 6) * correlations.log_determinant())


def sphericity(x: Rows[A] | Moments[A], *, missing: Missing = "raise") -> Sphericity[A]:
    r"""Bartlett's test of the hypothesis that the correlation matrix is the identity.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows. A matrix needs its count: ``Moments.from_matrix(m, n=...)``.
    missing : {"raise", "drop", "pairwise"}
        Refuse a NaN, leave out the rows that have one, or correlate each pair over the rows that have both.

    Returns
    -------
    Sphericity

    Notes
    -----
    The statistic has $p (p - 1) / 2$ degrees of freedom:

    $$\chi^2 = -\left(n - 1 - \frac{2p + 5}{6}\right) \ln \det R.$$

    References
    ----------
    Bartlett, M. S. (1950). Tests of significance in factor analysis. *British Journal of Psychology,
    Statistical Section* 3.

    Examples
    --------
    >>> import xmsa
    >>> test = xmsa.sphericity(xmsa.Moments.from_matrix([[1], [0.5, 1], [0.5, 0.5, 1]], n=20))
    >>> round(test.chi_square, 3), test.dof, round(test.pvalue, 4)
    (11.899, 3, 0.0077)
    """
    test = Message("Bartlett's test")
    correlations = Correlations.of_full_rank(x, test, missing)
    n = sample_size(correlations.counted(), test)
    p = correlations.matrix.shape[0]
    if n <= p:
        raise InputError("weights", TOO_LITTLE_WEIGHT, test=test, p=p, total=n)
    statistic = independence_statistic(correlations, n)
    dof = math.comb(p, 2)
    return Sphericity(statistic, dof, chi_square_tail(statistic, dof), dropped=correlations.summary.dropped)
