"""Which analyses the report runs, and why it leaves any out."""

import warnings
from collections.abc import Iterator
from typing import get_args

import numpy as np

import xmsa

from ..._messages import say
from .. import settings
from ..dataset import Dataset
from ..restating import analysing
from .clusters import row_clusters
from .comparison import regressions
from .components import principal
from .factors import ADEQUATE, adequacy, common_factors
from .overview import overview
from .ranking import ranking
from .sections import Caution, Section
from .variables import variable_clusters

# Beyond these sizes a step would take minutes, and its tables and pictures would say little.
MOST_ROWS, MOST_COLUMNS = 20_000, 500


def _omitted(title: str, reason: object) -> Section:
    """A section that has a line in the summary, and no more."""
    return Section(title, say("Not done: {reason}", reason=reason))


def _out_of_range(title: str, data: Dataset, least: int) -> Section | None:
    reason = say("the report does it for {least} to {most} columns.", least=least, most=MOST_COLUMNS)
    return None if least <= len(data.columns) <= MOST_COLUMNS else _omitted(title, reason)


def _impossible(title: str, data: Dataset) -> Section | None:
    """The omission of an analysis of correlations that are too far from any that data can have."""
    if not data.is_matrix and data.missing == "raise":
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            xmsa.pca(data.moments, standardize=True)
    except xmsa.InputError:
        reason = say(
            "the matrix has a negative eigenvalue, so no data can have exactly these correlations. Check "
            "it for slips."
        )
        return _omitted(title, reason)
    return None


def _row_clusters(data: Dataset, asked: settings.RowClusters) -> Section:
    if (n := len(data.values)) <= MOST_ROWS:
        return row_clusters(data, asked)
    sample = data.take(np.sort(np.random.default_rng(0).choice(n, MOST_ROWS, replace=False)))
    with analysing(sample):
        section = row_clusters(sample, asked)
    note = say("A random sample of {most:,} of the {n:,} rows is clustered.", most=MOST_ROWS, n=n)
    section.blocks.insert(0, Caution(note))
    return section


def _factors(data: Dataset, asked: settings.Report) -> Section:
    """Factors that were asked for are given even if the data hardly support them."""
    if "factor" not in asked.parts and asked.factoring.count is None:
        section = adequacy(data)
        if (kmo := section.facts["kmo"]) is None:
            return _omitted(section.title, section.blocks[0])
        if kmo < ADEQUATE:
            template = "KMO is {kmo:.3f}, below 0.6, so the variables share too little for reliable factors."
            return _omitted(section.title, say(template, kmo=kmo))
    return common_factors(data, asked.factoring)


def sections(whole: Dataset, asked: settings.Report) -> Iterator[Section]:
    """The report on `whole`, which has no constant columns."""
    parts = asked.parts or get_args(settings.Part)
    data = whole.without([] if whole.target is None else [whole.target])
    if asked.rows.k or "rows" in asked.parts:
        data.require_rows(say("Clusters of rows"))
    account = overview(whole, data, collinearity=1 < len(data.columns) <= MOST_COLUMNS)
    # Whatever the sections, the summary says which rows they are about.
    yield account if "data" in parts else Section(account.title, account.finding)
    if "ranking" in parts and asked.ranking:
        yield ranking(data, asked.ranking)
    if "regression" in parts and asked.regression:
        yield from regressions(whole, asked.regression)
    if not data.columns:
        return
    if "variables" in parts:
        yield _out_of_range(say("Clusters of variables"), data, 2) or variable_clusters(data, asked.variables)
    if "rows" in parts and not data.is_matrix:
        yield _row_clusters(data, asked.rows)
    if "pca" in parts:
        yield _impossible(say("Principal components"), data) or principal(data, asked.components)
    if "factor" in parts:
        title = say("Factor analysis")
        yield _out_of_range(title, data, 3) or _impossible(title, data) or _factors(data, asked)
