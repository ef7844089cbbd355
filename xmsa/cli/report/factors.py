"""Factor analysis, and whether the data support it."""

from typing import Any

import numpy as np

import xmsa

from ..._arrays.core import to_host
from ..._decomposition.n_components import Rule
from ..._messages import listed, say
from .. import settings
from ..dataset import Dataset
from ..messages import names
from .components import SALIENT, add_loadings, is_indefinite
from .reliability import add_reliability
from .sections import Caution, Section, attributes, numbered
from .wording import high_and_low, p_value, sentences, three_decimals

#: Kaiser called a KMO below this miserable.
ADEQUATE = 0.6
# Browne and Cudeck would not use a model with a larger RMSEA.
_POOR_FIT = 0.1
_LEAST_MARKERS = 3
_MOST_MARKED, _MOST_IN_SUMMARY = 20, 6


def adequacy(data: Dataset) -> Section:
    """A section that starts with KMO and Bartlett's test. Singular correlations have neither."""
    section = Section(say("Factor analysis"), facts={"kmo": None})
    if is_indefinite(data):
        section.text("KMO has no value, since no data can have exactly these correlations.")
        return section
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


def _markers(loadings: np.ndarray) -> list[list[int]]:
    """For each factor, the variables that load most on it and saliently, the strongest first."""
    size = np.abs(loadings)
    order = np.argsort(-size.max(axis=1), stable=True).tolist()
    salient = [i for i in order if size[i].max() >= SALIENT]
    return [[i for i in salient if size[i].argmax() == j] for j in range(size.shape[1])]


def _add_markers(section: Section, data: Dataset, fit: xmsa.Factors, markers: list[list[int]]) -> None:
    for j, items in enumerate(markers[:_MOST_MARKED]):
        if found := listed(f"{data.columns[i]} ({fit.loadings[i, j]:.2f})" for i in items):
            section.text("F{number} is marked by {variables}.", number=j + 1, variables=found)
    doubt = ""
    if weak := listed(f"F{j}" for j, items in enumerate(markers, 1) if len(items) < _LEAST_MARKERS):
        doubt = section.text(
            "Weakly defined, being marked by fewer than three variables: {names}.", names=weak
        )
    if unmarked := names(data.variables.filter(np.abs(fit.loadings).max(axis=1) < SALIENT)):
        section.text("No loading reaches 0.4 for {names}.", names=unmarked)
    leading = [
        say(
            "A high F{number} goes with {traits}.",
            number=j + 1,
            traits=high_and_low(data.variables[items], fit.loadings[items, j], SALIENT),
        )
        for j, items in enumerate(markers[:_MOST_IN_SUMMARY])
        if len(items) >= _LEAST_MARKERS
    ]
    template = "Factors kept: {k}, with {share:.1%} of the variance."
    section.finding = sentences(
        say(template, k=fit.n_factors, share=fit.explained_ratio.sum()),
        *leading,
        doubt,
    )


def common_factors(data: Dataset, asked: settings.Factoring) -> Section:
    data = data.varying()
    options: dict[str, Any] = {"method": asked.method, "rotation": asked.rotation, "missing": data.missing}
    on_device = xmsa.factor(data.moments, asked.count, **options)
    fit = on_device.to("numpy")
    k = fit.n_factors
    section = adequacy(data)
    if (section.facts["kmo"] or 1) < ADEQUATE:
        data.notes.add("KMO is below 0.6, so the variables share too little for reliable factors.")
        section.caution("KMO is below 0.6, so the variables share too little for reliable factors.")
    elif section.facts["kmo"]:
        section.remark("With a KMO of 0.6 or more, the variables share enough to look for common factors.")
    section.text(
        "Factors kept: {k}, {reason}. Extraction: {method}. Rotation: {rotation}.",
        k=k,
        reason=_reason_for_count(fit, asked.count),
        method=say(fit.method),
        rotation=say(fit.rotation if fit.rotation and k > 1 else "none"),
    )
    markers = _markers(fit.loadings)
    _add_markers(section, data, fit, markers)
    if fit.pvalue is not None:
        section.text(
            "Test of fit: χ² = {chi_square:.2f} on {dof} degrees of freedom, {p}. RMSEA {rmsea:.3f}, TLI "
            "{tli:.3f}.",
            p=p_value(fit.pvalue),
            **attributes(fit, "chi_square dof rmsea tli"),
        )
        if (fit.rmsea or 0) > _POOR_FIT and fit.pvalue < 0.05:
            poor = say("The factors reproduce the correlations poorly: RMSEA is above 0.1.")
            section.blocks.append(Caution(poor))
            section.finding = sentences(section.finding, poor)
    if fit.heywood:
        section.caution(
            "The factors leave next to no variance of its own to {names} (a Heywood case), so read them "
            "with care.",
            names=names(fit.heywood),
        )
    if not fit.converged:
        section.caution("The fit did not converge.")

    explained = {say("Communality"): fit.communalities, say("Uniqueness"): fit.uniquenesses}
    add_loadings(section, say("Loadings"), data, fit.loadings, numbered("F", fit.loadings) | explained)
    section.figure(say("The loadings, with the variables grouped by factor."), "loadings", fit)
    factors = {say("Factor"): list(numbered("F", fit.phi))}
    variances = factors | {say("Variance"): fit.variances}
    section.table_of_shares(say("Variance of each factor"), variances, fit.explained_ratio)
    if not np.allclose(fit.phi, np.eye(k)):
        section.table(say("Correlations of the factors"), factors | numbered("F", fit.phi), three_decimals)
    add_reliability(section, data, fit.loadings, markers, asked.reverse)
    section.facts |= attributes(fit, "columns n_factors method rotation loadings communalities uniquenesses")
    section.facts |= attributes(fit, "phi structure explained_ratio converged chi_square dof pvalue")
    if not data.is_matrix:
        section.add_scores("F", to_host(on_device.transform(data.x)), data.labels)
    return section
