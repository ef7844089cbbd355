"""Principal components."""

import dataclasses
from collections.abc import Sequence

import numpy as np

import xmsa

from ..._arrays.core import to_host
from ..._decomposition.n_components import Request, count_above
from ..._messages import say
from .. import settings
from ..dataset import Dataset
from .sections import Equation, Section, attributes, labelled, numbered
from .wording import four_decimals, high_and_low, sentences, three_decimals

#: A loading of this size ties a variable to a component or factor.
SALIENT = 0.4
_MOST_DESCRIBED = 5
_RULES = {
    "kaiser": "those whose eigenvalue is above the mean (Kaiser's rule)",
    "parallel": "those whose eigenvalue is above what random data would give (parallel analysis)",
    "cv": "the number that predicts best in 10-fold cross-validation",
}


def fit_components(data: Dataset, request: Request, standardize: bool = True) -> xmsa.PCA:
    if data.is_matrix or len(data.values) > len(data.columns):
        return xmsa.pca(data.moments, request, standardize=standardize, missing=data.missing)
    fit = xmsa.pca(
        data.x, request, standardize=standardize, missing=data.missing
    )  # It forms no p x p matrix.
    return dataclasses.replace(fit, moments=dataclasses.replace(fit.moments, columns=data.columns))


def explain_count(section: Section, request: Request | str, fit: xmsa.PCA, k: int) -> str:
    """Say why the first `k` components of `fit` are kept."""
    reason = say(_RULES.get(str(request), "as asked"))
    if isinstance(request, float):
        reason = say("the fewest that reach {share:.0%}", share=request)
    elif fit.thresholds is not None and not count_above(
        fit.eigenvalues, fit.thresholds, fit.moments.precision
    ):
        reason = say("although none passes the rule, so it may be noise")
    template = "Components kept: {k}, with {share:.1%} of the variance, {reason}."
    return section.text(template, k=k, share=float(fit.explained_ratio[:k].sum()), reason=reason)


def is_indefinite(data: Dataset) -> bool:
    """Whether no data can have these correlations, which gaps or rounding may cause."""
    if not data.is_matrix and data.missing == "raise":
        return False
    return np.linalg.eigvalsh(data.moments.to("numpy").corr)[0] < -1e-12 * len(data.columns)


def equations(components: np.ndarray, terms: Sequence[str]) -> list[Equation]:
    leading = enumerate(components[:_MOST_DESCRIBED], 1)
    return [Equation(f"PC{j}", row, terms, write=four_decimals) for j, row in leading]


def add_loadings(
    section: Section, title: str, data: Dataset, loadings: np.ndarray, columns: dict[str, np.ndarray]
) -> None:
    """The table of `columns`, with the variables by where they load most, and then by how much."""
    size = np.abs(loadings)
    order = np.lexsort((-size.max(axis=1), size.argmax(axis=1)))
    in_order = {heading: column[order] for heading, column in columns.items()}
    section.table(title, labelled(data.variables[order], in_order), three_decimals)
    section.sheet = labelled(data.variables, columns)


def _meanings(data: Dataset, fit: xmsa.PCA) -> list[str]:
    template = "A high PC{number} ({share:.1%} of the variance) goes with {traits}."
    return [
        say(template, number=j + 1, share=fit.shares[j], traits=traits)
        for j, loadings in enumerate(fit.loadings.T[:_MOST_DESCRIBED])
        if (traits := high_and_low(data.variables, loadings, SALIENT, 4))
    ]


def principal(data: Dataset, asked: settings.Components) -> Section:
    data.notes.about("Constant, and so in no component: {names}.", data.constant())
    on_device = fit_components(data, asked.count, asked.standardize)
    fit = on_device.to("numpy")
    k = fit.n_components
    section = Section(say("Principal components"))
    section.remark(
        "The components are uncorrelated combinations of the variables, each with as much of the remaining "
        "variance as it can hold."
    )
    if fit.standardize:
        section.text(
            "The correlations are analysed, so that no variable counts for more because of its unit."
        )
    else:
        section.text("The covariances are analysed.")
    explain_count(section, asked.count, fit, k)
    section.blocks += (meanings := _meanings(data, fit))
    template = "Components kept: {k} of {p:,}, with {share:.1%} of the variance."
    section.finding = sentences(
        say(template, k=k, p=len(data.columns), share=fit.shares.sum()), *meanings[:1]
    )
    eigenvalues = fit.eigenvalues[: max(fit.rank, k)]
    variances = {say("Component"): list(numbered("PC", eigenvalues)), say("Eigenvalue"): eigenvalues}
    section.table_of_shares(
        say("Variance of each component"), variances, fit.explained_ratio[: len(eigenvalues)]
    )
    section.figure(say("The eigenvalues, from the largest down."), "scree", fit)
    if fit.standardize:
        section.remark(
            "In the equations, z() is a variable's z-score. Each component's sign is set so that its "
            "coefficients have a positive sum."
        )
    terms = [f"z({name})" if fit.standardize else f"({name} - mean)" for name in data.columns]
    section.blocks += equations(fit.components, terms)
    title = say("Loadings: correlations of the variables with the components")
    columns = numbered("PC", fit.loadings) | {say("Communality"): fit.communalities}
    add_loadings(section, title, data, fit.loadings, columns)
    section.facts = attributes(
        fit, "n_components eigenvalues explained_ratio components loadings communalities"
    )
    if data.is_matrix:
        return section
    if fit.rank > 1:
        plane = fit if k > 1 else fit_components(data, 2, fit.standardize).to("numpy")
        caption = say("The rows (points) and the variables (arrows) on the first two components.")
        section.figure(caption, "biplot", plane, data.values, labels=data.labels, groups=data.group)
    section.add_scores("PC", to_host(on_device.transform(data.x)), data.labels)
    return section
