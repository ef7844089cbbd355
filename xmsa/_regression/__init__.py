"""Least squares with inference, ridge regression and principal component regression."""

from .accuracy import relative_l1_error
from .components import PCR, PCRPath, pcr
from .design import Design  # noqa: F401
from .fitting import Problem, summarise  # noqa: F401
from .inference import Regression
from .least_squares import LeastSquares, fit_ols, lstsq, ols  # noqa: F401
from .reports import Anova, Diagnostics
from .shrinkage import Ridge, RidgePath, ridge

__all__ = [
    "PCR",
    "Anova",
    "Diagnostics",
    "LeastSquares",
    "PCRPath",
    "Regression",
    "Ridge",
    "RidgePath",
    "lstsq",
    "ols",
    "pcr",
    "relative_l1_error",
    "ridge",
]
