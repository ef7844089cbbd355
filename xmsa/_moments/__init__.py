"""The mergeable summary that feeds every linear method, and the walk over batches that builds it."""

from . import schema as schema
