"""Fast, exact multivariate statistics on NumPy, PyTorch and CuPy."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._cluster.linkage import linkage
from ._cluster.profiles import Profile, profile
from ._cluster.quality import KChoice, choose_k, silhouette
from ._cluster.tree import Tree
from ._cluster.variables import cluster_variables
from ._decomposition.collinearity import Dependency
from ._decomposition.components import PCA
from ._decomposition.composite import Composite, composite
from ._decomposition.pca import pca
from ._distance.condensed import squareform
from ._distance.neighbor_lists import Neighbors
from ._distance.neighbors import NeighborIndex, neighbors
from ._distance.tables import cdist, pdist
from ._errors import InputError, InputTypeError, StatisticalWarning
from ._factor.adequacy import KMO, Sphericity, kmo, sphericity
from ._factor.factor import factor
from ._factor.factors import Factors
from ._factor.reliability import Reliability, reliability
from ._factor.rotation import Rotation, rotate
from ._moments.results import Moments
from ._moments.tables import moments
from ._regression.accuracy import relative_l1_error
from ._regression.inference import Regression
from ._regression.ols import LeastSquares, lstsq, ols
from ._regression.pcr import PCR, PCRPath, pcr
from ._regression.pls import PLS, PLSPath, pls
from ._regression.reports import Anova, Diagnostics, WaldTest
from ._regression.ridge import Ridge, RidgePath, ridge
from ._regression.stepwise import Stepwise, StepwisePath, stepwise
from ._results.saving import load, save
from ._runtime.calls import guard_exports as _guard_exports
from ._runtime.kernels import kernel_policy
from ._scaling.fitted import Scaler
from ._scaling.methods import efficacy, minmax, scaler, zscore
from ._warm_up import warm_up

__all__ = [
    "KMO",
    "PCA",
    "PCR",
    "PLS",
    "Anova",
    "Composite",
    "Dependency",
    "Diagnostics",
    "Factors",
    "InputError",
    "InputTypeError",
    "KChoice",
    "LeastSquares",
    "Moments",
    "NeighborIndex",
    "Neighbors",
    "PCRPath",
    "PLSPath",
    "Profile",
    "Regression",
    "Reliability",
    "Ridge",
    "RidgePath",
    "Rotation",
    "Scaler",
    "Sphericity",
    "StatisticalWarning",
    "Stepwise",
    "StepwisePath",
    "Tree",
    "WaldTest",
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
    "neighbors",
    "ols",
    "pca",
    "pcr",
    "pdist",
    "pls",
    "profile",
    "relative_l1_error",
    "reliability",
    "ridge",
    "rotate",
    "save",
    "scaler",
    "silhouette",
    "sphericity",
    "squareform",
    "stepwise",
    "warm_up",
    "zscore",
]
__version__ = "0.3.0"

_guard_exports(globals())

if TYPE_CHECKING:
    from . import distributed as distributed
    from . import estimators as estimators
    from . import nn as nn
    from . import plot as plot
else:

    def __getattr__(name: str) -> ModuleType:
        """Import an adapter when it is first used, since each loads a large library."""
        if name in ("distributed", "estimators", "nn", "plot"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
