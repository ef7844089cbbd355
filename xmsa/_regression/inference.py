"""A least-squares fit and its statistics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen
from .._arrays.floats import quiet_overflow, quotient, root
from .._arrays.linalg import column_norms, identity, matmul
from .._arrays.types import Array, ArrayT
from .._errors import InputError, warn
from .._input.checks import as_like
from .._input.dask import is_lazy
from .._input.names import names_where, require_same_rows
from .._input.stacks import is_stack, map_stack
from .._input.types import Data, Lazy
from .._messages import Listed
from .._moments.floats import eps_of
from .._results.summary import Summary, Table, format_value
from .._runtime.memory import require_memory
from .diagnostics import diagnose, mean_variances
from .estimability import RowSpace
from .hypotheses import f_statistic, generalised_vif, linear_hypothesis, require_testable, type_one, type_two
from .model import LinearModel
from .reports import MOST_RESPONSES, Anova, Diagnostics, WaldTest, cells, long_table
from .sandwich import KINDS, Robust, checked_kind, robust_fields
from .selection import observations
from .significance import f_tail, t_quantile
from .tables import picked


@dataclass(frozen=True, eq=False, repr=False)
class Regression(LinearModel[ArrayT]):
    """A least-squares fit of p columns. With m responses, arrays get one more axis of length m.

    Its `params` are the `intercept` and the `coef`, with their `stderr`, `tvalues`, `pvalues` and
    `cov_params`, and their `standardized_coef` and `vif`; `aliased` and `constant` mark those that the data
    do not determine. The fit to the `n` rows is judged by `rss`, `sigma`, `r2`, `adjusted_r2`, `loglik`,
    `aic` and `bic`, and tested by `fvalue` and `f_pvalue` on `df_model` and `df_resid` degrees of freedom.
    Its `terms` have their `gvif`. It left out `n_dropped` incomplete rows, whose positions are `dropped`.

    Attributes
    ----------
    rank : int
        The rank of the design, intercept included.
    covariance : str
        ``"classical"``, or the kind given to `robust`.
    n_clusters : int or None
        The number of clusters, for that kind.
    lags : int or None
        The number of lags, for ``"HAC"``.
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
    n_clusters: int | None = None
    lags: int | None = None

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
    def df_inference(self) -> float:
        """The degrees of freedom of tests and intervals: `df_resid`, or one less than `n_clusters`."""
        return self.df_resid if self.n_clusters is None else self.n_clusters - 1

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
        """The two-sided p-values of `tvalues`, on `df_inference` degrees of freedom."""
        with quiet_overflow():
            return self.variables.per_response(f_tail(self._tvalues() ** 2, 1, self.df_inference))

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
        return self.variables.per_response(f_tail(self._fvalue(), self.df_model, self.df_inference))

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

    @property
    def gvif(self) -> ArrayT:
        r"""The generalised variance inflation factor of each of the `terms`, as in R's ``car::vif``.

        It is $\det R_{11} \det R_{22} / \det R$, where $R_{11}$ holds the correlations of the term's columns
        and $R_{22}$ those of the others. For one column it is `vif`. Compare terms of $d$ columns by its
        $2d$-th root.

        References
        ----------
        Fox, J. and Monette, G. (1992). Generalized collinearity diagnostics. *Journal of the American
        Statistical Association* 87, 178-183.
        """
        factors = generalised_vif(self)
        if self.centred is None:
            return factors
        xp, about_means = namespace(factors), self._centred().gvif
        return xp.where(xp.isinf(about_means), factors, about_means)

    def _centred(self) -> "Regression[ArrayT]":
        assert self.centred is not None
        return replace(self.centred, coding=self.coding, missing=self.missing, dropped=self.dropped)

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
            [
                xp.ones_like(self.intercepts[:1]) / self.variables.total_weight**0.5,
                -matmul(mean, self.whitener),
            ]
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
        return f_statistic(self, identity(self.df_model, self.effects), self.effects)

    def _loglik(self) -> Array:
        n = self.df_resid + self.rank
        with quiet_overflow():
            log_variance = 2 * namespace(self.slopes).log(self.residual_norms) - math.log(n)
        return (self.variables.log_weight - n * (log_variance + math.log(2 * math.pi) + 1)) / 2

    def _bounds(self, center: Array, error: Array, level: float) -> Array:
        margin = t_quantile(level, self.df_inference) * error
        bounds = namespace(center).stack([center - margin, center + margin], axis=-1)
        return bounds[:, 0, :] if self.variables.vector else bounds

    def conf_int(self, *, level: float = 0.95) -> ArrayT:
        """Confidence intervals for `params`: shape (p + 1, 2), or (p + 1, m, 2), lower bound first."""
        return self.variables.rounded(self._bounds(self._params(), self._stderr(), level))

    def _apply_apart(self, compute: Callable[[Array], tuple[Array, Array]], x: Any, *last: int) -> Any:
        """`_apply` where `compute` goes by the positions of rows, so the matrices of a stack stay apart."""
        if not is_stack(x):
            return self._apply(compute, x)
        shape = (x.shape[-2], *(() if self.variables.vector else self.slopes.shape[1:]), *last)
        return map_stack(lambda matrix: self._apply(compute, matrix), {"x": x}, shape)

    def predict(self, x: Data[ArrayT] | Lazy) -> ArrayT:
        """The predictions for the rows of `x`, shape (n,) or (n, m). Columns are matched by name.

        With aliased columns, a warning names the rows whose predictions the data do not determine.
        A [stack](conventions.md#stacks-of-matrices) keeps its leading dimensions.
        """
        if not self._deficiency() or is_lazy(x) or self.variables.is_wide(self.has_intercept):
            return super().predict(x)
        space = RowSpace(self)

        def predictions(rows: Array) -> tuple[Array, Array]:
            space.warn_of(space.outside(rows), "Their predictions are arbitrary.")
            return self._predictions(rows)

        return self._apply_apart(predictions, x)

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

        by_position = space is not None or (noise is not None and noise.shape[0] > 1)
        bounds = self._apply_apart(intervals, x, 2) if by_position else self._apply(intervals, x)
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
        self,
        x: Data[ArrayT] | Lazy,
        *,
        level: float = 0.95,
        weights: Data[ArrayT] | float | str | None = None,
    ) -> ArrayT:
        r"""Bounds for a new observation at each row of `x`, $\hat y \pm t \sqrt{x^\top V x + s^2 / w}$.

        The `weights` $w$ are on the scale of the fit's, and by default their geometric mean. They may name a
        column of `x`. The matrices of a stack share them.
        """
        xp, sigma = namespace(self.slopes), self._sigma()[None, :]
        if weights is None:
            return self._intervals(x, level, sigma / self._default_weight() ** 0.5)
        weights = picked(x, weights, "weights")
        require_same_rows(weights, "weights", x)
        w = widen(as_like(weights, "weights", self.slopes, "the fit"))
        valid = (w > 0) & xp.isfinite(w)
        if w.ndim > 1 or not bool(xp.all(valid | xp.isnan(w) if self.missing == "drop" else valid)):
            raise InputError(
                "weights",
                "weights must be positive and finite: one number, or a vector with one for each row of x.",
            )
        return self._intervals(x, level, sigma / xp.sqrt(xp.reshape(w, (-1, 1))))

    def _mean_squares(self, squares: Array, df: list[int]) -> Array:
        return squares / from_host([count or math.nan for count in df], squares, squares.dtype)[:, None]

    def _tails(self, fvalues: Array, df: list[int]) -> Array:
        return f_tail(fvalues, np.array(df, float)[:, None], self.df_inference)

    def anova(self, *, sequential: bool = False) -> Anova[ArrayT]:
        """The analysis of variance. If `sequential`, each term's gain over those before it, as in R.

        After `robust`, each F is Wald's under that covariance, and no longer a ratio of mean squares.
        """
        if self.centred is not None:
            return self._centred().anova(sequential=sequential)
        xp, df = namespace(self.slopes), self.df_resid
        if not sequential:
            sources, source_df = ["Regression"], [self.df_model]
            squares, f = column_norms(self.effects)[None, :] ** 2, self._fvalue()[None, :]
        elif self.variables.is_wide(self.has_intercept):
            raise InputError(
                "sequential", "A sequential table needs more rows than columns. Fit fewer columns."
            )
        else:
            sources, source_df, squares, f = type_one(self)
        rss = self.residual_norms[None, :] ** 2
        blank = xp.full_like(rss, math.nan)

        def column(*parts: Array) -> Any:
            return self.variables.per_response(xp.concat(parts))

        return Anova(
            (*sources, "Residual", "Total"),
            (*source_df, df, df + self.df_model),
            column(squares, rss, self.variables.y_norms(centred=self.has_intercept)[None, :] ** 2),
            column(self._mean_squares(squares, source_df), self._sigma()[None, :] ** 2, blank),
            column(f, blank, blank),
            column(self._tails(f, source_df), blank, blank),
            tuple(self._response_names()),
        )

    def term_tests(self) -> Anova[ArrayT]:
        """The Type II test of each of the `terms`, as in R's ``car::Anova``.

        A term is tested after all others that do not contain it: ``a`` after ``b``, but not after ``a:b``.
        After `robust`, each F is Wald's under that covariance. A term that adds nothing to the others has no
        degrees of freedom, and NaN for its test.

        References
        ----------
        Fox, J. and Weisberg, S. (2019). *An R Companion to Applied Regression*, 3rd edition. Sage.
        """
        require_testable(self)
        with quiet_overflow():
            df, squares, f = type_two(self)
            columns = squares, self._mean_squares(squares, df), f, self._tails(f, df)
        squares, means, f, pvalues = map(self.variables.per_response, columns)
        return Anova(self.terms, tuple(df), squares, means, f, pvalues, tuple(self._response_names()))

    def wald_test(
        self, r: Data[ArrayT] | str | Sequence[str], q: Data[ArrayT] | float = 0.0
    ) -> WaldTest[ArrayT]:
        r"""The joint F test of ``r @ params = q``, under the fit's covariance.

        Parameters
        ----------
        r : array (k, len(params)), data frame, str or list of str
            One restriction in each row; a vector is a single one. The columns of a data frame are matched
            with `params` by name, and may leave some out. Names stand for the rows that pick those `params`.
        q : float or array (k,) or (k, m)

        Notes
        -----
        $$F = (R b - q)^\top (R V R^\top)^{-1} (R b - q) / k$$

        with $V$ `cov_params`, on $k$ and `df_inference` degrees of freedom.

        Examples
        --------
        >>> import xmsa
        >>> fit = xmsa.ols([[1], [2], [3], [4], [5]], [2.2, 4.1, 6.3, 7.9, 10.0])
        >>> round(float(fit.wald_test([0, 1], 2).pvalue), 3)
        0.285
        """
        require_testable(self)
        with quiet_overflow():
            f, df = linear_hypothesis(self, r, q)
        f, p = map(self.variables.per_response, (f, f_tail(f, df, self.df_inference)))
        return WaldTest(f, p, df, self.df_inference, tuple(self._response_names()))

    def diagnostics(
        self,
        x: Data[ArrayT],
        y: Data[ArrayT] | str | None = None,
        *,
        weights: Data[ArrayT] | str | None = None,
    ) -> Diagnostics[ArrayT]:
        """Residuals, leverage and influence of each row. Pass the `x`, `y` and `weights` of the fit.

        If the response came from the data frame, that is enough.
        """
        with quiet_overflow():
            return diagnose(self, x, y, weights)

    def robust(
        self,
        x: Data[ArrayT],
        y: Data[ArrayT] | str | None = None,
        kind: Robust = "HC3",
        *,
        weights: Data[ArrayT] | str | None = None,
        groups: Any = None,
        lags: int | None = None,
    ) -> Self:
        r"""The same fit, with errors, tests and intervals that allow unequal or correlated errors.

        Parameters
        ----------
        x : array or data frame
            That of the fit. Rows that it dropped are dropped again.
        y : array or str, optional
            That of the fit. If it came from the data frame, leave it out: `kind` may then take its place.
        kind : {"HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
            Errors of unequal variance; correlated within `groups` as well; or correlated up to `lags` rows
            apart. F tests become Wald's.
        weights : array (n,) or str, optional
            Those of the fit.
        groups : vector (n,) or str, optional
            The cluster of each row, or the name of that column of `x`.
        lags : int, optional
            The rows must be in order of time. Those that are dropped or have no weight leave no gap.

        Notes
        -----
        For the weighted rows, with residuals $e_i$, leverages $h_i$ and rank $r$,

        $$V = (X^\top X)^{-1} \Big( \sum_{ij} c_{ij} e_i e_j x_i x_j^\top \Big) (X^\top X)^{-1}$$

        For ``"HC0"`` to ``"HC3"``, only $c_{ii}$ counts: 1, $n / (n - r)$, $1 / (1 - h_i)$ and
        $1 / (1 - h_i)^2$. For $G$ clusters, $c_{ij} = G (n - 1) / ((G - 1) (n - r))$ within a cluster, and
        tests have $G - 1$ degrees of freedom. For $m$ lags, $c_{ij} = (1 - |i - j| / (m + 1)) n / (n - r)$
        where that is positive. These are Stata's factors.

        References
        ----------
        MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix estimators
        with improved finite sample properties. *Journal of Econometrics* 29, 305-325.

        Cameron, A. C. and Miller, D. L. (2015). A practitioner's guide to cluster-robust inference. *Journal
        of Human Resources* 50, 317-372.

        Newey, W. K. and West, K. D. (1987). A simple, positive semi-definite, heteroskedasticity and
        autocorrelation consistent covariance matrix. *Econometrica* 55, 703-708.
        """
        if isinstance(y, str) and y.lower() in KINDS and y not in (self.responses or ()):
            kind = KINDS[y.lower()]
            y = None
        kind = checked_kind(kind, groups, lags)
        if self.df_resid == 0:
            raise InputError(
                "x", "The fit has no residual degrees of freedom, so no errors to estimate. Add rows."
            )
        with quiet_overflow():
            fields = robust_fields(self, x, y, weights, kind, groups, lags)
        centred = self.centred and self._centred().robust(
            x, y, kind, weights=weights, groups=groups, lags=lags
        )
        return replace(self, centred=centred, **fields)

    def _coefficients(self) -> dict[str, Array]:
        bounds = self.conf_int()
        columns = {"Estimate": self.params, "Std. error": self.stderr, "t": self.tvalues, "p": self.pvalues}
        return columns | {"2.5%": bounds[..., 0], "97.5%": bounds[..., 1]}

    def _has_tests(self) -> bool:
        return (self.variables.count or 0) > self.rank

    def _main_table(self) -> Table:
        if not self._has_tests():
            return super()._main_table()
        shown = self._shown_terms()
        columns = {heading: values[shown, ...] for heading, values in self._coefficients().items()}
        return long_table("Term", self._terms()[shown], columns, tuple(self._response_names()))

    def _term_tables(self) -> list[Table]:
        """For each response, the tests and the collinearity of the terms, if any has several columns."""
        widths = np.array([len(span) for span in self._term_columns()])
        if widths.max(initial=1) == 1 or self.variables.is_wide(self.has_intercept):
            return []
        gvif = to_host(self.gvif)
        collinearity = {"GVIF": cells(gvif), "GVIF^(1/2df)": cells(gvif ** (0.5 / widths))}
        tables = zip(self._response_names(), self.term_tests().tables(), strict=False)
        return [
            Table(f"Type II tests for {name}", {**table.columns, **collinearity}) for name, table in tables
        ]

    def _robust_note(self) -> str:
        kind: str = self.covariance
        if self.n_clusters is not None:
            kind = f"{self.n_clusters} clusters, so {self.df_inference} degrees of freedom"
        elif self.lags is not None:
            kind = f"HAC with {self.lags} lag(s)"
        return f"Standard errors, t, F, p and intervals are robust ({kind})."

    def summary(self) -> Summary:
        """Coefficients, tests and the analysis of variance, as text that a notebook shows as tables."""
        variables = self.variables
        unequal = variables.log_weight != 0 or variables.total_weight != (self.n or 2)
        kind = "Weighted" if unequal and not variables.frequency_weights else "Ordinary"
        heading = f"{kind} least squares on {self._size()}"
        notes: list[str | Table] = []
        if self._deficiency():
            notes.append(f"Rank {self.rank}. The data do not determine column(s) {self._aliased_names()}.")
        if not self._has_tests():
            return Summary(heading, [*self._coefficient_tables(), *notes])
        if self.effect_cov is not None:
            notes.append(self._robust_note())

        def host(values: Array) -> np.ndarray:
            return to_host(values).reshape(-1, self.slopes.shape[1])

        no_intercept: list[float | None] = [None] if self.has_intercept else []
        columns, term_tables = self._coefficients(), self._term_tables()
        figures = {"R²": self.r2, "Adjusted R²": self.adjusted_r2, "Sigma": self.sigma}
        figures |= {"AIC": self.aic, "BIC": self.bic}
        parts: list[str | Table] = []
        for j, (name, anova) in enumerate(zip(self._response_names(), self.anova().tables(), strict=False)):
            table = {"Term": self._terms(), **{key: cells(host(a)[:, j]) for key, a in columns.items()}}
            table["Standardized"] = no_intercept + cells(host(self.standardized_coef)[:, j])
            table["VIF"] = no_intercept + cells(to_host(self.vif))
            table = {key: column[self._shown_terms()] for key, column in table.items()}
            line = "   ".join(f"{key} {format_value(float(host(a)[0, j]))}" for key, a in figures.items())
            parts += [Table(f"Coefficients for {name}", table), line, anova, *term_tables[j : j + 1]]
        if (more := self.slopes.shape[1] - MOST_RESPONSES) > 0:
            notes.append(f"{more} more response(s) are not shown.")
        return Summary(heading, parts + notes)
