"""What a saved file holds of each kind of result, and how older files are brought up to that.

Each topic declares its kinds in its own `schema.py`. The dataclasses may change freely, but a change there
needs a new `VERSION` and a migration.
"""

import collections
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

VERSION = 3

#: The types of stored fields, beside `bool`, `int`, `str`, `tuple`, None and the classes of results.
ARRAY = np.ndarray | np.generic
FLOAT = float | int | np.generic


@dataclass
class Record:
    """A result as a file holds it. A field may be another record."""

    kind: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class Schema:
    """The `fields` that are stored of a `result`, with their types. Each is the attribute of that name.

    `store` gives the part of a result that is worth saving. `restore` makes the result from its fields.
    """

    result: type
    fields: dict[str, Any]
    restore: Callable[..., Any]
    store: Callable[[Any], Any]


Migration = Callable[[Record], None]

SCHEMAS: dict[str, Schema] = {}
#: By kind, and by the version that they lead to.
MIGRATIONS: dict[tuple[str, int], list[Migration]] = collections.defaultdict(list)


def declare(
    result: type,
    fields: dict[str, Any],
    restore: Callable[..., Any] | None = None,
    store: Callable[[Any], Any] = lambda result: result,
) -> None:
    SCHEMAS[result.__name__] = Schema(result, fields, restore or result, store)


def migration(*kinds: str, to: int) -> Callable[[Migration], Migration]:
    """A decorator for a step that brings a record up `to` a version, after the records within it."""

    def register(step: Migration) -> Migration:
        for kind in kinds:
            MIGRATIONS[kind, to].append(step)
        return step

    return register


def added(kind: str, version: int, /, **values: Any) -> None:
    """A `version` added fields in which every older result has the same `values`."""
    migration(kind, to=version)(lambda record: record.fields.update(values))


def migrate(record: Record, to: int) -> None:
    for part in record.fields.values():
        if isinstance(part, Record):
            migrate(part, to)
    for step in MIGRATIONS.get((record.kind, to), ()):
        step(record)
