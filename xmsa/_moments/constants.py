"""An old home of `constant_columns`."""

from .floats import constant_columns as constant_columns
