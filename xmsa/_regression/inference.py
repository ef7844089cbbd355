"""A least-squares fit and its statistics."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from .._arrays.autograd import detach, root
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import column_norms, matmul
from .._arrays.namespace import namespace, widen
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._errors import warn
from .._input.checks import as_like
from .._input.dask import is_lazy
from .._input.names import names_where, require_same_rows
from .._moments.floats import eps_of
from .._options import require_option
from .._results.summary import Summary, Table, format_value
from .._runtime.memory import require_memory
from .arithmetic import quotient
from .estimability import RowSpace
from .influence import ROBUST, Hat
from .model import LinearModel, per_response, rounded
from .reports import MOST_RESPONSES, Anova, Diagnostics, cells
from .significance import f_tail, t_quantile, wald


@dataclass(frozen=True, eq=False, repr=False)
class Regression(LinearModel):
    """A least-squares fit of p columns. With m responses, arrays get one more axis of length m.

    Attributes
    ----------
    coef : array (p,)
    intercept : 0-d array
        0 for a fit without one, and NaN if the means are unknown.
    params, stderr, tvalues, pvalues : array (p + 1,)
        Intercept first, or shape (p,) without one. The last three are NaN for an aliased parameter.
    cov_params : array (p + 1, p + 1), or (m, p + 1, p + 1)
    aliased : array of bool (p + 1,)
        The parameters that the data cannot determine.
    constant : array of bool (p,)
        The constant and dead columns.
    rank : int
        The rank of the design, intercept included.
    n, df_model, df_resid : int
        The rows of positive weight, and the degrees of freedom. Weights that count repeated rows enter
        `df_resid`, and may make it a float.
    r2, adjusted_r2 : 0-d array
        About the mean if there is an intercept, or if the columns span a constant; otherwise about zero.
        NaN for a constant response.
    rss, sigma : 0-d array
        The weighted residual sum of squares, and the standard deviation of the errors.
    fvalue, f_pvalue : 0-d array
        The test that all slopes are zero. After `robust` it is Wald's, and NaN if that is undefined.
    loglik, aic, bic : 0-d array
        As in R, which counts the error variance as a parameter.
    standardized_coef : array (p,)
        The coefficients for z-scored columns and responses.
    vif : array (p,)
        Variance inflation factors.
    covariance : str
        ``"classical"``, or the kind given to `robust`.
    columns, responses : tuple or None
        The names of the columns of data frames.
    """

    rank: int
    whitener: Array
    effects: Array
    #: `aliased`, with a place for the intercept whether or not there is one.
    undetermined: Array
    covariance: str = "classical"
    meat: Array = None
    #: The combinations of collinear columns that are constant in the fitted rows.
    null: Array = field(default=None, repr=False)
    #: The same model with an intercept, if this one has none but its columns span a constant.
    centred: "Regression | None" = field(default=None, repr=False)

    _shown: ClassVar[tuple[str, ...]] = ("rank",)

    @property
    def df_model(self) -> int:
        return self.rank - (self.has_intercept or self.centred is not None)

    @property
    def df_resid(self) -> float:
        if (count := self.outline.count) is None:
            raise ValueError("This needs the number of observations. Pass it: Moments.from_matrix(m, n=...).")
        if count <= self.rank and count != self.n:
            raise ValueError(
                f"The weights of Moments count repeated rows, and sum to {count:.6g}, but errors need more "
                f"than {self.rank}. Scale them to sum to the number of observations."
            )
        return count - self.rank

    @property
    def aliased(self) -> Array:
        return namespace(self.slopes).asarray(self.undetermined[1 - self.has_intercept :], copy=True)

    def _unknown(self) -> Array:
        """The `params` that have no standard error."""
        unknown = self.aliased
        if self.has_intercept and not self.outline.has_mean:
            unknown[0] = True
        return unknown

    def _hat(self) -> Hat:
        return Hat(self, self.whitener, self.rank, self.df_resid)

    def _sigma(self) -> Array:
        return self.rest * (self.df_resid**-0.5 if self.df_resid else math.nan)

    def _influence(self) -> Array:
        """The matrix that turns effects in the orthonormal basis into `params`."""
        xp, outline, whitener = namespace(self.slopes), self.outline, self.whitener
        if not self.has_intercept:
            return whitener
        first = xp.ones_like(outline.center[:1]) / outline.total_weight**0.5
        top = xp.concat([first, -matmul(outline.center[: outline.p], whitener)])
        return xp.concat([top[None, :], xp.concat([xp.zeros_like(self.slopes[:, :1]), whitener], axis=1)])

    def _stderr(self) -> Array:
        xp, influence = namespace(self.slopes), self._influence()
        if self.meat is None:
            errors = column_norms(influence.T)[:, None] * self._sigma()
        else:
            errors = root(xp.vecdot(matmul(influence, self.meat), influence)).T
        return xp.where(self._unknown()[:, None], math.nan, errors)

    def _tvalues(self) -> Array:
        xp, errors = namespace(self.slopes), self._stderr()
        unknown = xp.isnan(errors)
        return xp.where(unknown, math.nan, quotient(self._params(), xp.where(unknown, 1.0, errors)))

    def _pvalues(self) -> Array:
        t = self._tvalues()
        with quiet_overflow():
            return f_tail(t * t, 1, self.df_resid)

    def _fvalue(self) -> Array:
        if self.centred is not None:
            return self.centred._fvalue()
        explained = column_norms(self.effects) * (self.df_model**-0.5 if self.df_model else math.nan)
        classical = quotient(explained, self._sigma()) ** 2
        if self.meat is None or not self.df_model:
            return classical
        xp, first = namespace(self.effects), int(self.has_intercept)
        each = [wald(self.effects[:, j], self.meat[j, first:, first:]) for j in range(self.meat.shape[0])]
        return xp.where(self.rest == 0, classical, xp.stack(each) / self.df_model)

    def _sequential_fvalues(self) -> Array:
        """For each of the `effects`, its square over its variance."""
        xp, variances = namespace(self.effects), self._sigma()[None, :] ** 2
        if self.meat is not None:
            robust = xp.linalg.diagonal(self.meat).T[int(self.has_intercept) :, :]
            variances = xp.where(self.rest == 0, variances, robust)
        return quotient(self.effects**2, variances)

    def _loglik(self) -> Array:
        n = self.df_resid + self.rank
        with quiet_overflow():
            log_variance = 2 * namespace(self.rest).log(self.rest) - math.log(n)
        return (self.outline.log_weight - n * (log_variance + math.log(2 * math.pi) + 1)) / 2

    @property
    def sigma(self) -> Array:
        return per_response(self._sigma(), self.outline)

    @property
    def stderr(self) -> Array:
        return per_response(self._stderr(), self.outline)

    @property
    def tvalues(self) -> Array:
        return per_response(self._tvalues(), self.outline)

    @property
    def pvalues(self) -> Array:
        return per_response(self._pvalues(), self.outline)

    @property
    def cov_params(self) -> Array:
        size, m = self.outline.p + self.has_intercept, self.slopes.shape[1]
        what = f"The covariance matrix of {size} parameters"
        require_memory(8 * (3 * m + 1) * size**2, self.slopes, what, "Use stderr, or fit fewer columns.")
        xp, influence, unknown = namespace(self.slopes), self._influence(), self._unknown()
        if self.meat is None:
            cov = self._sigma()[:, None, None] ** 2 * matmul(influence, influence.T)
        else:
            cov = matmul(matmul(influence, self.meat), influence.T)
        cov = rounded(xp.where(unknown[:, None] | unknown, math.nan, cov), self.outline)
        return cov[0, ...] if self.outline.vector else cov

    @property
    def adjusted_r2(self) -> Array:
        df = self.df_resid
        inflation = (df + self.df_model) / df if df else math.nan
        return per_response(1 - self._unexplained() * inflation, self.outline)

    @property
    def fvalue(self) -> Array:
        return per_response(self._fvalue(), self.outline)

    @property
    def f_pvalue(self) -> Array:
        return per_response(f_tail(self._fvalue(), self.df_model, self.df_resid), self.outline)

    @property
    def loglik(self) -> Array:
        return per_response(self._loglik(), self.outline)

    @property
    def aic(self) -> Array:
        return per_response(2 * (self.rank + 1) - 2 * self._loglik(), self.outline)

    @property
    def bic(self) -> Array:
        price = math.log(self.df_resid + self.rank)
        return per_response(price * (self.rank + 1) - 2 * self._loglik(), self.outline)

    @property
    def vif(self) -> Array:
        xp = namespace(self.slopes)
        factors = (self._lengths(self.has_intercept)[: self.outline.p] * column_norms(self.whitener.T)) ** 2
        factors = rounded(xp.where(self.undetermined[1:], math.inf, factors), self.outline)
        if self.centred is None:
            return factors
        # Only the columns that make up the constant are not taken about their means.
        return xp.where(self.centred.undetermined[1:], factors, self.centred.vif)

    def _bounds(self, center: Array, error: Array, level: float) -> Array:
        margin = t_quantile(level, self.df_resid) * error
        bounds = namespace(center).stack([center - margin, center + margin], axis=-1)
        return bounds[:, 0, :] if self.outline.vector else bounds

    def conf_int(self, *, level: float = 0.95) -> Array:
        """Confidence intervals for `params`: shape (p + 1, 2), or (p + 1, m, 2), lower bound first."""
        return rounded(self._bounds(self._params(), self._stderr(), level), self.outline)

    def predict(self, x: Any) -> Array:
        """The predictions for the rows of `x`, shape (n,) or (n, m). Columns are matched by name.

        With aliased columns, a warning names the rows whose predictions the data do not determine.
        """
        space = None if is_lazy(x) or self.outline.is_wide(self.has_intercept) else RowSpace.of(self)

        def predictions(rows: Array) -> tuple[Array, Array]:
            if space is not None:
                space.warn_of(space.outside(rows), "Their predictions are arbitrary.")
            return self._predictions(rows)

        return self._apply(predictions, x)

    def _intervals(self, x: Any, level: float, noise: Array = None) -> Array:
        """Bounds for the mean at each row, or for the mean plus errors with the deviations `noise`."""
        hat, space, lazy = self._hat(), RowSpace.of(self) if self.df_resid else None, is_lazy(x)

        def intervals(rows: Array) -> tuple[Array, Array]:
            if noise is not None and noise.shape[0] not in (1, rows.shape[0]):
                raise ValueError(f"x has {rows.shape[0]} row(s), but weights has {noise.shape[0]}.")
            xp, (predictions, total) = namespace(rows), self._predict(rows)
            error = root(hat.mean_variances(rows, self.meat)) * (self._sigma() if self.meat is None else 1.0)
            error = error if noise is None else xp.hypot(error, noise)
            if space is not None:
                outside = space.outside(rows)
                error = xp.where(outside[:, None], math.nan, error)
                if not lazy:
                    space.warn_of(outside, "Their intervals are NaN.")
            return xp.astype(self._bounds(widen(predictions), error, level), predictions.dtype), total

        bounds = self._apply(intervals, x)
        if self.df_resid == 0:
            warn("The fit has no residual degrees of freedom, so its intervals are NaN. Add rows.")
        elif space is not None and not space.is_complete:
            warn("The fit has no record of how its columns are collinear, to check x by. Fit it again.")
        elif space is not None and lazy:
            warn("The fit has aliased columns. Rows of x that cannot be estimated will get NaN.")
        return bounds

    def confidence_interval(self, x: Any, *, level: float = 0.95) -> Array:
        """Bounds for the mean response at each row of `x`: shape (n, 2), or (n, m, 2).

        They are NaN, with a warning, at a row that breaks a dependence among the fitted columns.
        """
        return self._intervals(x, level)

    def _default_weight(self) -> Any:
        """The weight of a typical fitted row, with a warning if they differ."""
        outline = self.outline
        if outline.repeated:
            return 1.0
        typical, mean = outline._typical_weight(), float(detach(outline.total_weight)) / (outline.n or 2)
        # The geometric mean is less than the arithmetic one, unless all weights are equal.
        if typical < mean * (1 - 1e3 * eps_of(self.rest)):
            warn(
                "The fit has unequal weights, so the new rows were given their geometric mean, "
                f"{typical:.4g}. Pass weights for the new rows."
            )
        return math.e ** (outline.log_weight / outline.n)

    def prediction_interval(self, x: Any, *, level: float = 0.95, weights: Any = None) -> Array:
        """Bounds for a new observation at each row of `x`, whose error variance is ``sigma**2 / weights``.

        `weights` are on the scale of the fit's, and by default their geometric mean.
        """
        xp, noise = namespace(self.slopes), self._sigma()[None, :]
        if weights is None:
            return self._intervals(x, level, noise / self._default_weight() ** 0.5)
        require_same_rows(weights, "weights", x)
        weights = widen(as_like(weights, "weights", self.slopes, "the fit"))
        if weights.ndim > 1 or not bool(xp.all((weights > 0) & xp.isfinite(weights))):
            raise ValueError("weights must be positive and finite: one number, or one for each row of x.")
        return self._intervals(x, level, noise / xp.sqrt(xp.reshape(weights, (-1, 1))))

    def anova(self, *, sequential: bool = False) -> Anova:
        """The analysis of variance. If `sequential`, each column's gain over those before it, as in R.

        After `robust`, each F is Wald's under that covariance, and no longer a ratio of mean squares.
        """
        if self.centred is not None:
            return self.centred.anova(sequential=sequential)
        xp, df = namespace(self.slopes), self.df_resid
        sources: list[Any] = ["Regression"]
        if sequential:
            if self.outline.is_wide(self.has_intercept):
                raise ValueError("A sequential table needs more rows than columns. Fit fewer columns.")
            kept = np.flatnonzero(to_host(xp.any(self.whitener != 0, axis=1)))
            terms = self._terms()[self.has_intercept :]
            sources = [terms[j] for j in kept]
            squares, f, each = self.effects**2, self._sequential_fvalues(), 1
        else:
            squares, f, each = (
                column_norms(self.effects)[None, :] ** 2,
                self._fvalue()[None, :],
                self.df_model,
            )
        variance, rss = self._sigma()[None, :] ** 2, self.rest[None, :] ** 2
        means, blank = squares * (1 / each if each else math.nan), xp.full_like(rss, math.nan)
        columns = (
            [squares, rss, self._lengths(self.has_intercept)[None, self.outline.p :] ** 2],
            [means, variance, blank],
            [f, blank, blank],
            [f_tail(f, each, df), blank, blank],
        )
        squares, means, f, p = (per_response(xp.concat(column), self.outline) for column in columns)
        dfs = (*[each] * len(sources), df, df + self.df_model)
        return Anova(
            (*sources, "Residual", "Total"), dfs, squares, means, f, p, tuple(self._response_names())
        )

    def diagnostics(self, x: Any, y: Any, *, weights: Any = None) -> Diagnostics:
        """Residuals, leverage and influence of each row. Pass the `x`, `y` and `weights` of the fit."""
        return self._hat().diagnostics(x, y, weights)

    def robust(self, x: Any, y: Any, kind: str = "HC3", *, weights: Any = None) -> "Regression":
        """The same fit, with errors, tests and intervals that allow unequal error variances.

        `kind` is one of ``"HC0"`` to ``"HC3"`` (White; MacKinnon and White). Pass the `x`, `y` and `weights`
        of the fit. F tests become Wald's.
        """
        kind = kind.upper() if isinstance(kind, str) else kind
        require_option(kind, "kind", ROBUST)
        if self.df_resid == 0:
            raise ValueError(
                "The fit has no residual degrees of freedom, so no errors to estimate. Add rows."
            )
        meat = self._hat().meat(x, y, weights, kind)
        centred = self.centred and self.centred.robust(x, y, kind, weights=weights)
        return dataclasses.replace(self, covariance=kind, meat=meat, centred=centred)

    def _aliased_names(self) -> str:
        return names_where(self.undetermined[1:], self.columns)

    def summary(self) -> Summary:
        """Coefficients, tests and the analysis of variance, as text that a notebook shows as tables."""
        outline = self.outline
        weighted = not outline.repeated and (outline.log_weight != 0 or outline.total_weight != (self.n or 2))
        heading = f"{'Weighted' if weighted else 'Ordinary'} least squares on {self._size()}"
        notes: list[str | Table] = []
        if self.rank < outline.p + self.has_intercept:
            notes.append(f"Rank {self.rank}. The data do not determine column(s) {self._aliased_names()}.")
        if (outline.count or 0) <= self.rank:
            return Summary(heading, [*self._coefficient_tables(), *notes])
        if self.meat is not None:
            notes.append(f"Standard errors, t, F, p and intervals are robust ({self.covariance}).")

        def host(values: Array) -> np.ndarray:
            return to_host(values).reshape(-1, self.slopes.shape[1])

        bounds, lead = self.conf_int(), [None] * self.has_intercept
        columns = {"Estimate": self.params, "Std. error": self.stderr, "t": self.tvalues, "p": self.pvalues}
        columns |= {"2.5%": bounds[..., 0], "97.5%": bounds[..., 1]}
        figures = {"R²": self.r2, "Adjusted R²": self.adjusted_r2, "Sigma": self.sigma}
        figures |= {"AIC": self.aic, "BIC": self.bic}
        parts: list[str | Table] = []
        for j, (name, anova) in enumerate(zip(self._response_names(), self.anova().tables(), strict=False)):
            table = {"Term": self._terms(), **{key: cells(host(a)[:, j]) for key, a in columns.items()}}
            table["Standardized"] = lead + cells(host(self.standardized_coef)[:, j])
            table["VIF"] = lead + cells(to_host(self.vif))
            table = {key: column[self._shown_terms()] for key, column in table.items()}
            line = "   ".join(f"{key} {format_value(float(host(a)[0, j]))}" for key, a in figures.items())
            parts += [Table(f"Coefficients for {name}", table), line, anova]
        if (more := self.slopes.shape[1] - MOST_RESPONSES) > 0:
            notes.append(f"{more} more response(s) are not shown.")
        return Summary(heading, parts + notes)
