"""What every result shares."""

import dataclasses
import importlib
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self

import numpy as np

from .._arrays.core import detach, is_array, map_arrays, move, namespace
from .._arrays.core import device as device_of
from .._arrays.types import Array, ArrayT
from .._errors import InputError
from .summary import FrameLibrary, Summary, Table

_LIBRARIES = ("numpy", "torch", "cupy")


class Result(Generic[ArrayT]):
    """Base of the results, each a ``@dataclass(frozen=True, eq=False, repr=False)``.

    A field is an array, another result, None, a bool, int, float or str, or a tuple of those scalars.
    What `xmsa.save` writes of it is in the `schema.py` of its topic.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def summary(self) -> Summary:
        """The result as text, which a notebook shows as tables."""
        raise NotImplementedError

    def _main_table(self) -> Table:
        return self.summary().tables[0]

    def to_frame(self, library: FrameLibrary = "pandas") -> Any:
        """The main table as a data frame, with its names. Each of ``summary().tables`` has this method too.

        Parameters
        ----------
        library : {"pandas", "polars"}
            In pandas the rows' labels are the index, and in Polars the first column.
        """
        return self._main_table().to_frame(library)

    def _map_arrays(self, convert: Callable[[Any], Any]) -> Self:
        return map_arrays(convert, self)

    def to(self, target: Any = None, /, *, device: Any = None) -> Any:
        """The same result in another array library, or on another device.

        Parameters
        ----------
        target : str, module, array or device, optional
            ``"numpy"``, ``"torch"``, ``"cupy"`` or a library's module; an array, whose library and device
            are taken; or a device of the present library, such as ``"cuda"``.
        device : optional
            The device, when `target` names a library.
        """
        if isinstance(target, str) and target in _LIBRARIES:
            target = importlib.import_module(target)
        xp = None
        if is_array(target):
            xp, device = namespace(target), device_of(target)
        elif hasattr(target, "asarray"):
            xp = namespace(target.empty(0))
        elif target is not None:
            device = target

        def convert(array: Array) -> Array:
            library = xp or namespace(array)
            if library.__name__ == "numpy" and device not in (None, "cpu"):
                raise InputError(
                    "device",
                    f"NumPy has no device {device!r}. Name a library ({', '.join(_LIBRARIES)}) "
                    "as well, as in to('torch', device='cuda').",
                )
            stay = device is None and library is namespace(array)
            return array if stay else move(array, library, device)

        return self._map_arrays(convert)

    def _shown_names(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self) if field.repr]

    def __repr__(self) -> str:
        def describe(value: Any) -> str:
            if is_array(value):
                return f"<array {tuple(value.shape)}>" if value.ndim else f"{float(detach(value)):.6g}"
            if isinstance(value, Result):
                return f"<{type(value).__name__}>"
            if isinstance(value, tuple) and len(value) > 4:
                return f"({value[0]!r}, ..., {value[-1]!r})"
            return f"{value:.6g}" if isinstance(value, float | np.floating) else repr(value)

        values = ((name, getattr(self, name)) for name in self._shown_names())
        shown = ", ".join(f"{name}={describe(value)}" for name, value in values if value is not None)
        return f"{type(self).__name__}({shown})"
