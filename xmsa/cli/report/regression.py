"""What a regression says: how well it predicts, its coefficients, and its predictions."""

import dataclasses
import math
from typing import Any

import numpy as np

import xmsa

from ..._messages import listed, say
from ..messages import names, quoted
from .components import explain_count
from .fitting import FOLDS, Accuracy, Fitted, fold_groups
from .inference import add_inference, with_errors
from .sections import Equation, Formats, Section, attributes, blanked, labelled
from .wording import p_cell, rows_named, sentences, significant, three_decimals, two_decimals

# Measured quantities are seldom predicted with a higher R².
_TOO_GOOD = 0.9999
_TITLES = {
    "ols": "Least squares regression",
    "ridge": "Ridge regression",
    "pcr": "Principal component regression",
    "pls": "Partial least squares regression",
    "stepwise": "Stepwise regression",
}


def title_of(fit: Fitted) -> str:
    return say(_TITLES[fit.method])


def _verdict(where: str, target: str, accuracy: Accuracy) -> str:
    values = {"where": where, "target": target, "rmse": significant(accuracy.rmse), "r2": accuracy.r2}
    if math.isnan(accuracy.r2):
        template = "{where}, the root mean square error of {target} is {rmse}."
    elif accuracy.r2 > 0:
        template = (
            "{where}, the fit explains {r2:.1%} of the variance of {target}, with a root mean square error "
            "of {rmse}."
        )
    else:
        template = (
            "{where}, the fit predicts {target} no better than the mean of those rows: R² is {r2:z.2f}, and "
            "the root mean square error {rmse}."
        )
    return say(template, **values)


def _add_accuracy(section: Section, fit: Fitted, target: str) -> None:
    """The error on unseen rows comes first, and is the finding."""
    verdicts = []
    if tested := fit.tested:
        verdicts.append(_verdict(say("On the {n:,} rows held out", n=tested.n), target, tested))
    if validated := fit.validated:
        verdicts.append(_verdict(say("In cross-validation of {n:,} rows", n=validated.n), target, validated))
    section.blocks += verdicts or [say("The rows are too few to check how well the fit predicts.")]
    section.finding = str(section.blocks[0])
    section.facts["cross_validation"] = validated and dataclasses.asdict(validated)
    template = "On the {n:,} rows that it was fitted to, R² = {r2:.4f}, which flatters any fit."
    section.text(template, n=fit.is_training.sum(), r2=float(fit.model.r2))
    if tested:
        actual, predicted = fit.actual[fit.is_test], fit.predicted[fit.is_test]
        error = float(xmsa.relative_l1_error(actual, predicted)) if actual.any() else math.nan
        if actual.any():
            section.text("On the rows held out, the relative L1 error is {error:.6f}.", error=error)
        section.facts |= {"relative_l1_error": error, "rmse": tested.rmse, "test_r2": tested.r2}
    if validated and validated.r2 > _TOO_GOOD:
        doubt = section.text(
            "So close a fit suggests that the target is computed from some of the predictors."
        )
        section.finding = sentences(section.finding, doubt)
    if validated:
        template = "Cross-validation predicts each of up to {folds} random parts of the rows from the others."
        section.remark(template, folds=FOLDS)
        if (groups := fold_groups(fit.data)) is not None:
            section.text("Rows with the same {name} are held out together.", name=quoted(groups.name))


def _add_coefficients(section: Section, model: Any, target: str) -> None:
    """With their tests, if the fit has any. What has no value is blank."""
    constant = [np.nan] if model.has_intercept else []
    terms = [*(say("Intercept") for _ in constant), *model.columns]
    section.facts["terms"] = terms
    section.blocks.append(
        Equation(target, model.coef, model.columns, float(model.intercept) if constant else None)
    )
    section.remark(
        "The coefficients are in the original units. The standardised ones are in standard deviations, and "
        "can be compared."
    )
    factors = model.coding.factors if model.coding else ()
    if any("[T." in name for name in model.columns):
        references = listed(
            f"{factor.name} = {level}"
            for factor in factors
            for level in factor.levels or ()
            if any(name.startswith(f"{factor.name}[T.") for name in model.columns)
            and not any(f"{factor.name}[T.{level}]" in name for name in model.columns)
        )
        section.text(
            "A level, written [T.level], is compared with the reference: {levels}.", levels=references
        )
    columns = {say("Coefficient"): model.params}
    if isinstance(model, xmsa.Regression) and model.df_resid:
        low, high = model.conf_int().T
        columns |= {say("Std. error"): model.stderr, "t": model.tvalues, "p": model.pvalues}
        columns |= {"2.5%": low, "97.5%": high}
        if not any(factor.levels for factor in factors):  # Else the tests of terms have it.
            columns["VIF"] = [*constant, *model.vif]
    if isinstance(model, xmsa.PLS):
        columns["VIP"] = [*constant, *model.vip]
    columns[say("Standardised")] = [*constant, *model.standardized_coef]
    formats: Formats = dict.fromkeys(columns, significant)
    formats |= dict.fromkeys(("t", "VIF", "VIP"), two_decimals)
    formats |= {"p": p_cell, say("Standardised"): three_decimals}
    cells = {heading: blanked(values) for heading, values in columns.items()}
    section.table(say("Coefficients"), {say("Term"): terms} | cells, formats)


