"""Which analyses the report runs, and why it leaves any out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._messages import say
from ..dataset import Dataset
from . import clusters
from .components import Request, principal, ranking
from .factors import ADEQUATE, adequacy, common_factors
from .overview import overview
from .regression import regression
from .sections import Caution, Equation, Section

# Beyond these sizes a step would take minutes, and its tables and pictures would say little.
MOST_ROWS, MOST_COLUMNS = 20_000, 500


def _omitted(title: str, reason: str) -> Section:
    finding = say("Not done: {reason}", reason=reason)
    return Section(title, finding, [finding])


def _out_of_range(title: str, data: Dataset, least: int) -> Section | None:
    reason = say("the report does it for {least} to {most} columns.", least=least, most=MOST_COLUMNS)
    return None if least <= len(data.columns) <= MOST_COLUMNS else _omitted(title, reason)


def _row_clusters(data: Dataset, k: int | None) -> Section:
    if (n := len(data.values)) <= MOST_ROWS:
        return clusters.of_rows(data, k=k)
    rows = np.sort(np.random.default_rng(0).choice(n, MOST_ROWS, replace=False))
    sample = replace(data, values=data.values[rows], labels=data.labels[rows], n=MOST_ROWS)
    section = clusters.of_rows(sample, k=k)
    message = (
        "To keep the report quick, a random sample of {most:,} of the {n:,} rows is clustered. The command "
        "'xmsa cluster' takes them all."
    )
    return replace(section, blocks=[Caution(say(message, most=MOST_ROWS, n=n)), *section.blocks])


def _ranking(data: Dataset, components: Request, smaller_is_better: Sequence[str], bootstrap: int) -> Section:
    section = ranking(data, components, smaller_is_better, bootstrap)
    if smaller_is_better:
        return section
    # The components' equations are then those of the section before.
    blocks = [b for b in section.blocks if not (isinstance(b, Equation) and b.left.startswith("PC"))]
    return replace(section, blocks=blocks)


def _factors(data: Dataset) -> Section:
    title = say("Factor analysis")
    if omitted := _out_of_range(title, data, 3):
        return omitted
    verdict, facts = adequacy(data)
    if facts["kmo"] is None:
        return _omitted(title, verdict)
    if facts["kmo"] < ADEQUATE:
        reason = "KMO is {kmo:.3f}, below 0.6, so the variables share too little for reliable factors."
        return _omitted(title, say(reason, **facts))
    return common_factors(data)


def _regressions(data: Dataset) -> list[Section]:
    n, p = data.values.shape
    plain, reason = [], say("There are too few rows for least squares, so this steadier fit takes its place.")
    if n > p:
        plain, reason = (
            [regression(data)],
            say("Since the predictors are collinear, this steadier fit is given too."),
        )
        if np.max(plain[0].facts["vif"]) <= 10:
            return plain
    steadier = [regression(data, method) for method in (("ridge", "pcr") if n > 3 else ("ridge",))]
    return plain + [replace(section, blocks=[reason, *section.blocks]) for section in steadier]


def sections(
    data: Dataset, k: int | None, components: Request, smaller_is_better: Sequence[str], bootstrap: int
) -> list[Section]:
    for option, value in {"--target": data.target, "--smaller-is-better": smaller_is_better, "-k": k}.items():
        if value:
            data.require_rows(option)
    whole = data.varying()
    data = whole.without([] if whole.target is None else [whole.target])
    p = len(data.columns)
    valid = not data.is_matrix or np.linalg.eigvalsh(data.moments.to("numpy").corr)[0] > -1e-12 * p
    found = [
        overview(whole, data, collinearity=valid and 1 < p <= MOST_COLUMNS),
        _out_of_range(say("Clusters of variables"), data, 2) or clusters.of_variables(data),
    ]
    if not valid:
        reason = (
            "the matrix has a negative eigenvalue, so no data can have exactly these correlations. Check "
            "it for slips."
        )
        titles = say("Principal components"), say("Factor analysis")
        return found + [_omitted(title, say(reason)) for title in titles]
    if data.is_matrix:
        return [*found, principal(data, components), _factors(data)]
    found += [_row_clusters(data, k), principal(data, components)]
    found += [_ranking(data, components, smaller_is_better, bootstrap), _factors(data)]
    return found + ([] if whole.target is None else _regressions(whole))
