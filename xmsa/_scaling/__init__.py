"""Scaling columns: z-scores, min-max and the efficacy coefficient."""

from .kinds import orient  # noqa: F401

__all__: list[str] = []
