"""The report's account of the data and its problems."""

import numpy as np

import xmsa

from ..._messages import say
from ..._moments.tables import column_moments
from ..._results.summary import Table
from ..dataset import Dataset
from ..messages import listed, names, quoted
from .components import fit_components
from .sections import Block, Caution, Section


def _collinearity(data: Dataset) -> list[Block]:
    if data.n is not None and data.n <= len(data.columns):
        return [
            Caution(say("There are no more rows than columns, so some columns are bound to be collinear."))
        ]
    blocks: list[Block] = []
    for found in fit_components(data, None).collinearity()[:8]:
        members = names(found.variables)
        near, exact = (
            say("Nearly collinear: {names}.", names=members),
            say("Exactly collinear: {names}.", names=members),
        )
        blocks.append(Caution(near if found.variance else exact))
    if not blocks:
        return [say("No columns are collinear: every eigenvalue of the correlation matrix is above 0.01.")]
    message = (
        "In each such set, one column follows from the others, so what they share counts more than once in "
        "the clusters and the ranking."
    )
    return [*blocks, Caution(say(message))]


def _units(data: Dataset) -> str:
    std = column_moments(data.values).std
    if std.max() <= 10 * std.min():
        return say("The columns are standardised, so that each counts the same.")
    message = (
        "The units are mixed: the standard deviation is {high:.4g} for {widest}, but {low:.4g} for "
        "{narrowest}. The columns are therefore standardised, so that each counts the same."
    )
    widest, narrowest = quoted(data.columns[std.argmax()]), quoted(data.columns[std.argmin()])
    return say(message, high=std.max(), low=std.min(), widest=widest, narrowest=narrowest)


def _extremes(data: Dataset) -> list[Block]:
    # The more values there are, the farther some will lie by chance.
    limit = 3 if data.values.size < 500 else 4 if data.values.size < 20_000 else 6
    farthest = np.abs(xmsa.zscore(data.values)).max(axis=1)
    if not len(rows := np.flatnonzero(farthest > limit)):
        return []
    labels = data.labels[rows[np.argsort(-farthest[rows])]]
    message = (
        "Rows with a value over {limit} standard deviations from the mean, which are kept but weigh "
        "heavily: {rows}."
    )
    return [Caution(say(message, limit=limit, rows=listed(labels)))]


def _statistics(data: Dataset) -> Table:
    moments = column_moments(data.values)
    columns = {
        say("Variable"): data.columns,
        say("Mean"): moments.mean,
        say("Std. deviation"): moments.std,
        say("Minimum"): data.values.min(axis=0),
        say("Median"): np.median(data.values, axis=0),
        say("Maximum"): data.values.max(axis=0),
    }
    return Table(say("The columns"), columns)


def _correlations(data: Dataset) -> Table:
    rows = [f"({i}) {name}" for i, name in enumerate(data.columns, 1)]
    columns = {f"({j})": [f"{r:z.2f}" for r in row] for j, row in enumerate(data.moments.to("numpy").corr, 1)}
    return Table(say("Correlations"), {say("Variable"): rows, **columns})


def overview(whole: Dataset, data: Dataset, collinearity: bool) -> Section:
    """`data` is `whole` without the target."""
    p = len(whole.columns)
    if data.is_matrix:
        finding = say("A matrix of {p:,} variables.", p=p)
    else:
        finding = say("{n:,} rows and {p:,} columns of numbers.", n=data.n, p=p)
    blocks: list[Block] = [finding, *data.notes]
    if not whole.left_out:
        blocks.append(say("No column is constant."))
    if data.target is not None:
        blocks.append(say("The target, {name}, enters only the regression.", name=quoted(data.target)))
    if not data.is_matrix:
        blocks.append(_units(data))
    if collinearity:
        blocks += _collinearity(data)
    if not data.is_matrix:
        blocks += [*_extremes(data), _statistics(whole)]
    if 1 < p <= 15:
        blocks.append(_correlations(whole))
    return Section(say("The data"), finding, blocks)
