"""Clusters of rows: how they are found, and what each is like."""

import math
from typing import Any

import numpy as np
import polars as pl

import xmsa

from ..._arrays.core import to_host
from ..._messages import listed, say
from .. import settings
from ..dataset import Dataset
from ..messages import quoted
from ..restating import analysing
from .cuts import Cut, cut_of, explain_cut, list_members, show_cut
from .sections import Section, blanked, labelled
from .wording import high_and_low, percent, rows_named, sentences, significant, with_units

_SCALINGS = {"zscore": "z-scores", "minmax": "values scaled from 0 to 1", "none": "values as they are"}
_EUCLIDEAN = ("euclidean", "seuclidean", "mahalanobis")
#: The metrics and methods that cannot compare two rows by the columns that both have.
_NEED_WHOLE_ROWS = ("cosine", "correlation", "mahalanobis", "jensenshannon", "ward", "centroid", "median")
#: A cluster has at least this share of the rows, and two; in a large table, this many are enough.
_LEAST_SHARE, _ENOUGH_ROWS = 0.05, 100
#: A cluster's mean stands out if it is this many standard deviations from that of the other rows.
_STANDS_OUT = 0.5
_MOST_NAMED, _MOST_DESCRIBED, _MOST_IN_SUMMARY = 200, 12, 4


def _tree(data: Dataset, asked: settings.RowClusters) -> tuple[Any, xmsa.Tree]:
    """What was compared, and its tree."""
    has_gaps = np.isnan(data.values).any()
    method = asked.method or ("ward" if asked.metric in _EUCLIDEAN and not has_gaps else "average")
    options: dict[str, Any] = {"method": method, "metric": asked.metric}
    if asked.metric == "gower":
        return data.frame, xmsa.linkage(data.frame, **options)
    x = data.x
    if asked.scale != "none":
        x = xmsa.scaler(x, asked.scale, missing=data.missing).transform(x)
    if asked.power:
        options["p"] = asked.power
    return x, xmsa.linkage(x, missing="pairwise" if has_gaps else "raise", **options)


def _add_profiles(section: Section, data: Dataset, cut: Cut, groups: list[pl.Series]) -> list[str]:
    """What sets each cluster apart, and its means. Returns a sentence for each."""
    means, told = {}, []
    overall = data.column_moments
    values = np.ma.masked_invalid(data.values)
    section.remark("High and low mean half a standard deviation or more from the mean of the other rows.")
    for number, group in enumerate(groups, 1):
        is_member = cut.clusters == number
        mean, others = (values[rows].mean(axis=0).filled(np.nan) for rows in (is_member, ~is_member))
        means[say("Cluster {number}", number=number)] = blanked(mean)
        distances = np.nan_to_num((mean - others) / np.where(overall.constant, np.inf, overall.std))
        traits = high_and_low(data.variables, distances, _STANDS_OUT) or say(
            "no mean far from that of the other rows"
        )
        template = "Cluster {number} ({size:,}) has {traits}."
        told.append(section.text(template, number=number, size=len(group), traits=traits))
    columns = labelled(with_units(data), means | {say("All rows"): overall.mean})
    section.table(say("Means of each cluster, in the original units"), columns, significant)
    return told


def _add_categories(section: Section, data: Dataset, cut: Cut) -> None:
    columns: dict[str, list[str]] = {}
    for number in range(1, cut.k + 1):
        cells = columns[say("Cluster {number}", number=number)] = []
        for column in data.categories:
            levels, counts = np.unique(column.filter(cut.clusters == number).drop_nulls(), return_counts=True)
            cells.append(
                f"{levels[counts.argmax()]} ({counts.max() / counts.sum():.0%})" if len(levels) else ""
            )
    variables = pl.Series(say("Variable"), [column.name for column in data.categories])
    section.table(say("The commonest level in each cluster"), labelled(variables, columns))


def _add_medoids(section: Section, data: Dataset, x: Any, tree: xmsa.Tree, cut: Cut) -> None:
    profile = xmsa.profile(x, cut.clusters - 1, tree=tree, method="medoid")
    section.facts["sizes"] = sizes = to_host(profile.sizes)
    section.facts["medoids"] = medoids = data.labels[to_host(profile.medoids)]
    columns = {say("Cluster"): range(1, cut.k + 1), say("Rows"): sizes}
    columns |= {say("Share of rows"): sizes / len(cut.clusters), say("Medoid"): medoids}
    title = say("The clusters, each with its medoid: the row that is nearest to the others")
    section.table(title, columns, percent)


