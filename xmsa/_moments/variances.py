"""An old home of `ColumnMoments`."""

from .results import ColumnMoments as ColumnMoments
from .results import require_mean as require_mean
