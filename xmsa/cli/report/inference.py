"""The tests and diagnostics of a least squares fit."""

import itertools
from typing import Any

import numpy as np

import xmsa

from ..._messages import say
from ..messages import names, quoted
from ..restating import analysing
from .fitting import Fitted, frame_of, is_coded
from .sections import Section, attributes, blanked
from .wording import p_cell, p_value, sentences, two_decimals

#: A variance inflation factor above this is the usual sign of collinearity.
HIGH_VIF = 10
# With fewer groups, clustered errors tend to be too small.
_ENOUGH_GROUPS = 20

_DIAGNOSTICS = {
    "observed": "The nearer the points are to the line, the better the fit.",
    "residuals": "The residuals should form a level band.",
    "qq": "Normal residuals follow the line.",
    "leverage": "Rows far to the right and far from 0 move the fit most.",
}


def _rows(fit: Fitted) -> tuple[Any, Any]:
    """The fitted rows, as the model's methods take them."""
    training = fit.training
    if is_coded(training, fit.asked):
        return frame_of(training), None
    return training.values[:, :-1], training.values[:, -1]


def with_errors(fit: Fitted) -> xmsa.Regression:
    """The model with the kind of standard errors that was asked for."""
    if fit.asked.errors == "classical":
        return fit.model
    training = fit.training
    groups = training.error_groups if fit.asked.errors == "cluster" else None
    with analysing(training):
        return fit.model.robust(*_rows(fit), fit.asked.errors, groups=groups)


def _explain_errors(section: Section, fit: Fitted, model: xmsa.Regression) -> None:
    section.facts["errors"] = kind = fit.asked.errors
    if kind == "cluster" and (groups := fit.data.error_groups) is not None:
        template = "The standard errors are clustered by {name}, which has {count:,} groups."
        section.text(template, name=quoted(groups.name), count=model.n_clusters)
        if (model.n_clusters or 0) < _ENOUGH_GROUPS:
            section.text("With so few groups, the standard errors may be too small.")
    elif kind != "classical":
        section.text("The standard errors allow for unequal variances ({kind}).", kind=kind)
    elif fit.data.entities is not None:
        section.caution("The tests take the rows as independent, which those of a panel seldom are.")


def _add_terms(section: Section, model: xmsa.Regression) -> None:
    tests = model.term_tests()
    # A term of several columns is judged by the inflation per column.
    inflation = model.gvif ** (1 / np.maximum(tests.df, 1))
    section.facts["term_tests"] = {"terms": tests.sources, **attributes(tests, "df fvalues pvalues")}
    if len(model.terms) < len(model.coef) or any(":" in str(term) for term in model.terms):
        columns = {say("Term"): tests.sources, say("df"): [int(df) for df in tests.df]}
        columns |= {"F": blanked(tests.fvalues), "p": blanked(tests.pvalues), "VIF": blanked(inflation)}
        title = say("Tests of each term as a whole (type II), and its VIF per degree of freedom")
        section.table(title, columns, {"F": two_decimals, "p": p_cell, "VIF": two_decimals})
    clear = [j for j in np.argsort(tests.pvalues, stable=True) if tests.pvalues[j] < 0.05]
    if clear:
        template = "Significant at the 5% level, given the other terms: {names}."
    elif model.f_pvalue < 0.05:
        template = "The terms are significant together, but none is at the 5% level given the others."
    else:
        template = "No term is significant at the 5% level."
    told = section.text(template, names=names(model.terms[j] for j in clear))
    if not isinstance(model, xmsa.Stepwise):
        section.finding = sentences(section.finding, told)
    if inflated := names(itertools.compress(model.terms, (inflation > HIGH_VIF) & np.isfinite(inflation))):
        section.text(
            "The variance inflation factor (VIF) is above 10 for {names}: collinearity makes those "
            "coefficients unstable.",
            names=inflated,
        )


def add_inference(section: Section, fit: Fitted, model: xmsa.Regression) -> None:
    if aliased := names(itertools.compress(model.columns or (), model.aliased[int(model.has_intercept) :])):
        section.caution(
            "The data cannot tell the effect of {names} from that of other columns, so it has no standard "
            "error.",
            names=aliased,
        )
    section.facts["rank"] = model.rank
    if not model.df_resid:
        return
    section.facts |= attributes(model, "stderr tvalues pvalues vif adjusted_r2 sigma fvalue f_pvalue aic bic")
    section.facts["conf_int"] = model.conf_int()
    _explain_errors(section, fit, model)
    section.text("Adjusted R² {adjusted_r2:.4f}. Residual standard error {sigma:.4g}.", **section.facts)
    if np.isfinite(model.fvalue):
        section.text(
            "All terms together: F = {f:.4g} on {df1:g} and {df2:g} degrees of freedom, {p}.",
            f=model.fvalue,
            df1=model.df_model,
            df2=model.df_inference,
            p=p_value(float(model.f_pvalue)),
        )
    if model.terms:
        _add_terms(section, model)
    rows = _rows(fit)
    # An exact fit has no standardised residuals.
    for kind in _DIAGNOSTICS if model.sigma > 0 else ("observed", "residuals"):
        caption = say(_DIAGNOSTICS[kind])
        section.figure(
            caption, "diagnostics", model, *rows, kind, labels=fit.data.labels.filter(fit.is_training)
        )
