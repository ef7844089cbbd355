"""Principal components, composite scores and factor analysis."""

from .components import PCA
from .principal import pca

__all__ = ["PCA", "pca"]
