"""Fast, exact multivariate statistics on NumPy, PyTorch and CuPy."""

import importlib
from types import ModuleType

from ._backend import StatisticalWarning, kernel_policy
from ._backend.boundary import guard_exports as _guard_exports
from ._cluster import KChoice, Tree, choose_k, cluster_variables, linkage, silhouette
from ._decomposition import (
    KMO,
    PCA,
    Composite,
    Dependency,
    Factors,
    Rotation,
    Sphericity,
    composite,
    factor,
    kmo,
    pca,
    rotate,
    sphericity,
)
from ._distance import cdist, pdist, squareform
from ._moments import Moments, moments
from ._regression import (
    PCR,
    Anova,
    Diagnostics,
    LeastSquares,
    PCRPath,
    Regression,
    Ridge,
    RidgePath,
    lstsq,
    ols,
    pcr,
    relative_l1_error,
    ridge,
)
from ._saving import load, save
from ._scaling import Scaler, efficacy, minmax, scaler, zscore

__all__ = [
    "KMO",
    "PCA",
    "PCR",
    "Anova",
    "Composite",
    "Dependency",
    "Diagnostics",
    "Factors",
    "KChoice",
    "LeastSquares",
    "Moments",
    "PCRPath",
    "Regression",
    "Ridge",
    "RidgePath",
    "Rotation",
    "Scaler",
    "Sphericity",
    "StatisticalWarning",
    "Tree",
    "cdist",
    "choose_k",
    "cluster_variables",
    "composite",
    "efficacy",
    "factor",
    "kernel_policy",
    "kmo",
    "linkage",
    "load",
    "lstsq",
    "minmax",
    "moments",
    "ols",
    "pca",
    "pcr",
    "pdist",
    "relative_l1_error",
    "ridge",
    "rotate",
    "save",
    "scaler",
    "silhouette",
    "sphericity",
    "squareform",
    "zscore",
]
__version__ = "0.2.0"

_guard_exports(globals())

_ADAPTERS = ("distributed", "estimators", "nn", "plot")


def __getattr__(name: str) -> ModuleType:
    """Import an adapter when it is first used, since each loads a large library."""
    if name in _ADAPTERS:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
