"""Hierarchical clustering of rows and of variables."""

from . import schema as schema
