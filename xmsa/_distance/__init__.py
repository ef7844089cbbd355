"""Distances between rows."""

from . import schema as schema
