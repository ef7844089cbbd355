"""Factor analysis, and whether the data support it."""

from typing import Any

import numpy as np
import polars as pl

import xmsa

from ..._arrays.transfer import to_host
from ..._messages import say
from ..._results.summary import Table
from ..dataset import Dataset
from ..messages import listed, names
from .sections import (
    Block,
    Caution,
    Figure,
    Remark,
    Section,
    attributes,
    labelled,
    numbered,
    p_value,
    percents,
)

#: Kaiser called a KMO below this miserable.
ADEQUATE = 0.6


def adequacy(data: Dataset) -> tuple[str, dict[str, Any]]:
    """KMO and Bartlett's test, in words and as facts. They have no value if the correlations are singular."""
    if xmsa.pca(data.moments, standardize=True).rank < len(data.columns):
        return say("KMO has no value, since some columns are exact combinations of others."), {"kmo": None}
    facts: dict[str, Any] = {"kmo": xmsa.kmo(data.moments).overall}
    if data.n is None:
        return say("The KMO measure of sampling adequacy is {kmo:.3f}.", **facts), facts
    test = xmsa.sphericity(data.moments)
    facts["sphericity"] = {"chi_square": test.chi_square, "dof": test.dof, "pvalue": test.pvalue}
    message = (
        "The KMO measure of sampling adequacy is {kmo:.3f}. Bartlett's test of sphericity gives χ² = "
        "{chi:.1f} on {dof} degrees of freedom, {p}."
    )
    return say(message, kmo=facts["kmo"], chi=test.chi_square, dof=test.dof, p=p_value(test.pvalue)), facts


def _markers(fit: xmsa.Factors, columns: tuple[str, ...]) -> list[Block]:
    """For each factor, the variables that load on it most, and by at least 0.4."""
    size, lines = np.abs(fit.loadings), list[Block]()
    for j in range(min(fit.n_factors, 20)):
        members = [i for i in np.argsort(-size[:, j]) if size[i].argmax() == j and size[i, j] >= 0.4]
        if found := listed(f"{columns[i]} ({fit.loadings[i, j]:.2f})" for i in members):
            lines.append(say("F{number} is marked by {variables}.", number=j + 1, variables=found))
    return lines


def common_factors(
    data: Dataset, count: int | str | None = None, method: str = "minres", rotation: str = "varimax"
) -> Section:
    data = data.varying()
    placed = xmsa.factor(
        data.moments, count, method=method, rotation=None if rotation == "none" else rotation
    )
    fit, variables, (verdict, facts) = (
        placed.to("numpy"),
        pl.Series(say("Variable"), data.columns),
        adequacy(data),
    )
    if (facts["kmo"] or 1) < ADEQUATE:
        data.notes.append(say("KMO is below 0.6, so the variables share too little for reliable factors."))
    k, reason = fit.n_factors, say("as asked")
    if fit.n_suggested == 0:
        reason = say("although none passes the rule, so it may be noise")
    elif fit.n_suggested is not None and fit.n_suggested > k:
        reason = say("the most that so few variables identify, although the rule finds more")
    elif count == "parallel" or (count is None and data.n is not None):
        reason = say("by parallel analysis, which compares the eigenvalues with those of random data")
    elif not isinstance(count, int):
        reason = say("by Kaiser's rule, which counts the eigenvalues above 1")
    finding = say(
        "Factors kept: {k}, with {share:.2%} of the variance.", k=k, share=fit.explained_ratio.sum()
    )
    shares = {say("Communality"): fit.communalities, say("Uniqueness"): fit.uniquenesses}
    loadings = labelled(variables, numbered("F", fit.loadings) | shares)
    factors = {say("Factor"): list(numbered("F", fit.phi))}
    variances = {
        say("Variance"): fit.variances,
        say("Share"): percents(fit.explained_ratio),
        say("Cumulative"): percents(fit.explained_ratio.cumsum()),
    }
    line = "Factors kept: {k}, {reason}. Extraction: {method}. Rotation: {rotation}."
    blocks: list[Block] = [
        verdict,
        Remark(
            say(
                "With a KMO of 0.6 or more, the variables share enough to look for common factors. Minimum "
                "residual extraction does not assume normal data, and varimax rotation ties each variable "
                "to few factors."
            )
        ),
        say(line, k=k, reason=reason, method=say(method), rotation=say(rotation if k > 1 else "none")),
        *_markers(fit, data.columns),
    ]
    if fit.pvalue is not None:
        message = (
            "Test of fit: χ² = {chi:.2f} on {dof} degrees of freedom, {p}. RMSEA {rmsea:.3f}, TLI {tli:.3f}."
        )
        blocks.append(
            say(message, chi=fit.chi_square, dof=fit.dof, p=p_value(fit.pvalue), rmsea=fit.rmsea, tli=fit.tli)
        )
    if fit.heywood:
        message = (
            "The factors leave next to no variance of its own to {names} (a Heywood case), so read them "
            "with care."
        )
        blocks.append(Caution(say(message, names=names(fit.heywood))))
    if not fit.converged:
        blocks.append(Caution(say("The fit did not converge.")))
    blocks += [
        Table(say("Loadings"), loadings),
        Figure(say("The loadings, with the variables grouped by factor."), "loadings", (fit,)),
        Table(say("Variance of each factor"), factors | variances),
    ]
    if not np.allclose(fit.phi, np.eye(k)):
        blocks.append(Table(say("Correlations of the factors"), factors | numbered("F", fit.phi)))
    facts |= attributes(fit, "columns n_factors method rotation loadings communalities uniquenesses phi")
    facts |= attributes(fit, "structure explained_ratio converged chi_square dof pvalue")
    if data.is_matrix:
        return Section(say("Factor analysis"), finding, blocks, facts, loadings)
    scores = to_host(placed.transform(data.x))
    facts |= {"labels": data.labels, "scores": scores}
    return Section(
        say("Factor analysis"), finding, blocks, facts, labelled(data.labels, numbered("F", scores))
    )
