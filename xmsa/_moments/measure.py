"""An old home of `measure`."""

from .tables import measure as measure
