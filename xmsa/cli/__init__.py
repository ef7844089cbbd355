"""The ``xmsa`` command: from a saved table to results and a report."""

import atexit
import contextlib
import gc
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from .._extras import require_extra
from .messages import one_line

_EXTRA = (
    "click",
    "polars",
    "clevercsv",
    "webencodings",
    "python_calamine",
    "xlsxwriter",
    "jinja2",
    "matplotlib",
)


def _run(arguments: Sequence[str] | None) -> int:
    import click

    from .commands import cli

    try:
        return cli.main(arguments, "xmsa", standalone_mode=False) or 0
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        return _failed(error.format_message(), error.exit_code)


def _failed(message: str, status: int = 1) -> int:
    print(f"Error: {one_line(message)}", file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: with 1 for a problem with the data, 2 for one with the arguments."""
    if arguments is None:  # The process is the command's own.
        # Collecting among all that is imported, meanwhile and at the exit, takes an eighth of a small report.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with contextlib.ExitStack() as imports:
            for module in _EXTRA:
                imports.enter_context(require_extra(module, "cli"))
            status = _run(arguments)
    except KeyboardInterrupt:
        status = 130
    except OSError as error:
        status = _failed(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, MemoryError, ModuleNotFoundError) as error:
        status = _failed(str(error) or "There is not enough memory. Pass --max-rows.")
    sys.exit(status)
