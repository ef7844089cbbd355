"""The mergeable summary that feeds every linear method, and the walk over batches that builds it."""

from .batches import Batch, fold, is_batched  # noqa: F401
from .constants import constant_columns  # noqa: F401
from .extremes import Extremes, column_extremes  # noqa: F401
from .measure import measure  # noqa: F401
from .results import Moments
from .tables import add_rows, column_moments, moments, product_moments, variable_moments  # noqa: F401
from .variances import ColumnMoments  # noqa: F401

__all__ = ["Moments", "moments"]
