"""Results as versioned ``.npz`` files: the arrays, and a JSON header for everything else."""

import io
import json
import os
import zipfile
from typing import Any

import numpy as np

from .._arrays.core import is_array, to_host
from .._errors import InputError, InputTypeError
from .._files import replacing
from .._options import require_count
from .._runtime.memory import require_memory
from .base import Result
from .schema import SCHEMAS, VERSION, Record, migrate

_HEADER = "xmsa_header"


class _Unreadable(Exception):
    """Why a file that may well be intact cannot be loaded."""


def _encode(value: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` for the header. Its arrays go into `arrays`, under names that start with `key`."""
    if isinstance(value, Result):
        kind = type(value).__name__
        stored = SCHEMAS[kind].store(value)
        fields = {
            name: _encode(getattr(stored, name), f"{key}.{name}".lstrip("."), arrays)
            for name in SCHEMAS[kind].fields
        }
        return {"kind": kind, "fields": fields}
    if is_array(value) or (isinstance(value, np.generic) and value.dtype.kind in "biuf"):
        arrays[key] = to_host(value)
        return {"array" if is_array(value) else "scalar": key}
    return value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"kind": kind, "fields": stored}:
            return Record(kind, {name: _decode(part, archive) for name, part in stored.items()})
        case {"array": key}:
            return _read(archive, key)
        case {"scalar": key}:
            return _read(archive, key)[()]
        case list():
            return tuple(_decode(item, archive) for item in value)
        case dict():
            raise ValueError("its header has an unknown entry")
    return value


def _restored(record: Record) -> Any:
    """The result of a record in the present version."""
    if (schema := SCHEMAS.get(record.kind)) is None:
        raise _Unreadable(f"holds the unknown kind of result {record.kind!r}. A newer xmsa may know it.")
    if odd := record.fields.keys() ^ schema.fields.keys():
        raise ValueError(f"its {record.kind} lacks or adds the fields {sorted(odd)}")
    fields = {
        name: _restored(part) if isinstance(part, Record) else part for name, part in record.fields.items()
    }
    return schema.restore(**fields)


def _require_room(archive: zipfile.ZipFile, file_size: int) -> None:
    """An entry is held twice while it is read, and a compressed one can be far larger than the file."""
    inflated = sum(entry.file_size for entry in archive.infolist() if entry.compress_type)
    require_memory(2 * (file_size + inflated), np.empty(0), "Loading the file", "Free some memory.")


def _contents(archive: zipfile.ZipFile) -> Any:
    if f"{_HEADER}.npy" not in archive.namelist():
        raise _Unreadable(
            "has no xmsa header: it was not written by xmsa.save, or is damaged. Try numpy.load."
        )
    header = json.loads(_read(archive, _HEADER).tobytes())
    if (version := require_count(header["version"], "its version")) > VERSION:
        raise _Unreadable(
            f"has format version {version}, which is newer than this xmsa's {VERSION}. Upgrade xmsa."
        )
    if not isinstance(record := _decode(header["result"], archive), Record):
        raise ValueError("it holds no result")
    for later in range(version + 1, VERSION + 1):
        migrate(record, later)
    return _restored(record)


def _read(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    # Reading the entry whole verifies its checksum before its shape is believed.
    array = np.lib.format.read_array(io.BytesIO(archive.read(f"{key}.npy")), allow_pickle=False)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"its entry {key!r} does not hold numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Write a result, from any array library or device, to a file that every later release can `load`.

    Parameters
    ----------
    result : result
        What a function returned. For an estimator, pass its ``result_`` or ``tree_``. No gradient is saved.
    path : str or path
        Used as it is: no suffix is added. An existing file is replaced only once the new one is complete.

    Examples
    --------
    >>> import tempfile, xmsa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     xmsa.save(xmsa.scaler([[1], [3], [5]]), f"{folder}/scaler.npz")
    ...     xmsa.load(f"{folder}/scaler.npz").transform([[7]]).tolist()
    [[2.0]]
    """
    if not any(schema.result is type(result) for schema in SCHEMAS.values()):
        raise InputTypeError(
            "result",
            f"result must be what an xmsa function returns, not a {type(result).__module__}."
            f"{type(result).__name__}. Pass an estimator's result_ or tree_; for an array, use numpy.save.",
        )
    arrays: dict[str, Any] = {}
    header = json.dumps({"version": VERSION, "result": _encode(result, "", arrays)})
    arrays[_HEADER] = np.frombuffer(header.encode("ascii"), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    result
        With NumPy arrays. Its ``to`` method moves it to another library or device.

    Raises
    ------
    ValueError
        If the file is damaged, was not written by `save`, or needs a newer release.
    MemoryError
        If its contents will not fit.

    Examples
    --------
    >>> import tempfile, xmsa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     xmsa.save(xmsa.linkage([[0], [1], [5]]), f"{folder}/tree.npz")
    ...     xmsa.load(f"{folder}/tree.npz").cut(2).tolist()
    [0, 0, 1]
    """
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            _require_room(archive, os.fstat(file.fileno()).st_size)
            return _contents(archive)
        except _Unreadable as error:
            raise InputError("path", f"{name!r} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # Damage surfaces as nearly any exception, in zipfile, NumPy or json.
            raise InputError(
                "path",
                f"{name!r} is damaged, or is no file from xmsa.save: {error}. Restore it, or save it again.",
            ) from error
