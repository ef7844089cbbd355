"""Scaling columns: z-scores, min-max and the efficacy coefficient."""

from .fitted import Scaler
from .kinds import orient  # noqa: F401
from .methods import efficacy, minmax, scaler, zscore

__all__ = ["Scaler", "efficacy", "minmax", "scaler", "zscore"]
