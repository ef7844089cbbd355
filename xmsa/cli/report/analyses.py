"""The ways in for the commands: one analysis, or the whole report."""

from pathlib import Path
from typing import Any

from .. import settings
from ..dataset import Dataset
from . import clusters, components, contents, page
from .factors import common_factors
from .regression import regression
from .sections import Section


def analyse(data: Dataset, asked: settings.Analysis) -> Section:
    match asked:
        case settings.RowClusters(k, method, metric, power, scale):
            params = {"p": power} if power else {}
            return clusters.of_rows(data, k, scale, method=method or "average", metric=metric, **params)
        case settings.VariableClusters(k, method, similarity, signed):
            return clusters.of_variables(data, k, method=method, similarity=similarity, absolute=not signed)
        case settings.Components(count, standardize):
            return components.principal(data, count, "zscore" if standardize else "none")
        case settings.Ranking():
            smaller = [name for name, kind in asked.kinds.items() if kind == "min"]
            return components.ranking(data, asked.components, smaller, asked.bootstrap)
        case settings.Factoring():
            return common_factors(data, asked.count, method=asked.method, rotation=asked.rotation)
    options: dict[Any, dict[str, Any]] = {
        "ridge": {"alpha": asked.alpha, "standardize": asked.standardize},
        "pcr": {"n_components": asked.components, "standardize": asked.standardize},
    }
    return regression(data, asked.method or "ols", asked.train, **options.get(asked.method, {}))


def sections(data: Dataset, asked: settings.Report) -> list[Section]:
    ranking = asked.ranking or settings.Ranking()
    smaller = [name for name, kind in ranking.kinds.items() if kind == "min"]
    return list(contents.sections(data, asked.rows.k, asked.components.count, smaller, ranking.bootstrap))


def as_page(found: list[Section], data: Dataset, asked: settings.Report, file: Path) -> str:
    return page.render(found, asked.title, file)
