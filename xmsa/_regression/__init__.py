"""Least squares with inference, ridge regression and principal component regression."""

from . import schema as schema
