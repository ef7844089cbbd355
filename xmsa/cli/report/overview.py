"""The report's account of the data and its problems."""

import numpy as np

import xmsa

from ..._messages import listed, say
from ..dataset import Dataset
from ..messages import names, quoted
from .components import fit_components
from .sections import Section, labelled

_MOST_COLLINEAR, _MOST_CORRELATED = 8, 15


def _add_collinearity(section: Section, data: Dataset) -> None:
    if data.n is not None and data.n <= len(data.columns):
        section.caution("There are no more rows than columns, so some columns are bound to be collinear.")
    elif relations := fit_components(data, None).collinearity():
        for relation in relations[:_MOST_COLLINEAR]:
            template = "Nearly collinear: {names}." if relation.variance else "Exactly collinear: {names}."
            section.caution(template, names=names(relation.variables))
        section.caution(
            "In each such set, one column follows from the others, so what they share counts more than once "
            "in the clusters and the ranking."
        )
    else:
        section.text("No columns are collinear: every eigenvalue of the correlation matrix is above 0.01.")


def _add_units(section: Section, data: Dataset) -> None:
    std = data.column_moments.std
    if std.max() <= 10 * std.min():
        section.text("The columns are standardised, so that each counts the same.")
        return
    template = (
        "The units are mixed: the standard deviation is {high:.4g} for {widest}, but {low:.4g} for "
        "{narrowest}. The columns are therefore standardised, so that each counts the same."
    )
    widest, narrowest = quoted(data.columns[std.argmax()]), quoted(data.columns[std.argmin()])
    section.text(template, high=std.max(), low=std.min(), widest=widest, narrowest=narrowest)


def _add_outliers(section: Section, data: Dataset) -> None:
    # The more values there are, the farther some will lie by chance.
    limit = 3 if data.values.size < 500 else 4 if data.values.size < 20_000 else 6
    farthest = np.abs(xmsa.zscore(data.values)).max(axis=1)
    if len(rows := np.flatnonzero(farthest > limit)):
        template = (
            "Rows with a value over {limit} standard deviations from the mean, which are kept but weigh "
            "heavily: {rows}."
        )
        section.caution(template, limit=limit, rows=listed(data.labels[rows[np.argsort(-farthest[rows])]]))


def _add_statistics(section: Section, data: Dataset) -> None:
    columns = {
        say("Mean"): data.column_moments.mean,
        say("Std. deviation"): data.column_moments.std,
        say("Minimum"): data.values.min(axis=0),
        say("Median"): np.median(data.values, axis=0),
        say("Maximum"): data.values.max(axis=0),
    }
    section.table(say("The columns"), labelled(data.variables, columns))


def _add_correlations(section: Section, data: Dataset) -> None:
    rows = [f"({i}) {name}" for i, name in enumerate(data.columns, 1)]
    columns = {f"({j})": [f"{r:z.2f}" for r in row] for j, row in enumerate(data.moments.to("numpy").corr, 1)}
    section.table(say("Correlations"), {say("Variable"): rows, **columns})


def overview(whole: Dataset, data: Dataset, collinearity: bool) -> Section:
    """`data` is `whole` without the target."""
    section = Section(say("The data"))
    template = (
        "A matrix of {p:,} variables." if data.is_matrix else "{n:,} rows and {p:,} columns of numbers."
    )
    section.finding = section.text(template, n=data.n, p=len(whole.columns))
    section.blocks += data.notes
    if not whole.left_out:
        section.text("No column is constant.")
    if data.target is not None:
        section.text("The target, {name}, enters only the regression.", name=quoted(data.target))
    if not data.is_matrix:
        _add_units(section, data)
    if collinearity:
        _add_collinearity(section, data)
    if not data.is_matrix:
        _add_outliers(section, data)
        _add_statistics(section, whole)
    if 1 < len(whole.columns) <= _MOST_CORRELATED:
        _add_correlations(section, whole)
    return section
