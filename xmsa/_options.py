"""Checks of options, flags and counts."""

from numbers import Integral
from typing import Any, get_args

import numpy as np

from ._errors import InputError, InputTypeError
from ._messages import Message


def require_option(value: object, name: str, options: Any) -> None:
    """`options` is a ``Literal`` type, or a collection of strings."""
    choices = get_args(options) or options
    if not (isinstance(value, str) and value in choices):
        raise InputError(name, f"Unknown {name} {value!r}. Choose one of: {', '.join(map(repr, choices))}.")


def require_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputTypeError(name, f"{name} must be True or False, not {value!r}.")
    return bool(value)


def require_count(value: Any, name: str, low: int = 1, high: int | None = None) -> int:
    """`value` as an int from `low` to `high`, both included."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if whole and low <= int(value) and (high is None or int(value) <= high):
        return int(value)
    allowed = Message("of at least {low}" if high is None else "from {low} to {high}", low=low, high=high)
    error, given = (InputError, int(value)) if whole else (InputTypeError, value)
    raise error(
        name, "{argument} must be a whole number {allowed}, not {given!r}.", allowed=allowed, given=given
    )
