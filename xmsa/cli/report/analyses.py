"""The ways in for the commands: one analysis, or the whole report."""

from pathlib import Path

from .. import settings
from ..dataset import Dataset
from . import components, contents, page
from .clusters import row_clusters
from .factors import common_factors
from .fitting import fitted
from .ranking import ranking
from .regression import regression
from .sections import Section
from .variables import variable_clusters


def analyse(data: Dataset, asked: settings.Analysis) -> Section:
    match asked:
        case settings.RowClusters():
            return row_clusters(data, asked)
        case settings.VariableClusters():
            return variable_clusters(data, asked)
        case settings.Components():
            return components.principal(data, asked)
        case settings.Ranking():
            return ranking(data, asked)
        case settings.Factoring():
            return common_factors(data, asked)
    return regression(fitted(data, asked))


def sections(data: Dataset, asked: settings.Report) -> list[Section]:
    return list(contents.sections(data, asked))


def as_page(found: list[Section], data: Dataset, asked: settings.Report, file: Path) -> str:
    return page.render(found, data, asked.title, file)
