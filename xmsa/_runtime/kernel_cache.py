"""Machine code on disk. Whatever happens to the files, a kernel is at worst compiled again.

Numba's own files have no checksum, so damaged code would be run, and two processes that add to one index at
once can file their code under each other's types. Here each entry is a file of its own, named after its key.
"""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from .._files import replacing

_DIGEST_SIZE = hashlib.sha256().digest_size


class _Entries:
    """Takes the place of Numba's ``IndexDataCacheFile``. A file holds a digest, and then a pickle."""

    def __init__(self, folder: str, function: str, checksums: list[int]) -> None:
        self.folder = folder
        self.function = function
        self.checksums = checksums

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(repr((self.checksums, key)).encode()).hexdigest()[:16]
        return Path(self.folder, f"{self.function}.{name}.nbc")

    def _digest(self, key: Any, content: bytes) -> bytes:
        origin = self.function, self.checksums, numba.__version__, key
        return hashlib.sha256(repr(origin).encode() + content).digest()

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if digest != self._digest(key, content):
            return None
        stored_key, code = pickle.loads(content)
        return code if stored_key == key else None  # Different types can print alike.

    def save(self, key: Any, code: Any) -> None:
        content = dumps((key, code))
        with replacing(self._path(key)) as file:
            file.write(self._digest(key, content) + content)


class KernelCache(FunctionCache):
    """Numba notices changes to a function's own file alone, so the `checksums` of its sources stand in."""

    def __init__(self, function: Any, checksums: list[int]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base, checksums)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk, or a folder that is no longer writable.
            super().save_overload(sig, data)
