"""A fitted factor model."""

import functools
import math
from dataclasses import dataclass, field
from typing import Literal

from .._arrays.core import namespace
from .._arrays.floats import precision_of
from .._arrays.linalg import matmul
from .._arrays.types import Array, ArrayT
from .._decomposition.n_components import count_above, rule_caveat
from .._input.missing import Missing
from .._input.types import Names, Rows
from .._messages import Code, Listed, Message
from .._moments.results import require_mean
from .._options import require_option
from .._results.base import Result
from .._results.new_rows import apply_to_rows, map_affine
from .._results.summary import Summary, Table
from .correlations import FromRows
from .extraction import FLOOR
from .fit_indices import chi_square_tail, noncentrality
from .rotation import OBLIQUE, factor_names, loading_frame, loading_tables
from .scores import GapModel, scores_despite_gaps

Scoring = Literal["regression", "bartlett"]


@dataclass(frozen=True, eq=False, repr=False)
class Factors(FromRows[ArrayT], Result[ArrayT]):
    """k factors of the correlations of p variables, ordered by falling variance and with positive sums.

    Attributes
    ----------
    n_factors : int
        k.
    loadings : array (p, k)
        The pattern: the coefficients of the factors in each z-scored variable.
    phi : array (k, k)
        The correlations of the factors: the identity unless the rotation is oblique.
    uniquenesses : array (p,)
        The share of each variable's variance that is its own.
    eigenvalues : array (p,)
        Those of the correlation matrix, for a scree plot.
    thresholds : array (p,) or None
        What they had to exceed, if a rule chose k.
    scale : array (p,)
        The standard deviations of the variables.
    has_mean : bool
        Whether the means are known, as `transform` requires.
    regression_weights, bartlett_weights : array (p, k)
        They turn z-scores into factor scores.
    heywood : tuple
        The variables, by name or position, whose uniqueness is held at 0.005.
    converged : bool
        Whether both the extraction and the rotation did.
    iterations : int
        Those of the extraction.
    rmsr : float
        The root mean square of the residual correlations.
    dof : int
        The degrees of freedom of the model.
    discrepancy : float or None
        The objective of maximum likelihood at this solution, whatever the `method`.
    chi_square : float or None
        The test of fit, with Bartlett's correction. It needs `n`, and correlations of full rank.
    method, rotation : str
        The names of the extraction and of the rotation.
    n : float or None
        The number of observations, or their total weight. With pairwise correlations, the harmonic mean
        over the pairs of variables.
    columns : tuple or None
        The names of the variables.
    missing : str
        How the fit treated gaps, and so how `transform` does by default.
    dropped : integer array or None
        The positions of the `n_dropped` incomplete rows that were left out, if there were any.

    Notes
    -----
    The properties are `n_suggested`, `structure`, `communalities`, `variances`, `explained_ratio`, `mean`,
    `pvalue`, `rmsea`, `rmsea_interval`, `tli`, `cfi` and `bic`. The last six are None without `chi_square`,
    and all but `bic` are without a positive `dof`.
    """

    n_factors: int
    method: str
    rotation: str
    loadings: ArrayT
    uniquenesses: ArrayT
    phi: ArrayT
    eigenvalues: ArrayT = field(repr=False)
    thresholds: ArrayT | None = field(repr=False)
    #: The means in the widest float.
    center: Array = field(repr=False)
    scale: ArrayT = field(repr=False)
    regression_weights: ArrayT = field(repr=False)
    bartlett_weights: ArrayT = field(repr=False)
    heywood: Names
    converged: bool
    iterations: int = field(repr=False)
    rmsr: float
    dof: int
    discrepancy: float | None = field(repr=False)
    chi_square: float | None
    #: The statistic of the model without factors.
    null_chi_square: float | None = field(repr=False)
    n: float | None
    columns: Names | None
    has_mean: bool = field(default=True, repr=False)
    missing: Missing = field(default="raise", repr=False)

    @property
    def n_suggested(self) -> int | None:
        """The count that the rule found, if one chose k. It may be 0, or more than can be identified."""
        if self.thresholds is None:
            return None
        return count_above(self.eigenvalues, self.thresholds, precision_of(self.scale))

    def _count_caveat(self) -> Message | None:
        found = self.n_suggested
        if found is None or self.thresholds is None:
            return None
        if found > self.n_factors:
            return Message(
                "The rule finds {found} factors, but {p} variables identify only {k}. "
                "Add variables, or pass {option}.",
                found=found,
                p=self.scale.shape[0],
                k=self.n_factors,
                option=Code("method", "principal"),
            )
        return rule_caveat(self.eigenvalues, self.thresholds, found, self.n, Message("factor"))

    @property
    def structure(self) -> ArrayT:
        """The correlations of the variables with the factors, ``loadings @ phi``, shape (p, k)."""
        return matmul(self.loadings, self.phi)

    @property
    def mean(self) -> ArrayT:
        """The means of the variables, shape (p,). For a matrix without means they are 0."""
        return namespace(self.scale).astype(self.center, self.scale.dtype)

    @property
    def communalities(self) -> ArrayT:
        """The share of each variable's variance that the factors account for, shape (p,)."""
        return namespace(self.scale).sum(self.loadings * self.structure, axis=1)

    @property
    def variances(self) -> ArrayT:
        """What each factor accounts for: the diagonal of ``phi @ loadings.T @ loadings``, shape (k,)."""
        return namespace(self.scale).sum(self.loadings * self.structure, axis=0)

    @property
    def explained_ratio(self) -> ArrayT:
        """The `variances` as shares of the total, which is p."""
        return self.variances / self.scale.shape[0]

    @property
    def pvalue(self) -> float | None:
        """The chance of so large a `chi_square` if k factors suffice."""
        return None if self.chi_square is None or not self.dof else chi_square_tail(self.chi_square, self.dof)

    @property
    def rmsea(self) -> float | None:
        r"""The root mean square error of approximation, $\sqrt{\max(\chi^2/d - 1, 0) / (n - 1)}$."""
        if self.chi_square is None or self.n is None or not self.dof:
            return None
        return math.sqrt(max(self.chi_square / self.dof - 1, 0) / (self.n - 1))

    @property
    def rmsea_interval(self) -> tuple[float, float] | None:
        """The 90% confidence interval of `rmsea`, from the noncentral chi-square distribution."""
        if self.chi_square is None or self.n is None or not self.dof:
            return None
        low, high = (noncentrality(self.chi_square, self.dof, share) for share in (0.95, 0.05))
        divisor = self.dof * (self.n - 1)
        return math.sqrt(low / divisor), math.sqrt(high / divisor)

    @property
    def tli(self) -> float | None:
        r"""The Tucker-Lewis index, $(\chi_0^2/d_0 - \chi^2/d) / (\chi_0^2/d_0 - 1)$; 0 is no factors."""
        if self.chi_square is None or self.null_chi_square is None or not self.dof:
            return None
        null = self.null_chi_square / math.comb(self.scale.shape[0], 2)
        return (null - self.chi_square / self.dof) / (null - 1)

    @property
    def cfi(self) -> float | None:
        r"""The comparative fit index, $1 - (\chi^2 - d) / (\chi_0^2 - d_0)$, kept between 0 and 1."""
        if self.chi_square is None or self.null_chi_square is None or not self.dof:
            return None
        misfit = self.chi_square - self.dof
        null_misfit = self.null_chi_square - math.comb(self.scale.shape[0], 2)
        return 1 - misfit / max(null_misfit, misfit) if misfit > 0 else 1.0

    @property
    def bic(self) -> float | None:
        r"""The Bayesian information criterion, $\chi^2 - d \ln n$, where $d$ is `dof`."""
        if self.chi_square is None or self.n is None:
            return None
        return self.chi_square - self.dof * math.log(self.n)

    def _score_weights(self, method: Scoring) -> Array:
        """What maps centred rows to their scores."""
        require_option(method, "method", Scoring)
        require_mean(self.has_mean)
        weights = self.regression_weights if method == "regression" else self.bartlett_weights
        return weights / self.scale[:, None]

    def transform(
        self, x: Rows[ArrayT], method: Scoring = "regression", *, missing: Missing | None = None
    ) -> ArrayT:
        """The factor scores of the rows of `x`, shape (n, k). Columns are matched by name.

        Parameters
        ----------
        x : array, data frame or Dask collection
            Observations in rows. A [stack](conventions.md#stacks-of-matrices) keeps its leading dimensions.
        method : {"regression", "bartlett"}
            Thurstone's scores have the least squared error; Bartlett's are unbiased.
        missing : {"raise", "drop", "pairwise"}, optional
            Refuse a row with gaps, give it NaN, or score it from the variables that it has; by default, as
            in the fit. A row with no variables gets NaN, as do Bartlett's scores from too few to fix them.
        """
        weights = self._score_weights(method)
        missing = self.missing if missing is None else missing
        if missing != "pairwise":
            return map_affine(weights, x, "x", subtract=self.center, columns=self.columns, missing=missing)
        model = GapModel.of(self.loadings, self.phi, self.uniquenesses, self.scale, method == "bartlett")
        return apply_to_rows(
            functools.partial(scores_despite_gaps, weights, self.center, model),
            x,
            "x",
            like=weights,
            width=weights.shape[0],
            columns=self.columns,
            missing=missing,
            fill=self.center,
        )

    def _shares(self) -> dict[str, Array]:
        return {"Communality": self.communalities, "Uniqueness": self.uniquenesses}

    def _main_table(self) -> Table:
        return loading_frame(self.loadings, self.columns, **self._shares())

    def summary(self) -> Summary:
        """The fit and the loadings sorted by size, as text that a notebook shows as tables."""
        parts: list[str | Table] = [f"Extraction: {self.method}. Rotation: {self.rotation}."]
        parts += self._gap_notes()
        if self.missing == "pairwise":
            parts.append("Pairwise correlations: the number of rows is the harmonic mean over the pairs.")
        if self.pvalue is not None:
            parts.append(
                f"Chi-square {self.chi_square:.4f} on {self.dof} degrees of freedom, p = {self.pvalue:.4g}"
            )
        if interval := self.rmsea_interval:
            parts.append(f"RMSEA {self.rmsea:.4f}, 90% interval {interval[0]:.4f} to {interval[1]:.4f}")
        indices = {"RMSR": self.rmsr, "TLI": self.tli, "CFI": self.cfi, "BIC": self.bic}
        parts.append(", ".join(f"{name} {value:.4f}" for name, value in indices.items() if value is not None))
        if caveat := self._count_caveat():
            parts.append(f"Note: {caveat}")
        if self.heywood:
            parts.append(f"Note: {heywood_message(self.heywood)}")
        if not self.converged:
            parts.append("Note: the fit did not converge.")
        oblique = self.rotation in OBLIQUE
        parts += loading_tables(self.loadings, self.phi, oblique, self.columns, **self._shares())
        variances = {
            "Factor": factor_names(self.n_factors),
            "Variance": self.variances,
            "Share": self.explained_ratio,
            "Cumulative": namespace(self.scale).cumulative_sum(self.explained_ratio),
        }
        rows = "" if self.n is None else f"{self.n:.10g} rows and "
        heading = f"{self.n_factors} factor(s) of {rows}{self.scale.shape[0]} columns"
        return Summary(heading, [*parts, Table("Variance accounted for", variances)])


def heywood_message(variables: Names) -> Message:
    return Message(
        "Heywood case: the uniqueness of variable(s) {columns} is held at {floor}, as the fit would push it "
        "lower. Try fewer factors, or drop a redundant variable.",
        columns=Listed(variables),
        floor=FLOOR,
    )
