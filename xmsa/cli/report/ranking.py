"""The ranking of rows by a composite score; in a panel, within each period."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

import xmsa

from ..._messages import listed, say
from .. import settings
from ..dataset import Dataset
from ..messages import names
from .components import equations, explain_count
from .sections import Equation, Formats, Section, attributes, labelled, numbered
from .wording import four_decimals, percent, rows_named, sentences, two_decimals

_WEIGHTINGS = {
    "equal": "The indicators have equal weights.",
    "entropy": "The weights are entropy weights: an indicator on which a few rows stand out counts most.",
    "given": "The weights were given.",
}


def _direction(kind: settings.Kind) -> str:
    if isinstance(kind, str):
        return say("larger" if kind == "max" else "smaller")
    if isinstance(kind, tuple):
        return say("from {low:g} to {high:g}", low=kind[0], high=kind[1])
    return say("near {value:g}", value=kind)


def _composite(data: Dataset, asked: settings.Ranking, kinds: list[settings.Kind]) -> xmsa.Composite:
    options: dict[str, Any] = {"n_components": asked.components, "bootstrap": asked.bootstrap}
    if asked.method == "efficacy":
        given = asked.weights or "equal"
        options = {"weights": given if isinstance(given, str) else [given[name] for name in data.columns]}
    return xmsa.composite(data.x, method=asked.method, kinds=kinds, missing=data.missing, **options).to(
        "numpy"
    )


def _explain_components(
    section: Section, data: Dataset, asked: settings.Ranking, result: xmsa.Composite, pca: xmsa.PCA
) -> list[str]:
    """Returns the doubts that belong in the summary."""
    section.remark(
        "The score adds up the components, each weighted by its share of the variance. The average row "
        "scores 0."
    )
    explain_count(section, asked.components, pca, pca.n_components)
    forms = {"max": "z({})", "min": "z(-{})"}
    terms = [forms.get(str(asked.kinds.get(name, "max")), "z(-d({}))").format(name) for name in data.columns]
    if not all(isinstance(kind, str) for kind in asked.kinds.values()):
        section.text("d() is the distance from the best value or interval.")
    section.blocks += equations(pca.components, terms)
    components = list(numbered("PC", result.weights))
    section.blocks.append(Equation(say("Score"), result.weights, components, write=four_decimals))
    section.facts |= attributes(pca, "n_components eigenvalues components")
    doubts = []
    if against := names(data.variables.filter(result.net_weights < -1e-9)):
        template = (
            "A better value of {names} lowers the score, as it runs against the other columns. Check its "
            "direction."
        )
        doubts.append(section.text(template, names=against))
    if result.fragile:
        section.caution(
            "The sign of {components} is fragile: another sample of rows could flip it and change the ranks.",
            components=listed(f"PC{j + 1}" for j in result.fragile),
        )
    return doubts


def _ends(result: xmsa.Composite, labels: pl.Series) -> str:
    ranks = result.ranks[result.order]
    ordered = labels[result.order]
    if ranks[-1] == 1:
        return say("All rows have the same score.")
    first = ordered.filter((ranks <= 3) & (ranks < ranks[-1]))
    last = ordered.filter(ranks == ranks[-1])
    return say("Highest: {first}. Lowest: {last}.", first=rows_named(first, 5), last=rows_named(last, 5))


def _add_ranks(section: Section, data: Dataset, result: xmsa.Composite) -> None:
    section.figure(say("The composite scores, best first."), "ranking", result, labels=data.labels)
    table = {say("Rank"): result.ranks, say("Score"): result.scores}
    if result.rank_intervals is not None:
        table[say("Best rank (95%)")], table[say("Worst rank (95%)")] = result.rank_intervals.T
    labels = data.labels[result.order]
    section.sheet = labelled(labels, {heading: column[result.order] for heading, column in table.items()})
    section.table(say("Ranking"), section.sheet)
    section.facts["ranking"] = labels
    section.finding = _ends(result, data.labels)


def _among(result: xmsa.Composite, rows: np.ndarray) -> xmsa.Composite:
    """`result` for `rows` alone. Their ranks come from the pooled ones, which keeps the ties."""
    pooled = result.ranks[rows]
    ranks = 1 + np.searchsorted(np.sort(pooled), pooled)
    fields: dict[str, Any] = {"scores": result.scores[rows], "ranks": ranks, "rank_intervals": None}
    return dataclasses.replace(result, order=np.argsort(ranks, stable=True), **fields)


def _add_panel_ranks(section: Section, data: Dataset, by: pl.Series, result: xmsa.Composite) -> None:
    section.text("All periods share one scale and one set of weights, so scores compare across them too.")
    ranks = np.zeros_like(result.ranks)
    order, rank_of, score_of = [], {}, {}
    for period, part in data.periods():
        rows = np.flatnonzero((by == period).to_numpy() & (result.ranks > 0))
        labels = (data.labels if data.entities is None else data.entities)[rows]
        within = _among(result, rows)
        ranks[rows] = within.ranks
        order += rows[within.order].tolist()
        rank_of[period] = dict(zip(labels[within.order], within.ranks[within.order].tolist(), strict=True))
        score_of[period] = dict(zip(labels, within.scores.tolist(), strict=True))
        section.finding = sentences(say("Ranks in {period}.", period=period), _ends(within, labels))
        heading = part.labels.name
    section.figure(say("The composite scores in {period}.", period=period), "ranking", within, labels=labels)
    entities = pl.Series(
        heading, list(dict.fromkeys(e for found in reversed(rank_of.values()) for e in found))
    )
    for title, cells in (
        (say("Ranks within each period"), rank_of),
        (say("Scores in each period"), score_of),
    ):
        columns = {period: [found.get(entity) for entity in entities] for period, found in cells.items()}
        section.table(title, labelled(entities, columns), two_decimals)
    sheet = {say("Period"): by[order], say("Rank"): ranks[order], say("Score"): result.scores[order]}
    section.sheet = labelled((data.labels if data.entities is None else data.entities)[order], sheet)
    section.facts |= {"ranking": data.labels[order], "ranks": ranks, "periods": by}


def ranking(data: Dataset, asked: settings.Ranking) -> Section:
    data.require_rows(say("A ranking"))
    data.notes.about("Constant, and so of no use in telling rows apart: {names}.", data.constant())
    kinds = [asked.kinds.get(name, "max") for name in data.columns]
    result = _composite(data, asked, kinds)
    smaller = [name for name in data.columns if asked.kinds.get(name) == "min"]
    section = Section(say("Ranking"), facts={"labels": data.labels, "smaller_is_better": smaller})
    section.facts |= attributes(result, "method scores ranks weights net_weights rank_intervals")
    doubts = []
    if result.pca is None:
        section.text(
            "The score is a weighted mean of efficacy scores, which run from 60 for an indicator's worst "
            "value to 100 for its best."
        )
        section.text(_WEIGHTINGS[asked.weights if isinstance(asked.weights, str) else "given"])
    else:
        doubts = _explain_components(section, data, asked, result, result.pca)
        section.remark("The score is also the sum of these z-scores, each times its net weight.")
    if not asked.kinds:
        doubts.insert(0, section.text("Larger counts as better in every column."))
    weight = say("Net weight")
    indicators = {say("Better when"): [_direction(kind) for kind in kinds], weight: result.net_weights}
    formats: Formats = {weight: percent if result.pca is None else four_decimals}
    section.table(say("Indicators"), labelled(data.variables, indicators), formats)
    if data.by is None:
        _add_ranks(section, data, result)
    else:
        _add_panel_ranks(section, data, data.by, result)
    section.finding = sentences(section.finding, *doubts)
    return section
