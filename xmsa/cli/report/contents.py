"""Which analyses the report runs, and why it leaves any out."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._decomposition.n_components import Request
from ..._messages import say
from ..dataset import Dataset
from . import clusters
from .components import principal, ranking
from .factors import ADEQUATE, adequacy, common_factors
from .overview import overview
from .regression import HIGH_VIF, regression
from .sections import Caution, Section

# Beyond these sizes a step would take minutes, and its tables and pictures would say little.
MOST_ROWS, MOST_COLUMNS = 20_000, 500


def _omitted(title: str, reason: object) -> Section:
    finding = say("Not done: {reason}", reason=reason)
    return Section(title, finding, [finding])


def _out_of_range(title: str, data: Dataset, least: int) -> Section | None:
    reason = say("the report does it for {least} to {most} columns.", least=least, most=MOST_COLUMNS)
    return None if least <= len(data.columns) <= MOST_COLUMNS else _omitted(title, reason)


def _row_clusters(data: Dataset, k: int | None) -> Section:
    if (n := len(data.values)) <= MOST_ROWS:
        return clusters.of_rows(data, k)
    sample = np.sort(np.random.default_rng(0).choice(n, MOST_ROWS, replace=False))
    section = clusters.of_rows(data.take(sample), k)
    template = (
        "To keep the report quick, a random sample of {most:,} of the {n:,} rows is clustered. The command "
        "'xmsa cluster' takes them all."
    )
    section.blocks.insert(0, Caution(say(template, most=MOST_ROWS, n=n)))
    return section


def _factors(data: Dataset) -> Section:
    section = adequacy(data)
    if (kmo := section.facts["kmo"]) is None:
        return _omitted(section.title, section.blocks[0])
    if kmo < ADEQUATE:
        template = "KMO is {kmo:.3f}, below 0.6, so the variables share too little for reliable factors."
        return _omitted(section.title, say(template, kmo=kmo))
    return common_factors(data)


def _regressions(data: Dataset) -> Iterator[Section]:
    n, p = data.values.shape
    reason = say("There are too few rows for least squares, so this steadier fit takes its place.")
    if n > p:
        yield (least_squares := regression(data))
        if np.max(least_squares.facts["vif"]) <= HIGH_VIF:
            return
        reason = say("Since the predictors are collinear, this steadier fit is given too.")
    steadier = [regression(data, "ridge", alpha="gcv", standardize=True)]
    if n > 3:
        steadier.append(regression(data, "pcr", n_components="cv", standardize=True))
    for section in steadier:
        section.blocks.insert(0, reason)
        yield section


def sections(
    whole: Dataset, k: int | None, components: Request, smaller_is_better: Sequence[str], bootstrap: int
) -> Iterator[Section]:
    """The report on `whole`, which has no constant columns."""
    for option, value in {
        "--target": whole.target,
        "--smaller-is-better": smaller_is_better,
        "-k": k,
    }.items():
        if value:
            whole.require_rows(option)
    data = whole.without([] if whole.target is None else [whole.target])
    p = len(data.columns)
    is_valid = not data.is_matrix or np.linalg.eigvalsh(data.moments.to("numpy").corr)[0] > -1e-12 * p
    yield overview(whole, data, collinearity=is_valid and 1 < p <= MOST_COLUMNS)
    yield _out_of_range(say("Clusters of variables"), data, 2) or clusters.of_variables(data)
    if not is_valid:
        reason = say(
            "the matrix has a negative eigenvalue, so no data can have exactly these correlations. Check "
            "it for slips."
        )
        yield _omitted(say("Principal components"), reason)
        yield _omitted(say("Factor analysis"), reason)
        return
    if not data.is_matrix:
        yield _row_clusters(data, k)
    yield principal(data, components)
    if not data.is_matrix:  # Unless a column is turned, the equations are those of the section before.
        yield ranking(data, components, smaller_is_better, bootstrap, equations=bool(smaller_is_better))
    yield _out_of_range(say("Factor analysis"), data, 3) or _factors(data)
    if whole.target is not None:
        yield from _regressions(whole)
