"""The report's account of the data and its problems."""

import itertools

import numpy as np
import polars as pl

import xmsa

from ..._messages import listed, say
from ..dataset import Dataset
from ..messages import names, quoted
from .components import fit_components, is_indefinite
from .inference import HIGH_VIF
from .sections import Formats, Section, blanked, labelled
from .wording import rows_named, sentences, significant, two_decimals, with_units

_MOST_COLLINEAR, _MOST_CORRELATED = 8, 15
# In a near identity, a column with less of the largest coefficient only fits the rounding.
_LEAST_PART = 0.01


def _add_size(section: Section, data: Dataset) -> None:
    p = len(data.columns)
    if data.is_matrix:
        section.finding = section.text("A matrix of {p:,} variables.", p=p)
        return
    n = len(data.values)
    parts = [say("{n:,} rows and {p:,} columns of numbers.", n=n, p=p)]
    if data.by is not None:
        parts.append(say("Periods: {periods}.", periods=listed(period for period, _ in data.periods())))
    if count := len(data.dropped):
        template = "Left out for missing values: {count:,} of the {read:,} rows read ({share:.1%})."
        parts.append(say(template, count=count, read=n + count, share=count / (n + count)))
    if gaps := int(np.isnan(data.values[:, : -1 if data.target else None]).sum()):
        template = "Missing values: {count:,}. Each pair of columns is compared in the rows that have both."
        parts.append(say(template, count=gaps))
    section.finding = sentences(*parts)
    section.blocks.append(section.finding)
    if data.labels.dtype != pl.String:
        section.text("Rows go by their number in the table as it was read, counted from 1.")
    if count:
        section.caution(
            "Left out: {rows}. If these differ from the rest, the results do not hold for the whole table.",
            rows=rows_named(pl.Series(data.dropped)),
        )


def _add_collinearity(section: Section, data: Dataset) -> None:
    """Short of a near identity, a regression has the only word, since its terms and rows are its own."""
    if data.n is not None and data.n <= len(data.columns):
        section.caution("There are no more rows than columns, so some columns are bound to be collinear.")
    elif is_indefinite(data):
        section.caution("No data can have exactly these correlations, as happens with gaps or rounding.")
    elif relations := fit_components(data, None).collinearity():
        for relation in relations[:_MOST_COLLINEAR]:
            template = "Nearly collinear: {names}." if relation.variance else "Exactly collinear: {names}."
            sizes = np.abs(relation.coefficients)
            takes_part = sizes >= (_LEAST_PART * sizes.max() if relation.variance else 0)
            section.caution(template, names=names(itertools.compress(relation.variables, takes_part)))
        section.caution("In each such set, one column follows from the others, so it is counted twice.")
    elif data.target is not None:
        return
    elif (inflated := np.linalg.inv(data.moments.to("numpy").corr).diagonal() > HIGH_VIF).any():
        section.caution(
            "Collinear: {names}. The other columns explain over 90% of the variance of each.",
            names=names(data.variables.filter(inflated)),
        )
    else:
        section.text("No column is collinear: the others explain at most 90% of the variance of each.")


def _add_units(section: Section, data: Dataset) -> None:
    std = data.column_moments.std
    if std.max() > 10 * std.min():
        section.text(
            "The scales differ: the standard deviation is {high} for {widest}, but {low} for {narrowest}.",
            high=significant(std.max()),
            low=significant(std.min()),
            widest=quoted(data.columns[std.argmax()]),
            narrowest=quoted(data.columns[std.argmin()]),
        )


def _add_outliers(section: Section, data: Dataset) -> None:
    # The more values there are, the farther some will lie by chance.
    limit = 3 if data.values.size < 500 else 4 if data.values.size < 20_000 else 6
    farthest = np.nan_to_num(np.abs(xmsa.zscore(data.values, missing="pairwise"))).max(axis=1)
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
        say("Minimum"): np.nanmin(data.values, axis=0),
        say("Median"): np.nanmedian(data.values, axis=0),
        say("Maximum"): np.nanmax(data.values, axis=0),
    }
    if (gaps := np.isnan(data.values).sum(axis=0)).any():
        columns[say("Missing")] = gaps
    formats: Formats = dict.fromkeys(columns, "{:z,.10g}".format)  # As they are in the table.
    formats |= dict.fromkeys((say("Mean"), say("Std. deviation")), significant)
    section.table(say("The columns"), labelled(with_units(data), columns), formats)


def _add_correlations(section: Section, data: Dataset) -> None:
    lower = np.where(np.tri(len(data.columns), dtype=bool), data.moments.to("numpy").corr, np.nan)
    rows = [f"({i}) {name}" for i, name in enumerate(data.columns, 1)]
    columns = {f"({j})": blanked(column) for j, column in enumerate(lower.T, 1)}
    section.table(say("Correlations"), {say("Variable"): rows, **columns}, two_decimals)


def overview(whole: Dataset, data: Dataset, collinearity: bool) -> Section:
    """`data` is `whole` without the target."""
    section = Section(say("The data"))
    _add_size(section, whole)
    section.blocks += data.notes.for_client
    if data.target is not None:
        section.text("The target, {name}, enters only the regression.", name=quoted(data.target))
    if data.target and data.categories:
        section.text("Categories are in no correlation, component or factor.")
    if collinearity:
        _add_collinearity(section, data)
    if not data.is_matrix:
        _add_outliers(section, whole)
        _add_units(section, whole)
        _add_statistics(section, whole)
    if 1 < len(whole.columns) <= _MOST_CORRELATED:
        _add_correlations(section, whole)
    return section
