"""The command's own errors and notes, and how they name things."""

import re
from collections.abc import Iterable

from .._messages import listed, say
from .._results.summary import format_value

_MOST_QUOTED = 60
# Advice on options is for whoever runs the command.
_HINT = re.compile(r" ?[(（]--[a-z][^)）]*[)）]")


class DataError(ValueError):
    """A problem with the file or the options, in the present language."""

    def __init__(self, template: str, /, **values: object) -> None:
        super().__init__(say(template, **values))


class Notes(list[str]):
    """What was left out or assumed. Those that a report's reader needs are also in `for_client`."""

    def __init__(self) -> None:
        super().__init__()
        self.for_client: list[str] = []

    def add(self, template: str, /, client: bool = False, **values: object) -> None:
        self.append(say(template, **values))
        if client:
            self.for_client.append(_HINT.sub("", say(template)).format(**values))

    def about(self, template: str, items: Iterable[object], client: bool = False) -> None:
        """A note with `items` as its ``{names}``, unless there are none."""
        if found := names(items):
            self.add(template, client, names=found)


def one_line(text: str) -> str:
    """`text` without line breaks, or anything else that would move a terminal's cursor."""
    return " ".join(filter(None, format_value(text).strip().split(" ")))


def quoted(item: object) -> str:
    text = one_line(str(item))
    return say("'{text}'", text=text if len(text) <= _MOST_QUOTED else text[: _MOST_QUOTED - 3] + "...")


def names(items: Iterable[object]) -> str:
    return listed(map(quoted, items))
