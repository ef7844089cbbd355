"""Thrust's sorts and CUB's device-wide routines, which the wheel holds as machine code for cards."""

import numpy as np

from .counts import record
from .devices import view, view_of


class Thrust:
    """Each method takes the place of the function of that name in ``cupy.cuda.thrust``."""

    def sort(self, dtype, values, workspace, shape):
        record.routine("sort")
        view(values, shape, dtype).sort(stable=True)

    def argsort(self, dtype, order, values, workspace, shape):
        record.routine("argsort")
        view(order, shape, np.int64)[...] = np.argsort(view(values, shape, dtype), stable=True)

    def lexsort(self, dtype, order, keys, key_count, length):
        record.routine("lexsort")
        view(order, (length,), np.int64)[...] = np.lexsort(view(keys, (key_count, length), dtype))


class Cub:
    """Each public method takes the place of the function of that name in ``cupy.cuda.cub``."""

    def __init__(self, cupy):
        names = ("sum", "prod", "min", "max", "argmin", "argmax", "cumsum", "cumprod")
        self._names = {getattr(cupy.cuda.cub, f"CUPY_CUB_{name.upper()}"): name for name in names}
        self._empty = cupy.empty

    def _apply(self, operation, x, **options):
        name = self._names[operation]
        record.routine(name)
        with np.errstate(all="ignore"):
            return np.asarray(getattr(np, name)(view_of(x), **options))

    def device_segmented_reduce(self, x, operation, axes, kept_axes, out=None, keepdims=False, length=0):
        result = self._apply(operation, x, axis=axes, keepdims=keepdims)
        if out is None:
            dtype = result.dtype if self._names[operation].startswith("arg") else x.dtype
            out = self._empty(result.shape, dtype, order="C" if x.flags.c_contiguous else "F")
        view_of(out)[...] = result
        return out

    def device_reduce(self, x, operation, axes, kept_axes, out=None, keepdims=False):
        return self.device_segmented_reduce(x, operation, None, kept_axes, out, keepdims)

    def device_scan(self, x, operation):
        view_of(x)[...] = self._apply(operation, x).reshape(x.shape)
        return x

    def device_histogram(self, x, counts, bins):
        return None  # CuPy then uses a kernel of its own.
