"""The methods as scikit-learn estimators. Under a name that scikit-learn has, the parameters are its own."""

from .._extras import require_extra
from .._runtime.calls import guard_exports

with require_extra("sklearn", "sklearn"):
    from ._clustering import AgglomerativeClustering
    from ._decomposition import PCA, FactorAnalysis
    from ._linear import PCR, PLS, LinearRegression, Ridge, StepwiseRegression
    from ._scalers import EfficacyScaler, MinMaxScaler, StandardScaler

__all__ = [
    "PCA",
    "PCR",
    "PLS",
    "AgglomerativeClustering",
    "EfficacyScaler",
    "FactorAnalysis",
    "LinearRegression",
    "MinMaxScaler",
    "Ridge",
    "StandardScaler",
    "StepwiseRegression",
]

guard_exports(globals())
