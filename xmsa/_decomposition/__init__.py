"""Principal components, composite scores and factor analysis."""

from .adequacy import KMO, Sphericity, kmo, sphericity
from .collinearity import Dependency
from .components import PCA
from .factoring import factor
from .factors import Factors
from .principal import pca
from .ranking import Composite, composite
from .rotation import Rotation, rotate

__all__ = [
    "KMO",
    "PCA",
    "Composite",
    "Dependency",
    "Factors",
    "Rotation",
    "Sphericity",
    "composite",
    "factor",
    "kmo",
    "pca",
    "rotate",
    "sphericity",
]
