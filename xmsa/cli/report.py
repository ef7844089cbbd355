"""Which analyses the report runs, and what it says of the data first."""

import dataclasses
from collections.abc import Sequence

import numpy as np

import xmsa

from .._moments import column_moments
from .._summary import Table
from . import clusters
from .components import Request, fit_components, principal, ranking
from .dataset import Dataset
from .factors import ADEQUATE, adequacy, common_factors
from .messages import listed, names, quoted, say
from .regression import regression
from .sections import Block, Caution, Equation, Section

# Beyond these sizes a step would take minutes, and its tables and pictures would say little.
MOST_ROWS, MOST_COLUMNS = 20_000, 500


def _collinearity(data: Dataset) -> list[Block]:
    if data.n is not None and data.n <= len(data.columns):
        return [
            Caution(say("There are no more rows than columns, so some columns are bound to be collinear."))
        ]
    blocks: list[Block] = []
    for found in fit_components(data, None).collinearity()[:8]:
        message = (
            say(
                "Nearly collinear: {names}.",
                names=names(found.variables),
            )
            if found.variance
            else say(
                "Exactly collinear: {names}.",
                names=names(found.variables),
            )
        )
        blocks.append(Caution(message))
    if not blocks:
        return [say("No columns are collinear: every eigenvalue of the correlation matrix is above 0.01.")]
    return [
        *blocks,
        say(
            "In each such set, one column follows from the others, so what they share counts more than "
            "once in the clusters and the ranking."
        ),
    ]


def _description(data: Dataset, shown: Dataset) -> list[Block]:
    """The units and the extreme values of `data`, and the statistics of all columns of `shown`."""
    spread = column_moments(shown.values)
    std = spread.std[: len(data.columns)]
    blocks: list[Block] = [say("The columns are standardised, so that each counts the same.")]
    if std.max() > 10 * std.min():
        message = (
            "The units are mixed: the standard deviation is {high:.4g} for {widest}, but {low:.4g} for "
            "{narrowest}. The columns are therefore standardised, so that each counts the same."
        )
        ends = {"widest": quoted(data.columns[std.argmax()]), "narrowest": quoted(data.columns[std.argmin()])}
        blocks = [say(message, high=std.max(), low=std.min(), **ends)]
    farthest = np.abs(xmsa.zscore(data.values)).max(axis=1)
    limit = (
        3 if data.values.size < 500 else 4 if data.values.size < 20_000 else 6
    )  # Beyond what chance gives.
    if len(extreme := np.flatnonzero(farthest > limit)):
        message = (
            "Rows with a value over {limit} standard deviations from the mean, which are kept but weigh "
            "heavily: {rows}."
        )
        blocks.append(
            Caution(
                say(
                    message,
                    limit=limit,
                    rows=listed(data.labels.gather(extreme[np.argsort(-farthest[extreme])])),
                )
            )
        )
    values = shown.values
    statistics = {
        say("Mean"): spread.mean,
        say("Std. deviation"): spread.std,
        say("Minimum"): values.min(axis=0),
        say("Median"): np.median(values, axis=0),
        say("Maximum"): values.max(axis=0),
    }
    return [*blocks, Table(say("The columns"), {say("Variable"): shown.columns, **statistics})]


def _correlations(data: Dataset) -> Table:
    rows = [f"({i}) {name}" for i, name in enumerate(data.columns, 1)]
    matrix = data.moments.to("numpy").corr
    columns = {f"({j})": [f"{r:z.2f}" for r in row] for j, row in enumerate(matrix, 1)}
    return Table(say("Correlations"), {say("Variable"): rows, **columns})


def _overview(whole: Dataset, data: Dataset, valid: bool) -> Section:
    p = len(whole.columns)
    finding = (
        say("{n:,} rows and {p:,} columns of numbers.", n=data.n, p=p)
        if not data.is_matrix
        else say("A matrix of {p:,} variables.", p=p)
    )
    blocks: list[Block] = [finding, *dict.fromkeys(data.notes)]
    if not whole.left_out:
        blocks.append(say("No column is constant."))
    if data.target is not None:
        blocks.append(say("The target, {name}, enters only the regression.", name=quoted(data.target)))
    if valid and 1 < p <= MOST_COLUMNS:
        blocks += _collinearity(data)
    if not data.is_matrix:
        blocks += _description(data, whole)
    if 1 < p <= 15:
        blocks.append(_correlations(whole))
    return Section(say("The data"), finding, blocks)


