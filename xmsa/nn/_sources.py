"""The rows and targets in what a module is fitted to: a tensor, or a loader of tensors, tuples or dicts."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from .._arrays.core import is_array
from .._errors import InputError, InputTypeError
from .._input.batches import is_batched
from .._input.dask import is_lazy
from .._runtime.calls import refuse_transforms


def rows_of(x: Any) -> Any:
    """An array with leading batch dimensions as a matrix; anything else as it is."""
    return x.reshape(-1, x.shape[-1]) if is_array(x) and x.ndim > 2 else x


def _is_bundle(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) > 0 and is_array(item[0])


def is_loader(source: Any) -> bool:
    """Whether `source` gives batches, which may have leading dimensions. A dict is a single batch."""
    first: Any = source[0] if isinstance(source, list | tuple) and source else None
    first = first[0] if _is_bundle(first) else first
    keyed = isinstance(source, Mapping) or isinstance(first, Mapping)
    return not is_lazy(source) and (keyed or is_batched(source) or getattr(first, "ndim", 0) > 2)


def _batches(loader: Any) -> Any:
    return [loader] if isinstance(loader, Mapping) else loader


def _entry(batch: Any, key: Hashable, name: str) -> Any:
    """What a dict has under the `key`, which is the argument `name`."""
    if not isinstance(batch, Mapping):
        raise InputTypeError(
            name,
            f"{name} picks from batches that are dicts, not from a {type(batch).__name__}. Leave it out.",
        )
    if key not in batch:
        cause = f"{name} is missing" if key is None else f"A batch lacks the {name} {key!r}"
        raise InputError(
            name, f"{cause}. Pass one of the batch's keys: {', '.join(map(repr, batch.keys()))}."
        )
    return batch[key]


def _features_in(batch: Any, key: Hashable) -> Any:
    if key is not None or isinstance(batch, Mapping):
        batch = _entry(batch, key, "key")
    return rows_of(batch[0] if _is_bundle(batch) else batch)


def features(source: Any, key: Hashable) -> Any:
    """The `rows_of` a tensor, or those of each batch of a loader, without any labels."""
    refuse_transforms("a module's fit")
    if is_loader(source):
        return (_features_in(batch, key) for batch in _batches(source))
    return rows_of(source if key is None else _entry(source, key, "key"))


def pairs(loader: Any, key: Hashable, y_key: Hashable) -> Iterator[tuple[Any, Any]]:
    """The features and targets of each batch that is not empty."""
    for batch in _batches(loader):
        if key is not None or y_key is not None or isinstance(batch, Mapping):
            x, y = _entry(batch, key, "key"), _entry(batch, y_key, "y_key")
        elif _is_bundle(batch) and len(batch) == 2:
            x, y = batch
        else:
            raise InputTypeError("y", "y is missing. Pass y, or let each batch be an (x, y) pair.")
        if len(x):
            yield x, y
