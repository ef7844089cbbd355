"""Regression of the target on the other columns."""

from typing import Any

import numpy as np

import xmsa

from ..._arrays.core import to_host
from ..._decomposition.n_components import Request
from ..._input.batches import Batch
from ..._messages import say
from ..dataset import Dataset
from ..messages import DataError, names, quoted
from .components import explain_count
from .sections import Equation, Section, attributes, labelled, p_value

#: A variance inflation factor above this is the usual sign of collinearity.
HIGH_VIF = 10

_TITLES = {
    "ols": "Least squares regression",
    "ridge": "Ridge regression",
    "pcr": "Principal component regression",
}
_DIAGNOSTICS = {
    "observed": "The nearer the points are to the line, the better the fit.",
    "residuals": "The residuals should form a level band.",
    "qq": "Normal residuals follow the line.",
    "leverage": "Rows far to the right and far from 0 move the fit most.",
}


def _coefficients(fit: Any, terms: list[str]) -> dict[str, Any]:
    """The table of coefficients, with their tests if the fit has any. What has no value is blank."""
    columns = {say("Coefficient"): fit.params}
    if isinstance(fit, xmsa.Regression) and fit.df_resid:
        low, high = fit.conf_int().T
        columns |= {say("Std. error"): fit.stderr, "t": fit.tvalues, "p": fit.pvalues}
        columns |= {"2.5%": low, "97.5%": high, "VIF": [np.nan, *fit.vif]}
    columns[say("Standardised")] = [np.nan, *fit.standardized_coef]
    return {say("Term"): terms} | {
        name: np.where(np.isnan(a), np.array(None), a) for name, a in columns.items()
    }


def _add_inference(section: Section, fit: xmsa.Regression, training: Dataset) -> None:
    predictors = training.variables[:-1]
    if aliased := names(predictors.filter(fit.aliased[1:])):
        section.caution(
            "The data cannot tell the effect of {names} from that of other columns, so it has no standard "
            "error.",
            names=aliased,
        )
    section.facts["rank"] = fit.rank
    if not fit.df_resid:
        return
    section.facts |= attributes(fit, "stderr tvalues pvalues vif adjusted_r2 sigma fvalue f_pvalue aic bic")
    section.facts["conf_int"] = fit.conf_int()
    template = (
        "Adjusted R² {adjusted_r2:.4f}. Residual standard error {sigma:.4g}. F = {fvalue:.4g} on {df1} and "
        "{df2} degrees of freedom, {p}."
    )
    section.text(
        template, **section.facts, df1=fit.df_model, df2=fit.df_resid, p=p_value(float(fit.f_pvalue))
    )
    significant = names(predictors.filter(fit.pvalues[1:] < 0.05)) or say("none")
    section.text("Coefficients that differ from 0 at the 5% level: {names}.", names=significant)
    if inflated := names(predictors.filter((fit.vif > HIGH_VIF) & ~fit.aliased[1:])):
        section.text(
            "The variance inflation factor (VIF) is above 10 for {names}: collinearity makes those "
            "coefficients unstable.",
            names=inflated,
        )
    x, y = training.values[:, :-1], training.values[:, -1]
    # An exact fit has no standardised residuals.
    for kind in _DIAGNOSTICS if fit.sigma > 0 else ("observed", "residuals"):
        section.figure(say(_DIAGNOSTICS[kind]), "diagnostics", fit, x, y, kind, labels=training.labels)


def _add_penalty(section: Section, fit: xmsa.Ridge) -> None:
    reason = say("as asked" if fit.path is None else "the best by generalised cross-validation")
    section.text("The penalty is {alpha:.4g}, {reason}.", alpha=fit.alpha, reason=reason)
    section.facts["alpha"] = fit.alpha
    if fit.path is not None:
        if fit.alpha in (fit.path.alphas.min(), fit.path.alphas.max()):
            section.caution("That is at an end of the range tried, so a better one may lie beyond.")
        section.figure(say("The coefficients shrink as the penalty grows."), "ridge_path", fit)


def _add_components(section: Section, fit: xmsa.PCR, request: Request | str, y: np.ndarray) -> None:
    explain_count(section, request, fit.pca, fit.n_components)
    section.facts["n_components"] = fit.n_components
    if fit.path.press is not None and fit.path.press[fit.n_components - 1] > len(y) * y.var():
        section.caution("In cross-validation, this fit explains none of the target's variance.")
    section.figure(say("The coefficients with each number of components."), "pcr_path", fit)


def _add_test_errors(section: Section, actual: np.ndarray, predicted: np.ndarray) -> None:
    error = float(xmsa.relative_l1_error(actual, predicted)) if actual.any() else np.nan
    rmse = float(np.sqrt(np.mean((actual - predicted) ** 2)))
    template = (
        "On the other {n:,} rows, the relative L1 error is {error:.6f} and the root mean square error "
        "{rmse:.6g}."
    )
    section.text(template, n=len(actual), error=error, rmse=rmse)
    section.facts |= {"relative_l1_error": error, "rmse": rmse}


def regression(data: Dataset, method: str = "ols", train: int | None = None, **settings: Any) -> Section:
    """The target is the last column of `data`. `settings` are those of the function that `method` names."""
    data.require_rows(say("Regression"))
    data = data.varying()
    n = len(data.values)
    if train is not None and train >= n:
        template = "--train is {train}, which leaves none of the {n} rows to test on. Lower it."
        raise DataError(template, train=train, n=n)
    *predictors, target = data.columns
    # A batch carries the names, which no array of a back end can.
    rows = Batch(data.x[:train, :-1], data.x[:train, -1], columns=tuple(predictors), responses=(target,))
    on_device = getattr(xmsa, method)(rows, rows.y, **settings)
    fit = on_device.to("numpy")
    actual = data.values[:, -1]
    predicted = to_host(on_device.predict(data.x[:, :-1]))
    terms = [say("Intercept"), *predictors]

    section = Section(say(_TITLES[method]), facts=attributes(fit, "columns intercept coef params r2"))
    section.facts |= {"method": method, "target": target, "terms": terms, "train": train}
    section.facts |= {"labels": data.labels, "predicted": predicted}
    template = "The fit to {n:,} rows explains {r2:.1%} of the variance of {target} (R² = {r2:.4f})."
    section.finding = section.text(template, target=quoted(target), n=train or n, r2=float(fit.r2))
    sheet = {"Actual": actual, "Predicted": predicted, "Residual": actual - predicted}
    if train is not None:
        _add_test_errors(section, actual[train:], predicted[train:])
        sheet["Set"] = np.where(np.arange(n) < train, "train", "test")
    section.sheet = labelled(data.labels, sheet)
    section.blocks.append(Equation(target, fit.coef, predictors, float(fit.intercept)))
    section.remark(
        "The coefficients are in the original units. The standardised ones are in standard deviations, and "
        "can be compared."
    )
    section.table(say("Coefficients"), _coefficients(fit, terms))
    if method == "ols":
        _add_inference(section, fit, data.take(slice(train)))
    elif method == "ridge":
        _add_penalty(section, fit)
    else:
        _add_components(section, fit, settings["n_components"], actual[:train])
    return section
