"""The result of a search for neighbours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays.core import namespace, to_host
from .._arrays.types import Array, ArrayT
from .._input.types import Names
from .._results.base import Result
from .._results.summary import Summary, Table


def _labels(rows: np.ndarray, names: Names | None) -> Any:
    return rows if names is None else np.array(names, object)[rows].tolist()


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors(Result[ArrayT]):
    """The neighbours of each row, the nearest first. Of those that tie, the first in the table comes first.

    Attributes
    ----------
    indices : int array (n, k), or (pairs,) for a radius
        Their positions among the searched rows.
    distances : array like `indices`
        Under ``inner_product``, the negated products.
    offsets : int array (n + 1,), or None
        For a radius, row i has the entries from ``offsets[i]`` up to ``offsets[i + 1]``, as in a CSR matrix.
    metric : str
    k : int or None
    radius : float or None
    names : tuple or None
        Of the rows of x.
    indexed_names : tuple or None
        Of the searched rows.
    dropped : int array or None
        The rows of x that ``missing="drop"`` left out. Their indices are -1 and their distances NaN; within a
        radius they have none.
    """

    indices: ArrayT
    distances: ArrayT
    offsets: Array | None
    metric: str
    k: int | None
    radius: float | None
    names: Names | None = field(repr=False)
    indexed_names: Names | None = field(repr=False)
    dropped: Array | None

    @property
    def counts(self) -> ArrayT:
        """How many neighbours each row has."""
        offsets: Any = self.offsets
        if offsets is None:
            return namespace(self.indices).count_nonzero(self.indices >= 0, axis=1)
        return offsets[1:] - offsets[:-1]

    @property
    def n_dropped(self) -> int:
        """How many rows of x were left out for their missing values."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    def _main_table(self) -> Table:
        counts, indices = to_host(self.counts), to_host(self.indices).ravel()
        listed = indices >= 0
        rows = np.arange(len(counts)).repeat(counts)
        columns = {
            "row": _labels(rows, self.names),
            "rank": np.arange(1, len(rows) + 1) - (counts.cumsum() - counts)[rows],
            "neighbor": _labels(indices[listed], self.indexed_names),
            "distance": to_host(self.distances).ravel()[listed],
        }
        return Table("", columns)

    def summary(self) -> Summary:
        """The pairs, with their names. `to_frame` gives them all."""
        table, n = self._main_table(), self.counts.shape[0]
        wanted = f"The {self.k:,} nearest" if self.k else f"All within {self.radius:g}"
        parts: list[str | Table] = [f"{wanted}, by {self.metric}: {table.shape[0]:,} pairs."]
        if self.n_dropped:
            parts.append(f"{self.n_dropped:,} incomplete row(s) left out.")
        return Summary(f"Neighbours of {n:,} rows", [*parts, table])
