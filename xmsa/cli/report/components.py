"""Principal components, and the ranking by them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import polars as pl

import xmsa

from ..._arrays.transfer import to_host
from ..._decomposition.n_components import count_above
from ..._messages import say
from ..._results.summary import Table
from ..dataset import Dataset
from ..messages import listed, names, quoted
from ..reading.columns import positions
from .sections import (
    Block,
    Caution,
    Equation,
    Figure,
    Remark,
    Section,
    attributes,
    labelled,
    numbered,
    percents,
)

#: A count, a share of the variance, or the name of a rule.
Request = int | float | str


def fit_components(data: Dataset, request: Request | None, standardize: bool = True) -> xmsa.PCA:
    if data.is_matrix or len(data.values) > len(data.columns):
        return xmsa.pca(data.moments, request, standardize=standardize)
    fit = xmsa.pca(data.x, request, standardize=standardize)  # It forms no p x p matrix.
    return dataclasses.replace(fit, moments=dataclasses.replace(fit.moments, columns=data.columns))


def why_so_many(request: Request, fit: xmsa.PCA, k: int) -> str:
    """Why the first `k` components of `fit` are kept."""
    reasons = {
        "kaiser": say("those whose eigenvalue is above the mean (Kaiser's rule)"),
        "parallel": say("those whose eigenvalue is above what random data would give (parallel analysis)"),
        "cv": say("the number that predicts best in 10-fold cross-validation"),
    }
    if isinstance(request, float):
        reason = say("the fewest that reach {share:.0%}", share=request)
    elif fit.thresholds is not None and not count_above(
        fit.eigenvalues, fit.thresholds, fit.moments.precision
    ):
        reason = say("although none passes the rule, so it may be noise")
    else:
        reason = reasons.get(str(request), say("as asked"))
    share = float(fit.explained_ratio[:k].sum())
    return say(
        "Components kept: {k}, with {share:.2%} of the variance, {reason}.", k=k, share=share, reason=reason
    )


def _equations(components: np.ndarray, terms: Sequence[str]) -> list[Block]:
    return [Equation(f"PC{j}", row, terms) for j, row in enumerate(components[:10], 1)]


def _note_constant(data: Dataset) -> None:
    if constant := data.constant():
        data.notes.append(say("Constant, and so in no component: {names}.", names=names(constant)))


def principal(data: Dataset, request: Request = 0.85, scale: str = "zscore") -> Section:
    _note_constant(data)
    placed = fit_components(data, request, scale == "zscore")
    fit, variables = placed.to("numpy"), pl.Series(say("Variable"), data.columns)
    k, ratio, shown = fit.n_components, fit.explained_ratio, max(fit.rank, fit.n_components)
    variances = {
        say("Component"): [f"PC{j + 1}" for j in range(shown)],
        say("Eigenvalue"): fit.eigenvalues[:shown],
        say("Share"): percents(ratio[:shown]),
        say("Cumulative"): percents(ratio[:shown].cumsum()),
    }
    loadings = labelled(variables, numbered("PC", fit.loadings) | {say("Communality"): fit.communalities})
    finding = why_so_many(request, fit, k)
    term = "z({})" if fit.standardize else "({} - mean)"
    blocks: list[Block] = [
        Remark(
            say(
                "The components are uncorrelated combinations of the variables, each with as much of the "
                "remaining variance as it can hold."
            )
        ),
        say("The correlations are analysed, so that no variable counts for more because of its unit.")
        if fit.standardize
        else say("The covariances are analysed."),
        finding,
        Table(say("Variance of each component"), variances),
        Figure(say("The eigenvalues, from the largest down."), "scree", (fit,)),
        Remark(
            say(
                "In the equations, z() is a variable's z-score. Each component's sign is set so that its "
                "coefficients have a positive sum."
            )
        ),
        *_equations(fit.components, [term.format(name) for name in data.columns]),
        Table(say("Loadings: correlations of the variables with the components"), loadings),
    ]
    facts = attributes(fit, "n_components eigenvalues explained_ratio components loadings communalities")
    if data.is_matrix:
        return Section(say("Principal components"), finding, blocks, facts, loadings)
    if fit.rank > 1:
        plane = fit if k > 1 else fit_components(data, 2, fit.standardize).to("numpy")
        caption = say("The rows (points) and the variables (arrows) on the first two components.")
        blocks.append(Figure(caption, "biplot", (plane, data.values), {"labels": data.labels}))
    scores = to_host(placed.transform(data.x))
    facts |= {"labels": data.labels, "scores": scores}
    return Section(
        say("Principal components"), finding, blocks, facts, labelled(data.labels, numbered("PC", scores))
    )


def _smaller(data: Dataset, keys: Sequence[str]) -> list[str]:
    chosen = [data.in_file[j] for j in positions(keys, data.in_file, "--smaller-is-better")]
    if unused := [
        name for name in chosen if name == data.target or name not in (*data.columns, *data.left_out)
    ]:
        raise ValueError(
            f"--smaller-is-better names {quoted(unused[0])}, which is not analysed. Leave it out."
        )
    return [name for name in chosen if name in data.columns]


def ranking(
    data: Dataset, request: Request = 0.85, smaller_is_better: Sequence[str] = (), bootstrap: int = 0
) -> Section:
    data.require_rows("A ranking")
    _note_constant(data)
    smaller = _smaller(data, smaller_is_better)
    kinds = ["min" if name in smaller else "max" for name in data.columns]
    result = xmsa.composite(data.x, request, kinds=kinds, bootstrap=bootstrap).to("numpy")
    order, weights, components = result.order, result.weights, result.pca.components
    table = {say("Rank"): result.ranks[order], say("Score"): result.scores[order]}
    if bootstrap:
        table[say("Best rank (95%)")], table[say("Worst rank (95%)")] = result.rank_intervals[order].T
    labels = data.labels[order]
    direction = say("Larger counts as better in every column (--smaller-is-better turns one round).")
    if smaller:
        message = (
            "Smaller counts as better in {names}, and larger in the rest. The components are those of the "
            "columns turned accordingly."
        )
        direction = say(message, names=names(smaller))
    terms = [f"z({'-' * (name in smaller)}{name})" for name in data.columns]
    blocks: list[Block] = [
        Remark(
            say(
                "The score adds up the components, each weighted by its share of the variance. The average "
                "row scores 0."
            )
        ),
        direction,
        why_so_many(request, result.pca, len(weights)),
        *_equations(components, terms),
        Equation(say("Score"), weights, list(numbered("PC", components.T))),
    ]
    if against := [
        name for name, weight in zip(data.columns, weights @ components, strict=True) if weight < -1e-9
    ]:
        blocks.append(
            say(
                "A better value of {names} lowers the score, as it runs against the other columns. Check "
                "its direction.",
                names=names(against),
            )
        )
    if result.fragile:
        message = (
            "The sign of {components} is fragile: another sample of rows could flip it and change the ranks."
        )
        blocks.append(Caution(say(message, components=listed(f"PC{j + 1}" for j in result.fragile))))
    sheet = labelled(labels, table)
    blocks += [
        Figure(say("The composite scores, best first."), "ranking", (result,), {"labels": data.labels}),
        Table(say("Ranking"), sheet),
    ]
    facts = {"labels": data.labels, "ranking": labels, "smaller_is_better": smaller}
    facts |= attributes(result, "scores ranks weights rank_intervals")
    facts |= attributes(result.pca, "n_components eigenvalues components")
    ends = [*labels[:-1][:3], labels[-1]]
    ends = ends if labels.dtype == pl.String else [say("row {number}", number=end) for end in ends]
    finding = say(
        "Highest: {first}. Lowest: {last}.",
        first=listed(ends[:-1]),
        last=ends[-1],
    )
    return Section(say("Ranking"), finding, blocks, facts, sheet)