def _add_penalty(section: Section, model: xmsa.Ridge) -> None:
    reason = say("as asked" if model.path is None else "the best by generalised cross-validation")
    section.text("The penalty is {alpha:.4g}, {reason}.", alpha=model.alpha, reason=reason)
    section.facts["alpha"] = model.alpha
    if model.path is not None:
        if model.alpha in (model.path.alphas.min(), model.path.alphas.max()):
            section.caution("That is at an end of the range tried, so a better one may lie beyond.")
        section.figure(say("The coefficients shrink as the penalty grows."), "ridge_path", model)


def _add_components(section: Section, model: xmsa.PCR | xmsa.PLS, request: Any) -> None:
    section.facts["n_components"] = k = model.n_components
    caption = say("The coefficients with each number of components.")
    if isinstance(model, xmsa.PCR):
        explain_count(section, request, model.pca, k)
        section.figure(caption, "pcr_path", model)
        return
    reason = say(
        "the number that predicts best in 10-fold cross-validation" if request == "cv" else "as asked"
    )
    section.text("Components kept: {k}, {reason}.", k=k, reason=reason)
    section.remark("A predictor with a VIP (importance in projection) above 1 matters more than most.")
    section.facts["vip"] = model.vip
    section.figure(caption, "pls_path", model)


def _add_steps(section: Section, model: xmsa.Stepwise) -> None:
    criterion = model.path.criterion.upper()
    kept = names(model.terms) or say("none")
    section.text("Terms kept by {criterion}: {names}.", criterion=criterion, names=kept)
    section.text("The tests do not allow for this selection, so they overstate the evidence.")
    steps = [say("Start"), *model.path.steps[1:]]
    section.table(say("Steps"), {say("Step"): steps, criterion: model.path.values}, two_decimals)
    section.facts["steps"] = list(model.path.steps[1:])


def _add_predictions(section: Section, fit: Fitted) -> None:
    sheet = {"Actual": fit.actual, "Predicted": fit.predicted, "Residual": fit.actual - fit.predicted}
    section.sheet = labelled(fit.data.labels, {heading: blanked(values) for heading, values in sheet.items()})
    if not fit.is_training.all():
        section.sheet["Set"] = np.select([fit.is_training, fit.is_test], ["train", "test"], "predict")
    if len(rows := np.flatnonzero(np.isnan(fit.actual))):
        columns = labelled(fit.data.labels[rows], {say("Prediction"): fit.predicted[rows]})
        section.table(say("Predictions for the rows with no target"), columns, significant)
        known, predicted = fit.actual[fit.is_training], fit.predicted[rows]
        if (beyond := (predicted < known.min()) | (predicted > known.max())).any():
            template = "Predicted beyond the range of the fitted targets, and so doubtful: {rows}."
            section.text(template, rows=rows_named(fit.data.labels[rows[beyond]]))
        told = say("Rows with no target, which are predicted: {count:,}.", count=len(rows))
        section.finding = sentences(section.finding, told)


def regression(fit: Fitted) -> Section:
    model = with_errors(fit) if isinstance(fit.model, xmsa.Regression) else fit.model
    target = fit.model.responses[0]
    section = Section(title_of(fit), facts=attributes(model, "columns intercept coef params r2"))
    section.facts |= {"method": fit.method, "target": target, "train": fit.asked.train}
    section.facts |= {"labels": fit.data.labels, "predicted": fit.predicted}
    _add_accuracy(section, fit, quoted(target))
    if isinstance(model, xmsa.Stepwise):
        _add_steps(section, model)
    _add_coefficients(section, model, target)
    if isinstance(model, xmsa.Regression):
        add_inference(section, fit, model)
    elif isinstance(model, xmsa.Ridge):
        _add_penalty(section, model)
    else:
        _add_components(section, model, fit.asked.components)
    _add_predictions(section, fit)
    return section
