"""The command's own errors and notes, and how they name things."""

from collections.abc import Iterable

from .._messages import listed, say
from .._results.summary import format_value

_MOST_QUOTED = 60


class DataError(ValueError):
    """A problem with the file or the options, in the present language."""

    def __init__(self, template: str, /, **values: object) -> None:
        super().__init__(say(template, **values))


class Notes(list[str]):
    """What was left out or assumed."""

    def add(self, template: str, /, **values: object) -> None:
        self.append(say(template, **values))

    def about(self, template: str, items: Iterable[object]) -> None:
        """A note with `items` as its ``{names}``, unless there are none."""
        if found := names(items):
            self.add(template, names=found)


def one_line(text: str) -> str:
    """`text` without line breaks, or anything else that would move a terminal's cursor."""
    return " ".join(filter(None, format_value(text).strip().split(" ")))


def quoted(item: object) -> str:
    text = one_line(str(item))
    return say("'{text}'", text=text if len(text) <= _MOST_QUOTED else text[: _MOST_QUOTED - 3] + "...")


def names(items: Iterable[object]) -> str:
    return listed(map(quoted, items))
