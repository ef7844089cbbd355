"""Errors and warnings, which carry what they are about as fields.

Each takes the name of the argument, and a literal template with its values, of which `row` and `column`
become fields. Only what the command line can never say may be finished text, with no values.
"""

import contextvars
import os
import sys
import warnings
from types import FrameType
from typing import Any

from ._messages import Message

_PACKAGE = os.path.dirname(__file__) + os.sep
#: The index of the matrix of a stack that is being worked on, for warnings to name.
matrix_at_hand: contextvars.ContextVar[tuple[int, ...] | None] = contextvars.ContextVar(
    "xmsa.matrix", default=None
)


class _WithFields(Exception):
    def __init__(self, argument: str | None, template: str, /, **values: Any) -> None:
        self.argument = argument
        self.row: int | None = values.get("row")
        self.rows: tuple[int, ...] | None = values.get("rows")
        self.column: str | int | None = values.get("column")
        self.matrix: tuple[int, ...] | None = values.get("matrix")
        self.message = Message(template, argument=argument, **values)
        super().__init__(self.message)

    def _place_in(self, matrix: tuple[int, ...]) -> None:
        """Say which matrix of a stack this is about."""
        self.matrix = matrix
        self.message = Message(
            "In matrix {index} of the stack: {cause}", index=list(matrix), cause=self.message
        )
        self.args = (self.message,)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exception.__new__, (type(self), self.message), vars(self)


class InputError(_WithFields, ValueError):
    """A `ValueError` that says where the bad value is.

    Attributes
    ----------
    argument : str or None
        The name of the argument at fault.
    row : int or None
        The position of the row at fault, from 0.
    rows : tuple of int or None
        The positions of all the rows at fault, where the error lists several.
    column : str, int or None
        The name of the column at fault, or its position if it has no name.
    matrix : tuple of int or None
        In a stack of matrices, the index of the one at fault.

    Examples
    --------
    >>> import xmsa
    >>> try:
    ...     xmsa.zscore([[1, 2], [3, None]])
    ... except xmsa.InputError as error:
    ...     error.argument, error.row, error.column
    ('x', 1, 1)
    """


class MissingValueError(InputError):
    """A NaN, which the keyword `missing` could deal with."""


class InputTypeError(_WithFields, TypeError):
    """A `TypeError` with the fields of `InputError`."""


class StatisticalWarning(_WithFields, UserWarning):
    """The result is valid, but the data limit what it means: collinearity, a Heywood case, a fragile sign.

    It has the fields of `InputError`.
    """

    def __init__(self, template: str, /, argument: str | None = None, **values: Any) -> None:
        super().__init__(argument, template, **values)


def on_rank(error: Exception, rank: int) -> Exception:
    """The `error` of one rank of a process group, for the others to raise. It can always be pickled."""
    if isinstance(error, InputError | InputTypeError):
        place = {"row": error.row, "column": error.column}
        return type(error)(error.argument, "On rank {rank}: {cause}", rank=rank, cause=str(error), **place)
    if isinstance(error, MemoryError):
        return MemoryError(f"On rank {rank}: {error}")
    return RuntimeError(f"On rank {rank}: {type(error).__name__}: {error}")


def in_package(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def users_frame() -> tuple[FrameType, int]:
    """The first frame outside the package and PyTorch, which has some between ours, and its stack level."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and (in_package(frame) or frame.f_globals.get("__name__", "").startswith("torch.")):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(template: str, /, **values: Any) -> None:
    """Issue a `StatisticalWarning` from the `users_frame`."""
    warning = StatisticalWarning(template, **values)
    if (matrix := matrix_at_hand.get()) is not None:
        warning._place_in(matrix)
    warnings.warn(warning, stacklevel=users_frame()[1])
