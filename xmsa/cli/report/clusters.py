"""Clusters of rows and of variables."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

import xmsa

from ..._messages import say
from ..._results.summary import Table
from ..dataset import Dataset
from ..messages import listed, names
from .sections import Block, Caution, Figure, Remark, Section, labelled


def _groups(tree: xmsa.Tree, k: int, leaves: pl.Series) -> list[list[Any]]:
    every = leaves.to_list()
    return [[every[i] for i in group] for group in tree.groups(k)]


def _members(groups: list[list[Any]]) -> list[Block]:
    line = "Cluster {number} ({size:,}): {members}"
    lines = [
        say(line, number=i, size=len(group), members=listed(group, 60))
        for i, group in enumerate(groups[:100], 1)
    ]
    if len(groups) > 100:
        lines.append(say("The other {count:,} clusters are not shown.", count=len(groups) - 100))
    return [*lines]


def _suggestion(choice: xmsa.KChoice, tree: xmsa.Tree, leaves: pl.Series) -> tuple[list[Block], Table]:
    """The best cut with the case for it, and the measures of all cuts."""
    best = float(choice.silhouette.max())
    reason = (
        "k = {k} is suggested: of the cuts into 2 to {most} clusters, it has the highest mean silhouette, "
        "{best:.3f}."
    )
    blocks = [
        say(reason, k=choice.best, most=choice.ks[-1], best=best),
        *_members(_groups(tree, choice.best, leaves)),
    ]
    if best < 0.25:
        blocks.append(say("A silhouette below 0.25 means that the clusters are not clearly apart."))
    if choice.at_edge:
        blocks.append(Caution(say("That is the largest k tried, so a better one may lie beyond.")))
    silhouettes = dict(zip(choice.ks, choice.silhouette, strict=True))
    dividing = [k for k in choice.ks if np.bincount(tree.cut(k)).max() < 0.9 * tree.n]
    if choice.best not in dividing:
        blocks.append(say("One cluster holds nearly everything, so this cut only sets the unusual apart."))
        if (k := max(dividing, key=silhouettes.__getitem__, default=None)) is not None:
            message = "The best cut that also divides the rest is k = {k}, with a silhouette of {best:.3f}."
            blocks += [say(message, k=k, best=silhouettes[k]), *_members(_groups(tree, k, leaves))]
    measures = {"k": choice.ks, say("Silhouette"): choice.silhouette}
    if choice.calinski_harabasz is not None:
        measures |= {"Calinski-Harabasz": choice.calinski_harabasz, "Davies-Bouldin": choice.davies_bouldin}
    return blocks, Table(say("Quality of each cut"), measures)


def _cut(x: Any, placed: xmsa.Tree, leaves: pl.Series, k: int | None) -> Section:
    """The part that rows and variables share."""
    tree = dataclasses.replace(placed.to("numpy"), names=None)
    choice = xmsa.choose_k(x, placed).to("numpy") if k is None and tree.n > 2 else None
    k = choice.best if choice else k or tree.n
    clusters, groups = tree.cut(k) + 1, _groups(tree, k, leaves)
    facts = {"method": tree.method, "metric": tree.metric, "k": k, "labels": leaves, "clusters": clusters}
    facts |= {"groups": groups, "merges": tree.merges, "heights": tree.heights}
    caption = say(
        "The tree, coloured by the cut into {k} clusters. The lower two branches join, the more alike they "
        "are.",
        k=k,
    )
    blocks = [*_members(groups), figure := Figure(caption, "dendrogram", (tree, k), {"labels": leaves})]
    if choice:
        case, measures = _suggestion(choice, tree, leaves)
        blocks, facts = [*case, figure, measures], facts | {"ks": choice.ks, "silhouette": choice.silhouette}
    shown = say("; ").join(listed(group, 3) for group in groups[:4]) + " ..." * (k > 4)
    finding = say("{k} clusters: {groups}.", k=k, groups=shown)
    return Section("", finding, blocks, facts, labelled(leaves, {"Cluster": clusters}))


def of_variables(
    data: Dataset,
    method: str = "average",
    metric: str = "correlation",
    k: int | None = None,
    signed: bool = False,
) -> Section:
    data = data.varying()
    tree = xmsa.cluster_variables(data.moments, method, similarity=metric, absolute=not signed)
    cut = _cut(data.moments, tree, pl.Series(say("Variable"), data.columns), k)
    caption = say("The correlations, with the variables in the order of the tree.")
    heatmap = Figure(caption, "heatmap", (data.moments, tree, tree))
    blocks = [
        say(
            "{p:,} variables. Distance: {metric}. Linkage: {method}.",
            p=tree.n,
            method=say(method),
            metric=say(tree.metric),
        ),
        Remark(
            say(
                "Variables that move together, in either direction, carry much the same information, so "
                "one of a cluster can stand for the rest."
            )
        ),
    ]
    return Section(
        say("Clusters of variables"), cut.finding, [*blocks, *cut.blocks, heatmap], cut.facts, cut.sheet
    )


def of_rows(
    data: Dataset,
    method: str = "average",
    metric: str = "euclidean",
    k: int | None = None,
    scale: str = "zscore",
    **params: Any,
) -> Section:
    x = data.x if scale == "none" else xmsa.scaler(data.x, scale).transform(data.x)
    if metric not in ("braycurtis", "jaccard") and (constant := data.constant()):
        data.notes.append(
            say("Constant, and so of no use in telling rows apart: {names}.", names=names(constant))
        )
    cut = _cut(x, xmsa.linkage(x, method, metric, **params), data.labels, k)
    scaling = {
        "zscore": say("z-scores"),
        "minmax": say("values scaled from 0 to 1"),
        "none": say("values as they are"),
    }
    line = "{n:,} rows, compared by their {scaling}. Distance: {metric}. Linkage: {method}."
    blocks: list[Block] = [
        say(line, n=data.n, method=say(method), metric=say(metric), scaling=scaling[scale]),
        Remark(
            say(
                "Z-scores give every variable the same say, whatever its unit. Average linkage compares "
                "whole clusters, and does not force them to be of equal size."
            )
        ),
        *cut.blocks,
    ]
    clusters, k = cut.facts["clusters"], cut.facts["k"]
    if k <= 12 and metric != "precomputed":
        means = {
            say("Cluster {number}", number=i): data.values[clusters == i].mean(axis=0)
            for i in range(1, k + 1)
        }
        blocks.append(
            Table(
                say("Means of each cluster, in the original units"), {say("Variable"): data.columns, **means}
            )
        )
    return Section(say("Clusters of rows"), cut.finding, blocks, cut.facts | {"scale": scale}, cut.sheet)
