"""The library's errors and warnings in the command's terms: its options, and the names in the file."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from .._errors import InputError
from .._messages import Code, Listed, Message, say
from .._runtime.devices import on_device_of
from .dataset import Dataset

#: What the command calls the library's arguments that hold data.
TABLES = {"x": "the table", "m": "the matrix", "y": "the target", "data": "the table"}
#: The command's option for each other argument, and for each `Code` by its text or else by its name.
OPTIONS = {
    "alpha": "--alpha",
    "bootstrap": "--bootstrap",
    "groups": "--cluster-by",
    "k": "-k",
    "ks": "-k",
    "method": "--method",
    "metric": "--metric",
    "missing": "--missing",
    "n_components": "--components",
    "n_factors": "--factors",
    "p": "--power",
    "reverse": "--reverse",
    "rotation": "--rotation",
    "weights": "--weights",
    "standardize=True": "--scale zscore",
    "ridge()": "--method ridge",
    "pcr()": "--method pcr",
    "pls()": "--method pls",
    "pca()": "xmsa pca",
    "Moments.from_matrix(m, n=...)": "--observations N",
    "Moments.from_matrix(x, n=...)": "--matrix",
}
#: Advice that no option can follow, and what to say in its place.
TEMPLATES = {
    "{name} has only one cluster, but clustered errors need at least 2. Use finer groups.": (
        "The fitted rows have only one value of --cluster-by. Choose finer groups."
    ),
    "Drop them with {code}": "Drop them",
    "{verdict} Pass a wider range as {option}.": "{verdict} Pass {option}.",
}


def _option(code: Code) -> str:
    if str(code) in OPTIONS:
        return OPTIONS[str(code)]
    if code.name in TABLES:
        return say(TABLES[code.name])
    if code.name not in OPTIONS:
        return str(code)
    return OPTIONS[code.name] if code.value is ... else f"{OPTIONS[code.name]} {code.value}"


def _restated_value(field: str, value: Any, data: Dataset) -> Any:
    if isinstance(value, Message):
        return restated(value, data)
    if isinstance(value, Code):
        return _option(value)
    if isinstance(value, Listed):
        return Listed(_restated_value(field.removesuffix("s"), item, data) for item in value)
    if field == "argument" and value is not None:
        return _option(Code(value))
    if field in ("row", "other", "column") and isinstance(value, int):  # `other` is a second row.
        return data.columns[value] if field == "column" else data.labels[value]
    return value


def restated(message: Message, data: Dataset) -> str:
    """`message`, which is about `data`, said again from its parts."""
    values = {field: _restated_value(field, value, data) for field, value in message.values.items()}
    return say(TEMPLATES.get(message.template, message.template), **values)


def _sentence(problem: Exception | str, data: Dataset) -> str:
    message = problem.args[0] if isinstance(problem, Exception) and problem.args else problem
    if not isinstance(message, Message):
        return str(problem)
    text = restated(message, data)
    return text[0].upper() + text[1:] if message.template.startswith("{argument}") else text


@contextlib.contextmanager
def analysing(data: Dataset) -> Iterator[None]:
    """A context for the library's work on `data`. Its errors are restated, and its warnings become notes."""
    with (
        on_device_of(data.like),
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught,
    ):
        try:
            yield
        except (InputError, MemoryError) as error:
            error.args = (_sentence(error, data),)
            raise
    data.notes.extend(_sentence(warning.message, data) for warning in caught or ())
