"""The one cut of a tree that a section speaks of, and the case for it."""

import dataclasses
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

import xmsa

from ..._messages import say
from .sections import Formats, Section, attributes, labelled
from .wording import percent, rows_named, significant, three_decimals

#: Kaufman and Rousseeuw see no structure below the first silhouette, and only a weak one below the second.
_NO_STRUCTURE, _WEAK = 0.25, 0.5
#: A cut must put this share of the leaves in clusters, or the rest would be no mere outliers.
_LEAST_COVERAGE = 0.85
#: Among weak cuts, one with this share of the best silhouette is as good, and fewer clusters say more.
_AS_GOOD = 0.85
#: A weak cut that leaves this share of the leaves together divides nothing.
_NEARLY_ALL = 0.9
_MOST_TRIED = 10
_MOST_GROUPS, _MOST_MEMBERS = 100, 200


@dataclass(frozen=True)
class Cut:
    """`clusters` count from 1, and an outlier has 0. `choice` is None if `k` was not chosen."""

    tree: xmsa.Tree
    k: int
    min_size: int | None
    clusters: np.ndarray
    choice: xmsa.KChoice | None = None

    def members(self, leaves: pl.Series) -> list[pl.Series]:
        order = np.argsort(self.clusters, stable=True)
        return [leaves[rows] for rows in np.split(order, np.bincount(self.clusters).cumsum()[:-1])[1:]]


def _candidates(tree: xmsa.Tree, min_size: int) -> list[int]:
    """The numbers of clusters of `min_size` that a cut can have while it leaves few leaves out."""
    ks = []
    for k in range(2, min(_MOST_TRIED + 1, tree.n)):
        try:
            labels = tree.cut(k, min_size=min_size)
        except xmsa.InputError:  # No cut has so many.
            break
        if np.mean(labels >= 0) >= _LEAST_COVERAGE:
            ks.append(k)
    return ks


def _choice(x: Any, tree: xmsa.Tree, ks: Iterable[int], min_size: int | None) -> xmsa.KChoice:
    """Warns of a best k at an edge only if it is clear, and the edge is not where the cuts run out."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        choice = xmsa.choose_k(x, tree, ks, min_size=min_size).to("numpy")
    for warning in caught if choice.best == _MOST_TRIED and choice.silhouette.max() >= _WEAK else ():
        warnings.warn(warning.message, stacklevel=1)
    return choice


def cut_of(x: Any, on_device: xmsa.Tree, k: int | None, min_size: int | None = None) -> Cut:
    """Exactly `k` clusters if given; else the best cut, with clusters of `min_size` if any has two."""
    tree = dataclasses.replace(on_device.to("numpy"), names=None)
    if k is not None or tree.n <= 2:
        k = k or tree.n
        return Cut(tree, k, None, tree.cut(k) + 1)
    if min_size and (ks := _candidates(tree, min_size)):
        choice = _choice(x, on_device, ks, min_size)
        k = choice.best
        if 0 < (best := choice.silhouette.max()) < _WEAK:
            k = choice.ks[np.argmax(choice.silhouette >= _AS_GOOD * best)]
        return Cut(tree, k, min_size, tree.cut(k, min_size=min_size) + 1, choice)
    choice = _choice(x, on_device, range(2, _MOST_TRIED + 1), None)
    dividing = [k for k in choice.ks if np.bincount(tree.cut(k)).max() < _NEARLY_ALL * tree.n]
    if dividing and choice.best not in dividing and choice.silhouette.max() < _WEAK:
        choice = _choice(x, on_device, dividing, None)
    return Cut(tree, choice.best, None, tree.cut(choice.best) + 1, choice)


def explain_cut(section: Section, cut: Cut, leaves: pl.Series) -> str:
    """Fill in the facts and say why this cut. Returns the doubt, if any, that belongs in the summary."""
    section.facts |= attributes(cut.tree, "method metric merges heights")
    section.facts |= {"k": cut.k, "labels": leaves, "clusters": cut.clusters, "min_size": cut.min_size}
    section.facts["groups"] = [group.to_list() for group in cut.members(leaves)]
    section.sheet = labelled(leaves, {"Cluster": cut.clusters})
    if (choice := cut.choice) is None:
        return ""
    section.facts |= attributes(choice, "ks silhouette")
    best = choice.silhouette[choice.ks.index(cut.k)]
    template = "k = {k} is suggested: of the cuts compared, it has the highest mean silhouette, {best:.3f}."
    if cut.k != choice.best:
        template = (
            "k = {k} is suggested: it is the fewest clusters with a mean silhouette, {best:.3f}, within 15% "
            "of the highest."
        )
    section.text(template, k=cut.k, best=best)
    if cut.k == _MOST_TRIED and choice.at_edge:
        section.caution("That is the largest k tried, so a better one may lie beyond.")
    if best < _NO_STRUCTURE:
        return section.text("A silhouette below 0.25 means that the clusters are not clearly apart.")
    if best < _WEAK:
        section.text("A silhouette below 0.5 means that the clusters are only weakly apart.")
    return ""


def list_members(section: Section, groups: list[pl.Series]) -> None:
    for i, group in enumerate(groups[:_MOST_GROUPS], 1):
        members = rows_named(group, _MOST_MEMBERS)
        section.text("Cluster {number} ({size:,}): {members}", number=i, size=len(group), members=members)
    if len(groups) > _MOST_GROUPS:
        section.text("The other {count:,} clusters are not shown.", count=len(groups) - _MOST_GROUPS)


def show_cut(section: Section, cut: Cut, leaves: pl.Series) -> None:
    """The tree, and the quality of each cut that was compared."""
    template = (
        "The tree, coloured by the cut into {k} clusters. The lower two branches join, the more alike they "
        "are."
    )
    key = [say("Cluster {number}", number=number) for number in range(1, cut.k + 1)]
    options = {"min_size": cut.min_size, "labels": leaves, "cluster_labels": key}
    section.figure(say(template, k=cut.k), "dendrogram", cut.tree, cut.k, **options)
    if (choice := cut.choice) is None:
        return
    measures: dict[str, Any] = {"k": choice.ks, say("Silhouette"): choice.silhouette}
    if choice.calinski_harabasz is not None:
        measures["Calinski-Harabasz"] = choice.calinski_harabasz
        measures["Davies-Bouldin"] = choice.davies_bouldin
    formats: Formats = dict.fromkeys(measures, three_decimals)
    formats["Calinski-Harabasz"] = significant
    if choice.coverage is not None and choice.coverage.min() < 1:
        measures[say("Rows in clusters")] = choice.coverage
        formats[say("Rows in clusters")] = percent
    section.table(say("Quality of each cut"), measures, formats)
