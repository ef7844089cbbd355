"""Which kernels are in the cache on disk. Asking Numba would take most of the time of loading them."""

import contextlib
import functools
import importlib.util
import os
import re
import sys
import zlib
from pathlib import Path
from typing import Any

_COMPILED_MODULES = ("_numba", ".simd", ".jit")


@functools.cache
def fingerprint(module: str) -> int:
    """A checksum of a module's source, and of all that a kernel there could be compiled from.

    The rest of the runtime is left out, so a kernel must take its thresholds as arguments.
    """
    spec: Any = importlib.util.find_spec(module)
    source = Path(spec.origin).read_bytes()
    relative = re.findall(rb"^from (\.[\w.]*\w) import", source, re.MULTILINE)
    imported = [importlib.util.resolve_name(name.decode(), spec.parent) for name in relative]
    parts = [
        fingerprint(name)
        for name in imported
        if module.endswith(_COMPILED_MODULES)
        and (name.endswith(_COMPILED_MODULES) or "._runtime" not in name)
    ]
    return zlib.crc32(source + repr(parts).encode())


@functools.cache
def _note(module: str, variant: str) -> Path:
    """An empty file that stands for some compiled kernels, on the volume where Numba keeps them."""
    package = Path(__file__).parent
    usual = package / "__pycache__" if os.access(package, os.W_OK) else os.path.expanduser("~/.cache/xmsa")
    numba: Any = importlib.util.find_spec("numba")
    state = variant, fingerprint(module), sys.version, os.stat(numba.origin).st_mtime // 1
    return Path(
        os.environ.get("NUMBA_CACHE_DIR") or usual,
        f"{module}.{zlib.crc32(repr(state).encode()):08x}.compiled",
    )


def is_cached(module: str, variant: str) -> bool:
    return os.path.exists(_note(module, variant))


def note_as_cached(module: str, variant: str) -> None:
    with contextlib.suppress(OSError):  # With nowhere to write, each process compiles for itself.
        _note(module, variant).parent.mkdir(parents=True, exist_ok=True)
        _note(module, variant).touch()
