"""Principal components and composite scores."""

from . import schema as schema