def _add_cross_table(section: Section, group: pl.Series, cut: Cut) -> str:
    levels, codes = np.unique(group, return_inverse=True)
    counts = np.zeros((len(levels), cut.k + 1), int)
    np.add.at(counts, (codes, cut.clusters), 1)
    columns = {say("Cluster {number}", number=j): counts[:, j] for j in range(1, cut.k + 1)}
    if counts[:, 0].any():
        columns[say("Outliers")] = counts[:, 0]
    name = quoted(group.name)
    section.table(
        say("Rows by {name} and cluster", name=name), labelled(pl.Series(group.name, levels), columns)
    )
    section.facts["cross_table"] = {"levels": levels.tolist(), "counts": counts[:, 1:]}
    clustered = counts[:, 1:]
    return section.text(
        "The clusters predict {name} for {share:.0%} of their rows, against {base:.0%} by guessing the "
        "commonest.",
        name=name,
        share=clustered.max(axis=0).sum() / clustered.sum(),
        base=clustered.sum(axis=1).max() / clustered.sum(),
    )


def _described(data: Dataset, asked: settings.RowClusters) -> Section:
    n = len(data.values)
    x, tree = _tree(data, asked)
    if tree.metric not in ("braycurtis", "jaccard") and not asked.embeddings:
        data.notes.about("Constant, and so of no use in telling rows apart: {names}.", data.constant())
    section = Section(say("Clusters of rows"), facts={"scale": asked.scale})
    scaling = say("values over their ranges" if tree.metric == "gower" else _SCALINGS[asked.scale])
    template = "{n:,} rows, compared by their {scaling}. Distance: {metric}. Linkage: {method}."
    section.text(template, n=n, method=say(tree.method), metric=say(tree.metric), scaling=scaling)
    if asked.scale == "zscore":
        section.remark("Z-scores give every variable the same say, whatever its unit.")
    cut = cut_of(x, tree, asked.k, min(_ENOUGH_ROWS, max(2, math.ceil(_LEAST_SHARE * n))))
    if cut.min_size:
        section.text("Only groups of {size:,} or more rows count as clusters.", size=cut.min_size)
    doubt = explain_cut(section, cut, data.labels)
    groups = cut.members(data.labels)
    sizes = listed(map(len, groups))
    finding = [say("{k} clusters, of {sizes} rows.", k=cut.k, sizes=sizes)]
    if cut.choice and not cut.min_size and n > 3:
        finding.append(section.text("No cut puts most rows in two or more sizeable clusters."))
    if n <= _MOST_NAMED and not asked.embeddings:
        list_members(section, groups)
    section.facts["outliers"] = outliers = data.labels.filter(cut.clusters == 0)
    if len(outliers):
        template = "Outliers, in no cluster ({count:,}): {rows}."
        section.text(template, count=len(outliers), rows=rows_named(outliers, 30))
        finding.append(say(template, count=len(outliers), rows=rows_named(outliers, 5)))
    show_cut(section, cut, data.labels)
    if n > _MOST_NAMED or asked.embeddings:
        _add_medoids(section, data, x, tree, cut)
    if 1 < cut.k <= _MOST_DESCRIBED and tree.metric != "precomputed" and not asked.embeddings:
        told = _add_profiles(section, data, cut, groups) if data.columns else []
        finding += told if cut.k <= _MOST_IN_SUMMARY else []
        if tree.metric == "gower" and data.categories:
            _add_categories(section, data, cut)
    if data.group is not None:
        finding.append(_add_cross_table(section, data.group, cut))
    section.finding = sentences(*finding, doubt)
    return section


def row_clusters(data: Dataset, asked: settings.RowClusters) -> Section:
    if data.missing == "raise" or {asked.metric, asked.method}.isdisjoint(_NEED_WHOLE_ROWS):
        return _described(data, asked)
    complete = data.complete()
    with analysing(complete):
        section = _described(complete, asked)
    if count := len(data.values) - len(complete.values):
        template = "This needs whole rows, so those with gaps are left out: {count:,}."
        section.finding = sentences(section.finding, section.text(template, count=count))
    return section
