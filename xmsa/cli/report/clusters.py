"""Clusters of rows and of variables."""

import dataclasses
from typing import Any, Literal

import numpy as np
import polars as pl

import xmsa

from ..._messages import listed, say
from ..dataset import Dataset
from .sections import Section, attributes, labelled

Scale = Literal["zscore", "minmax", "none"]

_MOST_GROUPS, _MOST_MEMBERS, _MOST_MEANS = 100, 60, 12


def _groups(tree: xmsa.Tree, k: int, leaves: pl.Series) -> list[list[Any]]:
    every = leaves.to_list()
    return [[every[i] for i in group] for group in tree.groups(k)]


def _list_members(section: Section, groups: list[list[Any]]) -> None:
    for i, group in enumerate(groups[:_MOST_GROUPS], 1):
        members = listed(group, _MOST_MEMBERS)
        section.text("Cluster {number} ({size:,}): {members}", number=i, size=len(group), members=members)
    if len(groups) > _MOST_GROUPS:
        section.text("The other {count:,} clusters are not shown.", count=len(groups) - _MOST_GROUPS)


def _explain_choice(section: Section, choice: xmsa.KChoice, tree: xmsa.Tree, leaves: pl.Series) -> None:
    """The best cut, with the case for it."""
    silhouettes = dict(zip(choice.ks, choice.silhouette, strict=True))
    template = (
        "k = {k} is suggested: of the cuts into 2 to {most} clusters, it has the highest mean silhouette, "
        "{best:.3f}."
    )
    section.text(template, k=choice.best, most=choice.ks[-1], best=silhouettes[choice.best])
    _list_members(section, _groups(tree, choice.best, leaves))
    if silhouettes[choice.best] < 0.25:
        section.text("A silhouette below 0.25 means that the clusters are not clearly apart.")
    if choice.at_edge:
        section.caution("That is the largest k tried, so a better one may lie beyond.")
    dividing = [k for k in choice.ks if np.bincount(tree.cut(k)).max() < 0.9 * tree.n]
    if choice.best not in dividing:
        section.text("One cluster holds nearly everything, so this cut only sets the unusual apart.")
        if k := max(dividing, key=silhouettes.__getitem__, default=None):
            template = "The best cut that also divides the rest is k = {k}, with a silhouette of {best:.3f}."
            section.text(template, k=k, best=silhouettes[k])
            _list_members(section, _groups(tree, k, leaves))


def _add_cut(section: Section, x: Any, on_device: xmsa.Tree, leaves: pl.Series, k: int | None) -> None:
    """The cut of a tree of `x` into `k` clusters, or into the best number."""
    tree = dataclasses.replace(on_device.to("numpy"), names=None)
    choice = xmsa.choose_k(x, on_device).to("numpy") if k is None and tree.n > 2 else None
    k = choice.best if choice else k or tree.n
    clusters = tree.cut(k) + 1
    groups = _groups(tree, k, leaves)
    shown = say("; ").join(listed(group, 3) for group in groups[:4]) + (" ..." if k > 4 else "")
    section.finding = say("{k} clusters: {groups}.", k=k, groups=shown)
    section.facts |= attributes(tree, "method metric merges heights")
    section.facts |= {"k": k, "labels": leaves, "clusters": clusters, "groups": groups}
    section.sheet = labelled(leaves, {"Cluster": clusters})
    if choice:
        _explain_choice(section, choice, tree, leaves)
    else:
        _list_members(section, groups)
    template = (
        "The tree, coloured by the cut into {k} clusters. The lower two branches join, the more alike they "
        "are."
    )
    section.figure(say(template, k=k), "dendrogram", tree, k, labels=leaves)
    if choice:
        measures = {"k": choice.ks, say("Silhouette"): choice.silhouette}
        if choice.calinski_harabasz is not None:
            measures["Calinski-Harabasz"] = choice.calinski_harabasz
            measures["Davies-Bouldin"] = choice.davies_bouldin
        section.table(say("Quality of each cut"), measures)
        section.facts |= attributes(choice, "ks silhouette")


def of_variables(data: Dataset, k: int | None = None, **settings: Any) -> Section:
    """`settings` are those of `xmsa.cluster_variables`."""
    data = data.varying()
    tree = xmsa.cluster_variables(data.moments, **settings)
    section = Section(say("Clusters of variables"))
    template = "{p:,} variables. Distance: {metric}. Linkage: {method}."
    section.text(template, p=tree.n, method=say(tree.method), metric=say(tree.metric))
    section.remark(
        "Variables that move together, in either direction, carry much the same information, so one of a "
        "cluster can stand for the rest."
    )
    _add_cut(section, data.moments, tree, data.variables, k)
    caption = say("The correlations, with the variables in the order of the tree.")
    section.figure(caption, "heatmap", data.moments, tree, tree)
    return section


def of_rows(data: Dataset, k: int | None = None, scale: Scale = "zscore", **settings: Any) -> Section:
    """`settings` are those of `xmsa.linkage`."""
    x = data.x if scale == "none" else xmsa.scaler(data.x, scale).transform(data.x)
    tree = xmsa.linkage(x, **settings)
    if tree.metric not in ("braycurtis", "jaccard"):
        data.notes.about("Constant, and so of no use in telling rows apart: {names}.", data.constant())
    section = Section(say("Clusters of rows"), facts={"scale": scale})
    scalings = {"zscore": "z-scores", "minmax": "values scaled from 0 to 1", "none": "values as they are"}
    scaling = say(scalings[scale])
    template = "{n:,} rows, compared by their {scaling}. Distance: {metric}. Linkage: {method}."
    section.text(template, n=data.n, method=say(tree.method), metric=say(tree.metric), scaling=scaling)
    section.remark(
        "Z-scores give every variable the same say, whatever its unit. Average linkage compares whole "
        "clusters, and does not force them to be of equal size."
    )
    _add_cut(section, x, tree, data.labels, k)
    if section.facts["k"] <= _MOST_MEANS and tree.metric != "precomputed":
        clusters = section.facts["clusters"]
        means = {
            say("Cluster {number}", number=i): data.values[clusters == i].mean(axis=0)
            for i in np.unique(clusters)
        }
        section.table(say("Means of each cluster, in the original units"), labelled(data.variables, means))
    return section
