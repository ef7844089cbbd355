"""Scaling columns: z-scores, min-max and the efficacy coefficient."""

from . import schema as schema
