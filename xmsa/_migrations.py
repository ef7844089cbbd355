"""The version of the file format, and the steps that bring older files up to it."""

from collections.abc import Callable
from typing import Any

VERSION = 1
#: ``MIGRATIONS[v](kind, fields)`` changes the fields of one result, in place, from version v to v + 1.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any]], None]] = {}
