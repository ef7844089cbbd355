"""Copying a matrix's upper triangle to its lower one."""

from typing import Any

from .jit import kernel
from .simd import REGISTER_BYTES, item_bytes, transpose


@kernel
def mirror_rows(d: Any, first: int, last: int) -> None:
    n, width = len(d), REGISTER_BYTES // item_bytes(d)
    whole, left = last - (last - first) % width, first - first % width
    for j in range(0, left, width):
        for i in range(first, whole, width):
            transpose(d, j * n + i, n, width, d, i * n + j, n)
    for i in range(first, last):
        for j in range(left if i < whole else 0, i):
            d[i, j] = d[j, i]
