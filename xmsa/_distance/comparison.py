"""A metric with its parameters, as a search for neighbours applies it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.core import (
    detach,
    from_host,
    is_array,
    namespace,
    to_host,
    widen,
)
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import positions
from .._arrays.types import Array
from .._errors import InputError, InputTypeError
from .._input.host import host_view
from .._input.missing import Missing
from .._input.types import Names
from .._runtime.tiles import tile_size
from .metrics import observed, prepare
from .pairwise import paired
from .search.exact import InnerProducts
from .search.selection import scaled_by
from .spaces import Precomputed, Space, open_space, points_of


def plain(x: Array) -> Array:
    """`x` without its gradient, and as a NumPy view if it is a tensor on the CPU."""
    return detach(x) if (view := host_view(detach(x))) is None else view


@dataclass(frozen=True, eq=False)
class Comparison:
    """How rows are compared. In what its methods give, those of `x` are followed by those of any `y`."""

    metric: str
    params: Mapping[str, Any]
    columns: Names | None
    missing: Missing

    def _inner_products(self, x: Array, y: Array | None) -> InnerProducts:
        if self.params:
            name = next(iter(self.params))
            raise InputTypeError(name, f"The inner product has no parameter {name!r}. Leave it out.")
        with quiet_overflow():
            data, dropped = observed(x, y, self.columns, True, self.missing, y is not None)
        rows = widen(data.x)
        n, p = rows.shape
        if data.extent.largest * math.sqrt(p) > float(namespace(rows).finfo(rows.dtype).max) ** 0.45:
            raise InputError("x", "The inner products could overflow. Divide the rows by a common factor.")
        return InnerProducts(n, rows[0, :1], n * n * p / 8, tile_size(rows), (), rows, dropped=dropped)

    def space(self, x: Array, y: Array | None) -> Space:
        """For `plain` rows."""
        if self.metric == "inner_product":
            return self._inner_products(x, y)
        params = self.params
        if isinstance(x, np.ndarray):
            params = {name: to_host(v) if is_array(v) else v for name, v in params.items()}
        prepared = prepare(self.metric, params, x, y, self.columns, True, self.missing, y is not None)
        return points_of(prepared, x.shape[1])

    def with_gradient(self, x: Array, y: Array | None, i: Array, j: Array) -> Array:
        """The distances between the rows `i` and `j`, of those that are not dropped."""
        if self.metric == "inner_product":
            return self._inner_products(x, y).paired(i, j)
        if self.metric == "precomputed":
            space: Any = open_space(x, self.metric, {}, missing=self.missing)[0]
            index = None if space.index is None else from_host(to_host(space.index), x)
            return Precomputed.paired(replace(space, d=x, index=index, unit=1.0), i, j)
        rows = prepare(self.metric, self.params, x, y, self.columns, False, self.missing, y is not None)
        if rows.precise is not None:  # Neighbours are the close pairs.
            rows = rows.precise(positions(rows.rows.shape[0], x))
        return scaled_by(paired(rows.measure, rows.rows, i, j, rows.remainder), rows.factors)
