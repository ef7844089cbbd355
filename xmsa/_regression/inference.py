"""A least-squares fit and its statistics."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from .._arrays.core import detach, namespace, to_host, widen
from .._arrays.floats import quiet_overflow, quotient, root
from .._arrays.linalg import column_norms, matmul
from .._arrays.types import Array, ArrayT
from .._errors import InputError, warn
from .._input.checks import as_like
from .._input.dask import is_lazy
from .._input.names import names_where, require_same_rows
from .._input.types import Data, Lazy
from .._messages import Listed
from .._moments.floats import eps_of
from .._options import require_option
from .._results.summary import Summary, Table, format_value
from .._runtime.memory import require_memory
from .diagnostics import Robust, diagnose, mean_variances, robust_effect_cov
from .estimability import RowSpace
from .model import LinearModel
from .reports import MOST_RESPONSES, Anova, Diagnostics, cells
from .selection import observations
from .significance import f_tail, t_quantile, wald


@dataclass(frozen=True, eq=False, repr=False)
class Regression(LinearModel[ArrayT]):
    """A least-squares fit of p columns. With m responses, arrays get one more axis of length m.

    Its `params` are the `intercept` and the `coef`, with their `stderr`, `tvalues`, `pvalues` and
    `cov_params`, and their `standardized_coef` and `vif`; `aliased` and `constant` mark those that the data
    do not determine. The fit to the `n` rows is judged by `rss`, `sigma`, `r2`, `adjusted_r2`, `loglik`,
    `aic` and `bic`, and tested by `fvalue` and `f_pvalue` on `df_model` and `df_resid` degrees of freedom.

    Attributes
    ----------
    rank : int
        The rank of the design, intercept included.
    covariance : str
        ``"classical"``, or the kind given to `robust`.
    solver : str or None
        The method that ran: see `ols`.
    """

    rank: int
    #: (p, r): it makes the centred columns orthonormal. The `effects` (r, m) are the responses in that basis.
    whitener: ArrayT
    effects: ArrayT
    #: `aliased`, with a place for the intercept whether or not there is one.
    undetermined: ArrayT
    #: The combinations of collinear columns that are constant in the fitted rows.
    null_space: Array | None = None
    covariance: Literal["classical"] | Robust = "classical"
    #: (m, rank, rank): the covariance of the effects, intercept first, unless it is the classical one.
    effect_cov: Array | None = None
    #: The same model with an intercept, if this one has none but its columns span a constant.
    centred: "Regression[ArrayT] | None" = None

    _shown: ClassVar[tuple[str, ...]] = ("rank",)

    @property
    def df_model(self) -> int:
        """The degrees of freedom of the model: `rank`, less one if it spans a constant."""
        return self.rank - 1 if self.has_intercept or self.centred is not None else self.rank

    @property
    def df_resid(self) -> float:
        """The observations less `rank`. Weights that count repeated rows may make it a float."""
        return observations(self.variables, self.rank) - self.rank

    @property
    def aliased(self) -> ArrayT:
        """The mask of the `params` that the data cannot determine."""
        return namespace(self.slopes).asarray(self.undetermined[0 if self.has_intercept else 1 :], copy=True)

    @property
    def sigma(self) -> ArrayT:
        r"""The standard deviation of the errors, $s = \sqrt{\mathrm{RSS} / (n - r)}$ for rank $r$."""
        return self.variables.per_response(self._sigma())

    @property
    def stderr(self) -> ArrayT:
        """The standard errors of `params`; NaN for an aliased one."""
        return self.variables.per_response(self._stderr())

    @property
    def tvalues(self) -> ArrayT:
        """`params` over their standard errors."""
        return self.variables.per_response(self._tvalues())

    @property
    def pvalues(self) -> ArrayT:
        """The two-sided p-values of `tvalues`, on `df_resid` degrees of freedom."""
        with quiet_overflow():
            return self.variables.per_response(f_tail(self._tvalues() ** 2, 1, self.df_resid))

    @property
    def cov_params(self) -> ArrayT:
        r"""The covariance of `params`, $s^2 (X^\top W X)^{-1}$ unless robust. Responses come first."""
        size, m = self.undetermined.shape[0], self.slopes.shape[1]
        what = f"The covariance matrix of {self.rank + self._deficiency()} parameters"
        require_memory(8 * (3 * m + 1) * size**2, self.slopes, what, "Use stderr, or fit fewer columns.")
        whitener, unknown = self._whitener_about(self.variables.x.center), self._unknown()
        if self.effect_cov is None:
            cov = self._sigma()[:, None, None] ** 2 * matmul(whitener, whitener.T)
        else:
            cov = matmul(matmul(whitener, self.effect_cov), whitener.T)
        cov = self.variables.rounded(namespace(cov).where(unknown[:, None] | unknown, math.nan, cov))
        return cov[0, ...] if self.variables.vector else cov

    @property
    def adjusted_r2(self) -> ArrayT:
        """$1 - (1 - R^2) (d_m + d_r) / d_r$, with $d_m$ `df_model` and $d_r$ `df_resid`."""
        df = self.df_resid
        inflation = (df + self.df_model) / df if df else math.nan
        return self.variables.per_response(1 - self._unexplained() * inflation)

    @property
    def fvalue(self) -> ArrayT:
        """The F statistic that all slopes are zero. After `robust` it is Wald's, and NaN if undefined."""
        return self.variables.per_response(self._fvalue())

    @property
    def f_pvalue(self) -> ArrayT:
        """The p-value of `fvalue`."""
        return self.variables.per_response(f_tail(self._fvalue(), self.df_model, self.df_resid))

    @property
    def loglik(self) -> ArrayT:
        r"""The log-likelihood $\ell = (\sum_i \log w_i - n \log(2 \pi \mathrm{RSS} / n) - n) / 2$."""
        return self.variables.per_response(self._loglik())

    @property
    def aic(self) -> ArrayT:
        r"""Akaike's criterion, $2 (r + 1) - 2 \ell$. As in R, the error variance counts as a parameter."""
        return self.variables.per_response(2 * (self.rank + 1) - 2 * self._loglik())

    @property
    def bic(self) -> ArrayT:
        r"""Schwarz's criterion, $(r + 1) \log n - 2 \ell$."""
        n = self.df_resid + self.rank
        return self.variables.per_response(math.log(n) * (self.rank + 1) - 2 * self._loglik())

    @property
    def vif(self) -> ArrayT:
        """The variance inflation factors $1 / (1 - R_j^2)$ of each column on the others, shape (p,)."""
        xp = namespace(self.slopes)
        factors = (self.variables.x_norms(centred=self.has_intercept) * column_norms(self.whitener.T)) ** 2
        factors = self.variables.rounded(xp.where(self.undetermined[1:], math.inf, factors))
        if self.centred is None:
            return factors
        # Only the columns that make up the constant are not taken about their means.
        return xp.where(self.centred.undetermined[1:], factors, self.centred.vif)

    def _deficiency(self) -> int:
        """The parameters beyond the rank."""
        return self.variables.p + self.has_intercept - self.rank

    def _aliased_names(self) -> Listed:
        return names_where(self.undetermined[1:], self.columns)

    def _unknown(self) -> Any:
        """The `params` that have no standard error."""
        unknown = self.aliased
        if self.has_intercept and not self.variables.x.has_mean:
            unknown[0] = True
        return unknown

    def _sigma(self) -> Array:
        return self.residual_norms * (self.df_resid**-0.5 if self.df_resid else math.nan)

    def _whitener_about(self, mean: Array) -> Array:
        """The matrix that makes the design orthonormal, intercept first, if its columns have this `mean`."""
        if not self.has_intercept:
            return self.whitener
        xp = namespace(mean)
        top = xp.concat(
            [xp.ones_like(mean[:1]) / self.variables.total_weight**0.5, -matmul(mean, self.whitener)]
        )
        return xp.concat([top[None, :], xp.concat([xp.zeros_like(mean[:, None]), self.whitener], axis=1)])

    def _stderr(self) -> Array:
        xp, whitener = namespace(self.slopes), self._whitener_about(self.variables.x.center)
        if self.effect_cov is None:
            errors = column_norms(whitener.T)[:, None] * self._sigma()
        else:
            errors = root(xp.vecdot(matmul(whitener, self.effect_cov), whitener)).T
        return xp.where(self._unknown()[:, None], math.nan, errors)

    def _tvalues(self) -> Array:
        xp, errors = namespace(self.slopes), self._stderr()
        unknown = xp.isnan(errors)
        return xp.where(unknown, math.nan, quotient(self._params(), xp.where(unknown, 1.0, errors)))

    def _fvalue(self) -> Array:
        if self.centred is not None:
            return self.centred._fvalue()
        explained = column_norms(self.effects) * (self.df_model**-0.5 if self.df_model else math.nan)
        classical = quotient(explained, self._sigma()) ** 2
        if self.effect_cov is None or not self.df_model:
            return classical
        xp, cov = namespace(self.effects), self.effect_cov[:, -self.df_model :, -self.df_model :]
        walds = xp.stack([wald(self.effects[:, j], cov[j, ...]) for j in range(cov.shape[0])])
        return xp.where(self.residual_norms == 0, classical, walds / self.df_model)

    def _sequential_fvalues(self) -> Array:
        """For each of the `effects`, its square over its variance."""
        xp, variances = namespace(self.effects), self._sigma()[None, :] ** 2
        if self.effect_cov is not None:
            robust = xp.linalg.diagonal(self.effect_cov).T[int(self.has_intercept) :, :]
            variances = xp.where(self.residual_norms == 0, variances, robust)
        return quotient(self.effects**2, variances)

    def _loglik(self) -> Array:
        n = self.df_resid + self.rank
        with quiet_overflow():
            log_variance = 2 * namespace(self.slopes).log(self.residual_norms) - math.log(n)
        return (self.variables.log_weight - n * (log_variance + math.log(2 * math.pi) + 1)) / 2

    def _bounds(self, center: Array, error: Array, level: float) -> Array:
        margin = t_quantile(level, self.df_resid) * error
        bounds = namespace(center).stack([center - margin, center + margin], axis=-1)
        return bounds[:, 0, :] if self.variables.vector else bounds

    def conf_int(self, *, level: float = 0.95) -> ArrayT:
        """Confidence intervals for `params`: shape (p + 1, 2), or (p + 1, m, 2), lower bound first."""
        return self.variables.rounded(self._bounds(self._params(), self._stderr(), level))

    def predict(self, x: Data[ArrayT] | Lazy) -> ArrayT:
        """The predictions for the rows of `x`, shape (n,) or (n, m). Columns are matched by name.

        With aliased columns, a warning names the rows whose predictions the data do not determine.
        """
        if not self._deficiency() or is_lazy(x) or self.variables.is_wide(self.has_intercept):
            return super().predict(x)
        space = RowSpace(self)

        def predictions(rows: Array) -> tuple[Array, Array]:
            space.warn_of(space.outside(rows), "Their predictions are arbitrary.")
            return self._predictions(rows)

        return self._apply(predictions, x)

    def _intervals(self, x: Any, level: float, noise: Array | None = None) -> Any:
        """Bounds for the mean at each row, or for the mean plus errors with the deviations `noise`."""
        space = RowSpace(self) if self.df_resid and self._deficiency() else None
        lazy = is_lazy(x)

        def intervals(rows: Array) -> tuple[Array, Array]:
            if noise is not None and noise.shape[0] not in (1, rows.shape[0]):
                raise InputError(
                    "weights", f"x has {rows.shape[0]} row(s), but weights has {noise.shape[0]}."
                )
            xp = namespace(rows)
            predictions, total = self._predict(rows)
            error = root(mean_variances(self, rows, self.effect_cov))
            error = error * self._sigma() if self.effect_cov is None else error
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
        elif space is not None and not space.is_known:
            warn("The fit has no record of how its columns are collinear, to check x by. Fit it again.")
        elif space is not None and lazy:
            warn("The fit has aliased columns. Rows of x that cannot be estimated will get NaN.")
        return bounds

    def confidence_interval(self, x: Data[ArrayT] | Lazy, *, level: float = 0.95) -> ArrayT:
        r"""Bounds for the mean response at each row of `x`: shape (n, 2), or (n, m, 2).

        They are $\hat y \pm t \sqrt{x^\top V x}$, with $V$ `cov_params`. They are NaN, with a warning, at a
        row that breaks a dependence among the fitted columns.
        """
        return self._intervals(x, level)

    def _default_weight(self) -> Any:
        """The weight of a typical fitted row, with a warning if they differ."""
        variables, n = self.variables, self.n or 2
        if variables.frequency_weights:
            return 1.0
        # The geometric mean is less than the arithmetic one, unless all weights are equal.
        if variables.typical_weight < float(detach(variables.total_weight)) / n * (
            1 - 1e3 * eps_of(self.slopes)
        ):
            template = (
                "The fit has unequal weights, so the new rows were given their geometric mean, "
                "{weight:.4g}. Pass weights for the new rows."
            )
            warn(template, argument="weights", weight=variables.typical_weight)
        return math.e ** (variables.log_weight / n)

    def prediction_interval(
        self, x: Data[ArrayT] | Lazy, *, level: float = 0.95, weights: Data[ArrayT] | float | None = None
    ) -> ArrayT:
        r"""Bounds for a new observation at each row of `x`, $\hat y \pm t \sqrt{x^\top V x + s^2 / w}$.

        The `weights` $w$ are on the scale of the fit's, and by default their geometric mean.
        """
        xp, sigma = namespace(self.slopes), self._sigma()[None, :]
        if weights is None:
            return self._intervals(x, level, sigma / self._default_weight() ** 0.5)
        require_same_rows(weights, "weights", x)
        w = widen(as_like(weights, "weights", self.slopes, "the fit"))
        if w.ndim > 1 or not bool(xp.all((w > 0) & xp.isfinite(w))):
            raise InputError(
                "weights", "weights must be positive and finite: one number, or one for each row of x."
            )
        return self._intervals(x, level, sigma / xp.sqrt(xp.reshape(w, (-1, 1))))

    def anova(self, *, sequential: bool = False) -> Anova[ArrayT]:
        """The analysis of variance. If `sequential`, each column's gain over those before it, as in R.

        After `robust`, each F is Wald's under that covariance, and no longer a ratio of mean squares.
        """
        if self.centred is not None:
            return self.centred.anova(sequential=sequential)
        xp, df = namespace(self.slopes), self.df_resid
        if not sequential:
            sources, source_df = ["Regression"], self.df_model
            squares, f = column_norms(self.effects)[None, :] ** 2, self._fvalue()[None, :]
        elif self.variables.is_wide(self.has_intercept):
            raise InputError(
                "sequential", "A sequential table needs more rows than columns. Fit fewer columns."
            )
        else:
            terms = self._terms()[-self.variables.p :]
            kept = np.flatnonzero(to_host(xp.any(self.whitener != 0, axis=1)))
            sources, source_df = [terms[j] for j in kept], 1
            squares, f = self.effects**2, self._sequential_fvalues()
        rss = self.residual_norms[None, :] ** 2
        blank = xp.full_like(rss, math.nan)

        def column(*parts: Array) -> Any:
            return self.variables.per_response(xp.concat(parts))

        return Anova(
            (*sources, "Residual", "Total"),
            (*[source_df] * len(sources), df, df + self.df_model),
            column(squares, rss, self.variables.y_norms(centred=self.has_intercept)[None, :] ** 2),
            column(squares / (source_df or math.nan), self._sigma()[None, :] ** 2, blank),
            column(f, blank, blank),
            column(f_tail(f, source_df, df), blank, blank),
            tuple(self._response_names()),
        )

    def diagnostics(
        self, x: Data[ArrayT], y: Data[ArrayT], *, weights: Data[ArrayT] | None = None
    ) -> Diagnostics[ArrayT]:
        """Residuals, leverage and influence of each row. Pass the `x`, `y` and `weights` of the fit."""
        with quiet_overflow():
            return diagnose(self, x, y, weights)

    def robust(
        self, x: Data[ArrayT], y: Data[ArrayT], kind: Robust = "HC3", *, weights: Data[ArrayT] | None = None
    ) -> Self:
        r"""The same fit, with errors, tests and intervals that allow unequal error variances.

        Pass the `x`, `y` and `weights` of the fit. F tests become Wald's.

        Notes
        -----
        For the weighted rows, with residuals $e_i$, leverages $h_i$ and rank $r$,

        $$V = (X^\top X)^{-1} X^\top \mathrm{diag}(c_i e_i^2) X (X^\top X)^{-1}$$

        where $c_i$ is 1 for the `kind` ``"HC0"``, $n / (n - r)$ for ``"HC1"``, $1 / (1 - h_i)$ for ``"HC2"``
        and $1 / (1 - h_i)^2$ for ``"HC3"``.

        References
        ----------
        MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix estimators
        with improved finite sample properties. *Journal of Econometrics* 29, 305-325.
        """
        name: Any = kind.upper() if isinstance(kind, str) else kind
        require_option(name, "kind", Robust)
        if self.df_resid == 0:
            raise InputError(
                "x", "The fit has no residual degrees of freedom, so no errors to estimate. Add rows."
            )
        with quiet_overflow():
            effect_cov = robust_effect_cov(self, x, y, weights, name)
        centred = self.centred and self.centred.robust(x, y, name, weights=weights)
        return replace(self, covariance=name, effect_cov=effect_cov, centred=centred)

    def summary(self) -> Summary:
        """Coefficients, tests and the analysis of variance, as text that a notebook shows as tables."""
        variables = self.variables
        unequal = variables.log_weight != 0 or variables.total_weight != (self.n or 2)
        kind = "Weighted" if unequal and not variables.frequency_weights else "Ordinary"
        heading = f"{kind} least squares on {self._size()}"
        notes: list[str | Table] = []
        if self._deficiency():
            notes.append(f"Rank {self.rank}. The data do not determine column(s) {self._aliased_names()}.")
        if (variables.count or 0) <= self.rank:
            return Summary(heading, [*self._coefficient_tables(), *notes])
        if self.effect_cov is not None:
            notes.append(f"Standard errors, t, F, p and intervals are robust ({self.covariance}).")

        def host(values: Array) -> np.ndarray:
            return to_host(values).reshape(-1, self.slopes.shape[1])

        bounds = self.conf_int()
        no_intercept: list[float | None] = [None] if self.has_intercept else []
        columns = {"Estimate": self.params, "Std. error": self.stderr, "t": self.tvalues, "p": self.pvalues}
        columns |= {"2.5%": bounds[..., 0], "97.5%": bounds[..., 1]}
        figures = {"R²": self.r2, "Adjusted R²": self.adjusted_r2, "Sigma": self.sigma}
        figures |= {"AIC": self.aic, "BIC": self.bic}
        parts: list[str | Table] = []
        for j, (name, anova) in enumerate(zip(self._response_names(), self.anova().tables(), strict=False)):
            table = {"Term": self._terms(), **{key: cells(host(a)[:, j]) for key, a in columns.items()}}
            table["Standardized"] = no_intercept + cells(host(self.standardized_coef)[:, j])
            table["VIF"] = no_intercept + cells(to_host(self.vif))
            table = {key: column[self._shown_terms()] for key, column in table.items()}
            line = "   ".join(f"{key} {format_value(float(host(a)[0, j]))}" for key, a in figures.items())
            parts += [Table(f"Coefficients for {name}", table), line, anova]
        if (more := self.slopes.shape[1] - MOST_RESPONSES) > 0:
            notes.append(f"{more} more response(s) are not shown.")
        return Summary(heading, parts + notes)
