"""Factor analysis, and whether the data support it."""

from typing import Any

import numpy as np

import xmsa

from ..._arrays.core import to_host
from ..._decomposition.n_components import Rule
from ..._messages import listed, say
from ..dataset import Dataset
from ..messages import names
from .sections import Section, attributes, labelled, numbered, p_value, shares

#: Kaiser called a KMO below this miserable.
ADEQUATE = 0.6
#: A variable marks the factor on which it loads most, if it does so by this much.
_SALIENT = 0.4
_MOST_MARKED = 20


def adequacy(data: Dataset) -> Section:
    """A section that starts with KMO and Bartlett's test. Singular correlations have neither."""
    section = Section(say("Factor analysis"), facts={"kmo": None})
    if xmsa.pca(data.moments, standardize=True).rank < len(data.columns):
        section.text("KMO has no value, since some columns are exact combinations of others.")
        return section
    kmo = section.facts["kmo"] = xmsa.kmo(data.moments).overall
    if data.n is None:
        section.text("The KMO measure of sampling adequacy is {kmo:.3f}.", kmo=kmo)
        return section
    test = xmsa.sphericity(data.moments)
    section.facts["sphericity"] = attributes(test, "chi_square dof pvalue")
    template = (
        "The KMO measure of sampling adequacy is {kmo:.3f}. Bartlett's test of sphericity gives χ² = "
        "{chi:.1f} on {dof} degrees of freedom, {p}."
    )
    section.text(template, kmo=kmo, chi=test.chi_square, dof=test.dof, p=p_value(test.pvalue))
    return section


def _reason_for_count(fit: xmsa.Factors, count: int | Rule | None) -> str:
    if fit.n_suggested is None:
        return say("as asked")
    if fit.n_suggested == 0:
        return say("although none passes the rule, so it may be noise")
    if fit.n_suggested > fit.n_factors:
        return say("the most that so few variables identify, although the rule finds more")
    if count == "kaiser" or fit.n is None:
        return say("by Kaiser's rule, which counts the eigenvalues above 1")
    return say("by parallel analysis, which compares the eigenvalues with those of random data")


def common_factors(data: Dataset, count: int | Rule | None = None, **settings: Any) -> Section:
    """`settings` are those of `xmsa.factor`."""
    data = data.varying()
    on_device = xmsa.factor(data.moments, count, **settings)
    fit = on_device.to("numpy")
    k = fit.n_factors
    section = adequacy(data)
    if (section.facts["kmo"] or 1) < ADEQUATE:
        data.notes.add("KMO is below 0.6, so the variables share too little for reliable factors.")
    template = "Factors kept: {k}, with {share:.2%} of the variance."
    section.finding = say(template, k=k, share=fit.explained_ratio.sum())
    section.remark(
        "With a KMO of 0.6 or more, the variables share enough to look for common factors. Minimum residual "
        "extraction does not assume normal data, and varimax rotation ties each variable to few factors."
    )
    rotation = say(fit.rotation if fit.rotation and k > 1 else "none")
    template = "Factors kept: {k}, {reason}. Extraction: {method}. Rotation: {rotation}."
    section.text(
        template, k=k, reason=_reason_for_count(fit, count), method=say(fit.method), rotation=rotation
    )
    size = np.abs(fit.loadings)
    for j in range(min(k, _MOST_MARKED)):
        markers = [i for i in np.argsort(-size[:, j]) if size[i].argmax() == j and size[i, j] >= _SALIENT]
        if found := listed(f"{data.columns[i]} ({fit.loadings[i, j]:.2f})" for i in markers):
            section.text("F{number} is marked by {variables}.", number=j + 1, variables=found)
    if fit.pvalue is not None:
        section.text(
            "Test of fit: χ² = {chi_square:.2f} on {dof} degrees of freedom, {p}. RMSEA {rmsea:.3f}, TLI "
            "{tli:.3f}.",
            p=p_value(fit.pvalue),
            **attributes(fit, "chi_square dof rmsea tli"),
        )
    if fit.heywood:
        section.caution(
            "The factors leave next to no variance of its own to {names} (a Heywood case), so read them "
            "with care.",
            names=names(fit.heywood),
        )
    if not fit.converged:
        section.caution("The fit did not converge.")

    explained = {say("Communality"): fit.communalities, say("Uniqueness"): fit.uniquenesses}
    section.sheet = labelled(data.variables, numbered("F", fit.loadings) | explained)
    section.table(say("Loadings"), section.sheet)
    section.figure(say("The loadings, with the variables grouped by factor."), "loadings", fit)
    factors = {say("Factor"): list(numbered("F", fit.phi))}
    variances = {say("Variance"): fit.variances, **shares(fit.explained_ratio)}
    section.table(say("Variance of each factor"), factors | variances)
    if not np.allclose(fit.phi, np.eye(k)):
        section.table(say("Correlations of the factors"), factors | numbered("F", fit.phi))
    section.facts |= attributes(fit, "columns n_factors method rotation loadings communalities uniquenesses")
    section.facts |= attributes(fit, "phi structure explained_ratio converged chi_square dof pvalue")
    if not data.is_matrix:
        section.add_scores("F", to_host(on_device.transform(data.x)), data.labels)
    return section
