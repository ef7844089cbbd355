"""The sizes at which scaling changes its way of working."""

#: Entries. In a tensor up to this size, starting each operation costs more than its arithmetic.
SMALL_TENSOR_ENTRIES = 2**17
