"""Exploratory factor analysis."""

from . import schema as schema
