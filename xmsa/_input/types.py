"""What users may pass, for type checkers.

No array matches any option but `A`, which is how a checker finds the array type of the result.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from .._arrays.types import A

#: The names of rows or of columns.
Names: TypeAlias = tuple[str | int, ...]


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...
    def __len__(self) -> int: ...


class Series(Protocol):
    def to_list(self) -> Any: ...


class Lazy(Protocol):
    def __dask_graph__(self) -> Any: ...


class Loader(Protocol):
    @property
    def dataset(self) -> Any: ...


Numbers: TypeAlias = Sequence[float | None] | Sequence[Sequence[float | None]]
#: A table or a vector in memory.
Data: TypeAlias = A | Frame | Series | Numbers | np.ndarray[Any, np.dtype[np.bool_]]
Part: TypeAlias = A | Frame | tuple[A, Any] | tuple[Frame, Any]
#: A table, whole or in batches.
Rows: TypeAlias = Data[A] | Sequence[Part[A]] | Iterator[Part[A]] | Lazy | Loader