def _omitted(title: str, reason: str) -> Section:
    return Section(
        title, say("Not done: {reason}", reason=reason), [say("Not done: {reason}", reason=reason)]
    )


def _row_clusters(data: Dataset, k: int | None) -> Section:
    n = len(data.values)
    if n <= MOST_ROWS:
        return clusters.of_rows(data, k=k)
    rows = np.sort(np.random.default_rng(0).choice(n, MOST_ROWS, replace=False))
    section = clusters.of_rows(
        dataclasses.replace(data, values=data.values[rows], labels=data.labels.gather(rows), n=MOST_ROWS), k=k
    )
    message = (
        "To keep the report quick, a random sample of {most:,} of the {n:,} rows is clustered. The command "
        "'xmsa cluster' takes them all."
    )
    return dataclasses.replace(section, blocks=[Caution(say(message, most=MOST_ROWS, n=n)), *section.blocks])


def _ranking(data: Dataset, components: Request, smaller_is_better: Sequence[str]) -> Section:
    """Without the components' equations, if they are those of the section before."""
    section = ranking(data, components, smaller_is_better)
    repeated = (
        [] if smaller_is_better else [block for block in section.blocks if isinstance(block, Equation)][:-1]
    )
    return dataclasses.replace(
        section, blocks=[b for b in section.blocks if all(b is not r for r in repeated)]
    )


def _factors(data: Dataset) -> Section:
    title = say("Factor analysis")
    if not 3 <= len(data.columns) <= MOST_COLUMNS:
        return _omitted(
            title, say("the report does it for {least} to {most} columns.", least=3, most=MOST_COLUMNS)
        )
    verdict, facts = adequacy(data)
    if facts["kmo"] is None:
        return _omitted(title, verdict)
    if facts["kmo"] < ADEQUATE:
        return _omitted(
            title,
            say(
                "KMO is {kmo:.3f}, below 0.6, so the variables share too little for reliable factors.",
                **facts,
            ),
        )
    return common_factors(data)


def _regressions(data: Dataset) -> list[Section]:
    n, p = data.values.shape
    plain = [regression(data)] if n > p else []
    if plain and (np.max(plain[0].facts["vif"]) <= 10 or n < 4):
        return plain
    reason = (
        say("Since the predictors are collinear, this steadier fit is given too.")
        if plain
        else say("There are too few rows for least squares, so this steadier fit takes its place.")
    )
    steadier = [regression(data, method) for method in ("ridge", "pcr")[: 1 + (n > 3)]]
    return plain + [dataclasses.replace(section, blocks=[reason, *section.blocks]) for section in steadier]


def sections(
    data: Dataset, k: int | None, components: Request, smaller_is_better: Sequence[str]
) -> list[Section]:
    if data.target is not None or smaller_is_better or k:
        data.require_rows("--target" if data.target else "--smaller-is-better" if smaller_is_better else "-k")
    whole = data.varying()
    data = whole.without([] if whole.target is None else [whole.target])
    p = len(data.columns)
    valid = not data.is_matrix or np.linalg.eigvalsh(data.moments.to("numpy").corr)[0] > -1e-12 * p
    found = [_overview(whole, data, bool(valid))]
    if 2 <= p <= MOST_COLUMNS:
        found.append(clusters.of_variables(data))
    else:
        found.append(
            _omitted(
                say("Clusters of variables"),
                say("the report does it for {least} to {most} columns.", least=2, most=MOST_COLUMNS),
            )
        )
    if not valid:
        reason = say(
            "the matrix has a negative eigenvalue, so no data can have exactly these correlations. Check "
            "it for slips."
        )
        return [
            *found,
            _omitted(say("Principal components"), reason),
            _omitted(say("Factor analysis"), reason),
        ]
    if data.is_matrix:
        return [*found, principal(data, components), _factors(data)]
    found += [
        _row_clusters(data, k),
        principal(data, components),
        _ranking(data, components, smaller_is_better),
        _factors(data),
    ]
    return found + ([] if whole.target is None else _regressions(whole))
