"""Sentences that keep their parts, and the one catalogue of their translations."""

import contextlib
import contextvars
import functools
import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from ._context import holding

Language = Literal["en", "zh"]

language: contextvars.ContextVar[Language] = contextvars.ContextVar("language", default="en")


def speaking(lang: Language) -> contextlib.AbstractContextManager[None]:
    return holding(language, lang)


@functools.cache
def _chinese() -> dict[str, str]:
    return importlib.import_module("tomllib").loads(Path(__file__).with_name("zh.toml").read_text("utf-8"))


def say(template: str, /, **values: Any) -> str:
    """`template` in the present language if the catalogue has it, filled in."""
    translated = _chinese().get(template, template) if language.get() == "zh" else template
    if values.keys() <= {"argument"}:  # It may be finished text, whose braces are a user's.
        return translated.replace("{argument}", str(values.get("argument")))
    return translated.format(**values)


def listed(items: Iterable[object], most: int = 10) -> str:
    """The first few `items`, and how many more there are."""
    items = list(items)
    text = say(", ").join(map(str, items[:most]))
    more = len(items) - most
    return text if more <= 0 else say("{some} and {count:,} more", some=text, count=more)


class Message(str):
    """What `say` gives, with its `template` and `values`, so that it can be said again in other terms."""

    template: str
    values: dict[str, Any]

    def __new__(cls, template: str, /, **values: Any) -> Self:
        self = super().__new__(cls, say(template, **values))
        self.template = template
        self.values = values
        return self

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.template,), self.values


class Code(NamedTuple):
    """Python that a message advises, such as ``standardize=True``. The command line has options for it."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


class Listed(tuple[Any, ...]):
    """Rows or columns in a message, by name or by position. Only the first few are written out."""

    def __str__(self) -> str:
        return listed(map(repr, self))
