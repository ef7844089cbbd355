"""The options that speak of single columns, checked against the table."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .dataset import Dataset
from .messages import DataError, names, quoted
from .reading.columns import positions, split_lists
from .settings import Kind, Ranking


def analysed(data: Dataset, keys: Sequence[str], option: str) -> list[str]:
    """The columns of numbers that `keys` mean. A range passes over all others."""
    found = []
    for key in split_lists(keys, data.in_file):
        chosen = [data.in_file[j] for j in positions([key], data.in_file, option)]
        usable = [name for name in chosen if name != data.target and name in (*data.columns, *data.left_out)]
        if not usable:
            template = "{option} names {name}, which is not analysed. Leave it out."
            raise DataError(template, option=option, name=quoted(chosen[0]))
        found += [name for name in usable if name in data.columns]
    return list(dict.fromkeys(found))


def _number(text: str, option: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise DataError("{option} has {text} in place of a number.", option=option, text=quoted(text))


def _assignments(data: Dataset, text: str, option: str) -> Iterator[tuple[str, str]]:
    """Each column and its value, from text such as ``a=1,b,c=2``."""
    pair = r"(.+?)[=＝]([^,，=＝]+)(?:[,，]|$)"
    if not re.fullmatch(f"(?:{pair})+", text):
        raise DataError("{option} takes COLUMN=VALUE, not {text}.", option=option, text=quoted(text))
    for key, value in re.findall(pair, text):
        yield from ((name, value) for name in analysed(data, [key], option))


def _best(text: str) -> Kind:
    first, *others = (_number(end, "--best") for end in re.split("[:：~～]", text, maxsplit=1))
    if others and others[0] < first:
        raise DataError("--best has the interval {text}. Write the lower end first.", text=quoted(text))
    return (first, others[0]) if others else first


def _once(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if twice := names(dict.fromkeys(name for name, value in pairs if found[name] != value)):
        raise DataError("The options say two different things of {names}. Keep one.", names=twice)
    return found


def _weights(data: Dataset, text: str | None) -> Any:
    if text in (None, "equal", "entropy"):
        return text or "equal"
    pairs = _assignments(data, str(text), "--weights")
    weights = _once([(name, _number(value, "--weights")) for name, value in pairs])
    if lacking := names(name for name in data.columns if name not in weights and name != data.target):
        raise DataError("--weights has none for {names}. Give each a weight, or 0.", names=lacking)
    if min(weights.values()) < 0 or not any(weights.values()):
        raise DataError("--weights must not be negative or all 0. For a cost, pass --smaller-is-better.")
    return weights


def ranking(
    data: Dataset,
    score: str | None,
    larger_is_better: Sequence[str],
    smaller_is_better: Sequence[str],
    best: Sequence[str],
    weights: str | None,
    **others: Any,
) -> Ranking:
    """The settings for the options of the same names."""
    kinds: list[tuple[str, Kind]] = []
    kinds += [(name, "max") for name in analysed(data, larger_is_better, "--larger-is-better")]
    kinds += [(name, "min") for name in analysed(data, smaller_is_better, "--smaller-is-better")]
    kinds += [(name, _best(value)) for text in best for name, value in _assignments(data, text, "--best")]
    if score == "efficacy" or weights:
        return Ranking("efficacy", _once(kinds), _weights(data, weights))
    return Ranking("pca", _once(kinds), **others)
