"""Keeping the nearest few of the pairs that a search comes across, in any order and on any thread."""

import threading
from typing import Any

import numpy as np

from ..._runtime.ranks import has_company, joined


class Hits:
    """For each row, the `length` least values offered. Nothing below its entry of `limit` is dropped.

    A hit is one integer: its row, the leading bits of its value, and its column. So one sort ranks them all,
    which is put off until there are `most` of them. Dropping a value's last bits only lowers it.
    """

    def __init__(self, limit: np.ndarray, length: int, most: int) -> None:
        self.limit = limit
        self.length = length
        self.most = most
        self.column_bits = len(limit).bit_length()
        self.row_shift = 63 - self.column_bits
        self.dropped_bits = max(0, 8 * limit.itemsize - 1 - (self.row_shift - self.column_bits))
        self.integer = np.dtype(f"i{limit.itemsize}")
        self.parts = [np.empty(0, np.int64)]
        self.count = 0
        self.lock = threading.Lock()

    def offer(self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
        leading = np.maximum(values.view(self.integer), 0).astype(np.int64) >> self.dropped_bits
        keys = rows << self.row_shift | leading << self.column_bits | columns
        with self.lock:
            self.parts.append(keys)
            self.count += len(keys)
            if self.count > self.most:
                self._thin()

    def _thin(self) -> tuple[Any, Any]:
        """Drop all but the best of each row. Returns those, and a mask of their places in the rows' lists."""
        keys = np.concat(self.parts)
        self.parts.clear()
        keys.sort()
        starts = keys.searchsorted(np.arange(len(self.limit) + 1) << self.row_shift)
        counts = np.diff(starts)
        long = np.flatnonzero(counts > self.length)
        leading = (keys[starts[long] + self.length] & (1 << self.row_shift) - 1) >> self.column_bits
        values = (leading << self.dropped_bits).astype(self.integer).view(self.limit.dtype)
        self.limit[long] = np.minimum(self.limit[long], values)
        places = np.arange(self.length)
        taken = places < counts[:, None]
        self.parts.append(kept := keys[(starts[:-1, None] + places)[taken]])
        self.count = 0
        return kept, taken

    def pool(self) -> None:
        """Take in the best hits of the other ranks, and the limits that they have lowered."""
        if has_company():
            (keys,) = joined(self._thin()[0].view(np.float64))  # As integers, they would be cut short.
            self.parts = [keys.view(np.int64)]
            self.limit[:] = joined(self.limit[None, :])[0].min(axis=0)

    def lists(self) -> np.ndarray:
        """The columns of each row's best hits, the least first, and then -1."""
        kept, taken = self._thin()
        found = np.full(taken.shape, -1)
        found[taken] = kept & (1 << self.column_bits) - 1
        return found
