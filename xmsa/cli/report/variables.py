"""Clusters of variables, and which variable can stand for others."""

from typing import Any

import numpy as np

import xmsa

from ..._messages import listed, say
from .. import settings
from ..dataset import Dataset
from ..messages import names, quoted
from .cuts import cut_of, explain_cut, list_members, show_cut
from .sections import Section
from .wording import sentences

#: At this correlation a variable has about two thirds of another's variance.
STRONG = 0.8
_MOST_STAND_INS, _MOST_IN_SUMMARY = 10, 7


def _stand_ins(data: Dataset, clusters: np.ndarray) -> list[str]:
    """In each cluster, the variable that is strongly correlated with most of the others, if with any."""
    size = np.abs(data.moments.to("numpy").corr)
    found = []
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        within = size[np.ix_(members, members)]
        strong = (within >= STRONG) & ~np.eye(len(members), dtype=bool)
        if strong.any():
            best = np.where(strong, within, 0).sum(axis=1).argmax()
            sentence = say(
                "{name} can stand for {others} (|r| is {least:.2f} or more).",
                name=quoted(data.columns[members[best]]),
                others=names(data.variables[members[strong[best]]]),
                least=np.floor(100 * within[best, strong[best]].min() + 1e-9) / 100,
            )
            found.append(sentence)
    return found[:_MOST_STAND_INS]


def variable_clusters(data: Dataset, asked: settings.VariableClusters) -> Section:
    data = data.varying()
    options: dict[str, Any] = {"method": asked.method, "similarity": asked.similarity}
    tree = xmsa.cluster_variables(data.moments, absolute=not asked.signed, missing=data.missing, **options)
    section = Section(say("Clusters of variables"))
    template = "{p:,} variables. Distance: {metric}. Linkage: {method}."
    section.text(template, p=tree.n, method=say(tree.method), metric=say(tree.metric))
    cut = cut_of(data.moments, tree, asked.k)
    doubt = explain_cut(section, cut, data.variables)
    groups = cut.members(data.variables)
    list_members(section, groups)
    stand_ins = _stand_ins(data, cut.clusters) or [
        say("No variable can stand for another of its cluster: no |r| within one reaches 0.8.")
    ]
    section.blocks += stand_ins
    shown = say("; ").join(listed(group, 5) for group in groups[:_MOST_IN_SUMMARY])
    if (more := cut.k - _MOST_IN_SUMMARY) > 0:
        shown = say("{some}; and {count:,} more clusters", some=shown, count=more)
    section.finding = sentences(say("{k} clusters: {groups}.", k=cut.k, groups=shown), doubt, stand_ins[0])
    show_cut(section, cut, data.variables)
    caption = say("The correlations, with the variables in the order of the tree.")
    section.figure(caption, "heatmap", data.moments, tree, tree)
    return section
