"""What the command says, in English or Chinese."""

import re
from collections.abc import Iterable
from typing import Any

from .._messages import say
from .._results.summary import format_value

# The library speaks of its arguments, which have other names here.
_OPTIONS = {
    r"^x (?=has |is |looks |must )": "The table ",
    r"\b([Rr]ow) (\d+) of x\b": lambda found: f"{found[1]} {int(found[2]) + 1} of the data",
    r"(?<=^Row\(s\) )[\d, ]*\d(?=.* of x )": lambda found: listed(
        int(row) + 1 for row in found[0].split(",")
    ),
    r"\bx may not predict y\b": "the columns may not predict the target",
    r"\bthe mean of y\b": "the target's mean",
    r"\bPass a wider range as ks\b": "Pass -k",
    r" of x(?=[ .,])": "",
    r"^m (?=has |is |must )": "The matrix ",
    r"^k must": "-k must",
    r"\bn_components\b": "--components",
    r"\bMoments\.from_matrix\(m, n=\.\.\.\)": "--observations N",
    r"\b(method|metric|bootstrap)='?(\w+)'?": r"--\1 \2",
    r"\bstandardize=True": "--scale zscore",
    r"\bridge\(\)": "--method ridge",
    r"\bpcr\(\)": "--method pcr",
}


def in_terms_of_options(message: str) -> str:
    """A message of the library, naming options where it named arguments."""
    for pattern, replacement in _OPTIONS.items():
        message = re.sub(pattern, replacement, message)  # type: ignore[call-overload]
    return message


def one_line(text: str) -> str:
    """`text` without line breaks, or anything else that would move a terminal's cursor."""
    return re.sub(" +", " ", format_value(text)).strip()


def quoted(text: Any) -> str:
    text = one_line(str(text))
    return say("'{text}'", text=text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[Any], most: int = 12) -> str:
    items = list(items)
    text = say(", ").join(map(str, items[:most]))
    return (
        text if len(items) <= most else say("{some} and {count:,} more", some=text, count=len(items) - most)
    )


def names(items: Iterable[Any]) -> str:
    return listed(map(quoted, items))
