"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def require_extra(module: str, extra: str) -> Iterator[None]:
    """A context for importing `module`: if that is not installed, the error says which extra brings it.

    Any other failure, such as a broken installation, passes through as it is.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module:
            raise
        remedy = f'In the xmsa checkout, run: pip install ".[{extra}]"'
        raise ModuleNotFoundError(f"This needs {module}, which is missing. {remedy}", name=module) from None
