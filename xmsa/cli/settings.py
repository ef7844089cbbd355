"""What the user asked of each analysis. Columns are given by their names in the `Dataset`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .._decomposition.n_components import Request, Rule

Scale = Literal["zscore", "minmax", "none"]
Part = Literal["data", "variables", "rows", "pca", "ranking", "factor", "regression"]
#: Larger is better, smaller is better, the best value, or the best interval.
Kind: TypeAlias = Literal["max", "min"] | float | tuple[float, float]


@dataclass(frozen=True)
class RowClusters:
    """With no `method`, the analysis chooses one. `embeddings` have too many rows and columns to list."""

    k: int | None = None
    method: str | None = None
    metric: str = "euclidean"
    power: float | None = None
    scale: Scale = "zscore"
    embeddings: bool = False


@dataclass(frozen=True)
class VariableClusters:
    k: int | None = None
    method: str = "average"
    similarity: str = "correlation"
    signed: bool = False


@dataclass(frozen=True)
class Components:
    count: Request = 0.85
    standardize: bool = True


@dataclass(frozen=True)
class Ranking:
    """`kinds` has only the columns that the user spoke of. `weights` are for efficacy scores."""

    method: Literal["pca", "efficacy"] = "pca"
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    weights: Literal["equal", "entropy"] | Mapping[str, float] | None = None
    components: Request = 0.85
    bootstrap: int = 0


@dataclass(frozen=True)
class Factoring:
    """`reverse` has the reverse-keyed items."""

    count: int | Rule | None = None
    method: str = "minres"
    rotation: str | None = "varimax"
    reverse: tuple[str, ...] = ()


@dataclass(frozen=True)
class Regression:
    """With no `method`, the report compares several. Clustered `errors` go by `Dataset.error_groups`."""

    method: Literal["ols", "ridge", "pcr", "pls", "stepwise"] | None = None
    formula: str | None = None
    train: int | None = None
    standardize: bool = True
    alpha: float | Literal["gcv"] = "gcv"
    components: Request | Literal["cv"] = "cv"
    criterion: Literal["aic", "bic"] = "aic"
    errors: Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"] = "classical"


Analysis: TypeAlias = RowClusters | VariableClusters | Components | Ranking | Factoring | Regression


@dataclass(frozen=True)
class Report:
    """With no `parts`, all that apply. A `ranking` must be asked for, and a `regression` needs a target."""

    title: str | None = None
    parts: tuple[Part, ...] = ()
    rows: RowClusters = RowClusters()
    variables: VariableClusters = VariableClusters()
    components: Components = Components()
    factoring: Factoring = Factoring()
    ranking: Ranking | None = None
    regression: Regression | None = None
