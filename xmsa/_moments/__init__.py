"""The mergeable summary that feeds every linear method, and the walk over batches that builds it."""

from .batches import Batch, fold, is_batched  # noqa: F401
from .constants import constant_columns  # noqa: F401
from .extremes import Extremes, column_extremes  # noqa: F401
from .measure import column_moments, measure, moments, variable_moments  # noqa: F401
from .results import ColumnMoments, Moments  # noqa: F401

__all__ = ["Moments", "moments"]
