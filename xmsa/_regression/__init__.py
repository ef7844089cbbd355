"""Least squares with inference, stepwise selection, and ridge, principal component and PLS regression."""

from . import schema as schema
