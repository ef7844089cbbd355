"""Arguments and results as a flat list of tensors, which is all that PyTorch can follow."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import IOBase
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor

Rebuild: TypeAlias = Callable[[Sequence[Tensor]], Any]


class Packed(NamedTuple):
    """A value taken apart. `rebuild` puts it together again, with other tensors in place of its own."""

    tensors: list[Tensor]
    constants: list[Any]
    rebuild: Rebuild


class _Batches:
    """What a source of batches gave, since a derivative reads them again."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = list(items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


def _with_fields(kind: type, names: list[str], values: list[Any]) -> Any:
    record: Any = object.__new__(kind)
    vars(record).update(zip(names, values, strict=True))
    return record


def _opened(value: Any) -> tuple[list[Any], Callable[[list[Any]], Any]] | None:
    """The parts of a container, and how to make one like it from other parts."""
    kind: Any = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        names = [field.name for field in dataclasses.fields(value)]
        return [getattr(value, name) for name in names], lambda parts: _with_fields(kind, names, parts)
    if isinstance(value, Mapping):
        keys = list(value)
        return list(value.values()), lambda parts: dict(zip(keys, parts, strict=True))
    if isinstance(value, list | tuple):
        return list(value), getattr(kind, "_make", kind)
    whole = (
        isinstance(value, str | bytes | range | IOBase)
        or hasattr(value, "shape")
        or hasattr(value, "__array__")
    )
    return (list(value), _Batches) if isinstance(value, Iterable) and not whole else None


def pack(value: Any) -> Packed:
    """The tensors within results, lists, mappings and sources of batches. Each is listed once."""
    tensors: list[Tensor] = []
    constants: list[Any] = []
    positions: dict[int, int] = {}

    def visit(part: Any) -> Rebuild | None:
        """None for a `part` that can be used again as it is."""
        if isinstance(part, Tensor):
            position = positions.setdefault(id(part), len(tensors))
            if position == len(tensors):
                tensors.append(part)
            return lambda given: given[position]
        if (opened := _opened(part)) is None:
            constants.append(part)
            return None
        items, make = opened
        rebuilds = list(map(visit, items))
        if not any(rebuilds) and not isinstance(part, Iterator):
            return None
        pairs = [
            (None, rebuild) if rebuild else (item, None)
            for item, rebuild in zip(items, rebuilds, strict=True)
        ]
        return lambda given: make([rebuild(given) if rebuild else item for item, rebuild in pairs])

    return Packed(tensors, constants, visit(value) or (lambda _: value))
