"""Writing a file atomically: it appears whole or not at all."""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_DESCRIPTORS = "/proc/self/fd"
_DRAFTS = f".xmsa-{'[0-9a-f]' * 16}.tmp"
_ABANDONED_AFTER = 3600  # Seconds without a write.


def _unnamed_file(folder: Path) -> IO[bytes] | None:
    """A file that goes with the process unless it is given a name. Only Linux has them, on local disks."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with contextlib.suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(_DRAFTS):
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                draft.unlink()


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once it is whole and on the disk, or else disappears.

    A symbolic link is followed, and permissions are kept. Where the draft must have a name from the start, a
    killed process leaves it behind, and a later write to that folder removes it.
    """
    path = os.fsdecode(path)
    target = Path(os.path.realpath(path))
    if target.is_dir() or not os.path.basename(path):
        raise IsADirectoryError(errno.EISDIR, "Expected the name of a file, not of a directory", path)
    if (exists := target.exists()) and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "Only a writable, regular file can be replaced", path)
    draft = target.with_name(f".xmsa-{os.urandom(8).hex()}.tmp")
    try:
        if (unnamed := _unnamed_file(target.parent)) is None:
            _remove_abandoned_drafts(target.parent)
        with unnamed or open(draft, "xb") as file:
            location = f"{_DESCRIPTORS}/{file.fileno()}" if unnamed else draft
            if exists:
                shutil.copymode(target, location)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:
                # Python follows the link in /proc only if it is given some directory descriptor.
                os.link(location, draft, src_dir_fd=file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
