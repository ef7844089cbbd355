"""Regression of the target on the other columns."""

from typing import Any

import numpy as np
import polars as pl

import xmsa

from ..._arrays.transfer import to_host
from ..._input.batches import Batch
from ..._messages import say
from ..._regression.reports import cells
from ..._results.summary import Table
from ..dataset import Dataset
from ..messages import names, quoted
from .components import Request, why_so_many
from .sections import Block, Caution, Equation, Figure, Remark, Section, attributes, labelled, p_value

#: The words, the further columns of the table of coefficients, and the facts that a method adds.
Details = tuple[list[Block], dict[str, Any], dict[str, Any]]


def _least_squares(fit: xmsa.Regression, x: np.ndarray, y: np.ndarray, labels: pl.Series) -> Details:
    blocks: list[Block] = []
    predictors = np.array(fit.columns)
    if (aliased := fit.aliased[1:]).any():
        message = (
            "The data cannot tell the effect of {names} from that of other columns, so it has no standard "
            "error."
        )
        blocks.append(Caution(say(message, names=names(predictors[aliased]))))
    if not fit.df_resid:
        return blocks, {}, {"rank": fit.rank}
    facts = attributes(fit, "rank stderr tvalues pvalues vif adjusted_r2 sigma fvalue f_pvalue aic bic")
    facts["conf_int"] = fit.conf_int()
    message = (
        "Adjusted R² {adjusted_r2:.4f}. Residual standard error {sigma:.4g}. F = {fvalue:.4g} on {df1} and "
        "{df2} degrees of freedom, {p}."
    )
    blocks.append(say(message, **facts, df1=fit.df_model, df2=fit.df_resid, p=p_value(float(fit.f_pvalue))))
    clear = names(predictors[fit.pvalues[1:] < 0.05]) or say("none")
    blocks.append(say("Coefficients that differ from 0 at the 5% level: {names}.", names=clear))
    if inflated := names(predictors[(fit.vif > 10) & ~aliased]):
        message = (
            "The variance inflation factor (VIF) is above 10 for {names}: collinearity makes those "
            "coefficients unstable."
        )
        blocks.append(say(message, names=inflated))
    captions = {
        "observed": say("The nearer the points are to the line, the better the fit."),
        "residuals": say("The residuals should form a level band."),
        "qq": say("Normal residuals follow the line."),
        "leverage": say("Rows far to the right and far from 0 move the fit most."),
    }
    kinds = list(captions)[: 4 if fit.sigma > 0 else 2]  # An exact fit has no standardised residuals.
    blocks += [Figure(captions[kind], "diagnostics", (fit, x, y, kind), {"labels": labels}) for kind in kinds]
    columns = {
        say("Std. error"): fit.stderr,
        "t": fit.tvalues,
        "p": fit.pvalues,
        "2.5%": facts["conf_int"][:, 0],
        "97.5%": facts["conf_int"][:, 1],
        "VIF": [np.nan, *fit.vif],
    }
    return blocks, columns, facts


def _ridge(fit: xmsa.Ridge) -> Details:
    reason = say("as asked") if fit.path is None else say("the best by generalised cross-validation")
    blocks: list[Block] = [say("The penalty is {alpha:.4g}, {reason}.", alpha=fit.alpha, reason=reason)]
    if fit.path is not None:
        if fit.alpha in (fit.path.alphas.min(), fit.path.alphas.max()):
            blocks.append(
                Caution(say("That is at an end of the range tried, so a better one may lie beyond."))
            )
        blocks.append(Figure(say("The coefficients shrink as the penalty grows."), "ridge_path", (fit,)))
    return blocks, {}, {"alpha": fit.alpha}


def _on_components(fit: xmsa.PCR, request: Request, y: np.ndarray) -> Details:
    blocks: list[Block] = [
        why_so_many(request, fit.pca, fit.n_components),
        Figure(say("The coefficients with each number of components."), "pcr_path", (fit,)),
    ]
    if fit.path.press is not None and fit.path.press[fit.n_components - 1] > len(y) * y.var():
        blocks.insert(
            1, Caution(say("In cross-validation, this fit explains none of the target's variance."))
        )
    return blocks, {}, {"n_components": fit.n_components}


def _held_out(actual: np.ndarray, predicted: np.ndarray) -> tuple[str, dict[str, Any]]:
    error = float(xmsa.relative_l1_error(actual, predicted)) if actual.any() else np.nan
    rmse = float(np.sqrt(np.mean((actual - predicted) ** 2)))
    message = (
        "On the other {n:,} rows, the relative L1 error is {error:.6f} and the root mean square error "
        "{rmse:.6g}."
    )
    return say(message, n=len(actual), error=error, rmse=rmse), {"relative_l1_error": error, "rmse": rmse}


def regression(
    data: Dataset,
    method: str = "ols",
    train: int | None = None,
    alpha: float | None = None,
    components: Request = "cv",
    scale: str = "zscore",
) -> Section:
    """The target is the last column of `data`."""
    data.require_rows("Regression")
    data, n = data.varying(), len(data.values)
    if train is not None and train >= n:
        raise ValueError(f"--train is {train}, which leaves none of the {n} rows to test on. Lower it.")
    predictors, target, actual = data.columns[:-1], data.columns[-1], data.values[:, -1]
    # A batch carries the names, which no array of a back end can.
    rows = Batch(data.x[:train, :-1], data.x[:train, -1], columns=predictors, responses=(target,))
    fit: Any
    if method == "ols":
        title, fit = say("Least squares regression"), xmsa.ols(rows, rows.y)
        details = _least_squares(
            fit.to("numpy"), data.values[:train, :-1], actual[:train], data.labels[:train]
        )
    elif method == "ridge":
        fit = xmsa.ridge(rows, rows.y, "gcv" if alpha is None else alpha, standardize=scale == "zscore")
        title, details = say("Ridge regression"), _ridge(fit.to("numpy"))
    else:
        fit = xmsa.pcr(rows, rows.y, components, standardize=scale == "zscore")
        title, details = (
            say("Principal component regression"),
            _on_components(fit.to("numpy"), components, actual[:train]),
        )
    (more, columns, facts), predicted, fit = details, to_host(fit.predict(data.x[:, :-1])), fit.to("numpy")

    terms = [say("Intercept"), *predictors]
    columns = {
        say("Coefficient"): fit.params,
        **columns,
        say("Standardised"): [np.nan, *fit.standardized_coef],
    }
    table = {say("Term"): terms} | {name: cells(column) for name, column in columns.items()}
    message = "The fit to {n:,} rows explains {r2:.1%} of the variance of {target} (R² = {r2:.4f})."
    finding = say(message, target=quoted(target), n=train or n, r2=float(fit.r2))
    message = (
        "The coefficients are in the original units. The standardised ones are in standard deviations, and "
        "can be compared."
    )
    equation = Equation(target, fit.coef, predictors, float(fit.intercept))
    blocks: list[Block] = [finding, equation, Remark(say(message)), Table(say("Coefficients"), table), *more]
    facts |= {"method": method, "target": target, "terms": terms, "train": train}
    facts |= attributes(fit, "columns intercept coef params r2") | {
        "labels": data.labels,
        "predicted": predicted,
    }
    sheet = {"Actual": actual, "Predicted": predicted, "Residual": actual - predicted}
    if train is not None:
        verdict, errors = _held_out(actual[train:], predicted[train:])
        blocks.insert(1, verdict)
        facts |= errors
        sheet["Set"] = np.where(np.arange(n) < train, "train", "test")
    return Section(title, finding, blocks, facts, labelled(data.labels, sheet))
