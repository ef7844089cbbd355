"""Principal components, and the ranking by them."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

import xmsa

from ..._arrays.core import to_host
from ..._decomposition.n_components import Request, count_above
from ..._messages import listed, say
from ..dataset import Dataset
from ..messages import DataError, names, quoted
from ..reading.columns import positions
from .sections import Equation, Section, attributes, labelled, numbered, shares

_MOST_EQUATIONS = 10
_RULES = {
    "kaiser": "those whose eigenvalue is above the mean (Kaiser's rule)",
    "parallel": "those whose eigenvalue is above what random data would give (parallel analysis)",
    "cv": "the number that predicts best in 10-fold cross-validation",
}


def fit_components(data: Dataset, request: Request, standardize: bool = True) -> xmsa.PCA:
    if data.is_matrix or len(data.values) > len(data.columns):
        return xmsa.pca(data.moments, request, standardize=standardize)
    fit = xmsa.pca(data.x, request, standardize=standardize)  # It forms no p x p matrix.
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
    template = "Components kept: {k}, with {share:.2%} of the variance, {reason}."
    return section.text(template, k=k, share=float(fit.explained_ratio[:k].sum()), reason=reason)


def _equations(components: np.ndarray, terms: Sequence[str]) -> list[Equation]:
    return [Equation(f"PC{j}", row, terms) for j, row in enumerate(components[:_MOST_EQUATIONS], 1)]


def principal(data: Dataset, request: Request = 0.85, scale: str = "zscore") -> Section:
    data.notes.about("Constant, and so in no component: {names}.", data.constant())
    on_device = fit_components(data, request, scale == "zscore")
    fit = on_device.to("numpy")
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
    section.finding = explain_count(section, request, fit, fit.n_components)
    eigenvalues = fit.eigenvalues[: max(fit.rank, fit.n_components)]
    variances = {say("Component"): list(numbered("PC", eigenvalues)), say("Eigenvalue"): eigenvalues}
    section.table(
        say("Variance of each component"), variances | shares(fit.explained_ratio[: len(eigenvalues)])
    )
    section.figure(say("The eigenvalues, from the largest down."), "scree", fit)
    section.remark(
        "In the equations, z() is a variable's z-score. Each component's sign is set so that its "
        "coefficients have a positive sum."
    )
    terms = [f"z({name})" if fit.standardize else f"({name} - mean)" for name in data.columns]
    section.blocks += _equations(fit.components, terms)
    loadings = numbered("PC", fit.loadings) | {say("Communality"): fit.communalities}
    section.sheet = labelled(data.variables, loadings)
    section.table(say("Loadings: correlations of the variables with the components"), section.sheet)
    section.facts = attributes(
        fit, "n_components eigenvalues explained_ratio components loadings communalities"
    )
    if data.is_matrix:
        return section
    if fit.rank > 1:
        plane = fit if fit.n_components > 1 else fit_components(data, 2, fit.standardize).to("numpy")
        caption = say("The rows (points) and the variables (arrows) on the first two components.")
        section.figure(caption, "biplot", plane, data.values, labels=data.labels)
    section.add_scores("PC", to_host(on_device.transform(data.x)), data.labels)
    return section


def _smaller_is_better(data: Dataset, keys: Sequence[str]) -> list[str]:
    chosen = [data.in_file[j] for j in positions(keys, data.in_file, "--smaller-is-better")]
    for name in chosen:
        if name == data.target or name not in (*data.columns, *data.left_out):
            template = "--smaller-is-better names {name}, which is not analysed. Leave it out."
            raise DataError(template, name=quoted(name))
    return [name for name in chosen if name in data.columns]


def ranking(
    data: Dataset, request: Request, smaller_is_better: Sequence[str], bootstrap: int, equations: bool = True
) -> Section:
    data.require_rows(say("A ranking"))
    data.notes.about("Constant, and so in no component: {names}.", data.constant())
    smaller = _smaller_is_better(data, smaller_is_better)
    kinds: list[Literal["min", "max"]] = ["min" if name in smaller else "max" for name in data.columns]
    result = xmsa.composite(data.x, request, kinds=kinds, bootstrap=bootstrap).to("numpy")
    components = result.pca.components
    section = Section(say("Ranking"))
    section.remark(
        "The score adds up the components, each weighted by its share of the variance. The average row "
        "scores 0."
    )
    if smaller:
        section.text(
            "Smaller counts as better in {names}, and larger in the rest. The components are those of the "
            "columns turned accordingly.",
            names=names(smaller),
        )
    else:
        section.text("Larger counts as better in every column (--smaller-is-better turns one round).")
    explain_count(section, request, result.pca, len(components))
    if equations:
        terms = [f"z(-{name})" if name in smaller else f"z({name})" for name in data.columns]
        section.blocks += _equations(components, terms)
    section.blocks.append(Equation(say("Score"), result.weights, list(numbered("PC", result.weights))))
    if against := names(data.variables.filter(result.weights @ components < -1e-9)):
        section.text(
            "A better value of {names} lowers the score, as it runs against the other columns. Check its "
            "direction.",
            names=against,
        )
    if result.fragile:
        section.caution(
            "The sign of {components} is fragile: another sample of rows could flip it and change the ranks.",
            components=listed(f"PC{j + 1}" for j in result.fragile),
        )
    section.figure(say("The composite scores, best first."), "ranking", result, labels=data.labels)

    table = {say("Rank"): result.ranks, say("Score"): result.scores}
    if result.rank_intervals is not None:
        table[say("Best rank (95%)")], table[say("Worst rank (95%)")] = result.rank_intervals.T
    labels = data.labels[result.order]
    section.sheet = labelled(labels, {heading: column[result.order] for heading, column in table.items()})
    section.table(say("Ranking"), section.sheet)
    section.facts = {"labels": data.labels, "ranking": labels, "smaller_is_better": smaller}
    section.facts |= attributes(result, "scores ranks weights rank_intervals")
    section.facts |= attributes(result.pca, "n_components eigenvalues components")
    ends = [*labels[:-1][:3], labels[-1]]
    *first, last = ends if labels.dtype == pl.String else [say("row {number}", number=end) for end in ends]
    section.finding = say("Highest: {first}. Lowest: {last}.", first=listed(first), last=last)
    return section
